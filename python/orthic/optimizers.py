"""The optimizers of microsoft/dion, with its arguments, group keys and state keys.

A group with `algorithm="adamw"` or `"lion"` takes that in place of the class's own.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch

from ._optimizer import Optimizer, Params, Setup, refuse_meshes
from ._options import check_choice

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
    ) -> None:
        refuse_meshes(distributed_mesh=distributed_mesh)
        setup = Setup(use_polar_express, use_gram_newton_schulz, newton_schulz_func)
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
    ) -> None:
        refuse_meshes(distributed_mesh=distributed_mesh)
        setup = Setup(use_polar_express, use_gram_newton_schulz, newton_schulz_func)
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
    ) -> None:
        refuse_meshes(distributed_mesh=distributed_mesh)
        setup = Setup(use_polar_express, use_gram_newton_schulz, newton_schulz_func)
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
    ) -> None:
        refuse_meshes(distributed_mesh=distributed_mesh)
        setup = Setup(use_polar_express, use_gram_newton_schulz, newton_schulz_func)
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
        refuse_meshes(
            replicate_mesh=replicate_mesh,
            outer_shard_mesh=outer_shard_mesh,
            inner_shard_mesh=inner_shard_mesh,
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
            Setup(dtypes=dtypes),
            rank_fraction=rank_fraction,
            rank_multiple_of=rank_multiple_of,
            lr=lr,
            mu=mu,
            weight_decay=weight_decay,
            epsilon=epsilon,
            oversample=rcqr_oversample,
        )
