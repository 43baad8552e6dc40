"""The segment product of liborthic against PyTorch and MKL's batch call, and the MOLE layer."""

import argparse
import os
import statistics
import sys
from collections import defaultdict
from collections.abc import Callable
from ctypes import CDLL, byref, c_float, c_int, c_int64, c_void_p, sizeof
from functools import partial
from itertools import accumulate
from pathlib import Path

import torch
from library import SegmentOptions, bound, view
from method import (
    Figure,
    compare_times,
    enter_peer_environment,
    milliseconds_of,
    print_heading,
    print_row,
    summarize_ratio,
    take_turns,
)
from torch.nn import functional

# Segments, mean rows, width, and whether one segment has nearly all rows.
SHAPES = (
    (8, 512, 512, False),
    (64, 32, 256, False),
    (256, 8, 128, False),
    (1024, 4, 64, False),
    (1001, 8, 128, True),
)
ROW_MAJOR, PLAIN, TRANSPOSED = 101, 111, 112
Call = Callable[[], object]


def lengths_of(segments: int, rows: int, skewed: bool = False) -> list[int]:
    """Those of `orthic bench segment-mm`: from half the mean to one and a half times it."""
    if skewed:
        return [1 + segments * (rows - 1)] + [1] * (segments - 1)
    trades = [pair * 7919 % (rows // 2 + 1) for pair in range(segments // 2)]
    return [rows + sign * trade for trade in trades for sign in (1, -1)]


def mkl_batch(
    mkl: CDLL,
    a: torch.Tensor,
    b: torch.Tensor,
    c: torch.Tensor,
    lengths: list[int],
    by_length: bool,
) -> Call:
    """Its arrays are made once. A group is one segment, or all segments of one length."""
    groups = defaultdict(list)
    for s, (length, end) in enumerate(zip(lengths, accumulate(lengths), strict=True)):
        groups[length, 0 if by_length else s].append(
            [t.data_ptr() for t in (a[end - length], b[s], c[end - length])]
        )
    count, width = len(groups), a.shape[1]
    columns = zip(*(member for members in groups.values() for member in members), strict=True)
    of_a, of_b, of_c = ((c_void_p * len(lengths))(*column) for column in columns)
    rows, sizes = (
        (c_int * count)(*(key[0] for key in groups)),
        (c_int * count)(*map(len, groups.values())),
    )
    plain, b_form, widths = (
        (c_int * count)(*[value] * count)
        for value in (PLAIN, PLAIN if b.is_contiguous() else TRANSPOSED, width)
    )
    ones, zeros = ((c_float * count)(*[value] * count) for value in (1, 0))
    arguments = (
        plain,
        b_form,
        rows,
        widths,
        widths,
        ones,
        of_a,
        widths,
        of_b,
        widths,
        zeros,
        of_c,
        widths,
    )
    return partial(mkl.cblas_sgemm_batch, ROW_MAJOR, *arguments, count, sizes)


def our_calls(a: torch.Tensor, b: torch.Tensor, c: torch.Tensor, lengths: list[int]) -> list[Call]:
    """With b as it lies, packed, and packed in 16 bits."""
    first = (c_int64 * len(lengths))(*lengths), c_int64(len(lengths)), view(a)
    calls = [bound("orthic_segment_matmul", *first, view(b), None, view(c), None)]
    for allow_16_bit in (0, 1):
        packed, options = c_void_p(), SegmentOptions(sizeof(SegmentOptions), 0, allow_16_bit)
        bound("orthic_packed_segments_create", view(b), options, byref(packed))()
        calls.append(bound("orthic_segment_matmul_packed", *first, packed, None, view(c), None))
    return list(calls)


def compare(
    shape: tuple[int, int, int, bool], mkl: CDLL, options: argparse.Namespace
) -> list[Figure]:
    segments, rows, width, skewed = shape
    lengths = lengths_of(segments, rows, skewed)
    a, c = torch.randn(2, segments * rows, width)
    b = torch.randn(segments, width, width)
    b = b.mT if options.transposed else b
    ends, parts = (
        torch.tensor(lengths).cumsum(0).int(),
        list(zip(a.split(lengths), b, c.split(lengths), strict=True)),
    )

    def loop() -> None:
        for x, matrix, out in parts:
            torch.mm(x, matrix, out=out)

    ours, packed, packed_in_16_bits = our_calls(a, b, c, lengths)
    grouped = partial(torch._grouped_mm, a, b, ends)
    batches = [mkl_batch(mkl, a, b, c, lengths, by_length) for by_length in (False, True)]
    expected = grouped()
    for call in (ours, packed, packed_in_16_bits, loop, *batches):
        c.fill_(torch.nan)
        call()
        tolerance = 1e-2 if call is packed_in_16_bits else 1e-5
        if not torch.dist(c, expected) < tolerance * expected.norm():
            sys.exit("the products differ")
    calls: list[Call] = [ours, packed, packed_in_16_bits, grouped, loop, *batches]
    times = take_turns([partial(milliseconds_of, call) for call in calls], options.rounds)
    own = times[0]
    in_pytorch, in_mkl = (
        min(pair, key=lambda figure: figure.median) for pair in (times[3:5], times[5:])
    )
    ratios = [in_pytorch / own, *(in_mkl / time for time in times[:3])]
    rate = Figure([2e-6 * a.numel() * width / time for time in own.rounds])
    print_row(
        f"{segments} x {rows} x {width}{', skewed' * skewed}",
        f"{rate:.1f}",
        *(f"{ratio:.2f}" for ratio in ratios),
    )
    return ratios


def compare_mole(rounds: int) -> None:
    """Both passes of 32 experts, 128 to 128, on 64 systems of about 50 rows."""
    import orthic

    sizes, coefficients = lengths_of(64, 50), torch.rand(64, 32, requires_grad=True)
    layer = orthic.nn.MOLE(
        32, 128, 128, orthic.nn.MOLEGlobals(coefficients, torch.tensor(sizes)), True
    )
    x, dy = torch.randn(sum(sizes), 128, requires_grad=True), torch.randn(sum(sizes), 128)

    def per_system(x: torch.Tensor) -> torch.Tensor:
        blends = torch.einsum("eoi,se->soi", layer.weights, coefficients)
        pairs = zip(x.split(sizes), blends.unbind(), strict=True)
        return torch.cat([functional.linear(rows, blend, layer.bias) for rows, blend in pairs])

    def gradients(forward: Callable[[torch.Tensor], torch.Tensor]) -> object:
        return torch.autograd.grad(forward(x), [x, coefficients, *layer.parameters()], dy)

    torch.testing.assert_close(gradients(layer), gradients(per_system), rtol=1e-3, atol=1e-3)
    ours, peer = compare_times(partial(gradients, layer), [partial(gradients, per_system)], rounds)
    summarize_ratio("Both passes of a MOLE layer, against a loop in PyTorch", peer / ours)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--mkl", type=Path, required=True, help="its prefix, as in PREFIX/lib/libmkl_rt.so"
    )
    parser.add_argument("--transposed", action="store_true", help="weights as [segments, n, k]")
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    enter_peer_environment()
    os.environ["MKL_THREADING_LAYER"] = "GNU"  # the threads that the other two use
    mkl = CDLL(str(options.mkl / "lib/libmkl_rt.so"))
    print_heading(
        f"PyTorch {torch.__version__}",
        "Segments x mean rows x width",
        "Orthic GFLOP/s",
        "Ratio to PyTorch",
        "Ratio to MKL",
        "Packed",
        "Packed in 16 bits",
    )
    columns = list(zip(*(compare(shape, mkl, options) for shape in SHAPES), strict=True))
    means = (statistics.geometric_mean(ratio.median for ratio in column) for column in columns)
    print_row("Geometric mean", "", *(f"{mean:.2f}" for mean in means))
    summarize_ratio("Segment matmul, against PyTorch", columns[0])
    summarize_ratio("Segment matmul, against MKL", columns[1])
    compare_mole(options.rounds)


if __name__ == "__main__":
    main()
