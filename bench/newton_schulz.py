"""orthic_newton_schulz against dion's plain iteration in PyTorch."""

import argparse
import sys

import torch
from library import bound, five_step_iteration, view
from method import compare_times, enter_peer_environment, milliseconds_of, print_heading, print_row
from peer_optimizers import newton_schulz

SIZES = [(m, m) for m in (256, 512, 1024, 2048)] + [(m, 4 * m) for m in (256, 512, 1024)]


def compare(rows: int, columns: int, options: argparse.Namespace) -> None:
    x, out = (
        torch.randn(options.batch_size, rows, columns),
        torch.empty(options.batch_size, rows, columns),
    )
    ours = bound("orthic_newton_schulz", view(x), view(out), five_step_iteration())
    compiled = torch.compile(newton_schulz, dynamic=False)
    time, peer = compare_times(
        ours, [lambda: newton_schulz(x), lambda: compiled(x)], options.rounds
    )
    if not torch.dist(out, newton_schulz(x)) < 1e-3 * out.norm():
        sys.exit("the results differ")
    halves = "not run"
    if rows <= options.bfloat16_rows:
        halves = f"{milliseconds_of(lambda: newton_schulz(x.bfloat16())) / time.median:.1f}"
    print_row(f"{rows} x {columns}", f"{time:.1f}", f"{peer:.1f}", f"{peer / time:.2f}", halves)


def main() -> None:
    enter_peer_environment()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch_size", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument(
        "--bfloat16_rows",
        type=int,
        default=512,
        help="the most; without bfloat16 hardware, larger ones take minutes",
    )
    options = parser.parse_args()
    print_heading(
        f"PyTorch {torch.__version__}",
        "Matrix",
        "Orthic ms",
        "PyTorch float32",
        "Ratio",
        "Ratio to bfloat16",
    )
    for rows, columns in SIZES:
        compare(rows, columns, options)


if __name__ == "__main__":
    main()
