"""The C core, on the memory of CPU tensors."""

import math
import threading
from collections.abc import Sequence
from dataclasses import replace

import torch  # before the core, so that both use PyTorch's OpenMP runtime

from . import _core
from ._options import ALGORITHMS, Options
from ._update import ROWS, WHOLE, Shape, Shard, Update, without_tensors

DTYPES = {torch.float32: 0, torch.bfloat16: 1, torch.float16: 2, torch.float64: 3}
MOST_AXES = 8
GRADIENT_NORM, WHOLE_STEP, PREPARE, ORTHOGONALIZE, PROJECT, APPLY = range(-2, 4)

_per_thread = threading.local()


def handles(tensor: torch.Tensor) -> bool:
    """In the optimizers, where the core has no float64."""
    return bool(tensor.is_cpu and tensor.dtype in DTYPES and tensor.dtype != torch.float64)


def context() -> object:
    """This thread's, with as many threads as PyTorch has."""
    threads = torch.get_num_threads()
    if getattr(_per_thread, "threads", None) != threads:
        _per_thread.context, _per_thread.threads = _core.create_context(threads), threads
    return _per_thread.context


def describe(tensor: torch.Tensor) -> tuple[int, int, Shape, Shape]:
    """The extension asks for this where its quicker way does not apply."""
    if not isinstance(tensor, torch.Tensor):
        raise TypeError(f"a {type(tensor).__name__} cannot be used here; it must be a tensor")
    if tensor.is_neg():
        raise TypeError("a negated view cannot be used here; call resolve_neg() on it")
    if not (tensor.layout == torch.strided and tensor.is_cpu and tensor.dtype in DTYPES):
        raise TypeError(
            f"a {tensor.layout} tensor of {tensor.dtype} on {tensor.device} cannot be used here; "
            "it must be dense, on the CPU, and of floats with 16 bits or more"
        )
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        raise TypeError(f"a {type(tensor).__name__} cannot be used here; it must be a plain tensor")
    check_storage(tensor)
    return tensor.data_ptr(), DTYPES[tensor.dtype], tensor.shape, tensor.stride()


def check_storage(tensor: torch.Tensor) -> None:
    """It can be freed or shrunk under its views, as FSDP does."""
    last = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    needed = (tensor.storage_offset() + last + 1) * tensor.element_size()
    if tensor.numel() and needed > tensor.untyped_storage().nbytes():
        raise ValueError(
            f"a tensor of shape {list(tensor.shape)} needs {needed} bytes, "
            f"but its storage has {tensor.untyped_storage().nbytes()}"
        )


def set_tensor_readers(exchange: object) -> bool:
    return _core.set_tensor_readers(describe, exchange, (torch.Tensor, torch.nn.Parameter))


set_tensor_readers(getattr(torch.Tensor, "__dlpack_c_exchange_api__", None))


def _run(phase: int, updates: Sequence[Update]) -> float:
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
    return _core.update(context(), phase, parameters)


def _count_step(updates: Sequence[Update]) -> None:
    if counts := [u.steps for u in updates if u.steps is not None]:
        torch._foreach_add_(counts, torch.ones((), device="cpu"), alpha=1)


def step(updates: Sequence[Update]) -> None:
    """Raises FloatingPointError, with nothing changed, if a gradient is not finite."""
    _run(WHOLE_STEP, updates)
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
            raise FloatingPointError("a gradient has a NaN or an infinity; nothing was updated")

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
