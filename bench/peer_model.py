"""Orthic's model in float32 PyTorch, on a dictionary of weights with the same names."""

import torch
from method import Shape
from torch.nn import functional

Weights = dict[str, torch.Tensor]


def random_weights(shape: Shape) -> Weights:
    d = shape.model_dim
    block = {f"attn.c_{name}": (d, d) for name in ("q", "k", "v", "proj")}
    block |= {"mlp.c_fc": (4 * d, d), "mlp.c_proj": (d, 4 * d)}
    sizes = {
        f"transformer.h.{layer}.{name}.weight": size
        for layer in range(shape.n_layer)
        for name, size in block.items()
    }
    sizes["lm_head.weight"] = (shape.vocab_size, d)
    weights = {
        name: torch.randn(m, n) * (min(1, m / n) / n) ** 0.5 for name, (m, n) in sizes.items()
    }
    weights["transformer.wte.weight"] = torch.randn(shape.vocab_size, d)
    return {name: weight.requires_grad_() for name, weight in weights.items()}


def rms(x: torch.Tensor) -> torch.Tensor:
    return functional.rms_norm(x, x.shape[-1:])


class Model:
    def __init__(self, shape: Shape, weights: Weights) -> None:
        self.shape, self.weights = shape, weights
        half = shape.model_dim // shape.n_head // 2
        angles = torch.outer(
            torch.arange(shape.sequence_length), 10000 ** (-torch.arange(half) / half)
        )
        self.cos, self.sin = angles.cos()[:, None], angles.sin()[:, None]

    def linear(self, x: torch.Tensor, layer: int, name: str) -> torch.Tensor:
        return functional.linear(x, self.weights[f"transformer.h.{layer}.{name}.weight"])

    def rotate(self, x: torch.Tensor) -> torch.Tensor:
        a, b = x.chunk(2, dim=-1)
        return torch.cat([a * self.cos + b * self.sin, b * self.cos - a * self.sin], dim=-1)

    def attend(self, x: torch.Tensor, layer: int) -> torch.Tensor:
        q, k, v = (
            self.linear(x, layer, f"attn.c_{name}").unflatten(-1, (self.shape.n_head, -1))
            for name in "qkv"
        )
        heads = (part.transpose(1, 2) for part in (rms(self.rotate(q)), rms(self.rotate(k)), v))
        mixed = functional.scaled_dot_product_attention(*heads, is_causal=True)
        return self.linear(mixed.transpose(1, 2).flatten(2), layer, "attn.c_proj")

    def loss(self, inputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        x = functional.embedding(inputs, self.weights["transformer.wte.weight"])
        for layer in range(self.shape.n_layer):
            x = x + self.attend(rms(x), layer)
            x = x + self.linear(
                self.linear(rms(x), layer, "mlp.c_fc").relu().square(), layer, "mlp.c_proj"
            )
        logits = functional.linear(rms(x), self.weights["lm_head.weight"])
        return functional.cross_entropy(logits.flatten(0, 1), targets.flatten())
