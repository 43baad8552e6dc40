"""The command against transformers, on small random models that transformers made."""

import json
import shutil

import pytest
import torch
import transformers
from command import loss_of, metrics, output, refusal, run, write_lines, write_shard
from safetensors.torch import load_file, save_file
from small_tokenizers import CODE, PROSE, trained

VOCAB, LENGTH = 405, 70
COMMON = {"vocab_size": VOCAB, "bos_token_id": 1, "eos_token_id": 0, "initializer_range": 0.2}
LLAMA = COMMON | {"hidden_size": 48, "intermediate_size": 56, "num_hidden_layers": 2}
GPT2 = COMMON | {"n_embd": 45, "n_layer": 2, "n_head": 3, "n_positions": 80}
SCALING = {"rope_type": "llama3", "rope_theta": 500.0, "factor": 8.0, "low_freq_factor": 1.0}
CONFIGS = {
    "llama": lambda: transformers.LlamaConfig(
        **LLAMA,
        num_attention_heads=6,
        num_key_value_heads=2,
        rope_parameters=SCALING | {"high_freq_factor": 4.0, "original_max_position_embeddings": 64},
    ),
    "llama tied": lambda: transformers.LlamaConfig(
        **LLAMA,
        num_attention_heads=4,
        head_dim=18,
        tie_word_embeddings=True,
        attention_bias=True,
        mlp_bias=True,
        rms_norm_eps=0.1,
    ),
    "gpt2": lambda: transformers.GPT2Config(**GPT2),
    "gpt2 untied": lambda: transformers.GPT2Config(**GPT2, n_inner=50, tie_word_embeddings=False),
}


def random_model(kind):
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(CONFIGS[kind]()).eval()
    for vector in (weight.data for weight in model.parameters() if weight.dim() == 1):
        vector += 0.3 * torch.randn_like(vector)
    return model


def loaded(folder):
    model, report = transformers.AutoModelForCausalLM.from_pretrained(
        folder,
        output_loading_info=True,
        experts_implementation="eager",  # it takes any sizes
    )
    assert not any(report.values())
    return model.eval()


def their_loss(model, ids):
    ids = torch.as_tensor(ids)
    return torch.nn.functional.cross_entropy(model(ids[None, :-1]).logits[0].float(), ids[1:])


@pytest.fixture(scope="module")
def tokenizer():
    return trained("llama3", 400)


@pytest.fixture(scope="module")
def folders(tmp_path_factory, tokenizer):
    root = tmp_path_factory.mktemp("models")
    for kind in CONFIGS:
        random_model(kind).save_pretrained(root / kind)
        transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(
            root / kind
        )
    return root


@pytest.fixture
def shard(tmp_path):
    tokens = torch.randint(VOCAB, (LENGTH + 1,))
    return tokens, write_shard(tmp_path / "tokens.bin", tokens)


@pytest.mark.parametrize("kind", CONFIGS)
def test_loss_and_gradients(folders, kind, shard, tmp_path):
    """After one step, AdamW's momentum with beta1 0 is the gradient."""
    (tokens, data), model, out = shard, random_model(kind), tmp_path / "run"
    flags = {"data": data, "val_data": data, "sequence_length": LENGTH, "num_iterations": 1}
    flags |= {"beta1": 0, "max_grad_norm": 0, "batch_size": 3, "device_batch_size": 2}
    output("train", init=folders / kind, out=out, recompute=kind.endswith("tied"), **flags)
    loss = their_loss(model, tokens)
    loss.backward()
    assert metrics(out, "loss") == [pytest.approx(loss.item(), abs=1e-5)]
    state = load_file(out / "checkpoints/step-00000001/optimizer.safetensors")
    for name, weight in model.named_parameters():
        parts = ["c_attn.", "c_attn.k.", "c_attn.v."] if "c_attn" in name else ["c_attn."]
        ours = torch.cat([state[name.replace("c_attn.", part) + ".momentum"] for part in parts])
        ours = ours.T if ".h." in name else ours
        torch.testing.assert_close(ours.reshape(weight.shape), weight.grad, atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize("kind", CONFIGS)
def test_greedy_samples(folders, kind, tokenizer):
    ids = torch.tensor([tokenizer.encode("The café").ids])
    lacking = list(range(tokenizer.get_vocab_size(), VOCAB))  # Orthic never draws those
    expected = random_model(kind).generate(ids, max_new_tokens=40, suppress_tokens=lacking)
    text = output("sample", folders / kind, prompt="The café", tokens=40, temperature=0)
    # A character that is cut off at the end is not printed.
    theirs = tokenizer.decode(expected[0, 1:].tolist(), skip_special_tokens=False)
    assert text[:-1].rstrip("\ufffd") == theirs.removesuffix("<|end_of_text|>").rstrip("\ufffd")


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("kind", ["llama", "gpt2"])
def test_sharded_files_of_16_bits(kind, dtype, shard, tmp_path):
    model = random_model(kind).to(dtype)
    model.save_pretrained(tmp_path / "m", max_shard_size="30KB")
    assert len(list(tmp_path.glob("m/*.safetensors"))) > 2
    expected = their_loss(
        transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "m", dtype=torch.float32),
        shard[0],
    )
    assert loss_of(tmp_path / "m", shard[1]) == pytest.approx(expected.item(), abs=1e-5)


