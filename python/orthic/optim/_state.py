"""A parameter's state under dion's keys: making it, and taking it from a checkpoint."""

from collections.abc import Mapping
from typing import Any

import torch

from ._meshes import (
    Meshes,
    distribute,
    local,
    mesh_dims,
    placed_like,
    shape_of,
    sharded_axes,
    whole_of,
)
from ._options import ELEMENTWISE, Options
from ._sharing import dion_config, q_axes
from ._update import layout_of


def is_transposed(group: Mapping[str, Any], options: Options) -> bool:
    return bool(group.get("transposed")) and options.name not in ELEMENTWISE


def check_weight(weight: torch.Tensor, options: Options) -> None:
    if (
        not weight.is_floating_point()
        or weight.element_size() < 2
        or weight.layout != torch.strided
    ):
        raise TypeError(
            f"a weight is {weight.layout} of {weight.dtype}; "
            "it must be dense, with real floats of 16 bits or more"
        )
    if weight.dim() < 2 and options.name not in ELEMENTWISE:
        raise ValueError(
            f"weight has shape {list(weight.shape)}, but {options.name} needs two axes; "
            "give it to adamw, as orthic.param_groups(model) does"
        )


def first_q(rows: int, rank: int, seed: int) -> torch.Tensor:
    """From a generator of its own, so that all replicas get the same."""
    return torch.randn(rows, rank, device="cpu", generator=torch.Generator().manual_seed(seed))


def fresh_state(
    weight: torch.Tensor,
    options: Options,
    transposed: bool,
    dtypes: Mapping[str, torch.dtype | None],
    meshes: Meshes,
    seed: int,
) -> dict[str, torch.Tensor]:
    shape = shape_of(weight, transposed)
    layout = layout_of(options, shape)

    def dtype_of(key: str) -> torch.dtype:
        return dtypes.get(key) or torch.promote_types(weight.dtype, torch.float32)

    state = {"momentum": torch.zeros_like(weight, dtype=dtype_of("momentum"))}
    if options.name == "adamw":
        state["variance"] = torch.zeros_like(weight, dtype=dtype_of("variance"))
        state["step_dev"] = local(weight).new_zeros((), dtype=torch.float32)
    elif layout.variance:
        zeros = local(weight).new_zeros(layout.variance, dtype=dtype_of("variance"))
        state["variance_neuron"] = distribute(zeros, weight, sharded_axes(weight, transposed))
    if layout.q:
        config = dion_config(weight, options, transposed, meshes)
        draws = first_q(shape[0 if config.is_transposed else 1], layout.q[1], seed)
        axes = q_axes(config, len(mesh_dims(weight)))
        state["Q"] = distribute(draws.to(weight.device, dtype_of("Q")), weight, axes)
    return state


def loaded_state(
    fresh: Mapping[str, torch.Tensor], saved: Mapping[str, Any], group: Mapping[str, Any]
) -> dict[str, Any]:
    """`saved` in the dtypes and on the device of `fresh`, which supplies what is absent."""
    if saved and not (saved.keys() & fresh.keys()) - {"step"}:
        raise ValueError(
            f"the saved state has {', '.join(saved)}, but this optimizer's has {', '.join(fresh)}; "
            "orthic.optim.Muon continues from torch.optim.Muon, and each other class from dion's "
            "of its name"
        )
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
            # dion keeps several variances for a flattened row, and Orthic keeps one.
            value = whole_of(value).flatten(1).float().mean(1).reshape(tensor.shape)
        if value.shape != tensor.shape:
            raise ValueError(
                f"the saved {key} has shape {list(value.shape)}, "
                f"but this optimizer's has {list(tensor.shape)}"
            )
        local(tensor).copy_(local(placed_like(value, tensor)))
        state[key] = tensor
    return state
