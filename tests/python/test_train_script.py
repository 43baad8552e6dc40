"""examples/train.py. To save time, most runs start in processes that have PyTorch loaded."""

import contextlib
import io
import json
import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
from command import COMMAND, loss_of, output, read_shards, write_shard
from ranks import LOOPBACK, SECONDS, process_context
from releases import needs_train_extra
from safetensors.torch import load_file

pytestmark = needs_train_extra
ROOT = Path(__file__).parent.parent.parent
SCRIPT = ROOT / "examples/train.py"
SMALL = (
    "--model_dim 16 --n_layer 1 --n_head 2 --sequence_length 8 --vocab_size 37 --batch_size 7 "
    "--device_batch_size 2 --num_iterations 4 --log_every 1 --val_loss_every 2 --val_tokens 40"
)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    for name, count in (("val_000000", 97), ("train_000001", 90), ("train_000002", 70)):
        write_shard(folder / f"fineweb_{name}.bin", np.arange(count) * 5 % 37)
    return folder


def run_rank(arguments, environment):
    os.environ.update(environment)
    sys.argv, output, status = [str(SCRIPT), *arguments], io.StringIO(), 0
    sys.path.insert(0, str(SCRIPT.parent))
    wandb = sys.modules["wandb"] = mock.Mock(__spec__=mock.Mock())
    with contextlib.redirect_stdout(output), contextlib.redirect_stderr(output):
        try:
            runpy.run_path(str(SCRIPT), run_name="__main__")
        except SystemExit as ending:
            status = ending.code
    return status, output.getvalue() + "".join(f"wandb {call}\n" for call in wandb.mock_calls)


def train(data, flags, processes=1, status=0):
    """What the first rank prints. The environment is the one that torchrun sets."""
    arguments = [*SMALL.split(), "--data_dir", str(data), "--threads", "1", *flags.split()]
    store = torch.distributed.TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)
    shared = {"WORLD_SIZE": str(processes), "MASTER_ADDR": "127.0.0.1"}
    shared |= {"MASTER_PORT": str(store.port), "TORCHELASTIC_USE_AGENT_STORE": "True"}
    ranks = [shared | {"RANK": str(i)} for i in range(processes)] if processes > 1 else [{}]
    with process_context().Pool(processes) as pool:
        jobs = [(arguments, each | {"GLOO_SOCKET_IFNAME": LOOPBACK}) for each in ranks]
        results = pool.starmap_async(run_rank, jobs, chunksize=1).get(SECONDS)
    assert [each for each, _ in results] == [status] * processes, results[0][1]
    return results[0][1]


def losses(printed):
    return [float(loss) for loss in re.findall(r"step: +\d+  loss: +(\S+)", printed)]


def test_torchrun_trains_dions_configuration_and_prints_the_commands_lines(data, tmp_path):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc_per_node=2"]
    flags = ["--config", ROOT / "configs/dion_160m.yaml", "--data_dir", data, *SMALL.split()]
    ours = subprocess.check_output(
        [*launcher, "--local_addr=127.0.0.1", SCRIPT, *flags],
        env=os.environ | {"GLOO_SOCKET_IFNAME": LOOPBACK},
        text=True,
        timeout=SECONDS,
    )
    commands = subprocess.check_output([COMMAND, "train", *flags, "--out", tmp_path], text=True)
    forms = [set(re.sub(r" *\d[\d,]*", "0", text).splitlines()) for text in (ours, commands)]
    assert forms[0] == forms[1] and losses(ours)[-1] < losses(ours)[0] - 0.2


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"norm": "layer", "ffn_dim": 10},
        {"n_expert": 5, "n_active_expert": 2, "balance_loss_weight": 0.3},
        {"n_expert": 16, "n_active_expert": 1, "balance_loss_weight": 0.3, "ffn_dim": 21},
        {"n_expert": 3, "n_active_expert": 3},
    ],
    ids=str,
)
def test_the_model_has_the_commands_loss_and_gradients(tmp_path, monkeypatch, keys):
    """At a rate of 0 a run keeps its first weights, and AdamW's momentum is the gradient."""
    monkeypatch.syspath_prepend(SCRIPT.parent)
    from gpt.model import GPT, Config

    tokens, shards, run = torch.randint(37, (9,)), tmp_path / "shards", tmp_path / "run"
    shards.mkdir()
    for name in ("train", "val"):
        write_shard(shards / f"{name}.bin", tokens)
    flags = f"{SMALL} --data {shards} --out {run} --n_layer 2 --init_scheme dion --num_iterations 1"
    flags += " --optimizer adamw --lr 0 --beta1 0" + "".join(f" --{k} {v}" for k, v in keys.items())
    subprocess.run([COMMAND, "train", *flags.split()], check=True, capture_output=True)
    printed = subprocess.check_output([COMMAND, "eval", run, "--data", shards], text=True)
    model = GPT(Config(37, model_dim=16, n_layer=2, n_head=2, sequence_length=8, **keys))
    model.load_state_dict(load_file(run / "model.safetensors"))
    loss = model(tokens[None, :-1], tokens[None, 1:])
    loss.backward()
    assert loss.item() == pytest.approx(float(printed.split()[1]), abs=1e-4)
    state = load_file(run / "checkpoints/step-00000001/optimizer.safetensors")
    for name, weight in model.named_parameters():
        assert torch.dist(state[f"{name}.momentum"], weight.grad) <= 1e-4 * weight.grad.norm(), name


