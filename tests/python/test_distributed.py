"""Muon, NorMuon, Dion2 and NorDion2 on several ranks. test_distributed_dion.py has Dion."""

import copy
import math
import warnings

import orthic
import pytest
import torch
from orthic.optim import _core_engine, _phases
from orthic.optim._meshes import whole_of
from ranks import mesh_of
from sharded import Twins, use_expression
from torch import distributed, nn

# With 4 ranks, 9 rows leave the last one nothing, and 1 row all but the first.
WIDE = [(9, 40), (9, 40), (13, 29), (16, 24), (1, 7), (0, 3)]
SHAPES = [*WIDE, (31, 9), (40, 2)]
DDP, ROWS, COLUMNS = ({"dp": 4}, None), ({"fs": 4}, [0]), ({"fs": 4}, [1])
HYBRID, PAIR = ({"dp": 2, "fs": 2}, [None, 0]), ({"fs": 2}, [0])
GLOBAL = {"selection_scope": "global", "fraction": 0.4}
both_paths = pytest.mark.parametrize("path", ["core", "expression"])


def run(ranks, function, layout, *arguments):
    return ranks[math.prod(layout[0].values())].run(function, layout, *arguments)


def set_up(layout, kind, shapes, keys):
    mesh = mesh_of(**layout[0])
    twins, kind = Twins(shapes, mesh, layout[1]), getattr(orthic, kind)
    alone = kind([{"params": twins.whole, **keys}], lr=0.5)
    together = kind([{"params": twins.shared, **keys}], mesh[mesh.mesh_dim_names[-1]], lr=0.5)
    return twins, alone, together


def match_one_process(patch, layout, kind, shapes, keys, path):
    if path == "expression":
        use_expression(patch)
    patch.setattr(_phases, "ROUND_ELEMENTS", 300)
    twins, alone, together = set_up(layout, kind, shapes, keys)
    twins.assert_same_steps(alone, together)
    for whole, shared in zip(twins.whole, twins.shared, strict=True):
        state = {key: whole_of(value) for key, value in together.state[shared].items()}
        torch.testing.assert_close(state, alone.state[whole], rtol=1e-3, atol=1e-6)


@both_paths
@pytest.mark.parametrize(
    ("layout", "kind", "shapes", "keys"),
    [
        *((DDP, kind, [*SHAPES, (5, 6, 7)], {}) for kind in ("Muon", "NorMuon", "Dion2", "Dion3")),
        (({"dp": 2}, None), "NorMuon", [(12, 9)], {"split_sizes": [4, 8], "nesterov": True}),
        *((layout, "Muon", SHAPES, {}) for layout in (ROWS, COLUMNS, HYBRID, PAIR)),
        (ROWS, "Muon", SHAPES, {"nesterov": True, "cautious_wd": True, "adjust_lr": "rms_norm"}),
        (ROWS, "Muon", SHAPES, {"transposed": True}),
        *((layout, "Muon", [(9, 14)], {"split_sizes": [2, 7]}) for layout in (ROWS, COLUMNS)),
        *((layout, "Muon", [(9, 5, 2, 3)], {"flatten": True}) for layout in (ROWS, COLUMNS)),
        (COLUMNS, "Muon", [(12, 9)], {"num_heads": 3}),
        (({"ep": 2, "fs": 2}, [0, 1]), "Muon", [(3, 7, 9), (1, 7, 9)], {}),
        *((ROWS, kind, [(24, 9)], {"num_heads": 8}) for kind in ("NorMuon", "Dion2", "Dion3")),
        *((ROWS, kind, [(9, 6, 7)], {}) for kind in ("NorMuon", "Dion2", "Dion3")),
        *((layout, "Dion2", WIDE, GLOBAL) for layout in (ROWS, HYBRID)),
        (COLUMNS, "Dion2", [(31, 9)], GLOBAL),
        (COLUMNS, "Dion2", [(3, 9, 20)], GLOBAL),
        (ROWS, "Dion2", WIDE, {"fraction": 1}),
        *((HYBRID, "Muon", [(9,), (1, 7)], {"algorithm": name}) for name in ("adamw", "lion")),
    ],
    ids=str,
)
def test_ranks_match_one_process(ranks, layout, kind, shapes, keys, path):
    run(ranks, match_one_process, layout, kind, shapes, keys, path)


def follow_the_rules_of_shards(patch, layout, kind, keys, path):
    """The first step in plain terms: ranks rescale their own rows, and may select among them."""
    if path == "expression":
        use_expression(patch)
    twins, _, optimizer = set_up(layout, kind, [(13, 11)], keys | {"weight_decay": 0})
    twins.draw_gradients()
    optimizer.step()
    grad, shards = twins.whole[0].grad, torch.arange(13).split(4)
    sizes, chosen = grad.abs().sum(1), torch.arange(13)
    if keys == GLOBAL:
        chosen = sizes.topk(6).indices
    elif kind != "NorMuon":
        chosen = torch.cat([rows[sizes[rows].argsort(descending=True)[:2]] for rows in shards])
    update, momentum = torch.zeros(13, 11), grad.clone()
    update[chosen] = orthic.polar_express(grad[chosen], 1e-8)
    momentum[chosen] *= 1 if kind == "NorMuon" else 0.95
    variance = 0.05 * update.square().mean(1, keepdim=True)
    for rows in shards if kind != "Dion2" else ():
        even = update[rows] / (variance[rows].sqrt() + 1e-8)
        update[rows] = even * update[rows].norm() / even.norm().clamp(min=1e-8)
    twins.whole[0].data -= 0.5 * math.sqrt(13 / 11) * update
    twins.assert_same_update()
    (state,) = optimizer.state.values()
    torch.testing.assert_close(state["momentum"].full_tensor(), momentum)
    if kind != "Dion2":
        torch.testing.assert_close(state["variance_neuron"].full_tensor(), variance)