def check_result(out, tmp_path):
    """transformers opens the folder, and gets our loss from a text."""
    (tmp_path / "check.txt").write_text(CODE[:48])
    ids = transformers.AutoTokenizer.from_pretrained(out)(CODE[:48]).input_ids
    expected = their_loss(loaded(out), ids).item()
    assert loss_of(out, tmp_path / "check.txt") == pytest.approx(expected, abs=1e-4)
    losses = metrics(out, "val_loss")
    assert losses[-1] < losses[0]


@pytest.mark.parametrize("kind", CONFIGS)
def test_fine_tuning_gives_a_folder_for_transformers(folders, kind, tmp_path):
    data = write_lines(tmp_path / "notes.jsonl", PROSE.split("\n\n"))
    done = run("train", init=folders / kind, data=data, out=tmp_path / "run", lr=0.003)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("without dropout") == kind.startswith("gpt2")
    check_result(tmp_path / "run", tmp_path)


@pytest.mark.parametrize("has_tokenizer", [False, True])
@pytest.mark.parametrize("arch", ["llama", "gpt2"])
def test_training_from_scratch_does_too(arch, has_tokenizer, tokenizer, tmp_path):
    (tmp_path / "a.txt").write_text(PROSE)
    tokenizer.save(str(tmp_path / "mine.json"))
    flags = {"tokenizer": tmp_path / "mine.json"} if has_tokenizer else {}
    flags |= {"data": tmp_path / "a.txt", "out": tmp_path / "run", "n_layer": 1}
    output("train", arch=arch, num_iterations=5, **flags)
    check_result(tmp_path / "run", tmp_path)


def test_a_run_outlives_the_model_that_it_began_with(folders, tmp_path):
    shutil.copytree(folders / "gpt2", tmp_path / "m")
    (tmp_path / "a.txt").write_text(PROSE)
    (tmp_path / "b.txt").write_text(CODE[:500])
    flags = {"init": tmp_path / "m", "data": tmp_path / "a.txt", "val_data": tmp_path / "b.txt"}
    flags |= {"warmup_ratio": 0, "optimizer": "muon"}
    output("train", out=tmp_path / "whole", num_iterations=8, **flags)
    output("train", out=tmp_path / "parts", num_iterations=4, **flags)
    shutil.rmtree(tmp_path / "m")
    output("train", out=tmp_path / "parts", num_iterations=8)
    for name in ("model.safetensors", "config.json", "tokenizer.json"):
        assert (tmp_path / "parts" / name).read_bytes() == (tmp_path / "whole" / name).read_bytes()


def test_shards_train_like_their_text(folders, tmp_path):
    (tmp_path / "a.txt").write_text(PROSE)
    output(
        "tokenize", tokenizer=folders / "llama", data=tmp_path / "a.txt", out=tmp_path / "shards"
    )
    output("train", data=tmp_path / "shards", out=tmp_path / "1", num_iterations=2)
    output(
        "train",
        data=tmp_path / "a.txt",
        tokenizer=folders / "llama",
        out=tmp_path / "2",
        num_iterations=2,
    )
    assert output("sample", tmp_path / "1", tokens=20) == output(
        "sample", tmp_path / "2", tokens=20
    )
    trained("gpt2", 300).save(str(tmp_path / "shards/tokenizer.json"))
    for data in (tmp_path / "shards", next(tmp_path.glob("shards/*.bin"))):
        assert "different vocabularies" in refusal("eval", folders / "llama", data=data)


def copy_of(folders, kind, tmp_path, **changes):
    folder = shutil.copytree(folders / kind, tmp_path / "m")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | changes))
    return folder


