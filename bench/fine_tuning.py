"""Tokens per second and peak memory of fine-tuning a Hugging Face folder, against transformers."""

import argparse
from contextlib import ExitStack
from functools import partial
from importlib.metadata import version
from pathlib import Path

import peer_fine_tuning
from method import print_heading, print_row, take_turns
from peer_training import Peer

MODES = "orthic", "eager", "compiled"


def compare(model: Path, text: Path, rounds: int) -> None:
    with ExitStack() as stack:
        sides = [
            stack.enter_context(Peer(str(model), str(text), mode, script=peer_fine_tuning.__file__))
            for mode in MODES
        ]
        rates = take_turns([partial(side.tokens_per_second, 1) for side in sides], rounds)
    best = max(rates[1:], key=lambda figure: figure.median)
    print_row(
        model.name,
        *(f"{rate:,.0f}" for rate in rates),
        f"{rates[0] / best:.2f}",
        *(f"{side.peak_mib:,.0f}" for side in sides),
        f"{sides[0].peak_mib / min(side.peak_mib for side in sides[1:]):.0%}",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    print_heading(
        f"PyTorch {version('torch')}, transformers {version('transformers')}",
        *("Model", "Orthic tokens/s", *MODES[1:], "Ratio to the faster"),
        *("Orthic MiB", *MODES[1:], "Share of the smaller"),
    )
    for model in options.models:
        compare(model, options.text, options.rounds)


if __name__ == "__main__":
    main()
