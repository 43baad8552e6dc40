"""Two threads against one at shape M, which must end with the same bits."""

import argparse
import sys
import tempfile
from functools import partial
from pathlib import Path

from method import SHAPES, print_heading, print_row, summarize_ratio, take_turns
from training import Ours

STEPS = 2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    print_heading("muon", "One thread, tokens/s", "Two threads", "Ratio")
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        sides = [Ours(Path(folder), SHAPES["M"], "muon") for folder in (first, second)]
        for threads, side in enumerate(sides, 1):
            side.settings["threads"] = threads
        one, two = take_turns(
            [partial(side.tokens_per_second, STEPS) for side in sides], options.rounds
        )
        if len({(side.folder / "run/model.safetensors").read_bytes() for side in sides}) > 1:
            sys.exit("the weights differ")
    print_row(f"{one:,.0f}", f"{two:,.0f}", f"{two / one:.2f}")
    summarize_ratio("Shape M, two threads against one", two / one)


if __name__ == "__main__":
    main()
