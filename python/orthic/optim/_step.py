"""One step: chooses its engine, and has the ranks agree on whether to take it."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import torch

from .. import _native
from . import _core_engine, _phases
from ._expression import Expression
from ._meshes import is_dtensor, local, mesh_dims
from ._options import Options
from ._overlap import passes_of
from ._update import Engine

if TYPE_CHECKING:
    from ._optimizer import Setup


def _checked(result: torch.Tensor, matrix: torch.Tensor) -> torch.Tensor:
    if getattr(result, "shape", None) != matrix.shape:
        raise ValueError(
            f"newton_schulz_func got shape {list(matrix.shape)}, "
            f"but returned {getattr(result, 'shape', type(result))}"
        )
    return result


class Step:
    def __init__(self, setup: "Setup", weights: Sequence[torch.Tensor]) -> None:
        self.setup, self.weights = setup, weights
        self.failure: BaseException | None = None  # of the user's newton_schulz_func
        one_per_mesh = {w.device_mesh: w for w in weights if is_dtensor(w)}
        dims = setup.meshes.all + [d for w in one_per_mesh.values() for d in mesh_dims(w)]
        # The groups through which a message reaches all ranks that step together.
        self.process_groups = list(
            {tuple(d.peers.members): d.peers for d in dims if d.peers.size > 1}.values()
        )

    def _orthogonalize(self, matrices: Sequence[tuple[torch.Tensor, Options]]) -> None:
        """The momenta are updated by now, so ours finishes the step if the user's fails."""
        function, done = self.setup.newton_schulz_func, 0
        if function and not self.failure:
            try:
                for matrix, options in matrices:
                    matrix.copy_(_checked(function(matrix, epsilon=options.epsilon), matrix))
                    done += 1
            except BaseException as error:
                self.failure = error
        self.engine.orthogonalize(matrices[done:])

    def _passes(self, shared: Sequence[_phases.Shared]) -> list[list[_phases.Shared]]:
        """DTensors are compared by identity: ranks must agree, and empty shards have no address."""
        stand_ins: dict[torch.Tensor, torch.Tensor] = {}
        memories = [self.weights[update.seed - 1] for update, _ in shared]
        for weight in filter(is_dtensor, memories):
            stand_ins[weight] = torch.empty(1, device="cpu")
        numbers = passes_of([stand_ins.get(weight, weight) for weight in memories])
        passes: list[list[_phases.Shared]] = [[] for _ in range(max(numbers, default=0) + 1)]
        for number, each in zip(numbers, shared, strict=True):
            passes[number].append(each)
        return passes

    def run(self, shared: Sequence[_phases.Shared], grad_norm: torch.Tensor | None) -> None:
        """On the CPU, raises FloatingPointError and changes nothing if a gradient is not finite."""
        if not self.weights:
            return
        setup, process_groups = self.setup, self.process_groups
        updates = [update for update, _ in shared]
        is_native = all(_native.handles(update.weight) for update in updates)
        is_plain = not (process_groups or setup.newton_schulz_func) and setup.power_iters == 1
        # The core orders overlapping weights too, but would give a repeated one the same count.
        if is_native and is_plain and len(set(map(id, self.weights))) == len(self.weights):
            _core_engine.step(updates, None if grad_norm is None else grad_norm.item())
            return
        self.engine: Engine = (
            _core_engine.Core()
            if is_native
            else Expression(setup.use_gram_newton_schulz, setup.use_cublas, bool(process_groups))
        )
        like = local(self.weights[0])
        finite = self.engine.all_finite(updates) if updates else like.new_ones(()).bool()
        if grad_norm is not None:
            finite = finite & grad_norm.isfinite().to(finite.device)
        if process_groups:
            finite = _phases.all_ranks_finite(finite, updates, process_groups)
        ranks = math.prod(peers.size for peers in process_groups)
        for each in self._passes(shared):
            _phases.step(self.engine, each, finite, self._orthogonalize, ranks, setup.power_iters)
