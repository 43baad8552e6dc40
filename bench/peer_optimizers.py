"""The optimizers in float32 PyTorch, with matrices of one shape taken as a batch."""

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import torch

MU, WEIGHT_DECAY = 0.95, 0.01
FIVE_STEP = (
    (4.0848, -6.8946, 2.9270),
    (3.9505, -6.3029, 2.6377),
    (3.7418, -5.5913, 2.3037),
    (2.8769, -3.1427, 1.2046),
    (2.8366, -3.0525, 1.2012),
)


def newton_schulz(batch: torch.Tensor, epsilon: float = 1e-8) -> torch.Tensor:
    """The plain iteration on [count, rows, columns]."""
    tall = batch.shape[1] > batch.shape[2]
    x = batch.mT if tall else batch
    x = x / (x.norm(dim=(1, 2), keepdim=True) + epsilon)
    for a, b, c in FIVE_STEP:
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.mT if tall else x


@torch.compiler.disable
def gathered(own: torch.Tensor) -> torch.Tensor:
    whole = own.new_empty(torch.distributed.get_world_size() * len(own), *own.shape[1:])
    torch.distributed.all_gather(list(whole.split(len(own))), own)
    return whole


@dataclass(frozen=True)
class Recipe:
    lr: float
    fraction: float = 1
    nesterov: bool = False
    compiled: bool = False
    dtype: torch.dtype = torch.float32  # of the iteration, or of Dion's state and products


class Batched(ABC):
    """Calls `update` with the weights of each shape, their stacked gradients and their state."""

    by_row = False  # NorMuon's rule

    def __init__(self, weights: Sequence[torch.Tensor], recipe: Recipe) -> None:
        self.recipe, self.decay = recipe, 1 - recipe.lr * WEIGHT_DECAY
        self.groups: dict[torch.Size, list[torch.Tensor]] = defaultdict(list)
        for weight in weights:
            self.groups[weight.shape].append(weight)
        self.grads = {
            shape: torch.empty(len(group), *shape) for shape, group in self.groups.items()
        }
        self.state = {shape: self.first_state(grads) for shape, grads in self.grads.items()}
        self.update = (
            torch.compile(self.plain_update, dynamic=False)
            if recipe.compiled
            else self.plain_update
        )

    def first_state(self, grads: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        return torch.zeros_like(grads), torch.zeros_like(grads[..., :1])

    @abstractmethod
    def plain_update(
        self,
        weights: list[torch.Tensor],
        grads: torch.Tensor,
        momentum: torch.Tensor,
        extra: torch.Tensor,
        /,
    ) -> None: ...

    @torch.no_grad()
    def step(self) -> None:
        for shape, group in self.groups.items():
            torch.stack([weight.grad for weight in group], out=self.grads[shape])
            self.update(group, self.grads[shape], *self.state[shape])

    def orthogonalize(self, batch: torch.Tensor) -> torch.Tensor:
        """Under DDP, each rank takes its part of the matrices, as in dion."""
        if not torch.distributed.is_initialized():
            return newton_schulz(batch.to(self.recipe.dtype)).float()
        own = batch.chunk(torch.distributed.get_world_size())[torch.distributed.get_rank()]
        return gathered(newton_schulz(own).contiguous())

    def rate(self, weights: list[torch.Tensor]) -> float:
        return self.recipe.lr * math.sqrt(weights[0].shape[0] / weights[0].shape[1])

    def descend(self, weights: list[torch.Tensor], updates: torch.Tensor) -> None:
        for weight, update in zip(weights, updates, strict=True):
            weight.mul_(self.decay).sub_(update, alpha=self.rate(weights))


def normalize_rows(updates: torch.Tensor, variance: torch.Tensor) -> torch.Tensor:
    squares = torch.linalg.vector_norm(updates, dim=2, keepdim=True).square()
    factors = 1 / (variance.lerp_(squares / updates.shape[2], 1 - MU).sqrt() + 1e-8)
    rescale = squares.sum(1, keepdim=True).sqrt() / (squares * factors**2).sum(
        1, keepdim=True
    ).sqrt().clamp(min=1e-8)
    return updates.mul_(factors * rescale)


class Muon(Batched):
    def plain_update(
        self,
        weights: list[torch.Tensor],
        grads: torch.Tensor,
        momentum: torch.Tensor,
        variance: torch.Tensor,
        /,
    ) -> None:
        momentum.mul_(MU).add_(grads)
        updates = self.orthogonalize(
            grads.add_(momentum, alpha=MU) if self.recipe.nesterov else momentum
        )
        self.descend(weights, normalize_rows(updates, variance) if self.by_row else updates)


class NorMuon(Muon):
    by_row = True


class Dion2(Batched):
    def plain_update(
        self,
        weights: list[torch.Tensor],
        grads: torch.Tensor,
        momentum: torch.Tensor,
        variance: torch.Tensor,
        /,
    ) -> None:
        axis = 1 if self.by_row or grads.shape[1] <= grads.shape[2] else 2
        sums = momentum.add_(grads).abs().sum(3 - axis, keepdim=True)
        places = sums.topk(
            math.ceil(self.recipe.fraction * grads.shape[axis]), axis, sorted=False
        ).indices
        spread = (
            places.expand(-1, -1, grads.shape[2])
            if axis == 1
            else places.expand(-1, grads.shape[1], -1)
        )
        chosen = momentum.gather(axis, spread)
        momentum.scatter_(axis, spread, chosen * MU)
        updates = self.orthogonalize(chosen)
        if self.by_row:
            chosen_variance = variance.gather(1, places)
            updates = normalize_rows(updates, chosen_variance)
            variance.scatter_(1, places, chosen_variance)
        for weight, place, update in zip(
            weights, spread, updates * -self.rate(weights), strict=True
        ):
            weight.mul_(self.decay).scatter_add_(axis - 1, place, update)


class NorDion2(Dion2):
    by_row = True


def randomized_cholesky_qr(tall: torch.Tensor) -> torch.Tensor:
    count, rows, rank = tall.shape
    size = 128 * math.ceil(1.25 * rank / 128)
    first = torch.linalg.qr(torch.randn(count, size, rows) / size**0.5 @ tall, mode="r").R
    tall = torch.linalg.solve_triangular(first, tall, upper=True, left=False)
    second = torch.linalg.cholesky_ex(tall.mT @ tall, upper=True).L
    return torch.linalg.solve_triangular(second, tall, upper=True, left=False)


class Dion(Batched):
    def first_state(self, grads: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        side = min(grads.shape[1:])
        basis = torch.randn(len(grads), side, math.ceil(self.recipe.fraction * side))
        return torch.zeros_like(grads, dtype=self.recipe.dtype), basis.to(self.recipe.dtype)

    def plain_update(
        self,
        weights: list[torch.Tensor],
        grads: torch.Tensor,
        momentum: torch.Tensor,
        basis: torch.Tensor,
        /,
    ) -> None:
        wide = grads.shape[1] < grads.shape[2]
        momentum.add_(grads)
        b = momentum.mT if wide else momentum
        p = randomized_cholesky_qr((b @ basis).float()).to(b.dtype)
        r = b.mT @ p
        momentum.baddbmm_(*((r, p.mT) if wide else (p, r.mT)), alpha=MU - 1)
        basis.copy_(r / (r.norm(dim=1, keepdim=True) + 1e-8))
        for weight, left, right in zip(weights, *((basis, p) if wide else (p, basis)), strict=True):
            weight.addmm_(left.float(), right.T.float(), beta=self.decay, alpha=-self.rate(weights))