@pytest.mark.parametrize(
    ("kind", "changes", "words"),
    [
        ("llama", {"model_type": "phi3"}, 'is "phi3", which is not supported; it may be llama, gp'),
        ("llama", {"hidden_act": "relu"}, 'hidden_act is "relu"'),
        ("llama", {"rope_parameters": {"rope_type": "longrope"}}, 'rope_type is "longrope"'),
        ("llama", {"rope_scaling": {"type": "dynamic"}}, 'type is "dynamic"'),
        ("llama", {"quantization_config": {"bits": 4}}, "quantization_config"),
        ("llama", {"hidden_size": "48"}, 'hidden_size is "48"'),
        ("llama", {"num_hidden_layers": 3}, "lacks the tensor model.layers.2."),
        ("llama", {"num_hidden_layers": 1}, "holds the tensor model.layers.1."),
        ("llama", {"intermediate_size": 64}, "gate_proj.weight as F32 [56, 48]"),
        ("llama", {"tie_word_embeddings": True}, "lm_head.weight of its own"),
        ("gpt2", {"activation_function": "gelu"}, 'activation_function is "gelu"'),
        ("gpt2", {"scale_attn_by_inverse_layer_idx": True}, "scale_attn_by_inverse_layer_idx"),
        ("gpt2", {"architectures": ["GPT2ForSequenceClassification"]}, "Classification"),
    ],
)
def test_what_is_not_supported_is_named(folders, tmp_path, kind, changes, words):
    assert words in refusal("sample", copy_of(folders, kind, tmp_path, **changes))


def test_the_older_forms_of_a_folder(folders, shard, tmp_path):
    folder = copy_of(folders, "gpt2", tmp_path)
    weights = load_file(folder / "model.safetensors")
    bare = {name.removeprefix("transformer."): weight.clone() for name, weight in weights.items()}
    extra = {"h.0.attn.bias": torch.ones(1, 1, 2, 2), "lm_head.weight": bare["wte.weight"].clone()}
    save_file(bare | extra, folder / "model.safetensors")
    assert loss_of(folder, shard[1]) == loss_of(folders / "gpt2", shard[1])
    rope = json.loads((folders / "llama/config.json").read_text())["rope_parameters"]
    old = {"rope_parameters": None, "rope_theta": rope.pop("rope_theta"), "rope_scaling": rope}
    folder = copy_of(folders, "llama", tmp_path / "old", **old)
    assert loss_of(folder, shard[1]) == loss_of(folders / "llama", shard[1])


def test_bad_folders_and_settings_are_explained(folders, shard, tmp_path):
    folder = copy_of(folders, "gpt2", tmp_path)
    flags = {"init": folder, "data": shard[1], "out": tmp_path / "run"}
    assert "n_layer is 5, but the model in" in refusal("train", n_layer=5, **flags)
    assert "has only 80 positions" in refusal("train", sequence_length=81, **flags)
    (folder / "tokenizer.json").unlink()
    assert "has no tokenizer.json" in refusal(
        "eval", folder, data=folder / "config.json", raw_bytes=True
    )
    weights = folder / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-1])
    assert "is truncated" in refusal("sample", folder)
    weights.write_text("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n")
    assert "git lfs pull" in refusal("sample", folder)
    weights.rename(folder / "pytorch_model.bin")
    assert "only pickled weights" in refusal("train", **flags)
    assert "hf download owner/name --local-dir name" in refusal("sample", "owner/name")
    assert not flags["out"].exists()


def test_a_tokenizer_that_would_mislead_is_refused(folders, tmp_path):
    folder = copy_of(folders, "llama", tmp_path)
    (tmp_path / "a.txt").write_text(PROSE)
    (folder / "tokenizer_config.json").write_text('{"add_prefix_space": true}')
    assert "has add_prefix_space" in refusal("sample", folder)
    (folder / "tokenizer_config.json").unlink()
    trained("gpt2", VOCAB + 20).save(str(folder / "tokenizer.json"))
    assert "do not belong together" in refusal("sample", folder)
    assert "do not belong together" in refusal("eval", folder, data=tmp_path / "a.txt")


def test_a_run_that_harms_the_model_says_so(folders, shard, tmp_path):
    flags = {"init": folders / "gpt2", "data": shard[1], "val_data": shard[1], "sequence_length": 9}
    done = run("train", out=tmp_path / "run", num_iterations=2, lr=3, **flags)
    assert done.returncode == 0 and "lower before training" in done.stderr