@pytest.mark.parametrize("precision", ["float8_rowwise", "mxfp8"])
def test_float8_has_the_commands_gradients(tmp_path, monkeypatch, precision):
    """Scales are powers of two here, so it hardly matters that the command joins q, k and v."""
    monkeypatch.syspath_prepend(SCRIPT.parent)
    from gpt.settings import Settings

    keys = {"vocab_size": 37, "model_dim": 16, "n_layer": 1, "n_head": 2, "sequence_length": 8}
    keys |= {"n_expert": 9, "n_active_expert": 2, "precision": precision}
    if precision == "mxfp8":  # then no block lies across two of q, k and v
        keys["model_dim"] = 32
    tokens = torch.randint(37, (9,))
    shard = write_shard(tmp_path / "a.bin", tokens)
    flags = {"init_scheme": "dion", "optimizer": "adamw", "lr": 0, "beta1": 0, "batch_size": 1}
    output(
        "train", data=shard, val_data=shard, out=tmp_path / "run", num_iterations=1, **keys | flags
    )
    model = runpy.run_path(str(SCRIPT))["build_model"](Settings(**keys))
    model.load_state_dict(load_file(tmp_path / "run/model.safetensors"))
    model(tokens[None, :-1], tokens[None, 1:]).backward()
    state = load_file(tmp_path / "run/checkpoints/step-00000001/optimizer.safetensors")
    for name, weight in model.named_parameters():
        assert torch.dist(state[f"{name}.momentum"], weight.grad) <= 1e-3 * weight.grad.norm(), name


@pytest.mark.parametrize(
    ("flags", "layouts"),
    [
        ("--optimizer muon", {"": 2, "--dp_size 2 --fs_size 2 --fast_fsdp": 4}),
        ("--optimizer dion2 --n_expert 4 --n_active_expert 2", {"": 2}),
        ("--optimizer adamw --lr 0.002", {"--fs_size 2 --tp_size 2": 4}),
        ("--optimizer dion", {"--replicate_mesh_grad_sync": 2}),
        ("--optimizer dion --fs_size 1", {"--dp_size 2 --fs_size 2 --replicate_mesh_grad_sync": 4}),
    ],
)
def test_layouts_give_the_losses_of_one_process(data, flags, layouts):
    flags += " --scalar_opt adamw"
    expected = losses(train(data, flags))
    assert len(expected) == 7
    for layout, processes in layouts.items():
        output = train(data, f"{flags} {layout}", processes)
        assert losses(output) == pytest.approx(expected, abs=2e-4)


def test_a_tensor_parallel_run_resumes_on_other_ranks(data, tmp_path):
    flags = "--scalar_opt adamw --warmdown_ratio 0 --tp_size 2 --replicate_mesh_grad_sync"
    expected = losses(train(data, flags, 2))
    flags += f" --checkpoint_dir {tmp_path}"
    train(data, f"{flags} --dp_size 2 --num_iterations 2", 4)
    (tmp_path / "checkpoint").rename(tmp_path / "checkpoint.old")  # as if killed while saving
    resumed = train(data, f"{flags} --fs_size 2", 4)
    assert "Resuming after step 2" in resumed
    assert losses(resumed) == pytest.approx(expected[4:], abs=2e-4)
    assert [path.name for path in tmp_path.glob("*checkpoint*")] == ["checkpoint"]
    assert loss_of(tmp_path, data, val_tokens=40) == pytest.approx(expected[-1], abs=2e-4)
    assert (tmp_path / "kept-1-model.safetensors").exists()  # that of the first two steps
    assert "lr is 0.5, but" in train(data, f"{flags} --lr 0.5", 2, status=2)
    assert "for tensor parallelism" in train(data, f"{flags} --tp_size 0", status=2)


