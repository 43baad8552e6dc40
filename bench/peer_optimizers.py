"""The optimizers in float32 PyTorch, with matrices of one shape taken as a batch."""

from collections import defaultdict
from collections.abc import Sequence

import torch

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


def by_shape(weights: Sequence[torch.Tensor]) -> list[list[torch.Tensor]]:
    groups = defaultdict(list)
    for weight in weights:
        groups[weight.shape].append(weight)
    return list(groups.values())


class Muon:
    """With Nesterov momentum, as the trainer has it."""

    def __init__(self, weights: Sequence[torch.Tensor], lr: float, compiled: bool) -> None:
        self.lr, self.mu, self.weight_decay = lr, 0.95, 0.01
        self.groups = [
            (group, torch.zeros(len(group), *group[0].shape)) for group in by_shape(weights)
        ]
        self.orthogonalize = (
            torch.compile(newton_schulz, dynamic=False) if compiled else newton_schulz
        )

    @torch.no_grad()
    def step(self) -> None:
        for group, momentum in self.groups:
            grads = torch.stack([weight.grad for weight in group if weight.grad is not None])
            torch.add(grads, momentum, alpha=self.mu, out=momentum)
            updates = self.orthogonalize(grads.add_(momentum, alpha=self.mu))
            rows, columns = group[0].shape
            for weight, update in zip(group, updates, strict=True):
                weight.mul_(1 - self.lr * self.weight_decay).sub_(
                    update, alpha=self.lr * (rows / columns) ** 0.5
                )
