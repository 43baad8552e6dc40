"""`step()` of the pip package on the matrices of shape M, against the C function."""

import argparse
from functools import partial

import orthic
import torch
from library import Optimizer
from method import enter_peer_environment, milliseconds_of, print_heading, print_row, take_turns
from optimizers import LR, random_matrices


def main() -> None:
    enter_peer_environment()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    print_heading(f"PyTorch {torch.__version__}", "Optimizer", "Package ms", "C ms", "Ratio")
    for name, kind in (("muon", orthic.Muon), ("dion2", orthic.Dion2), ("adamw", orthic.Muon)):
        weights = random_matrices()
        in_c = Optimizer(name, weights, LR, 0.25, [])
        package = kind([{"params": weights, "algorithm": name}], lr=LR, use_polar_express=False)
        in_c.step()
        package.step()
        torch.testing.assert_close(in_c.weights, weights)
        ours, core = take_turns(
            [partial(milliseconds_of, step) for step in (package.step, in_c.step)], options.rounds
        )
        print_row(name, f"{ours:.1f}", f"{core:.1f}", f"{ours / core:.2f}")


if __name__ == "__main__":
    main()
