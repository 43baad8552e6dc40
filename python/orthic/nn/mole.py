"""fairchem's mixture of linear experts: each system's rows use their own blend of the experts."""

import math
import warnings
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from ..segments import as_lengths, segment_mm

Model = TypeVar("Model", bound=nn.Module)


@dataclass
class MOLEGlobals:
    """Many layers share one, and read it at each call."""

    expert_mixing_coefficients: Tensor  # [systems, experts]
    mole_sizes: Tensor  # [systems]: their rows
    ac_start_idx: int = 0  # where the input starts among all rows, if it is a chunk


def _rows_in_chunk(sizes: Tensor, start: int, count: int) -> Tensor:
    if not torch.compiler.is_compiling():  # there segment_mm finds what is wrong
        known = sizes.tolist()
        if start < 0 or sum(known) < start + count or min(known, default=-1) < 0:
            raise ValueError(
                f"mole_sizes has {len(known)} sizes that sum to {sum(known)}, but none may be "
                f"negative, and they must cover the input's {count} rows from ac_start_idx {start}"
            )
        if start == 0 and sum(known) == count:
            return sizes
    ends = sizes.cumsum(0) - start
    return ends.clamp(0, count) - (ends - sizes).clamp(0, count)


class MOLE(nn.Module):
    """Takes the place of fairchem's MOLE and MOLEDGL. The globals may be fairchem's too."""

    def __init__(
        self,
        num_experts: int,
        in_features: int,
        out_features: int,
        global_mole_tensors: Any,
        bias: bool,
    ) -> None:
        super().__init__()
        self.num_experts, self.global_mole_tensors = num_experts, global_mole_tensors
        self.in_features, self.out_features = in_features, out_features

        def drawn(*shape: int) -> nn.Parameter:
            return nn.Parameter((2 * torch.rand(shape) - 1) * math.sqrt(1 / in_features))

        self.weights = drawn(num_experts, out_features, in_features)
        self.bias = drawn(out_features) if bias else None

    def _blends(self) -> Tensor:
        """[systems, outputs, inputs], in the weights' dtype."""
        coefficients = self.global_mole_tensors.expert_mixing_coefficients
        shape = getattr(coefficients, "shape", None)
        if shape is None or len(shape) != 2 or shape[1] != self.num_experts:
            raise ValueError(
                f"expert_mixing_coefficients has shape {shape}; "
                f"it must be [systems, {self.num_experts}]"
            )
        with torch.autocast(self.weights.device.type, enabled=False):
            experts = self.weights.flatten(1)[None]
            blends = segment_mm(coefficients.to(experts.dtype), experts, [shape[0]])
        return blends.unflatten(1, self.weights.shape[1:])

    def merged_linear_layer(self) -> nn.Linear:
        """A copy that computes what this layer does for the first system."""
        merged = nn.Linear(
            self.in_features,
            self.out_features,
            self.bias is not None,
            self.weights.device,
            self.weights.dtype,
        )
        with torch.no_grad():
            merged.weight.copy_(self._blends()[0])
            if self.bias is not None:
                merged.bias.copy_(self.bias)
        return merged

    def forward(self, x: Tensor, use_grouped_gemm: bool | None = None) -> Tensor:
        """x is [rows, ..., inputs], and mole_sizes counts along its first axis."""
        if x.dim() < 2 or x.shape[-1] != self.in_features:
            raise ValueError(
                f"x has shape {list(x.shape)}; it must be [rows, ..., {self.in_features}]"
            )
        shared = self.global_mole_tensors
        rows = _rows_in_chunk(as_lengths(shared.mole_sizes), shared.ac_start_idx, x.shape[0])
        blends = self._blends()
        if blends.shape[0] != rows.shape[0]:
            raise ValueError(
                f"mole_sizes is for {rows.shape[0]} systems, "
                f"but expert_mixing_coefficients for {blends.shape[0]}"
            )
        lengths = rows * math.prod(x.shape[1:-1])
        y = segment_mm(x.flatten(0, -2), blends.mT, lengths, use_grouped_gemm, bias=self.bias)
        return y.unflatten(0, x.shape[:-1])

    def extra_repr(self) -> str:
        return f"{self.num_experts} experts, {self.in_features} to {self.out_features}"


MOLEDGL = MOLE


def _new_swapped(original: type) -> nn.Module:
    return object.__new__(_swapped_class(original))


@cache
def _swapped_class(original: type) -> type[MOLE]:
    """It inherits from fairchem's class too, since its models find their layers by class."""

    def pickled(module: MOLE, protocol: int) -> tuple[Any, ...]:
        return _new_swapped, (original,), module.__getstate__()

    return type("MOLE", (MOLE, original), {"__reduce_ex__": pickled, "__module__": __name__})


def swap_mole(model: Model) -> Model:
    """Turns each of fairchem's MOLE and MOLEDGL layers into ours, in place, on the same weights."""
    for module in model.modules():
        is_named_so = type(module).__name__ in ("MOLE", "MOLEDGL")
        if is_named_so and hasattr(module, "global_mole_tensors") and not isinstance(module, MOLE):
            original: type = type(module)
            module.__class__ = _swapped_class(original)
    if not any(isinstance(module, MOLE) for module in model.modules()):
        warnings.warn("swap_mole swapped nothing: the model has no MOLE or MOLEDGL", stacklevel=2)
    return model
