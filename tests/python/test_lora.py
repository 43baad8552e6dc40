"""Training on conversations, against TRL and PEFT on small random models."""

import json
import shutil
import subprocess
import warnings

import peft
import pytest
import torch
import transformers
import trl
from command import COMMAND, loss_of, metrics, output, refusal, run, write_shard
from datasets import Dataset
from safetensors.torch import load_file
from small_tokenizers import PROSE, trained
from test_transformers import CONFIGS, VOCAB, loaded, random_model, their_loss

END_OF_TURN = "<|end"  # an added token, and not the model's end of text
TEMPLATE = (
    "{% for m in messages %}<|begin_of_text|>{{ m.role }}\n{{ m.content }}<|end{% endfor %}"
    "{% if add_generation_prompt %}<|begin_of_text|>assistant\n{% endif %}"
)
WORDS = [word for word in PROSE.split() if word.isalpha()]
SYSTEM = {"role": "system", "content": "Sort the text."}
ROWS = [
    {
        "prompt": [SYSTEM, {"role": "user", "content": " ".join(WORDS[9 * i :][: 1 + i % 5])}],
        "completion": [{"role": "assistant", "content": " ".join(WORDS[7 * i :][: 1 + i % 3])}],
    }
    for i in range(11)
]
EXACT = {"precision": "fp32", "num_iterations": 1, "beta1": 0, "max_grad_norm": 0}
EXACT |= {"batch_size": len(ROWS)}
SHORT = {"batch_size": 4, "lora_rank": 3, "warmdown_ratio": 0, "warmup_ratio": 0}
ADAPTER = "adapter_model.safetensors"


@pytest.fixture(scope="module")
def bases(tmp_path_factory):
    root, words = tmp_path_factory.mktemp("bases"), trained("llama3", 400)
    words.add_special_tokens([END_OF_TURN])
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=words, eos_token="<|end_of_text|>", chat_template=TEMPLATE
    )
    for kind in CONFIGS:
        random_model(kind).save_pretrained(root / kind)
        tokenizer.save_pretrained(root / kind)
    return root


@pytest.fixture
def base(bases, tmp_path):
    return shutil.copytree(bases / "llama", tmp_path / "base")


@pytest.fixture
def data(tmp_path):
    path = tmp_path / "rows.jsonl"
    path.write_text("".join(json.dumps(row) + "\n" for row in ROWS))
    return path


def adapted(folder, **options):
    """B is not zero, so that A has a gradient."""
    config = {"r": 5, "lora_alpha": 7, "target_modules": "all-linear", "task_type": "CAUSAL_LM"}
    with warnings.catch_warnings(action="ignore"):  # PEFT corrects fan_in_fan_out for GPT-2
        model = peft.get_peft_model(loaded(folder), peft.LoraConfig(**config | options))
    for name, weight in model.named_parameters():
        if "lora_B" in name:
            weight.data.normal_(std=0.1)
    return model.eval()


def trl_loss(model, folder, scratch):
    """Of all rows, as TRL tokenizes, masks and averages them."""
    options = trl.SFTConfig(str(scratch), use_cpu=True, bf16=False, activation_checkpointing=False)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    trainer = trl.SFTTrainer(
        model, options, train_dataset=Dataset.from_list(ROWS), processing_class=tokenizer
    )
    return trainer.compute_loss(model.eval(), trainer.data_collator(list(trainer.train_dataset)))


def first_gradients(out):
    """After one step, AdamW's momentum with beta1 0 is the gradient."""
    state = load_file(out / "checkpoints/step-00000001/optimizer.safetensors")
    return {name.removesuffix(".momentum"): x for name, x in state.items() if "momentum" in name}


@pytest.mark.parametrize(
    ("kind", "options", "flags"),
    [
        ("llama", {}, {}),
        ("llama tied", {"target_modules": ["v_proj", "up_proj"]}, {"device_batch_tokens": 70}),
        ("gpt2", {"use_rslora": True}, {"device_batch_size": 4, "recompute": True}),
        ("llama", {}, {"device_batch_tokens": 1, "recompute": True}),
    ],
)
def test_loss_and_gradients_are_trls(bases, data, kind, options, flags, tmp_path):
    model, out = adapted(bases / kind, **options), tmp_path / "run"
    model.save_pretrained(tmp_path / "theirs")
    output("train", init=tmp_path / "theirs", data=data, val_data=data, out=out, **EXACT, **flags)
    loss = trl_loss(model, bases / kind, tmp_path)
    loss.backward()
    assert metrics(out, "loss") == [pytest.approx(loss.item(), abs=1e-5)]
    assert loss_of(tmp_path / "theirs", data) == pytest.approx(loss.item(), abs=1e-5)
    expected = {
        name.removeprefix("base_model.model.").replace(".default", ""): weight.grad
        for name, weight in model.named_parameters()
        if weight.requires_grad
    }
    torch.testing.assert_close(first_gradients(out), expected, atol=1e-5, rtol=1e-4)


