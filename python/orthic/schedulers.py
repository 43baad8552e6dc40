"""llm-foundry's and torchtitan's schedules for PyTorch. Call `step()` after each update."""

import math
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch

from . import _core
from ._checks import check_choice

Time = int | float | str
INV_SQRT, CONSTANT, LINEAR, COSINE, WARMUP_STABLE_DECAY = range(5)
DECAY_TYPES = ("linear", "sqrt", "cosine")


class _Schedule(NamedTuple):
    """An orthic_schedule."""

    kind: int
    decay_type: int = 0
    t_warmup: float = 0
    t_max: float = 0
    t_scale: float = 0
    t_cooldown: float = 0
    alpha_i: float = 1
    alpha_f: float = 0
    alpha_f_decay: float = 0


@dataclass
class _Clock:
    """What is known of the run, to turn times into steps."""

    max_duration: Time | None = None
    batch_size: int | None = None
    sequence_length: int | None = None
    steps_per_epoch: int | None = None

    def need(self, name: str, key: str, time: Time) -> Any:
        value = getattr(self, name)
        if not value or (name != "max_duration" and value < 0):
            raise ValueError(
                f"{key} is {time!r}, which needs {name} to be above 0; pass it to the scheduler"
            )
        return value

    def steps(self, key: str, time: Time) -> float:
        match = re.fullmatch(
            r"(\d+\.?\d*(?:e[+-]?\d+)?|\.\d+) *(ba|sp|tok|ep|dur)?",
            str(time).strip().replace("_", ""),
        )
        amount, unit = (float(match[1]), match[2]) if match else (math.nan, None)
        if unit == "dur" and key == "max_duration":
            raise ValueError(f"max_duration is {time!r}; it cannot be a share of itself")
        if not (amount.is_integer() or unit == "dur"):
            raise ValueError(
                f"{key} is {time!r}; it must be a whole number of ba (steps), sp, tok or ep, "
                "or a share like 0.1dur"
            )
        if unit == "dur":
            run = self.need("max_duration", key, time)
            return math.floor(amount * self.steps("max_duration", run))
        if unit in ("sp", "tok"):
            amount /= self.need("batch_size", key, time) * (
                self.need("sequence_length", key, time) if unit == "tok" else 1
            )
        return amount * self.need("steps_per_epoch", key, time) if unit == "ep" else amount


