from collections.abc import Callable

import torch

Shape = tuple[int, ...]
OnGpu = tuple[int, int, Shape, Shape, int]  # the address, dtype, shape, strides and GPU
View = torch.Tensor | OnGpu | None

def set_tensor_readers(
    describe: Callable[[torch.Tensor], object],
    exchange: object,
    plain_types: tuple[type, ...],
    /,
    *methods: Callable[..., object],
) -> bool: ...
def set_tensor_maker(
    make: Callable[[Shape, Shape, torch.dtype], torch.Tensor], dtypes: tuple[torch.dtype, ...], /
) -> None: ...
def set_host(
    per_thread: object,
    context: Callable[[], object],
    threads: Callable[[], int],
    forward_ad: object,
    watchers: tuple[Callable[[], object], ...],
    /,
) -> None: ...
def is_watched() -> bool: ...
def create_context(threads: int, /) -> object: ...
def shapes(
    parameter: tuple[object, ...], /
) -> tuple[Shape | None, Shape | None, Shape | None, int, bool]: ...
def update(
    context: object,
    phase: int,
    parameters: tuple[tuple[object, ...], ...],
    grad_norm: float | None = ...,
    /,
) -> float:
    """With a `grad_norm` it is a whole step."""

def newton_schulz(
    context: object,
    x: View,
    out: View,
    iteration: tuple[object, ...],
    epsilon: float,
    is_normalized: bool = ...,
    /,
) -> None: ...
def set_scratch_source(allocate: Callable[[int, int], int], /) -> None:
    """It gets a GPU and a number of bytes, and returns an address that lasts through the call."""

def use_gpu(context: object, index: int, stream: int, dtype: int = ..., /) -> None:
    """Sets the stream, and checks a known product of any dtype given."""

def symmetric_product(
    context: object, x: View, out: View, alpha: float = ..., beta: float = ..., /
) -> None: ...
def multiplier(schedule: tuple[float, ...], step: int, /) -> float: ...
def norm(
    context: object, centered: bool, epsilon: float, axis: int, axis_count: int, /, *tensors: View
) -> None:
    """x, weight, bias and y; then none or all of residual, sum, mean and deviation."""

def norm_backward(
    context: object, centered: bool, epsilon: float, axis: int, axis_count: int, /, *tensors: View
) -> None:
    """x, weight, dy, dsum, dx, dweight and dbias."""

def try_norm(
    centered: bool, epsilon: float, shape: object, /, *tensors: View
) -> torch.Tensor | None:
    """x, weight and bias. A whole call without autograd, or None if it is watched or unusual."""

def try_norm_backward(
    centered: bool, epsilon: float, shape: object, /, *tensors: View
) -> tuple[torch.Tensor, torch.Tensor | None, torch.Tensor | None] | None:
    """The same, with dy as the last tensor, for the gradients of the other three."""

def segment_product(
    context: object,
    strategy: int,
    allow_16_bit: bool,
    writes_b: bool,
    lengths: bytes,
    /,
    *tensors: object,
) -> None:
    """a, b, bias and c, with lengths of int64. Writes c = a b + bias, or b = a' c."""

def pack_segments(context: object, allow_16_bit: bool, b: View, /) -> object:
    """The result serves as the b that segment_product reads."""

Codes = tuple[int, int, Shape, Shape]  # float8: the address, the dtype, the shape and the strides

def float8_cast(context: object, powers_of_two: bool, x: View, scales: View, q: Codes, /) -> None:
    """Writes the scales and q."""

def float8_product(
    context: object, a: Codes, a_scales: View, b: Codes, b_scales: View, c: View, /
) -> None: ...
def mxfp8_product(context: object, a: View, b: View, c: View, /) -> None: ...
