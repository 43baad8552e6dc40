"""Whole runs of `orthic train` on tinyshakespeare, against the losses of nanoGPT's two recipes."""

import argparse
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path

from method import SHAPES, print_heading, print_row, summarize, take_turns
from peer_training import Peer
from pretraining import A100_LOSS, train

CPU_STEPS, CPU_LOSS = 2000, 1.88
TIMED_STEPS = 60
# Each run's name, its flags, and the loss that every seed must reach.
RUNS = (
    ("The default run", "", CPU_LOSS),
    ("60 steps of `speedrun`", "--config speedrun --num_iterations 60", CPU_LOSS),
    ("`speedrun`", "--config speedrun", A100_LOSS),
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="tinyshakespeare's input.txt")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    losses: dict[str, list[float]] = {flags: [] for _, flags, _ in RUNS}

    def our_seconds(flags: str) -> float:
        """Each round has another seed; the first has the default one."""
        run = train(options.text, flags, seed=len(losses[flags]))
        losses[flags].append(run.loss)
        return run.seconds

    def recipe_seconds(peer: Peer) -> float:
        return CPU_STEPS * SHAPES["S"].tokens / peer.tokens_per_second(TIMED_STEPS)

    with Peer("S", "adamw", "eager") as eager, Peer("S", "adamw", "compiled") as compiled:
        contenders: list[Callable[[], float]] = [partial(our_seconds, flags) for flags in losses]
        contenders += [partial(recipe_seconds, peer) for peer in (eager, compiled)]
        figures = take_turns(contenders, options.rounds)
    peers = figures[len(RUNS) :]
    best = min(peers, key=lambda figure: figure.median)
    print_heading(
        f"PyTorch {version('torch')}",
        *("Run", "Orthic seconds", "nanoGPT's CPU recipe, eager", "compiled"),
        *("Ratio to the faster", "Losses"),
    )
    summarize(f"nanoGPT's CPU recipe in PyTorch, to a loss of {CPU_LOSS}", f"{best.median:.0f} s")
    for (name, flags, goal), ours in zip(RUNS, figures, strict=False):
        cells = f"{ours:.2f}", *(f"{peer:.0f}" for peer in peers), f"{best / ours:.1f}"
        print_row(name, *cells, ", ".join(f"{loss:.4f}" for loss in losses[flags]))
        if max(losses[flags]) > goal:
            parser.exit(1, f"{name} ended above {goal}\n")
        summarize(f"{name}, to a loss below {goal}", f"{ours.median:.2f} s")


if __name__ == "__main__":
    main()
