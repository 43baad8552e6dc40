"""Sorts a model's parameters into optimizer groups."""

from collections import defaultdict
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any

import torch
from torch import nn

from ._checks import check_choice

ROLES: dict[str, dict[str, Any]] = {
    "matrix": {},
    "transposed": {"transposed": True},
    "convolution": {"flatten": True},
    "adamw": {"algorithm": "adamw", "weight_decay": 0.0},
    "lion": {"algorithm": "lion", "weight_decay": 0.0},
}
CONVOLUTIONS = (
    nn.Conv1d,
    nn.Conv2d,
    nn.Conv3d,
    nn.ConvTranspose1d,
    nn.ConvTranspose2d,
    nn.ConvTranspose3d,
)


def _head_of(model: nn.Module) -> nn.Module | None:
    """The one that a model of transformers names, or the last linear layer outside any list."""
    if hasattr(model, "get_output_embeddings") and (head := model.get_output_embeddings()):
        return head
    in_lists = {
        module
        for holder in model.modules()
        if isinstance(holder, nn.ModuleList)
        for module in holder.modules()
    }
    last = [module for module in model.modules() if isinstance(module, nn.Linear)][-1:]
    return last[0] if last and last[0] is not model and last[0] not in in_lists else None


def _judge(module: nn.Module, name: str, weight: torch.Tensor, is_head: bool) -> tuple[str, str]:
    """A role, and the reason for it."""
    kind = type(module).__name__
    if is_head:
        return "adamw", "head"
    if isinstance(module, nn.Embedding | nn.EmbeddingBag) or "emb" in name:
        return "adamw", "embedding"
    if "Norm" in kind or "bias" in name:
        return "adamw", "norm" if "Norm" in kind else "bias"
    if sum(size > 1 for size in weight.shape) < 2:
        return "adamw", "vector"
    if isinstance(module, CONVOLUTIONS):
        return "convolution", "flattened"
    if kind == "Conv1D":  # transformers' linear layer of GPT-2
        return "transposed", "stored as [inputs, outputs]"
    return "matrix", "linear" if weight.dim() == 2 else "stack of matrices"


def param_groups(
    model: nn.Module,
    *,
    overrides: Mapping[str, str] | None = None,
    adamw_lr: float | None = None,
    verbose: bool = False,
) -> list[dict[str, Any]]:
    """Gives embeddings, heads, norms and biases to AdamW, and the rest to the matrix algorithm.

    `overrides` maps patterns of names, like "*.router.*", to one of ROLES; the last match wins.
    `adamw_lr` gives the AdamW group a rate of its own. `verbose` prints what was decided.
    """
    head, names = _head_of(model), defaultdict(list)
    verdicts: dict[torch.Tensor, tuple[str, str]] = {}
    for prefix, module in model.named_modules(remove_duplicate=False):
        for name, weight in module.named_parameters(recurse=False):
            names[weight].append(f"{prefix}.{name}" if prefix else name)
            verdict = _judge(module, name, weight, module is head)
            if weight not in verdicts or verdict[0] == "adamw":  # a tied weight follows that use
                verdicts[weight] = verdict
    for pattern, role in (overrides or {}).items():
        check_choice(f"the override of {pattern!r}", role, ROLES)
        matched = [
            weight for weight in names if any(fnmatchcase(name, pattern) for name in names[weight])
        ]
        if not matched:
            raise ValueError(f"the override {pattern!r} matches no parameter's name")
        verdicts |= dict.fromkeys(matched, (role, "override"))
    members = defaultdict(list)
    for weight, (role, reason) in verdicts.items():
        if weight.requires_grad:
            members[role].append(weight)
            if verbose:
                print(f"{names[weight][0]} {list(weight.shape)}: {role} ({reason})")
    rates = {} if adamw_lr is None else {"adamw": {"lr": adamw_lr}}
    return [
        {"params": members[role], **keys, **rates.get(role, {})}
        for role, keys in ROLES.items()
        if members[role]
    ]
