"""Each family that descends from Llama against transformers, PEFT and llama.cpp."""

import json
import shutil
import subprocess

import gguf
import numpy as np
import peft
import pytest
import torch
import transformers
from chat_models import write_rows
from command import COMMAND, loss_of, metrics, output, refusal, run, write_shard
from family_models import (
    FULL,
    LENGTH,
    LINEAR,
    MIXTURES,
    ODD,
    PLAIN,
    SLIDING,
    VOCAB,
    WINDOW,
    YARN,
    by_stored_name,
    save_models,
)
from safetensors.torch import load_file
from small_tokenizers import PROSE
from test_lora import ADAPTER, EXACT, ROWS, adapted, first_gradients, trl_loss
from test_transformers import check_result, copy_of, loaded, their_loss

TOKENS = torch.randint(VOCAB, (LENGTH + 1,), generator=torch.Generator().manual_seed(0))


@pytest.fixture(scope="module")
def odd(tmp_path_factory):
    return save_models(tmp_path_factory.mktemp("odd"), ODD)


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return save_models(tmp_path_factory.mktemp("plain"), PLAIN)


@pytest.fixture
def shard(tmp_path):
    return write_shard(tmp_path / "tokens.bin", TOKENS)


@pytest.fixture
def rows(tmp_path):
    return write_rows(tmp_path / "rows.jsonl", ROWS)


def one_step(model, shard, out, **flags):
    flags = EXACT | {"batch_size": 3, "device_batch_size": 2, "sequence_length": LENGTH} | flags
    output("train", init=model, data=shard, val_data=shard, out=out, **flags)
    return metrics(out, "loss")[0], first_gradients(out)


