"""The Shakespeare race: `orthic train` against nanoGPT's recipe for a CPU."""

import argparse
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path

from method import SHAPES, print_heading, print_row, take_turns
from peer_training import Peer
from pretraining import train

RECIPE_STEPS, RECIPE_LOSS = 2000, 1.88
TIMED_STEPS = 60
OUR_FLAGS = "", "--config speedrun --num_iterations 60"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "text", type=Path, help="tinyshakespeare's input.txt, from karpathy/char-rnn"
    )
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    losses: dict[str, list[float]] = {flags: [] for flags in OUR_FLAGS}

    def our_seconds(flags: str) -> float:
        """Each round has another seed; the first has the default one."""
        run = train(options.text, flags, seed=len(losses[flags]))
        losses[flags].append(run.loss)
        return run.seconds

    def recipe_seconds(peer: Peer) -> float:
        return RECIPE_STEPS * SHAPES["S"].tokens / peer.tokens_per_second(TIMED_STEPS)

    with Peer("S", "adamw", "eager") as eager, Peer("S", "adamw", "compiled") as compiled:
        contenders: list[Callable[[], float]] = [partial(our_seconds, flags) for flags in OUR_FLAGS]
        contenders += [partial(recipe_seconds, peer) for peer in (eager, compiled)]
        figures = take_turns(contenders, options.rounds)
    peers = figures[len(OUR_FLAGS) :]
    best = min(peers, key=lambda figure: figure.median)
    print_heading(
        f"PyTorch {version('torch')}",
        "Flags",
        "Orthic seconds",
        "Recipe, eager",
        "compiled",
        "Ratio to the faster",
        "Losses",
    )
    for flags, ours in zip(OUR_FLAGS, figures, strict=False):
        print_row(
            f"`{flags}`" if flags else "none",
            f"{ours:.2f}",
            *(f"{peer:.0f}" for peer in peers),
            f"{best / ours:.1f}",
            ", ".join(f"{loss:.3f}" for loss in losses[flags]),
        )
    if max(map(max, losses.values())) > RECIPE_LOSS:
        parser.exit(1, f"a run ended above the recipe's {RECIPE_LOSS}\n")


if __name__ == "__main__":
    main()
