"""LayerNorm with a weight and a bias: liborthic against oneDNN 3 and PyTorch, or from Python."""

import argparse
import statistics
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import torch
from library import native_call
from method import Figure, enter_peer_environment, print_heading, print_row, rate_of, take_turns
from native import ROUND_SECONDS, Call, copies
from onednn import OneDnn
from torch.nn import functional

ROWS, WIDTHS = "1,128,2560,4096,8192,16384", "32,64,128,256,512,768,1024"
EPSILON = 1e-5
Contenders = dict[str, Sequence[Callable[[], object]]]  # the fastest of each counts


class Case:
    """The sides share all tensors, so that none has better luck with its addresses."""

    def __init__(self, rows: int, width: int, dtype: torch.dtype) -> None:
        self.x, self.dy, self.out = (torch.randn(rows, width).to(dtype) for _ in range(3))
        self.weight, self.bias, self.dweight, self.dbias = torch.randn(4, width)
        self.in_pytorch = partial(functional.layer_norm, self.x, (width,), self.weight, self.bias)

    def check(self, call: Callable[[], object], pairs: Sequence[tuple[Any, Any]]) -> None:
        """The call writes the first of each pair."""
        for got, _ in pairs:
            got.fill_(torch.nan)
        call()
        tolerance = 1e-5 if self.x.dtype == torch.float32 else 2e-2
        for got, expected in pairs:
            if not torch.dist(got.float(), expected) < tolerance * expected.norm():
                sys.exit("the results differ")

    def forward(self, onednn: OneDnn) -> Contenders:
        x, weight, bias, out = self.x, self.weight, self.bias, self.out
        calls = {"Orthic": [native_call("orthic_layer_norm", x, weight, bias, out, None)]}
        with suppress(NotImplementedError):
            calls["oneDNN"] = [onednn.forward(EPSILON, x=x, y=out, weight=weight, bias=bias)]
        for (call,) in calls.values():
            self.check(call, [(out, functional.layer_norm(x.float(), weight.shape, weight, bias))])
        return {**calls, "PyTorch": [self.in_pytorch], "Copy": copies(out, x)}

    def backward(self, onednn: OneDnn) -> Contenders:
        """The peers get the statistics of a forward pass."""
        x, weight, bias, dy = self.x, self.weight, self.bias, self.dy
        _, mean, scale = torch.native_layer_norm(x, weight.shape, weight, bias, EPSILON)
        self.statistics = {"mean": mean[:, 0].float(), "variance": x.float().var(1, correction=0)}
        results = {"dx": self.out, "dweight": self.dweight, "dbias": self.dbias}
        calls = {
            "Orthic": [
                native_call("orthic_layer_norm_backward", x, weight, dy, *results.values(), None)
            ]
        }
        with suppress(NotImplementedError):
            given = {"x": x, "dy": dy, "weight": weight, "bias": bias} | self.statistics
            calls["oneDNN"] = [onednn.backward(EPSILON, **given | results)]
        gradients = torch.ops.aten.native_layer_norm_backward.default
        rest = weight.shape, mean, scale, weight, bias, [True] * 3
        expected = gradients(dy.float(), x.float(), *rest)
        for (call,) in calls.values():
            self.check(call, list(zip(results.values(), expected, strict=True)))
        return {**calls, "PyTorch": [partial(gradients, dy, x, *rest)]}

    def python(self, with_backward: bool) -> Contenders:
        import orthic

        leaves = [
            t.requires_grad_(with_backward)
            for t in (self.x, self.weight.clone(), self.bias.clone())
        ]

        def both_passes(forward: Callable[[], torch.Tensor]) -> Any:
            return torch.autograd.grad(forward(), leaves, self.dy)[0]

        calls: list[Any] = [
            partial(function, leaves[0], self.weight.shape, *leaves[1:])
            for function in (orthic.layer_norm, functional.layer_norm)
        ]
        calls = [partial(both_passes, call) for call in calls] if with_backward else calls
        self.check(lambda: self.out.copy_(calls[0]()), [(self.out, calls[1]().float())])
        return {"Orthic": calls[:1], "PyTorch": calls[1:]}


def microseconds_of(call: Callable[[], object]) -> float:
    call()  # brings the data into this side's caches
    return call.microseconds() if isinstance(call, Call) else 1e6 / rate_of(call, 1, ROUND_SECONDS)


def measure(contenders: Contenders, rounds: int) -> dict[str, Figure]:
    timers = [partial(microseconds_of, call) for calls in contenders.values() for call in calls]
    figures = iter(take_turns(timers, rounds))
    return {
        name: min([next(figures) for _ in calls], key=lambda figure: figure.median)
        for name, calls in contenders.items()
    }


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["forward", "backward", "python", "autograd", "means"])
    parser.add_argument("--onednn", type=Path, help="its prefix, as in PREFIX/lib/libdnnl.so.3")
    parser.add_argument("--dtype", default="float32", choices=["float32", "bfloat16", "float16"])
    parser.add_argument("--rows", default=ROWS)
    parser.add_argument("--widths", default=WIDTHS)
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    if options.what not in ("python", "autograd") and not options.onednn:
        parser.error(f"{options.what} needs --onednn")
    return options


def compare(
    what: str, dtype: str, onednn: OneDnn | None, options: argparse.Namespace
) -> Iterator[tuple[int, int, Figure, dict[str, Figure]]]:
    """Each shape's rows and width, our time, and the peers' times over it."""
    for rows in map(int, options.rows.split(",")):
        for width in map(int, options.widths.split(",")):
            case = Case(rows, width, getattr(torch, dtype))
            is_in_c = what in ("forward", "backward")
            contenders = getattr(case, what)(onednn) if is_in_c else case.python(what == "autograd")
            times = measure(contenders, options.rounds)
            ours = times.pop("Orthic")
            if what == "backward":
                times["The faster"] = min(times.values(), key=lambda figure: figure.median)
            yield rows, width, ours, {name: time / ours for name, time in times.items()}


def means_of(results: Iterable[tuple[int, int, Figure, dict[str, Figure]]]) -> dict[str, str]:
    """Geometric, without the shapes of one row."""
    each = [ratios for rows, _, _, ratios in results if rows > 1]
    return {
        name: f"{statistics.geometric_mean(r[name].median for r in each):.2f}"
        for name in (each[0] if each else ())
    }


def main() -> None:
    options = parse()
    enter_peer_environment(options.onednn)
    onednn = OneDnn(options.onednn) if options.onednn else None
    peers = f"PyTorch {torch.__version__}" + (f", oneDNN {onednn.version}" if onednn else "")
    if options.what == "means":
        print_heading(peers, "Call", "dtype", "The peers' time over Orthic's")
        cases = [
            (what, dtype) for what in ("forward", "backward") for dtype in ("bfloat16", "float16")
        ]
        for what, dtype in (*cases, ("python", "float32"), ("autograd", "float32")):
            means = means_of(compare(what, dtype, onednn, options))
            print_row(what, dtype, ", ".join(f"{name} {mean}" for name, mean in means.items()))
        return
    results = list(compare(options.what, options.dtype, onednn, options))
    print_heading(peers, "Shape", "Orthic µs", *(f"{name} / Orthic" for name in results[0][3]))
    for rows, width, ours, ratios in results:
        print_row(
            f"{rows} x {width}", f"{ours:.2f}", *(f"{ratio:.2f}" for ratio in ratios.values())
        )
    print_row("Geometric mean, without one row", "", *means_of(results).values())


if __name__ == "__main__":
    main()
