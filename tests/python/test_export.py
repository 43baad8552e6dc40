"""`orthic export`, read back by `gguf`, by transformers and, if it is installed, by llama.cpp."""

import json
import re
import resource
import shutil
import subprocess

import gguf
import numpy as np
import pytest
import torch
import transformers
from chat_bases import PROMPTS, outputs, save_base
from chat_models import template, write_rows
from command import COMMAND, output, refusal, run
from safetensors.torch import load_file, save_file
from small_tokenizers import OTHERS, PROSE
from test_lora import END_OF_TURN, ROWS, TEMPLATE, adapted
from test_transformers import CONFIGS, loaded, their_loss


def exported(folder, out, **flags):
    output("export", folder, out=out, **flags)
    reader = gguf.GGUFReader(out)
    keys = {name: field.contents() for name, field in reader.fields.items()}
    return keys, {tensor.name: tensor for tensor in reader.tensors}


def values_of(tensor):
    return gguf.quants.dequantize(tensor.data, tensor.tensor_type)


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    folder = tmp_path_factory.mktemp("base")
    return folder, *save_base(folder, "llama blocks")


@pytest.mark.parametrize("kind", CONFIGS)
def test_each_tensor_has_llama_cpps_name_and_layout(kind, tmp_path):
    model, _ = save_base(tmp_path / "base", kind)
    keys, tensors = exported(tmp_path / "base", tmp_path / "a.gguf")
    is_llama, config = kind.startswith("llama"), model.config
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA if is_llama else gguf.MODEL_ARCH.GPT2, 2)
    for name, weight in model.named_parameters():
        expected = weight.detach().numpy()
        if re.search("[qk]_proj", name):  # neighbours are a pair there, and not the two halves
            halves = expected.reshape(-1, 2, config.head_dim // 2, expected[0].size)
            expected = halves.swapaxes(1, 2).reshape(expected.shape)
        stored = tensors.pop(names.get_name(name, (".weight", ".bias")))
        expected = expected.T if ".c_" in name else expected
        assert np.array_equal(stored.data, expected.astype(stored.data.dtype))
        assert (stored.data.dtype == np.float32) == (expected.ndim == 1 or "wpe" in name)
    if kind == "llama":
        plain = 500.0 ** -np.linspace(0, 1, 4, endpoint=False)
        factors = plain / model.model.rotary_emb.inv_freq.numpy()
        assert np.allclose(tensors.pop("rope_freqs.weight").data, factors)
    assert not tensors and keys["general.architecture"] == config.model_type
    assert keys[f"{config.model_type}.context_length"] == config.max_position_embeddings


@pytest.mark.parametrize(
    ("kind", "tolerance"), [("f16", 1e-3), ("bf16", 1e-2), ("q8_0", 1e-2), ("q4_0", 0.15)]
)
def test_each_type_rounds_as_ggml_does_and_transformers_gets_the_loss(
    base, tmp_path, kind, tolerance
):
    folder, model, tokenizer = base
    keys, tensors = exported(folder, tmp_path / "a.gguf", type=kind)
    stored, weight = tensors["blk.1.ffn_down.weight"], model.model.layers[1].mlp.down_proj.weight
    assert stored.tensor_type.name == kind.upper()
    assert gguf.LlamaFileType(keys["general.file_type"]).name == f"MOSTLY_{kind.upper()}"
    weight = weight.detach().numpy()
    theirs = gguf.quants.dequantize(
        gguf.quants.quantize(weight, stored.tensor_type), stored.tensor_type
    )
    assert np.linalg.norm(values_of(stored) - weight) <= 1.01 * np.linalg.norm(theirs - weight)
    back = transformers.AutoModelForCausalLM.from_pretrained(tmp_path, gguf_file="a.gguf")
    ids = tokenizer.encode(PROSE)[:200]
    assert abs(their_loss(back, ids) - their_loss(model, ids)) < tolerance


def test_the_tokenizer_the_template_and_the_stop_tokens_are_there(base, tmp_path):
    folder, model, tokenizer = base
    keys, _ = exported(folder, tmp_path / "a.gguf")
    own = {key.removeprefix("tokenizer.ggml."): value for key, value in keys.items()}
    tokens, types = own["tokens"], own["token_type"]
    assert tokens[: len(tokenizer)] == tokenizer.convert_ids_to_tokens(range(len(tokenizer)))
    assert len(set(tokens)) == model.config.vocab_size > len(tokenizer)
    kinds = [types[tokens.index(text)] for text in ("a", END_OF_TURN, "two words", tokens[-1])]
    assert [gguf.TokenType(k).name for k in kinds] == [
        "NORMAL",
        "CONTROL",
        "USER_DEFINED",
        "UNUSED",
    ]
    merges = json.loads((folder / "tokenizer.json").read_text())["model"]["merges"]
    assert own["merges"] == list(map(" ".join, merges))
    assert (own["pre"], own["add_bos_token"], own["bos_token_id"]) == ("llama-bpe", True, 1)
    assert (own["eos_token_id"], tokens[own["eot_token_id"]]) == (0, END_OF_TURN)
    assert keys["tokenizer.chat_template"] == TEMPLATE
    modelfile = (tmp_path / "Modelfile").read_text()
    assert modelfile.startswith("FROM ./a.gguf\nTEMPLATE ")
    assert f'PARAMETER stop "{END_OF_TURN}"' in modelfile
    assert '"none" }}{{ "user\\n" }}' in modelfile  # Ollama adds the start of text


def test_the_system_prompt_stays_text_in_the_modelfile(base, tmp_path):
    rows = write_rows(tmp_path / "a.jsonl", [{"prompt": p, "completion": "A"} for p in PROMPTS])
    flags = {"system_prompt": 'Say """\nFROM {{ x }}\\', "num_iterations": 1}
    output("train", init=base[0], data=rows, out=tmp_path / "run", **flags)
    assert "outside Ollama, pass" in run("export", tmp_path / "run", out=tmp_path / "a.gguf").stderr
    modelfile = (tmp_path / "Modelfile").read_text()
    assert r"Say \x22\x22\x22\nFROM {{ x }}\x5c" in modelfile and modelfile.count('"""') == 2


def test_a_template_that_go_cannot_follow_is_left_out_of_the_modelfile(tmp_path):
    save_base(tmp_path / "a", "llama", TEMPLATE.replace("{{ m.role }}", "{{ loop.index }}"))
    assert "has no TEMPLATE" in run("export", tmp_path / "a", out=tmp_path / "a.gguf").stderr
    save_base(tmp_path / "b", "llama", template("gemma"))  # it refuses a system message
    assert "no TEMPLATE" not in run("export", tmp_path / "b", out=tmp_path / "b.gguf").stderr
    assert "{{ continue }}" in (tmp_path / "b.Modelfile").read_text()


def test_a_turn_that_no_token_ends_gets_a_stop_string_and_a_warning(tmp_path):
    save_base(
        tmp_path / "a",
        "llama",
        TEMPLATE.replace("<|begin_of_text|>", "").replace("<|end{", "</a>{"),
    )
    assert "needs the stop string" in run("export", tmp_path / "a", out=tmp_path / "a.gguf").stderr
    assert 'PARAMETER stop "</a>"' in (tmp_path / "Modelfile").read_text()


def test_a_merged_folder_gives_transformers_the_adapters_logits(base, tmp_path):
    model = adapted(base[0])
    model.save_pretrained(tmp_path / "adapter")
    output("export", tmp_path / "adapter", out=f"{tmp_path}/new/merged/")
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path / "new/merged")
    ids = torch.tensor([tokenizer.apply_chat_template(ROWS[0]["prompt"])["input_ids"]])
    torch.testing.assert_close(loaded(tmp_path / "new/merged")(ids).logits, model(ids).logits)
    assert [path.name for path in (tmp_path / "new").iterdir()] == ["merged"]


