"""The Shakespeare race: `orthic train` with its defaults against nanoGPT's recipe for a CPU."""

import argparse
import json
import tempfile
import time
from importlib.metadata import version
from pathlib import Path

from method import SHAPES, orthic, print_heading, print_row, take_turns
from peer_training import Peer

RECIPE_STEPS, RECIPE_LOSS = 2000, 1.88
TIMED_STEPS = 60


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "text", type=Path, help="tinyshakespeare's input.txt, from karpathy/char-rnn"
    )
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    losses: list[float] = []

    def our_seconds() -> float:
        """Each round has another seed; the first has the default one."""
        with tempfile.TemporaryDirectory() as folder:
            start = time.perf_counter()
            orthic("train", "--data", options.text, "--out", folder, "--seed", len(losses))
            seconds = time.perf_counter() - start
            last = Path(folder, "metrics.jsonl").read_text().splitlines()[-1]
        losses.append(json.loads(last)["val_loss"])
        return seconds

    def recipe_seconds(peer: Peer) -> float:
        return RECIPE_STEPS * SHAPES["S"].tokens / peer.tokens_per_second(TIMED_STEPS)

    with Peer("S", "adamw", "eager") as eager, Peer("S", "adamw", "compiled") as compiled:
        ours, *peers = take_turns(
            [our_seconds, lambda: recipe_seconds(eager), lambda: recipe_seconds(compiled)],
            options.rounds,
        )
    best = min(peers, key=lambda figure: figure.median)
    print_heading(
        f"PyTorch {version('torch')}",
        "Orthic seconds",
        "Recipe, eager",
        "compiled",
        "Ratio to the faster",
        "Losses",
    )
    print_row(
        f"{ours:.1f}",
        *(f"{peer:.0f}" for peer in peers),
        f"{best / ours:.1f}",
        ", ".join(f"{loss:.3f}" for loss in losses),
    )
    if max(losses) > RECIPE_LOSS:
        parser.exit(1, f"a run ended above the recipe's {RECIPE_LOSS}\n")


if __name__ == "__main__":
    main()
