"""A model's config.json, generation_config.json and weight files, against transformers."""

import json
import shutil

import pytest
import torch
import transformers
from command import loss_of, output, refusal, write_lines, write_shard
from safetensors.torch import load_file, save_file
from small_tokenizers import PROSE, trained
from test_transformers import LENGTH, VOCAB, loaded, random_model, their_loss

TOKENS = torch.randint(VOCAB, (LENGTH + 1,), generator=torch.Generator().manual_seed(0))
ABSENT = object()
LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
ORIGINAL = "original_max_position_embeddings"


def edit(path, **changes):
    document = json.loads(path.read_text()) | changes
    path.write_text(json.dumps({k: value for k, value in document.items() if value is not ABSENT}))


def saved(kind, tmp_path, shard_size="1GB", **changes):
    random_model(kind).save_pretrained(tmp_path / "m", max_shard_size=shard_size)
    edit(tmp_path / "m/config.json", **changes)
    return tmp_path / "m"


def fine_tune(folder, tmp_path, data=None, **flags):
    data = data or write_shard(tmp_path / "a.bin", TOKENS)
    flags = {"sequence_length": LENGTH, "num_iterations": 1} | flags
    output("train", init=folder, data=data, val_data=data, out=tmp_path / "run", **flags)
    return tmp_path / "run"


def check_loss(folder, tmp_path):
    """Of the folder, and of a result that hands on its keys."""
    for each in (folder, fine_tune(folder, tmp_path)):
        expected = their_loss(loaded(each), TOKENS).item()
        assert loss_of(each, tmp_path / "a.bin") == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("kind", "changes"),
    [
        ("gpt2", {"num_attention_heads": 5}),
        ("gpt2", {"n_embd": ABSENT, "hidden_size": 45, "n_layer": 7, "num_hidden_layers": 2}),
        ("gpt2", {"n_positions": ABSENT, "max_position_embeddings": 80}),
        ("gpt2", {"layer_norm_epsilon": ABSENT, "tie_word_embeddings": ABSENT}),
        ("llama", {"rms_norm_eps": ABSENT, "head_dim": None, "rope_parameters": ABSENT}),
        ("llama", {"rope_scaling": {}, "rope_theta": 9.0}),
        ("llama", {"rope_scaling": {"type": "default"}, "rope_theta": 9.0}),
        ("llama", {"rope_parameters": LLAMA3, "max_position_embeddings": 80}),
        ("llama", {ORIGINAL: 16}),
        ("llama", {"layer_types": ["full_attention"] * 2, "is_causal": True}),
    ],
)
def test_keys_of_config_json(kind, changes, tmp_path):
    check_loss(saved(kind, tmp_path, **changes), tmp_path)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"is_causal": False}, "is_causal is false"),
        ({"is_causal": None}, "is_causal is null"),
        ({"sliding_window": 4}, "sliding_window is 4"),
        ({"attention_chunk_size": 4}, "attention_chunk_size is 4"),
        ({"layer_types": ["full_attention", "sliding_attention"]}, '"sliding_attention"'),
        ({"per_layer_config": {"1": {"rms_norm_eps": 1.0}}}, "per_layer_config"),
        ({"rope_parameters": {"full_attention": LLAMA3}}, "a part for full_attention"),
        ({"configuration_files": ["config.4.0.0.json"]}, "configuration_files"),
        ({"transformers_weights": "adapter_model.bin"}, "transformers_weights is"),
        ({"transformers_weights": "../m/model.safetensors"}, "transformers_weights is"),
        ({"transformers_weights": "b.safetensors"}, "holds no b.safetensors"),
    ],
)
def test_what_is_not_supported_is_named(changes, words, tmp_path):
    assert words in refusal("sample", saved("llama", tmp_path, **changes))


@pytest.mark.parametrize("name", ["model.safetensors", "model.safetensors.index.json"])
def test_transformers_weights(name, tmp_path):
    size = "30KB" if "index" in name else "1GB"
    folder = saved("llama", tmp_path, size, transformers_weights="other." + name)
    (folder / name).rename(folder / f"other.{name}")
    (folder / "model.safetensors").write_text("not these")
    check_loss(folder, tmp_path)


@pytest.mark.parametrize("shard_size", ["1GB", "30KB"])
@pytest.mark.parametrize("kind", ["llama tied", "gpt2"])
def test_tied_weights_under_the_name_of_the_head(kind, shard_size, tmp_path):
    folder = saved(kind, tmp_path, shard_size)
    name = "transformer.wte.weight" if kind == "gpt2" else "model.embed_tokens.weight"
    for path in folder.glob("*.safetensors"):
        weights = {key.replace(name, "lm_head.weight"): t for key, t in load_file(path).items()}
        save_file(weights, path, {"format": "pt"})
    for path in folder.glob("*.index.json"):
        path.write_text(path.read_text().replace(name, "lm_head.weight"))
    check_loss(folder, tmp_path)


