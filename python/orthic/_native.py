"""The C core, on the memory of CPU tensors."""

import os
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch  # before the core, so that both use PyTorch's OpenMP runtime

from . import _core
from ._options import Options

DTYPES = {torch.float32: 0, torch.bfloat16: 1, torch.float16: 2}
WHOLE_STEP, PREPARE, APPLY = -1, 0, 3

Shape = tuple[int, ...]
Orthogonalizer = Callable[[torch.Tensor, float], torch.Tensor]

_per_thread = threading.local()
os.register_at_fork(before=_core.pause_threads)  # or GCC's OpenMP would hang in the child


class Layout(NamedTuple):
    """What the core derives from the options and a weight's shape."""

    variance: Shape | None
    q: Shape | None
    direction: Shape | None
    selected_count: int
    along_rows: bool


@dataclass
class Update:
    """An orthic_parameter."""

    options: Options
    weight: torch.Tensor
    grad: torch.Tensor
    momentum: torch.Tensor
    variance: torch.Tensor | None
    q: torch.Tensor | None
    steps: torch.Tensor | None  # AdamW's count of this parameter's updates
    group_step: int
    seed: int
    direction: torch.Tensor | None = None
    selected: torch.Tensor | None = None

    def blocks(self, matrices: torch.Tensor, axis: int = -2) -> Sequence[torch.Tensor]:
        return (
            matrices.split(self.options.split_sizes, axis)
            if self.options.split_sizes
            else [matrices]
        )


def handles(tensor: torch.Tensor) -> bool:
    return bool(tensor.is_cpu and tensor.dtype in DTYPES)


def context() -> object:
    """This thread's, with as many threads as PyTorch has."""
    threads = torch.get_num_threads()
    if getattr(_per_thread, "threads", None) != threads:
        _per_thread.context, _per_thread.threads = _core.create_context(threads), threads
    return _per_thread.context


def view(tensor: torch.Tensor | None) -> tuple[int, int, Shape, Shape] | None:
    if tensor is None:
        return None
    if not handles(tensor) or tensor.layout != torch.strided or tensor.is_neg():
        raise TypeError(
            f"a {tensor.layout} tensor of {tensor.dtype} on {tensor.device} cannot be used here; "
            "it must be dense, on the CPU, and of float32, bfloat16 or float16"
        )
    return tensor.data_ptr(), DTYPES[tensor.dtype], tensor.shape, tensor.stride()


def layout_of(options: Options, shape: Shape) -> Layout:
    """Also checks the options, without reading any that lives on a device."""
    known = options._replace(
        lr=0 if isinstance(options.lr, torch.Tensor) and not options.lr.is_cpu else options.lr,
        weight_decay=0 if isinstance(options.weight_decay, torch.Tensor) else options.weight_decay,
    )
    weight = (0, 0, tuple(shape), (0,) * len(shape))
    return Layout(*_core.shapes((known, 0, 0, weight, None, None, None, None, None, 0)))


def _run(phase: int, updates: Sequence[Update]) -> None:
    parameters = tuple(
        (
            u.options,
            u.seed,
            u.group_step if u.steps is None else int(u.steps),
            *map(view, (u.weight, u.grad, u.momentum, u.variance, u.q, u.direction)),
            0 if u.selected is None else u.selected.data_ptr(),
        )
        for u in updates
    )
    _core.update(context(), phase, parameters)


def _step_with(orthogonalize: Orthogonalizer, updates: Sequence[Update]) -> None:
    for u in updates:
        layout = layout_of(u.options, u.weight.shape)
        if layout.direction:
            u.direction = u.weight.new_empty(layout.direction, dtype=torch.float32)
            u.selected = u.weight.new_empty(
                layout.direction[0], layout.selected_count, dtype=torch.int32
            )
    _run(PREPARE, updates)
    for u in updates:
        for block in (
            u.blocks(u.direction) if u.direction is not None and u.direction.numel() else ()
        ):
            matrices = block.squeeze(0)
            matrices.copy_(orthogonalize(matrices, u.options.epsilon))
    _run(APPLY, updates)


def step(updates: Sequence[Update], orthogonalize: Orthogonalizer | None) -> None:
    """Raises FloatingPointError, with nothing changed, if a gradient is not finite."""
    if orthogonalize:
        _step_with(orthogonalize, updates)
    else:
        _run(WHOLE_STEP, updates)
    for u in updates:
        torch.autograd.graph.increment_version(u.weight)
        if u.steps is not None:
            u.steps.add_(1)