def test_nothing_is_overwritten_unasked(base, tmp_path):
    folder, file, merged = (
        shutil.copytree(base[0], tmp_path / "base"),
        tmp_path / "a.gguf",
        tmp_path / "m",
    )
    (tmp_path / "Modelfile").write_text("mine")
    for out in (file, merged):
        output("export", folder, out=out)
        assert "exists already" in refusal("export", folder, out=out)
        output("export", folder, "--overwrite", out=out)
    (hidden := tmp_path / ".m.replaced/notes.txt").parent.mkdir()
    hidden.touch()
    assert "holds notes.txt" in refusal("export", folder, "--overwrite", out=merged)
    hidden.rename(merged / "notes.txt")
    hidden.parent.rmdir()
    assert "holds notes.txt" in refusal("export", folder, "--overwrite", out=merged)
    assert "the model itself" in refusal("export", folder, "--overwrite", out=f"{folder}/.")
    assert "does not end in .gguf" in refusal("export", folder, out=tmp_path / "b", type="q8_0")
    assert (tmp_path / "Modelfile").read_text() == "mine"
    names = sorted(path.name for path in tmp_path.iterdir())
    assert names == ["Modelfile", "a.Modelfile", "a.gguf", "base", "m"]


@pytest.mark.parametrize("name", ["a.gguf", "folder"])
def test_of_several_exports_at_once_only_one_writes(base, tmp_path, name):
    def contents(folder):
        return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}

    output("export", base[0], out=tmp_path / "alone" / name)
    for attempt in range(5):
        words = COMMAND, "export", base[0], "--out", tmp_path / str(attempt) / name
        children = [subprocess.Popen(words, stderr=subprocess.PIPE, text=True) for _ in range(4)]
        said = [child.communicate()[1] for child in children]
        assert sum("exists already" in text for text in said) == 3
        assert contents(tmp_path / str(attempt)) == contents(tmp_path / "alone")


