"""Sorts a model's parameters into optimizer groups."""

import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any

import torch
from torch import nn
from torch.nn.utils.parametrize import ParametrizationList, type_before_parametrizations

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


def _unwrapped(layer: nn.Module) -> nn.Module:
    """PEFT's wrappers hold the layer that they stand for under one of two names."""
    children = dict(layer.named_children())
    inner = children.get("base_layer", children.get("original_module"))
    return layer if inner is None else _unwrapped(inner)


def _head_of(model: nn.Module) -> nn.Module | None:
    """The one that a model of transformers names, or the last linear layer outside any list."""
    for module in model.modules():  # the model may be inside DDP or the like
        if hasattr(module, "get_output_embeddings"):
            if (head := module.get_output_embeddings()) is not None:
                return head
            break
    lists = [holder for holder in model.modules() if isinstance(holder, nn.ModuleList)]
    in_lists = {module for holder in lists for module in holder.modules()}
    inner, last = set(), None
    for module in model.modules():
        if module not in inner and isinstance(_unwrapped(module), nn.Linear):
            inner.update(module.modules())
            last = module
    return None if last is model or last in in_lists else last


def _owned_parameters(model: nn.Module) -> Iterator[tuple[str, nn.Module, str, torch.Tensor]]:
    """Each one's path, its layer, and its name there. A tied one comes once for each use."""
    modules = dict(model.named_modules(remove_duplicate=False))
    for prefix, module in modules.items():
        for name, weight in module.named_parameters(recurse=False):
            parts = prefix.split(".")
            layer, role_name = module, name
            if isinstance(module, ParametrizationList):  # layer.parametrizations.weight.original
                layer, role_name = modules[".".join(parts[:-2])], parts[-1]
            elif isinstance(module, nn.ParameterDict):  # where PEFT keeps an embedding's adapter
                wrapped = _unwrapped(modules[".".join(parts[:-1])])
                layer = wrapped if isinstance(wrapped, nn.Embedding) else layer
            yield f"{prefix}.{name}" if prefix else name, layer, role_name, weight


def _judge(module: nn.Module, name: str, weight: torch.Tensor, is_head: bool) -> tuple[str, str]:
    """A role, and the reason for it."""
    kind = type_before_parametrizations(module).__name__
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


def _warn_of_missed_head(model: nn.Module, verdicts: dict[torch.Tensor, tuple[str, str]]) -> None:
    """Only a warning, since other groups would not fit the optimizer states that users saved."""
    tables = {layer.weight.shape for layer in model.modules() if isinstance(layer, nn.Embedding)}
    if any(reason == "head" and weight.shape in tables for weight, (_, reason) in verdicts.items()):
        return
    for path, weight in model.named_parameters():
        parts = path.split(".")
        is_named_so = parts[-2:-1] in (["head"], ["lm_head"])
        is_shaped_so = weight.shape in tables and not any(map(str.isdigit, parts))
        if (
            verdicts[weight] == ("matrix", "linear")
            and weight.requires_grad
            and (is_named_so or is_shaped_so)
        ):
            warnings.warn(
                f"{path} looks like the output head, but is not the model's last linear layer, so "
                f'it is treated as a hidden matrix; pass overrides={{"{path}": "adamw"}}, or '
                '"matrix" to keep that',
                stacklevel=3,
            )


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
    if not isinstance(model, nn.Module):
        raise TypeError(f"model is a {type(model).__name__}; pass the model itself, an nn.Module")
    head, names = _head_of(model), defaultdict(list)
    in_head = set() if head is None else set(head.parameters())
    verdicts: dict[torch.Tensor, tuple[str, str]] = {}
    for path, layer, name, weight in _owned_parameters(model):
        names[weight].append(path)
        verdict = _judge(layer, name, weight, weight in in_head)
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
    _warn_of_missed_head(model, verdicts)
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
