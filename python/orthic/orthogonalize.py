"""Newton-Schulz and its two symmetric products, under dion's names. None has a gradient."""

import torch

from . import _core, _iteration, _native
from ._iteration import FIVE_STEP, POLAR_EXPRESS, Iteration

# ruff: noqa: N803  (the arguments have dion's names)


def _check(name: str, x: torch.Tensor, most_axes: int) -> None:
    if not isinstance(x, torch.Tensor) or not x.is_floating_point():
        raise TypeError(
            f"{name} is {getattr(x, 'dtype', type(x).__name__)}; it must be a tensor of floats"
        )
    if not 2 <= x.dim() <= most_axes:
        raise ValueError(f"{name} has shape {list(x.shape)}; it must have 2 to {most_axes} axes")


@torch.no_grad()
def _orthogonalize(
    x: torch.Tensor, iteration: Iteration, epsilon: float, use_cublas: bool
) -> torch.Tensor:
    _check("G", x, 8)
    out = x.new_empty(x.shape)
    if _native.handles(x):
        _core.newton_schulz(_native.context(), x, out, iteration, epsilon)
    elif x.numel() > 0:
        batch = x.reshape(-1, *x.shape[-2:])
        result = _iteration.newton_schulz(batch, iteration, epsilon, use_cublas=use_cublas)
        out.view(batch.shape).copy_(result)
    return out


def newton_schulz(
    G: torch.Tensor, epsilon: float = 1e-7, *, use_cublas: bool = False, allow_16_bit: bool = False
) -> torch.Tensor:
    """Moves each matrix's singular values close to 1, with the five-step table.

    `allow_16_bit` lets a CPU round the operands of the products to 16 bits, where that is faster.
    """
    return _orthogonalize(
        G, Iteration(FIVE_STEP, allows_bfloat16=allow_16_bit), epsilon, use_cublas
    )


def polar_express(
    G: torch.Tensor, epsilon: float = 1e-6, *, use_cublas: bool = False, allow_16_bit: bool = False
) -> torch.Tensor:
    """The same with the table of Polar Express."""
    return _orthogonalize(
        G, Iteration(POLAR_EXPRESS, allows_bfloat16=allow_16_bit), epsilon, use_cublas
    )


newton_schulz_triton = zeropower_via_newtonschulz5 = newton_schulz
polar_express_triton = polar_express


@torch.no_grad()
def _symmetric_product(x: torch.Tensor, out: torch.Tensor | None, *factors: float) -> torch.Tensor:
    _check("A", x, 3)
    shape = (*x.shape[:-1], x.shape[-2])
    if factors and x.shape != shape:
        raise ValueError(f"A has shape {list(x.shape)}; its matrices must be square")
    out = x.new_empty(shape) if out is None else out
    _check("out", out, 3)
    if out.shape != shape:
        raise ValueError(f"out has shape {list(out.shape)}, but the result has {list(shape)}")
    if _native.handles(x) and _native.handles(out):
        _core.symmetric_product(_native.context(), x, out, *factors)
        torch.autograd.graph.increment_version(out)
        return out
    wide = _iteration.widened(x)
    return out.copy_(factors[0] * wide @ wide.mT + factors[1] * wide if factors else wide @ wide.mT)


def ns_line_1(A: torch.Tensor, *, out: torch.Tensor | None = None) -> torch.Tensor:
    """A @ A.mT."""
    return _symmetric_product(A, out)


def ns_line_2(
    A: torch.Tensor, alpha: float, beta: float, *, out: torch.Tensor | None = None
) -> torch.Tensor:
    """alpha * A @ A.mT + beta * A, for symmetric A."""
    return _symmetric_product(A, out, alpha, beta)
