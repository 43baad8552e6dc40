"""Whether a call of a differentiable operation can go to the C core."""

import torch

from . import _core
from ._native import DTYPES, MOST_AXES

_PLAIN_TYPES = (torch.Tensor, torch.nn.Parameter, type(None))  # PyTorch 2.7 traces no frozenset


def are_plain(x: torch.Tensor, *others: torch.Tensor | None) -> bool:
    """Subclasses, like DTensor, know PyTorch's operations but not ours."""
    if type(x) not in _PLAIN_TYPES or x is None:
        return False
    for tensor in others:
        if type(tensor) not in _PLAIN_TYPES:
            return False
    return bool(x.is_cpu and x.dtype in DTYPES and not x.is_nested and x.dim() <= MOST_AXES)


def is_watched() -> bool:
    """Whether a tracer, dispatch mode, torch.func or forward-mode AD is on. None sees into C."""
    return _core.is_watched()


def need_gradients(*tensors: torch.Tensor | None) -> bool:
    if torch.is_grad_enabled():
        for tensor in tensors:
            if tensor is not None and tensor.requires_grad:
                return True
    return False


def has_memory(gradient: torch.Tensor | None) -> bool:
    """A batch of gradients, as in a vectorized Jacobian, has none; nor have symbolic zeros."""
    return gradient is None or (
        type(gradient) in _PLAIN_TYPES
        and bool(torch._C._has_storage(gradient))
        and not (gradient._is_zerotensor() or gradient.is_neg())
    )
