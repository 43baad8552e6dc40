"""The modelled efficiency of a step on many cores, from tests/scaling. It times nothing."""

import argparse
import subprocess
import sys

from method import COMMAND, print_row


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    program = COMMAND.parent / "tests/scaling.step.test"
    done = subprocess.run([program], capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(done.stdout + done.stderr)
    print("A model, not a measurement.\n")
    columns = "Shape", "Part", "Share on one thread", "Efficiency on 8", "32", "96"
    print_row(*columns, "GB packed on 1, 8, 32, 96")
    print("|---" * (len(columns) + 1) + "|")
    lines = done.stdout.splitlines()
    print(*(line for line in lines if line.startswith("|")), sep="\n")
    print("", *(line for line in lines if line.startswith("For ")), sep="\n")


if __name__ == "__main__":
    main()
