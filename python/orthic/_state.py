"""A parameter's state under dion's keys: making it, and taking it from a checkpoint."""

from collections.abc import Mapping
from typing import Any

import torch

from ._native import layout_of
from ._options import ELEMENTWISE, Options


def is_transposed(group: Mapping[str, Any]) -> bool:
    return bool(group.get("transposed")) and group["algorithm"] not in ELEMENTWISE


def fresh_state(
    weight: torch.Tensor,
    options: Options,
    transposed: bool,
    dtypes: Mapping[str, torch.dtype | None],
    seed: int,
) -> dict[str, torch.Tensor]:
    if type(weight).__name__ == "DTensor":
        raise NotImplementedError("sharded weights (DTensor) are not supported; use DDP")
    if (
        not weight.is_floating_point()
        or weight.element_size() < 2
        or weight.layout != torch.strided
    ):
        raise TypeError(
            f"a weight is {weight.layout} of {weight.dtype}; "
            "it must be dense, with real floats of 16 bits or more"
        )
    if transposed and weight.dim() < 2:
        raise ValueError(f"transposed is set, but a weight has shape {list(weight.shape)}")
    layout = layout_of(options, weight.mT.shape if transposed else weight.shape)

    def dtype_of(key: str) -> torch.dtype:
        return dtypes.get(key) or torch.promote_types(weight.dtype, torch.float32)

    state = {"momentum": torch.zeros_like(weight, dtype=dtype_of("momentum"))}
    if options.name == "adamw":
        state["variance"] = torch.zeros_like(weight, dtype=dtype_of("variance"))
        state["step_dev"] = weight.new_zeros((), dtype=torch.float32)
    elif layout.variance:
        state["variance_neuron"] = weight.new_zeros(layout.variance, dtype=dtype_of("variance"))
    if layout.q:  # from a generator of its own, so that all replicas get the same
        draws = torch.randn(layout.q, device="cpu", generator=torch.Generator().manual_seed(seed))
        state["Q"] = draws.to(weight.device, dtype_of("Q"))
    return state


def loaded_state(
    fresh: Mapping[str, torch.Tensor], saved: Mapping[str, Any], group: Mapping[str, Any]
) -> dict[str, Any]:
    """`saved` in the dtypes and on the device of `fresh`, which supplies what is absent."""
    state = dict(saved)
    if "step_dev" in fresh and "step_dev" not in saved:
        state["step_dev"] = group["step"] if saved else 0
    for key, tensor in fresh.items():
        value = torch.as_tensor(state.get(key, tensor))
        if (
            key == "variance_neuron"
            and group.get("flatten")
            and value.dim() > 1
            and value.shape[0] == tensor.shape[0]
        ):
            value = (
                value.flatten(1).float().mean(1).reshape(tensor.shape)
            )  # dion keeps one per last axis
        if value.shape != tensor.shape:
            raise ValueError(
                f"the saved {key} has shape {list(value.shape)}, "
                f"but this optimizer's has {list(tensor.shape)}"
            )
        state[key] = tensor.copy_(value)
    return state
