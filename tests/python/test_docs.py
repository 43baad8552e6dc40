"""Every command and example in the manual, page by page. Models are shrunk, to be quick."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy
import orthic
import pytest
import torch
from command import COMMAND, output

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
STORED = ROOT / "tests/data/version-1"
NOT_RUN = {
    r"make (test|bench|test-gpu)\b": "it is this suite, takes hours, or needs a GPU",
    r"make demo": "it builds anew; its two commands are those of the README's next block",
    r"make && cmake --install": "tests/install.sh does that",
    r"pip install": "scripts/python-tests.sh has done that",
    r"hf download": "it needs the network",
    r"micromamba|LD_LIBRARY_PATH": "scripts/duckdb.sh and test_data.py do that",
    r"ollama": "it needs Ollama's server",
    r"srun": "it needs Slurm",
    r"torchrun": "test_train_script.py runs it",
    r"TORCHTITAN_ROOT": "test_gpu_benchmark.py runs it",
}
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


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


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


@pages_with("sh")
def test_commands(page, files, tmp_path):
    shutil.copytree(files, tmp_path, dirs_exist_ok=True)
    (tmp_path / "my.yaml").write_text("".join(blocks(page, "yaml")))
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    lines = [
        x
        for x in lines
        if not x.startswith("#") and not any(re.match(start, x) for start in NOT_RUN)
    ]
    if not lines:
        pytest.skip("NOT_RUN has the reason for each of its commands")
    variables = os.environ | {"PATH": f"{tmp_path}/build:{os.environ['PATH']}"}
    variables |= dict.fromkeys(
        (
            "OMPI_ALLOW_RUN_AS_ROOT",
            "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM",
            "OMPI_MCA_rmaps_base_oversubscribe",
        ),
        "1",
    )
    variables |= {"OMPI_MCA_btl": "self,vader", "OMPI_MCA_oob_tcp_if_include": "lo"}
    for line in lines:
        done = subprocess.run(line, shell=True, cwd=tmp_path, env=variables, capture_output=True)
        assert done.returncode == 0, f"{line}\n{done.stderr.decode()}"


@pages_with("python")
def test_python(page, files, tmp_path, monkeypatch):
    shutil.copytree(files / "SmolLM2-135M-Instruct", tmp_path / "SmolLM2-135M-Instruct")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(torch.Tensor, "cuda", lambda tensor: tensor)
    width = 768 if page.name == "norms.md" else 4
    names = {"orthic": orthic, "numpy": numpy, "Path": Path, "ids": range(99)}
    names |= {"model": torch.nn.Sequential(*(torch.nn.Linear(4, 4, False) for _ in range(2)))}
    names |= dict(zip(("x", "weight", "bias"), torch.randn(3, width), strict=True))
    names |= {"A": torch.randn(5, 4), "B": torch.randn(3, 4, 4), "W": torch.randn(3, 4, 4)}
    names |= dict.fromkeys(("num_experts", "in_features", "out_features"), 4)
    names |= {"lengths": [2, 0, 3], "coefficients": torch.rand(1, 4), "sizes": torch.tensor([5])}
    names |= {"writer": mock.Mock(spec=["add_scalar"])}
    given = set(names)
    for block in blocks(page, "python"):
        exec(block, names)
    assert len(names.keys() - given) > 1
    for shard in tmp_path.glob("*.bin"):
        assert output("eval", STORED / "llama", data=shard).startswith("loss: ")


@pages_with("c")
def test_c(page):
    start = "#include <orthic/orthic.h>\nvoid f(orthic_context *context, orthic_error error) {\n"
    start += "orthic_tensor x, y, dx, dy, weight, dweight, bias, dbias;\n"
    source = start + "".join(blocks(page, "c")) + "}"
    flags = "-fsyntax-only", "-Werror", f"-I{ROOT}/include", "-xc", "-"
    assert subprocess.run(["cc", *flags], input=source, text=True).returncode == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]


def test_make_bench_replaces_only_the_tables_that_it_is_asked_for(tmp_path):
    page, table = tmp_path / "a.md", "<!-- bench: {} -->\nold\n<!-- end -->\n"
    rest = table.format("race.py $TEXT")
    page.write_text("before\n" + table.format("rewrite_docs.py --help") + rest)
    command = sys.executable, ROOT / "bench/rewrite_docs.py", "--docs", tmp_path
    assert b"set TEXT to" in subprocess.run(command, capture_output=True, env={}).stderr
    subprocess.run([*command, "rewrite"], check=True)
    assert re.fullmatch(
        r"before\n<!--.*-->\nusage:(.|\n)*\n<!-- end -->\n" + re.escape(rest), page.read_text()
    )
