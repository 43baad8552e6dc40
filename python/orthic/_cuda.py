"""The C core's cuBLAS back end, on the memory of CUDA tensors."""

import threading
import warnings
from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

from . import _core
from ._native import DTYPES, check_storage
from ._update import Shape

_per_thread = threading.local()


def gpu_of(tensor: Tensor) -> int | None:
    """AMD's GPUs go by the name of CUDA too."""
    return int(tensor.device.index) if tensor.is_cuda and not torch.version.hip else None


def stream_of(gpu: int) -> int:
    return int(torch.cuda.current_stream(gpu).cuda_stream)


def address_of(tensor: Tensor) -> int:
    return int(tensor.data_ptr())


def _context() -> object:
    if not hasattr(_per_thread, "context"):
        _per_thread.context = _core.create_context(1)
    return _per_thread.context


def with_room(function: Callable[..., None], *arguments: object) -> None:
    """PyTorch's cache may hold all of the GPU's memory. The function must be safe to repeat."""
    try:
        function(*arguments)
    except MemoryError:
        torch.cuda.empty_cache()
        function(*arguments)


@cache
def _works(gpu: int, dtype: torch.dtype) -> bool:
    try:
        with_room(_core.use_gpu, _context(), gpu, stream_of(gpu), DTYPES[dtype])
    except RuntimeError as error:
        message = f"Orthic uses PyTorch's operations for {dtype} on cuda:{gpu}: {error}"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
        return False
    return True


def handles(tensor: Tensor) -> bool:
    gpu = gpu_of(tensor)
    return gpu is not None and tensor.dtype in DTYPES and _works(gpu, tensor.dtype)


def context_for(tensor: Tensor) -> object:
    """This thread's, on PyTorch's current stream of the tensor's GPU."""
    gpu = _index(tensor)
    _core.use_gpu(_context(), gpu, stream_of(gpu))
    return _context()


def _index(tensor: Tensor) -> int:
    gpu = gpu_of(tensor)
    if gpu is None:
        raise ValueError(f"a tensor is on {tensor.device}, and another on a GPU")
    return gpu


def view(tensor: Tensor) -> tuple[int, int, Shape, Shape, int]:
    check_storage(tensor)
    return address_of(tensor), DTYPES[tensor.dtype], tensor.shape, tensor.stride(), _index(tensor)


def readable(tensor: Tensor) -> Tensor:
    """A copy, unless the rows or the columns are contiguous and apart."""
    matrix = tensor if tensor.dim() > 1 else tensor[None]
    (rows, columns), (row, column) = matrix.shape[-2:], matrix.stride()[-2:]
    is_fit = (column == 1 and row >= columns) or (row == 1 and column >= rows)
    return (tensor if is_fit else tensor.clone(memory_format=torch.contiguous_format)).resolve_neg()
