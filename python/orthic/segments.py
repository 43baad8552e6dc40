"""Consecutive runs of rows, each times a matrix of its own."""

import ctypes
from collections.abc import Callable, Sequence, Sized
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_compiling

from . import _core, _cuda
from ._dispatch import are_plain, has_memory, is_watched, need_gradients
from ._native import context

# ruff: noqa: N803  (the arguments have fairchem's names)

STRATEGIES = {None: 0, True: 1, False: 2}  # the core's, by use_grouped_gemm


def as_lengths(seglen: Sequence[int] | Tensor) -> Tensor:
    if not isinstance(seglen, Sized):
        raise TypeError(f"the lengths are {seglen!r}; they must be a list or a tensor of integers")
    if not isinstance(seglen, Tensor):
        seglen = torch.tensor(seglen, dtype=None if len(seglen) else torch.int64, device="cpu")
    if seglen.dtype not in (torch.int32, torch.int64) or seglen.dim() != 1:
        raise TypeError(
            f"seglen is {seglen.dtype} of shape {list(seglen.shape)}; "
            "it must be a list of integers, or a vector of int32 or int64"
        )
    return seglen


def _bytes_of(lengths: Tensor) -> bytes:
    dense = torch.empty(len(lengths), dtype=torch.int64, device="cpu").copy_(lengths)
    return ctypes.string_at(dense.data_ptr(), dense.nbytes)


def _split(rows: Tensor, lengths: Tensor) -> Sequence[Tensor]:
    sizes = lengths.tolist()
    if sum(sizes) != len(rows) or min(sizes, default=0) < 0:
        raise ValueError(
            f"the lengths sum to {sum(sizes)} and the least is {min(sizes, default=0)}, but they "
            f"must be at least 0, and sum to the {len(rows)} rows"
        )
    return rows.split(sizes) if sizes else ()


def _product_in_pytorch(a: Tensor, b: Tensor, lengths: Tensor, bias: Tensor | None) -> Tensor:
    parts = [rows @ matrix for rows, matrix in zip(_split(a, lengths), b, strict=True)]
    if bias is not None:
        parts = [part + own for part, own in zip(parts, bias.expand(len(b), -1), strict=True)]
    return torch.cat(parts) if parts else a.new_zeros(0, b.shape[2])


def _outer_in_pytorch(a: Tensor, c: Tensor, lengths: Tensor) -> Tensor:
    parts = [x.mT @ y for x, y in zip(_split(a, lengths), _split(c, lengths), strict=True)]
    return torch.stack(parts) if parts else a.new_zeros(0, a.shape[1], c.shape[1])


def _run(
    options: tuple[int, bool],
    writes_b: bool,
    lengths: Tensor,
    a: Tensor,
    b: Tensor,
    bias: Tensor | None,
    c: Tensor,
) -> None:
    if _cuda.gpu_of(a) is None:
        _core.segment_product(context(), *options, writes_b, _bytes_of(lengths), a, b, bias, c)
        return
    # A copy may go once the work is queued: PyTorch reuses its memory on the same stream only.
    a, bias = _cuda.readable(a), None if bias is None else _cuda.readable(bias)
    b, c = (b, _cuda.readable(c)) if writes_b else (_cuda.readable(b), c)
    views = (None if x is None else _cuda.view(x) for x in (a, b, bias, c))
    arguments = _cuda.index_of(a), *options, writes_b, _bytes_of(lengths)
    _cuda.run(_core.segment_product, *arguments, *views)


def _is_for_core(a: Tensor) -> bool:
    return bool(a.is_cpu) if _cuda.gpu_of(a) is None else _cuda.handles(a)


def _product(
    a: Tensor,
    b: Tensor,
    lengths: Tensor,
    bias: Tensor | None,
    strategy: int,
    allow_16_bit: bool = False,
) -> Tensor:
    if not _is_for_core(a):
        return _product_in_pytorch(a, b, lengths, bias)
    c = a.new_empty(len(a), b.shape[2])
    _run((strategy, allow_16_bit), False, lengths, a, b, bias, c)
    return c


