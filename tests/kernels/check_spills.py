#!/usr/bin/env python3
"""Fails if a microkernel's inner loop stores to the stack.

CMake configures a Release build with GCC and with Clang, for x86-64 and for AArch64, and the
commands of those builds compile the files.
"""

import argparse
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from disassembly import disassemble
from inner_loops import InnerLoop, find_inner_loops

ROOT = Path(__file__).resolve().parents[2]
COMPILERS = ("gcc", "clang")
ARCHITECTURES = ("x86_64", "aarch64")


@dataclass(frozen=True)
class Toolchain:
    compiler: str
    architecture: str

    @property
    def triple(self) -> str:
        return f"{self.architecture}-linux-gnu"

    @property
    def program(self) -> str:
        return f"{self.triple}-gcc" if self.compiler == "gcc" else "clang"

    def __str__(self) -> str:
        return f"{self.compiler} {self.architecture}"


@dataclass(frozen=True)
class Unit:
    """A source file, and the command that compiles it, without its input and output."""

    toolchain: Toolchain
    source: Path
    command: list[str]

    def __str__(self) -> str:
        return f"{self.source.name}, {self.toolchain}"


Microkernels = dict[str, list[InnerLoop]]  # by name, without a compiler's suffixes


def configure(toolchain: Toolchain) -> list[Unit]:
    """The files of liborthic, as its Release build compiles them."""
    variables = {
        "CMAKE_BUILD_TYPE": "Release",
        "CMAKE_SYSTEM_NAME": "Linux",
        "CMAKE_SYSTEM_PROCESSOR": toolchain.architecture,
        "CMAKE_C_COMPILER": toolchain.program,
        "CMAKE_C_COMPILER_TARGET": toolchain.triple,
        "CMAKE_C_FLAGS": "",  # instead of the environment's CFLAGS
        "ORTHIC_TRAINER": "OFF",
        "ORTHIC_OPENMP": "OFF",
    }
    with tempfile.TemporaryDirectory() as build:
        definitions = [f"-D{name}={value}" for name, value in variables.items()]
        command = ["cmake", "-S", str(ROOT), "-B", build, *definitions]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        entries = json.loads(Path(build, "compile_commands.json").read_text())
    units = []
    for entry in entries:
        command = shlex.split(entry["command"])
        units.append(Unit(toolchain, Path(entry["file"]).resolve(), command[: command.index("-o")]))
    return units


def read_microkernels(unit: Unit, pattern: str) -> Microkernels:
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "unit.o")
        subprocess.run([*unit.command, "-o", str(output), "-c", str(unit.source)], check=True)
        functions = disassemble(output, unit.toolchain.architecture)
    found: Microkernels = {}
    for symbol, code in functions.items():
        if re.match(pattern, symbol):
            found.setdefault(symbol.partition(".")[0], []).extend(find_inner_loops(code))
    return found


def listing(loop: InnerLoop) -> str:
    return "\n".join(
        f"  {'>' if line in loop.stack_stores else ' '} {line.address:x}: {line.text}"
        for line in loop.body
    )


def failures(unit: Unit, found: Microkernels, expected: set[str]) -> list[str]:
    messages = [] if found or expected else [f"{unit}: no function is a microkernel"]
    for name in sorted(expected | found.keys()):
        if name not in found:
            messages.append(f"{unit}: {name} is missing, though another compiler emits it")
        elif not found[name]:
            messages.append(f"{unit}: {name} has no loop that accumulates products")
        messages += [
            f"{unit}: {name} stores to the stack in its inner loop\n{listing(loop)}"
            for loop in found.get(name, [])
            if loop.stack_stores
        ]
    return messages


def print_table(results: list[tuple[Unit, Microkernels]]) -> None:
    row = "{:<44} {:>12} {:>20} {:>11} {:>12}".format
    print(row("function", "instructions", "multiply-accumulates", "stack loads", "stack stores"))
    for unit, found in results:
        print(unit)
        for name, loops in sorted(found.items()):
            for loop in loops:
                accesses = len(loop.stack_loads), len(loop.stack_stores)
                print(row(f"  {name}", len(loop.body), loop.multiply_accumulates, *accesses))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", default="src/kernels/*/*.c", help="a glob, from the root")
    parser.add_argument("--functions", default="microkernel_", help="a regex for a name's start")
    parser.add_argument("--verbose", action="store_true", help="print a row for each inner loop")
    options = parser.parse_args()

    sources = {path.resolve() for path in ROOT.glob(options.files)}
    if not sources:
        parser.error(f"no file matches {options.files}")
    toolchains = [Toolchain(c, a) for a in ARCHITECTURES for c in COMPILERS]
    programs = {p for t in toolchains for p in (t.program, f"{t.triple}-objdump")}
    if missing := sorted(program for program in programs if not shutil.which(program)):
        parser.error(f"{', '.join(missing)} not found; run scripts/packages.sh disassembly")

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        units = [
            u for built in pool.map(configure, toolchains) for u in built if u.source in sources
        ]
        results = list(pool.map(lambda u: (u, read_microkernels(u, options.functions)), units))

    # The build leaves out a file whose instructions the compiler does not know.
    messages = [
        f"{source.name}, {compiler}: the build does not compile it"
        for source in sorted(sources)
        for compiler in COMPILERS
        if not any(u.source == source and u.toolchain.compiler == compiler for u in units)
    ]
    expected: dict[tuple[Path, str], set[str]] = {}
    for unit, found in results:
        expected.setdefault((unit.source, unit.toolchain.architecture), set()).update(found)
    for unit, found in results:
        messages += failures(unit, found, expected[unit.source, unit.toolchain.architecture])

    if options.verbose:
        print_table(results)
    for message in messages:
        print(f"FAILED {message}")
    loops = sum(len(loops) for _, found in results for loops in found.values())
    print(f"spills: {loops} inner loops in {len(units)} objects, {len(messages)} failures")
    return 1 if messages else 0


if __name__ == "__main__":
    sys.exit(main())
