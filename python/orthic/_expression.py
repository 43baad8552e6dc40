"""The phases in PyTorch, for tensors that the C core does not take. Nothing waits for a device."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch

from . import _iteration
from ._iteration import norm, quotient, widened
from ._options import ELEMENTWISE, Options
from ._update import Update, matrices_of, shape_factor

ROW_EPSILON = 1e-8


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
        self.layout = update.layout
        self.stores = 0

    def gradient(self) -> torch.Tensor:
        return torch.where(self.finite, widened(self.u.grad), 0)

    def matrices(self, tensor: torch.Tensor) -> torch.Tensor:
        return widened(tensor).reshape(matrices_of(self.o, tensor.shape))

    def store(self, tensor: torch.Tensor, value: torch.Tensor) -> None:
        value = value.reshape(tensor.shape)
        self.stores += 1
        if tensor.element_size() == 2:
            value = _rounded(
                value, tensor.dtype, hash((self.u.seed, self.u.group_step, self.stores))
            )
        tensor.copy_(torch.where(self.finite, value, tensor))

    def shape_factor(self, matrices: torch.Tensor) -> float:
        rows, columns = matrices.shape[-2:]
        shard = self.u.shard
        return shape_factor(self.o, shard.whole_rows or rows, shard.whole_cols or columns)

    def descend(self, update: torch.Tensor) -> None:
        weight = widened(self.u.weight)
        update = update.reshape(weight.shape)
        decaying = torch.where(weight * update >= 0, weight, 0) if self.o.cautious_wd else weight
        self.store(self.u.weight, weight - self.o.lr * (self.o.weight_decay * decaying + update))

    def evened(self, update: torch.Tensor, variance: torch.Tensor) -> torch.Tensor:
        """NorMuon's rule, which changes `variance` in place."""
        variance.lerp_(
            update.square().mean(2, keepdim=True).to(variance.dtype), 1 - self.o.muon_beta2
        )
        even = update / (variance.sqrt() + ROW_EPSILON)
        return even * norm(update, (1, 2)) / norm(even, (1, 2)).clamp(min=ROW_EPSILON)

    def prepare(self) -> torch.Tensor | None:
        """Returns the direction."""
        raise NotImplementedError

    def project(self, direction: torch.Tensor) -> torch.Tensor | None:
        """Returns the factor."""
        return None

    def apply(self, direction: torch.Tensor) -> None:
        raise NotImplementedError


class _Elementwise(_Work):
    def prepare(self) -> None:
        u, o, momentum, grad = self.u, self.o, widened(self.u.momentum), self.gradient()
        if u.variance is None or u.steps is None:  # Lion
            self.descend(momentum.lerp(grad.to(momentum.dtype), 1 - o.beta1).sign())
            self.store(u.momentum, o.beta2 * momentum + (1 - o.beta2) * grad)
            return
        grad, t = grad.clamp(-(2.0**63), 2.0**63), u.steps + 1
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


class _Muon(_Work):
    def prepare(self) -> torch.Tensor:
        grad = self.matrices(self.gradient())
        momentum = self.o.mu * self.matrices(self.u.momentum) + grad
        self.store(self.u.momentum, momentum)
        return self.o.mu * momentum + grad if self.o.nesterov else momentum

    def apply(self, direction: torch.Tensor) -> None:
        if direction.numel() == 0:
            return
        u, factor = self.u, self.shape_factor(direction)
        parts = [block * (self.shape_factor(block) / factor) for block in u.blocks(direction)]
        if u.variance is not None:
            variance = self.matrices(u.variance).clone()
            parts = list(map(self.evened, parts, u.blocks(variance)))
            self.store(u.variance, variance)
        self.descend(factor * torch.cat(parts, 1))


