"""The core's norms under autograd, and as operators for torch.compile."""

from typing import Any, List, NamedTuple, Sequence  # noqa: UP035  (PyTorch 2.5's operators need these)

import torch
from torch import Tensor
from torch.compiler import is_compiling, is_dynamo_compiling

from . import _core
from ._dispatch import has_memory, is_watched
from ._iteration import widened
from ._native import context


class Norm(NamedTuple):
    centered: bool
    epsilon: float
    axis: int  # negative
    axis_count: int

    @property
    def axes(self) -> tuple[int, ...]:
        return tuple(range(self.axis, self.axis + self.axis_count))


def dense_like(x: Tensor) -> Tensor:
    return torch.empty_like(x, memory_format=torch.contiguous_format)


def normalize(
    norm: Norm,
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    residual: Tensor | None = None,
    with_statistics: bool = False,
    out: Tensor | None = None,
) -> tuple[Tensor, Tensor | None, Tensor | None, Tensor | None]:
    """The result, the sum with the residual, the mean and the deviation."""
    y = dense_like(x) if out is None else out
    total, mean, deviation = None if residual is None else dense_like(x), None, None
    if with_statistics:
        shape = [1 if axis - x.dim() in norm.axes else size for axis, size in enumerate(x.shape)]
        dtype = torch.promote_types(x.dtype, torch.float32)
        mean, deviation = x.new_empty(shape, dtype=dtype), x.new_empty(shape, dtype=dtype)
    _core.norm(context(), *norm, x, weight, bias, y, residual, total, mean, deviation)
    return y, total, mean, deviation


def _gradients_in_core(
    norm: Norm,
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    dy: Tensor,
    dsum: Tensor | None = None,
) -> tuple[Tensor, Tensor | None, Tensor | None]:
    dx = dense_like(x)
    dweight = None if weight is None else dense_like(weight)
    dbias = None if bias is None else dense_like(bias)
    _core.norm_backward(context(), *norm, x, weight, dy, dsum, dx, dweight, dbias)
    return dx, dweight, dbias