def _outer(
    a: Tensor, c: Tensor, lengths: Tensor, strategy: int, allow_16_bit: bool = False
) -> Tensor:
    """a[s].mT @ c[s] for each segment s."""
    if not _is_for_core(a):
        return _outer_in_pytorch(a, c, lengths)
    b = a.new_empty(len(lengths), a.shape[1], c.shape[1])
    _run((strategy, allow_16_bit), True, lengths, a, b, None, c)
    return b


# The operators read the lengths on the host, which a CUDA graph would do only at its capture.
# PyTorch has the tag from 2.8 on.
_UNSAFE = getattr(torch.Tag, "cudagraph_unsafe", None)
_KEYS: dict[str, Any] = {"mutates_args": ()} | ({} if _UNSAFE is None else {"tags": (_UNSAFE,)})
# Each operator's gradients call only these two operators, so derivatives of every order exist.
_product_operator = torch.library.custom_op("orthic::segment_mm", _product, **_KEYS)
_outer_operator = torch.library.custom_op("orthic::segment_outer", _outer, **_KEYS)
_product_operator.register_fake(lambda a, b, *_: a.new_empty(a.shape[0], b.shape[2]))
_outer_operator.register_fake(
    lambda a, c, lengths, *_: a.new_empty(lengths.shape[0], a.shape[1], c.shape[1])
)


def _setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    factors, ctx.options = inputs[:-2], inputs[-2:]
    ctx.bias_axes = factors[3].dim() if len(factors) > 3 and factors[3] is not None else 0
    ctx.save_for_backward(*factors[:3])


def _product_gradients(ctx: Any, dc: Tensor) -> tuple[Tensor | None, ...]:
    (a, b, lengths), options = ctx.saved_tensors, ctx.options
    da = db = dbias = None
    if ctx.needs_input_grad[0]:
        da = _differentiable_product(dc, b.mT, lengths, None, *options)
    if ctx.needs_input_grad[1] and b.stride(1) == 1:  # in b's layout, which spares a copy
        db = _differentiable_outer(dc, a, lengths, *options).mT
    elif ctx.needs_input_grad[1]:
        db = _differentiable_outer(a, dc, lengths, *options)
    if ctx.bias_axes == 1 and ctx.needs_input_grad[3]:
        dbias = dc.sum(0)
    elif ctx.bias_axes == 2 and ctx.needs_input_grad[3]:
        dbias = _differentiable_outer(dc.new_ones(dc.shape[0], 1), dc, lengths, *options)[:, 0]
    return da, db, None, dbias, None, None


def _outer_gradients(ctx: Any, db: Tensor) -> tuple[Tensor | None, ...]:
    (a, c, lengths), (needs_da, needs_dc, *_) = ctx.saved_tensors, ctx.needs_input_grad
    da = _differentiable_product(c, db.mT, lengths, None, *ctx.options) if needs_da else None
    dc = _differentiable_product(a, db, lengths, None, *ctx.options) if needs_dc else None
    return da, dc, None, None, None


_product_operator.register_autograd(_product_gradients, setup_context=_setup_context)
_outer_operator.register_autograd(_outer_gradients, setup_context=_setup_context)


def _differentiable(
    plain: Callable[..., Tensor], operator: Callable[..., Tensor], gradients: Callable[..., Any]
) -> Callable[..., Tensor]:
    """Calls `plain` where it can, since dispatching to a custom operator is slow."""

    class Segments(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, *inputs: Any) -> Tensor:
            result = plain(*inputs)
            _setup_context(ctx, inputs, result)
            return result

        backward = staticmethod(gradients)

    def call(*inputs: Any) -> Tensor:
        a, tensors = inputs[0], inputs[:-2]
        if is_compiling() or is_watched() or not all(map(has_memory, tensors)):
            return operator(*inputs)
        if not (a.is_cuda or are_plain(a)):
            return operator(*inputs)
        records = need_gradients(*tensors) and not torch.is_inference_mode_enabled()
        return Segments.apply(*inputs) if records else plain(*inputs)

    return call


_differentiable_product = _differentiable(_product, _product_operator, _product_gradients)
_differentiable_outer = _differentiable(_outer, _outer_operator, _outer_gradients)