class _Dion2(_Work):
    def prepare(self) -> torch.Tensor:
        self.axis = 1 if self.layout.along_rows else 2
        momentum = self.matrices(self.u.momentum) + self.matrices(self.gradient())
        sizes = momentum.abs().sum(3 - self.axis, keepdim=True)
        self.places = sizes.topk(self.layout.selected_count, self.axis).indices.sort(self.axis)[0]
        spread = self.places.expand(self.layout.direction)
        chosen = momentum.gather(self.axis, spread)
        self.store(self.u.momentum, momentum.scatter_(self.axis, spread, self.o.mu * chosen))
        return chosen

    def apply(self, direction: torch.Tensor) -> None:
        if direction.numel() == 0:
            return
        u = self.u
        if u.variance is not None:
            variance = self.matrices(u.variance)
            chosen_variance = variance.gather(1, self.places)
            direction = self.evened(direction, chosen_variance)
            self.store(u.variance, variance.scatter(1, self.places, chosen_variance))
        update = direction.new_zeros(matrices_of(self.o, u.weight.shape))
        spread = self.places.expand(direction.shape)
        self.descend(update.scatter_(self.axis, spread, self.shape_factor(update) * direction))


class _Dion(_Work):
    """As in the core, the direction is P' and the factor is R'."""

    def turned(self, matrix: torch.Tensor) -> torch.Tensor:
        return matrix if self.layout.along_rows else matrix.mT

    def prepare(self) -> torch.Tensor:
        q: Any = self.u.q
        self.q: torch.Tensor = q
        momentum = widened(self.u.momentum) + self.gradient()
        self.store(self.u.momentum, momentum)
        return (self.q.mT.to(momentum.dtype) @ self.turned(momentum).mT)[None]

    def project(self, direction: torch.Tensor) -> torch.Tensor:
        return direction[0] @ self.turned(self.u.momentum).to(direction.dtype)

    def apply(self, direction: torch.Tensor) -> None:
        u, p = self.u, direction[0].mT
        factor: torch.Tensor = u.factor
        if factor.numel() == 0:
            return
        lengths = norm(factor, (1,)) if u.factor_norms is None else u.factor_norms[:, None]
        unit = quotient(factor, lengths + self.o.epsilon)
        self.store(u.momentum, widened(u.momentum) - (1 - self.o.mu) * self.turned(p @ factor))
        self.store(self.q, torch.where(16 * lengths.mT <= self.o.epsilon, self.q, unit.mT))
        self.descend(self.shape_factor(u.weight) * self.turned(p @ unit))


_WORK: dict[str, type[_Work]] = {
    **dict.fromkeys(ELEMENTWISE, _Elementwise),
    **dict.fromkeys(("muon", "normuon"), _Muon),
    **dict.fromkeys(("dion2", "nordion2"), _Dion2),
    "dion": _Dion,
}


class Expression:
    """The Engine for any device."""

    def __init__(self, gram: bool, use_cublas: bool) -> None:
        self.gram, self.use_cublas = gram, use_cublas
        self.iteration_dtype = _iteration.PLAIN_DTYPE
        self.works: list[_Work] = []

    def all_finite(self, updates: Sequence[Update]) -> torch.Tensor:
        device = updates[0].weight.device
        return torch.stack([u.grad.isfinite().all().to(device) for u in updates]).all()

    def admit(self, finite: torch.Tensor) -> None:
        self.finite = finite

    def prepare(self, updates: Sequence[Update]) -> None:
        works = [_WORK[u.options.name](u, self.finite) for u in updates]
        for work in works:
            work.u.direction = work.prepare()
        self.works = [work for work in works if work.u.direction is not None]

    def orthogonalize(self, matrices: Sequence[tuple[torch.Tensor, Options]]) -> None:
        alike: dict[tuple[Any, ...], list[torch.Tensor]] = defaultdict(list)
        for matrix, o in matrices:
            kind = o.name == "dion", o.table, o.epsilon
            alike[(*kind, matrix.shape, matrix.dtype, matrix.device)].append(matrix)
        for (is_dion, table, epsilon, *_), members in alike.items():
            batch = torch.stack(members)
            results = (
                _iteration.orthonormal_columns(batch.mT).mT
                if is_dion
                else _iteration.newton_schulz(batch, table, epsilon, self.gram, self.use_cublas)
            )
            torch._foreach_copy_(members, results.unbind())

    def project(self, updates: Sequence[Update]) -> None:
        for work in self.works:
            work.u.factor = work.project(work.u.direction)

    def apply(self, updates: Sequence[Update]) -> None:
        for work in self.works:
            work.apply(work.u.direction)
