"""Uses of the package, which test_release.py repeats and the release's recorder did once.

The stored results and pickles depend on every line, so only add to it.
"""

import inspect
from dataclasses import is_dataclass

import orthic
import torch
from torch import nn


def values(*shape, phase=0):
    """Unlike random draws, these are the same in every release of PyTorch."""
    places = torch.arange(torch.Size(shape).numel(), dtype=torch.float64) + phase
    return (places**2).sin().float().reshape(shape)


def filled(module):
    for phase, weight in enumerate(module.parameters()):
        weight.data = values(*weight.shape, phase=phase)
    return module


def parameters_of(function):
    """Each one's name, kind and default. That of a dataclass is its type, as it may gain fields."""

    def shown(default):
        return type(default).__name__ if is_dataclass(default) else repr(default)

    return [
        [each.name, each.kind.name, None if each.default is each.empty else shown(each.default)]
        for each in inspect.signature(function).parameters.values()
    ]


class MOLE(nn.Module):
    """Stands for fairchem's, which the pickle of a swapped layer names."""


def new_optimizer(name):
    weights = [nn.Parameter(values(*shape)) for shape in ((4, 6), (6, 4), (5,), (3,))]
    groups = [
        {"params": weights[:1]},
        {"params": weights[1:2], "transposed": True, "lr": 0.05},
        {"params": weights[2:3], "algorithm": "adamw"},
        {"params": weights[3:], "algorithm": "lion"},
    ]
    return getattr(orthic, name)(groups, lr=0.1)


def weights_of(optimizer):
    return [weight for group in optimizer.param_groups for weight in group["params"]]


def use(thing, phase=0):
    """What an optimizer, a scheduler or a layer does next."""
    if isinstance(thing, torch.optim.Optimizer):
        for weight in weights_of(thing):
            weight.grad = values(*weight.shape, phase=phase + 1)
        thing.step()
        return [weight.detach().clone() for weight in weights_of(thing)]
    if isinstance(thing, torch.optim.lr_scheduler.LRScheduler):
        thing.optimizer.step()
        thing.step()
        return thing.get_last_lr()
    x = values(5, 4).requires_grad_()
    y = thing(x)
    return [y.detach(), *torch.autograd.grad(y, [x, *thing.parameters()], values(*y.shape))]


def small_model():
    return filled(nn.Sequential(nn.Linear(4, 4), nn.LayerNorm(4), nn.RMSNorm(4), nn.Linear(4, 3)))


def grouped_step():
    groups = orthic.param_groups(small_model(), overrides={"1.*": "lion"}, adamw_lr=0.3)
    return use(orthic.Muon(groups))


CALLS = {
    "newton_schulz": lambda: orthic.newton_schulz(values(3, 5)),
    "polar_express": lambda: orthic.polar_express(values(3, 5)),
    "ns_line_1": lambda: orthic.ns_line_1(values(3, 5)),
    "ns_line_2": lambda: orthic.ns_line_2(values(3, 3) + values(3, 3).T, 2, 3),
    "layer_norm": lambda: orthic.layer_norm(
        values(3, 4), 4, values(4), values(4), residual=values(3, 4, phase=1), output_mean_var=True
    ),
    "rms_norm": lambda: orthic.rms_norm(values(3, 4), 3, values(3), axis=0),
    "segment_mm": lambda: orthic.segment_mm(values(5, 2), values(2, 2, 3), [2, 3], bias=values(3)),
    "param_groups": grouped_step,
    "swap_norms": lambda: use(orthic.nn.swap_norms(small_model())),
    "convert_to_float8_training": lambda: use(
        orthic.float8.convert_to_float8_training(filled(nn.Linear(4, 3)))
    ),
}


def configurations():
    float8 = orthic.float8
    return [
        orthic.DionMixedPrecisionConfig(torch.bfloat16, None, torch.float16),
        orthic.DionParamConfig(0, 1, is_transposed=True),
        float8.CastConfig(scaling_granularity=float8.ScalingGranularity.AXISWISE),
        float8.Float8GemmConfig(use_fast_accum=True),
        *map(float8.Float8LinearConfig.from_recipe_name, RECIPES),
        *map(float8.Float8LinearRecipeName, RECIPES),
        *map(float8.ScalingType, ("dynamic", "disabled")),
        *map(float8.ScalingGranularity, ("tensorwise", "axiswise")),
    ]


OPTIMIZERS = ("Muon", "NorMuon", "Dion", "Dion2", "NorDion2")
RECIPES = ("tensorwise", "rowwise", "rowwise_with_gw_hp")
SCHEDULES = {
    "inv_sqrt_with_warmup": {"t_warmup": 1, "t_scale": "8sp", "t_cooldown": 7, "batch_size": 4},
    "constant_with_warmup": {"t_warmup": "1ep", "alpha": 0.5, "steps_per_epoch": 5},
    "linear_decay_with_warmup": {"t_warmup": 1, "alpha_i": 0.9, "alpha_f": 0.2, "t_max": 10},
    "cosine_with_warmup": {"t_warmup": "0.2dur", "alpha_f": 0.2, "scale_warmup": False},
    "warmup_stable_decay": {"warmup_steps": 1, "decay_type": "sqrt", "min_lr_factor": 0.1},
    "wsd": {"warmup_steps": 1, "total_steps": 8, "decay_ratio": 0.75},
}


def new_scheduler(name):
    optimizer = torch.optim.SGD([nn.Parameter(values(1))], lr=0.5)
    return orthic.build_scheduler(name, optimizer, max_duration=9, **SCHEDULES[name])
