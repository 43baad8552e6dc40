import copy
import io
import os
import warnings

import orthic
import pytest
import torch
from sharded import use_expression
from torch import nn

KINDS = ["Muon", "NorMuon", "Dion", "Dion2", "Dion3", "adamw", "lion"]
every_kind = pytest.mark.parametrize("kind", KINDS)


def make(kind, *weights, group=None, **keys):
    group = {"params": weights, **(group or {})}
    if kind in ("adamw", "lion"):
        return orthic.Muon([group | {"algorithm": kind}], **keys)
    return getattr(orthic, kind)([group], **keys)


def update_for(optimizer, grad):
    (weight,) = optimizer.param_groups[0]["params"]
    weight.data, weight.grad = torch.zeros_like(weight), grad
    optimizer.step()
    return weight.detach().clone()


def fresh(kind, **keys):
    return make(kind, nn.Parameter(torch.zeros(24, 40)), lr=1, **keys)


@every_kind
def test_zero_huge_and_tiny_gradients(kind, path):
    grad = torch.randn(24, 40)
    usual = update_for(fresh(kind, epsilon=0), grad)
    assert torch.dist(update_for(fresh(kind, epsilon=0), grad * 1e-20), usual) < 1e-3 * usual.norm()
    optimizer = fresh(kind, epsilon=0)
    assert not update_for(optimizer, torch.zeros(24, 40)).any()
    low, high = (0.45, 0.8) if kind == "adamw" else (0.9, 1.1)  # AdamW averages noise away
    for scale in (1, 1e20, 1):
        update = update_for(optimizer, scale * torch.randn(24, 40))
        assert low < update.norm() / usual.norm() < high


@every_kind
def test_a_gradient_that_is_not_finite_changes_nothing(kind, path):
    weights = [nn.Parameter(torch.randn(6, 5)) for _ in range(2)]
    optimizer = make(kind, *weights)
    weights[0].grad, weights[1].grad = torch.randn(6, 5), torch.full((6, 5), torch.inf)
    before = copy.deepcopy((weights, optimizer.state_dict()["state"]))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        optimizer.step()
    assert any("NaN or an infinity" in str(warning.message) for warning in caught) == (
        path == "core"
    )
    torch.testing.assert_close((weights, optimizer.state_dict()["state"]), before, rtol=0, atol=0)


def test_dion_survives_a_gradient_of_rank_one(path):
    for grad in (torch.ones(24, 40), torch.randn(24, 1) * torch.randn(40)):
        optimizer, factor = fresh("Dion"), (24 / 40) ** 0.5
        assert torch.linalg.matrix_norm(update_for(optimizer, grad), 2) < 1.01 * factor
        assert torch.linalg.matrix_rank(update_for(optimizer, torch.randn(24, 40)), rtol=1e-5) == 24


@every_kind
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_sixteen_bit_weights_move_as_float32_does(kind, dtype, path):
    weights = [nn.Parameter(torch.ones(24, 40, dtype=each)) for each in (torch.float32, dtype)]
    optimizer, grad = (
        make(kind, *weights, lr=5e-4 if kind.islower() else 1e-2),
        torch.randn(24, 40) + 3,
    )
    for weight in weights:
        weight.grad = grad.to(weight.dtype)
    for _ in range(40):
        optimizer.step()
    moved = [(1 - weight.float()).mean().item() for weight in weights]
    assert moved[1] == pytest.approx(moved[0], rel=0.1)
    optimizer.load_state_dict(optimizer.state_dict())
    assert optimizer.state[weights[1]]["momentum"].dtype == torch.float32


@every_kind
def test_empty_strided_and_gradientless_weights(kind, path):
    buffer, grad = torch.randn(6, 10), torch.randn(5, 6).T
    untouched = buffer[:, 1::2].clone()
    weights = [
        nn.Parameter(each)
        for each in (buffer[:, ::2], torch.zeros(0, 3), torch.zeros(3, 0), torch.ones(2, 2))
    ]
    dense = nn.Parameter(weights[0].detach().clone())
    for weight in weights[1:3]:
        weight.grad = torch.zeros_like(weight)
    weights[0].grad, dense.grad = grad, grad.contiguous()
    make(kind, *weights).step()
    make(kind, dense).step()
    torch.testing.assert_close(weights[0], dense)
    assert torch.equal(buffer[:, 1::2], untouched) and (weights[3] == 1).all()


@pytest.mark.parametrize("kind", KINDS[:5])
def test_transposed_weights_are_updated_as_their_transposes(kind, path):
    grad = torch.randn(24, 40)
    stored = make(kind, nn.Parameter(torch.zeros(40, 24)), group={"transposed": True}, lr=1)
    torch.testing.assert_close(
        update_for(stored, grad.T.contiguous()).T, update_for(fresh(kind), grad), rtol=0, atol=1e-4
    )