class _Scheduler(torch.optim.lr_scheduler.LRScheduler):
    _last_lr: list[float]

    def __init__(
        self, optimizer: torch.optim.Optimizer, schedule: _Schedule, last_epoch: int
    ) -> None:
        _core.multiplier(schedule, 0)  # refuses a wrong one before the optimizer is touched
        self._schedule = schedule
        self._first_groups = optimizer.param_groups  # loading the optimizer replaces this list
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        multiplier = _core.multiplier(self._schedule, self.last_epoch)
        return [rate * multiplier for rate in self.base_lrs]

    def state_dict(self) -> dict[str, Any]:
        """Without the schedule itself, so that a run can resume with another length."""
        saved = super().state_dict()
        return {key: saved[key] for key in saved if key not in ("_schedule", "_first_groups")}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Sets the rates by the present schedule, unless another scheduler is in charge of them.

        In a SequentialLR, that shows in a position of -1, or in loaded rates that are not ours.
        """
        super().load_state_dict(state_dict)
        groups = self.optimizer.param_groups
        are_loaded = groups is not getattr(self, "_first_groups", groups)
        are_ours = all(
            math.isclose(group["lr"], rate, rel_tol=1e-6)
            for group, rate in zip(groups, self._last_lr, strict=True)
        )
        if self.last_epoch < 0 or (are_loaded and not are_ours):
            return
        self._last_lr = self.get_lr()
        for group, rate in zip(groups, self._last_lr, strict=True):
            group["lr"] = group["lr"].fill_(rate) if isinstance(group["lr"], torch.Tensor) else rate


class InverseSquareRootWithWarmup(_Scheduler):
    """A warmup, a decay like 1 / sqrt(t), and a linear cooldown that ends at `t_max`.

    `run` may give `max_duration`, `batch_size`, `sequence_length` and `steps_per_epoch`, which
    times in other units than steps need.
    """

    def __init__(
        self,
        optimizer: torch.optim.Optimizer,
        t_warmup: Time,
        t_scale: Time,
        t_cooldown: Time,
        t_max: Time = "1dur",
        alpha_f_decay: float = 0.0,
        alpha_f_cooldown: float = 0.0,
        *,
        last_epoch: int = -1,
        **run: Any,
    ) -> None:
        clock, times = (
            _Clock(**run),
            {"t_warmup": t_warmup, "t_scale": t_scale, "t_cooldown": t_cooldown},
        )
        for key, time in times.items():
            if str(time).endswith("dur"):
                raise ValueError(f'{key} is {time!r}, but it cannot be in units of "dur".')
        warmup, scale, cooldown = (clock.steps(key, time) for key, time in times.items())
        end = clock.steps("t_max", t_max)
        super().__init__(
            optimizer,
            _Schedule(
                INV_SQRT, 0, warmup, end, scale, cooldown, 1, alpha_f_cooldown, alpha_f_decay
            ),
            last_epoch,
        )
        if warmup == 0:
            warnings.warn("the schedule has no warmup, so it starts at the full rate", stacklevel=2)
        if cooldown > 0 and warmup + cooldown > end:
            warnings.warn(
                f"the cooldown will not finish: it ends at step {warmup + cooldown:g}, after t_max",
                stacklevel=2,
            )


def _after_warmup(
    kind: int, clock: _Clock, t_warmup: Time, t_max: Time, first: float, last: float
) -> _Schedule:
    end = 0 if kind == CONSTANT and clock.max_duration is None else clock.steps("t_max", t_max)
    if clock.max_duration is not None and end < clock.steps("t_max", "1dur"):
        raise ValueError(
            f"t_max is {t_max!r}; it must be at least max_duration, {clock.max_duration!r}"
        )
    return _Schedule(kind, 0, clock.steps("t_warmup", t_warmup), end, alpha_i=first, alpha_f=last)


def _constant(
    clock: _Clock,
    t_warmup: Time,
    alpha: float = 1.0,
    t_max: Time = "1dur",
    scale_warmup: bool = False,
) -> _Schedule:
    return _after_warmup(CONSTANT, clock, t_warmup, t_max, alpha, 0)


def _linear(
    clock: _Clock,
    t_warmup: Time,
    alpha_i: float = 1.0,
    alpha_f: float = 0.0,
    t_max: Time = "1dur",
    scale_warmup: bool = False,
) -> _Schedule:
    return _after_warmup(LINEAR, clock, t_warmup, t_max, alpha_i, alpha_f)


def _cosine(
    clock: _Clock,
    t_warmup: Time,
    t_max: Time = "1dur",
    alpha_f: float = 0.0,
    scale_warmup: bool = False,
) -> _Schedule:
    return _after_warmup(COSINE, clock, t_warmup, t_max, 1, alpha_f)


def _stable(
    clock: _Clock,
    warmup_steps: Time = 200,
    total_steps: Time | None = None,
    decay_ratio: float | None = None,
    decay_type: str = "linear",
    min_lr_factor: float = 0.0,
) -> _Schedule:
    check_choice("decay_type", decay_type, DECAY_TYPES)
    end = clock.steps("total_steps", "1dur" if total_steps is None else total_steps)
    warmup = min(end, clock.steps("warmup_steps", warmup_steps))
    decay = min(end - warmup, end if decay_ratio is None else round(decay_ratio * end))
    return _Schedule(
        WARMUP_STABLE_DECAY,
        DECAY_TYPES.index(decay_type),
        warmup,
        end,
        0,
        decay,
        alpha_f=min_lr_factor,
    )


_BUILDERS: dict[str, Callable[..., _Schedule]] = {
    "constant_with_warmup": _constant,
    "linear_decay_with_warmup": _linear,
    "cosine_with_warmup": _cosine,
    "warmup_stable_decay": _stable,
    "wsd": _stable,
}


def build_scheduler(
    name: str, optimizer: torch.optim.Optimizer, *, last_epoch: int = -1, **keys: Any
) -> torch.optim.lr_scheduler.LRScheduler:
    """`keys` are those of the named schedule, and of the run as in InverseSquareRootWithWarmup."""
    check_choice("name", name, ("inv_sqrt_with_warmup", *_BUILDERS))
    if name not in _BUILDERS:
        return InverseSquareRootWithWarmup(optimizer, last_epoch=last_epoch, **keys)
    clock = _Clock(**{key: keys.pop(key) for key in _Clock.__annotations__ if key in keys})
    return _Scheduler(optimizer, _BUILDERS[name](clock, **keys), last_epoch)
