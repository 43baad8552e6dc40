"""What the optimizers with dion's arguments, group keys and state keys share."""

import warnings
from collections.abc import Mapping
from typing import Any

import torch

from .._checks import check_choice
from ._meshes import Meshes, read_mesh
from ._names import FOR_DION
from ._optimizer import Group, Optimizer, Setup, split_betas
from ._options import ELEMENTWISE, Options, options_of

# The arguments that are defaults of the groups.
GROUP_KEYS = (
    *("lr", "weight_decay", "epsilon", "mu", "ef_decay", "muon_beta2", "cautious_wd", "nesterov"),
    *("adjust_lr", "flatten", "fraction", "selection_scope", "rank_fraction", "rank_multiple_of"),
    "oversample",
)


def _setup_of(arguments: Mapping[str, Any]) -> Setup:
    meshes = Meshes(read_mesh("distributed_mesh", arguments["distributed_mesh"]))
    names = (
        *("use_polar_express", "use_gram_newton_schulz", "newton_schulz_func"),
        *("use_cublas", "allow_16_bit"),
    )
    return Setup(meshes, **{name: arguments[name] for name in names})


class DionBase(Optimizer):
    _HINTS = FOR_DION

    def __init__(
        self, algorithm: str, arguments: Mapping[str, Any], setup: Setup | None = None
    ) -> None:
        """`arguments` are the constructor's, by name."""
        defaults = {key: arguments[key] for key in GROUP_KEYS if key in arguments}
        defaults |= {"algorithm": algorithm, "step": 0, **split_betas(arguments["betas"])}
        self.defaults = defaults
        super().__init__(arguments["params"], defaults, setup or _setup_of(arguments))

    def _options(self, group: Group) -> Options:
        check_choice("algorithm", group["algorithm"], (self.defaults["algorithm"], *ELEMENTWISE))
        check_choice("selection_scope", group.get("selection_scope", "local"), ("local", "global"))
        return options_of(group, self._setup.iteration)

    def _settle(self, group: Group) -> None:
        if isinstance(group["lr"], torch.Tensor) and group["lr"] is self.defaults["lr"]:
            group["lr"] = group["lr"].clone()  # schedulers change it in place
        if "betas" in group:
            warnings.warn(
                "a group's betas are honoured here, while dion ignores them", stacklevel=3
            )
            group |= split_betas(group.pop("betas"))
