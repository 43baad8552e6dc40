"""Dion on replicas, shards and tensor-parallel parts."""

import dataclasses
import math

import orthic
import pytest
import torch
from orthic.optim import _core_engine
from orthic.optim._meshes import whole_of
from ranks import mesh_of
from sharded import Twins, use_expression
from torch import distributed, nn
from torch.distributed import checkpoint
from torch.distributed.tensor import Replicate, Shard

SHAPES = [(9, 40), (31, 9), (13, 29), (16, 16), (1, 7)]
if torch.__version__ >= "2.11":  # PyTorch 2.5 cannot gather these shapes' empty shards
    SHAPES += [(7, 1), (0, 3)]
ARGUMENTS = {"dp": "replicate_mesh", "fs": "outer_shard_mesh", "tp": "inner_shard_mesh"}


class PlainDion:
    """The equations in float64, from the same first Q."""

    def __init__(self, weights, dion):
        shared = dion.param_groups[0]["params"]
        self.weights, self.momenta = weights, [torch.zeros(w.shape).double() for w in weights]
        self.bases = [whole_of(dion.state[w]["Q"]).double() for w in shared]
        self.turned = [dion.param_config(w).is_transposed for w in shared]

    def step(self):
        for w, m, q, turned in zip(
            self.weights, self.momenta, self.bases, self.turned, strict=True
        ):
            m += w.grad
            b = m.T if turned else m
            p = torch.linalg.qr(b @ q).Q
            r = b.T @ p
            b -= 0.05 * p @ r.T
            q.copy_(r / r.norm(dim=0))
            update = math.sqrt(w.shape[0] / w.shape[1]) * (q @ p.T if turned else p @ q.T)
            w.data = 0.995 * w.data - 0.5 * update.float()


def set_up(sizes, axes, shapes=SHAPES, weights_on=None, **keys):
    mesh = mesh_of(**sizes)
    twins = Twins(shapes, mesh[weights_on] if weights_on else mesh, axes)
    meshes = {ARGUMENTS[name]: mesh[name] for name in sizes}
    dion = orthic.Dion(twins.shared, **meshes, **{"lr": 0.5, "rank_fraction": 0.25} | keys)
    has_own_gradients = "dp" in sizes and keys.get("replicate_mesh_grad_sync", True)
    return twins, dion, mesh["dp"] if has_own_gradients else None


def follow_the_equations(patch, sizes, axes, keys, path):
    if path == "expression":
        use_expression(patch)
    twins, dion, replicas = set_up(sizes, axes, **keys)
    plain = PlainDion(twins.whole, dion)
    twins.assert_same_steps(plain, dion, replicas)
    dion.synchronize_for_checkpoint()
    for weight, momentum in zip(twins.shared, plain.momenta, strict=True):
        own = whole_of(dion.state[weight]["momentum"])
        torch.testing.assert_close(own, momentum.float(), rtol=0, atol=1e-4)


@pytest.mark.parametrize("path", ["core", "expression"])
@pytest.mark.parametrize(
    ("sizes", "axes", "keys"),
    [
        ({"dp": 2}, None, {}),
        ({"dp": 4}, None, {"rank_fraction": 0.75}),
        ({"dp": 4}, None, {"replicate_mesh_grad_sync": False}),
        *(({name: 4}, [axis], {}) for name in ("fs", "tp") for axis in (0, 1)),
        ({"fs": 2, "tp": 2}, [0, 1], {}),
        ({"fs": 2, "tp": 2}, [1, 0], {"rank_multiple_of": 4}),
        ({"fs": 2, "tp": 2}, [0, None], {}),
        ({"dp": 2, "fs": 2}, [None, 0], {"replicate_mesh_grad_sync": False}),
        ({"dp": 2, "fs": 2}, [None, 0], {}),
        ({"dp": 2, "fs": 2}, [0], {"weights_on": "fs"}),
        ({"dp": 2, "fs": 1, "tp": 2}, [1, 0], {"weights_on": ("fs", "tp")}),
        ({"dp": 1, "fs": 1, "tp": 2}, [None, 0, 1], {}),
    ],
    ids=str,
)
def test_ranks_follow_the_equations(ranks, sizes, axes, keys, path):
    ranks[math.prod(sizes.values())].run(follow_the_equations, sizes, axes, keys, path)


def match_one_process(patch):
    """Sharded rows force the transposed form, which one process takes for wide matrices."""
    twins, dion, replicas = set_up({"dp": 2, "fs": 2}, [0], [(9, 40), (13, 29)], "fs")
    biases = Twins([(5,), (1,)], twins.mesh, [0])
    alone = orthic.Dion(twins.whole, lr=0.5, rank_fraction=0.25)
    alone.add_param_group({"params": biases.whole, "algorithm": "adamw"})
    dion.add_param_group({"params": biases.shared, "algorithm": "adamw"})
    twins.whole += biases.whole
    twins.shared += biases.shared
    twins.assert_same_steps(alone, dion, replicas)


def test_ranks_match_one_process_with_an_adamw_group(ranks):
    ranks[4].run(match_one_process)


def overflow_on_one_replica(patch):
    twins, dion, replicas = set_up({"dp": 2}, None, [(9, 40)])
    alone, scaler = (
        orthic.Dion(twins.whole, lr=0.5, rank_fraction=0.25),
        torch.amp.GradScaler("cpu"),
    )
    for overflows in (True, False, False):
        twins.draw_gradients(replicas)
        (weight,) = twins.shared
        weight.grad = scaler.scale(weight.grad)
        if overflows and distributed.get_rank() == 1:
            weight.grad[0, 0] = torch.inf
        scaler.step(dion)
        scaler.update()
        if not overflows:
            alone.step()
        twins.assert_same_update()