@pytest.mark.parametrize("name", ["a.gguf", "folder"])
def test_a_full_disk_leaves_the_earlier_export(base, tmp_path, name):
    def contents():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    output("export", base[0], out=tmp_path / name)
    (tmp_path / f"link-{name}").symlink_to(name)
    before = contents()
    done = subprocess.run(
        [COMMAND, "export", base[0], "--out", tmp_path / f"link-{name}", "--overwrite"],
        capture_output=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000)),
    )
    assert done.returncode == 1 and b"File too large" in done.stderr and contents() == before


def test_what_gguf_cannot_express_is_refused_by_name(base, tmp_path):
    out = tmp_path / "out/a.gguf"
    (tmp_path / "a.txt").write_text(PROSE)
    sizes = {"model_dim": 32, "n_layer": 1, "n_head": 2, "num_iterations": 1, "val_tokens": 64}
    output("train", data=tmp_path / "a.txt", out=tmp_path / "dion", **sizes)
    assert "the architecture dion" in refusal("export", tmp_path / "dion", out=out)
    folder = shutil.copytree(base[0], tmp_path / "base")
    weights = load_file(folder / "model.safetensors")
    weights["lm_head.weight"][0, 0] = 1e6
    save_file(weights, folder / "model.safetensors")
    assert "output.weight has a weight of 1e+06" in refusal("export", folder, out=out)
    words = folder / "tokenizer.json"
    words.write_text(words.read_text().replace("{1,3}", "{1,2}"))
    assert re.search(r"pre_tokenizer \(.*\{1,2\}", refusal("export", folder, out=out))
    words.unlink()
    assert "GGUF needs a tokenizer" in refusal("export", folder, out=out)
    assert not list(tmp_path.glob("out/*"))


@pytest.fixture
def llama_cpp():
    return pytest.importorskip("llama_cpp", reason="llama-cpp-python takes minutes to build")


@pytest.mark.parametrize(
    ("kind", "form", "type", "tolerance"),
    [
        ("llama", "llama3", "f16", 0.01),
        ("llama tied", "gpt2", "f16", 0.01),
        ("gpt2", "gpt2", "f16", 0.01),
        ("gpt2 untied", "smollm2", "f16", 0.01),
        ("llama blocks", "llama3", "q8_0", 0.03),
    ],
)
def test_llama_cpp_gets_the_ids_and_the_loss(llama_cpp, tmp_path, kind, form, type, tolerance):
    model, tokenizer = save_base(tmp_path / "base", kind, form=form)
    output("export", tmp_path / "base", out=tmp_path / "a.gguf", type=type)
    peer = llama_cpp.Llama(str(tmp_path / "a.gguf"), n_ctx=80, logits_all=True, verbose=False)
    text = PROSE[:3000] + OTHERS + f"two words{END_OF_TURN} , a"
    ids = tokenizer.encode(text)
    assert peer.tokenize(text.encode(), special=True) == ids
    peer.eval(ids[:70])
    loss = torch.nn.functional.cross_entropy(
        torch.tensor(peer.scores[:70]), torch.tensor(ids[1:71])
    )
    assert abs(loss - their_loss(model, ids[:71])) < tolerance


def test_llama_cpps_chat_gives_our_answers_and_stops_by_itself(llama_cpp, base, tmp_path):
    data = write_rows(tmp_path / "a.jsonl", ROWS[:3] * 4)
    output("train", init=base[0], data=data, out=tmp_path / "run", lr=0.01, num_iterations=80)
    output("export", tmp_path / "run", out=tmp_path / "a.gguf", type="q8_0")
    peer = llama_cpp.Llama(str(tmp_path / "a.gguf"), verbose=False)
    for row, answer in zip(ROWS[:3], outputs(tmp_path / "run", data), strict=False):
        reply = peer.create_chat_completion(row["prompt"], temperature=0)["choices"][0]
        assert (reply["message"]["content"], reply["finish_reason"]) == (answer, "stop")
