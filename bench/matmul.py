"""The products of the standard shapes' linear layers, in liborthic and in PyTorch."""

import argparse
import ctypes
import sys
from collections.abc import Iterator

import torch
from method import (
    BUILD,
    SHAPES,
    Shape,
    enter_peer_environment,
    fma_peak,
    print_heading,
    print_row,
    rate_of,
    take_turns,
)

HEAD_CHUNK_ROWS = 512  # the trainer holds the logits of no more tokens at once


class View(ctypes.Structure):
    """An orthic_tensor."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("dtype_and_device", ctypes.c_int32 * 3),
        ("rank", ctypes.c_int32),
        ("shape", ctypes.c_int64 * 8),
        ("strides", ctypes.c_int64 * 8),
    )


def view_of(matrix: torch.Tensor) -> object:
    return ctypes.byref(View(matrix.data_ptr(), (0, 0, 0), 2, (*matrix.shape,), matrix.stride()))


def products(shape: Shape) -> Iterator[tuple[str, torch.Tensor, torch.Tensor]]:
    d, tokens = shape.model_dim, shape.tokens
    layers = {
        "qkv": (tokens, d, 3 * d),
        "out": (tokens, d, d),
        "up": (tokens, d, 4 * d),
        "down": (tokens, 4 * d, d),
        "head": (min(tokens, HEAD_CHUNK_ROWS), d, shape.vocab_size),
    }
    for name, (rows, inputs, outputs) in layers.items():
        x, weight, dy = (
            torch.randn(rows, inputs),
            torch.randn(outputs, inputs),
            torch.randn(rows, outputs),
        )
        yield f"{name} forward", x, weight.T
        yield f"{name} dx", dy, weight
        yield f"{name} dweight", dy.T, x


def compare(
    library: ctypes.CDLL, context: ctypes.c_void_p, a: torch.Tensor, b: torch.Tensor, rounds: int
) -> list[str]:
    (m, k), n = a.shape, b.shape[1]
    ours, theirs = torch.empty(m, n), torch.empty(m, n)
    arguments = (
        context,
        ctypes.c_double(1),
        view_of(a),
        view_of(b),
        ctypes.c_double(0),
        view_of(ours),
        None,
    )
    if library.orthic_matmul(*arguments) != 0:
        sys.exit("orthic_matmul failed")
    torch.testing.assert_close(ours, torch.mm(a, b, out=theirs), rtol=0, atol=1e-4 * k**0.5)
    work = 2 * m * n * k / 1e9
    rate, peer, peak = take_turns(
        [
            lambda: rate_of(lambda: library.orthic_matmul(*arguments), work),
            lambda: rate_of(lambda: torch.mm(a, b, out=theirs), work),
            fma_peak,
        ],
        rounds,
    )
    return [
        f"{m} x {n} x {k}",
        f"{rate:.0f}",
        f"{peer:.0f}",
        f"{rate / peer:.2f}",
        f"{rate / peak:.0%}",
    ]


def main() -> None:
    enter_peer_environment()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", default="SML")
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    library = ctypes.CDLL(
        str(BUILD / ("liborthic.dylib" if sys.platform == "darwin" else "liborthic.so"))
    )
    context = ctypes.c_void_p()
    if library.orthic_context_create(None, ctypes.byref(context), None) != 0:
        sys.exit("orthic_context_create failed")
    print_heading(
        f"PyTorch {torch.__version__}",
        "Product",
        "m x n x k",
        "Orthic GFLOP/s",
        "PyTorch",
        "Ratio",
        "Of the peak",
    )
    for size in options.shapes:
        for name, a, b in products(SHAPES[size]):
            print_row(f"{size} {name}", *compare(library, context, a, b, options.rounds))


if __name__ == "__main__":
    main()