def test_a_run_that_diverges_or_changes_keeps_its_checkpoint(data, tmp_path):
    flags = f"--checkpoint_dir {tmp_path / 'run'} --checkpoint_freq 1 --optimizer muon --lr 1e30"
    assert "The last 10 gradients" in train(data, f"{flags} --num_iterations 99", status=1)
    assert json.loads((tmp_path / "run/checkpoint/run.json").read_text())["step"] < 4
    shutil.copytree(data, tmp_path / "other", ignore=shutil.ignore_patterns("*2.bin"))
    assert "other training shards" in train(tmp_path / "other", flags, status=2)
    os.truncate(next((tmp_path / "run/checkpoint").glob("*.distcp")), 100)
    assert "is damaged" in train(data, flags, status=2)


def test_tokenized_text_gives_a_model_that_the_command_reads(tmp_path):
    text, tokenizer, shards, run = ROOT / "LICENSE", *(tmp_path / name for name in "abc")
    output("train-tokenizer", data=text, vocab_size=300, out=tokenizer)
    output("tokenize", data=text, tokenizer=tokenizer, out=shards, shard_tokens=200)
    tokens = read_shards(shards)
    held_out = write_shard(tmp_path / "tenth.bin", tokens[len(tokens) * 9 // 10 :][:17])
    flags = f"--vocab_size 0 --val_tokens 16 --n_expert 2 --n_active_expert 1 --out {run}"
    printed = train(shards, flags, 2)
    assert json.loads((run / "config.json").read_text())["vocab_size"] == 300
    assert loss_of(run, held_out) == pytest.approx(losses(printed)[-1], abs=2e-4)
    assert output("sample", run, prompt="Permission is", tokens=3).startswith("Permission is")
    assert "in the way" not in train(shards, flags)

    # Release 0.1 took the usual vocabulary of such shards, and its runs keep theirs.
    flags = f"--out {tmp_path / 'd'} --num_iterations 1"
    train(shards, f"{flags} --vocab_size 320")
    assert "Resuming after step 1" in train(shards, f"{flags} --vocab_size 0 --num_iterations 2")


def test_wandb_gets_the_losses_only_if_asked(data):
    assert "wandb" not in train(data, "--wandb_project_name mine --no_wandb")
    output = train(data, "--wandb_project_name mine")
    assert "init(project='mine'" in output and output.count("'val/loss'") == 3


def test_yaml_is_read_as_meant(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(SCRIPT.parent)
    from gpt.settings import UsageError, read_file

    file = tmp_path / "run.yaml"
    file.write_bytes(b"\xef\xbb\xbflr: 1e-3 \r\nseed: 1_000\r\ndebug: True\r\nfs_size: null\r\n")
    assert read_file(file) == {"lr": 0.001, "seed": 1000, "debug": True}
    for pattern in ("tiny*", "small*", "*_160m*"):  # the script has dion's architecture alone
        assert all(read_file(shipped) for shipped in (ROOT / "configs").glob(pattern))
    for text, words in (
        ("mu: 0.9\nlr: 0,02", "line 2: lr is 0,02"),
        ("lr: 1\nlr: 2", "line 2: lr is given twice"),
        ("rate: 1", "rate is not a key"),
    ):
        file.write_text(text)
        with pytest.raises(UsageError, match=words):
            read_file(file)


def test_bad_settings_and_data_are_named(data, tmp_path):
    assert "number of processes, 1" in train(data, "--fs_size 2", status=2)
    assert "but vocab_size is 9" in train(data, "--vocab_size 9", status=2)
    assert "has no token shards" in train(tmp_path, "", status=2)
    shutil.copytree(data, tmp_path, dirs_exist_ok=True)
    os.truncate(tmp_path / "fineweb_train_000002.bin", 1100)
    assert "has 1100 bytes, but its 70 tokens need 1164" in train(tmp_path, "", status=2)
