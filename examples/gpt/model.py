"""The model of `orthic train`, with the same names for its weights."""

import torch
from torch import nn
from torch.nn import functional

IGNORED_TARGET = -1


def rms(x: torch.Tensor) -> torch.Tensor:
    return functional.rms_norm(x, x.shape[-1:], eps=2**-23)


def layer_norm(x: torch.Tensor) -> torch.Tensor:
    return functional.layer_norm(x, x.shape[-1:], eps=2**-23)


NORMS = {"rms": rms, "layer": layer_norm}


def linear(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs, bias=False)
    nn.init.normal_(layer.weight, std=(min(1, outputs / inputs) / inputs) ** 0.5)
    return layer


def rotate(x: torch.Tensor, turns: torch.Tensor) -> torch.Tensor:
    """x is [batch, length, heads, size], and turns [2, length, 1, size / 2]."""
    (a, b), (cos, sin) = x.chunk(2, dim=-1), turns
    return torch.cat([a * cos + b * sin, b * cos - a * sin], dim=-1).type_as(x)


class Attention(nn.Module):
    def __init__(self, width: int, head_size: int) -> None:
        super().__init__()
        self.head_size = head_size  # tensor parallelism changes the number of heads, but not this
        self.c_q, self.c_k, self.c_v, self.c_proj = (linear(width, width) for _ in range(4))

    def forward(self, x: torch.Tensor, turns: torch.Tensor) -> torch.Tensor:
        layers = self.c_q, self.c_k, self.c_v
        q, k, v = (layer(x).unflatten(-1, (-1, self.head_size)) for layer in layers)
        q, k = (rms(rotate(part, turns)) for part in (q, k))
        heads = (part.transpose(1, 2) for part in (q, k, v))
        mixed = functional.scaled_dot_product_attention(*heads, is_causal=True)
        return self.c_proj(mixed.transpose(1, 2).flatten(2))


class FeedForward(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.c_fc, self.c_proj = linear(width, 4 * width), linear(4 * width, width)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.c_proj(self.c_fc(x).relu().square())


class Block(nn.Module):
    def __init__(self, width: int, head_size: int, norm: str) -> None:
        super().__init__()
        self.norm = NORMS[norm]
        self.attn, self.mlp = Attention(width, head_size), FeedForward(width)

    def forward(self, x: torch.Tensor, turns: torch.Tensor) -> torch.Tensor:
        x = x + self.attn(self.norm(x), turns)
        return x + self.mlp(self.norm(x))


class GPT(nn.Module):
    def __init__(
        self,
        *,
        vocab_size: int,
        model_dim: int,
        n_layer: int,
        n_head: int,
        sequence_length: int,
        norm: str = "rms",
    ) -> None:
        super().__init__()
        self.norm = NORMS[norm]
        half = model_dim // n_head // 2
        blocks = nn.ModuleList(Block(model_dim, 2 * half, norm) for _ in range(n_layer))
        self.transformer = nn.ModuleDict({"wte": nn.Embedding(vocab_size, model_dim), "h": blocks})
        self.lm_head = linear(model_dim, vocab_size)
        angles = torch.outer(torch.arange(sequence_length), 10000 ** (-torch.arange(half) / half))
        turns = torch.stack([angles.cos(), angles.sin()])[:, :, None]
        self.register_buffer("turns", turns, persistent=False)

    def zero_outputs(self) -> None:
        """The init_scheme zero_output."""
        for name, weight in self.named_parameters():
            if "c_proj" in name or "lm_head" in name:
                nn.init.zeros_(weight)

    def forward(self, inputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        """The loss over [batch, length] tokens, divided by their number, ignored ones included."""
        x = self.transformer.wte(inputs)
        for block in self.transformer.h:
            x = block(x, self.turns[:, : inputs.shape[1]])
        logits = self.lm_head(self.norm(x)).float().flatten(0, 1)
        total = functional.cross_entropy(
            logits, targets.flatten(), ignore_index=IGNORED_TARGET, reduction="sum"
        )
        return total / targets.numel()
