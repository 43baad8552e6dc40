"""The C core's cuBLAS back end, on the memory of CUDA tensors."""

import threading
import warnings
from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

from . import _core
from ._native import DTYPES, Shape, check_storage

_per_thread = threading.local()


def gpu_of(tensor: Tensor) -> int | None:
    """The index of the tensor's NVIDIA GPU, or None. ROCm's tensors claim `is_cuda` too."""
    return int(tensor.device.index) if tensor.is_cuda and not torch.version.hip else None


def stream_of(gpu: int) -> int:
    return int(torch.cuda.current_stream(gpu).cuda_stream)


def address_of(tensor: Tensor) -> int:
    return int(tensor.data_ptr())


def _device(gpu: int) -> torch.device:
    return torch.device("cuda", gpu)


def _allocate(gpu: int, size: int) -> int:
    _per_thread.scratch.append(torch.empty(size, dtype=torch.uint8, device=_device(gpu)))
    return address_of(_per_thread.scratch[-1])


_core.set_scratch_source(_allocate)


def run(function: Callable[..., None], gpu: int, *arguments: object) -> None:
    """Calls the core with this thread's context, on PyTorch's current stream of that GPU."""
    if not hasattr(_per_thread, "context"):
        _per_thread.context, _per_thread.scratch = _core.create_context(1), []
    try:
        _core.use_gpu(_per_thread.context, gpu, stream_of(gpu))
        function(_per_thread.context, *arguments)
    finally:  # once the work is queued: PyTorch reuses memory on the same stream only
        _per_thread.scratch.clear()


@cache
def _works(gpu: int, dtype: torch.dtype) -> bool:
    try:
        run(_core.use_gpu, gpu, gpu, stream_of(gpu), DTYPES[dtype])
    except torch.OutOfMemoryError:  # which says nothing about the libraries
        raise
    except RuntimeError as error:
        message = f"Orthic uses PyTorch's operations for {dtype} on cuda:{gpu}: {error}"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
        return False
    return True


def handles(tensor: Tensor, dtype: torch.dtype | None = None) -> bool:
    """Whether cuBLAS works on the tensor's GPU in `dtype`, by default the tensor's."""
    gpu, dtype = gpu_of(tensor), dtype or tensor.dtype
    return gpu is not None and dtype in DTYPES and _works(gpu, dtype)


def index_of(tensor: Tensor) -> int:
    gpu = gpu_of(tensor)
    if gpu is None:
        raise ValueError(f"a tensor is on {tensor.device}, and another on a GPU")
    return gpu


def view(tensor: Tensor) -> tuple[int, int, Shape, Shape, int]:
    check_storage(tensor)
    return address_of(tensor), DTYPES[tensor.dtype], tensor.shape, tensor.stride(), index_of(tensor)


def readable(tensor: Tensor) -> Tensor:
    """The tensor if cuBLAS can read its strides, and otherwise a contiguous copy."""
    matrix = tensor if tensor.dim() > 1 else tensor[None]
    (rows, columns), (row, column) = matrix.shape[-2:], matrix.stride()[-2:]
    is_fit = (column == 1 and row >= columns) or (row == 1 and column >= rows)
    return (tensor if is_fit else tensor.clone(memory_format=torch.contiguous_format)).resolve_neg()
