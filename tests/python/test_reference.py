"""The optimizers against values and checkpoints recorded from microsoft/dion."""

import json
from pathlib import Path

import orthic
import pytest
import torch
from safetensors import safe_open

DATA = Path(__file__).parent.parent / "data"


def names(folder):
    return sorted(file.stem for file in (DATA / folder).iterdir())


def open_case(name, start):
    with safe_open(DATA / f"optimizers/{name}.safetensors", "pt") as file:
        keys, metadata = file.keys(), file.metadata()
        tensors = {key: file.get_tensor(key) for key in keys}
    weight = torch.nn.Parameter(tensors[start].clone())
    group = {"params": [weight], **json.loads(metadata["group"])}
    return (
        weight,
        getattr(orthic, metadata["optimizer"])([group], **json.loads(metadata["kwargs"])),
        tensors,
    )


def check_steps(weight, optimizer, tensors, steps):
    for i in steps:
        before, weight.grad = weight.detach().clone(), tensors[f"grad.{i}"]
        optimizer.step()
        assert torch.dist(weight, tensors[f"expected.{i}"]) < 1e-4 * torch.dist(
            before, tensors[f"expected.{i}"]
        )


@pytest.mark.parametrize("name", names("optimizers"))
def test_every_update_matches(name, path):
    weight, optimizer, tensors = open_case(name, "param")
    if "Q" in tensors:
        optimizer.state[weight]["Q"].copy_(tensors["Q"])
    check_steps(weight, optimizer, tensors, range(4))


@pytest.mark.parametrize("name", names("state"))
def test_a_checkpoint_of_dion_continues(name):
    weight, optimizer, tensors = open_case(name, "expected.1")
    saved = torch.load(DATA / f"state/{name}.pt", weights_only=True)
    assert set(optimizer.state[weight]) == set(saved["state"][0])
    assert set(optimizer.param_groups[0]) == set(saved["param_groups"][0])
    saved["state"][0].pop("step_dev", None)  # as in Dion's groups: the count comes from the group
    optimizer.load_state_dict(saved)
    check_steps(weight, optimizer, tensors, (2, 3))
