"""The phases in PyTorch, for tensors that the C core does not take. Nothing waits for a device."""

import math
import random
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch

from .. import _iteration
from .._iteration import norm, quotient, widened
from ._capture import next_replay
from ._options import Options
from ._update import Update, matrices_of, shape_factor

ROW_EPSILON = 1e-8
DRAWS = 2**24
GOLDEN_STRIDE, SILVER_STRIDE = 10368889, 6949351  # odd, and far from simple fractions of DRAWS


def _rounded(value: torch.Tensor, dtype: torch.dtype, seed: int) -> torch.Tensor:
    """Stochastically, to a 16-bit dtype.

    The draws are a Weyl sequence from a random start, since a CUDA graph could seed no generator.
    """
    limit = torch.finfo(dtype).max
    near = value.clamp(-limit, limit).to(dtype)
    far = torch.nextafter(near, torch.where(value > near, limit, -limit).to(dtype))
    start = random.Random(seed).randrange(DRAWS) + SILVER_STRIDE * next_replay(value.device)
    places = torch.arange(value.numel(), device=value.device).view(value.shape)
    draws = places.mul_(GOLDEN_STRIDE).add_(start).bitwise_and_(DRAWS - 1)
    return torch.where(draws < DRAWS * quotient(value - near, far.float() - near), far, near)


def _sum(a: torch.Tensor, b: torch.Tensor, factor: float | torch.Tensor) -> torch.Tensor:
    """a + factor b, in one pass for a number, and without reading a tensor."""
    return a + factor * b if isinstance(factor, torch.Tensor) else torch.add(a, b, alpha=factor)


class _Work:
    """Updates parameters of one shape and kind as one stacked tensor, to save kernel launches.

    It changes nothing unless `finite` holds.
    """

    def __init__(self, members: Sequence[Update], finite: torch.Tensor) -> None:
        self.members, self.u, self.o = members, members[0], members[0].options
        self.finite, self.layout = finite.to(self.u.weight.device), self.u.layout
        self.stores = 0

    def stacked(self, field: str) -> torch.Tensor:
        """It may be a view, so it is only to be read."""
        tensors = [getattr(u, field) for u in self.members]
        return torch.stack(tensors) if len(tensors) > 1 else tensors[0][None]

    def gradient(self) -> torch.Tensor:
        return torch.where(self.finite, widened(self.stacked("grad")), 0)

    def matrices(self, stack: torch.Tensor) -> torch.Tensor:
        count, rows, columns = matrices_of(self.o, stack.shape[1:])
        return widened(stack).reshape(len(stack) * count, rows, columns)

    def store(self, field: str, value: torch.Tensor, before: torch.Tensor) -> None:
        """`before` is what `stacked` gave."""
        value = value.reshape(before.shape)
        self.stores += 1
        if before.element_size() == 2:
            seed = hash((self.u.seed, self.u.group_step, self.stores))
            value = _rounded(value, before.dtype, seed)
        value = torch.where(self.finite, value, before)
        torch._foreach_copy_([getattr(u, field) for u in self.members], value.unbind())

    def shape_factor(self, matrices: torch.Tensor) -> float:
        rows, columns = matrices.shape[-2:]
        shard = self.u.shard
        return shape_factor(self.o, shard.whole_rows or rows, shard.whole_cols or columns)

    def descend(self, update: torch.Tensor, factor: float = 1) -> None:
        o, before = self.o, self.stacked("weight")
        weight, update = widened(before), update.reshape(before.shape)
        decaying = torch.where(weight * update >= 0, weight, 0) if o.cautious_wd else weight
        change = _sum(update, decaying, o.weight_decay / factor)
        self.store("weight", _sum(weight, change, -factor * o.lr), before)

    def normalize_rows(self, update: torch.Tensor, variance: torch.Tensor) -> torch.Tensor:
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


class _Lion(_Work):
    def prepare(self) -> None:
        o, before, grad = self.o, self.stacked("momentum"), self.gradient()
        momentum = widened(before)
        self.descend(momentum.lerp(grad.to(momentum.dtype), 1 - o.beta1).sign())
        self.store("momentum", o.beta2 * momentum + (1 - o.beta2) * grad, before)


