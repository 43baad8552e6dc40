"""The model of `orthic train`, with the same names for its weights."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from torch.nn import functional

IGNORED_TARGET = -1


@dataclass
class Config:
    """The keys that shape the model."""

    vocab_size: int = 0  # as a setting, 0 follows the shards and their tokenizer
    model_dim: int = 768
    n_layer: int = 12
    n_head: int = 6
    sequence_length: int = 1024
    norm: str = "rms"
    ffn_dim: int = 0
    n_expert: int = 0
    n_active_expert: int = 0
    balance_loss_weight: float = 0.01


def rms(x: torch.Tensor) -> torch.Tensor:
    return functional.rms_norm(x, x.shape[-1:], eps=2**-23)


def layer_norm(x: torch.Tensor) -> torch.Tensor:
    return functional.layer_norm(x, x.shape[-1:], eps=2**-23)


NORMS = {"rms": rms, "layer": layer_norm}


def linear(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs, bias=False)
    nn.init.normal_(layer.weight, std=(min(1, outputs / inputs) / inputs) ** 0.5)
    return layer


def rotate(x: torch.Tensor, cos_sin: torch.Tensor) -> torch.Tensor:
    """x is [batch, length, heads, size], and cos_sin [2, length, 1, size / 2]."""
    (a, b), (cos, sin) = x.chunk(2, dim=-1), cos_sin
    return torch.cat([a * cos + b * sin, b * cos - a * sin], dim=-1).type_as(x)


class Attention(nn.Module):
    def __init__(self, width: int, head_size: int) -> None:
        super().__init__()
        self.head_size = head_size  # tensor parallelism changes the number of heads, but not this
        self.c_q, self.c_k, self.c_v, self.c_proj = (linear(width, width) for _ in range(4))

    def forward(self, x: torch.Tensor, cos_sin: torch.Tensor) -> torch.Tensor:
        layers = self.c_q, self.c_k, self.c_v
        q, k, v = (layer(x).unflatten(-1, (-1, self.head_size)) for layer in layers)
        q, k = (rms(rotate(part, cos_sin)) for part in (q, k))
        heads = (part.transpose(1, 2) for part in (q, k, v))
        mixed = functional.scaled_dot_product_attention(*heads, is_causal=True)
        return self.c_proj(mixed.transpose(1, 2).flatten(2))


class FeedForward(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.c_fc, self.c_proj = linear(width, hidden), linear(hidden, width)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.c_proj(self.c_fc(x).relu().square())


class Mixture(nn.Module):
    def __init__(self, width: int, hidden: int, experts: int, active: int) -> None:
        super().__init__()
        self.active, self.router = active, linear(width, experts)
        self.experts = nn.ModuleList(FeedForward(width, hidden) for _ in range(experts))

    def forward(self, x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The result, and each sequence's balance loss."""
        probabilities = self.router(x).float().softmax(-1)
        gates, choices = probabilities.topk(self.active)
        gates = gates / gates.sum(-1, keepdim=True) if self.active > 1 else gates
        counts = functional.one_hot(choices, len(self.experts)).sum((1, 2))
        shares = counts / (x.shape[1] * self.active)
        balance = len(self.experts) * (shares * probabilities.mean(1)).sum(1)

        order = choices.flatten().argsort(stable=True)
        rows, tokens = x.flatten(0, 1), order // self.active
        parts = rows.index_select(0, tokens).split(counts.sum(0).tolist())
        out = torch.cat([expert(part) for expert, part in zip(self.experts, parts, strict=True)])
        weighted = (out * gates.flatten()[order, None]).type_as(rows)
        return torch.zeros_like(rows).index_add_(0, tokens, weighted).view_as(x), balance


class Block(nn.Module):
    def __init__(self, c: Config) -> None:
        super().__init__()
        hidden = c.ffn_dim or 4 * c.model_dim
        self.norm, self.attn = NORMS[c.norm], Attention(c.model_dim, c.model_dim // c.n_head)
        self.mlp = (
            Mixture(c.model_dim, hidden, c.n_expert, c.n_active_expert)
            if c.n_expert
            else FeedForward(c.model_dim, hidden)
        )

    def forward(self, x: torch.Tensor, cos_sin: torch.Tensor) -> tuple[torch.Tensor, Any]:
        x = x + self.attn(self.norm(x), cos_sin)
        out = self.mlp(self.norm(x))
        return (x + out[0], out[1]) if isinstance(out, tuple) else (x + out, 0)


class GPT(nn.Module):
    def __init__(self, c: Config) -> None:
        super().__init__()
        self.config, half = c, c.model_dim // c.n_head // 2
        blocks = nn.ModuleList(Block(c) for _ in range(c.n_layer))
        embedding = nn.Embedding(c.vocab_size, c.model_dim)
        self.transformer = nn.ModuleDict({"wte": embedding, "h": blocks})
        self.lm_head = linear(c.model_dim, c.vocab_size)
        angles = torch.outer(torch.arange(c.sequence_length), 10000 ** (-torch.arange(half) / half))
        cos_sin = torch.stack([angles.cos(), angles.sin()])[:, :, None]
        self.register_buffer("cos_sin", cos_sin, persistent=False)

    def zero_outputs(self) -> None:
        """The init_scheme zero_output."""
        for name, weight in self.named_parameters():
            if "c_proj" in name or "lm_head" in name:
                nn.init.zeros_(weight)

    def forward(self, inputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        """The loss over [batch, length] tokens, divided by their number, ignored ones included.

        A mixture's balance loss is in its gradient, but not in its value.
        """
        x, balance = self.transformer.wte(inputs), 0
        for block in self.transformer.h:
            x, own_balance = block(x, self.cos_sin[:, : inputs.shape[1]])
            balance = balance + own_balance
        logits = self.lm_head(NORMS[self.config.norm](x)).float().flatten(0, 1)
        loss = (
            functional.cross_entropy(
                logits, targets.flatten(), ignore_index=IGNORED_TARGET, reduction="sum"
            )
            / targets.numel()
        )
        if self.config.n_expert:
            extra = (
                self.config.balance_loss_weight
                * (balance * (targets[:, 0] != IGNORED_TARGET)).mean()
            )
            loss = loss + (extra - extra.detach())
        return loss
