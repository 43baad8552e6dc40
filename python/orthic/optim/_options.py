"""From a parameter group's keys to the options of the C core."""

import numbers
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch

from .._checks import check_choice
from .._iteration import Iteration

# In the order of the C core's numbers.
ALGORITHMS = ("adamw", "muon", "normuon", "dion", "dion2", "nordion2", "lion")
ADJUSTMENTS = ("spectral_norm", "rms_norm", None)
SPECTRAL_NORM, RMS_NORM, UNADJUSTED, ORIGINAL = range(4)
ELEMENTWISE = ("adamw", "lion")


class Options(NamedTuple):
    """An orthic_optimizer_options. The rate and the decay may be tensors without axes."""

    algorithm: int
    adjust_lr: int
    iteration: Iteration
    lr: float | torch.Tensor
    weight_decay: float | torch.Tensor
    epsilon: float
    mu: float
    beta1: float
    beta2: float
    muon_beta2: float
    fraction: float
    rank_multiple_of: int
    nesterov: bool
    cautious_wd: bool
    flatten: bool
    num_heads: int
    split_sizes: tuple[int, ...] | None
    dampening: float = 0

    @property
    def name(self) -> str:
        return ALGORITHMS[self.algorithm]


def _number(group: Mapping[str, Any], key: str, default: float) -> Any:
    value = group.get(key, default)
    if isinstance(value, torch.Tensor) and value.numel() == 1:
        return value.reshape(())
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{key} is {value!r}; it must be a number")
    return value


def count_of(key: str, value: object, least: int = -(2**62)) -> int:
    if (
        isinstance(value, bool)
        or not isinstance(value, numbers.Integral)
        or not least <= int(value) < 2**62
    ):
        raise ValueError(f"{key} has {value!r}; it must be a whole number, at least 1")
    return int(value)


def options_of(group: Mapping[str, Any], iteration: Iteration) -> Options:
    """Checks the types; the core checks the values."""
    name, heads, sizes = group["algorithm"], group.get("num_heads"), group.get("split_sizes")
    adjust_lr = group.get("adjust_lr", "spectral_norm")
    check_choice("adjust_lr", adjust_lr, ADJUSTMENTS)
    return Options(
        algorithm=ALGORITHMS.index(name),
        adjust_lr=ADJUSTMENTS.index(adjust_lr),
        iteration=iteration,
        lr=_number(group, "lr", 0),
        weight_decay=_number(group, "weight_decay", 0),
        epsilon=_number(group, "epsilon", 0),
        mu=_number(group, "ef_decay" if name == "dion2" else "mu", 0),
        beta1=_number(group, "beta1", 0) if name in ELEMENTWISE else 0,
        beta2=_number(group, "beta2", 0) if name in ELEMENTWISE else 0,
        muon_beta2=_number(group, "muon_beta2", 0),
        fraction=_number(group, "rank_fraction" if name == "dion" else "fraction", 1),
        rank_multiple_of=count_of("rank_multiple_of", group.get("rank_multiple_of", 1)),
        nesterov=bool(group.get("nesterov")),
        cautious_wd=bool(group.get("cautious_wd")),
        flatten=bool(group.get("flatten")),
        num_heads=1 if heads is None else count_of("num_heads", heads),
        split_sizes=None
        if sizes is None
        else tuple(count_of("split_sizes", size) for size in sizes),
    )
