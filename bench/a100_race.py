"""The A100 race: the configuration speedrun against the best recipe of release 0.1."""

import argparse
from pathlib import Path

from method import Figure, print_heading, print_row
from pretraining import A100_LOSS, RELEASE_RECIPE, SEEDS, train


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="tinyshakespeare's input.txt")
    parser.add_argument("release", type=Path, help="the command of release 0.1")
    options = parser.parse_args()
    pairs = [
        (
            train(options.text, "--config speedrun", seed),
            train(options.text, RELEASE_RECIPE, seed, options.release),
        )
        for seed in SEEDS
    ]
    sides = list(zip(*pairs, strict=True))
    ours, theirs = (Figure([run.seconds for run in runs]) for runs in sides)
    print_heading(
        "seeds 0, 1 and 2", "`speedrun` seconds", "Losses", "Release 0.1", "Losses", "Ratio"
    )
    losses = [", ".join(f"{run.loss:.4f}" for run in runs) for runs in sides]
    print_row(f"{ours:.2f}", losses[0], f"{theirs:.1f}", losses[1], f"{theirs / ours:.1f}")
    if max(run.loss for run in sides[0]) > A100_LOSS:
        parser.exit(1, f"a run ended above {A100_LOSS}\n")


if __name__ == "__main__":
    main()
