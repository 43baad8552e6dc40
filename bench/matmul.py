"""The products of the standard shapes' linear layers, in liborthic and in PyTorch."""

import argparse
from collections.abc import Iterator
from ctypes import c_double
from statistics import geometric_mean

import torch
from library import bound, view
from method import (
    SHAPES,
    Figure,
    Shape,
    enter_peer_environment,
    fma_peak,
    print_heading,
    print_row,
    rate_of,
    summarize,
    summarize_ratio,
    take_turns,
)

HEAD_CHUNK_ROWS = 512  # the trainer holds the logits of no more tokens at once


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


def compare(name: str, a: torch.Tensor, b: torch.Tensor, rounds: int) -> tuple[Figure, Figure]:
    """Our rate over PyTorch's, and over the FMA peak."""
    (m, k), n = a.shape, b.shape[1]
    ours, theirs = torch.empty(m, n), torch.empty(m, n)
    multiply = bound("orthic_matmul", c_double(1), view(a), view(b), c_double(0), view(ours))
    multiply()
    torch.testing.assert_close(ours, torch.mm(a, b, out=theirs), rtol=0, atol=1e-4 * k**0.5)
    work = 2 * m * n * k / 1e9
    rate, peer, peak = take_turns(
        [
            lambda: rate_of(multiply, work),
            lambda: rate_of(lambda: torch.mm(a, b, out=theirs), work),
            fma_peak,
        ],
        rounds,
    )
    print_row(
        name,
        f"{m} x {n} x {k}",
        f"{rate:.0f}",
        f"{peer:.0f}",
        f"{rate / peer:.2f}",
        f"{rate / peak:.0%}",
    )
    return rate / peer, rate / peak


def main() -> None:
    enter_peer_environment()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", default="SML")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    print_heading(
        f"PyTorch {torch.__version__}",
        "Product",
        "m x n x k",
        "Orthic GFLOP/s",
        "PyTorch",
        "Ratio",
        "Of the peak",
    )
    results = [
        compare(f"{size} {name}", a, b, options.rounds)
        for size in options.shapes
        for name, a, b in products(SHAPES[size])
    ]
    summarize_ratio("Matmul, against PyTorch", (ratio for ratio, _ in results))
    share = geometric_mean(share.median for _, share in results)
    summarize("Matmul, share of the FMA peak", f"{share:.0%}")


if __name__ == "__main__":
    main()
