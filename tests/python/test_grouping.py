import orthic
import pytest
import torch
import transformers
from torch import nn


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


def test_gpt2_learns_in_the_trainer_of_transformers(tmp_path):
    config = transformers.GPT2Config(
        vocab_size=20,
        n_positions=16,
        n_embd=16,
        n_layer=1,
        n_head=2,
        bos_token_id=0,
        eos_token_id=0,
    )
    model = transformers.GPT2LMHeadModel(config)
    assert roles(model)["transformer.h.0.mlp.c_fc.weight"] == "transposed"
    assert roles(model)["transformer.wte.weight"] == "adamw"
    rows = [
        {"input_ids": ids, "labels": ids}
        for ids in (torch.arange(16) + torch.arange(64)[:, None]) % 20
    ]
    arguments = transformers.TrainingArguments(
        tmp_path,
        max_steps=40,
        save_steps=20,
        logging_steps=10,
        report_to=[],
        use_cpu=True,
        disable_tqdm=True,
    )
    optimizer = orthic.Muon(orthic.param_groups(model), lr=0.02)
    trainer = transformers.Trainer(
        model, arguments, train_dataset=rows, optimizers=(optimizer, None)
    )
    trainer.train()
    losses = [line["loss"] for line in trainer.state.log_history if "loss" in line]
    assert losses[-1] < losses[0] / 2
