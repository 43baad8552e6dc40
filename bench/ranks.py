"""Ranks of one thread each at shape M: against one such rank, and against PyTorch DDP over gloo."""

import argparse
import tempfile
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from method import SHAPES, print_columns, print_heading, print_row, summarize_ratio, take_turns
from peer_training import Peer
from training import MODES, Ours

RANKS, STEPS = 2, 2


def ours_on(ranks: int, folder: Path) -> Ours:
    """With the batch of M on each rank."""
    side = Ours(folder, replace(SHAPES["M"], batch_size=ranks * SHAPES["M"].batch_size), "muon")
    side.settings["threads"] = 1
    side.launcher = ["mpirun", "--allow-run-as-root", "-n", str(ranks)] if ranks > 1 else []
    return side


def print_bytes(side: Ours) -> None:
    print_columns("Exchange", "Bytes a rank sends in a step", "For the matrices")
    side.settings |= {"optimizer": "dion", "ortho_fraction": 1 / 16}
    for name, compressed in (("gradients and weights", False), ("Dion's factors at 1/16", True)):
        side.settings["replicate_mesh_grad_sync"] = compressed
        line = side.last_line(1)
        print_row(name, f"{line['sent_bytes']:,.0f}", f"{line['sent_matrix_bytes']:,.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    print_heading(
        f"PyTorch {torch.__version__}",
        *("One rank, tokens/s", "Two ranks", *(f"DDP {mode}" for mode in MODES)),
        *("Ratio to one rank", "Ratio to the faster DDP"),
    )
    with ExitStack() as stack:
        folders = [Path(stack.enter_context(tempfile.TemporaryDirectory())) for _ in range(2)]
        one, two = ours_on(1, folders[0]), ours_on(RANKS, folders[1])
        peers = [stack.enter_context(Peer("M", "muon", mode, ranks=RANKS)) for mode in MODES]
        sides: list[Ours | Peer] = [one, two, *peers]
        rates = take_turns(
            [partial(side.tokens_per_second, STEPS) for side in sides], options.rounds
        )
        two.check_against_peer()
        best = max(rates[2:], key=lambda figure: figure.median)
        print_row(
            *(f"{rate:,.0f}" for rate in rates),
            f"{rates[1] / rates[0]:.2f}",
            f"{rates[1] / best:.2f}",
        )
        summarize_ratio("Shape M on two MPI ranks, against PyTorch's DDP", rates[1] / best)
        print_bytes(two)


if __name__ == "__main__":
    main()
