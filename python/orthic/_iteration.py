"""Newton-Schulz and QR in PyTorch, for tensors that the C core does not take."""

from typing import NamedTuple

import torch

from . import _core, _cuda

Steps = tuple[tuple[float, float, float], ...]
POLAR_EXPRESS, FIVE_STEP, OWN_TABLE = 0, 1, 3

# The (a, b, c) of each step, by the core's number of the table.
TABLES = (
    (
        (8.156554524902461, -22.48329292557795, 15.878769915207462),
        (4.042929935166739, -2.808917465908714, 0.5000178451051316),
        (3.8916678022926607, -2.772484153217685, 0.5060648178503393),
        (3.285753657755655, -2.3681294933425376, 0.46449024233003106),
        (2.3465413258596377, -1.7097828382687081, 0.42323551169305323),
    ),
    (
        (4.0848, -6.8946, 2.9270),
        (3.9505, -6.3029, 2.6377),
        (3.7418, -5.5913, 2.3037),
        (2.8769, -3.1427, 1.2046),
        (2.8366, -3.0525, 1.2012),
    ),
)
PLAIN_DTYPE, GRAM_DTYPE = torch.bfloat16, torch.float16
RESTART_STEP = 2
QR_NOISE = 4e-6  # as in the core


class Iteration(NamedTuple):
    """An orthic_newton_schulz_options."""

    table: int = POLAR_EXPRESS
    coefficients: Steps = ()  # of OWN_TABLE
    least_norm: float = 0
    allows_bfloat16: bool = False

    @property
    def steps(self) -> Steps:
        return self.coefficients or TABLES[self.table]


def widened(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


def quotient(dividend: torch.Tensor, divisor: torch.Tensor) -> torch.Tensor:
    return torch.where(divisor == 0, 0, dividend / divisor)


def norm(x: torch.Tensor, axes: tuple[int, ...]) -> torch.Tensor:
    """Neither overflows nor underflows."""
    largest = x.abs().amax(axes, keepdim=True)
    return largest * torch.linalg.vector_norm(quotient(x, largest), dim=axes, keepdim=True)


def _on_gram(x: torch.Tensor, steps: Steps) -> torch.Tensor:
    """Z = aI + bR + cR^2 is never formed: adding aI would round the rest away."""
    r = x @ x.mT
    product = torch.eye(r.shape[-1], dtype=r.dtype, device=r.device).expand_as(r)
    for i, (a, b, c) in enumerate(steps):
        rest = torch.baddbmm(r, r, r, beta=b, alpha=c)
        product = torch.baddbmm(product, rest, product, beta=a)
        if i + 1 < len(steps):
            half = torch.baddbmm(r, r, rest, beta=a)
            r = torch.baddbmm(half, rest, half, beta=a)
    return product @ x


def _normalized(
    batch: torch.Tensor, iteration: Iteration, epsilon: float, dtype: torch.dtype
) -> torch.Tensor:
    """A dense copy. It is first divided by its largest element, so that no square overflows."""
    wide = torch.promote_types(batch.dtype, torch.float32)
    tiny = torch.finfo(wide).tiny
    largest = torch.linalg.vector_norm(batch, torch.inf, (1, 2), True, dtype=wide).clamp_(min=tiny)
    # bfloat16 is too coarse to be rounded twice.
    x = batch.new_empty(batch.shape, dtype=wide if dtype == torch.bfloat16 else dtype)
    torch.div(batch, largest, out=x)
    divisor = torch.linalg.vector_norm(x, 2, (1, 2), True, dtype=wide)
    if iteration.table == POLAR_EXPRESS:
        divisor.mul_(1.02)
    inverse = largest.reciprocal_()
    divisor.add_(inverse, alpha=epsilon)
    divisor.clamp_(min=inverse * iteration.least_norm if iteration.least_norm else tiny)
    return x.div_(divisor).to(dtype)


def _in_cublas(x: torch.Tensor, iteration: Iteration) -> torch.Tensor:
    out = torch.empty_like(x)
    views = _cuda.view(x), _cuda.view(out)
    _cuda.run(_core.newton_schulz, _cuda.index_of(x), *views, iteration, 0, True)
    return out


def newton_schulz(
    batch: torch.Tensor,
    iteration: Iteration,
    epsilon: float,
    gram: bool = False,
    use_cublas: bool = False,
) -> torch.Tensor:
    """On [count, rows, columns], none of them 0. The result has the dtype of the steps."""
    if use_cublas and batch.dtype != torch.float64 and _cuda.handles(batch, GRAM_DTYPE):
        return _in_cublas(_normalized(batch, iteration, epsilon, GRAM_DTYPE), iteration)
    dtype = batch.dtype if batch.dtype == torch.float64 else GRAM_DTYPE if gram else PLAIN_DTYPE
    x, steps = _normalized(batch, iteration, epsilon, dtype), iteration.steps
    tall = batch.shape[1] > batch.shape[2]
    x = x.mT if tall else x
    if gram:
        x = _on_gram(_on_gram(x, steps[:RESTART_STEP]), steps[RESTART_STEP:])
    for a, b, c in () if gram else steps:
        r = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(r, r, r, beta=b, alpha=c), x, beta=a)
    return x.mT if tall else x


def orthonormal_columns(batch: torch.Tensor) -> torch.Tensor:
    """The Q of each matrix, with zeros for the columns that are only rounding noise."""
    q, r = torch.linalg.qr(quotient(batch, norm(batch, (1,)).amax(2, keepdim=True)))
    diagonal = r.diagonal(dim1=1, dim2=2).unsqueeze(1)
    magnified = torch.where(diagonal.mT.abs() > QR_NOISE, r.triu(1) / diagonal.mT, 0)
    noise = QR_NOISE * (1 + magnified.square().sum(1, keepdim=True)).sqrt()
    return q * torch.where(diagonal.abs() > noise, diagonal.sign(), 0)
