"""dion's plain implementations. They differ from its fast ones in arguments, rules and state."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch

from .._checks import check_choice
from ._dion_base import DionBase
from ._meshes import Meshes, is_dtensor
from ._muon import CLASSIC, not_negative, repeated
from ._names import FOR_DION, with_hints
from ._optimizer import Group, Optimizer, Params, Setup, split_betas
from ._options import Options, count_of, options_of
from ._sharing import Sharing
from ._state import first_q
from ._update import ROWS, Shard

_STATE_KEYS = {
    "muon": {"momentum": "momentum_buffer"},
    "adamw": {"momentum": "moment1", "variance": "moment2", "step_dev": "step"},
    "lion": {"momentum": "momentum_buffer"},
}


class DionSimple(DionBase):
    """Dion at one rank for all matrices, none of which is transposed or sharded."""

    @with_hints(FOR_DION)
    def __init__(
        self,
        params: Params,
        lr: float,
        mu: float = 0.95,
        betas: Sequence[float] = (0.9, 0.95),
        weight_decay: float = 0.01,
        rank: int = 768,
        epsilon: float = 1e-8,
    ) -> None:
        self.rank, self.epsilon = count_of("rank", rank, least=1), epsilon
        arguments = {"params": params, "lr": lr, "mu": mu, "weight_decay": weight_decay}
        super().__init__("dion", arguments | {"betas": betas}, Setup(Meshes()))

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "rank": self.rank, "epsilon": self.epsilon}

    def _options(self, group: Group) -> Options:
        """A tiny rank_fraction, rounded up to a multiple of `rank`, gives exactly `rank`."""
        fixed = {"epsilon": self.epsilon, "rank_fraction": 1e-12, "rank_multiple_of": self.rank}
        return super()._options(group | fixed)

    def _sharing(self, weight: torch.Tensor, options: Options, group: Group) -> Sharing:
        if is_dtensor(weight):
            raise TypeError("DionSimple takes no DTensor; use orthic.Dion")
        return replace(super()._sharing(weight, options, group), shard=Shard(axis=ROWS))

    def _fresh_state(self, weight: torch.Tensor, group: Group, index: int) -> dict[str, Any]:
        state = super()._fresh_state(weight, group, index)
        if "Q" in state:
            columns = weight.shape[0 if group.get("transposed") else 1]
            state["Q"] = first_q(columns, state["Q"].shape[1], index).to(state["Q"])
        return state


class MuonReference(Optimizer):
    """Muon with the classic coefficients, and a momentum that is a sum."""

    _HINTS = {key: hint for key, hint in FOR_DION.items() if key not in ("momentum", "ns_steps")}  # noqa: RUF012
    _IS_LAZY = True

    @with_hints(FOR_DION)
    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        mu: float = 0.95,
        betas: Sequence[float] = (0.95, 0.95),
        weight_decay: float = 0.1,
        epsilon: float = 1e-8,
        nesterov: bool = True,
        adjust_lr: str | None = "spectral_norm",
        ns_steps: int = 5,
    ) -> None:
        defaults = {
            "lr": lr,
            "weight_decay": weight_decay,
            "momentum": mu,
            "nesterov": nesterov,
            "ns_steps": ns_steps,
            "adjust_lr": adjust_lr,
            "betas": betas,
            "epsilon": epsilon,
        }
        super().__init__(params, defaults, Setup(Meshes()))

    def _options(self, group: Group) -> Options:
        name = group.get("algorithm", "muon")
        check_choice("algorithm", name, _STATE_KEYS)
        keys = {"algorithm": name, "mu": not_negative(group, "momentum")}
        iteration = repeated(CLASSIC, group["ns_steps"])._replace(allows_bfloat16=False)
        return options_of(group | keys | split_betas(group["betas"]), iteration)

    def _state_keys(self, options: Options) -> Mapping[str, str]:
        return _STATE_KEYS[options.name]

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """dion repeats the group's algorithm in each state, even before the first step."""
        states = {
            key: {name: value for name, value in state.items() if name != "algorithm"}
            for key, state in state_dict["state"].items()
        }
        super().load_state_dict(state_dict | {"state": states})
