"""orthic.optim.Muon against torch.optim.Muon, and against its equations in float64."""

import copy
import inspect
import math

import orthic
import pytest
import torch
from torch import nn

SHAPES = [(8, 576), (40, 24), (16, 16), (1, 5)]
needs_torchs = pytest.mark.skipif(not hasattr(torch.optim, "Muon"), reason="came with PyTorch 2.9")


def twins(shapes=SHAPES):
    weights = [nn.Parameter(torch.randn(shape)) for shape in shapes]
    return weights, copy.deepcopy(weights)


def assert_same_steps(ours, theirs, tolerance, scale=1.0, between=lambda: None):
    sides = [[w for group in each.param_groups for w in group["params"]] for each in (ours, theirs)]
    for _ in range(3):
        for own, other in zip(*sides, strict=True):
            own.data, other.data = (
                0.01 * own.detach().sign(),
                0.01 * own.detach().sign().view_as(other),
            )
            own.grad = scale * torch.randn_like(own)
            other.grad = own.grad.clone().view_as(other)
        before = [weight.detach().clone() for weight in sides[1]]
        ours.step()
        theirs.step()
        between()
        for own, other, start in zip(*sides, before, strict=True):
            assert torch.dist(own.view_as(other), other) < tolerance * torch.dist(other, start)


class Equations(torch.optim.Optimizer):
    @torch.no_grad()
    def step(self):
        (g,) = self.param_groups
        for weight in g["params"]:
            grad, (rows, columns) = weight.grad.double(), weight.shape
            mean = self.state[weight].setdefault("mean", torch.zeros_like(grad))
            mean.lerp_(grad, 1 - g["momentum"])
            x = grad.lerp(mean, g["momentum"]) if g["nesterov"] else mean
            u, values, v = torch.linalg.svd(x / max(x.norm(), g["eps"]), full_matrices=False)
            for _ in range(g["ns_steps"]):
                values = sum(c * values ** (2 * i + 1) for i, c in enumerate(g["ns_coefficients"]))
            factor = {
                "match_rms_adamw": 0.2 * math.sqrt(max(rows, columns)),
                "spectral_unclamped": math.sqrt(rows / columns),
            }.get(g["adjust_lr_fn"], math.sqrt(max(1, rows / columns)))
            weight -= g["lr"] * (g["weight_decay"] * weight + factor * u * values @ v)


CASES = pytest.mark.parametrize(
    ("keys", "scale"),
    [
        ({}, 1),
        ({"nesterov": False, "momentum": 0.5, "weight_decay": 3.0}, 1),
        ({"adjust_lr_fn": "original", "ns_steps": 0}, 1),
        ({"adjust_lr_fn": "match_rms_adamw", "ns_steps": 3}, 1),
        ({"adjust_lr_fn": "spectral_unclamped"}, 1),
        ({"ns_coefficients": (1.875, -1.25, 0.375), "ns_steps": 9}, 1),
        ({"eps": 1e-3, "ns_steps": 2}, 1e-4),
    ],
)


@CASES
def test_it_follows_the_equations(keys, scale, path):
    own, other = twins()
    ours = orthic.optim.Muon(own, lr=0.1, **keys)
    assert_same_steps(ours, Equations(other, ours.defaults), 1e-4, scale)


@needs_torchs
@CASES
def test_it_takes_pytorchs_steps(keys, scale):
    if keys.get("adjust_lr_fn") == "spectral_unclamped" and torch.__version__ < "2.16":
        pytest.skip("this PyTorch may lack spectral_unclamped")
    own, other = twins([*SHAPES[:3], (64, 200), (70, 70)])
    ours, theirs = orthic.optim.Muon(own, 0.1, **keys), torch.optim.Muon(other, 0.1, **keys)
    assert_same_steps(ours, theirs, 0.06, scale)


@needs_torchs
def test_it_has_pytorchs_arguments_and_checkpoints():
    kinds = orthic.optim.Muon, torch.optim.Muon
    first, second = (inspect.signature(kind).parameters.values() for kind in kinds)
    assert [(p.name, p.default) for p in first] == [(p.name, p.default) for p in second]
    for saver, loader in (kinds, kinds[::-1]):
        own, other = twins(SHAPES[:2])
        saved, loaded = saver(own, lr=0.1, momentum=0.9), loader(other)
        own[0].grad = 5 * torch.randn_like(own[0])  # the second has no state yet
        saved.step()
        loaded.load_state_dict(copy.deepcopy(saved.state_dict()))
        assert loaded.state_dict()["param_groups"] == saved.state_dict()["param_groups"]
        torch.testing.assert_close(loaded.state_dict()["state"], saved.state_dict()["state"])
        assert_same_steps(loaded, saved, 0.06)


