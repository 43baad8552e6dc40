"""Every command and example of the README and the reference pages, on models that are shrunk."""

import re
import shutil
import subprocess
from pathlib import Path
from unittest import mock

import numpy
import orthic
import pytest
import torch
from command import COMMAND, output, read_shards
from manual import ROOT, blocks, commands, run_commands, run_python

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
STORED = ROOT / "tests/data/version-1"
SHRINKING_WRAPPER = """#!/bin/sh
case "$*" in
*--init* | *--from*) ;;
train-tokenizer*) set -- "$@" --vocab_size 300 ;;
train* | "bench train"*)
    set -- "$@" --model_dim 16 --n_layer 1 --n_head 2 --sequence_length 8
    set -- "$@" --val_tokens 64 --threads 1
    case "$*" in
    bench*) set -- "$@" --n_kv_head 1 --ffn_dim 16 ;;
    *my.yaml*) ;;
    *) set -- "$@" --num_iterations 4 --batch_size 8 ;;
    esac ;;
esac
exec "{}" "$@"
"""


def pages_with(language):
    return pytest.mark.parametrize(
        "page", [p for p in PAGES if blocks(p, language)], ids=lambda p: p.name
    )


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """What the manual supposes that the reader has."""
    folder = tmp_path_factory.mktemp("reader")
    for name in ("build", "corpus", "runs"):
        (folder / name).mkdir()
    for name in ("book.txt", "other-book.txt", "sequel.txt", "corpus/a.txt"):
        (folder / name).write_text(name + (ROOT / "LICENSE").read_text())
    for name in ("tickets.csv", "more-tickets.csv"):
        rows = "7,My card has not arrived.,Hi,late\n" * 99
        (folder / name).write_text("id,body,text,category\n" + rows)
    for name in ("SmolLM2", "SmolLM2-135M-Instruct", "runs/a", "runs/b"):
        shutil.copytree(STORED / "llama", folder / name)
    config = folder / "SmolLM2-135M-Instruct/config.json"
    config.write_text(config.read_text().replace('embeddings": 8,', 'embeddings": 64,'))
    fields = {"prompt_field": "text", "completion_field": "category", "num_iterations": 1}
    output(
        "train",
        init=config.parent,
        data=folder / "tickets.csv",
        out=folder / "runs/tuned",
        **fields,
    )
    shutil.copytree(STORED / "shards", folder / "fineweb10B")
    shutil.copy(STORED / "notes.jsonl", folder)
    shutil.copy(ROOT / "tests/data/logs/rowwise.log", folder / "torchtitan.log")
    binary = next(
        (Path(each, "bin/orthic") for each in orthic.__path__ if Path(each, "bin").exists()),
        COMMAND,
    )
    (folder / "build/orthic").write_text(SHRINKING_WRAPPER.format(binary))
    (folder / "build/orthic").chmod(0o755)
    return folder


@pytest.mark.parametrize("page", [*filter(commands, PAGES)], ids=lambda page: page.name)
def test_commands(page, files, tmp_path):
    shutil.copytree(files, tmp_path, dirs_exist_ok=True)
    (tmp_path / "my.yaml").write_text("".join(blocks(page, "yaml")))
    for line in run_commands(page, tmp_path, tmp_path / "build"):
        for result in re.findall(r"--(?:out|plot) (\S+)", line):
            assert (tmp_path / result).exists() or "--dry_run" in line, line


def test_the_commands_of_make_demo(files, tmp_path):
    shutil.copytree(files / "build", tmp_path / "build")
    (tmp_path / "src").symlink_to(ROOT / "src")
    script = "\n".join(re.findall(r"\t(build/orthic .*demo.*)", (ROOT / "Makefile").read_text()))
    printed = subprocess.run(["sh", "-ec", script], cwd=tmp_path, capture_output=True, check=True)
    assert re.search(rb"validate step: +4 .*\nstatic .", printed.stdout, re.DOTALL)


def segment_product(a, b):
    return torch.cat([a[:2] @ b[0], a[2:] @ b[2]])


def changes_every_weight(optimizer, model):
    before = [weight.detach().clone() for weight in model.parameters()]
    model(torch.randn(8, 4)).square().sum().backward()
    optimizer.step()
    return not any(map(torch.equal, before, model.parameters()))


def rates_of(optimizer, scheduler):
    for _ in range(1000):
        yield scheduler.get_last_lr()[0] / optimizer.param_groups[0]["initial_lr"]
        optimizer.step()
        scheduler.step()


def check_cuda(C, A, B, optimizer, model, **_):  # noqa: N803
    torch.testing.assert_close(C, segment_product(A, B))
    assert changes_every_weight(optimizer, model)


def check_formats(ids, **_):
    assert read_shards(Path()) == list(ids)
    assert output("eval", STORED / "llama", data="book_train_000.bin").startswith("loss: ")


def check_norms(y, **_):
    torch.testing.assert_close(y.std(1, correction=0), torch.ones(8))


def check_precision(model, **_):
    assert all(isinstance(layer, orthic.float8.Float8Linear) for layer in model)


def check_python(metrics, answers, writer, **_):
    assert metrics["step"] == 10 and len(answers) == 2  # 2 epochs of 36 rows, 8 at a time
    assert Path("even.gguf").read_bytes().startswith(b"GGUF")
    tags = {call.args[0] for call in writer.add_scalar.call_args_list}
    assert tags == {"loss/step", "loss/validation"}


def check_pytorch(optimizer, model, **_):
    assert changes_every_weight(optimizer, model)


def check_schedules(optimizer, scheduler, model, **_):
    model(torch.randn(8, 4)).sum().backward()
    rates = list(rates_of(optimizer, scheduler))
    assert rates.index(1) == 99


def check_segments(C, A, B, y, layer, shared, **_):  # noqa: N803
    torch.testing.assert_close(C, segment_product(A, B))
    blends = torch.einsum("se,eoi->sio", shared.expert_mixing_coefficients, layer.weights)
    torch.testing.assert_close(y, torch.cat([A[:2] @ blends[0], A[2:] @ blends[1]]) + layer.bias)


@pages_with("python")
def test_python(page, files, tmp_path, monkeypatch):
    """Each page with Python has a check_PAGE above, which gets the page's variables."""
    shutil.copytree(files / "SmolLM2-135M-Instruct", tmp_path / "SmolLM2-135M-Instruct")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(torch.Tensor, "cuda", lambda tensor: tensor)
    names = {"orthic": orthic, "numpy": numpy, "Path": Path, "ids": range(99)}
    names |= {"model": torch.nn.Sequential(*(torch.nn.Linear(4, 4, False) for _ in range(2)))}
    names |= {"A": torch.randn(5, 4), "B": torch.randn(3, 4, 4)}
    names |= {"writer": mock.Mock(spec=["add_scalar"])}
    globals()[f"check_{page.stem}"](**run_python(page, **names))


@pages_with("c")
def test_c(page):
    start = "#include <orthic/orthic.h>\nvoid f(orthic_context *context, orthic_error error) {\n"
    start += "orthic_tensor x, y, dx, dy, weight, dweight, bias, dbias;\n"
    source = start + "".join(blocks(page, "c")) + "}"
    flags = "-fsyntax-only", "-Werror", f"-I{ROOT}/include", "-xc", "-"
    assert subprocess.run(["cc", *flags], input=source, text=True).returncode == 0


@pytest.mark.parametrize(
    "page", [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]