@both_paths
@pytest.mark.parametrize(
    ("kind", "keys"),
    [
        ("NorMuon", {}),
        ("Dion2", {"fraction": 0.4}),
        ("Dion3", {"fraction": 0.4}),
        ("Dion3", GLOBAL),
    ],
    ids=str,
)
def test_results_that_depend_on_the_shards(ranks, kind, keys, path):
    run(ranks, follow_the_rules_of_shards, ROWS, kind, keys, path)


def count_matrices(patch, layout):
    counts, orthogonalize = [], _core_engine.Core.orthogonalize
    patch.setattr(
        _core_engine.Core,
        "orthogonalize",
        lambda core, matrices: (counts.append(len(matrices)), orthogonalize(core, matrices)),
    )
    twins, _, optimizer = set_up(layout, "Muon", [(8, 9), (9, 8), (8, 9), (9, 8)] * 2, {})
    twins.draw_gradients()
    optimizer.step()
    return sum(counts)


@pytest.mark.parametrize("layout", [DDP, ROWS, HYBRID], ids=str)
def test_each_matrix_is_orthogonalized_once(ranks, layout):
    assert run(ranks, count_matrices, layout) == [2, 2, 2, 2]


def step_in_sixteen_bits(patch, layout):
    use_expression(patch, in_float32=False)
    weight = nn.Parameter(torch.ones(24, 40, dtype=torch.bfloat16))
    weight.grad = torch.randn_like(weight)
    orthic.Muon([weight], distributed.group.WORLD, use_gram_newton_schulz=True).step()
    return weight.float().tolist()


def test_replicas_keep_the_same_bits_in_sixteen_bit_arithmetic(ranks):
    first, *others = run(ranks, step_in_sixteen_bits, DDP)
    assert others == [first] * 3 and torch.tensor(first).std() > 0


def skip_together(patch, layout, path):
    if path == "expression":
        use_expression(patch)
    twins, alone, together = set_up(layout, "Dion3", WIDE, GLOBAL)
    twins.assert_same_steps(alone, together, tolerance=1)
    everything = twins.shared, together.state_dict()["state"]
    before = copy.deepcopy(everything)
    if distributed.get_rank() == 2:
        twins.shared[3].grad.to_local()[0, 0] = torch.nan
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        together.step()
    torch.testing.assert_close(everything, before, rtol=0, atol=0)
    return any("NaN" in str(warning.message) for warning in caught)


@both_paths
def test_a_nan_on_one_rank_stops_all(ranks, path):
    assert run(ranks, skip_together, HYBRID, path) == [path == "core"] * 4


def shard_pytorchs_muon(patch, layout, path):
    if path == "expression":
        use_expression(patch)
    twins = Twins(
        [(9, 40), (31, 9), (5, 6, 7, 2), (5, 9, 8), (7, 3)], mesh_of(**layout[0]), layout[1]
    )
    alone, together = (
        orthic.optim.Muon([{"params": each[:4]}, {"params": each[4:], "use_muon": False}], lr=0.1)
        for each in (twins.whole, twins.shared)
    )
    twins.assert_same_steps(alone, together)


@both_paths
@pytest.mark.parametrize("layout", [ROWS, COLUMNS, HYBRID], ids=str)
def test_pytorchs_muon_follows_the_placements(ranks, layout, path):
    run(ranks, shard_pytorchs_muon, layout, path)


def refuse(patch, layout):
    for axes, kind, keys, words in (
        ([None, 1], "NorMuon", {}, "needs whole rows"),
        ([0, 1], "Muon", {}, "sharded over 2 mesh dimensions"),
        ([None, 0], "Muon", {"num_heads": 3}, "num_heads is 3, which the 2 ranks"),
    ):
        with pytest.raises(ValueError, match=words):
            set_up((layout[0], axes), kind, [(6, 6)], keys)
    twins, _, optimizer = set_up(layout, "Muon", [(6, 6)], {})
    with pytest.raises(ValueError, match="distributed_mesh has 2 dimensions"):
        orthic.Muon(twins.shared, twins.mesh)
    twins.draw_gradients()
    if distributed.get_rank() == 1:
        optimizer.zero_grad()
    with pytest.raises(ValueError, match="gradients for different parameters"):
        optimizer.step()


def test_what_cannot_work_is_refused_on_all_ranks(ranks):
    run(ranks, refuse, HYBRID)


def load_and_copy(patch, layout):
    twins, alone, together = set_up(layout, "Muon", SHAPES, {})
    twins.assert_same_steps(alone, together)
    loaded = orthic.Muon(twins.shared)
    loaded.load_state_dict(alone.state_dict())
    twins.assert_same_steps(alone, loaded)
    alone.load_state_dict(loaded.state_dict())
    together.load_state_dict(loaded.state_dict())
    together = copy.deepcopy(together)
    twins.shared = together.param_groups[0]["params"]
    twins.assert_same_steps(alone, together)


def test_state_moves_between_one_process_and_shards(ranks):
    run(ranks, load_and_copy, ROWS)
