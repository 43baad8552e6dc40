"""The C core, on the memory of CPU tensors."""

import threading

import torch  # before the core, so that both use PyTorch's OpenMP runtime
from torch import get_num_threads

from . import _core

Shape = tuple[int, ...]
DTYPES = {torch.float32: 0, torch.bfloat16: 1, torch.float16: 2, torch.float64: 3}
MOST_AXES = 8


class _PerThread(threading.local):
    context: object
    threads = 0


_per_thread = _PerThread()


def handles(tensor: torch.Tensor) -> bool:
    """In the optimizers, where the core has no float64."""
    return bool(tensor.is_cpu and tensor.dtype in DTYPES and tensor.dtype != torch.float64)


def context() -> object:
    """This thread's, with as many threads as PyTorch has."""
    threads = get_num_threads()
    if _per_thread.threads != threads:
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


def extent_of(tensor: torch.Tensor) -> int:
    """The bytes from its first element to the end of its last."""
    if tensor.is_contiguous():
        return int(tensor.nbytes)
    last = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    return int((last + 1) * tensor.element_size())


def check_storage(tensor: torch.Tensor) -> None:
    """It can be freed or shrunk under its views, as FSDP does."""
    needed = tensor.storage_offset() * tensor.element_size() + extent_of(tensor)
    if tensor.numel() and needed > tensor.untyped_storage().nbytes():
        raise ValueError(
            f"a tensor of shape {list(tensor.shape)} needs {needed} bytes, "
            f"but its storage has {tensor.untyped_storage().nbytes()}"
        )


def set_tensor_readers(exchange: object) -> bool:
    tensor, storage = torch.Tensor, torch.UntypedStorage
    methods = tensor.is_neg, tensor.untyped_storage, storage.nbytes, storage.data_ptr
    return _core.set_tensor_readers(describe, exchange, (tensor, torch.nn.Parameter), *methods)


set_tensor_readers(getattr(torch.Tensor, "__dlpack_c_exchange_api__", None))
# Inductor's own allocation, which takes half the time of torch.empty_like.
_core.set_tensor_maker(torch._C._dynamo.guards._empty_strided_cpu, tuple(DTYPES))
_core.set_host(
    _per_thread,
    context,
    get_num_threads,
    torch.autograd.forward_ad,
    (
        torch._C._len_torch_dispatch_stack,
        torch._C._are_functorch_transforms_active,
        torch._C._is_tracing,
    ),
)
