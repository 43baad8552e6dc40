"""Runs the benchmarks, saves each result in this processor's file, and makes the page anew.

It skips a benchmark that this processor has measured on the present code, so the same command
goes on after an interruption.
"""

import argparse
import re
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import inputs
import page
from catalog import BENCHMARKS, ROOT, SUITE, Benchmark
from method import orthic_info, processor
from results import Machine, Result, open_machine, with_summary_last


def commit() -> str:
    git = "git", "describe", "--always", "--exclude=*"
    return subprocess.run(git, cwd=ROOT, capture_output=True, text=True).stdout.strip() or "unknown"


def measure(benchmark: Benchmark, paths: dict[str, str]) -> Result | None:
    """None if the script fails. It has then said why."""
    words = [paths[word[1:]] if word[0] == "$" else word for word in benchmark.command.split()]
    python, script, *arguments = words if benchmark.command[0] == "$" else (sys.executable, *words)
    digest, start = benchmark.digest(), time.monotonic()
    done = subprocess.run(
        [python, ROOT / "bench" / script, *arguments], stdout=subprocess.PIPE, encoding="utf-8"
    )
    output = with_summary_last(done.stdout)
    print(output, flush=True)
    if done.returncode != 0:
        return None
    return Result(
        name=benchmark.name,
        command=benchmark.command,
        seconds=round(time.monotonic() - start),
        time=time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime()),
        commit=commit(),
        digest=digest,
        output=output,
    )


def is_current(benchmark: Benchmark, machine: Machine) -> bool:
    result = machine.results.get(benchmark.name)
    return result is not None and result.digest == benchmark.digest()


def run(benchmarks: Sequence[Benchmark], machine: Machine, again: bool) -> list[str]:
    """Returns the names of those that failed."""
    due = [each for each in benchmarks if again or not is_current(each, machine)]
    paths = inputs.find({name for each in due for name in re.findall(r"\$(\w+)", each.command)})
    print(f"{machine.name}: {len(due)} of {len(benchmarks)} benchmarks to run", flush=True)
    failed = []
    for number, benchmark in enumerate(due, 1):
        print(f"\n[{number}/{len(due)}] {benchmark.name}", flush=True)
        if result := measure(benchmark, paths):
            machine.results[benchmark.name] = result
            machine.save()
        else:
            failed.append(benchmark.name)
    return failed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help=f"the suite unless given: {', '.join(BENCHMARKS)}")
    parser.add_argument("--again", action="store_true", help="also run those that are current")
    parser.add_argument("--results", type=Path, help="another folder; the page is then left alone")
    options = parser.parse_args()
    if unknown := [name for name in options.only if name not in BENCHMARKS]:
        parser.error(f"no benchmark is called {' or '.join(unknown)}; --help lists them")
    folder = options.results or page.RESULTS
    folder.mkdir(parents=True, exist_ok=True)
    info = orthic_info()
    name = f"{processor()}, {info['instruction set']}, {info['threads']} threads"
    machine = open_machine(folder, name)
    try:
        failed = run([BENCHMARKS[n] for n in options.only] or SUITE, machine, options.again)
    except KeyboardInterrupt:
        sys.exit(f"\ninterrupted; {machine.path} has all that finished, and this command goes on")
    # No result stays beside code that it did not measure.
    for old in list(machine.results):
        if old not in BENCHMARKS or not is_current(BENCHMARKS[old], machine):
            print(f"{old} measured older code, and is removed from the results")
            del machine.results[old]
    machine.save()
    if not options.results:
        page.write()
    if failed:
        sys.exit(f"these failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
