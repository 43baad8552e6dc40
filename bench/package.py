"""`step()` of the pip package on the matrices of shape M, against the C function and PyTorch."""

import argparse
import sys
from functools import partial
from typing import Any

import orthic
import peer_optimizers
import torch
from library import Optimizer
from method import (
    compare_times,
    enter_peer_environment,
    milliseconds_of,
    print_heading,
    print_row,
    summarize_ratio,
    take_turns,
)
from optimizers import LR, random_matrices


def compare_with_c(name: str, kind: type[torch.optim.Optimizer], rounds: int) -> None:
    weights = random_matrices()
    in_c = Optimizer(name, weights, LR, 0.25, [])
    package = kind([{"params": weights, "algorithm": name}], lr=LR, use_polar_express=False)
    in_c.step()
    package.step()
    torch.testing.assert_close(in_c.weights, weights)
    ours, core = take_turns(
        [partial(milliseconds_of, step) for step in (package.step, in_c.step)], rounds
    )
    print_row(name, "the C function", f"{ours:.1f}", f"{core:.1f}", f"{core / ours:.2f}")


def compare_with_fused_adamw(rounds: int) -> None:
    weights, copies = random_matrices(), random_matrices()
    keys: dict[str, Any] = {"lr": LR, "betas": (0.9, 0.95), "weight_decay": 0.01}
    package = orthic.Muon([{"params": weights, "algorithm": "adamw"}], **keys)
    fused = torch.optim.AdamW(copies, fused=True, **keys)
    for weight, copy in zip(weights, copies, strict=True):
        copy.detach().copy_(weight)
        copy.grad.copy_(weight.grad)
    norm = torch.nn.utils.get_total_norm([weight.grad for weight in weights])
    package.step(grad_norm=norm)
    fused.step()
    torch.testing.assert_close(weights, copies)
    for name, step in (
        ("adamw", package.step),
        ("adamw, given the norm", partial(package.step, grad_norm=norm)),
    ):
        ours, peer = compare_times(step, [fused.step], rounds)
        print_row(name, "fused AdamW", f"{ours:.1f}", f"{peer:.1f}", f"{peer / ours:.2f}")


def compare_with_pytorch(rounds: int) -> None:
    """optimizers.py checks that the peer computes what the C function does."""
    weights = random_matrices()
    peers = [
        peer_optimizers.Muon(weights, peer_optimizers.Recipe(LR, compiled=compiled)).step
        for compiled in (False, True)
    ]
    ours, peer = compare_times(orthic.Muon(weights, lr=LR).step, peers, rounds)
    print_row("muon", "float32 PyTorch", f"{ours:.1f}", f"{peer:.1f}", f"{peer / ours:.2f}")
    summarize_ratio("`orthic.Muon` from Python, against PyTorch", peer / ours)


def compare_with_torchs_muon(rounds: int) -> None:
    """The peer is the faster of its eager and its compiled step."""
    steps, updates = [], []
    for kind in (orthic.optim.Muon, torch.optim.Muon, torch.optim.Muon):
        torch.manual_seed(0)
        weights = random_matrices()
        before = torch.nn.utils.parameters_to_vector(weights).detach()
        steps.append(kind(weights, lr=LR).step)
        steps[-1]()
        updates.append(torch.nn.utils.parameters_to_vector(weights).detach() - before)
    if not torch.dist(updates[0], updates[1]) < 0.05 * updates[1].norm():
        sys.exit("the two sides' updates differ")
    peers = [steps[1], torch.compile(steps[2])]
    peers[1]()
    ours, peer = compare_times(steps[0], peers, rounds)
    figures = f"{ours:.1f}", f"{peer:.1f}", f"{peer / ours:.2f}"
    print_row("`orthic.optim.Muon`", "`torch.optim.Muon`", *figures)
    summarize_ratio("`orthic.optim.Muon`, against `torch.optim.Muon` (bfloat16)", peer / ours)


def main() -> None:
    enter_peer_environment()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--no_bfloat16", action="store_true", help="omit torch.optim.Muon")
    options = parser.parse_args()
    print_heading(
        f"PyTorch {torch.__version__}", "Optimizer", "Peer", "Package ms", "Peer ms", "Ratio"
    )
    compare_with_fused_adamw(options.rounds)
    for name, kind in (("muon", orthic.Muon), ("dion2", orthic.Dion2)):
        compare_with_c(name, kind, options.rounds)
    compare_with_pytorch(options.rounds)
    if not options.no_bfloat16:
        compare_with_torchs_muon(options.rounds)


if __name__ == "__main__":
    main()