class PackedSegments:
    """A copy of B [segments, k, n] in the kernels' layout, for inference with segment_mm on a CPU.

    With `allow_16_bit` the copy may be rounded to 16 bits, where that is faster.
    """

    def __init__(self, B: Tensor, *, allow_16_bit: bool = False) -> None:
        if not isinstance(B, Tensor):
            raise TypeError(f"B is a {type(B).__name__}; it must be a tensor")
        self._packed = _core.pack_segments(context(), allow_16_bit, B)
        self.shape, self.dtype = B.shape, B.dtype

    def __reduce__(self) -> Any:
        raise TypeError("PackedSegments suit one processor, and cannot be saved; save B instead")

    def __deepcopy__(self, memo: object) -> "PackedSegments":
        return self  # it never changes

    @torch.compiler.disable
    def _multiply(self, a: Tensor, lengths: Tensor, bias: Tensor | None, strategy: int) -> Tensor:
        _check(a, torch.empty((), device="cpu").expand(self.shape), lengths, bias)
        if need_gradients(a, bias) or is_watched():
            raise ValueError(
                "packed segments have no derivatives and cannot be traced; "
                "use torch.no_grad(), or pass B itself"
            )
        a = a.to(self.dtype) if torch.is_autocast_enabled("cpu") else a
        if a.dtype != self.dtype:
            raise TypeError(f"A is {a.dtype}, but B was packed as {self.dtype}")
        a, c = a if a.stride(1) == 1 else a.contiguous(), a.new_empty(len(a), self.shape[2])
        tensors = a, self._packed, None if bias is None else bias.to(a.dtype), c
        _core.segment_product(context(), strategy, False, False, _bytes_of(lengths), *tensors)
        return c


def _check(a: Tensor, b: Tensor, lengths: Tensor, bias: Tensor | None) -> None:
    for name, tensor in (("A", a), ("B", b), ("bias", a if bias is None else bias)):
        if not isinstance(tensor, Tensor) or not tensor.is_floating_point():
            kind = getattr(tensor, "dtype", type(tensor).__name__)
            raise TypeError(f"{name} is {kind}; it must be a tensor of floats")
        if tensor.device != a.device:
            raise ValueError(f"{name} is on {tensor.device}, but A is on {a.device}")
    if a.dim() != 2 or b.dim() != 3 or b.shape[:2] != (lengths.shape[0], a.shape[1]):
        raise ValueError(
            f"A has shape {list(a.shape)} and B has {list(b.shape)}, for {lengths.shape[0]} "
            "lengths; they must be [rows, k] and [lengths, k, n]"
        )
    if bias is not None and bias.shape not in (b.shape[2:], b.shape[::2]):
        raise ValueError(
            f"bias has shape {list(bias.shape)}, but B has {list(b.shape)}; "
            "it must be [n] or [lengths, n]"
        )


def segment_mm(
    A: Tensor,
    B: Tensor | PackedSegments,
    seglen: Sequence[int] | Tensor,
    use_grouped_gemm: bool | None = None,
    *,
    bias: Tensor | None = None,
    allow_16_bit: bool = False,
) -> Tensor:
    """Cuts A [rows, k] into runs of `seglen` rows, and multiplies run s by B[s] [k, n].

    The result has A's dtype, or autocast's unless B is packed. `bias` is [n], or [len(seglen), n].
    `use_grouped_gemm` forces all segments to run together, or one by one.
    `allow_16_bit` lets a CPU round the operands of large segments to 16 bits, where that is faster.
    """
    lengths = as_lengths(seglen)
    if use_grouped_gemm not in STRATEGIES:
        raise TypeError(f"use_grouped_gemm is {use_grouped_gemm!r}; it must be True, False or None")
    options = STRATEGIES[use_grouped_gemm], bool(allow_16_bit)
    if isinstance(B, PackedSegments):
        if allow_16_bit:
            raise ValueError("allow_16_bit is set, but B is packed; give it to PackedSegments")
        return B._multiply(A, lengths, bias, options[0])
    _check(A, B, lengths, bias)
    device, dtype = A.device.type, A.dtype
    if device != "meta" and torch.is_autocast_enabled(device) and dtype != torch.float64:
        dtype = torch.get_autocast_dtype(device)
    a, b, bias = A.to(dtype), B.to(dtype), None if bias is None else bias.to(dtype)
    if not is_compiling() and (is_watched() or not all(map(has_memory, (a, b, bias)))):
        return _product_in_pytorch(a, b, lengths, bias)
    return _differentiable_product(a, b, lengths, bias, *options)