@every_kind
def test_other_devices_are_never_read(kind):
    """Reading a value of a meta tensor raises an error."""
    weight = nn.Parameter(torch.empty(8, 6, device="meta"))
    weight.grad, version = torch.empty_like(weight), weight._version
    make(kind, weight, lr=torch.empty((), device="meta")).step()
    assert weight._version > version


@pytest.mark.parametrize("gram", [False, True])
@pytest.mark.parametrize("rank", [24, 4, 1])
def test_the_sixteen_bit_iterations_stay_near_the_core(gram, rank, monkeypatch):
    grad = torch.randn(24, rank) @ torch.randn(rank, 40)
    expected = update_for(fresh("Muon"), grad)
    use_expression(monkeypatch, in_float32=False)
    update = update_for(fresh("Muon", use_gram_newton_schulz=gram), grad)
    assert torch.linalg.matrix_norm(update, 2) < 1.3 * (24 / 40) ** 0.5
    assert 0.9 < (update * grad).sum() / (expected * grad).sum() < 1.1


def test_float64_weights_are_computed_in_float64():
    grad = torch.randn(24, 40)
    update = update_for(
        make("NorMuon", nn.Parameter(torch.zeros(24, 40).double()), lr=1), grad.double()
    )
    torch.testing.assert_close(
        update, update_for(fresh("NorMuon"), grad).double(), rtol=0, atol=1e-4
    )


@pytest.mark.parametrize("kind", ["NorMuon", "Dion2"])
def test_an_own_orthogonalizer_is_called(kind, path):
    def five_steps(matrices, epsilon):
        return orthic.newton_schulz(matrices, epsilon)

    grad = torch.randn(24, 40)
    torch.testing.assert_close(
        update_for(fresh(kind, newton_schulz_func=five_steps), grad),
        update_for(fresh(kind, use_polar_express=False), grad),
    )


@every_kind
def test_copies_and_checkpoints_continue_with_the_same_bits(kind):
    optimizer, grad, file = fresh(kind), torch.randn(24, 40), io.BytesIO()
    update_for(optimizer, torch.randn(24, 40))
    torch.save(optimizer.state_dict(), file)
    loaded, copied = fresh(kind), copy.deepcopy(optimizer)
    loaded.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    expected = update_for(optimizer, grad)
    assert torch.equal(update_for(loaded, grad), expected) and torch.equal(
        update_for(copied, grad), expected
    )


def test_loading_converts_completes_and_refuses():
    config = orthic.DionMixedPrecisionConfig(momentum_dtype=torch.bfloat16)
    optimizer, saved = fresh("Dion", mixed_precision_config=config), fresh("Dion").state_dict()
    del saved["state"][0]["Q"]
    saved["param_groups"][0]["mine"] = 7
    optimizer.load_state_dict(saved)
    (state,) = optimizer.state.values()
    assert state["momentum"].dtype == torch.bfloat16 and state["Q"].std() > 0.5
    assert optimizer.param_groups[0]["mine"] == 7
    saved["state"][0]["momentum"] = torch.zeros(2, 2)
    with pytest.raises(ValueError, match=r"momentum has shape \[2, 2\]"):
        optimizer.load_state_dict(saved)
    assert next(iter(optimizer.state.values())) is state

    flat = make("NorMuon", nn.Parameter(torch.zeros(2, 1, 3, 3)), flatten=True)
    saved = flat.state_dict()
    saved["state"] = {0: {"variance_neuron": torch.arange(6.0).reshape(2, 1, 3, 1)}}
    flat.load_state_dict(saved)
    assert flat.state_dict()["state"][0]["variance_neuron"].flatten().tolist() == [1, 4]


@pytest.mark.filterwarnings("ignore:torch.distributed is")
def test_distributed_checkpoints_work(tmp_path):
    from torch.distributed import checkpoint
    from torch.distributed.checkpoint.state_dict import (
        get_optimizer_state_dict,
        set_optimizer_state_dict,
    )

    models = [nn.Sequential(nn.Linear(5, 6), nn.Linear(6, 2)) for _ in range(2)]
    first, second = (orthic.NorMuon(orthic.param_groups(model)) for model in models)
    models[0](torch.randn(3, 5)).sum().backward()
    first.step()
    checkpoint.save(
        {"optimizer": get_optimizer_state_dict(models[0], first)}, checkpoint_id=tmp_path
    )
    state = {"optimizer": get_optimizer_state_dict(models[1], second)}
    checkpoint.load(state, checkpoint_id=tmp_path)
    set_optimizer_state_dict(models[1], second, state["optimizer"])
    torch.testing.assert_close(second.state_dict()["state"], first.state_dict()["state"])


