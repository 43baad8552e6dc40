"""The optimizers of microsoft/dion, with its arguments, group keys and state keys.

A group with `algorithm="adamw"` or `"lion"` takes that in place of the class's own.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from ._checks import check_choice
from .optim._dion_base import DionBase
from .optim._graph import CudaGraphOptimizer
from .optim._meshes import Meshes, is_first_rank, local, read_mesh
from .optim._names import FOR_DION, with_hints
from .optim._optimizer import Params, Setup
from .optim._options import count_of
from .optim._phases import Shared
from .optim._references import DionSimple, MuonReference
from .optim._sharing import DionParamConfig, dion_config
from .optim._state import is_transposed

__all__ = [
    "CudaGraphOptimizer",
    "Dion",
    "Dion2",
    "Dion3",
    "DionMixedPrecisionConfig",
    "DionParamConfig",
    "DionReference",
    "DionSimple",
    "Muon",
    "MuonReference",
    "NorDion2",
    "NorMuon",
    "lm_head_lr_scale",
]

Function = Callable[..., torch.Tensor]


class Muon(DionBase):
    """Orthogonalizes each matrix's momentum."""

    @with_hints(FOR_DION)
    def __init__(
        self,
        params: Params,
        distributed_mesh: object = None,
        lr: float = 0.01,
        mu: float = 0.95,
        betas: Sequence[float] = (0.9, 0.95),
        weight_decay: float = 0.01,
        cautious_wd: bool = False,
        epsilon: float = 1e-8,
        nesterov: bool = False,
        adjust_lr: str | None = "spectral_norm",
        flatten: bool = False,
        use_gram_newton_schulz: bool = False,
        use_triton: bool = False,
        use_polar_express: bool = True,
        newton_schulz_func: Function | None = None,
        *,
        use_cublas: bool = False,
        allow_16_bit: bool = False,
    ) -> None:
        super().__init__("muon", locals())


class NorMuon(DionBase):
    """Muon, with each row divided by its running size."""

    @with_hints(FOR_DION)
    def __init__(
        self,
        params: Params,
        distributed_mesh: object = None,
        lr: float = 0.01,
        mu: float = 0.95,
        muon_beta2: float = 0.95,
        betas: Sequence[float] = (0.9, 0.95),
        weight_decay: float = 0.01,
        cautious_wd: bool = False,
        epsilon: float = 1e-8,
        nesterov: bool = False,
        adjust_lr: str | None = "spectral_norm",
        flatten: bool = False,
        use_gram_newton_schulz: bool = False,
        use_triton: bool = False,
        use_polar_express: bool = True,
        newton_schulz_func: Function | None = None,
        *,
        use_cublas: bool = False,
        allow_16_bit: bool = False,
    ) -> None:
        super().__init__("normuon", locals())


class Dion2(DionBase):
    """Orthogonalizes the `fraction` of rows or columns with the most momentum."""

    @with_hints(FOR_DION)
    def __init__(
        self,
        params: Params,
        distributed_mesh: object = None,
        lr: float = 0.01,
        fraction: float = 0.25,
        ef_decay: float = 0.95,
        betas: Sequence[float] = (0.9, 0.95),
        weight_decay: float = 0.01,
        epsilon: float = 1e-8,
        adjust_lr: str | None = "spectral_norm",
        flatten: bool = False,
        use_triton: bool = False,
        use_polar_express: bool = True,
        use_gram_newton_schulz: bool = False,
        newton_schulz_func: Function | None = None,
        verbose: bool = False,
        triton_post_ortho: bool = False,
        selection_scope: str = "local",
        *,
        use_cublas: bool = False,
        allow_16_bit: bool = False,
    ) -> None:
        super().__init__("dion2", locals())
        self._announced: set[tuple[int, ...]] | None = set() if verbose else None

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_announced": self._announced}

    def _shared_updates(self) -> Iterator[Shared]:
        for update, sharing in super()._shared_updates():
            shape = tuple(update.weight.shape)
            if (
                self._announced is not None
                and update.options.name == "dion2"
                and shape not in self._announced
            ):
                self._announced.add(shape)
                if is_first_rank():
                    slices = "rows" if update.layout.along_rows else "columns"
                    parts = "shards" if sharing.split else "weights"
                    print(f"Dion2 selects {slices} of the {parts} of shape {list(shape)}")
            yield update, sharing


