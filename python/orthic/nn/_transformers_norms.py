"""The RMSNorm classes of transformers. Each model has its own, so their results identify them."""

import inspect
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from ..norms import rms_norm


def _epsilon_of(module: nn.Module) -> Any:
    return getattr(module, "variance_epsilon", getattr(module, "eps", None))


def _forward(module: nn.Module, x: Tensor, adds_one: bool, promotes: bool) -> Tensor:
    weight = module.weight
    if promotes and weight.dtype != x.dtype:
        x = x.to(torch.promote_types(x.dtype, weight.dtype))
    if adds_one:
        weight = 1 + weight.to(torch.promote_types(weight.dtype, torch.float32))
    result: Tensor = rms_norm(x, weight.shape, weight, _epsilon_of(module))
    return result


def _new_swapped(original: type, adds_one: bool, promotes: bool) -> nn.Module:
    return object.__new__(_swapped_class(original, adds_one, promotes))


@cache
def _swapped_class(original: type, adds_one: bool, promotes: bool) -> type:
    """A subclass of the same name: transformers finds its norms by class and by class name."""

    def forward(module: nn.Module, hidden_states: Tensor) -> Tensor:
        return _forward(module, hidden_states, adds_one, promotes)

    def pickled(module: nn.Module, protocol: int) -> tuple[Any, ...]:
        return _new_swapped, (original, adds_one, promotes), module.__getstate__()

    members = {"forward": forward, "__reduce_ex__": pickled, "__module__": __name__}
    return type(original.__name__, (original,), members)


def is_swapped(module: nn.Module) -> bool:
    return type(module).__module__ == __name__


def _is_candidate(module: nn.Module) -> bool:
    kind = type(module)
    return (
        kind.__module__.startswith("transformers.")
        and kind.__name__.endswith("RMSNorm")
        and len(inspect.signature(kind.forward).parameters) == 2
        and [(name, each.dim()) for name, each in module.named_parameters()] == [("weight", 1)]
        and isinstance(_epsilon_of(module), float)
    )


@torch.no_grad()
@torch.autocast("cpu", enabled=False)
def replacement_for(module: nn.Module) -> type | None:
    """None unless a trial shows the gain to be w, as in Llama and Qwen, or 1 + w, as in Gemma."""
    if not _is_candidate(module):
        return None
    original: type = type(module)
    width = len(module.weight)
    waves = torch.arange(7 * width, dtype=torch.float32, device="cpu").square().sin().view(7, width)
    x = (waves[:6] + 0.5).view(2, 3, width)
    x[1] *= _epsilon_of(module) ** 0.5  # small enough to show where the class adds epsilon
    trial = object.__new__(type(module))
    trial.__dict__ = module.__dict__ | {"_parameters": module._parameters | {"weight": waves[6]}}
    try:
        theirs, of_bf16 = (type(module).forward(trial, each) for each in (x, x.bfloat16()))
    except (RuntimeError, ValueError):  # it takes other shapes
        return None
    for adds_one in (False, True):
        ours = _forward(trial, x, adds_one, False)
        if getattr(theirs, "shape", None) == x.shape and ours.allclose(theirs, 1e-4, 1e-5):
            return _swapped_class(original, adds_one, of_bf16.dtype == torch.float32)
    return None
