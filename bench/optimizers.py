"""A whole step of each optimizer on the matrices of shape M, in liborthic and in PyTorch."""

import argparse
import sys

import peer_optimizers
import torch
from library import ALGORITHMS, Optimizer
from method import (
    SHAPES,
    compare_times,
    enter_peer_environment,
    has_bfloat16,
    milliseconds_of,
    print_heading,
    print_row,
    summarize_ratio,
)
from peer_model import random_model
from peer_optimizers import WEIGHT_DECAY, Batched, Recipe

LR = 0.01
PEERS: dict[str, type[Batched]] = {
    "muon": peer_optimizers.Muon,
    "normuon": peer_optimizers.NorMuon,
    "dion": peer_optimizers.Dion,
    "dion2": peer_optimizers.Dion2,
    "nordion2": peer_optimizers.NorDion2,
}


def random_matrices() -> list[torch.Tensor]:
    """In the order of their shapes, which is that of the peers' batches."""
    weights = sorted(random_model(SHAPES["M"]).transformer.h.parameters(), key=lambda w: w.shape)
    for weight in weights:
        weight.grad = torch.randn_like(weight)
    return weights


def check_first_step(ours: Optimizer, weights: list[torch.Tensor], before: torch.Tensor) -> None:
    """In the median: a near tie may make one side select another slice."""
    differences = torch.stack(
        [torch.dist(a, b) for a, b in zip(ours.weights, weights, strict=True)]
    )
    if not differences.median() < 1e-3 * torch.dist(weights[0], before):
        sys.exit("the updates differ")


def compare(name: str, options: argparse.Namespace) -> None:
    weights = random_matrices()
    before, bases = weights[0].detach().clone(), []
    if name in PEERS:
        peers = [
            PEERS[name](weights, Recipe(LR, options.fraction, compiled=compiled))
            for compiled in (False, True)
        ]
        bases = (
            [basis for _, batch in peers[0].state.values() for basis in batch]
            if name == "dion"
            else []
        )
    else:
        peers = [
            torch.optim.AdamW(weights, LR, betas=(0.9, 0.95), weight_decay=WEIGHT_DECAY, fused=True)
        ]
    ours = Optimizer(name, weights, LR, options.fraction, bases)
    ours.step()
    peers[0].step()  # a first step of AdamW is one of Lion, too
    check_first_step(ours, weights, before)
    time, peer = compare_times(ours.step, [peer.step for peer in peers], options.rounds)
    halves = ""
    if name in PEERS and has_bfloat16():
        in_halves = PEERS[name](weights, Recipe(LR, options.fraction, dtype=torch.bfloat16))
        halves = f"{milliseconds_of(in_halves.step) / time.median:.1f}"
    print_row(name, f"{time:.1f}", f"{peer:.1f}", f"{peer / time:.2f}", halves)
    summarize_ratio(f"A step of `{name}`, against PyTorch", peer / time)
    if name not in PEERS:
        time, peer = compare_times(ours.step_with_norm, [peers[0].step], options.rounds)
        print_row(f"{name}, given the norm", f"{time:.1f}", f"{peer:.1f}", f"{peer / time:.2f}", "")


def main() -> None:
    enter_peer_environment()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--optimizers", default=",".join(ALGORITHMS))
    parser.add_argument("--fraction", type=float, default=0.25, help="of Dion, Dion2 and NorDion2")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    print_heading(
        f"PyTorch {torch.__version__}",
        "Optimizer",
        "Orthic ms",
        "PyTorch float32",
        "Ratio",
        "Ratio to bfloat16",
    )
    for name in options.optimizers.split(","):
        compare(name, options)


if __name__ == "__main__":
    main()
