"""Builds Orthic, runs its CUDA tests and benchmarks, and prints one table. `make test-gpu` runs it.

It needs CMake, a C compiler, and this Python with PyTorch, pytest, NumPy and PyYAML. It uses no
network, and writes only into the build folder.
"""

import argparse
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
COLUMNS = ("Check", "Peer", "Peer ms", "Orthic ms", "Ratio", "Target", "Result")
# The most seconds of each, so that one that hangs leaves time for the others.
BENCHMARKS = {"segments": 60, "newton-schulz": 120, "muon": 60, "float8": 300}
TESTS_SECONDS = 180
FIND_GPU = """
import sys
try:
    from orthic import _core
    _core.use_gpu(_core.create_context(1), 0, 0)
    import torch
    torch.zeros(1, device="cuda")
except Exception as error:
    sys.exit(str(error).strip().splitlines()[0])
print(torch.cuda.get_device_name(), "with PyTorch", torch.__version__)
"""


@dataclass
class Outcome:
    name: str
    output: str
    failure: str  # empty after a success
    seconds: float

    def rows(self):
        """A benchmark's own rows, and one for a test or a failure."""
        lines = re.findall(r"^\| (.*) \|$", self.output, re.MULTILINE)
        cells = (line.split(" | ") for line in lines)
        rows = [row for row in cells if len(row) == len(COLUMNS)][1:]
        if self.failure or not rows:
            counts = dict.fromkeys(re.findall(r"\b[1-9]\d* (?:failed|passed|skipped)", self.output))
            result = f"FAILED ({self.failure})" if self.failure else "ok"
            rows.append([self.name, *[""] * 5, ", ".join([result, *counts])])
        return rows


def run(name, command, variables, seconds):
    start = time.monotonic()
    if seconds <= 0:
        return Outcome(name, "", "no time was left", 0)
    keys = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "errors": "replace"}
    with subprocess.Popen(command, cwd=ROOT, env=variables, start_new_session=True, **keys) as job:
        try:
            output = job.communicate(timeout=seconds)[0]
            failure = f"status {job.returncode}" if job.returncode else ""
        except subprocess.TimeoutExpired:
            os.killpg(job.pid, signal.SIGKILL)
            output, failure = job.communicate()[0], f"stopped after {seconds:.0f} s"
        except KeyboardInterrupt:
            os.killpg(job.pid, signal.SIGKILL)
            raise
    outcome = Outcome(name, output, failure, time.monotonic() - start)
    print(f"== {name}: {failure or 'ok'}, {outcome.seconds:.0f} s\n{output}", flush=True)
    return outcome


def environment(folder):
    """With every cache of a compiler in the build folder."""
    caches = ("TMPDIR", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "CUDA_CACHE_PATH")
    for name in caches:
        (folder / "caches" / name).mkdir(parents=True, exist_ok=True)
    paths = filter(None, [str(folder / "site"), os.environ.get("PYTHONPATH")])
    return {
        **os.environ,
        **{name: str(folder / "caches" / name) for name in caches},
        "PYTHONPATH": os.pathsep.join(paths),
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTHONUNBUFFERED": "1",
    }


def build(folder, variables):
    """The C tests, and the package in folder/site."""
    options = ("PYTHON=ON", "TESTS=ON", "TRAINER=OFF", "CMOCKA=OFF")
    definitions = [f"-DORTHIC_{option}" for option in options]
    shutil.rmtree(folder / "site", ignore_errors=True)
    for arguments in (
        ["-S", ROOT, "-B", folder, f"-DPython_EXECUTABLE={sys.executable}", *definitions],
        ["--build", folder, "--target", "_core", "cuda_tests", "-j", str(os.cpu_count())],
        ["--install", folder, "--prefix", folder / "site"],
    ):
        done = subprocess.run(["cmake", *arguments], env=variables, capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"{done.stdout}{done.stderr}the build failed")


def pytorchs_cublas():
    """For the C tests, since the system may have none."""
    spec = find_spec("torch")
    found = Path(spec.origin).parents[1].glob("nvidia/*/lib/libcublas.so.1[23]") if spec else ()
    newest = max(found, default=None)
    return {"ORTHIC_CUBLAS": str(newest)} if newest else {}


def find_gpu(variables):
    done = subprocess.run(
        [sys.executable, "-c", FIND_GPU], env=variables, capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(f"no GPU found: {done.stderr.strip()}")
    return done.stdout.strip()


def tests(folder):
    programs = sorted(folder.glob("tests/cuda.*.test"))
    files = sorted(ROOT.glob("tests/python/test_cuda*.py"))
    pytest = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider"]
    return {path.stem: [path] for path in programs} | {path.name: [*pytest, path] for path in files}


def print_table(rows):
    widths = [max(map(len, column)) for column in zip(COLUMNS, *rows, strict=True)]
    for row in (COLUMNS, ["-" * width for width in widths], *rows):
        print("| " + " | ".join(map(str.ljust, row, widths)) + " |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help=f"any of: tests, {', '.join(BENCHMARKS)}")
    parser.add_argument(
        "--rehearse", action="store_true", help="at small sizes, on the stand-in and CPU tensors"
    )
    parser.add_argument("--seconds", type=float, default=470, help="for all, with the build")
    parser.add_argument("--build", type=Path, default=ROOT / "build/gpu", help="the build folder")
    options = parser.parse_args()
    if unknown := set(options.only) - {"tests", *BENCHMARKS}:
        parser.error(f"{unknown.pop()} is no part of the check; --help lists them")
    chosen, folder = options.only or ["tests", *BENCHMARKS], options.build.resolve()
    start, variables = time.monotonic(), environment(folder)
    print(f"Building in {folder}", flush=True)
    build(folder, variables)
    variables.pop("ORTHIC_TEST_GPU", None)
    if options.rehearse:
        device = "A rehearsal without a GPU, whose times mean nothing"
    else:
        variables = pytorchs_cublas() | variables | {"ORTHIC_TEST_GPU": "1"}
        device = find_gpu(variables)

    def step(name, command, most_seconds):
        left = options.seconds - (time.monotonic() - start)
        return run(name, command, variables, left if options.rehearse else min(most_seconds, left))

    with ThreadPoolExecutor(max(1, os.cpu_count() // 2)) as pool:
        commands = tests(folder) if "tests" in chosen else {}
        outcomes = list(
            pool.map(step, commands, commands.values(), [TESTS_SECONDS] * len(commands))
        )
    script = [sys.executable, ROOT / "bench/gpu.py", *["--rehearse"] * options.rehearse]
    for name, most_seconds in BENCHMARKS.items():  # each has the GPU to itself
        if name in chosen:
            outcomes.append(step(name, [*script, name], most_seconds))
    print(f"{device}; {time.monotonic() - start:.0f} s in all.\n")
    print_table([row for outcome in outcomes for row in outcome.rows()])
    sys.exit(any(outcome.failure for outcome in outcomes))


if __name__ == "__main__":
    main()
