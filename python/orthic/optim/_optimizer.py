"""What all the optimizers share: state, checkpoints and the step."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, ClassVar

import torch

from .._iteration import FIVE_STEP, POLAR_EXPRESS, Iteration
from ._capture import check_capture
from ._meshes import Meshes, is_dtensor, local, placed_like, shape_of, whole_of
from ._names import warn_of_keys
from ._options import Options
from ._phases import Shared
from ._sharing import Sharing, sharing_of
from ._signals import handlers_deferred
from ._state import check_weight, fresh_state, is_transposed, loaded_state
from ._step import Step
from ._update import Update, layout_of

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
    power_iters: int = 1
    allow_16_bit: bool = False

    def __post_init__(self) -> None:
        if self.newton_schulz_func is not None and not callable(self.newton_schulz_func):
            raise TypeError(
                f"newton_schulz_func is {self.newton_schulz_func!r}; it must be callable"
            )

    @property
    def iteration(self) -> Iteration:
        is_polar = self.use_polar_express or self.use_gram_newton_schulz
        return Iteration(
            POLAR_EXPRESS if is_polar else FIVE_STEP, allows_bfloat16=self.allow_16_bit
        )


def weights_of(optimizer: torch.optim.Optimizer) -> list[torch.Tensor]:
    return [weight for group in optimizer.param_groups for weight in group["params"]]


def unscale(optimizer: torch.optim.Optimizer) -> None:
    """Divides by the factor that GradScaler has left in `grad_scale`, if it has."""
    if (scale := getattr(optimizer, "grad_scale", None)) is not None:
        for weight in set(weights_of(optimizer)):
            if weight.grad is not None:
                local(weight.grad).div_(scale)


def _as_norm(value: Any) -> torch.Tensor:
    if isinstance(value, Real):
        value = torch.tensor(value, dtype=torch.float64, device="cpu")
    if not isinstance(value, torch.Tensor) or value.numel() != 1:
        raise TypeError(f"grad_norm is {value!r}; it must be one number")
    norm = whole_of(value).reshape(())
    if norm.is_cpu and norm.item() < 0:  # on a device, looking would make the step wait
        raise ValueError(f"grad_norm is {norm.item()}; a norm is at least 0")
    return norm


class Optimizer(torch.optim.Optimizer):
    """A subclass maps its group keys and its state keys to the core's options and tensors."""

    _HINTS: ClassVar[Mapping[str, str]] = {}  # for group keys that belong to other optimizers
    _IS_LAZY: ClassVar[bool] = False  # state is made at a weight's first update, as in PyTorch
    _has_stepped_idly = False

    def __init__(self, params: Params, defaults: Group, setup: Setup) -> None:
        self._setup = setup
        layout_of(self._options(defaults), (1, 1))  # checks the values
        super().__init__(params, defaults)

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_setup": self._setup}

    @property
    def _step_supports_amp_scaling(self) -> bool:
        """Makes GradScaler call `step` on all replicas, though only some may have overflowed.

        It then leaves the unscaling to `step`.
        """
        return self._setup.meshes.averages_gradients

    def _options(self, group: Group) -> Options:
        raise NotImplementedError

    def _state_keys(self, options: Options) -> Mapping[str, str]:
        """The keys that differ from dion's, by dion's."""
        return {}

    def _settle(self, group: Group) -> None:
        """Completes a new group, which has the defaults already."""

    def _sharing(self, weight: torch.Tensor, options: Options, group: Group) -> Sharing:
        scope = group.get("selection_scope", "local")
        return sharing_of(weight, options, is_transposed(group, options), scope, self._setup.meshes)

    def _check(self, weight: torch.Tensor, options: Options, group: Group) -> None:
        check_weight(weight, options)
        options = self._sharing(weight, options, group).options
        if self._IS_LAZY and not is_dtensor(weight):  # what making the state would refuse
            layout_of(options, shape_of(weight, is_transposed(group, options)))

    def _fresh_state(self, weight: torch.Tensor, group: Group, index: int) -> dict[str, Any]:
        options, setup = self._options(group), self._setup
        self._check(weight, options, group)
        transposed, keys = is_transposed(group, options), self._state_keys(options)
        state = fresh_state(weight, options, transposed, setup.dtypes, setup.meshes, index)
        return {keys.get(key, key): value for key, value in state.items()}

    def add_param_group(self, param_group: Group) -> None:
        first_index = len(weights_of(self))
        super().add_param_group(param_group)
        group = self.param_groups.pop()  # it returns once it has passed the checks
        warn_of_keys(type(self).__name__, group, self._HINTS)
        self._settle(group)
        options, states = self._options(group), {}
        for index, weight in enumerate(group["params"], first_index):
            if self._IS_LAZY:
                self._check(weight, options, group)
            else:
                states[weight] = self._fresh_state(weight, group, index)
        self.state.update(states)
        self.param_groups.append(group)

    def _loaded_group(self, own: Group, saved: Group) -> Group:
        warn_of_keys(type(self).__name__, saved.keys() - own.keys(), self._HINTS)
        self._options(own | saved)
        return own | saved

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """PyTorch would cast the state to the weights' dtypes, so it gets only the groups."""
        states: dict[torch.Tensor, dict[str, Any]] = {}
        rates = [group["lr"] for group in self.param_groups]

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
            groups = list(map(self._loaded_group, self.param_groups, saved["param_groups"]))
            places = [(group, key) for group in groups for key in group["params"]]
            for index, (weight, (group, key)) in enumerate(
                zip(weights_of(self), places, strict=True)
            ):
                found = saved["state"].get(key, {})
                if found or not self._IS_LAZY:
                    fresh = self._fresh_state(weight, group, index)
                    states[weight] = loaded_state(fresh, found, group)
            return {"state": {}, "param_groups": groups}

        def put_state(_: object) -> None:
            self.state.update(states)
            for group, rate in zip(self.param_groups, rates, strict=True):
                # A captured graph reads the existing tensor, so fill that, unless it is shared by
                # groups whose loaded rates differ.
                if isinstance(rate, torch.Tensor) and all(
                    float(other["lr"]) == float(group["lr"])
                    for other, its_rate in zip(self.param_groups, rates, strict=True)
                    if its_rate is rate
                ):
                    group["lr"] = rate.fill_(float(group["lr"]))

        with (
            self.register_load_state_dict_pre_hook(take_state),
            self.register_load_state_dict_post_hook(put_state, prepend=True),
        ):
            super().load_state_dict(state_dict)

    def _update(self, weight: torch.Tensor, group: Group, index: int, sharing: Sharing) -> Update:
        grad, state, keys = weight.grad, self.state[weight], self._state_keys(sharing.options)
        if grad.layout != torch.strided:
            raise TypeError(f"a gradient is {grad.layout}; it must be dense")
        if not state:
            state |= self._fresh_state(weight, group, index)
        tensors = [
            weight,
            grad,
            state[keys.get("momentum", "momentum")],
            state.get(keys.get("variance", "variance"), state.get("variance_neuron")),
            state.get("Q"),
            state.get(keys.get("step_dev", "step_dev")),
        ]
        if is_dtensor(weight):
            tensors[1] = placed_like(grad, weight)
            tensors = list(map(local, tensors))
        if is_transposed(group, sharing.options):
            tensors[:3] = (tensor.mT for tensor in tensors[:3])
        if weight.element_size() == 2:  # stochastic rounding needs a count that checkpoints keep
            group.setdefault("step", 0)
        weight, grad, momentum, variance, q, steps = tensors
        return Update(
            sharing.options,
            weight,
            grad,
            momentum,
            variance,
            q,
            steps,
            group.get("step", 0),
            index + 1,
            sharing.shard,
        )

    def _shared_updates(self) -> Iterator[Shared]:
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

    def _count_step(self) -> None:
        changed = [weight for weight in weights_of(self) if weight.grad is not None]
        torch.autograd.graph.increment_version(changed)
        for group in self.param_groups:
            if "step" in group:
                group["step"] += 1

    @torch.compiler.disable
    def _step(self, grad_norm: torch.Tensor | None) -> None:
        name, weights = type(self).__name__, weights_of(self)
        check_capture(self.param_groups, self.state)
        shared = list(self._shared_updates())
        if not shared and not self._has_stepped_idly:
            self._has_stepped_idly = True
            warnings.warn(
                f"{name} has nothing to update, since no parameter has a gradient; call backward() "
                "first, and check that the optimizer holds the parameters that the model uses",
                stacklevel=2,
            )
        step = Step(self._setup, weights)
        try:
            with handlers_deferred():
                unscale(self)
                step.run(shared, grad_norm)
                self._count_step()
        except FloatingPointError as error:
            warnings.warn(f"{name} skipped a step: {error}", RuntimeWarning, stacklevel=2)
        if step.failure:
            raise step.failure

    @torch.no_grad()
    def step(
        self,
        closure: Callable[[], Any] | None = None,
        *,
        grad_norm: float | torch.Tensor | None = None,
    ) -> Any:
        """If a gradient has a NaN or an infinity, no rank changes anything; the C core warns.

        `grad_norm` is a norm over all of the gradients, such as clip_grad_norm_ returns. If it is
        not finite the step is skipped. A step on one CPU process then does not check them again.
        """
        if closure and grad_norm is not None:
            raise ValueError("grad_norm is given, but the closure would compute new gradients")
        norm = None if grad_norm is None else _as_norm(grad_norm)
        with torch.enable_grad():
            loss = closure() if closure else None
        self._step(norm)
        return loss


def split_betas(betas: object) -> dict[str, float]:
    if (
        not isinstance(betas, Sequence)
        or len(betas) != 2
        or not all(isinstance(beta, Real | torch.Tensor) and float(beta) >= 0 for beta in betas)
    ):
        raise ValueError(f"betas is {betas!r}; it must be two numbers, each at least 0")
    return {"beta1": betas[0], "beta2": betas[1]}
