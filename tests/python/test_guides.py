"""The three guides, word for word and at full size, with the results that they promise."""

import csv
import json
import random
import re
import sysconfig
from pathlib import Path

import gguf
import orthic
import torch
from command import COMMAND, metrics
from downloads import download
from manual import ROOT, blocks, run_commands, run_python

GUIDES = ROOT / "docs/guides"
MODEL = "SmolLM2-135M-Instruct"
MODEL_FILES = (
    "config.json",
    "generation_config.json",
    "tokenizer_config.json",
    "tokenizer.json",
    "model.safetensors",
)
TICKETS = {
    "billing": ("I was charged twice for my {}.", "The invoice for my {} is wrong."),
    "delivery": ("Where is the parcel with my {}?", "The courier lost my {}."),
    "repair": ("My {} stopped working.", "There is a crack in my {}."),
}
PRODUCTS = "lamp", "kettle", "chair", "phone", "printer", "desk", "router", "blender", "heater"


def output_of(printed, start):
    return next(text for line, text in printed.items() if line.startswith(start))


def test_teach_a_task(tmp_path, monkeypatch):
    page = GUIDES / "teach-a-task.md"
    for name in MODEL_FILES:
        download(f"HuggingFaceTB/{MODEL}", name, tmp_path / MODEL)
    rows = [(t.format(p), c) for c, texts in TICKETS.items() for t in texts for p in PRODUCTS]
    random.Random(0).shuffle(rows)
    for name, part in (("tickets.csv", rows[12:]), ("more-tickets.csv", rows[:12])):
        with (tmp_path / name).open("w", newline="") as file:
            file.write(blocks(page, "csv")[0])
            csv.writer(file).writerows(part)

    printed = run_commands(page, tmp_path, Path(COMMAND).parent)

    assert "⟦billing<|im_end|>⟧" in output_of(printed, "orthic preview")
    accuracy = float(re.findall(r"exact_match: (.+)", output_of(printed, "orthic eval"))[0])
    answers = list(map(json.loads, (tmp_path / "answers.jsonl").read_text().splitlines()))
    assert accuracy >= 0.9
    assert sum(row["output"] == row["category"] for row in answers) >= 0.9 * 15
    assert "tokenizer.chat_template" in gguf.GGUFReader(tmp_path / "tickets.gguf").fields
    assert "tickets.gguf" in (tmp_path / "Modelfile").read_text()
    monkeypatch.chdir(tmp_path)
    assert run_python(page)["answer"] == "delivery"


def test_pretrain_and_compare(tmp_path):
    sources = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    (tmp_path / "book.txt").write_bytes(b"".join(p.read_bytes() for p in sources)[: 10**6])

    printed = run_commands(GUIDES / "pretrain-and-compare.md", tmp_path, Path(COMMAND).parent)

    runs = {run.name: metrics(run, "val_loss") for run in (tmp_path / "runs").iterdir()}
    table = output_of(printed, "orthic report").split("validation")[1]
    names = "normuon", "muon", "dion2", "adamw"
    loss = {name: float(re.findall(rf"runs/{name} +(\S+)", table)[0]) for name in names}
    assert max(loss["normuon"], loss["muon"], loss["dion2"]) < loss["adamw"] < 3
    assert len({runs[name][0] for name in names}) == 1  # the same first weights
    assert max(runs["normuon"][-1], runs["speedrun"][-1]) < loss["normuon"]
    assert all(f"runs/{name}" in (tmp_path / "optimizers.svg").read_text() for name in names)


def test_pytorch_drop_ins():
    torch.manual_seed(0)
    names = run_python(GUIDES / "pytorch-drop-ins.md")

    model, rows, experts = names["model"], names["rows"], names["experts"]
    assert type(model[4]) is orthic.nn.LayerNorm
    assert names["loss"] < 0.1  # from 4.6
    assert names["scheduler"].get_last_lr() == [0, 0]
    expected = torch.cat([rows[:4] @ experts[0], rows[4:] @ experts[2]])
    torch.testing.assert_close(names["outputs"], expected)
    assert type(model[1]) is orthic.float8.Float8Linear
    assert names["float8_loss"] < 0.1
