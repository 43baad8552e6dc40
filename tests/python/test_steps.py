"""A step in ordinary scripts: shared memory, interrupts, missing gradients, compilers."""

import copy
import signal
from operator import attrgetter

import orthic
import pytest
import torch
from orthic.optim import _phases, _step
from torch import nn

every_kind = pytest.mark.parametrize("kind", ["Muon", "Dion", "Dion3", "optim.Muon", "adamw"])


def make(kind, weights, **keys):
    if kind == "adamw":
        return orthic.optim.Muon([{"params": weights, "use_muon": False}], lr=0.1)
    return attrgetter(kind)(orthic)(weights, lr=0.1, weight_decay=0.5, **keys)


def with_gradients(*tensors):
    torch.manual_seed(1)
    weights = list(map(nn.Parameter, tensors))
    for weight in weights:
        weight.grad = torch.randn_like(weight)
    return weights


@every_kind
def test_weights_on_one_memory_are_updated_in_turn(kind, path):
    buffers = torch.randn(60, 40).repeat(2, 1, 1)
    together, in_turn = (with_gradients(b[:40], b[20:], b[:40], b[30:50, 5:9]) for b in buffers)
    make(kind, together).step()
    optimizer, grads = make(kind, in_turn), [weight.grad for weight in in_turn]
    for weight, grad in zip(in_turn, grads, strict=True):
        optimizer.zero_grad()
        weight.grad = grad
        optimizer.step()
    torch.testing.assert_close(*buffers)


@pytest.mark.filterwarnings("ignore:optimizer contains a parameter group with duplicate")
@pytest.mark.parametrize("kind", ["Muon", "optim.Muon", "adamw"])
def test_a_weight_listed_twice_takes_two_steps(kind, path):
    (twice,), (once,) = (with_gradients(torch.ones(30, 40)) for _ in range(2))
    doubled, optimizer = make(kind, [twice, twice]), make(kind, [once])
    doubled.step()
    optimizer.step()
    optimizer.step()
    torch.testing.assert_close((twice, doubled.state[twice]), (once, optimizer.state[once]))


@pytest.mark.filterwarnings("ignore:.* skipped a step")
@every_kind
def test_a_given_norm_changes_no_result_and_skips_a_step_if_it_is_not_finite(kind, path):
    (given,), (found,) = (with_gradients(torch.ones(30, 40)) for _ in range(2))
    optimizer = make(kind, [given])
    for norm in (torch.tensor(torch.nan), float("inf")):
        optimizer.step(grad_norm=norm)
        assert torch.equal(given, found)
    optimizer.step(grad_norm=nn.utils.clip_grad_norm_([given], 1e9))
    make(kind, [found]).step()
    assert torch.equal(given, found) and (given != 1).any()


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"grad_norm": torch.ones(2)}, "must be one number"),
        ({"grad_norm": -1}, "at least 0"),
        ({"grad_norm": 1, "closure": float}, "the closure would compute new gradients"),
    ],
)
def test_a_wrong_norm_is_named(keys, words, path):
    with pytest.raises((TypeError, ValueError), match=words):
        make("adamw", with_gradients(torch.ones(3))).step(**keys)


def everything(optimizer):
    (group,) = optimizer.param_groups
    versions = [weight._version > 0 for weight in group["params"]]
    return group["params"], optimizer.state_dict()["state"], group.get("step"), versions


@every_kind
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_waits_for_the_end_of_the_step(kind, number, path, monkeypatch):
    whole, cut = (make(kind, with_gradients(*map(torch.ones, [(8, 9)] * 2))) for _ in range(2))
    whole.step()
    owner, name = (_step._core_engine, "_run") if path == "core" else (_phases, "_complete_factors")
    work = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: (work(*given), signal.raise_signal(number))[0])
    before = signal.signal(number, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        cut.step()
    assert signal.signal(number, before) is signal.default_int_handler
    torch.testing.assert_close(everything(cut), everything(whole), rtol=0, atol=0)


def test_a_step_ends_though_the_users_orthogonalizer_fails(path):
    def failing(matrix, epsilon):
        raise KeyboardInterrupt

    whole, cut = (
        make("Muon", with_gradients(torch.ones(8, 9)), newton_schulz_func=each)
        for each in (None, failing)
    )
    whole.step()
    with pytest.raises(KeyboardInterrupt):
        cut.step()
    torch.testing.assert_close(everything(cut), everything(whole))


@every_kind
def test_steps_without_any_gradient_warn_once(kind, recwarn):
    optimizer = make(kind, [nn.Parameter(torch.ones(2, 2))])
    optimizer.step()
    optimizer.step()
    (warning,) = recwarn.list
    assert "no parameter has a gradient" in str(warning.message)


@every_kind
def test_a_compiled_step_is_the_same(kind):
    plain, compiled = (make(kind, with_gradients(torch.ones(8, 9))) for _ in range(2))
    step = torch.compile(compiled.step, backend="aot_eager")
    for _ in range(2):
        plain.step()
        step()
    torch.testing.assert_close(everything(compiled), everything(plain), rtol=0, atol=0)


def test_loading_keeps_a_tensor_rate_unless_groups_must_part():
    rate, groups = torch.tensor(1.0), [{"params": [torch.ones(2, 2)]} for _ in range(2)]
    optimizer = orthic.optim.Muon(groups, lr=rate)
    saved = copy.deepcopy(optimizer.state_dict())
    for rates, is_kept in (([0.5, 0.5], True), ([0.25, 0.125], False)):
        for group, value in zip(saved["param_groups"], rates, strict=True):
            group["lr"] = value
        optimizer.load_state_dict(saved)
        assert [group["lr"] for group in optimizer.param_groups] == rates
        assert (optimizer.param_groups[0]["lr"] is rate) == is_kept
