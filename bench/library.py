"""liborthic through ctypes, so that the figures are those of the C functions."""

import sys
from collections.abc import Callable, Sequence
from ctypes import (
    CDLL,
    POINTER,
    Structure,
    byref,
    c_bool,
    c_char,
    c_double,
    c_int32,
    c_int64,
    c_size_t,
    c_uint64,
    c_void_p,
    pointer,
    sizeof,
)
from functools import cache

import torch
from method import BUILD
from native import Call

ALGORITHMS = ("adamw", "muon", "normuon", "dion", "dion2", "nordion2", "lion")
FIVE_STEP_TABLE = 1


def fields(kind: type, names: str) -> list[tuple[str, type]]:
    return [(name, kind) for name in names.split()]


class Error(Structure):
    _fields_ = (("status", c_int32), ("message", c_char * 1020))


class View(Structure):
    _fields_ = (
        ("data", c_void_p),
        *fields(c_int32, "dtype device device_index rank"),
        *fields(c_int64 * 8, "shape strides"),
    )


class Iteration(Structure):
    _fields_ = (("struct_size", c_size_t), *fields(c_int32, "table form"), ("epsilon", c_double))


class Options(Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        *fields(c_int32, "algorithm adjust_lr"),
        *fields(c_double, "lr weight_decay epsilon mu beta1 beta2 muon_beta2 fraction"),
        ("rank_multiple_of", c_int64),
        *fields(c_bool, "nesterov cautious_wd flatten"),
        *fields(c_int64, "num_heads split_sizes split_count"),
        ("newton_schulz", POINTER(Iteration)),
    )


class Parameter(Structure):
    """The start of an orthic_parameter: struct_size tells the library where it ends."""

    _fields_ = (
        ("struct_size", c_size_t),
        ("options", POINTER(Options)),
        *fields(View, "weight grad"),
        ("seed", c_uint64),
        *fields(View, "momentum variance q"),
        ("step", c_int64),
    )


class SegmentOptions(Structure):
    _fields_ = (("struct_size", c_size_t), ("strategy", c_int32), ("allow_16_bit", c_int64))


def view(tensor: torch.Tensor) -> View:
    dtype = (torch.float32, torch.bfloat16, torch.float16).index(tensor.dtype)
    return View(tensor.data_ptr(), dtype, 0, 0, tensor.dim(), (*tensor.shape,), tensor.stride())


def five_step_iteration() -> Iteration:
    return Iteration(sizeof(Iteration), FIVE_STEP_TABLE, 0, 1e-8)


@cache
def library_and_context() -> tuple[CDLL, c_void_p]:
    library = CDLL(str(BUILD / ("liborthic.dylib" if sys.platform == "darwin" else "liborthic.so")))
    context, error = c_void_p(), Error()
    if library.orthic_context_create(None, byref(context), byref(error)) != 0:
        sys.exit(error.message.decode())
    return library, context


def bound(name: str, *arguments: object) -> Callable[[], None]:
    """The function with its context, its error, and pointers to the structs among `arguments`."""
    library, context = library_and_context()
    function, error = getattr(library, name), Error()
    passed = [byref(item) if isinstance(item, Structure) else item for item in (*arguments, error)]

    def call() -> None:
        if function(context, *passed) != 0:
            sys.exit(error.message.decode())

    return call


def native_call(name: str, *arguments: object) -> Call:
    """As `bound`, for a function of views and pointers that is timed from C."""
    library, context = library_and_context()
    passed = (view(item) if isinstance(item, torch.Tensor) else item for item in arguments)
    return Call(getattr(library, name), context, *passed, Error())


class Optimizer:
    """Updates copies of `weights` from their gradients. Dion starts from `bases`."""

    def __init__(
        self,
        name: str,
        weights: Sequence[torch.Tensor],
        lr: float,
        fraction: float,
        bases: Sequence[torch.Tensor],
    ) -> None:
        options = Options(
            sizeof(Options),
            ALGORITHMS.index(name),
            0,
            lr,
            0.01,
            1e-8,
            0.95,
            0.9,
            0.95,
            0.95,
            fraction,
            1,
        )
        options.num_heads, options.newton_schulz = 1, pointer(five_step_iteration())
        self.weights = [weight.detach().clone() for weight in weights]
        self.state = []
        parameters = (Parameter * len(weights))()
        for i, weight in enumerate(self.weights):
            variance = torch.zeros_like(weight if name == "adamw" else weight[:, :1]).contiguous()
            self.state.append(
                (torch.zeros_like(weight), variance, bases[i].clone() if bases else variance)
            )
            parameters[i] = Parameter(
                sizeof(Parameter),
                pointer(options),
                view(weight),
                view(weights[i].grad),
                i,
                *map(view, self.state[i]),
            )
        self.step = bound(
            "orthic_optimizer_step", parameters, c_int64(len(weights)), c_double(0), None
        )
        norm = torch.stack([weight.grad.norm() for weight in weights]).norm().item()
        self.step_with_norm = bound(
            "orthic_optimizer_step_with_norm",
            *(parameters, c_int64(len(weights)), c_double(0), c_double(norm)),
        )
