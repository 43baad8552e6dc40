"""LayerNorm with a weight and a bias, against oneDNN 3 from C and against PyTorch from Python."""

import argparse
import statistics
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import torch
from library import native_call
from method import (
    Figure,
    enter_peer_environment,
    print_heading,
    print_row,
    rate_of,
    summarize_ratio,
    take_turns,
)
from native import ROUND_SECONDS, Call, copies
from onednn import OneDnn
from orthic import _core, layer_norm
from torch.nn import functional

ROWS, WIDTHS = (1, 128, 2560, 4096, 8192, 16384), (32, 64, 128, 256, 512, 768, 1024)
# Of the output from the inputs, in bytes modulo a page; and the elements and widths to try them at.
PAGE, OFFSETS = 4096, (0, 64, 128, 256, 512, 2048, 4032)
OFFSET_SIZES, OFFSET_WIDTHS = (2**19, 2**22, 2**24), (1024, 2048, 4096)
EPSILON = 1e-5
Calls = Sequence[Callable[[], object]]
Match = tuple[Callable[[], object], Calls]  # our call, and the peer's of which the fastest counts


def placed(tensor: torch.Tensor, offset: int) -> torch.Tensor:
    """A copy that starts so many bytes after the start of a page."""
    room = tensor.new_empty(tensor.numel() + PAGE)
    first = (offset - room.data_ptr()) % PAGE // tensor.element_size()
    return room[first : first + tensor.numel()].view_as(tensor).copy_(tensor)


class Case:
    """The sides share all tensors, so that none has better luck with its addresses."""

    def __init__(
        self, rows: int, width: int, dtype: torch.dtype, onednn: OneDnn, offset: int | None = None
    ) -> None:
        self.onednn, self.is_placed = onednn, offset is not None
        self.x, self.dy, self.out = (torch.randn(rows, width).to(dtype) for _ in range(3))
        if offset is not None:
            self.x, self.dy = placed(self.x, 0), placed(self.dy, 0)
            self.out = placed(self.out, offset)
        self.weight, self.bias, self.dweight, self.dbias = torch.randn(4, width)

    def check(self, call: Callable[[], object], pairs: Sequence[tuple[Any, Any]]) -> None:
        """The call writes the first of each pair."""
        for got, _ in pairs:
            got.fill_(torch.nan)
        call()
        tolerance = 1e-5 if self.x.dtype == torch.float32 else 2e-2
        for got, expected in pairs:
            if not torch.dist(got.float(), expected) < tolerance * expected.norm():
                sys.exit("the results differ")

    def forward(self) -> list[Match]:
        x, weight, bias, out = self.x, self.weight, self.bias, self.out
        calls = [native_call("orthic_layer_norm", x, weight, bias, out, None)]
        with suppress(NotImplementedError):
            calls.append(self.onednn.forward(EPSILON, x=x, y=out, weight=weight, bias=bias))
        for call in calls:
            self.check(call, [(out, functional.layer_norm(x.float(), weight.shape, weight, bias))])
        return [(calls[0], calls[1:])] if calls[1:] else []

    def copy(self) -> list[Match]:
        ours = native_call("orthic_layer_norm", self.x, self.weight, self.bias, self.out, None)
        return [(ours, copies(self.out, self.x))]

    def backward(self) -> list[Match]:
        """The peers get a forward pass's statistics. With PyTorch both sides allocate results."""
        x, weight, bias, dy = self.x, self.weight, self.bias, self.dy
        _, mean, scale = torch.native_layer_norm(x, weight.shape, weight, bias, EPSILON)
        self.statistics = {"mean": mean[:, 0].float(), "variance": x.float().var(1, correction=0)}
        results = {"dx": self.out, "dweight": self.dweight, "dbias": self.dbias}
        calls = [native_call("orthic_layer_norm_backward", x, weight, dy, *results.values(), None)]
        with suppress(NotImplementedError):
            given = {"x": x, "dy": dy, "weight": weight, "bias": bias} | self.statistics
            calls.append(self.onednn.backward(EPSILON, **given | results))
        gradients = torch.ops.aten.native_layer_norm_backward.default
        rest = weight.shape, mean, scale, weight, bias, [True] * 3
        expected = gradients(dy.float(), x.float(), *rest)
        for call in calls:
            self.check(call, list(zip(results.values(), expected, strict=True)))
        options = True, EPSILON, weight.shape
        ours = partial(_core.try_norm_backward, *options, x, weight, bias, dy)
        if ours() is None:
            sys.exit("this PyTorch is too old for the package's quick calls")
        in_c: list[Match] = [(calls[0], calls[1:])] if calls[1:] else []
        return [*in_c, (ours, [partial(gradients, dy, x, *rest)])]

    def python(self) -> list[Match]:
        """At an offset our side has to be given its output, which costs it some microseconds."""
        arguments = self.x, self.weight.shape, self.weight, self.bias
        ours = partial(layer_norm, *arguments)
        ours = partial(ours, out=self.out) if self.is_placed else ours
        peer = partial(functional.layer_norm, *arguments)
        self.check(lambda: self.out.copy_(ours()), [(self.out, peer().float())])
        return [(ours, [peer])]

    def autograd(self) -> list[Match]:
        leaves = [t.detach().requires_grad_() for t in (self.x, self.weight, self.bias)]

        def both_passes(function: Callable[..., torch.Tensor]) -> Any:
            y = function(leaves[0], self.weight.shape, *leaves[1:])
            return torch.autograd.grad(y, leaves, self.dy)[0]

        ours, peer = (partial(both_passes, f) for f in (layer_norm, functional.layer_norm))
        self.check(lambda: self.out.copy_(ours()), [(self.out, peer().float())])
        return [(ours, [peer])]


