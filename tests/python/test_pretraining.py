"""Each part of the speedrun's recipe against PyTorch."""

import json
from pathlib import Path

import pytest
import torch
from command import loss_of, metrics, output, refusal, run, write_shard
from orthic_family import Reference
from safetensors.torch import load_file

LENGTH, VOCAB = 150, 23
SIZES = {"arch": "orthic", "model_dim": 20, "n_layer": 2, "n_head": 2, "vocab_size": VOCAB}
PARTS = {
    "ngrams": {"ngram_order": 4, "ngram_rows": 97},
    "convolution": {"conv_kernel_size": 3},
    "values": {"value_embeddings": True},
    "window": {"sliding_window": 9, "window_pattern": "SL"},
}
ALL = PARTS["ngrams"] | PARTS["values"] | PARTS["window"] | {"conv_kernel_size": 4}
PLAIN_ADAMW = {"optimizer": "adamw", "weight_decay": 0, "warmup_ratio": 0, "warmdown_ratio": 0}
PLAIN_ADAMW |= {"beta1": 0.9, "beta2": 0.95, "max_grad_norm": 0, "precision": "fp32"}


def train_on(tokens, out, **keys):
    """The data is one window, so every batch is known."""
    shard = write_shard(out.with_suffix(".bin"), tokens)
    keys = {"sequence_length": LENGTH, "batch_size": 3, "device_batch_size": 2} | keys
    output("train", data=shard, val_data=shard, out=out, **keys)
    return out


@pytest.fixture
def tokens():
    return torch.randint(VOCAB - 3, (LENGTH + 1,)).tolist()


def started(tmp_path, parts):
    """After some steps on other tokens, no weight is zero any more."""
    other = torch.randint(VOCAB, (LENGTH + 1,)).tolist()
    keys = SIZES | parts | PLAIN_ADAMW | {"num_iterations": 4, "lr": 0.03, "init_scheme": "dion"}
    return train_on(other, tmp_path / "start", **keys)


@pytest.mark.parametrize(
    ("parts", "keys"),
    [
        *((parts, {}) for parts in PARTS.values()),
        (ALL, {}),
        (ALL, {"recompute": True}),
        (ALL, {"precision": "bf16"}),
    ],
    ids=[*PARTS, "all", "recompute", "bf16"],
)
def test_loss_and_gradients(tmp_path, tokens, parts, keys):
    """At a rate of 0 a run keeps its weights, and AdamW's momentum is the gradient."""
    start = started(tmp_path, parts)
    keys = PLAIN_ADAMW | {"lr": 0, "beta1": 0, "num_iterations": 1} | keys
    probe = train_on(tokens, tmp_path / "probe", init=start, **keys)
    model, tolerance = Reference(start), 1e-5 if keys["precision"] == "fp32" else 3e-2
    loss = model.loss(tokens)
    loss.backward()
    assert metrics(probe, "loss") == pytest.approx([loss.item()], rel=tolerance)
    assert metrics(probe, "val_loss")[-1] == pytest.approx(loss.item(), rel=tolerance)
    state = load_file(probe / "checkpoints/step-00000001/optimizer.safetensors")
    for name, weight in model.weights.items():
        error = torch.dist(state[f"{name}.momentum"], weight.grad)
        assert error < tolerance * weight.grad.norm(), name


def test_sparse_adagrad_and_averaging(tmp_path, tokens):
    steps, averaged, lr, scale, epsilon, most_norm = 8, 4, 0.003, 40, 0.002, 0.5
    start = started(tmp_path, ALL | {"ngram_rows": 5000})
    keys = {"sparse_embeddings": True, "sparse_epsilon": epsilon}
    keys |= {"num_iterations": steps, "average_ratio": averaged / steps, "log_every": 1}
    keys |= {"lr": lr, "embedding_lr_scale": scale, "head_lr_scale": 1, "max_grad_norm": most_norm}
    ours = train_on(tokens, tmp_path / "run", init=start, **PLAIN_ADAMW | keys)

    model, first = Reference(start), load_file(start / "model.safetensors")
    tables = [model.weight(name) for name in ("wte", "ngrams", "value_embeddings")]
    dense = [w for w in model.weights.values() if not any(w is table for table in tables)]
    adamw = torch.optim.AdamW(dense, lr, (0.9, 0.95), weight_decay=0)
    sums, history, norms = [0] * len(tables), [], []
    for _ in range(steps):
        for weight in model.weights.values():
            weight.grad = None
        model.loss(tokens).backward()
        norms.append(torch.nn.utils.clip_grad_norm_(model.weights.values(), most_norm).item())
        adamw.step()
        for i, table in enumerate(tables):  # a dense step, which the sparse one must equal
            sums[i] += table.grad.square().mean(1, keepdim=True)
            table.data -= lr * scale * table.grad / (sums[i] + epsilon**2).sqrt()
        history.append([weight.detach().clone() for weight in dense])
    for weight, values in zip(dense, zip(*history[-averaged:], strict=True), strict=True):
        weight.data = torch.stack(values).mean(0)

    assert max(norms) > most_norm and metrics(ours, "grad_norm") == pytest.approx(norms, rel=1e-4)
    for name, got in load_file(ours / "model.safetensors").items():
        expected = model.weights[name]
        assert torch.dist(got, expected) < 1e-3 * torch.dist(first[name], expected), name


