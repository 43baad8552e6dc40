"""LayerNorm and RMSNorm with the arguments of torch.nn.functional, and a few more."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, is_grad_enabled
from torch.compiler import is_compiling, is_dynamo_compiling
from torch.nn import functional

from ._core import try_norm
from ._dispatch import are_plain, is_watched, need_gradients
from ._norm_autograd import (
    EagerNorm,
    Norm,
    QuickNorm,
    layer_norm_operator,
    normalize,
    rms_norm_operator,
    statistics,
)


def _first_axis(x: Tensor, shape: tuple[int, ...], axis: int | None) -> int:
    """Counted from the end."""
    first = -len(shape) if axis is None else axis - x.dim() if axis >= 0 else axis
    if axis is not None and len(shape) != 1:
        raise ValueError(f"axis is {axis}, but normalized_shape {list(shape)} is not one axis")
    if not -x.dim() <= first < 0 or x.shape[first:][: len(shape)] != shape:
        where = "end with" if axis is None else f"have at axis {axis}"
        raise ValueError(
            f"input has shape {list(x.shape)}, "
            f"which does not {where} normalized_shape {list(shape)}"
        )
    return first


def _as_operator(
    centered: bool, x: Tensor, shape: Sequence[int], weight: Any, bias: Any, eps: float
) -> Tensor:
    """Ours for torch.compile on a CPU, and otherwise PyTorch's."""
    is_ours = is_compiling() and are_plain(x, weight, bias)
    if centered:
        return (layer_norm_operator if is_ours else functional.layer_norm)(
            x, shape, weight, bias, eps
        )
    return (rms_norm_operator if is_ours else functional.rms_norm)(x, shape, weight, eps)


def _from_operators(
    norm: Norm,
    x: Tensor,
    shape: Sequence[int],
    weight: Tensor | None,
    bias: Tensor | None,
    residual: Tensor | None,
    with_statistics: bool,
) -> tuple[Tensor, Tensor | None, Tensor | None, Tensor | None]:
    if not norm.epsilon >= 0:
        raise ValueError(f"epsilon is {norm.epsilon}; it must be at least 0")
    total = x if residual is None else x + residual
    if norm.axis + norm.axis_count == 0:
        y = _as_operator(norm.centered, total, shape, weight, bias, norm.epsilon)
    else:
        y = _as_operator(
            norm.centered, total.movedim(norm.axis, -1), shape, weight, bias, norm.epsilon
        )
        y = y.movedim(-1, norm.axis).contiguous()
    _, mean, deviation = statistics(norm, total.detach()) if with_statistics else (None,) * 3
    return y, None if residual is None else total, mean, deviation


def _check_like_input(x: Tensor, name: str, tensor: object, with_dtype: bool) -> None:
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{name} is a {type(tensor).__name__}; it must be a tensor")
    if tensor.shape != x.shape:
        raise ValueError(f"{name} has shape {list(tensor.shape)}, but input has {list(x.shape)}")
    if with_dtype and tensor.dtype != x.dtype:
        raise TypeError(f"{name} is {tensor.dtype}, but input is {x.dtype}")


def _quick_norm(
    centered: bool, x: Tensor, shape: Any, weight: Tensor | None, bias: Tensor | None, eps: float
) -> Any:
    """The fast path, or None if it does not apply. On small inputs _norm's checks dominate."""
    if is_dynamo_compiling():  # try_norm detects all other tracers by itself
        return None
    if isinstance(shape, (int, list)):
        shape = (shape,) if isinstance(shape, int) else tuple(shape)
    y = try_norm(centered, eps, shape, x, weight, bias)
    if (
        y is not None
        and is_grad_enabled()
        and (
            x.requires_grad
            or (weight is not None and weight.requires_grad)
            or (bias is not None and bias.requires_grad)
        )
    ):
        return QuickNorm.apply(x, weight, bias, (y, (centered, eps, shape)))
    return y


def _norm(
    centered: bool,
    x: Tensor,
    given_shape: int | Sequence[int],
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
    axis: int | None,
    residual: Tensor | None,
    out: Tensor | None,
    with_statistics: bool,
) -> Any:
    shape = (given_shape,) if isinstance(given_shape, int) else tuple(given_shape)
    is_eager = not is_compiling() and not is_watched()
    count, is_plain = len(shape), are_plain(x, weight, bias, residual, out)
    if residual is not None:
        _check_like_input(x, "residual", residual, with_dtype=False)
        dtype = torch.promote_types(x.dtype, residual.dtype)  # under autocast they often differ
        x, residual = x.to(dtype), residual.to(dtype)
    if out is not None:
        _check_like_input(x, "out", out, with_dtype=True)
    first = -count if axis is None and not is_plain else _first_axis(x, shape, axis)
    norm = Norm(centered, eps, first, count)
    if out is not None and need_gradients(x, weight, bias, residual, out):
        raise ValueError("out is given, but a tensor needs gradients; leave it out, or use no_grad")
    if not (is_eager and is_plain):
        y, *rest = _from_operators(norm, x, shape, weight, bias, residual, with_statistics)
        y = y if out is None else out.copy_(y)
    elif need_gradients(x, weight, bias, residual):
        y, *rest = EagerNorm.apply(norm, x, weight, bias, residual, with_statistics)
    else:
        y, *rest = normalize(norm, x, weight, bias, residual, with_statistics, out)
        torch.autograd.graph.increment_version(y)
    extras = [tensor for tensor in rest if tensor is not None]
    return (y, *extras) if extras else y


def layer_norm(
    input: Tensor,
    normalized_shape: int | Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    *,
    axis: int | None = None,
    residual: Tensor | None = None,
    out: Tensor | None = None,
    output_mean_var: bool = False,
) -> Any:
    """(input - mean) / sqrt(variance + eps) * weight + bias, over the last axes or over `axis`.

    With a `residual` it normalizes input + residual, and returns (result, sum).
    `output_mean_var` appends the mean and the deviation, which have no gradients.
    `out` receives the result, and may be the input.
    """
    if axis is None and residual is None and out is None and not output_mean_var:
        y = _quick_norm(True, input, normalized_shape, weight, bias, eps)
        if y is not None:
            return y
    return _norm(
        True, input, normalized_shape, weight, bias, eps, axis, residual, out, output_mean_var
    )


def rms_norm(
    input: Tensor,
    normalized_shape: int | Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
    *,
    axis: int | None = None,
    residual: Tensor | None = None,
    out: Tensor | None = None,
    output_mean_var: bool = False,
) -> Any:
    """input / sqrt(mean(input^2) + eps) * weight, with the keywords of layer_norm.

    Unless given, eps is the precision of the sums: float32's, or float64's.
    """
    if eps is None:
        eps = 2.0**-52 if isinstance(input, Tensor) and input.dtype == torch.float64 else 2.0**-23
    if isinstance(weight, Tensor) and isinstance(input, Tensor) and weight.dtype != input.dtype:
        weight = weight.to(torch.promote_types(input.dtype, torch.float32))  # PyTorch takes any
    if axis is None and residual is None and out is None and not output_mean_var:
        y = _quick_norm(False, input, normalized_shape, weight, None, eps)
        if y is not None:
            return y
    return _norm(
        False, input, normalized_shape, weight, None, eps, axis, residual, out, output_mean_var
    )
