"""What all the optimizers share."""

import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch

from . import _native, _phases
from ._expression import Expression
from ._meshes import Meshes, is_dtensor, local, mesh_dims, placed_like
from ._options import ELEMENTWISE, FIVE_STEP, POLAR_EXPRESS, Options, check_choice, options_of
from ._peers import Peers
from ._sharing import Sharing, sharing_of
from ._state import fresh_state, is_transposed, loaded_state
from ._update import Engine, Update, layout_of

Params = Iterable[torch.Tensor] | Iterable[dict[str, Any]] | Iterable[tuple[str, torch.Tensor]]
Group = dict[str, Any]


@dataclass(frozen=True)
class Setup:
    """What belongs to an optimizer, and not to its groups."""

    meshes: Meshes
    use_polar_express: bool = True
    use_gram_newton_schulz: bool = False
    newton_schulz_func: Callable[..., torch.Tensor] | None = None
    use_cublas: bool = False
    dtypes: Mapping[str, torch.dtype | None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.newton_schulz_func is not None and not callable(self.newton_schulz_func):
            raise TypeError(
                f"newton_schulz_func is {self.newton_schulz_func!r}; it must be callable"
            )

    @property
    def table(self) -> int:
        return POLAR_EXPRESS if self.use_polar_express or self.use_gram_newton_schulz else FIVE_STEP


def _call_on_each(
    function: Callable[..., torch.Tensor], matrices: Sequence[tuple[torch.Tensor, Options]]
) -> None:
    for matrix, options in matrices:
        result = function(matrix, epsilon=options.epsilon)
        if getattr(result, "shape", None) != matrix.shape:
            raise ValueError(
                f"newton_schulz_func got shape {list(matrix.shape)}, "
                f"but returned {getattr(result, 'shape', type(result))}"
            )
        matrix.copy_(result)


def split_betas(betas: object) -> dict[str, float]:
    if not isinstance(betas, Sequence) or len(betas) != 2 or not all(beta >= 0 for beta in betas):
        raise ValueError(f"betas is {betas!r}; it must be two numbers, each at least 0")
    return {"beta1": betas[0], "beta2": betas[1]}


class Optimizer(torch.optim.Optimizer):
    def __init__(
        self, params: Params, algorithm: str, betas: Sequence[float], setup: Setup, **defaults: Any
    ) -> None:
        self._setup = setup
        defaults |= {"algorithm": algorithm, "step": 0, **split_betas(betas)}
        layout_of(options_of(defaults, setup.table), (1, 1))
        super().__init__(params, defaults)

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_setup": self._setup}

    @property
    def _step_supports_amp_scaling(self) -> bool:
        """Makes GradScaler call `step` on all replicas, though only some may have overflowed.

        It then leaves the unscaling to `step`, with the factor in `grad_scale`.
        """
        return self._setup.meshes.averages_gradients

    def _options(self, group: Group) -> Options:
        check_choice("algorithm", group["algorithm"], (self.defaults["algorithm"], *ELEMENTWISE))
        check_choice("selection_scope", group.get("selection_scope", "local"), ("local", "global"))
        return options_of(group, self._setup.table)

    def _sharing(self, weight: torch.Tensor, options: Options, group: Group) -> Sharing:
        scope = group.get("selection_scope", "local")
        return sharing_of(weight, options, is_transposed(group), scope, self._setup.meshes)

    def _fresh_state(self, weight: torch.Tensor, group: Group, index: int) -> dict[str, Any]:
        options, setup = self._options(group), self._setup
        state = fresh_state(
            weight, options, is_transposed(group), setup.dtypes, setup.meshes, index
        )
        self._sharing(weight, options, group)  # refuses a layout before the first step
        return state

    def _fresh_states(self, group: Group, first_index: int) -> list[dict[str, torch.Tensor]]:
        self._options(group)  # an empty group is checked too
        return [
            self._fresh_state(weight, group, index)
            for index, weight in enumerate(group["params"], first_index)
        ]

    def add_param_group(self, param_group: Group) -> None:
        first_index = sum(len(group["params"]) for group in self.param_groups)
        super().add_param_group(param_group)
        group = self.param_groups.pop()  # it returns once it has passed the checks
        if isinstance(group["lr"], torch.Tensor) and group["lr"] is self.defaults["lr"]:
            group["lr"] = group["lr"].clone()  # schedulers change it in place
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

    def _update(self, weight: torch.Tensor, group: Group, index: int, sharing: Sharing) -> Update:
        grad, state = weight.grad, self.state[weight]
        if grad.layout != torch.strided:
            raise TypeError(f"a gradient is {grad.layout}; it must be dense")
        if not state:
            state |= self._fresh_state(weight, group, index)
        variance = state.get("variance", state.get("variance_neuron"))
        tensors = [weight, grad, state["momentum"], variance, state.get("Q"), state.get("step_dev")]
        if is_dtensor(weight):
            tensors[1] = placed_like(grad, weight)
            tensors = list(map(local, tensors))
        if is_transposed(group):
            tensors[:3] = (tensor.mT for tensor in tensors[:3])
        weight, grad, momentum, variance, q, steps = tensors
        return Update(
            sharing.options,
            weight,
            grad,
            momentum,
            variance,
            q,
            steps,
            group["step"],
            index + 1,
            sharing.shard,
        )

    def _shared_updates(self) -> Iterator[_phases.Shared]:
        index = 0
        for group in self.param_groups:
            options, sharings = self._options(group), {}
            for weight in group["params"]:
                if weight.grad is not None:
                    kind = weight.shape
                    if is_dtensor(weight):
                        kind = kind, weight.device_mesh, weight.placements
                    if kind not in sharings:
                        sharings[kind] = self._sharing(weight, options, group)
                    yield self._update(weight, group, index, sharings[kind]), sharings[kind]
                index += 1

    def _everyone(self, weights: Sequence[torch.Tensor]) -> list[Peers]:
        """The groups through which a message reaches all ranks that step together."""
        one_per_mesh = {w.device_mesh: w for w in weights if is_dtensor(w)}
        dims = self._setup.meshes.all + [d for w in one_per_mesh.values() for d in mesh_dims(w)]
        return list({tuple(d.peers.members): d.peers for d in dims if d.peers.size > 1}.values())

    def _apply(self, shared: Sequence[_phases.Shared], weights: Sequence[torch.Tensor]) -> None:
        setup, everyone = self._setup, self._everyone(weights)
        updates, own_function = [update for update, _ in shared], setup.newton_schulz_func
        is_native = all(_native.handles(update.weight) for update in updates)
        if is_native and not everyone and not own_function:
            _native.step(updates)
            return
        engine: Engine = (
            _native.Core()
            if is_native
            else Expression(setup.use_gram_newton_schulz, setup.use_cublas)
        )
        finite = engine.all_finite(updates) if updates else local(weights[0]).new_ones(()).bool()
        _phases.step(
            engine,
            shared,
            _phases.agree(finite, updates, everyone) if everyone else finite,
            partial(_call_on_each, own_function) if own_function else engine.orthogonalize,
            ranks=math.prod(peers.size for peers in everyone),
        )

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """If a gradient has a NaN or an infinity, no rank changes anything; the C core warns."""
        with torch.enable_grad():
            loss = closure() if closure else None
        weights = [weight for group in self.param_groups for weight in group["params"]]
        if (scale := getattr(self, "grad_scale", None)) is not None:
            for grad in (weight.grad for weight in weights if weight.grad is not None):
                local(grad).div_(scale)
        try:
            if weights:
                self._apply(list(self._shared_updates()), weights)
        except FloatingPointError as error:
            warnings.warn(
                f"{type(self).__name__} skipped a step: {error}", RuntimeWarning, stacklevel=2
            )
            return loss
        torch.autograd.graph.increment_version([w for w in weights if w.grad is not None])
        for group in self.param_groups:
            group["step"] += 1
        return loss
