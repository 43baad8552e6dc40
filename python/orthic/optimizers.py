"""The optimizers of microsoft/dion, with its arguments, group keys and state keys.

A group with `algorithm="adamw"` or `"lion"` takes that in place of the class's own.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from . import _phases
from ._meshes import Meshes, is_first_rank, local, read_mesh
from ._optimizer import Optimizer, Params, Setup
from ._options import check_choice
from ._sharing import DionParamConfig, dion_config
from ._state import is_transposed

Function = Callable[..., torch.Tensor]


class Muon(Optimizer):
    """Orthogonalizes each matrix's momentum."""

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
    ) -> None:
        meshes = Meshes(read_mesh("distributed_mesh", distributed_mesh))
        setup = Setup(
            meshes, use_polar_express, use_gram_newton_schulz, newton_schulz_func, use_cublas
        )
        super().__init__(
            params,
            "muon",
            betas,
            setup,
            lr=lr,
            mu=mu,
            weight_decay=weight_decay,
            cautious_wd=cautious_wd,
            epsilon=epsilon,
            nesterov=nesterov,
            adjust_lr=adjust_lr,
            flatten=flatten,
        )


class NorMuon(Optimizer):
    """Muon, with each row divided by its running size."""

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
    ) -> None:
        meshes = Meshes(read_mesh("distributed_mesh", distributed_mesh))
        setup = Setup(
            meshes, use_polar_express, use_gram_newton_schulz, newton_schulz_func, use_cublas
        )
        super().__init__(
            params,
            "normuon",
            betas,
            setup,
            lr=lr,
            mu=mu,
            muon_beta2=muon_beta2,
            weight_decay=weight_decay,
            cautious_wd=cautious_wd,
            epsilon=epsilon,
            nesterov=nesterov,
            adjust_lr=adjust_lr,
            flatten=flatten,
        )


class Dion2(Optimizer):
    """Orthogonalizes the `fraction` of rows or columns with the most momentum."""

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
    ) -> None:
        meshes = Meshes(read_mesh("distributed_mesh", distributed_mesh))
        setup = Setup(
            meshes, use_polar_express, use_gram_newton_schulz, newton_schulz_func, use_cublas
        )
        super().__init__(
            params,
            "dion2",
            betas,
            setup,
            lr=lr,
            fraction=fraction,
            ef_decay=ef_decay,
            weight_decay=weight_decay,
            epsilon=epsilon,
            adjust_lr=adjust_lr,
            flatten=flatten,
            selection_scope=selection_scope,
        )
        self._announced: set[tuple[int, ...]] | None = set() if verbose else None

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_announced": self._announced}

    def _shared_updates(self) -> Iterator[_phases.Shared]:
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


class NorDion2(Optimizer):
    """Dion2 on rows, with NorMuon's rule."""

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
    ) -> None:
        meshes = Meshes(read_mesh("distributed_mesh", distributed_mesh))
        setup = Setup(
            meshes, use_polar_express, use_gram_newton_schulz, newton_schulz_func, use_cublas
        )
        super().__init__(
            params,
            "nordion2",
            betas,
            setup,
            lr=lr,
            fraction=fraction,
            mu=mu,
            muon_beta2=muon_beta2,
            weight_decay=weight_decay,
            epsilon=epsilon,
            adjust_lr=adjust_lr,
            flatten=flatten,
            selection_scope=selection_scope,
        )


Dion3 = NorDion2


@dataclass
class DionMixedPrecisionConfig:
    """The dtypes of Dion's state, in its AdamW and Lion groups too. None is float32."""

    momentum_dtype: torch.dtype | None = None
    Q_dtype: torch.dtype | None = None
    variance_dtype: torch.dtype | None = None


class Dion(Optimizer):
    """Follows each matrix's momentum with one round of power iteration at a low rank."""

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
        check_choice("power_iters", power_iters, (1,))
        check_choice("qr_method", qr_method, ("rcqr",))
        config = mixed_precision_config or DionMixedPrecisionConfig()
        dtypes = {key: getattr(config, f"{key}_dtype") for key in ("momentum", "Q", "variance")}
        for key, dtype in dtypes.items():
            check_choice(
                f"{key}_dtype", dtype, (None, torch.float32, torch.bfloat16, torch.float16)
            )
        super().__init__(
            params,
            "dion",
            betas,
            Setup(meshes, dtypes=dtypes),
            rank_fraction=rank_fraction,
            rank_multiple_of=rank_multiple_of,
            lr=lr,
            mu=mu,
            weight_decay=weight_decay,
            epsilon=epsilon,
            oversample=rcqr_oversample,
        )

    def param_config(self, weight: torch.Tensor) -> DionParamConfig:
        """How one of this optimizer's matrices is laid out over the meshes."""
        for group in self.param_groups:
            if group["algorithm"] == "dion" and any(weight is each for each in group["params"]):
                options, meshes = self._options(group), self._setup.meshes
                return dion_config(weight, options, is_transposed(group), meshes)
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