def assert_gradients(ours, model):
    theirs = by_stored_name({name: weight.grad for name, weight in model.named_parameters()})
    ours = {name: ours[name].reshape(theirs[name].shape) for name in ours}
    torch.testing.assert_close(ours, theirs, atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize("recompute", [False, True])
@pytest.mark.parametrize("family", ODD)
def test_loss_gradients_and_the_result(odd, plain, family, recompute, shard, tmp_path):
    folder, out = (plain if recompute else odd) / family, tmp_path / "run"
    loss, gradients = one_step(folder, shard, out, recompute=recompute)
    model = loaded(folder)
    expected = their_loss(model, TOKENS)
    assert loss == pytest.approx(expected.item(), abs=1e-5)
    if family in MIXTURES:
        balance = model(TOKENS[None, :-1], output_router_logits=True).aux_loss
        assert metrics(out, "balance_loss") == [pytest.approx(balance.item(), abs=1e-4)]
        expected += model.config.router_aux_loss_coef * balance
    expected.backward()
    assert_gradients(gradients, model)
    assert loss_of(out, shard) == pytest.approx(their_loss(loaded(out), TOKENS).item(), abs=1e-5)


def test_the_balance_loss_pools_the_conversations_of_a_micro_batch(odd, rows, tmp_path):
    folder, out = odd / "olmoe", tmp_path / "run"
    flags = EXACT | {"lora_rank": 0, "device_batch_tokens": 4096}
    output("train", init=folder, data=rows, val_data=rows, out=out, **flags)
    shown = output("preview", "--json", init=folder, data=rows, rows=0).splitlines()
    batch = {
        key: torch.nn.utils.rnn.pad_sequence(
            [torch.tensor(json.loads(line)[key]) for line in shown], True, -100
        )
        for key in ("input_ids", "labels")
    }
    is_read = batch["input_ids"][:, 1:] >= 0  # the last token is only a target
    model = loaded(folder)
    result = model(batch["input_ids"][:, :-1].clamp(min=0), is_read, output_router_logits=True)
    loss = torch.nn.functional.cross_entropy(result.logits.mT, batch["labels"][:, 1:])
    assert metrics(out, "balance_loss") == [pytest.approx(result.aux_loss.item(), abs=1e-4)]
    (loss + model.config.router_aux_loss_coef * result.aux_loss).backward()
    assert_gradients(first_gradients(out), model)


@pytest.mark.parametrize("family", ["qwen2", "qwen3", "smollm3", "gemma3_text"])
def test_an_adapters_gradients_are_trls(odd, family, rows, tmp_path):
    model, out = adapted(odd / family), tmp_path / "run"
    model.save_pretrained(tmp_path / "theirs")
    flags = EXACT | {"device_batch_tokens": 70, "recompute": family == "qwen3"}
    output("train", init=tmp_path / "theirs", data=rows, val_data=rows, out=out, **flags)
    trl_loss(model, odd / family, tmp_path).backward()
    expected = {
        name.removeprefix("base_model.model.").replace(".default", ""): weight.grad
        for name, weight in model.named_parameters()
        if weight.requires_grad
    }
    torch.testing.assert_close(first_gradients(out), expected, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("family", ODD)
def test_peft_and_a_merged_folder_get_the_loss_of_our_adapter(odd, family, rows, shard, tmp_path):
    out = tmp_path / "run"
    output("train", init=odd / family, data=rows, val_data=rows, out=out, num_iterations=3, lr=0.02)
    output("export", out, out=f"{tmp_path}/merged/")
    ours = loss_of(out, shard)
    assert abs(ours - loss_of(odd / family, shard)) > 1e-3
    for model in (
        peft.PeftModel.from_pretrained(loaded(odd / family), out),
        loaded(tmp_path / "merged"),
    ):
        assert their_loss(model, TOKENS).item() == pytest.approx(ours, abs=1e-4)


@pytest.mark.parametrize("family", ODD)
def test_greedy_answers_beyond_the_window(odd, family):
    tokenizer = transformers.AutoTokenizer.from_pretrained(odd / family)
    ids = torch.tensor([tokenizer.encode(PROSE[:60])])
    count = 2 * WINDOW
    rules = {"eos_token_id": None, "suppress_tokens": list(range(len(tokenizer), VOCAB))}
    expected = loaded(odd / family).generate(ids, max_new_tokens=count, **rules)
    flags = {"tokens": count, "temperature": 0, "ignore_eos": True}
    text = output("sample", odd / family, prompt=PROSE[:60], **flags)
    assert text[:-1].rstrip("\ufffd") == tokenizer.decode(expected[0, 1:]).rstrip("\ufffd")


# Bounds on the gradient's relative error in float8, about 1.3 times what each random model shows.
# Some of these models amplify rounding far more than others, in every precision.
FLOAT8_ERRORS = {"llama": 0.62, "mistral": 0.35, "qwen2": 0.15, "qwen3": 0.16, "smollm3": 0.16}
FLOAT8_ERRORS |= {"gemma3_text": 0.22, "qwen3_moe": 0.38, "olmoe": 0.2}


@pytest.mark.parametrize("family", ODD)
def test_each_precision_stays_near_float32(odd, family, shard, tmp_path):
    _, exact = one_step(odd / family, shard, tmp_path / "fp32")
    shares = {"int16": 0.005, "bf16": 0.2, "int8": 0.45, "auto": 0.45, "float8_rowwise": 1}
    for precision, share in shares.items():
        _, got = one_step(odd / family, shard, tmp_path / precision, precision=precision)
        right, ours = (torch.cat([each[name].flatten() for name in exact]) for each in (exact, got))
        error, bound = (ours - right).norm() / right.norm(), share * FLOAT8_ERRORS[family]
        assert error < bound, precision
        if precision in ("bf16", "float8_rowwise"):  # these round on every processor
            assert error > bound / 10, precision
        if not precision.startswith("float8"):
            loss = loss_of(odd / family, shard, precision=precision)
            assert loss == pytest.approx(loss_of(odd / family, shard), abs=0.01)


@pytest.fixture(scope="module")
def large_vocabulary(tmp_path_factory):
    options = PLAIN["gemma3_text"] | {"vocab_size": 20011, "hidden_size": 66}
    return save_models(tmp_path_factory.mktemp("large"), {"gemma3_text": options}) / "gemma3_text"


def test_a_large_head_keeps_its_loss_and_gets_sampled_gradients(large_vocabulary, shard, tmp_path):
    expected = their_loss(loaded(large_vocabulary), TOKENS).item()
    assert loss_of(large_vocabulary, shard) == pytest.approx(expected, abs=1e-5)
    _, exact = one_step(large_vocabulary, shard, tmp_path / "fp32")
    loss, got = one_step(large_vocabulary, shard, tmp_path / "int8", precision="int8")
    assert "head.dW sampled" in json.loads((tmp_path / "int8/state.json").read_text())["arithmetic"]
    assert loss == pytest.approx(expected, abs=0.02)
    for name in ("model.embed_tokens.weight", "model.norm.weight"):
        assert torch.cosine_similarity(exact[name].flatten(), got[name].flatten(), dim=0) > 0.98


def test_copies_of_the_base_change_no_bit(large_vocabulary, rows, tmp_path):
    flags = {"init": large_vocabulary, "data": rows, "precision": "int8", "num_iterations": 2}
    for word in ("true", "false"):
        output("train", out=tmp_path / word, base_copies=word, **flags)
    assert (tmp_path / "true" / ADAPTER).read_bytes() == (tmp_path / "false" / ADAPTER).read_bytes()


@pytest.mark.skipif(not shutil.which("mpirun"), reason="MPI is not installed")
@pytest.mark.parametrize("family", ODD)
def test_two_ranks_train_like_one(odd, family, tmp_path):
    data = write_shard(tmp_path / "tokens.bin", torch.randint(VOCAB, (5000,)))
    flags = f"train --init {odd / family} --data {data} --sequence_length 60 --num_iterations 3"
    flags += " --optimizer muon --device_batch_size 2 --threads 1 --out"
    launcher = "mpirun --allow-run-as-root --oversubscribe --bind-to none --timeout 100 -n 2"
    output(*flags.split(), tmp_path / "1")
    subprocess.run([*launcher.split(), COMMAND, *flags.split(), tmp_path / "2"], check=True)
    one, two = (load_file(tmp_path / name / "model.safetensors") for name in "12")
    torch.testing.assert_close(one, two, atol=2e-5, rtol=0)


FROM_SCRATCH = {
    "mistral": {"sliding_window": 9, "rope_type": "linear", "rope_factor": 2},
    "qwen2": {"sliding_window": 9, "window_pattern": "LS", "n_kv_head": 1},
    "qwen3": {"rope_type": "yarn", "rope_factor": 2, "rope_original_length": 32},
    "smollm3": {"rope_pattern": "10"},
    "gemma3_text": {"sliding_window": 9, "window_pattern": "SL", "rope_local_theta": 50},
    "qwen3_moe": {"n_expert": 4, "n_active_expert": 2},
    "olmoe": {"n_expert": 4, "n_active_expert": 1},
}


@pytest.mark.parametrize("family", FROM_SCRATCH)
def test_from_scratch_with_a_resume(family, tmp_path):
    (tmp_path / "a.txt").write_text(PROSE)
    flags = {"arch": family, "data": tmp_path / "a.txt", "n_layer": 2, "model_dim": 32}
    flags |= {"n_head": 2, "ffn_dim": 40, "warmup_ratio": 0} | FROM_SCRATCH[family]
    output("train", out=tmp_path / "whole", num_iterations=8, **flags)
    output("train", out=tmp_path / "parts", num_iterations=4, **flags)
    output("train", out=tmp_path / "parts", num_iterations=8)
    for name, read in (("model.safetensors", bytes), ("config.json", json.loads)):
        parts, whole = (read((tmp_path / run / name).read_bytes()) for run in ("parts", "whole"))
        assert parts == whole
    check_result(tmp_path / "whole", tmp_path)


@pytest.mark.parametrize("family", PLAIN)
def test_gguf_has_llama_cpps_names_and_layouts(plain, family, tmp_path):
    output("export", plain / family, out=tmp_path / "a.gguf")
    reader, model = gguf.GGUFReader(tmp_path / "a.gguf"), loaded(plain / family)
    name = reader.fields["general.architecture"].contents()
    architecture = next(key for key, value in gguf.MODEL_ARCH_NAMES.items() if value == name)
    names = gguf.get_tensor_name_map(architecture, model.config.num_hidden_layers)
    stored, weights = {t.name: t.data for t in reader.tensors}, dict(model.named_parameters())
    for key in [key for key in weights if ".experts." in key]:
        start, stack = key.rpartition(".")[0], weights.pop(key)
        parts = ["down_proj"] if key.endswith("down_proj") else ["gate_proj", "up_proj"]
        for part, rows in zip(parts, stack.chunk(len(parts), 1), strict=True):
            weights[f"{start}.{part}.weight"] = rows
    for key, weight in weights.items():
        expected = weight.detach().numpy()
        if family == "gemma3_text" and "norm" in key:
            expected = (1 + expected) * ((10 / 23) ** 0.5 if "q_norm" in key else 1)
        if name in ("llama", "smollm3") and ("q_proj" in key or "k_proj" in key):
            halves = expected.reshape(6 if "q_proj" in key else 2, 2, -1, expected.shape[1])
            expected = halves.swapaxes(1, 2).reshape(expected.shape)
        got = stored.pop(names.get_name(key, (".weight", ".bias")))
        np.testing.assert_allclose(got, expected, rtol=1e-3, atol=1e-6, err_msg=key)
    assert not stored


@pytest.mark.parametrize("family", PLAIN)
def test_llama_cpp_gets_our_loss(plain, family, shard, tmp_path):
    llama_cpp = pytest.importorskip("llama_cpp", reason="it takes minutes to build")
    output("export", plain / family, out=tmp_path / "a.gguf")
    model = llama_cpp.Llama(str(tmp_path / "a.gguf"), n_ctx=256, logits_all=True, verbose=False)
    model.eval(TOKENS[:-1].tolist())
    loss = torch.nn.functional.cross_entropy(torch.tensor(model.scores[:LENGTH]), TOKENS[1:])
    assert loss.item() == pytest.approx(loss_of(plain / family, shard), abs=2e-3)


@pytest.mark.parametrize(
    ("family", "words"),
    [
        ("llama", "beta_fast"),
        ("mistral", f"config.json (for an adapter, the base's) to the window, {WINDOW}"),
        ("qwen2", "head_dim"),
        ("qwen3", "attention_bias"),
        ("smollm3", "attention_bias"),
        ("gemma3_text", "attention_bias"),
        ("qwen3_moe", "norm_topk_prob false"),
        ("olmoe", "attention_bias"),
    ],
)
def test_gguf_refuses_what_llama_cpp_would_compute_differently(odd, family, words, tmp_path):
    assert words in refusal("export", odd / family, out=tmp_path / "a.gguf")
    assert not list(tmp_path.iterdir())


def test_a_window_as_long_as_the_context_is_no_obstacle_to_gguf(odd, tmp_path):
    folder = copy_of(odd, "mistral", tmp_path, max_position_embeddings=WINDOW)
    output("export", folder, out=tmp_path / "a.gguf")
    assert gguf.GGUFReader(tmp_path / "a.gguf").fields["llama.context_length"].contents() == WINDOW


ABSENT = object()
OLD_GEMMA = {"rope_parameters": ABSENT, "layer_types": ABSENT, "sliding_window_pattern": 3}


@pytest.mark.parametrize(
    ("family", "changes"),
    [
        ("mistral", {"sliding_window": None}),
        ("mistral", {"sliding_window": ABSENT}),
        ("qwen2", {"layer_types": ABSENT, "max_window_layers": 2}),
        ("qwen2", {"layer_types": ABSENT, "use_sliding_window": False}),
        ("qwen2", {"rope_parameters": ABSENT, "rope_scaling": {"type": "yarn", "factor": 2.0}}),
        ("qwen3", {"rope_parameters": YARN | {"factor": None}}),
        ("qwen3", {"original_max_position_embeddings": 20}),
        ("smollm3", {"layer_types": ABSENT, "no_rope_layers": [0, 0, 1, 1]}),
        ("smollm3", {"no_rope_layers": ABSENT, "rope_parameters": ABSENT}),
        ("gemma3_text", OLD_GEMMA | {"query_pre_attn_scalar": ABSENT}),
        ("gemma3_text", OLD_GEMMA | {"rope_local_base_freq": 9.0, "rope_scaling": LINEAR}),
        ("gemma3_text", {"layer_types": [FULL] * 3}),
        ("qwen3_moe", {"use_sliding_window": False, "norm_topk_prob": True}),
        ("qwen3_moe", {"num_experts_per_tok": 1, "norm_topk_prob": True}),
        ("olmoe", {"norm_topk_prob": ABSENT, "rms_norm_eps": ABSENT}),
    ],
)
def test_a_config_means_what_it_does_in_transformers(odd, family, changes, shard, tmp_path):
    folder = shutil.copytree(odd / family, tmp_path / "m")
    config = json.loads((folder / "config.json").read_text()) | changes
    kept = {key: value for key, value in config.items() if value is not ABSENT}
    (folder / "config.json").write_text(json.dumps(kept))
    expected = pytest.approx(their_loss(loaded(folder), TOKENS).item(), abs=1e-5)
    assert loss_of(folder, shard) == expected
    output("export", folder, out=f"{tmp_path}/copy/")
    assert their_loss(loaded(tmp_path / "copy"), TOKENS).item() == expected


@pytest.mark.parametrize(
    ("family", "changes", "words"),
    [
        ("qwen3", {"model_type": "gemma3"}, "qwen2, qwen3, smollm3, gemma3_text, qwen3_moe, olmoe"),
        ("qwen3", {"use_sliding_window": False}, "use_sliding_window is not true"),
        ("qwen3", {"layer_types": [FULL]}, "an entry for each of the 3 layers"),
        ("qwen3", {"layer_types": ["linear_attention"] * 3}, 'has "linear_attention"'),
        ("qwen3", {"partial_rotary_factor": 0.5}, "partial_rotary_factor is 0.5"),
        ("qwen2", {"rope_parameters": YARN | {"truncate": False}}, "truncate is false"),
        ("qwen2", {"rope_parameters": {"rope_type": "dynamic"}}, 'rope_type is "dynamic"'),
        ("mistral", {"layer_types": [FULL, SLIDING, FULL]}, 'has "full_attention"'),
        ("smollm3", {"no_rope_layers": [1, "0", 1]}, 'no_rope_layers has "0"'),
        ("gemma3_text", {"final_logit_softcapping": 30.0}, "final_logit_softcapping"),
        ("gemma3_text", {"attn_logit_softcapping": 50.0}, "attn_logit_softcapping"),
        ("gemma3_text", {"use_bidirectional_attention": True}, "use_bidirectional_attention"),
        ("gemma3_text", {"hidden_activation": "gelu"}, 'hidden_activation is "gelu"'),
        ("gemma3_text", {"rope_parameters": {SLIDING: LINEAR}}, "for sliding_attention, rope_t"),
        ("gemma3_text", {"rope_parameters": LINEAR}, "must have parts for full_attention"),
        ("gemma3_text", {"rope_scaling": {"type": "linear", "factor": 8}}, "name the key rope_t"),
        ("qwen3_moe", {"mlp_only_layers": [1]}, "mlp_only_layers is [1]"),
        ("qwen3_moe", {"decoder_sparse_step": 2}, "decoder_sparse_step is 2"),
        ("olmoe", {"clip_qkv": 8.0}, "clip_qkv is 8"),
        ("olmoe", {"sliding_window": 8}, "sliding_window is 8"),
    ],
)
def test_an_option_that_we_lack_is_refused_by_name(odd, family, changes, words, tmp_path):
    assert words in refusal("sample", copy_of(odd, family, tmp_path, **changes))


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ({"arch": "llama", "sliding_window": 8}, "no such option; it is for mistral, qwen2, qwen3"),
        ({"arch": "olmoe"}, "set n_expert and n_active_expert"),
        ({"arch": "qwen3", "window_pattern": "SL"}, "sliding_window is not set"),
        ({"arch": "gemma3_text", "window_pattern": "110"}, "must be made of S"),
        ({"arch": "smollm3", "rope_pattern": "yes"}, "must be made of 1"),
        ({"arch": "qwen2", "rope_type": "yarn"}, "needs a rope_factor"),
    ],
)
def test_settings_that_make_no_model_are_explained(flags, words, shard, tmp_path):
    assert words in refusal("train", data=shard, out=tmp_path / "run", **flags)