def test_a_run_does_not_obey_keys_that_it_was_not_trained_with(tmp_path):
    """Release 0.1 handed them on."""
    run = fine_tune(saved("gpt2", tmp_path), tmp_path)
    before = loss_of(run, tmp_path / "a.bin")
    stale = {"num_attention_heads": 5, "is_causal": False, "transformers_weights": "a.safetensors"}
    edit(run / "config.json", **stale)
    assert loss_of(run, tmp_path / "a.bin") == before


def greedy(folder, prompt, count=12):
    ids = loaded(folder).generate(torch.tensor([prompt]), max_new_tokens=count, do_sample=False)
    return ids[0, len(prompt) :].tolist()


@pytest.mark.parametrize("case", ["one", "list", "no file", "damaged file"])
def test_sampling_stops_where_generate_does(case, tmp_path):
    folder = saved("llama", tmp_path)
    free, generation = greedy(folder, [7]), folder / "generation_config.json"
    edit(folder / "config.json", eos_token_id=free[2])
    edit(generation, eos_token_id=free[5] if case == "one" else [0, free[7]])
    if case == "no file":
        generation.unlink()
    elif case == "damaged file":
        generation.write_text("{")
    expected = greedy(folder, [7])
    assert len(expected) < len(free)
    text = output("sample", folder, prompt="7", tokens=12, temperature=0)
    assert list(map(int, text.split())) == [7, *expected[:-1]]


@pytest.fixture(scope="module")
def tokenizer():
    return trained("gpt2", 400)


@pytest.mark.parametrize("old_ids", [0, [0, 5], None, ABSENT, "no file"], ids=range(5))
def test_a_result_stops_at_the_token_between_its_documents(tokenizer, old_ids, tmp_path):
    folder = saved("llama", tmp_path)
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, eos_token="<|begin_of_text|>"
    ).save_pretrained(folder)
    edit(folder / "generation_config.json", eos_token_id=old_ids, repetition_penalty=1.001)
    if old_ids == "no file":
        (folder / "generation_config.json").unlink()
    data = write_lines(tmp_path / "a.jsonl", ["the work"] * 50)
    run = fine_tune(folder, tmp_path, data, sequence_length=16, num_iterations=30, lr=0.01)
    for each in (run, *run.glob("checkpoints/step-*")):
        assert greedy(each, tokenizer.encode("the work").ids) == [1]
        config = loaded(each).generation_config
        assert config.eos_token_id == ([0, 5, 1] if old_ids == [0, 5] else [0, 1])
        assert old_ids == "no file" or config.repetition_penalty == 1.001


@pytest.mark.parametrize("form", ["smollm2", "llama3"])
def test_a_result_keeps_the_steps_that_the_class_would_drop(form, tmp_path):
    folder, tokenizer, text = saved("gpt2", tmp_path), trained(form, 400), PROSE + "  1"
    tokenizer.save(str(folder / "tokenizer.json"))
    expected = tokenizer.encode(text).ids
    assert transformers.AutoTokenizer.from_pretrained(folder)(text).input_ids != expected
    run = fine_tune(folder, tmp_path)
    theirs = transformers.AutoTokenizer.from_pretrained(run)
    assert theirs(text).input_ids == expected and theirs.eos_token_id == 0
    assert (run / "generation_config.json").exists()


def test_a_model_with_only_vocab_and_merges(tokenizer, tmp_path):
    folder = saved("gpt2", tmp_path)
    tokenizer.model.save(str(folder))
    theirs = transformers.AutoTokenizer.from_pretrained(folder)
    expected = "The" + theirs.decode(greedy(folder, theirs("The").input_ids, 5))
    text = output("sample", folder, prompt="The", tokens=5, temperature=0)
    assert text[:-1].rstrip("\ufffd") == expected.rstrip("\ufffd")
    # One that cannot be read leaves a model of ids.
    (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "GemmaTokenizer"}')
    output("sample", folder, prompt="7", tokens=1)
    assert "GemmaTokenizer" in refusal("sample", folder, prompt="The")
    assert "GemmaTokenizer" in refusal("eval", folder, data=folder / "merges.txt")


def test_another_decoder_is_refused_only_where_it_counts(tokenizer, tmp_path):
    folder = saved("llama", tmp_path)
    tokenizer.save(str(folder / "tokenizer.json"))
    steps = [{"type": "ByteLevel"}, {"type": "Strip", "content": " ", "start": 1, "stop": 0}]
    edit(folder / "tokenizer.json", decoder={"type": "Sequence", "decoders": steps})
    assert 'its decoder has "Strip"' in refusal("sample", folder)
    loss_of(folder, shutil.copy(folder / "config.json", tmp_path / "a.txt"))