def statistics(norm: Norm, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """In PyTorch: x less its mean, the mean and the deviation."""
    offsets = widened(x)
    mean = torch.zeros_like(offsets.detach().sum(norm.axes, keepdim=True))
    if x.numel() == 0:
        return offsets, mean * torch.nan, mean * torch.nan
    if norm.centered:  # in two steps, since a float holds a large mean too coarsely
        low, high = (f(offsets.detach(), norm.axes, keepdim=True) for f in (torch.amin, torch.amax))
        middle = low / 2 + high / 2
        center = middle + (offsets.detach() - middle).mean(norm.axes, keepdim=True)
        residue = (offsets - center).mean(norm.axes, keepdim=True)
        offsets, mean = offsets - center - residue, center + residue.detach()
    least = max(norm.epsilon**0.5, torch.finfo(offsets.dtype).tiny)
    unit = offsets.detach().abs().amax(norm.axes, keepdim=True).clamp(min=least)  # squares must fit
    variance = (offsets / unit).square().mean(norm.axes, keepdim=True) + (
        norm.epsilon**0.5 / unit
    ) ** 2
    return offsets, mean, unit * variance.sqrt()


def _gradients_in_pytorch(
    norm: Norm,
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    dy: Tensor,
    dsum: Tensor | None = None,
) -> tuple[Tensor, Tensor | None, Tensor | None]:
    """Unlike the core's gradients, these can be differentiated again."""
    offsets, _, deviation = statistics(norm, x)
    normalized, dy = offsets / deviation, widened(dy)
    weight_shape = [x.shape[axis] if axis in norm.axes else 1 for axis in range(-x.dim(), 0)]
    g = dy if weight is None else dy * weight.reshape(weight_shape)
    dx = g - normalized * (g * normalized).mean(norm.axes, keepdim=True)
    dx = (dx - g.mean(norm.axes, keepdim=True) if norm.centered else dx) / deviation
    dweight, dbias = (
        None if like is None else terms.sum_to_size(weight_shape).reshape(like.shape).to(like.dtype)
        for terms, like in ((dy * normalized, weight), (dy, bias))
    )
    return (dx if dsum is None else dx + dsum).to(x.dtype), dweight, dbias


def _gradients(
    norm: Norm, saved: Sequence[Any], dy: Tensor, dsum: Tensor | None = None
) -> tuple[Tensor, Tensor | None, Tensor | None]:
    x, weight, bias = saved
    is_last = not (torch.is_grad_enabled() or is_compiling() or is_watched())
    in_core = is_last and has_memory(dy) and has_memory(dsum)
    gradients = _gradients_in_core if in_core else _gradients_in_pytorch
    return gradients(norm, x, weight, bias, dy, dsum)


class QuickNorm(torch.autograd.Function):
    """Gives a result of try_norm its gradients. `done` has that result and the call's options."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Any, bias: Any, done: tuple[Tensor, Any]) -> Tensor:
        y, ctx.options = done
        ctx.save_for_backward(x, weight, bias)
        ctx.set_materialize_grads(False)
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor | None) -> Any:
        if dy is None:
            return None, None, None, None
        (centered, eps, shape), saved, found = ctx.options, ctx.saved_tensors, None
        if not (torch.is_grad_enabled() or is_dynamo_compiling()):
            found = _core.try_norm_backward(centered, eps, shape, *saved, dy)
        return *(found or _gradients(_over_last(shape, centered, eps), saved, dy)), None


class EagerNorm(torch.autograd.Function):
    """Costs less time per call than an operator. It takes and returns what `normalize` does."""

    @staticmethod
    def forward(ctx: Any, norm: Norm, x: Tensor, weight: Any, bias: Any, *rest: Any) -> Any:
        _, total, mean, deviation = results = normalize(norm, x, weight, bias, *rest)
        ctx.norm, ctx.has_residual = norm, total is not None
        ctx.save_for_backward(x if total is None else total, weight, bias)
        ctx.set_materialize_grads(False)
        if mean is not None:
            ctx.mark_non_differentiable(mean, deviation)
        return results

    @staticmethod
    def backward(ctx: Any, dy: Tensor | None, dsum: Tensor | None, *_: Any) -> Any:
        dx, dweight, dbias = dsum, None, None
        if dy is not None:
            dx, dweight, dbias = _gradients(ctx.norm, ctx.saved_tensors, dy, dsum)
        return None, dx, dweight, dbias, dx if ctx.has_residual else None, None


def _over_last(shape: Sequence[int], centered: bool, eps: float) -> Norm:
    return Norm(centered, eps, -len(shape), len(shape))


@torch.library.custom_op("orthic::layer_norm", mutates_args=(), device_types="cpu")
def layer_norm_operator(
    x: Tensor, shape: Sequence[int], weight: Tensor | None, bias: Tensor | None, eps: float
) -> Tensor:
    return normalize(_over_last(shape, True, eps), x, weight, bias)[0]


@torch.library.custom_op("orthic::rms_norm", mutates_args=(), device_types="cpu")
def rms_norm_operator(x: Tensor, shape: Sequence[int], weight: Tensor | None, eps: float) -> Tensor:
    return normalize(_over_last(shape, False, eps), x, weight, None)[0]


@torch.library.custom_op("orthic::norm_backward", mutates_args=(), device_types="cpu")
def _backward_operator(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    dy: Tensor,
    centered: bool,
    eps: float,
    axis_count: int,
) -> List[Tensor]:  # noqa: UP006
    """The gradients of those of the first three that are given."""
    gradients = _gradients_in_core(
        Norm(centered, eps, -axis_count, axis_count), x, weight, bias, dy
    )
    return [gradient for gradient in gradients if gradient is not None]


def _setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    x, shape, weight, *bias, eps = inputs
    ctx.norm = _over_last(shape, bool(bias), eps)
    ctx.save_for_backward(x, weight, *bias or [None])


def _operators_gradients(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
    (x, weight, bias), norm = ctx.saved_tensors, ctx.norm
    if torch.is_grad_enabled():
        dx, dweight, dbias = _gradients_in_pytorch(norm, x, weight, bias, dy)
    else:
        found = iter(
            _backward_operator(x, weight, bias, dy, norm.centered, norm.epsilon, norm.axis_count)
        )
        dx, dweight, dbias = (None if given is None else next(found) for given in (x, weight, bias))
    return (dx, None, dweight, dbias, None) if norm.centered else (dx, None, dweight, None)


for operator in (layer_norm_operator, rms_norm_operator):
    operator.register_fake(lambda x, *_: dense_like(x))
    operator.register_autograd(_operators_gradients, setup_context=_setup_context)
_backward_operator.register_fake(
    lambda *given: [dense_like(tensor) for tensor in given[:3] if tensor is not None]
)