def test_an_adapter_cannot_hold_another_window(odd, rows, tmp_path):
    flags = {"data": rows, "out": tmp_path / "run", "sliding_window": 5}
    words = refusal("train", init=odd / "mistral", max_positions=300, **flags)
    assert "sliding_window is 5, but" in words and "an adapter cannot hold that" in words


MIXTURE = {"arch": "qwen3_moe", "n_expert": 4, "n_active_expert": 2}


@pytest.mark.parametrize(
    ("fine", "change", "words"),
    [
        ({"arch": "qwen2", "sliding_window": 8}, {"window_pattern": "LLLS"}, "sliding_window has"),
        ({"arch": "qwen3", "rope_factor": 2}, {"arch": "gemma3_text"}, "rope_factor has no"),
        ({"arch": "smollm3", "rope_factor": 2}, {"rope_pattern": "0"}, "rope_factor has no"),
        (MIXTURE | {"norm_topk_prob": "true"}, {"n_active_expert": 1}, "every gate is 1"),
        ({"arch": "llama", "n_head": 4, "head_dim": 8}, {"model_dim": 50}, "transformers will"),
    ],
)
def test_a_useless_or_unloadable_option_gets_a_warning(fine, change, words, shard, tmp_path):
    flags = {"data": shard, "out": tmp_path / "run", "sequence_length": 8, "dry_run": "true"}
    quiet, warned = (run("train", **flags, **more) for more in (fine, fine | change))
    assert quiet.returncode == warned.returncode == 0
    assert words in warned.stderr and "warning" not in quiet.stderr