@pytest.mark.parametrize("mark", [{"use_muon": False}, {"algorithm": "adamw"}])
def test_marked_groups_take_adamw(mark, path):
    own, other = twins([(5,), (5,), (), (4, 3)])
    ours = orthic.optim.Muon([{"params": own, **mark}], lr=0.1)
    theirs = torch.optim.AdamW(other, lr=0.1, betas=(0.9, 0.95), weight_decay=0.1)
    assert_same_steps(ours, theirs, 1e-4, 1e-7)
    torch.testing.assert_close(ours.state_dict()["state"], theirs.state_dict()["state"])


def test_convolutions_are_flattened_and_experts_are_apart(path):
    for shape, flat, keys in (((6, 2, 3, 3), (6, 18), {}), ((6, 4, 3), (6, 12), {"flatten": True})):
        ours = orthic.optim.Muon([{"params": twins([shape])[0], **keys}], lr=0.1)
        assert_same_steps(ours, Equations(twins([flat])[0], ours.defaults), 1e-4)
    stack, experts = nn.Parameter(torch.zeros(3, 9, 12)), nn.ParameterList([*torch.zeros(3, 9, 12)])
    stack.grad = torch.randn_like(stack) * torch.tensor([1, 10, 100]).view(3, 1, 1)
    for expert, grad in zip(experts, stack.grad, strict=True):
        expert.grad = grad
    orthic.optim.Muon([stack, *experts], lr=1).step()
    torch.testing.assert_close(stack, torch.stack(list(experts)), rtol=0, atol=1e-4)
    with pytest.warns(UserWarning, match="flatten=True if it is a convolution"):
        orthic.optim.Muon([nn.Conv1d(8, 8, 3).weight])


def test_one_cycle_moves_rate_and_momentum():
    own, other = twins()
    ours = orthic.optim.Muon(own)
    theirs = Equations(other, dict(ours.defaults))
    cycles = [torch.optim.lr_scheduler.OneCycleLR(each, 0.5, 7) for each in (ours, theirs)]
    assert_same_steps(ours, theirs, 1e-4, between=lambda: [each.step() for each in cycles])
    assert ours.param_groups[0]["momentum"] < 0.95


def test_sixteen_bit_weights_resume_with_the_same_bits(path):
    weight = nn.Parameter(torch.ones(8, 9, dtype=torch.bfloat16))
    weight.grad, optimizer = torch.randn_like(weight), orthic.optim.Muon([weight])
    optimizer.step()
    twin = copy.deepcopy(weight)
    twin.grad, resumed = weight.grad, orthic.optim.Muon([twin])
    resumed.load_state_dict(optimizer.state_dict())
    optimizer.step()
    resumed.step()
    assert torch.equal(weight, twin) and resumed.param_groups[0]["step"] == 2


@pytest.mark.parametrize(
    ("keys", "group", "error", "words"),
    [
        ({"lr": -1}, {}, ValueError, "lr is -1"),
        ({"momentum": -1}, {}, ValueError, "momentum is -1"),
        ({"eps": "small"}, {}, TypeError, "eps is 'small'"),
        ({"ns_steps": 100}, {}, ValueError, "ns_steps is 100"),
        ({"ns_coefficients": (1, 2)}, {}, ValueError, "three numbers"),
        ({"adjust_lr_fn": "rms_norm"}, {}, ValueError, "'match_rms_adamw'"),
        ({"mu": 0.9}, {}, TypeError, "use momentum"),
        ({"betas": (0.9, 0.9)}, {}, TypeError, "use_muon=False"),
        ({}, {"weight_decay": -1}, ValueError, "weight_decay is -1"),
        ({}, {"params": [torch.zeros(3)]}, ValueError, "use_muon=False"),
        ({}, {"params": [torch.zeros(3, 3, dtype=torch.cfloat)]}, TypeError, "real floats"),
        ({}, {"use_muon": False, "betas": (0.9, 1)}, ValueError, "beta2 is 1"),
        ({}, {"use_muon": False, "betas": ("a", "b")}, ValueError, "betas is"),
        ({}, {"use_muon": True, "algorithm": "adamw"}, ValueError, "remove one"),
    ],
)
def test_bad_arguments_are_named(keys, group, error, words):
    with pytest.raises(error, match=words):
        orthic.optim.Muon([{"params": [torch.zeros(4, 4)], **group}], **keys)