class _AdamW(_Work):
    def prepare(self) -> None:
        o, grad = self.o, self.gradient().clamp_(-(2.0**63), 2.0**63)
        momenta, variances, steps = map(self.stacked, ("momentum", "variance", "steps"))
        t = (steps + 1).view(-1, *[1] * self.u.weight.dim())
        momentum = o.beta1 * widened(momenta) + (1 - o.beta1) * grad
        newest = math.sqrt(1 - o.beta2) * grad.abs()
        variance = o.beta2 * widened(variances) + newest.square()
        variance = torch.where(variance < torch.finfo(variance.dtype).tiny, 0, variance)
        root = torch.maximum(variance.sqrt(), newest)
        if o.beta1**2 < o.beta2:  # the core's bound, for a variance that has underflowed
            bound = math.sqrt((1 - o.beta2) * (1 - o.beta1**2 / o.beta2)) / (1 - o.beta1)
            least = 2.0**-14 if variances.dtype == torch.float16 else 2.0**-110
            root = torch.where(variance < least, torch.maximum(root, bound * momentum.abs()), root)
        self.descend(
            quotient(momentum / (1 - o.beta1**t), root / (1 - o.beta2**t).sqrt() + o.epsilon)
        )
        self.store("momentum", momentum, momenta)
        self.store("variance", variance, variances)
        self.store("steps", t, steps)


class _Muon(_Work):
    def prepare(self) -> torch.Tensor:
        o, grad, before = self.o, self.matrices(self.gradient()), self.stacked("momentum")
        if o.dampening:
            grad.mul_(1 - o.dampening)
        momentum = _sum(grad, self.matrices(before), o.mu)
        self.store("momentum", momentum, before)
        return _sum(grad, momentum, o.mu) if o.nesterov else momentum

    def apply(self, direction: torch.Tensor) -> None:
        if direction.numel() == 0:
            return
        factor, parts = self.shape_factor(direction), list(self.u.blocks(direction))
        if len(parts) > 1:
            parts = [block * (self.shape_factor(block) / factor) for block in parts]
        if self.u.variance is not None:
            before = self.stacked("variance")
            variance = self.matrices(before).clone()
            parts = list(map(self.normalize_rows, parts, self.u.blocks(variance)))
            self.store("variance", variance, before)
        self.descend(torch.cat(parts, 1) if len(parts) > 1 else parts[0], factor)


class _Dion2(_Work):
    def prepare(self) -> torch.Tensor:
        self.axis, before = 1 if self.layout.along_rows else 2, self.stacked("momentum")
        momentum = self.matrices(before) + self.matrices(self.gradient())
        sizes = momentum.abs().sum(3 - self.axis, keepdim=True)
        self.places = sizes.topk(self.layout.selected_count, self.axis).indices.sort(self.axis)[0]
        index = self.places.expand(-1, *(self.layout.direction or ())[1:])
        chosen = momentum.gather(self.axis, index)
        self.store("momentum", momentum.scatter_(self.axis, index, self.o.mu * chosen), before)
        return chosen

    def apply(self, direction: torch.Tensor) -> None:
        if direction.numel() == 0:
            return
        if self.u.variance is not None:
            before = self.stacked("variance")
            variance = self.matrices(before)
            chosen_variance = variance.gather(1, self.places)
            direction = self.normalize_rows(direction, chosen_variance)
            self.store("variance", variance.scatter(1, self.places, chosen_variance), before)
        update = direction.new_zeros(len(direction), *matrices_of(self.o, self.u.weight.shape)[1:])
        update.scatter_(self.axis, self.places.expand(direction.shape), direction)
        self.descend(update, self.shape_factor(update))


