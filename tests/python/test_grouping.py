import warnings

import orthic
import pytest
import torch
from torch import nn
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import checkpoint_wrapper


def roles(model, **keys):
    names = {weight: name for name, weight in model.named_parameters()}
    return {
        names[weight]: group.get("algorithm") or next(iter(group.keys() - {"params"}), "matrix")
        for group in orthic.param_groups(model, **keys)
        for weight in group["params"]
    }


def test_each_kind_of_parameter_finds_its_group(capsys):
    model = nn.ModuleDict(
        {
            "tokens": nn.Embedding(9, 4),
            "conv": nn.Conv2d(2, 3, 3, bias=False),
            "inner": nn.Linear(4, 4),
            "norm": nn.RMSNorm((4, 4)),
            "frozen": nn.Linear(4, 4).requires_grad_(False),
            "out": nn.Linear(4, 9, bias=False),
        }
    )
    model.experts = nn.Parameter(torch.zeros(3, 4, 4))
    expected = dict.fromkeys(("tokens.weight", "inner.bias", "norm.weight", "out.weight"), "adamw")
    assert roles(model, verbose=True) == expected | {
        "experts": "matrix",
        "inner.weight": "matrix",
        "conv.weight": "flatten",
    }
    assert "out.weight [9, 4]: adamw (head)\n" in capsys.readouterr().out
    assert roles(model, overrides={"out.*": "matrix"})["out.weight"] == "matrix"
    with pytest.raises(ValueError, match="matches no parameter"):
        roles(model, overrides={"router": "adamw"})


@pytest.mark.parametrize("name, outputs", [("decoder", 9), ("lm_head", 7)])
def test_a_head_that_is_not_the_last_linear_layer_gets_a_warning(name, outputs):
    layers = {"tokens": nn.Embedding(9, 4), name: nn.Linear(4, outputs), "router": nn.Linear(4, 3)}
    model = nn.ModuleDict(layers)
    with pytest.warns(UserWarning, match=f'pass overrides={{"{name}.weight": "adamw"}}'):
        assert roles(model)[f"{name}.weight"] == "matrix"
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for role in ("adamw", "matrix"):
            assert roles(model, overrides={f"{name}.weight": role})[f"{name}.weight"] == role
        del model["router"]
        assert roles(model)[f"{name}.weight"] == "adamw"


class Conv1D(nn.Linear):
    """Named as the layer of transformers that stores [inputs, outputs]."""


def test_wrapped_layers_keep_their_roles():
    layers = nn.Embedding(9, 4), nn.Conv1d(4, 4, 3, bias=False), Conv1D(4, 4, False)
    model = nn.Sequential(*layers, nn.Linear(4, 4, False), nn.Linear(4, 9, False))
    expected = ["adamw", "flatten", "transposed", "matrix", "adamw"]
    for layer in model:
        nn.utils.parametrize.register_parametrization(layer, "weight", nn.Identity())
    for wrapped in (model, torch.compile(nn.Sequential(*map(checkpoint_wrapper, model)))):
        assert [role for _, role in sorted(roles(wrapped).items())] == expected
    with pytest.raises(TypeError, match="pass the model itself"):
        orthic.param_groups(model.parameters())
