"""Casts and scaled products: the core's on a CPU, and PyTorch's elsewhere.

A matrix is [rows, depth]: products sum along the depth. Its codes stand for codes / scales, where
the scales are [rows, 1] or [1, 1].
"""

import torch
from torch import Tensor
from torch.nn import functional

from .. import _core
from .._native import context
from .config import E4M3, E5M2

CORE_DTYPES = {E4M3: 4, E5M2: 5}
ALIGNMENT = 16  # of the sizes that a GPU's scaled product takes


def uses_core(tensor: Tensor) -> bool:
    return bool(tensor.device.type == "cpu")  # PyTorch 2.5 cannot trace is_cpu in a backward pass


def _view(codes: Tensor) -> tuple[int, int, tuple[int, ...], tuple[int, ...]]:
    if not codes.is_cpu or codes.dtype not in CORE_DTYPES:
        raise TypeError(
            f"codes are {codes.dtype} on {codes.device}; they must be float8 on the CPU"
        )
    return codes.data_ptr(), CORE_DTYPES[codes.dtype], codes.shape, codes.stride()


def _empty_cast(x: Tensor, dtype: torch.dtype, by_row: bool, *_: bool) -> tuple[Tensor, Tensor]:
    """The codes are column-major if x is."""
    by_columns = x.mT.is_contiguous() and not x.is_contiguous()
    codes = (
        x.new_empty(x.mT.shape, dtype=dtype).mT if by_columns else x.new_empty(x.shape, dtype=dtype)
    )
    return codes, x.new_empty(x.shape[0] if by_row else 1, 1, dtype=torch.float32)


@torch.library.custom_op("orthic::float8_cast", mutates_args=())
def _cast_in_core(
    x: Tensor, dtype: torch.dtype, by_line: bool, powers_of_two: bool
) -> tuple[Tensor, Tensor]:
    """`by_line` is `by_row`. Exported programs store an operator's argument names."""
    codes, scales = _empty_cast(x, dtype, by_line)
    x = x.resolve_neg().float()
    dense = x.contiguous() if codes.is_contiguous() else x
    _core.float8_cast(context(), powers_of_two, dense, scales, _view(codes))
    return codes, scales


@torch.library.custom_op("orthic::float8_product", mutates_args=())
def _multiply_in_core(a: Tensor, a_scales: Tensor, b: Tensor, b_scales: Tensor) -> Tensor:
    c = a_scales.new_empty(len(a), len(b))
    _core.float8_product(context(), _view(a), a_scales, _view(b.mT), b_scales.mT, c)
    return c


_cast_in_core.register_fake(_empty_cast)
_multiply_in_core.register_fake(lambda a, scales, b, _: scales.new_empty(a.shape[0], b.shape[0]))


def cast(x: Tensor, dtype: torch.dtype, by_row: bool, powers_of_two: bool) -> tuple[Tensor, Tensor]:
    if uses_core(x):
        codes, scales = _cast_in_core(x, dtype, by_row, powers_of_two)
        return codes, scales
    limit = torch.finfo(dtype).max
    largest = x.abs().amax(1 if by_row else (0, 1), keepdim=True)
    scales = (limit / largest.double().clamp(min=1e-12)).float()
    if powers_of_two:
        scales = scales.log2().floor().exp2()
    return (x.float() * scales).clamp(-limit, limit).to(dtype), scales


def _padded(codes: Tensor, rows_too: bool) -> Tensor:
    more = 0, -codes.shape[1] % ALIGNMENT, 0, -codes.shape[0] % ALIGNMENT if rows_too else 0
    padded = functional.pad(codes.view(torch.uint8), more).view(codes.dtype) if any(more) else codes
    # The product's check reads the stride of a single row too, which `contiguous` leaves as it is.
    return padded.contiguous().view(-1).view(padded.shape)


def _multiply_on_gpu(
    left: tuple[Tensor, Tensor], right: tuple[Tensor, Tensor], dtype: torch.dtype, is_fast: bool
) -> Tensor:
    (a, a_scales), (b, b_scales), columns = left, right, right[0].shape[0]
    a, b = _padded(a, False), _padded(b, True)
    by_row = a_scales.numel() > 1 or b_scales.numel() > 1
    if by_row:  # _scaled_mm then needs a vector of scales for both, and returns bfloat16
        a_scales = a_scales.expand(len(a), 1)
        b_scales = functional.pad(b_scales.expand(columns, 1), (0, 0, 0, len(b) - columns), value=1)
    c = torch._scaled_mm(
        a,
        b.mT,
        a_scales.reciprocal().contiguous(),
        b_scales.reciprocal().reshape(1, -1),
        out_dtype=torch.bfloat16 if by_row else dtype,
        use_fast_accum=is_fast,
    )
    return c[:, :columns]


def multiply(
    left: tuple[Tensor, Tensor],
    right: tuple[Tensor, Tensor],
    dtype: torch.dtype,
    emulates: bool,
    is_fast: bool,
) -> Tensor:
    """left @ right.mT, for two results of `cast`."""
    c: Tensor
    if uses_core(left[0]):
        c = _multiply_in_core(*left, *right)
    elif emulates:
        c = (left[0].float() / left[1]) @ (right[0].float() / right[1]).mT
    else:
        c = _multiply_on_gpu(left, right, dtype, is_fast)
    return in_dtype(c, dtype)


def in_dtype(c: Tensor, dtype: torch.dtype) -> Tensor:
    # PyTorch 2.11 compiles zero gradients for a Function whose result is a `to` that does nothing.
    return c if c.dtype == dtype else c.to(dtype)
