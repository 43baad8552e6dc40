"""The optimizer and the schedule that the settings ask for."""

import orthic
import torch

from .model import GPT
from .parallel import Processes
from .settings import Settings


def build_optimizer(model: GPT, s: Settings, processes: Processes) -> torch.optim.Optimizer:
    scalar = s.optimizer if s.optimizer in ("adamw", "lion") else s.scalar_opt
    head_scale = s.head_lr_scale / (s.model_dim**0.5 if scalar == "lion" else 1)
    groups = [{"params": model.transformer.h.parameters(), "algorithm": s.optimizer}] + [
        {"params": layer.weight, "algorithm": scalar, "lr": s.lr * scale, "weight_decay": 0}
        for layer, scale in (
            (model.transformer.wte, s.embedding_lr_scale),
            (model.lm_head, head_scale),
        )
    ]
    mesh = processes.mesh
    if s.optimizer == "dion":
        state_dtype = torch.bfloat16 if s.mixed_precision else None
        return orthic.Dion(
            groups,
            replicate_mesh=mesh["dp"],
            outer_shard_mesh=mesh["fs"],
            inner_shard_mesh=mesh["tp"],
            replicate_mesh_grad_sync=s.replicate_mesh_grad_sync,
            rank_fraction=s.ortho_fraction,
            lr=s.lr,
            mu=s.mu,
            weight_decay=s.weight_decay,
            mixed_precision_config=orthic.DionMixedPrecisionConfig(*[state_dtype] * 3),
        )
    common = {
        "distributed_mesh": mesh["fs" if processes.is_sharded else "dp"],
        "lr": s.lr,
        "weight_decay": s.weight_decay,
        "adjust_lr": None if s.adjust_lr == "none" else s.adjust_lr,
        "use_polar_express": s.use_polar_express,
        "use_gram_newton_schulz": s.use_gram_newton_schulz,
    }
    if s.optimizer == "dion2":
        return orthic.Dion2(
            groups, fraction=s.ortho_fraction, ef_decay=s.mu, verbose=s.verbose, **common
        )
    if s.optimizer == "nordion2":
        return orthic.NorDion2(groups, fraction=s.ortho_fraction, mu=s.mu, **common)
    kind = orthic.NorMuon if s.optimizer == "normuon" else orthic.Muon
    return kind(groups, mu=s.mu, nesterov=True, **common)


def rate_multiplier(s: Settings, update: int) -> float:
    warmup, warmdown = (round(r * s.num_iterations) for r in (s.warmup_ratio, s.warmdown_ratio))
    if update < warmup:
        return (update + 1) / warmup
    return min(1, (s.num_iterations - update) / warmdown) if warmdown else 1