LLAMA3 = {"arch": "llama", "rope_factor": 2}
AS_YARN = LLAMA3 | {"rope_type": "yarn"}


@pytest.mark.parametrize(
    ("key", "read", "idle"),
    [
        ("balance_loss_weight", MIXTURE, {"arch": "qwen3"}),
        ("rope_low_freq_factor", LLAMA3, {"arch": "llama"}),
        ("rope_high_freq_factor", LLAMA3, AS_YARN),
        ("rope_beta_slow", AS_YARN, LLAMA3),
        ("rope_beta_fast", AS_YARN, LLAMA3),
        ("rope_attention_factor", AS_YARN, LLAMA3),
        ("rope_original_length", AS_YARN, LLAMA3 | {"rope_type": "linear"}),
    ],
)
def test_a_key_that_the_model_does_not_read_is_named(key, read, idle, shard, tmp_path):
    flags = {"data": shard, "out": tmp_path / "run", "sequence_length": 8, "dry_run": "true"}
    quiet, noted = (run("train", **flags, **model, **{key: 2}) for model in (read, idle))
    assert quiet.returncode == noted.returncode == 0
    assert f"no effect here: {key}" in noted.stderr and "no effect" not in quiet.stderr


def test_an_adapter_for_half_of_the_experts_first_layer_gets_a_warning(odd, rows, tmp_path):
    flags = {"init": odd / "olmoe", "data": rows, "out": tmp_path / "run", "dry_run": "true"}
    assert "PEFT will not load" in run("train", lora_targets="gate_proj", **flags).stderr
    assert "PEFT" not in run("train", lora_targets="gate_proj,up_proj", **flags).stderr


def test_yarn_from_flags_stretches_the_models_own_length(plain, shard, tmp_path):
    flags = {"rope_type": "yarn", "rope_factor": 4, "num_iterations": 1, "sequence_length": 8}
    output("train", init=plain / "qwen3", data=shard, out=tmp_path / "run", **flags)
    scaling = json.loads((tmp_path / "run/config.json").read_text())["rope_scaling"]
    assert scaling["original_max_position_embeddings"] == 256