def microseconds_of(call: Callable[[], object]) -> float:
    call()  # brings the data into this side's caches
    return call.microseconds() if isinstance(call, Call) else 1e6 / rate_of(call, 1, ROUND_SECONDS)


def lowest(figures: Iterable[Figure]) -> Figure:
    return min(figures, key=lambda figure: figure.median)


def measure(matches: Sequence[Match], rounds: int) -> tuple[Figure, Figure]:
    """Our time in the first match, and the lowest ratio of a peer's time to ours."""
    times, ratios = [], []
    for ours, peers in matches:
        own, *others = take_turns([partial(microseconds_of, c) for c in (ours, *peers)], rounds)
        times.append(own)
        ratios.append(lowest(others) / own)
    return times[0], lowest(ratios)


def mean_of(ratios: Iterable[Figure]) -> str:
    return f"{statistics.geometric_mean(ratio.median for ratio in ratios):.2f}"


def print_shapes(peers: str, onednn: OneDnn, options: argparse.Namespace) -> None:
    columns = "Forward µs", "Copy", "oneDNN", "Backward µs", "The faster peer", "Python", "Autograd"
    print_heading(peers, "Shape", *columns)
    counted = []
    for rows, width in product(options.rows, options.widths):
        case = Case(rows, width, torch.float32, onednn)
        times, ratios = zip(
            *(
                measure(matches(), options.rounds)
                for matches in (case.copy, case.forward, case.backward, case.python, case.autograd)
            ),
            strict=True,
        )
        cells = (times[1], *ratios[:2], times[2], *ratios[2:])
        print_row(f"{rows} x {width}", *(f"{cell:.2f}" for cell in cells))
        counted += [ratios] if rows > 1 else []
    for name, summary in (("Geometric mean", mean_of), ("Lowest", lambda c: f"{lowest(c):.2f}")):
        found = [summary(column) for column in zip(*counted, strict=True)]
        print_row(f"{name}, without one row", "", *found[:2], "", *found[2:])
    labels = (
        "forward, against oneDNN",
        "backward, against the faster of oneDNN and PyTorch",
        "forward from Python, against PyTorch",
        "with autograd, against PyTorch",
    )
    for label, column in zip(labels, list(zip(*counted, strict=True))[1:], strict=True):
        summarize_ratio(f"LayerNorm {label}", column)


def print_offsets(peers: str, onednn: OneDnn, options: argparse.Namespace) -> None:
    """The lowest ratio over the offsets, and the offset at which it was found."""
    print_heading(peers, "Shape", "Forward, oneDNN", "Backward, the faster peer", "Python")
    for size, width in product(OFFSET_SIZES, OFFSET_WIDTHS):
        ratios = []
        for offset in OFFSETS:
            case = Case(size // width, width, torch.float32, onednn, offset)
            kinds = case.forward, case.backward, case.python
            ratios.append([(measure(f(), options.rounds)[1].median, offset) for f in kinds])
        cells = ("{:.2f} at {}".format(*min(column)) for column in zip(*ratios, strict=True))
        print_row(f"{size // width} x {width}", *cells)


def print_halves(peers: str, onednn: OneDnn, options: argparse.Namespace) -> None:
    """Geometric means. oneDNN lacks these dtypes on some processors."""
    kinds = Case.forward, Case.backward, Case.python
    print_heading(peers, "dtype", "Forward, oneDNN", "Backward, the faster peer", "Python")
    for name in ("bfloat16", "float16"):
        columns: list[list[Figure]] = [[] for _ in kinds]
        for rows, width in product(options.rows, options.widths):
            case = Case(rows, width, getattr(torch, name), onednn)
            for column, kind in zip(columns, kinds, strict=True):
                if rows > 1 and (matches := kind(case)):
                    column.append(measure(matches, options.rounds)[1])
        print_row(name, *(mean_of(column) if column else "not in oneDNN" for column in columns))


def numbers(text: str) -> list[int]:
    return [int(part) for part in text.split(",")]


def main() -> None:
    tables = {"shapes": print_shapes, "offsets": print_offsets, "halves": print_halves}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    parser.add_argument(
        "--onednn", type=Path, required=True, help="its prefix, as in PREFIX/lib/libdnnl.so.3"
    )
    parser.add_argument("--rows", type=numbers, default=ROWS)
    parser.add_argument("--widths", type=numbers, default=WIDTHS)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    enter_peer_environment(options.onednn)
    onednn = OneDnn(options.onednn)
    tables[options.table](f"PyTorch {torch.__version__}, oneDNN {onednn.version}", onednn, options)


if __name__ == "__main__":
    main()
