"""The C core's optimizers, on the memory of CPU tensors."""

import math
from collections.abc import Sequence
from dataclasses import replace

import torch

from .. import _core
from .._native import context
from ._options import ALGORITHMS, Options
from ._update import ROWS, WHOLE, Shard, Update, without_tensors

GRADIENT_NORM, WHOLE_STEP, PREPARE, ORTHOGONALIZE, PROJECT, APPLY = range(-2, 4)


def _run(phase: int, updates: Sequence[Update], grad_norm: float | None = None) -> float:
    parameters = tuple(
        (
            u.options,
            u.shard,
            u.seed,
            u.group_step if u.steps is None else int(u.steps.item()),
            u.weight,
            u.grad,
            u.momentum,
            u.variance,
            u.q,
            u.direction,
            u.factor,
            u.factor_norms,
            0 if u.selected is None else u.selected.data_ptr(),
        )
        for u in updates
    )
    return _core.update(context(), phase, parameters, grad_norm)


def _count_step(updates: Sequence[Update]) -> None:
    if counts := [u.steps for u in updates if u.steps is not None]:
        torch._foreach_add_(counts, torch.ones((), device="cpu"), alpha=1)


def step(updates: Sequence[Update], grad_norm: float | None) -> None:
    """Raises FloatingPointError, with nothing changed, if a gradient is not finite."""
    _run(WHOLE_STEP, updates, grad_norm)
    _count_step(updates)


def _lone_matrix(matrix: torch.Tensor, options: Options) -> tuple[object, ...]:
    """A parameter whose whole direction is `matrix`."""
    plain = options._replace(flatten=False, num_heads=1, split_sizes=None, fraction=1)
    if options.name == "dion":
        start = without_tensors(plain, Shard(axis=ROWS), matrix.mT.shape)
    else:
        muon = plain._replace(algorithm=ALGORITHMS.index("muon"))
        start = without_tensors(muon, WHOLE, matrix.shape)
    return *start, matrix[None], None, None, 0


class Core:
    """The Engine for CPU tensors."""

    iteration_dtype = torch.float32

    def all_finite(self, updates: Sequence[Update]) -> torch.Tensor:
        """Checks all other tensors too, but for a shard's Q, which may have yet to be gathered."""
        ready = [
            u if u.q is None or u.shard == WHOLE else replace(u, q=u.q.new_empty(u.layout.q))
            for u in updates
        ]
        return torch.tensor(math.isfinite(_run(GRADIENT_NORM, ready)), device="cpu")

    def admit(self, finite: torch.Tensor) -> None:
        if not finite:
            raise FloatingPointError(
                "a gradient or their norm has a NaN or an infinity; nothing was updated"
            )

    def prepare(self, updates: Sequence[Update]) -> None:
        for u in updates:
            layout = u.layout
            if layout.direction:
                count, new = layout.direction[0], u.weight.new_empty
                u.direction = new(layout.direction, dtype=torch.float32)
                u.selected = new(count, layout.selected_count, dtype=torch.int32)
                u.factor = new(layout.q[::-1], dtype=torch.float32) if layout.q else None
        _run(PREPARE, updates)

    def orthogonalize(self, matrices: Sequence[tuple[torch.Tensor, Options]]) -> None:
        _core.update(context(), ORTHOGONALIZE, tuple(_lone_matrix(*each) for each in matrices))

    def project(self, updates: Sequence[Update]) -> None:
        _run(PROJECT, updates)

    def apply(self, updates: Sequence[Update]) -> None:
        _run(APPLY, updates)
        _count_step(updates)