def test_replicas_skip_together_under_a_scaler(ranks):
    ranks[2].run(overflow_on_one_replica)


def describe(patch):
    twins, dion, _ = set_up({"dp": 1, "fs": 2, "tp": 2}, [None, 1, 0], [(8, 24), (2, 2)])
    config = dion.param_config(twins.shared[0])
    assert config == orthic.DionParamConfig(
        1,
        0,
        1,
        2,
        (Replicate(), Shard(0), Shard(1)),
        (Replicate(), Shard(0), Replicate()),
        False,
        True,
    )
    q = dion.state[twins.shared[0]]["Q"]
    assert q.shape == (24, 2) and q.placements == config.Q_sharded_placements
    assert not dion.param_config(twins.shared[1]).compressed_all_reduce
    with pytest.raises(dataclasses.FrozenInstanceError):
        config.is_transposed = True
    fs, tp = twins.mesh["fs"], twins.mesh["tp"]
    for meshes, words in (((None, fs, None), "dimension tp"), ((fs, fs, tp), "different meshes")):
        with pytest.raises(ValueError, match=words):
            orthic.Dion(twins.shared, *meshes)
    with pytest.raises(ValueError, match="different axes"):
        set_up({"fs": 2, "tp": 2}, [0, 0])


def test_layouts_are_described_or_refused(ranks):
    ranks[4].run(describe)


def test_one_process_has_a_layout_too():
    weight = nn.Parameter(torch.zeros(3, 5))
    dion = orthic.Dion([weight])
    assert dion.param_config(weight) == orthic.DionParamConfig(is_transposed=True)
    with pytest.raises(ValueError, match="none of this optimizer's groups"):
        dion.param_config(weight.clone())


def count_work(patch, keys):
    """Of one step: the bytes that this rank gives to collectives, and the matrices that it owns."""
    twins, dion, replicas = set_up({"dp": 2}, None, [(256, 512)] * 4, **keys)
    counts = {"bytes": 0, "matrices": 0}

    def count(owner, name, key, amount):
        function = getattr(owner, name)

        def counting(*arguments, **keys):
            counts[key] += amount(*arguments)
            return function(*arguments, **keys)

        patch.setattr(owner, name, counting)

    # With two ranks, these are the bytes that each sends.
    rank = distributed.get_rank()
    count(distributed, "all_reduce", "bytes", lambda tensor, *_: tensor.nbytes)
    count(distributed, "broadcast", "bytes", lambda tensor, root: tensor.nbytes * (root == rank))
    count(distributed, "all_to_all_single", "bytes", lambda *given: 4 * given[3][1 - rank])
    count(_core_engine.Core, "orthogonalize", "matrices", lambda _, matrices: len(matrices))
    twins.draw_gradients(replicas)
    dion.step()
    return counts


def test_compressed_sync_sends_only_the_factors(ranks):
    votes, gradients, factors = 24, 4 * 256 * 512 * 4, 4 * (256 + 512) * 16 * 4
    compressed = ranks[2].run(count_work, {"rank_fraction": 1 / 16})
    assert compressed == [{"bytes": votes + factors, "matrices": 2}] * 2
    assert all(
        full["bytes"] > gradients > 10 * factors
        for full in ranks[2].run(count_work, {"rank_fraction": 1})
    )


def continue_from(patch, folder, sizes, axes, loads):
    """Both layouts hold the same matrices in the transposed form."""
    twins, dion, replicas = set_up(sizes, axes, [(9, 40), (13, 29)])
    alone = orthic.Dion(twins.whole, lr=0.5, rank_fraction=0.25)
    for _ in range(2):
        twins.draw_gradients(mesh_of(dp=2)["dp"] if loads else replicas)
        alone.step()
        if not loads:
            dion.step()
    dion.synchronize_for_checkpoint()
    state = {"weights": [w.data for w in twins.shared], "optimizer": dion.state_dict()}
    (checkpoint.load if loads else checkpoint.save)(state, checkpoint_id=folder)
    dion.load_state_dict(state["optimizer"])
    twins.assert_same_steps(alone, dion, replicas)


def test_a_checkpoint_continues_on_another_layout(ranks, tmp_path):
    ranks[4].run(continue_from, tmp_path, {"dp": 2, "fs": 2}, [None, 0], False)
    ranks[2].run(continue_from, tmp_path, {"tp": 2}, [1], True)


def iterate_twice(patch, sizes, axes):
    mesh = mesh_of(**sizes)
    twins, meshes = Twins([(31, 9)], mesh, axes), {ARGUMENTS[name]: mesh[name] for name in sizes}
    keys = {"lr": 0.5, "rank_fraction": 0.25, "power_iters": 2}
    alone = orthic.DionReference(twins.whole, **keys)
    together = orthic.DionReference(twins.shared, **meshes, **keys)
    twins.assert_same_steps(alone, together, mesh["dp"] if "dp" in sizes else None)


@pytest.mark.parametrize(
    ("sizes", "axes"), [({"dp": 2, "fs": 2}, [None, 1]), ({"fs": 2, "tp": 2}, [1, 0])], ids=str
)
def test_more_power_iterations_match_one_process(ranks, sizes, axes):
    ranks[4].run(iterate_twice, sizes, axes)
