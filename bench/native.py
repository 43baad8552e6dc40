"""Times C functions from a loop in C, where Python's microseconds would count."""

import os
import subprocess
import sys
import tempfile
from ctypes import CDLL, Array, Structure, addressof, c_double, c_void_p, cast
from functools import cache
from pathlib import Path
from typing import Any

import torch

ROUND_SECONDS = 0.02


@cache
def helpers() -> CDLL:
    with tempfile.TemporaryDirectory() as folder:
        built, source = Path(folder, "native.so"), Path(__file__).with_suffix(".c")
        compiler = os.environ.get("CC", "cc")
        subprocess.run(
            [compiler, "-O2", "-fopenmp", "-shared", "-fPIC", source, "-o", built], check=True
        )
        library = CDLL(str(built))
    library.seconds_per_call.restype = c_double
    return library


def word_of(argument: Any) -> Any:
    if isinstance(argument, torch.Tensor):
        return argument.data_ptr()
    return addressof(argument) if isinstance(argument, Structure | Array) else argument


class Call:
    """A function with its arguments. Tensors, structs and arrays are passed by address."""

    def __init__(self, function: Any, *arguments: Any) -> None:
        self.function, self.arguments = function, arguments
        self.words = (c_void_p * 9)(*map(word_of, arguments))

    def microseconds(self, least_seconds: float = ROUND_SECONDS) -> float:
        address = cast(self.function, c_void_p)
        seconds = helpers().seconds_per_call(address, self.words, c_double(least_seconds))
        if seconds < 0:
            sys.exit(f"{self.function.__name__} failed")
        return float(1e6 * seconds)

    def __call__(self) -> None:
        self.microseconds(0)


def copies(to: torch.Tensor, source: torch.Tensor) -> list[Call]:
    """memcpy on one thread, and on all."""
    return [
        Call(helpers().copy_on_threads, to, source, source.nbytes, threads)
        for threads in (1, torch.get_num_threads())
    ]
