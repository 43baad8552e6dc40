"""The pip package on a GPU: segments against a loop, and Newton-Schulz against compiled PyTorch."""

import argparse
import sys
from collections.abc import Callable
from functools import partial

import orthic
import torch
from method import Figure, milliseconds_of, print_row, take_turns
from orthic._iteration import TABLES
from segment_mm import SHAPES, lengths_of

CALLS = 10  # between waits
Call = Callable[[], torch.Tensor]


def times_of(calls: list[Call], tolerance: float, rounds: int) -> list[Figure]:
    """Milliseconds, after a check that all agree with the first."""
    expected, *others = (call().float() for call in calls)
    if not all(torch.dist(other, expected) < tolerance * expected.norm() for other in others):
        sys.exit("the results differ")

    def queue_and_wait(call: Call) -> None:
        for _ in range(CALLS):
            call()
        if expected.is_cuda:
            torch.cuda.synchronize()

    timers = [partial(milliseconds_of, partial(queue_and_wait, call)) for call in calls]
    return [Figure([time / CALLS for time in each.rounds]) for each in take_turns(timers, rounds)]


def loop(a: torch.Tensor, b: torch.Tensor, lengths: list[int]) -> torch.Tensor:
    c = torch.empty_like(a)
    for rows, matrix, out in zip(a.split(lengths), b, c.split(lengths), strict=True):
        torch.mm(rows, matrix, out=out)
    return c


def compare_segments(dtype: torch.dtype, options: argparse.Namespace) -> None:
    for segments, rows, width, skewed in SHAPES:
        lengths = lengths_of(segments, rows, skewed)
        a = torch.randn(segments * rows, width, dtype=dtype, device=options.device)
        b = torch.randn(segments, width, width, dtype=dtype, device=options.device)
        modes: list[Call] = [
            partial(orthic.segment_mm, a, b, torch.tensor(lengths), mode)
            for mode in (None, True, False)
        ]
        peer, *ours = times_of([partial(loop, a, b, lengths), *modes], 0.01, options.rounds)
        name = f"{segments} x {rows} x {width}{', skewed' * skewed}"
        print_row(name, dtype, f"{peer:.3f}", *(f"{peer / own:.2f}" for own in ours))


def plain_iteration(x: torch.Tensor) -> torch.Tensor:
    """As dion computes it."""
    x = x.bfloat16()
    x = x / (1.02 * x.norm() + 1e-6)
    for a, b, c in TABLES[0]:
        r = x @ x.mT
        x = a * x + (b * r + c * (r @ r)) @ x
    return x


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--side", type=int, default=4096, help="of the largest square")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    name = torch.cuda.get_device_name() if options.device == "cuda" else options.device
    print(f"{name}, PyTorch {torch.__version__}\n")
    print_row(
        "Segments x mean rows x width",
        "dtype",
        "Loop ms",
        "Ratio by shape",
        "grouped",
        "one by one",
    )
    print("|---" * 6 + "|")
    for dtype in (torch.float32, torch.bfloat16):
        compare_segments(dtype, options)
    print("\n| Matrix | Compiled PyTorch ms | Orthic ms | Ratio |\n|---|---|---|---|")
    side, compiled = options.side, torch.compile(plain_iteration, dynamic=False)
    for shape in ((side // 4, side // 4), (side // 4, side), (side, side)):
        x = torch.randn(shape, device=options.device, dtype=torch.bfloat16)
        calls: list[Call] = [
            partial(compiled, x),
            partial(orthic.polar_express, x, use_cublas=True),
        ]
        peer, ours = times_of(calls, 0.2, options.rounds)
        print_row("{} x {}".format(*shape), f"{peer:.3f}", f"{ours:.3f}", f"{peer / ours:.2f}")


if __name__ == "__main__":
    main()
