"""Validation losses and times of changes to the default run, over three seeds and several texts."""

import argparse
import statistics
from pathlib import Path

from method import Figure, print_heading, print_row
from pretraining import SEEDS, train


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("texts", type=Path, nargs="+")
    parser.add_argument("--change", action="append", default=[], help="flags; may be repeated")
    options = parser.parse_args()
    changes = ["", *options.change]
    results = [
        [[train(text, flags, seed) for flags in changes] for seed in SEEDS]
        for text in options.texts
    ]
    print_heading(
        "means of seeds 0, 1 and 2", "Flags", *(text.stem for text in options.texts), "Seconds"
    )
    for i, flags in enumerate(changes):
        losses = (statistics.mean(runs[i].loss for runs in seeds) for seeds in results)
        seconds = Figure([runs[i].seconds for seeds in results for runs in seeds])
        print_row(
            f"`{flags}`" if flags else "none", *(f"{x:.3f}" for x in losses), f"{seconds:.1f}"
        )


if __name__ == "__main__":
    main()
