"""dion's reference classes against their equations, and hints between its names and PyTorch's."""

import math

import orthic
import pytest
import torch
from test_torch_muon import Equations, assert_same_steps, twins
from torch import nn


class PowerIteration(torch.optim.Optimizer):
    """Dion in float64, from the first Q of another."""

    def __init__(self, weights, dion, rounds, transposes):
        super().__init__(weights, {})
        self.rounds, self.transposes = rounds, transposes
        for weight, theirs in zip(weights, dion.state.values(), strict=True):
            self.state[weight] = {
                "m": torch.zeros(weight.shape).double(),
                "q": theirs["Q"].double(),
            }

    @torch.no_grad()
    def step(self):
        for weight, state in self.state.items():
            rows, columns = weight.shape
            turned = torch.t if self.transposes and rows < columns else torch.Tensor.detach
            b, r = turned(state["m"].add_(weight.grad)), state["q"]
            for _ in range(self.rounds):
                p = torch.linalg.qr(b @ r).Q
                r = b.T @ p
            b -= 0.05 * p @ r.T
            state["q"] = r / r.norm(dim=0)
            weight -= 0.1 * (0.01 * weight + math.sqrt(rows / columns) * turned(p @ state["q"].T))


@pytest.mark.parametrize(("rounds", "method"), [(1, "qr"), (3, "cqr")])
def test_dion_reference(rounds, method, path):
    own, other = twins([(12, 40), (31, 16)])
    ours = orthic.DionReference(
        own, lr=0.1, rank_fraction=0.25, power_iters=rounds, qr_method=method
    )
    assert_same_steps(ours, PowerIteration(other, ours, rounds, True), 1e-4)


def test_dion_simple(path):
    own, other = twins([(12, 40), (31, 16), (3, 9)])
    ours = orthic.DionSimple(own, 0.1, rank=5)
    assert [state["Q"].shape for state in ours.state.values()] == [(40, 5), (16, 5), (9, 3)]
    ours.load_state_dict(ours.state_dict())
    assert_same_steps(ours, PowerIteration(other, ours, 1, False), 1e-4)


def test_muon_reference(path):
    own, other = twins()
    ours = orthic.MuonReference(own, lr=0.1, ns_steps=4)
    same = orthic.optim.Muon(other, lr=0.1, ns_steps=4, adjust_lr_fn="spectral_unclamped").defaults
    assert_same_steps(ours, theirs := Equations(other, same), 1e-4)
    sums, means = ours.state[own[0]]["momentum_buffer"], theirs.state[other[0]]["mean"]
    torch.testing.assert_close(0.05 * sums, means.float())


def test_muon_reference_continues_from_dions_state():
    weights = [nn.Parameter(torch.zeros(2)) for _ in range(2)]
    optimizer = orthic.MuonReference([{"params": weights, "algorithm": "adamw"}], lr=1)
    moments = {"step": 10**4, "moment1": torch.full((2,), 3.0), "moment2": torch.full((2,), 4.0)}
    states = {0: {"algorithm": "adamw", **moments}, 1: {"algorithm": "adamw"}}
    optimizer.load_state_dict(optimizer.state_dict() | {"state": states})
    weights[0].grad = weights[1].grad = torch.full((2,), 2.0)
    optimizer.step()
    assert [weight[0].item() for weight in weights] == pytest.approx([-2.95 / 2, -1])


def test_the_heads_rate():
    assert [orthic.lm_head_lr_scale(name, 256) for name in ("lion", "adamw")] == [1 / 16, 1]


@pytest.mark.parametrize("kind", ["Muon", "NorMuon", "Dion", "Dion2", "Dion3"])
@pytest.mark.parametrize("key", ["momentum", "use_muon", "ns_steps", "adjust_lr_fn"])
def test_pytorchs_names_are_pointed_elsewhere(kind, key):
    make, weights = getattr(orthic, kind), [torch.zeros(2, 2)]
    with pytest.raises(TypeError, match=rf"no argument '{key}'.*orthic\.optim\.Muon"):
        make(weights, **{key: 1})
    with pytest.warns(UserWarning, match=rf"ignores the group key '{key}'.*orthic\.optim\.Muon"):
        make([{"params": weights, key: 1}])


def test_the_two_muons_refuse_each_others_keys_and_state():
    weight = nn.Parameter(torch.zeros(2, 2))
    with pytest.warns(UserWarning, match="ignores the group key 'mu'; use momentum"):
        orthic.optim.Muon([{"params": [weight], "mu": 0.5}])
    weight.grad, pair = torch.ones(2, 2), (orthic.Muon([weight]), orthic.optim.Muon([weight]))
    for saver, loader in (pair, pair[::-1]):
        saver.step()
        with pytest.warns(UserWarning), pytest.raises(ValueError, match="continues from torch"):
            loader.load_state_dict(saver.state_dict())
