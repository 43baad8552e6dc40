"""Programs and pickles of release 0.1 keep working. Additions are allowed."""

import json
from pathlib import Path
from pkgutil import resolve_name

import orthic
import pytest
import released
import torch
from released import use

DATA = Path(__file__).parents[1] / "data"
SIGNATURES = json.loads((DATA / "release-0.1/signatures.json").read_text())
LAYERS = ("LayerNorm", "RMSNorm", "MOLE", "swapped MOLE", *released.RECIPES)
POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")


@pytest.fixture
def stored():
    return torch.load(DATA / "version-1/objects.pt", weights_only=False)


def assert_as_released(result, stored, name):
    torch.testing.assert_close(result, stored["results"][name], rtol=5e-5, atol=5e-5)


def breaks(before, now):
    """The parameters on which some call that was right would now fail, or mean something else."""
    places = {name: (place, kind, default) for place, (name, kind, default) in enumerate(now)}
    for place, (name, kind, default) in enumerate(before):
        if kind.startswith("VAR_"):
            twins = [i for i, each in enumerate(now) if each[1] == kind]
            if not twins or (kind == "VAR_POSITIONAL" and twins != [place]):
                yield name
            continue
        new_place, new_kind, new_default = places.pop(name, (None, None, None))
        has_moved = kind in POSITIONAL and new_place != place
        is_taken = new_kind in (kind, "POSITIONAL_OR_KEYWORD")
        if has_moved or not is_taken or default not in (None, new_default):
            yield name
    for name, (_, kind, default) in places.items():
        if default is None and not kind.startswith("VAR_"):
            yield name


@pytest.mark.parametrize(
    ("now", "broken"),
    [
        (lambda a=0, b=1, c=2, d=3, *more, **keys: 0, []),
        (lambda b, a=1, *, c=2, **keys: 0, ["a", "b"]),
        (lambda a, *, b=1, c=2, **keys: 0, ["b"]),
        (lambda a, b=1, *, c=3, **keys: 0, ["c"]),
        (lambda a, b=1, *, d, **keys: 0, ["c", "d"]),
        (lambda a, b=1, *, c=2: 0, ["keys"]),
    ],
)
def test_changed_signatures_are_told_from_extended_ones(now, broken):
    before = released.parameters_of(lambda a, b=1, *, c=2, **keys: 0)
    assert list(breaks(before, released.parameters_of(now))) == broken


@pytest.mark.parametrize("path", SIGNATURES)
def test_names_import_and_take_their_arguments(path):
    thing = resolve_name(path)
    if SIGNATURES[path] is not None:
        assert list(breaks(SIGNATURES[path], released.parameters_of(thing))) == []


@pytest.mark.parametrize("module", ["orthic", "orthic.nn", "orthic.float8"])
def test_a_star_imports_as_much(module):
    names = {path.split(":")[1] for path in SIGNATURES if path.startswith(f"{module}:")}
    assert names <= set(resolve_name(module).__all__)


def test_other_names_mean_the_same():
    assert orthic.Dion3 is orthic.NorDion2 and orthic.nn.MOLEDGL is orthic.nn.MOLE
    assert orthic.newton_schulz_triton is orthic.zeropower_via_newtonschulz5 is orthic.newton_schulz
    assert orthic.polar_express_triton is orthic.polar_express


@pytest.mark.parametrize("name", released.CALLS)
def test_functions_give_what_they_gave(stored, name):
    assert_as_released(released.CALLS[name](), stored, name)


def test_pickled_configurations_equal_new_ones(stored):
    assert stored["configurations"] == released.configurations()


@pytest.mark.parametrize("name", [*released.OPTIMIZERS, *released.SCHEDULES, *LAYERS])
def test_pickled_objects_continue(stored, name):
    assert_as_released(use(stored["objects"][name]), stored, name)


@pytest.mark.parametrize("name", released.OPTIMIZERS)
def test_new_optimizers_continue_from_stored_states(stored, name):
    optimizer, pickled = released.new_optimizer(name), stored["objects"][name]
    for new, old in zip(*map(released.weights_of, (optimizer, pickled)), strict=True):
        new.data = old.data
    optimizer.load_state_dict(stored["states"][name])
    assert_as_released(use(optimizer), stored, name)


@pytest.mark.parametrize("name", released.SCHEDULES)
def test_new_schedulers_continue_from_stored_states(stored, name):
    scheduler = released.new_scheduler(name)
    scheduler.load_state_dict(stored["states"][name])
    assert_as_released(use(scheduler), stored, name)


def test_new_layers_take_stored_states(stored):
    for name, layer in (
        ("LayerNorm", orthic.nn.LayerNorm(4, eps=0.1)),
        ("RMSNorm", orthic.nn.RMSNorm(4, eps=0.1)),
        ("MOLE", orthic.nn.MOLE(3, 4, 2, stored["objects"]["MOLE"].global_mole_tensors, True)),
        ("tensorwise", orthic.float8.Float8Linear(4, 3)),
    ):
        layer.load_state_dict(stored["states"][name])
        assert_as_released(use(layer), stored, name)


def test_optimizers_pickled_with_their_schedulers_continue():
    """It holds whole objects after two steps, and the weights that the third gave."""
    stored = torch.load(DATA / "version-1/pickles.pt", weights_only=False)
    assert stored["config"] == orthic.DionParamConfig(is_transposed=True)
    for optimizer, scheduler, grad, expected, rate in stored["runs"]:
        (weight,) = optimizer.param_groups[0]["params"]
        weight.grad = grad
        scheduler.load_state_dict(scheduler.state_dict())
        optimizer.step()
        scheduler.step()
        torch.testing.assert_close(weight.detach(), expected, rtol=0, atol=1e-5)
        assert optimizer.param_groups[0]["lr"] == pytest.approx(rate)
