"""bench/float8_training_benchmark.sh, with a stand-in for torchtitan's launcher."""

import os
import runpy
import subprocess
import sys
from importlib.machinery import ModuleSpec
from pathlib import Path
from unittest.mock import MagicMock

import pytest
from command import COMMAND
from releases import needs_train_extra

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


def test_a_release_with_toml_files_gets_flags(launch, tmp_path):
    toml = tmp_path / "torchtitan/models/llama3/train_configs/llama3_8b.toml"
    toml.parent.mkdir(parents=True)
    toml.touch()
    (tmp_path / "run_train.sh").write_text(
        LAUNCHER.replace("${PYTHONPATH%%:*}/$MODULE.py", "$CONFIG_FILE")
    )
    assert launch(FLOAT8_RECIPE="tensorwise").returncode == 0
    assert "float8.recipe_name tensorwise" in (tmp_path / "logs/tensorwise.log").read_text()
    assert "float8" not in (tmp_path / "logs/bf16.log").read_text()


@pytest.mark.parametrize("release", ["0.3.0", "0.4.0"])
def test_the_recipe_tells_the_releases_apart(release, monkeypatch):
    """Both have torchtitan_recipes, but only 0.3.0 has a config_registry."""
    names = ["torchtitan.models.llama3", "torchtitan_recipes", "torchtitan_recipes.models"]
    if release == "0.3.0":
        names[2] = "torchtitan.models.llama3.config_registry"
        names += ["torchtitan.components.quantization", "torchtitan.config"]
    module = MagicMock(__spec__=ModuleSpec("torchtitan", None), __path__=[])
    for name in names:
        monkeypatch.setitem(sys.modules, name, module)
    recipe = "tensorwise" if release == "0.3.0" else ""
    for name, value in {"FLOAT8_RECIPE": recipe, "BATCH_SIZE": "1", "STEPS": "5"}.items():
        monkeypatch.setenv(name, value)
    runpy.run_path(str(SCRIPT.parent / "torchtitan/orthic_recipe.py"))["llama3_8b"]()
    if release == "0.3.0":
        assert module.Float8LinearConverter.Config.call_args.kwargs["recipe_name"] == recipe
    else:
        module.llama3.llama3_8b.assert_called_once_with(seq_len=8192)


@needs_train_extra
@pytest.mark.parametrize(
    ("recipe", "has_gpu"), [("tensorwise", False), ("mxfp8", False), ("tensorwise", True)]
)
def test_it_needs_no_torchtitan(launch, tmp_path, recipe, has_gpu):
    """The Python here claims a GPU, or none."""
    python = tmp_path / "python"
    python.write_text(
        f'#!/bin/sh\n[ "$1" != -c ] || exit {int(not has_gpu)}\nexec {sys.executable} "$@"'
    )
    python.chmod(0o755)
    sizes = (
        "--model_dim=32 --ffn_dim=32 --n_head=2 --n_layer=1 --sequence_length=16 --vocab_size=64"
    )
    flags = *sizes.split(), "--no_compile" if has_gpu else "--n_kv_head=2"
    done = launch(*flags, TORCHTITAN_ROOT="", PYTHON=python, FLOAT8_RECIPE=recipe, STEPS="3")
    assert done.returncode == 0, done.stdout + done.stderr
    assert ("on the CPU" in done.stderr) != has_gpu
    assert any(recipe in line and "x " in line for line in done.stdout.splitlines())


@pytest.mark.parametrize(
    ("variables", "status", "words"),
    [
        ({"STATUS": "3"}, 1, "failed; its log is logs/bf16.log"),
        ({"TORCHTITAN_ROOT": "", "PYTHON": "true", "FLOAT8_RECIPE": "mxfp8"}, 2, "only emulates"),
        ({"FLOAT8_RECIPE": "other"}, 2, "rowwise, rowwise_with_gw_hp and mxfp8"),
        ({"STEPS": "1"}, 2, "at least 2"),
    ],
)
def test_failures_are_reported(launch, variables, status, words):
    done = launch(**variables)
    assert done.returncode == status and words in done.stderr and "Median" not in done.stdout
