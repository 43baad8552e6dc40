"""torch.optim.Muon, with its arguments, group keys and state keys."""

import numbers
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from .._checks import check_choice
from .._iteration import OWN_TABLE, Iteration
from ._meshes import Meshes
from ._names import ARGUMENTS_FOR_TORCH, FOR_TORCH, with_hints
from ._optimizer import Group, Optimizer, Params, Setup, split_betas
from ._options import ELEMENTWISE, ORIGINAL, RMS_NORM, SPECTRAL_NORM, Options, options_of
from ._sharing import Sharing

CLASSIC = (3.4445, -4.7750, 2.0315)
ADJUSTMENTS = {
    None: ORIGINAL,
    "original": ORIGINAL,
    "match_rms_adamw": RMS_NORM,
    "spectral_unclamped": SPECTRAL_NORM,
}
STATE_KEYS = {
    "muon": {"momentum": "momentum_buffer"},
    "adamw": {"momentum": "exp_avg", "variance": "exp_avg_sq", "step_dev": "step"},
    "lion": {"momentum": "exp_avg"},
}
ELEMENTWISE_DEFAULTS = {"betas": (0.9, 0.95), "eps": 1e-8}
LONGEST_KERNEL = 7  # a last axis up to this is more likely a Conv1d's than an expert's


def not_negative(group: Group, key: str) -> Any:
    """The core would refuse it too, but under dion's name."""
    value = group[key]
    if not isinstance(value, numbers.Real | torch.Tensor):
        raise TypeError(f"{key} is {value!r}; it must be a number")
    if not 0 <= float(value) < 1e38:
        raise ValueError(f"{key} is {value!r}; it must be finite and at least 0")
    return float(value)


def repeated(coefficients: Any, steps: object, least_norm: float = 0) -> Iteration:
    if not isinstance(steps, numbers.Integral) or not 0 <= int(steps) < 100:
        raise ValueError(f"ns_steps is {steps!r}; it must be a whole number from 0 to 99")
    try:
        a, b, c = map(float, coefficients)
    except (TypeError, ValueError):
        raise ValueError(f"ns_coefficients is {coefficients!r}; it must be three numbers") from None
    table = ((a, b, c),) * int(steps) or ((1.0, 0.0, 0.0),)
    return Iteration(OWN_TABLE, table, least_norm, allows_bfloat16=True)


def _algorithm_of(group: Group) -> str:
    uses_muon = group.get("use_muon", True)
    name: str = group.get("algorithm", "muon" if uses_muon else "adamw")
    check_choice("algorithm", name, STATE_KEYS)
    if "use_muon" in group and bool(uses_muon) != (name == "muon"):
        raise ValueError(f"a group has use_muon={uses_muon} and algorithm={name!r}; remove one")
    return name


class Muon(Optimizer):
    """Also takes stacks of matrices and convolutions, and AdamW groups marked `use_muon=False`."""

    _HINTS = FOR_TORCH
    _IS_LAZY = True

    @with_hints(ARGUMENTS_FOR_TORCH)
    def __init__(
        self,
        params: Params,
        lr: float | torch.Tensor = 1e-3,
        weight_decay: float = 0.1,
        momentum: float = 0.95,
        nesterov: bool = True,
        ns_coefficients: Sequence[float] = CLASSIC,
        eps: float = 1e-7,
        ns_steps: int = 5,
        adjust_lr_fn: str | None = None,
    ) -> None:
        defaults = {
            "lr": lr,
            "weight_decay": weight_decay,
            "momentum": momentum,
            "nesterov": nesterov,
            "ns_coefficients": ns_coefficients,
            "eps": eps,
            "ns_steps": ns_steps,
            "adjust_lr_fn": adjust_lr_fn,
        }
        super().__init__(params, defaults, Setup(Meshes()))

    def add_param_group(self, param_group: Group) -> None:
        if isinstance(param_group, dict) and _algorithm_of(param_group) in ELEMENTWISE:
            param_group |= ELEMENTWISE_DEFAULTS | param_group
        super().add_param_group(param_group)

    def _options(self, group: Group) -> Options:
        name, eps = _algorithm_of(group), not_negative(group, "eps")
        if name in ELEMENTWISE:
            betas = split_betas(group.get("betas"))
            return options_of(group | betas | {"algorithm": name, "epsilon": eps}, Iteration())
        check_choice("adjust_lr_fn", group["adjust_lr_fn"], ADJUSTMENTS)
        mu = not_negative(group, "momentum")
        return options_of(
            group | {"algorithm": name, "mu": mu, "epsilon": 0, "adjust_lr": None},
            repeated(group["ns_coefficients"], group["ns_steps"], eps),
        )._replace(adjust_lr=ADJUSTMENTS[group["adjust_lr_fn"]], dampening=mu)

    def _state_keys(self, options: Options) -> Mapping[str, str]:
        return STATE_KEYS[options.name]

    def _sharing(self, weight: torch.Tensor, options: Options, group: Group) -> Sharing:
        if weight.dim() > 3 and "flatten" not in group:
            options = options._replace(flatten=True)
        return super()._sharing(weight, options, group)

    def _check(self, weight: torch.Tensor, options: Options, group: Group) -> None:
        if options.name == "muon" and weight.dim() < 2:
            raise ValueError(
                f"a weight has shape {list(weight.shape)}, but Muon needs two axes; put it into a "
                "group with use_muon=False, or pass orthic.param_groups(model)"
            )
        super()._check(weight, options, group)

    def _settle(self, group: Group) -> None:
        kernels = [w for w in group["params"] if w.dim() == 3 and w.shape[2] <= LONGEST_KERNEL]
        if kernels and "flatten" not in group and _algorithm_of(group) == "muon":
            warnings.warn(
                f"a weight of shape {list(kernels[0].shape)} counts as a stack of matrices; give "
                "its group flatten=True if it is a convolution's, and else flatten=False",
                stacklevel=3,
            )
