"""oneDNN 3's LayerNorm through its C interface. Primitives are made once, outside the timing."""

import sys
from ctypes import CDLL, POINTER, Structure, byref, c_float, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path

import torch
from native import Call

CPU, IN_ORDER, UNIMPLEMENTED = 1, 1, 3
TRAINING, INFERENCE, BACKWARD, SCALE_AND_SHIFT = 64, 96, 128, 6
DTYPES = {torch.float16: 1, torch.bfloat16: 2, torch.float32: 3}
ROLES = {"x": 1, "y": 17, "mean": 49, "variance": 50, "weight": 51, "bias": 52}
ROLES |= {"dx": 129, "dy": 145, "dweight": 255, "dbias": 256}


class Argument(Structure):
    _fields_ = (("role", c_int), ("memory", c_void_p))


class OneDnn:
    def __init__(self, prefix: Path) -> None:
        self.library = CDLL(str(prefix / "lib/libdnnl.so.3"))
        self.library.dnnl_version.restype = POINTER(c_int * 3)
        self.version = ".".join(map(str, self.library.dnnl_version().contents))
        self.engine = self.make("engine_create", CPU, c_size_t(0))
        self.stream = self.make("stream_create", self.engine, IN_ORDER)

    def make(self, function: str, *arguments: object) -> c_void_p:
        made = c_void_p()
        status = getattr(self.library, f"dnnl_{function}")(byref(made), *arguments)
        if status == UNIMPLEMENTED:
            raise NotImplementedError(function)
        if status != 0:
            sys.exit(f"dnnl_{function} failed with status {status}")
        return made

    def layout(self, tensor: torch.Tensor) -> c_void_p:
        shape, strides = ((c_int64 * 12)(*sizes) for sizes in (tensor.shape, tensor.stride()))
        dtype = DTYPES[tensor.dtype]
        return self.make("memory_desc_create_with_strides", tensor.dim(), shape, dtype, strides)

    def bind(self, description: c_void_p, tensors: dict[str, torch.Tensor]) -> Call:
        arguments = (Argument * len(tensors))()
        for i, (role, tensor) in enumerate(tensors.items()):
            address = c_void_p(tensor.data_ptr())
            memory = self.make("memory_create", self.layout(tensor), self.engine, address)
            arguments[i] = Argument(ROLES[role], memory)
        primitive = self.make("primitive_create", description)
        return Call(
            self.library.dnnl_primitive_execute, primitive, self.stream, len(tensors), arguments
        )

    def describe_forward(self, kind: int, x: torch.Tensor, epsilon: float) -> c_void_p:
        rows = self.layout(x)
        function = "layer_normalization_forward_primitive_desc_create"
        return self.make(
            function, self.engine, kind, rows, rows, None, c_float(epsilon), SCALE_AND_SHIFT, None
        )

    def forward(self, epsilon: float, **tensors: torch.Tensor) -> Call:
        return self.bind(self.describe_forward(INFERENCE, tensors["x"], epsilon), tensors)

    def backward(self, epsilon: float, **tensors: torch.Tensor) -> Call:
        rows, hint = (
            self.layout(tensors["x"]),
            self.describe_forward(TRAINING, tensors["x"], epsilon),
        )
        function = "layer_normalization_backward_primitive_desc_create"
        layouts = rows, rows, rows, self.layout(tensors["mean"])
        return self.bind(
            self.make(
                function,
                self.engine,
                BACKWARD,
                *layouts,
                c_float(epsilon),
                SCALE_AND_SHIFT,
                hint,
                None,
            ),
            tensors,
        )
