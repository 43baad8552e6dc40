"""What all the optimizers share."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from . import _expression, _iteration, _native
from ._native import Update
from ._options import ELEMENTWISE, FIVE_STEP, POLAR_EXPRESS, Options, check_choice, options_of
from ._state import fresh_state, is_transposed, loaded_state

Params = Iterable[torch.Tensor] | Iterable[dict[str, Any]] | Iterable[tuple[str, torch.Tensor]]
Group = dict[str, Any]


@dataclass(frozen=True)
class Setup:
    """What belongs to an optimizer, and not to its groups."""

    use_polar_express: bool = True
    use_gram_newton_schulz: bool = False
    newton_schulz_func: Callable[..., torch.Tensor] | None = None
    dtypes: Mapping[str, torch.dtype | None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.newton_schulz_func is not None and not callable(self.newton_schulz_func):
            raise TypeError(
                f"newton_schulz_func is {self.newton_schulz_func!r}; it must be callable"
            )

    @property
    def table(self) -> int:
        return POLAR_EXPRESS if self.use_polar_express or self.use_gram_newton_schulz else FIVE_STEP

    def orthogonalize(self, matrices: torch.Tensor, epsilon: float) -> torch.Tensor:
        if self.newton_schulz_func:
            return self.newton_schulz_func(matrices, epsilon=epsilon)
        return _iteration.newton_schulz(matrices, self.table, epsilon, self.use_gram_newton_schulz)


def split_betas(betas: object) -> dict[str, float]:
    if not isinstance(betas, Sequence) or len(betas) != 2 or not all(beta >= 0 for beta in betas):
        raise ValueError(f"betas is {betas!r}; it must be two numbers, each at least 0")
    return {"beta1": betas[0], "beta2": betas[1]}


def refuse_meshes(**meshes: object) -> None:
    for name, mesh in meshes.items():
        if type(mesh).__name__ in ("DeviceMesh", "ProcessGroup"):
            raise NotImplementedError(
                f"{name} is not supported; leave it out, and let DDP average the gradients"
            )
        if mesh is not None:
            raise TypeError(f"{name} is a {type(mesh).__name__}; it must be None")


class Optimizer(torch.optim.Optimizer):
    def __init__(
        self, params: Params, algorithm: str, betas: Sequence[float], setup: Setup, **defaults: Any
    ) -> None:
        self._setup = setup
        defaults |= {"algorithm": algorithm, "step": 0, **split_betas(betas)}
        _native.layout_of(options_of(defaults, setup.table), (1, 1))
        super().__init__(params, defaults)

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_setup": self._setup}

    def _options(self, group: Group) -> Options:
        check_choice("algorithm", group["algorithm"], (self.defaults["algorithm"], *ELEMENTWISE))
        check_choice("selection_scope", group.get("selection_scope", "local"), ("local", "global"))
        return options_of(group, self._setup.table)

    def _fresh_states(self, group: Group, first_index: int) -> list[dict[str, torch.Tensor]]:
        options, transposed = self._options(group), is_transposed(group)
        return [
            fresh_state(weight, options, transposed, self._setup.dtypes, index)
            for index, weight in enumerate(group["params"], first_index)
        ]

    def add_param_group(self, param_group: Group) -> None:
        first_index = sum(len(group["params"]) for group in self.param_groups)
        super().add_param_group(param_group)
        group = self.param_groups.pop()  # it returns once it has passed the checks
        if "betas" in group:
            warnings.warn(
                "a group's betas are honoured here, while dion ignores them", stacklevel=2
            )
            group |= split_betas(group.pop("betas"))
        self.state.update(zip(group["params"], self._fresh_states(group, first_index), strict=True))
        self.param_groups.append(group)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """PyTorch would cast the state to the weights' dtypes, so it gets only the groups."""
        states: dict[torch.Tensor, dict[str, Any]] = {}

        def take_state(_: object, saved: dict[str, Any]) -> dict[str, Any]:
            sizes = [
                [len(group["params"]) for group in groups]
                for groups in (saved["param_groups"], self.param_groups)
            ]
            if sizes[0] != sizes[1]:
                raise ValueError(
                    f"the saved groups have {sizes[0]} parameters, "
                    f"but this optimizer's have {sizes[1]}"
                )
            groups = [
                own | theirs
                for own, theirs in zip(self.param_groups, saved["param_groups"], strict=True)
            ]
            for own, group in zip(self.param_groups, groups, strict=True):
                fresh = self._fresh_states(group | {"params": own["params"]}, len(states))
                for weight, key, state in zip(own["params"], group["params"], fresh, strict=True):
                    states[weight] = loaded_state(state, saved["state"].get(key, {}), group)
            return {"state": {}, "param_groups": groups}

        with (
            self.register_load_state_dict_pre_hook(take_state),
            self.register_load_state_dict_post_hook(
                lambda _: self.state.update(states), prepend=True
            ),
        ):
            super().load_state_dict(state_dict)

    def _updates(self) -> Iterator[Update]:
        index = 0
        for group in self.param_groups:
            options, transposed = self._options(group), is_transposed(group)
            for weight in group["params"]:
                index += 1
                if weight.grad is None:
                    continue
                if weight.grad.layout != torch.strided:
                    raise TypeError(f"a gradient is {weight.grad.layout}; it must be dense")
                state = self.state[weight]
                if not state:
                    state |= fresh_state(weight, options, transposed, self._setup.dtypes, index - 1)
                tensors = weight, weight.grad, state["momentum"]
                weight_view, grad, momentum = (
                    (tensor.mT for tensor in tensors) if transposed else tensors
                )
                variance = state.get("variance", state.get("variance_neuron"))
                yield Update(
                    options,
                    weight_view,
                    grad,
                    momentum,
                    variance,
                    state.get("Q"),
                    state.get("step_dev"),
                    group["step"],
                    index,
                )

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """If a gradient has a NaN or an infinity, nothing changes; the C core also warns."""
        with torch.enable_grad():
            loss = closure() if closure else None
        updates, setup = list(self._updates()), self._setup
        try:
            if all(_native.handles(update.weight) for update in updates):
                _native.step(updates, setup.orthogonalize if setup.newton_schulz_func else None)
            else:
                _expression.step(updates, setup.orthogonalize)
        except FloatingPointError as error:
            warnings.warn(
                f"{type(self).__name__} skipped a step: {error}", RuntimeWarning, stacklevel=2
            )
            return loss
        for group in self.param_groups:
            group["step"] += 1
        return loss
