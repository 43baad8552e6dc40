"""Both passes of the package's float8 linear layer against torchao's emulation."""

import argparse
from copy import deepcopy
from dataclasses import replace
from functools import partial

import torch
import torchao
from method import (
    Figure,
    compare_times,
    enter_peer_environment,
    print_heading,
    print_row,
    summarize_ratio,
)
from orthic import float8
from torchao import float8 as peer
from torchao.prototype.moe_training import mxfp8_linear as mx

# Tokens, inputs and outputs: the layers "up" of S and M, and M's "out" and "down".
SHAPES = (768, 128, 512), (2048, 384, 384), (2048, 384, 1536), (2048, 1536, 384)


def both_passes(layer: torch.nn.Module, x: torch.Tensor, dy: torch.Tensor) -> list[torch.Tensor]:
    y = layer(x)
    return [y, *torch.autograd.grad(y, [x, layer.weight], dy)]


class TorchaosMxfp8(torch.nn.Module):
    """Its own layer asks for GPU kernels, so this calls the function behind it."""

    def __init__(self, plain: torch.nn.Linear) -> None:
        super().__init__()
        self.weight = plain.weight

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return mx.mx_mm.apply(
            *(x, self.weight, *[torch.float8_e4m3fn] * 3, 32, mx.KernelPreference.EMULATED),
            *(mx.MXFP8Dim0CastKernelChoice.TORCH, mx.MXFP8Dim1CastKernelChoice.TORCH),
            *(mx.ScaleCalculationMode.RCEIL, False),
        )


def in_torchao(recipe: str, plain: torch.nn.Linear) -> torch.nn.Module:
    if recipe == "mxfp8":
        return TorchaosMxfp8(plain)
    config = replace(peer.Float8LinearConfig.from_recipe_name(recipe), emulate=True)
    return peer.convert_to_float8_training(plain, config=config)


def compare(recipe: str, shape: tuple[int, int, int], rounds: int) -> Figure:
    tokens, inputs, outputs = shape
    plain = torch.nn.Linear(inputs, outputs, bias=False)
    ours = float8.convert_to_float8_training(
        deepcopy(plain), config=float8.Float8LinearConfig.from_recipe_name(recipe)
    )
    theirs = in_torchao(recipe, plain)
    x, dy = torch.randn(tokens, inputs, requires_grad=True), torch.randn(tokens, outputs)
    torch.compiler.reset()
    own, eager, compiled = (
        partial(both_passes, layer, x, dy) for layer in (ours, theirs, torch.compile(theirs))
    )
    torch.testing.assert_close(own(), eager(), rtol=1e-4, atol=1e-3)
    time, other = compare_times(own, [eager, compiled], rounds)
    print_row(
        recipe, " x ".join(map(str, shape)), f"{time:.1f}", f"{other:.1f}", f"{other / time:.2f}"
    )
    return other / time


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument(
        "--recipes", default="tensorwise,rowwise", help="also rowwise_with_gw_hp and mxfp8"
    )
    options = parser.parse_args()
    enter_peer_environment()
    print_heading(
        f"PyTorch {torch.__version__}, torchao {torchao.__version__}",
        *("Recipe", "Tokens x inputs x outputs", "Orthic ms", "torchao", "Ratio"),
    )
    for recipe in options.recipes.split(","):
        ratios = [compare(recipe, shape, options.rounds) for shape in SHAPES]
        summarize_ratio(f"Both passes of a float8 layer with `{recipe}`, against torchao", ratios)


if __name__ == "__main__":
    main()