class _Dion(_Work):
    """Of one parameter. As in the core, the direction is P' and the factor is R'."""

    def oriented(self, matrix: torch.Tensor) -> torch.Tensor:
        return matrix if self.layout.along_rows else matrix.mT

    def prepare(self) -> torch.Tensor:
        before = self.stacked("momentum")
        momentum = widened(before) + self.gradient()
        self.store("momentum", momentum, before)
        return self.stacked("q").mT.to(momentum.dtype) @ self.oriented(momentum).mT

    def project(self, direction: torch.Tensor) -> torch.Tensor:
        return direction[0] @ self.oriented(self.u.momentum).to(direction.dtype)

    def apply(self, direction: torch.Tensor) -> None:
        u, p, (before, q) = self.u, direction[0].mT, map(self.stacked, ("momentum", "q"))
        factor: torch.Tensor = u.factor
        if factor.numel() == 0:
            return
        lengths = norm(factor, (1,)) if u.factor_norms is None else u.factor_norms[:, None]
        unit = quotient(factor, lengths + self.o.epsilon)
        self.store(
            "momentum", widened(before) - (1 - self.o.mu) * self.oriented(p @ factor), before
        )
        self.store("q", torch.where(16 * lengths.mT <= self.o.epsilon, q, unit.mT), q)
        self.descend(self.oriented(p @ unit), self.shape_factor(u.weight))


_WORK: dict[str, type[_Work]] = {
    "adamw": _AdamW,
    "lion": _Lion,
    **dict.fromkeys(("muon", "normuon"), _Muon),
    **dict.fromkeys(("dion2", "nordion2"), _Dion2),
    "dion": _Dion,
}


class Expression:
    """The Engine for any device."""

    def __init__(self, gram: bool, use_cublas: bool, has_peers: bool) -> None:
        self.gram, self.use_cublas, self.has_peers = gram, use_cublas, has_peers
        self.iteration_dtype = _iteration.PLAIN_DTYPE
        self.works: list[tuple[_Work, torch.Tensor]] = []

    def all_finite(self, updates: Sequence[Update]) -> torch.Tensor:
        device, grads = updates[0].weight.device, [u.grad for u in updates if u.grad.numel()]
        if not grads:
            return torch.ones((), dtype=torch.bool, device=device)
        largest = torch._foreach_norm(grads, torch.inf)
        return torch.stack([each.to(device) for each in largest]).isfinite().all()

    def admit(self, finite: torch.Tensor) -> None:
        self.finite = finite

    def _kind(self, u: Update) -> object:
        """Updates of one kind are stacked. 16-bit ones on several ranks are not: replicas must
        round alike, and their stacks could differ."""
        dtypes = u.weight.dtype, u.grad.dtype, u.momentum.dtype
        if u.q is not None or (self.has_peers and any(each.itemsize == 2 for each in dtypes)):
            return u
        return id(u.options), u.shard, u.weight.shape, u.weight.device, dtypes

    def prepare(self, updates: Sequence[Update]) -> None:
        alike: dict[object, list[Update]] = defaultdict(list)
        for u in updates:
            alike[self._kind(u)].append(u)
        self.works = []
        for members in alike.values():
            work = _WORK[members[0].options.name](members, self.finite)
            if (direction := work.prepare()) is not None:
                self.works.append((work, direction))
                for u, own in zip(members, direction.tensor_split(len(members)), strict=True):
                    u.direction = own

    def orthogonalize(self, matrices: Sequence[tuple[torch.Tensor, Options]]) -> None:
        alike: dict[tuple[Any, ...], list[torch.Tensor]] = defaultdict(list)
        for matrix, o in matrices:
            kind = o.name == "dion", o.iteration, o.epsilon
            alike[(*kind, matrix.shape, matrix.dtype, matrix.device)].append(matrix)
        for (is_dion, iteration, epsilon, *_), members in alike.items():
            batch = torch.stack(members)
            results = (
                _iteration.orthonormal_columns(batch.mT).mT
                if is_dion
                else _iteration.newton_schulz(batch, iteration, epsilon, self.gram, self.use_cublas)
            )
            torch._foreach_copy_(members, batch.copy_(results).unbind())

    def project(self, updates: Sequence[Update]) -> None:
        for work, direction in self.works:
            work.u.factor = work.project(direction)

    def apply(self, updates: Sequence[Update]) -> None:
        for work, direction in self.works:
            work.apply(direction)