def test_rank_0_merges_an_adapter_and_trains_every_weight(base, data, tmp_path):
    model, out = adapted(base), tmp_path / "run"
    model.save_pretrained(tmp_path / "theirs")
    output(
        "train", init=tmp_path / "theirs", data=data, val_data=data, out=out, lora_rank=0, **EXACT
    )
    merged = model.merge_and_unload().requires_grad_()
    trl_loss(merged, base, tmp_path).backward()
    ours = first_gradients(out)
    for name, weight in merged.named_parameters():
        torch.testing.assert_close(ours[name].view_as(weight), weight.grad, atol=2e-5, rtol=1e-4)
    end = transformers.AutoTokenizer.from_pretrained(out).convert_tokens_to_ids(END_OF_TURN)
    assert end in loaded(out).generation_config.eos_token_id


@pytest.mark.parametrize(
    ("kind", "flags"),
    [
        ("llama", {"optimizer": "muon"}),
        ("llama tied", {"optimizer": "dion", "lora_targets": "q_proj,down_proj"}),
        ("gpt2", {"optimizer": "adamw", "lora_targets": "mlp.c_proj,c_attn", "lora_alpha": 2.5}),
    ],
)
def test_peft_loads_the_result(bases, data, kind, flags, tmp_path):
    out, flags = tmp_path / "run", flags | SHORT | {"precision": "fp32", "lr": 0.02, "epochs": 3}
    output("train", init=bases / kind, data=data, val_data=data, out=out, **flags)
    before, *_, after = metrics(out, "val_loss")
    assert after < before - 0.3 and metrics(out, "step")[-1] == 9
    with warnings.catch_warnings(action="error"):
        model = peft.PeftModel.from_pretrained(loaded(bases / kind), out)
    assert trl_loss(model, out, tmp_path).item() == pytest.approx(after, abs=1e-4)
    assert loss_of(out, data) == pytest.approx(after, abs=1e-4)
    ids = torch.arange(9)
    by_name = transformers.AutoModelForCausalLM.from_pretrained(out).eval()
    assert their_loss(by_name, ids).item() == pytest.approx(their_loss(model, ids).item())


@pytest.mark.parametrize("kind", ["llama tied", "gpt2"])
def test_each_form_of_the_base_is_as_near_as_its_bits(bases, data, kind, tmp_path):
    gradients = {}
    for form in ("fp32", "bf16", "int8", "int4"):
        out = tmp_path / form
        output("train", init=bases / kind, data=data, out=out, base_weights=form, **EXACT)
        gradients[form] = torch.cat([x.flatten() for x in first_gradients(out).values()])
        assert (out / "base_model.json").read_text() == (
            tmp_path / "fp32/base_model.json"
        ).read_text()
    exact = gradients.pop("fp32")
    bf16, int8, int4 = ((x - exact).norm() / exact.norm() for x in gradients.values())
    assert 0.002 < bf16 < 0.011 < int8 < 0.035 and 0.15 < int4 < 0.45


@pytest.mark.parametrize("flags", [{}, {"base_weights": "int4"}, {"lora_rank": 0}])
def test_a_longer_run_has_the_bits_of_an_unbroken_one(base, data, flags, tmp_path):
    flags = SHORT | flags | {"init": base, "data": data}
    output("train", out=tmp_path / "whole", epochs=3, threads=1, **flags)
    output("train", out=tmp_path / "parts", num_iterations=4, **flags)
    output("train", out=tmp_path / "parts", epochs=3, **flags)
    name = ADAPTER if flags["lora_rank"] else "model.safetensors"
    assert (tmp_path / "whole" / name).read_bytes() == (tmp_path / "parts" / name).read_bytes()
    assert not list((tmp_path / "parts").glob("kept-*"))
    assert "already finished" in run("train", out=tmp_path / "parts", **flags).stderr
    assert "its seed is 0" in refusal("train", out=tmp_path / "parts", seed=1, **flags)