class NorDion2(DionBase):
    """Dion2 on rows, with NorMuon's rule."""

    @with_hints(FOR_DION)
    def __init__(
        self,
        params: Params,
        distributed_mesh: object = None,
        lr: float = 0.01,
        fraction: float = 0.25,
        mu: float = 0.95,
        muon_beta2: float = 0.95,
        betas: Sequence[float] = (0.9, 0.95),
        weight_decay: float = 0.01,
        epsilon: float = 1e-8,
        adjust_lr: str | None = "spectral_norm",
        flatten: bool = False,
        use_triton: bool = False,
        use_polar_express: bool = True,
        use_gram_newton_schulz: bool = False,
        newton_schulz_func: Function | None = None,
        triton_post_ortho: bool = False,
        selection_scope: str = "local",
        *,
        use_cublas: bool = False,
        allow_16_bit: bool = False,
    ) -> None:
        super().__init__("nordion2", locals())


Dion3 = NorDion2


@dataclass
class DionMixedPrecisionConfig:
    """The dtypes of Dion's state, in its AdamW and Lion groups too. None is float32."""

    momentum_dtype: torch.dtype | None = None
    Q_dtype: torch.dtype | None = None
    variance_dtype: torch.dtype | None = None


class Dion(DionBase):
    """Follows each matrix's momentum with one round of power iteration at a low rank."""

    @with_hints(FOR_DION)
    def __init__(
        self,
        params: Params,
        replicate_mesh: object = None,
        outer_shard_mesh: object = None,
        inner_shard_mesh: object = None,
        replicate_mesh_grad_sync: bool = True,
        rank_fraction: float = 1.0,
        rank_multiple_of: int = 1,
        lr: float = 0.01,
        mu: float = 0.95,
        betas: Sequence[float] = (0.9, 0.95),
        weight_decay: float = 0.01,
        epsilon: float = 1e-8,
        power_iters: int = 1,
        qr_method: str = "rcqr",
        cqr_warmup_steps: int = 150,
        rcqr_oversample: float = 1.25,
        mixed_precision_config: DionMixedPrecisionConfig | None = None,
    ) -> None:
        replicate = read_mesh("replicate_mesh", replicate_mesh, one_dim=False)
        meshes = Meshes(
            replicate,
            next(iter(read_mesh("outer_shard_mesh", outer_shard_mesh)), None),
            next(iter(read_mesh("inner_shard_mesh", inner_shard_mesh)), None),
            is_dions=True,
            averages_gradients=bool(replicate and replicate_mesh_grad_sync),
        )
        self._check_method(power_iters, qr_method)
        config = mixed_precision_config or DionMixedPrecisionConfig()
        dtypes = {key: getattr(config, f"{key}_dtype") for key in ("momentum", "Q", "variance")}
        for key, dtype in dtypes.items():
            check_choice(
                f"{key}_dtype", dtype, (None, torch.float32, torch.bfloat16, torch.float16)
            )
        setup = Setup(meshes, dtypes=dtypes, power_iters=int(power_iters))
        super().__init__("dion", {**locals(), "oversample": rcqr_oversample}, setup)

    def _check_method(self, power_iters: int, qr_method: str) -> None:
        if power_iters != 1 or qr_method != "rcqr":
            raise ValueError(
                f"power_iters is {power_iters!r} and qr_method is {qr_method!r}, but Dion has only "
                "1 and 'rcqr'; orthic.DionReference has the others"
            )

    def param_config(self, weight: torch.Tensor) -> DionParamConfig:
        """How one of this optimizer's matrices is laid out over the meshes."""
        for group in self.param_groups:
            if group["algorithm"] == "dion" and any(weight is each for each in group["params"]):
                options, meshes = self._options(group), self._setup.meshes
                return dion_config(weight, options, is_transposed(group, options), meshes)
        raise ValueError("the weight is in none of this optimizer's groups with algorithm 'dion'")

    @torch.no_grad()
    def synchronize_for_checkpoint(self) -> None:
        """Averages the state in which replicas differ. Call it on all ranks before saving."""
        for group in self.param_groups:
            options = self._options(group)
            for weight in group["params"]:
                sharing = self._sharing(weight, options, group)
                for peers in sharing.averaged if sharing.compressed else ():
                    momentum = local(self.state[weight]["momentum"])
                    momentum.copy_(peers.sums([momentum], 1 / peers.size)[0])


class DionReference(Dion):
    """Dion with any number of `power_iters`. All values of `qr_method` give the same update."""

    def _check_method(self, power_iters: int, qr_method: str) -> None:
        count_of("power_iters", power_iters, least=1)
        check_choice("qr_method", qr_method, ("qr", "cqr", "rcqr"))


def lm_head_lr_scale(scalar_opt: str, model_dim: int) -> float:
    """The factor on the rate of the output head, when `scalar_opt` trains it."""
    return 1 / math.sqrt(count_of("model_dim", model_dim, least=1)) if scalar_opt == "lion" else 1.0
