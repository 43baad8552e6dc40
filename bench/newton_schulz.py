"""Newton-Schulz in float32 and in 16 bits, against dion's plain iteration in PyTorch."""

import argparse
import sys
from collections.abc import Callable
from functools import cache, partial

import orthic
import torch
from library import bound, five_step_iteration, view
from method import (
    Figure,
    compare_times,
    enter_peer_environment,
    milliseconds_of,
    print_heading,
    print_row,
    summarize_ratio,
)
from peer_optimizers import newton_schulz

SIZES = [(m, m) for m in (256, 512, 1024, 2048)] + [(m, 4 * m) for m in (256, 512, 1024)]


def compare(rows: int, columns: int, options: argparse.Namespace) -> Figure:
    x, out = (
        torch.randn(options.batch_size, rows, columns),
        torch.empty(options.batch_size, rows, columns),
    )
    ours = bound("orthic_newton_schulz", view(x), view(out), five_step_iteration())
    torch.compiler.reset()
    compiled = torch.compile(newton_schulz, dynamic=False)
    time, peer = compare_times(
        ours, [lambda: newton_schulz(x), lambda: compiled(x)], options.rounds
    )
    if not torch.dist(out, newton_schulz(x)) < 1e-3 * out.norm():
        sys.exit("the results differ")
    print_row(
        f"{rows} x {columns}",
        *(f"{time:.1f}", f"{peer:.1f}", f"{peer / time:.2f}"),
        *in_16_bits(x, compiled, options),
    )
    return peer / time


def in_16_bits(
    x: torch.Tensor, compiled: Callable[[torch.Tensor], object], options: argparse.Namespace
) -> list[str]:
    """The package on a bfloat16 input, against PyTorch in whichever dtype is the fastest."""
    ours = partial(orthic.newton_schulz, x.bfloat16(), allow_16_bit=True)
    exact = newton_schulz(x.bfloat16().float())
    error = torch.dist(ours().float(), exact) / exact.norm()
    if not error < 0.05:
        sys.exit("the results in 16 bits differ")
    inputs = [x, *(x.to(dtype) for dtype in fast_half_dtypes())]
    peers = [partial(f, given) for f in (newton_schulz, compiled) for given in inputs]
    time, peer = compare_times(ours, peers, options.rounds)
    return [f"{time:.1f}", f"{peer / time:.2f}", f"{error:.1%}"]


@cache
def fast_half_dtypes() -> list[torch.dtype]:
    """Without the instructions for one, PyTorch would take minutes in it."""

    def product_time(dtype: torch.dtype) -> float:
        square = torch.randn(256, 256).to(dtype)
        square @ square
        return milliseconds_of(lambda: square @ square)

    most = 3 * product_time(torch.float32)
    return [dtype for dtype in (torch.bfloat16, torch.float16) if product_time(dtype) < most]


def main() -> None:
    enter_peer_environment()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch_size", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    print_heading(
        f"PyTorch {torch.__version__}",
        "Matrix",
        "Orthic ms",
        "PyTorch float32",
        "Ratio",
        "Orthic in 16 bits",
        "Ratio to the best dtype",
        "Error",
    )
    ratios = [compare(rows, columns, options) for rows, columns in SIZES]
    summarize_ratio("Newton-Schulz, against PyTorch", ratios)


if __name__ == "__main__":
    main()