@pytest.mark.skipif(not shutil.which("mpirun"), reason="MPI is not installed")
@pytest.mark.parametrize("rows", [11, 2])
def test_ranks_share_the_mean(base, data, rows, tmp_path):
    data.write_text("".join(data.read_text().splitlines(keepends=True)[:rows]))
    flags = EXACT | {"init": base, "data": data, "val_data": data, "device_batch_tokens": 70}
    output("train", out=tmp_path / "alone", **flags)
    launcher = "mpirun --allow-run-as-root --oversubscribe --bind-to none --timeout 100 -n 3"
    words = [f"--{key}={value}" for key, value in (flags | {"out": tmp_path / "ranks"}).items()]
    subprocess.run([*launcher.split(), COMMAND, "train", *words], check=True, capture_output=True)
    torch.testing.assert_close(
        first_gradients(tmp_path / "ranks"), first_gradients(tmp_path / "alone")
    )
    for key in ("loss", "val_loss"):
        assert metrics(tmp_path / "ranks", key) == pytest.approx(metrics(tmp_path / "alone", key))


def test_a_base_may_move_but_not_change(base, data, tmp_path):
    out, flags = tmp_path / "run", SHORT | {"data": data}
    output("train", init=base, out=out, num_iterations=2, **flags)
    loss, moved = loss_of(out, data), base.rename(tmp_path / "elsewhere")
    assert "say where that model is with --base" in refusal("eval", out, data=data)
    assert "--base" in refusal("train", init=base, out=out, num_iterations=3, **flags)
    assert loss_of(out, data, base=moved) == loss
    output("train", init=moved, out=out, num_iterations=3, **flags)
    loss = loss_of(out, data)

    (tmp_path / "both").mkdir()
    moved, out = moved.rename(tmp_path / "both/elsewhere"), out.rename(tmp_path / "both/run")
    assert loss_of(out, data) == loss
    model = loaded(moved)
    model.save_pretrained(moved.with_name("shards"), max_shard_size="30KB")
    assert loss_of(out, data, base=moved.with_name("shards")) == loss
    model.model.layers[1].mlp.up_proj.weight.data[3, 4] += 1e-3
    model.save_pretrained(moved)
    done = run("train", out=out, num_iterations=4, **flags)
    assert done.returncode == 1 and done.stderr.endswith("the unchanged model with --base\n")
    assert "is not the base" in refusal("sample", out)


def test_a_lost_file_of_the_adapter_is_restored(base, data, tmp_path):
    flags = SHORT | {"init": base, "data": data, "out": tmp_path / "run", "num_iterations": 2}
    output("train", **flags)
    for path in (flags["out"] / ADAPTER, flags["out"] / "adapter_config.json"):
        written = path.read_bytes()
        path.unlink()
        output("train", **flags)
        assert path.read_bytes() == written


def test_the_options_of_a_base_belong_to_it(base, data, tmp_path):
    flags = SHORT | {"init": base, "data": data, "out": tmp_path / "run"}
    assert "an adapter cannot hold that" in refusal("train", rope_theta=99, **flags)
    output("train", num_iterations=2, **flags)
    branch = {"from": flags["out"], "out": tmp_path / "branch", "num_iterations": 3}
    assert "an adapter cannot hold that" in refusal("train", rope_theta=99, **branch)
    config = json.loads((base / "config.json").read_text())
    config["rope_parameters"]["original_max_position_embeddings"] = 32
    (base / "config.json").write_text(json.dumps(config))
    for steps in (2, 3):
        assert refusal("train", num_iterations=steps, **flags).endswith("with --base\n")


def test_an_adapter_beside_its_model_is_applied(base, tmp_path):
    model, ids = adapted(base), torch.randint(VOCAB, (30,))
    model.save_pretrained(base)
    loss = loss_of(base, write_shard(tmp_path / "tokens.bin", ids))
    assert loss == pytest.approx(their_loss(model, ids).item(), abs=1e-5)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"use_dora": True}, "use_dora is true"),
        ({"modules_to_save": ["lm_head"]}, "modules_to_save"),
        ({"rank_pattern": {"q_proj": 2}}, "rank_pattern"),
        ({"layers_to_transform": 0}, "layers_to_transform is 0"),
        ({"init_lora_weights": "pissa"}, "pissa"),
        ({"peft_type": "IA3"}, "peft_type"),
        ({"r": 4}, "does not fit its base"),
        ({"r": "4"}, "must be positive numbers"),
        ({"base_model_name_or_path": "owner/model"}, "'owner/model'"),
    ],
)
def test_other_adapters_are_refused_by_name(bases, changes, words, tmp_path):
    adapted(bases / "llama").save_pretrained(tmp_path)
    config = tmp_path / "adapter_config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | changes))
    assert words in refusal("sample", tmp_path)


