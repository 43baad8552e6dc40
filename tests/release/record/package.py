"""Records the names, signatures, pickles and results of the package that Python finds.

Usage: package.py SIGNATURES PICKLES, with tests/python on PYTHONPATH.
"""

import copy
import inspect
import json
import pkgutil
import sys
from enum import Enum
from importlib import import_module
from pathlib import Path

import orthic
import released
import torch
from orthic import float8
from released import filled, parameters_of, use, values


def public_names():
    """Whatever some __all__ lists, in every module without an underscore that has it."""
    found = pkgutil.walk_packages(orthic.__path__, "orthic.")
    modules = [orthic, *(import_module(each.name) for each in found if "._" not in each.name)]
    exported = {name: getattr(m, name) for m in modules for name in getattr(m, "__all__", ())}
    for module in modules:
        for name, thing in exported.items():
            if getattr(module, name, None) is thing:
                yield f"{module.__name__}:{name}", thing


def signatures():
    """None stands for what cannot be called."""
    for path, thing in public_names():
        is_enum = inspect.isclass(thing) and issubclass(thing, Enum)
        yield path, parameters_of(thing) if callable(thing) and not is_enum else None
        if inspect.isclass(thing) and path.startswith(f"{thing.__module__}:"):
            own = (base for base in thing.__mro__ if base.__module__.startswith("orthic"))
            for name in sorted({name for base in own for name in vars(base) if name[0] != "_"}):
                member = getattr(thing, name)
                yield f"{path}.{name}", parameters_of(member) if callable(member) else None


def layers():
    shared = orthic.nn.MOLEGlobals(values(2, 3), torch.tensor([4, 3]), 1)
    foreign = orthic.nn.MOLE(3, 4, 2, shared, False)
    foreign.__class__ = released.MOLE
    yield "LayerNorm", orthic.nn.LayerNorm(4, eps=0.1)
    yield "RMSNorm", orthic.nn.RMSNorm(4, eps=0.1)
    yield "MOLE", orthic.nn.MOLE(3, 4, 2, shared, True)
    yield "swapped MOLE", orthic.nn.swap_mole(foreign)
    for recipe in released.RECIPES:
        config = float8.Float8LinearConfig.from_recipe_name(recipe)
        yield recipe, float8.Float8Linear(4, 3, config=config)


def pickles():
    stepped = {name: released.new_optimizer(name) for name in released.OPTIMIZERS}
    stepped |= {name: released.new_scheduler(name) for name in released.SCHEDULES}
    for thing in stepped.values():
        use(thing, phase=10)
        use(thing, phase=20)
    objects = stepped | {name: filled(layer) for name, layer in layers()}
    results = {name: use(copy.deepcopy(thing)) for name, thing in objects.items()}
    return {
        "objects": objects,
        "states": {name: thing.state_dict() for name, thing in objects.items()},
        "configurations": released.configurations(),
        "results": results | {name: call() for name, call in released.CALLS.items()},
    }


if __name__ == "__main__":
    rows = ",\n".join(f"{json.dumps(path)}: {json.dumps(each)}" for path, each in signatures())
    Path(sys.argv[1]).write_text(f"{{\n{rows}\n}}\n")
    torch.save(pickles(), sys.argv[2])
