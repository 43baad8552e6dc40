"""Emulated MXFP8 products: the core's on a CPU, and PyTorch's operations elsewhere."""

import torch
from torch import Tensor
from torch.nn import functional

from .. import _core
from .._native import context
from . import _products
from .config import E4M3

BLOCK = 32


def _with_unit_stride(x: Tensor) -> Tensor:
    x = x.resolve_neg().float()
    return x if 1 in x.stride() else x.contiguous()


@torch.library.custom_op("orthic::mxfp8_product", mutates_args=())
def _multiply_in_core(a: Tensor, b: Tensor) -> Tensor:
    c = a.new_empty(len(a), len(b), dtype=torch.float32)
    _core.mxfp8_product(context(), _with_unit_stride(a), _with_unit_stride(b).mT, c)
    return c


_multiply_in_core.register_fake(
    lambda a, b: a.new_empty(a.shape[0], b.shape[0], dtype=torch.float32)
)


def _rounded(x: Tensor) -> Tensor:
    """[rows, depth] in float32, with zeros up to a whole block."""
    blocks = functional.pad(x.float(), (0, -x.shape[1] % BLOCK)).unflatten(1, (-1, BLOCK))
    quotients = blocks.abs().amax(2, keepdim=True) / torch.finfo(E4M3).max
    quotients = quotients.nan_to_num(torch.inf, torch.inf).clamp(min=2.0**-126)
    # Rounds up to a power of two with integer operations, since log2 is not exact.
    scales = ((quotients.view(torch.int32) + 0x7FFFFF) & 0x7F800000).view(torch.float32)
    return ((blocks / scales).to(E4M3).float() * scales).flatten(1)


def multiply(a: Tensor, b: Tensor) -> Tensor:
    """a @ b.mT in a's dtype."""
    c: Tensor = _multiply_in_core(a, b) if _products.uses_core(a) else _rounded(a) @ _rounded(b).mT
    return _products.in_dtype(c, a.dtype)