def test_wrong_keys_are_named(bases, data, tmp_path):
    theirs, flags = tmp_path / "theirs", {"data": data, "out": tmp_path / "run"}
    adapted(bases / "llama").save_pretrained(theirs)
    for other in ("gpt2", "llama tied"):
        assert "does not fit its base" in refusal("sample", theirs, base=bases / other)
    assert "has lora_rank 5" in refusal("train", init=theirs, lora_rank=8, **flags)
    assert "no model to adapt" in refusal("train", lora_rank=8, **flags)
    assert "with init" in refusal("train", base=bases / "llama", **flags)
    whole = {"init": bases / "llama", "lora_rank": 0, "out": tmp_path / "whole"}
    output("train", data=data, num_iterations=1, **whole)
    assert "name it with init" in refusal("train", "--from", whole["out"], lora_rank=8, **flags)
    flags["init"] = bases / "llama"
    assert "'query'" in refusal("train", lora_targets="query", **flags)
    assert "both set" in refusal("train", epochs=1, num_iterations=1, **flags)
    assert "no adapter" in refusal("train", base=bases / "llama", **flags)
    assert "needs fp32" in refusal(
        "train", precision="float8_rowwise", base_weights="int8", **flags
    )
    assert not (tmp_path / "run").exists()


def test_text_keeps_its_defaults_and_takes_epochs_and_adapters(base, tmp_path):
    text = tmp_path / "text.txt"
    text.write_text(PROSE[:2500])
    flags = {"init": base, "data": text, "sequence_length": 32}
    output("train", out=tmp_path / "whole", **flags)
    settings = json.loads((tmp_path / "whole/state.json").read_text())["settings"]
    assert (settings["lora_rank"], settings["precision"], settings["lr"]) == (0, "fp32", 1e-4)
    output("train", out=tmp_path / "run", lora_rank=2, epochs=1, **flags)
    assert metrics(tmp_path / "run", "step")[-1] * 3 == settings["num_iterations"]
    assert (tmp_path / "run" / ADAPTER).exists()
    assert "lora_rank is 0" in refusal("train", out=tmp_path / "no", base_weights="int8", **flags)


def test_a_branch_may_turn_to_conversations_with_a_long_system_prompt(base, tmp_path):
    table, trunk, branch = tmp_path / "table.csv", tmp_path / "trunk", tmp_path / "branch"
    table.write_text("text,label\n" + "".join(f"row {i},{i % 2}\n" for i in range(20)))
    output("train", init=base, data=table, out=trunk, sequence_length=8, num_iterations=1)
    flags = {"prompt_field": "text", "completion_field": "label", "sequence_length": 2000}
    flags |= {"from": trunk, "system_prompt": " the" * 700, "num_iterations": 2}
    assert "conversations: 20" in run("train", out=branch, **flags).stderr
    assert loss_of(branch, table) != loss_of(branch, table, system_prompt="x")


def test_a_table_is_learned_and_the_model_stops(base, tmp_path):
    """Without a template of its own. Evaluation takes the run's fields and system prompt."""
    (base / "chat_template.jinja").unlink()
    table, out = tmp_path / "tickets.csv", tmp_path / "run"
    rows = [f"{word} {i},{word[::-1]}\n" for word in ("red", "blue") for i in range(20)]
    table.write_text("text,label\n" + "".join(rows))
    flags = {"prompt_field": "text", "completion_field": "label", "system_prompt": "Turn it."}
    done = run("train", init=base, data=table, out=out, epochs=25, lr=0.01, **flags)
    assert done.returncode == 0 and "estimated time" in done.stderr, done.stderr
    assert loss_of(out, table) == loss_of(out, table, **flags) < metrics(out, "val_loss")[0] / 5
    piped = output("eval", out, stdin=table.read_bytes(), data="/dev/stdin")
    assert float(piped.split()[1]) == loss_of(out, table) != loss_of(out, table, text_field="text")
    table.write_text("text,label\nred,\n" + "".join(rows))
    assert "line 2" in refusal("eval", out, data=table)
    table.write_text("text,lable\n" + "".join(rows))
    assert "'label'" in refusal("eval", out, data=table)
    messages = [{"role": "system", "content": "Turn it."}, {"role": "user", "content": "blue 3"}]
    prompt = transformers.AutoTokenizer.from_pretrained(out).apply_chat_template(
        messages, add_generation_prompt=True, return_tensors="pt"
    )
    model = peft.AutoPeftModelForCausalLM.from_pretrained(out)
    answer = model.generate(**prompt, max_new_tokens=20)[0, prompt["input_ids"].shape[1] :]
    text = transformers.AutoTokenizer.from_pretrained(out).decode(answer)
    assert text.strip() == "eulb<|end_of_text|>"
