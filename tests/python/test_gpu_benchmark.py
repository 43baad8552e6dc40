"""bench/float8_training_benchmark.sh, with a stand-in for torchtitan's launcher."""

import os
import subprocess
from pathlib import Path

import pytest
from command import COMMAND

SCRIPT = Path(__file__).parent.parent.parent / "bench/float8_training_benchmark.sh"
LAUNCHER = """#!/bin/sh
test -f "${PYTHONPATH%%:*}/$MODULE.py" || exit 9
echo "launched $CONFIG [$FLOAT8_RECIPE] $BATCH_SIZE $STEPS $*" >&2
for step in 1 10; do echo "step: $step  memory: 2.50GiB(1%)  tps: 6,${FLOAT8_RECIPE:+5}00"; done |
    sed 's/,00/,000/'
exit "${STATUS:-0}"
"""


@pytest.fixture
def launch(tmp_path):
    (tmp_path / "run_train.sh").write_text(LAUNCHER)
    (tmp_path / "run_train.sh").chmod(0o755)
    shared = {"PATH": os.environ["PATH"], "ORTHIC": COMMAND, "TORCHTITAN_ROOT": tmp_path}

    def call(*flags, **variables):
        keys = {"env": shared | {"LOG_DIR": "logs"} | variables, "cwd": tmp_path}
        return subprocess.run([SCRIPT, *flags], capture_output=True, text=True, **keys)

    return call


def test_it_shows_keeps_and_reports_the_log(launch, tmp_path):
    done = launch("--print-config")
    assert done.stdout.startswith((tmp_path / "logs/bf16.log").read_text())
    assert done.stdout.startswith("launched llama3_8b [] 1 100 --print-config\n")
    assert done.stdout.endswith("step 1): 6000.0\nMax Memory Usage: 2.5 GiB\n")


def test_a_recipe_is_compared_with_bf16(launch):
    done = launch(FLOAT8_RECIPE="rowwise", BATCH_SIZE="2", STEPS="10")
    assert "launched llama3_8b [rowwise] 2 10" in done.stdout
    assert done.stdout.splitlines()[-1].split()[:3] == ["logs/rowwise.log", "6,500", "1.08x"]


@pytest.mark.parametrize(
    ("variables", "status", "words"),
    [
        ({"STATUS": "3"}, 1, "failed; its log is logs/bf16.log"),
        ({"TORCHTITAN_ROOT": ""}, 2, "TORCHTITAN_ROOT is not set"),
        ({"FLOAT8_RECIPE": "other"}, 2, "rowwise, rowwise_with_gw_hp and mxfp8"),
        ({"STEPS": "1"}, 2, "at least 2"),
    ],
)
def test_failures_are_reported(launch, variables, status, words):
    done = launch(**variables)
    assert done.returncode == status and words in done.stderr and "Median" not in done.stdout