def test_closures_scalers_and_new_groups_work():
    weight, bias = nn.Parameter(torch.randn(4, 4)), nn.Parameter(torch.ones(4))
    optimizer, scaler = orthic.Muon([weight], lr=0.1, weight_decay=0), torch.amp.GradScaler("cpu")
    with pytest.raises(ValueError, match="give it to adamw"):
        optimizer.add_param_group({"params": bias})
    with pytest.warns(UserWarning, match="dion ignores"):
        optimizer.add_param_group({"params": bias, "algorithm": "lion", "betas": (0.5, 0.75)})
    scaler.scale((weight.square() + bias).sum()).backward()
    scaler.step(optimizer)
    assert optimizer.state[bias]["momentum"].tolist() == [1] * 4

    def closure():
        optimizer.zero_grad()
        loss = weight.square().sum()
        loss.backward()
        return loss

    assert optimizer.step(closure) > optimizer.step(closure)


def test_each_group_has_its_own_tensor_rate():
    groups = [{"params": nn.Parameter(torch.zeros(2, 2))} for _ in range(2)]
    optimizer = orthic.Muon(groups, lr=torch.tensor(1.0))
    torch.optim.lr_scheduler.LambdaLR(optimizer, [lambda _: 1, lambda _: 0.5])
    assert [group["lr"] for group in optimizer.param_groups] == [1, 0.5]


def test_foreign_state_and_a_misshapen_orthogonalizer_are_refused():
    optimizer = fresh("Muon", newton_schulz_func=lambda matrix, epsilon: matrix[:1])
    with pytest.raises(ValueError, match=r"got shape \[24, 40\], but returned .*\[1, 40\]"):
        update_for(optimizer, torch.ones(24, 40))
    theirs = torch.optim.AdamW(optimizer.param_groups[0]["params"])
    theirs.step()
    with pytest.raises(ValueError, match="has step, exp_avg"):
        optimizer.load_state_dict(theirs.state_dict())


def test_autograd_notices_a_step():
    weight = nn.Parameter(torch.randn(4, 4))
    loss, weight.grad = weight.square().sum(), torch.ones(4, 4)
    orthic.Muon([weight]).step()
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()


def test_a_forked_child_can_use_threads():
    x = torch.randn(200, 300)
    expected = orthic.newton_schulz(x)
    if (child := os.fork()) == 0:
        os._exit(orthic.newton_schulz(x).tolist() != expected.tolist())
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize(
    ("kind", "keys", "error", "words"),
    [
        ("Muon", {"lr": -1}, ValueError, "lr is -1"),
        ("Muon", {"lr": "fast"}, TypeError, "lr is 'fast'"),
        ("Muon", {"betas": (0.9,)}, ValueError, "betas"),
        ("Muon", {"adjust_lr": "other"}, ValueError, "adjust_lr"),
        ("Muon", {"distributed_mesh": 3}, TypeError, "distributed_mesh"),
        ("Muon", {"group": {"algorithm": "dion"}}, ValueError, "algorithm"),
        ("Muon", {"group": {"num_heads": 2.5}}, ValueError, "num_heads"),
        ("Muon", {"group": {"split_sizes": [1, 2]}}, ValueError, "sum to 3"),
        ("Dion", {"group": {"num_heads": 2}}, ValueError, "dion cannot honour num_heads"),
        ("Dion", {"power_iters": 2}, ValueError, "power_iters"),
        ("Dion2", {"fraction": 0}, ValueError, "fraction is 0"),
        ("Dion3", {"selection_scope": "wide"}, ValueError, "selection_scope"),
    ],
)
def test_bad_arguments_are_named(kind, keys, error, words):
    with pytest.raises(error, match=words):
        make(kind, nn.Parameter(torch.zeros(4, 4)), **keys)


def test_state_that_was_tampered_with_is_refused():
    optimizer = fresh("Muon")
    (state,) = optimizer.state.values()
    for momentum, error in (
        (torch.zeros(2, 2), ValueError),
        (torch.zeros(24, 40).int(), TypeError),
    ):
        state["momentum"] = momentum
        with pytest.raises(error):
            update_for(optimizer, torch.ones(24, 40))


def test_dion2_tells_its_axis_once_per_shape(capsys):
    weights = [nn.Parameter(torch.zeros(shape)) for shape in ((4, 6), (4, 6), (6, 4))]
    for weight in weights:
        weight.grad = torch.ones_like(weight)
    for optimizer in (orthic.Dion2(weights), copy.copy(orthic.Dion2(weights, verbose=True))):
        optimizer.step()
        optimizer.step()
    assert capsys.readouterr().out.splitlines() == [
        "Dion2 selects rows of the weights of shape [4, 6]",
        "Dion2 selects columns of the weights of shape [6, 4]",
    ]
