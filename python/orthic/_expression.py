"""The updates in PyTorch, for tensors that the C core does not take. Nothing waits for a device.

An update is a generator. It yields a batch of matrices to be orthogonalized, and is sent the
result, so that the batches of all parameters with one shape go through together.
"""

import math
from collections import defaultdict
from collections.abc import Generator, Sequence
from typing import Any

import torch

from ._iteration import norm, orthonormal_columns, quotient, widened
from ._native import Orthogonalizer, Update, layout_of
from ._options import ADJUSTMENTS, ELEMENTWISE

ROW_EPSILON = 1e-8
Steps = Generator[torch.Tensor, torch.Tensor, None]


def _rounded(value: torch.Tensor, dtype: torch.dtype, seed: int) -> torch.Tensor:
    """Stochastically, to a 16-bit dtype."""
    limit = torch.finfo(dtype).max
    near = value.clamp(-limit, limit).to(dtype)
    far = torch.nextafter(near, torch.where(value > near, limit, -limit).to(dtype))
    draws = torch.rand(
        value.shape, device=value.device, generator=torch.Generator(value.device).manual_seed(seed)
    )
    return torch.where(draws < quotient(value - near, far.float() - near), far, near)


class _Work:
    """One parameter's update, which changes nothing unless `finite` holds."""

    def __init__(self, update: Update, finite: torch.Tensor) -> None:
        self.u, self.o, self.finite = update, update.options, finite.to(update.weight.device)
        self.layout = layout_of(self.o, update.weight.shape)
        self.grad = torch.where(self.finite, widened(update.grad), 0)
        self.stores = 0

    def matrices(self, tensor: torch.Tensor) -> torch.Tensor:
        """As [count, rows, columns]."""
        rows = tensor.shape[0] if self.o.flatten else tensor.shape[-2] // self.o.num_heads
        return widened(tensor).reshape(
            -1, rows, tensor[0].numel() if self.o.flatten else tensor.shape[-1]
        )

    def store(self, tensor: torch.Tensor, value: torch.Tensor) -> None:
        value = value.reshape(tensor.shape)
        self.stores += 1
        if tensor.element_size() == 2:
            value = _rounded(
                value, tensor.dtype, hash((self.u.seed, self.u.group_step, self.stores))
            )
        tensor.copy_(torch.where(self.finite, value, tensor))

    def shape_factor(self, rows: int, columns: int) -> float:
        factors = {
            "spectral_norm": math.sqrt(rows / columns),
            "rms_norm": 0.2 * math.sqrt(max(rows, columns)),
            None: 1,
        }
        return factors[ADJUSTMENTS[self.o.adjust_lr]]

    def descend(self, update: torch.Tensor) -> None:
        weight = widened(self.u.weight)
        update = update.reshape(weight.shape)
        decaying = torch.where(weight * update >= 0, weight, 0) if self.o.cautious_wd else weight
        self.store(self.u.weight, weight - self.o.lr * (self.o.weight_decay * decaying + update))

    def elementwise(self) -> None:
        u, o, momentum = self.u, self.o, widened(self.u.momentum)
        if u.variance is None or u.steps is None:  # Lion
            self.descend(momentum.lerp(self.grad.to(momentum.dtype), 1 - o.beta1).sign())
            self.store(u.momentum, o.beta2 * momentum + (1 - o.beta2) * self.grad)
            return
        grad, t = self.grad.clamp(-(2.0**63), 2.0**63), u.steps + 1
        momentum = o.beta1 * momentum + (1 - o.beta1) * grad
        newest = math.sqrt(1 - o.beta2) * grad.abs()
        variance = o.beta2 * widened(u.variance) + newest.square()
        variance = torch.where(variance < torch.finfo(variance.dtype).tiny, 0, variance)
        root = torch.maximum(variance.sqrt(), newest)
        if o.beta1**2 < o.beta2:  # the core's bound, for a variance that has underflowed
            bound = math.sqrt((1 - o.beta2) * (1 - o.beta1**2 / o.beta2)) / (1 - o.beta1)
            least = 2.0**-14 if u.variance.dtype == torch.float16 else 2.0**-110
            root = torch.where(variance < least, torch.maximum(root, bound * momentum.abs()), root)
        self.descend(
            quotient(momentum / (1 - o.beta1**t), root / (1 - o.beta2**t).sqrt() + o.epsilon)
        )
        self.store(u.momentum, momentum)
        self.store(u.variance, variance)
        u.steps.add_(self.finite)

    def evened(self, update: torch.Tensor, variance: torch.Tensor) -> torch.Tensor:
        """NorMuon's rule, which changes `variance` in place."""
        variance.lerp_(
            update.square().mean(2, keepdim=True).to(variance.dtype), 1 - self.o.muon_beta2
        )
        even = update / (variance.sqrt() + ROW_EPSILON)
        return even * norm(update, (1, 2)) / norm(even, (1, 2)).clamp(min=ROW_EPSILON)

    def muon(self) -> Steps:
        u, grad = self.u, self.matrices(self.grad)
        momentum = self.o.mu * self.matrices(u.momentum) + grad
        self.store(u.momentum, momentum)
        factor, parts = self.shape_factor(*grad.shape[1:]), []
        for block in u.blocks(self.o.mu * momentum + grad if self.o.nesterov else momentum):
            parts.append((yield block) * (self.shape_factor(*block.shape[1:]) / factor))
        if u.variance is not None:
            variance = self.matrices(u.variance).clone()
            parts = list(map(self.evened, parts, u.blocks(variance)))
            self.store(u.variance, variance)
        self.descend(factor * torch.cat(parts, 1))

    def dion2(self) -> Steps:
        u, axis = self.u, 1 if self.layout.along_rows else 2
        momentum = self.matrices(u.momentum) + self.matrices(self.grad)
        places = (
            momentum.abs()
            .sum(3 - axis, keepdim=True)
            .topk(self.layout.selected_count, axis)
            .indices
        )
        spread = places.expand(self.layout.direction)
        chosen = momentum.gather(axis, spread)
        self.store(u.momentum, momentum.scatter_(axis, spread, self.o.mu * chosen))
        update = yield chosen
        if u.variance is not None:
            variance = self.matrices(u.variance)
            chosen_variance = variance.gather(1, places)
            update = self.evened(update, chosen_variance)
            self.store(u.variance, variance.scatter(1, places, chosen_variance))
        self.descend(
            momentum.zero_().scatter_(
                axis, spread, (self.shape_factor(*momentum.shape[1:]) * update).to(momentum.dtype)
            )
        )

    def dion(self, q: torch.Tensor) -> Steps:
        def turned(matrix: torch.Tensor) -> torch.Tensor:
            return matrix if self.layout.along_rows else matrix.mT

        b = turned(widened(self.u.momentum) + self.grad)
        p = (yield (b @ q.to(b.dtype)).unsqueeze(0))[0]
        r = b.mT @ p
        lengths = norm(r, (0,))
        unit = quotient(r, lengths + self.o.epsilon)
        self.store(self.u.momentum, turned(b - (1 - self.o.mu) * p @ r.mT))
        self.store(q, torch.where(16 * lengths <= self.o.epsilon, q, unit))
        self.descend(self.shape_factor(*self.grad.shape) * turned(p @ unit.mT))

    def steps(self) -> Steps:
        if self.o.name in ELEMENTWISE:
            self.elementwise()
        elif self.grad.numel() > 0:
            yield from (
                self.dion(self.u.q)
                if self.u.q is not None
                else self.dion2()
                if self.layout.selected_count
                else self.muon()
            )


def step(updates: Sequence[Update], orthogonalize: Orthogonalizer) -> None:
    device = updates[0].weight.device
    finite = torch.stack([u.grad.isfinite().all().to(device) for u in updates]).all()
    alike: dict[Any, list[Update]] = defaultdict(list)
    for u in updates:
        alike[id(u.options), u.weight.shape, u.weight.dtype, u.weight.device].append(u)
    for group in alike.values():
        running = [_Work(u, finite).steps() for u in group]
        batches: list[Any] = [next(steps, None) for steps in running]
        while batches[0] is not None:  # all of a group yield equally often
            joined, options = torch.cat(batches), group[0].options
            results = (
                orthonormal_columns(joined)
                if options.name == "dion"
                else orthogonalize(joined, options.epsilon)
            )
            batches = list(map(_resume, running, results.to(joined.dtype).chunk(len(group))))


def _resume(steps: Steps, result: torch.Tensor) -> torch.Tensor | None:
    try:
        return steps.send(result)
    except StopIteration:
        return None
