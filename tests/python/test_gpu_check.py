"""tests/cuda/check.py, rehearsed without a GPU."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from releases import needs_pytorch

CHECK = Path(__file__).parents[1] / "cuda/check.py"
needs_peers = needs_pytorch("2.11", "the benchmarks compare with its Muon and grouped product")


@pytest.fixture(scope="module")
def check(tmp_path_factory):
    command = sys.executable, CHECK, "--build", tmp_path_factory.mktemp("gpu")

    def call(*flags, **variables):
        keys = {"env": os.environ | variables, "capture_output": True, "text": True}
        return subprocess.run([*command, *flags], **keys)

    return call


def table_of(done):
    lines = done.stdout.rpartition("s in all.\n\n")[2].splitlines()
    return [[cell.strip() for cell in line.strip("|").split("|")] for line in lines[2:]]


def test_without_a_gpu_it_builds_and_names_the_cause(check):
    done = check(ORTHIC_CUDA_DRIVER="none.so")
    assert done.returncode == 1 and done.stderr.startswith("no GPU found: ")
    assert "none.so" in done.stderr


@needs_peers
def test_every_part_runs(check):
    done = check("--rehearse", "--seconds", "1200")
    assert done.returncode == 0, done.stdout + done.stderr
    checks = "\n".join(row[0] for row in table_of(done))
    for words in ("cuda.segments", "test_cuda.py", "256 segments", "16 x 64", "Muon", "`rowwise`"):
        assert words in checks
    assert all(row[-1].startswith(("ok", "rehearsed")) for row in table_of(done))


@needs_peers
def test_it_goes_on_after_a_failure(check):
    done = check("--rehearse", "tests", "muon", PYTEST_ADDOPTS="--no-such-flag")
    results = {row[0]: row[-1] for row in table_of(done)}
    assert done.returncode == 1 and results["test_cuda.py"].startswith("FAILED")
    assert results["A Muon step of `muon_160m`"] == "rehearsed"
