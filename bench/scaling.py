"""The modelled efficiency of a step on many cores, from tests/scaling. It times nothing."""

import argparse
import subprocess
import sys

from method import COMMAND, print_columns, summarize


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    program = COMMAND.parent / "tests/scaling.step.test"
    done = subprocess.run([program], capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(done.stdout + done.stderr)
    print("A model, not a measurement.")
    columns = "Shape", "Part", "Share on one thread", "Efficiency on 8", "32", "96"
    print_columns(*columns, "GB packed on 1, 8, 32, 96")
    lines = done.stdout.splitlines()
    shape = ""
    for line in (line for line in lines if line.startswith("|")):
        print(line)
        first, part, _, *efficiencies, _ = (cell.strip() for cell in line.split("|")[1:-1])
        shape = first or shape
        if part == "The step":
            summarize(f"{shape}, modelled efficiency on 8; 32; 96 cores", "; ".join(efficiencies))
    print("", *(line for line in lines if line.startswith("For ")), sep="\n")


if __name__ == "__main__":
    main()