def test_decoding_over_several_pages_picks_the_likeliest_tokens(tmp_path, tokens):
    start = started(tmp_path, ALL)
    prompt = " ".join(map(str, tokens[:61]))
    text = output("sample", start, prompt=prompt, tokens=80, temperature=0, precision="fp32")
    ids = list(map(int, text.split()))
    assert len(ids) == 141
    logits = Reference(start).logits(ids[:-1])[60:]
    chosen = logits.gather(1, torch.tensor(ids[61:])[:, None])[:, 0]
    assert (logits.amax(1) - chosen).max() < 1e-3


def test_conversations_with_a_common_start_are_scored_as_if_alone(tmp_path):
    text, base = Path(__file__).parents[2] / "LICENSE", tmp_path / "base"
    keys = SIZES | ALL | {"vocab_size": 0, "sequence_length": 64, "num_iterations": 20}
    output("train", data=text, out=base, **keys)
    rows = tmp_path / "rows.jsonl"
    pairs = [{"prompt": f"The Software is {i}", "completion": "free " * i} for i in (1, 2, 3)]
    rows.write_text("".join(json.dumps(pair) + "\n" for pair in pairs))
    model, losses = Reference(base), []
    for line in output("preview", "--json", init=base, data=rows).splitlines():
        row = json.loads(line)
        labels = torch.tensor(row["labels"][1:])
        all_losses = torch.nn.functional.cross_entropy(
            model.logits(row["input_ids"][:-1]), labels, reduction="none"
        )
        losses += all_losses[labels >= 0].tolist()
    expected = sum(losses) / len(losses)
    assert loss_of(base, rows) == pytest.approx(expected, abs=1e-4)

    tuned = tmp_path / "tuned"
    keys = {"base_weights": "int8", "num_iterations": 10, "lr": 0.01}
    output("train", init=base, data=rows, val_data=rows, out=tuned, **keys)
    first, *_, last = metrics(tuned, "val_loss")
    assert first == pytest.approx(expected, abs=0.02) and last < first - 0.3


def test_the_speedrun_beats_tiny_on_as_many_tokens(tmp_path):
    data = Path(__file__).parents[2] / "docs"
    output("train", data=data, out=tmp_path / "tiny", num_iterations=80)
    output("train", data=data, out=tmp_path / "fast", num_iterations=40, config="speedrun")
    tiny, fast = (metrics(tmp_path / name, "val_loss")[-1] for name in ("tiny", "fast"))
    assert fast < tiny - 0.2
    assert output("sample", tmp_path / "fast", prompt="The ", tokens=5).startswith("The ")


def test_wrong_and_idle_keys_are_named():
    assert "it is for orthic" in refusal("train", "--dry_run", ngram_order=3)
    assert "it is for orthic" in refusal("train", "--dry_run", value_embeddings=True)
    assert "from 2 to 16, or 0" in refusal("train", "--dry_run", config="speedrun", ngram_order=1)
    assert "from 0 to 4" in refusal("train", "--dry_run", config="speedrun", conv_kernel_size=5)
    huge = run("train", "--dry_run", config="speedrun", ngram_rows=2**30, model_dim=512)
    assert "lower ngram_rows" in huge.stderr
    slow = run("train", "--dry_run", config="speedrun", optimizer="adamw", lr=0.003)
    assert "is 0.072, but Adagrad needs 0.5 to 3; try --embedding_lr_scale 200" in slow.stderr
    idle = run("train", "--dry_run", arch="gpt2", sparse_embeddings=True, ngram_rows=9)
    assert "no effect here: ngram_rows, sparse_embeddings" in idle.stderr


def test_a_second_pass_with_ngrams_gets_a_warning():
    keys = {"config": "speedrun", "data": Path(__file__).parents[2] / "docs"}
    assert "makes 3 passes" in run("train", "--dry_run", epochs=3, **keys).stderr
    assert "warning" not in run("train", "--dry_run", **keys).stderr
    assert "warning" not in run("train", "--dry_run", epochs=3, ngram_order=0, **keys).stderr
    assert "epochs is set, but data is not" in refusal("schedule", "speedrun")


def test_the_table_is_sized_for_the_run_and_then_stays(tmp_path):
    keys = {"config": "speedrun", "data": Path(__file__).parents[2] / "docs", "out": tmp_path}
    keys |= {"keep_checkpoints": 1, "val_tokens": 99}
    for steps, again in ((9, {}), (20, {}), (21, {"ngram_rows": 0})):
        done = run("train", num_iterations=steps, **keys | again)
        assert done.returncode == 0 and ("keeps its 8,192 rows" in done.stderr) == (steps > 9)
        table = load_file(tmp_path / "model.safetensors")["transformer.ngrams.weight"]
        assert len(table) == 8192  # the power of two above 9 * 2048 / 4
    long = run("train", "--dry_run", config="speedrun", num_iterations=10**6, value_embeddings=0)
    assert f"tables: {262144 * 64:,} " in long.stderr
