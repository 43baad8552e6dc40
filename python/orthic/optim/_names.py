"""dion's optimizers and PyTorch's Muon name the same things differently. These hints say how."""

import inspect
import warnings
from collections.abc import Callable, Iterable, Mapping
from functools import wraps
from typing import ParamSpec

Arguments = ParamSpec("Arguments")

_TORCHS = "orthic.optim.Muon, which has the arguments of torch.optim.Muon"
_DIONS = "orthic.Muon, which has the arguments of dion's Muon"
FOR_DION = {
    "momentum": f"use mu (in Dion2, ef_decay), or {_TORCHS}",
    "use_muon": f'mark an AdamW group with algorithm="adamw", or use {_TORCHS}',
    "adjust_lr_fn": f"use adjust_lr, or {_TORCHS}",
    "eps": f"use epsilon, or {_TORCHS}",
    "ns_steps": f"use {_TORCHS}",
    "ns_coefficients": f"use {_TORCHS}",
}
FOR_TORCH = {
    "mu": f"use momentum, or {_DIONS}",
    "adjust_lr": f"use adjust_lr_fn, or {_DIONS}",
    "epsilon": f"use eps, or {_DIONS}",
    "beta1": "give the AdamW group betas",
    "beta2": "give the AdamW group betas",
}
ARGUMENTS_FOR_TORCH = FOR_TORCH | {
    "betas": "it is a key of a group with use_muon=False",
    "use_muon": 'it is a key of a group, as in {"params": ..., "use_muon": False}',
    "distributed_mesh": "sharded weights need none",
}


def with_hints(
    hints: Mapping[str, str],
) -> Callable[[Callable[Arguments, None]], Callable[Arguments, None]]:
    """For a constructor, whose error then says what to write."""

    def decorate(constructor: Callable[Arguments, None]) -> Callable[Arguments, None]:
        foreign = hints.keys() - inspect.signature(constructor).parameters.keys()

        @wraps(constructor)
        def checked(*arguments: Arguments.args, **keys: Arguments.kwargs) -> None:
            for key in filter(foreign.__contains__, keys):
                name = type(arguments[0]).__name__
                raise TypeError(f"{name} has no argument {key!r}; {hints[key]}")
            constructor(*arguments, **keys)

        return checked

    return decorate


def warn_of_keys(name: str, keys: Iterable[str], hints: Mapping[str, str]) -> None:
    for key in filter(hints.__contains__, keys):
        warnings.warn(f"{name} ignores the group key {key!r}; {hints[key]}", stacklevel=3)
