"""The tokenizers of Gemma, Llama 2, Mistral, Qwen and OLMoE in a model's folder: their classes
against transformers, their masks, their answers, and their GGUF against llama.cpp."""

import json
import re
import shutil

import gguf
import pytest
import torch
import transformers
from chat_bases import PROMPTS, outputs
from chat_models import ids_of, preview, talk, template, write_rows
from command import output, read_shards, refusal, run, write_lines
from small_tokenizers import FAMILY_OPTIONS, OTHERS, PROSE, of_family, save_family

TEXTS = [
    "The cafe\u0301</s>the <s> a<eos>b <|endoftext|>c  <a> d <mask><unk><pad><|padding|> 12語",
    " a   start<|im_end|>\n\nx",
]
GENERIC = {"tokenizer_class": "PreTrainedTokenizerFast"}
UNNAMED = dict.fromkeys(["tokenizer_class", "bos_token", "eos_token"])
SMALL = {"model_dim": 8, "n_head": 1, "n_layer": 1, "sequence_length": 4, "num_iterations": 1}


def their_ids(folder):
    theirs = transformers.AutoTokenizer.from_pretrained(folder)
    return [*theirs(TEXTS[0]).input_ids, theirs.eos_token_id, *theirs(TEXTS[1]).input_ids]


def our_ids(folder, out):
    output(
        "tokenize", tokenizer=folder, data=write_lines(out.with_suffix(".jsonl"), TEXTS), out=out
    )
    return read_shards(out)


def listed(*tokens):
    flags = {"special": True, "normalized": False}
    return {"added_tokens_decoder": {str(900 + i): flags | t for i, t in enumerate(tokens)}}


STRIPPING = listed({"content": "<a>", "lstrip": True}, {"content": "<|endoftext|>", "rstrip": True})
CLASSES = [  # the model_type, the family of tokenizer.json, and changes to its options
    ("llama", "llama2", {}),
    ("llama", "llama2", {"legacy": True, "tokenizer_class": "LlamaTokenizerFast"}),
    ("llama", "mistral", {"add_prefix_space": False}),
    ("llama", "llama2", STRIPPING),
    ("llama", "llama2", GENERIC | {"add_prefix_space": True}),
    ("llama", "gemma", {"tokenizer_class": "LlamaTokenizer"}),
    ("mistral", "llama2", {"legacy": False}),
    ("mistral", "mistral", {"legacy": True, "add_prefix_space": True}),
    ("smollm3", "qwen", GENERIC),
    ("qwen2", "qwen", {}),
    ("qwen2", "olmo", GENERIC),
    ("qwen2", "qwen", {"tokenizer_class": "LlamaTokenizerFast"} | STRIPPING),
    ("qwen3", "olmo", GENERIC),
    ("qwen3", "qwen", {"tokenizer_class": "Qwen2TokenizerFast", "add_prefix_space": True}),
    ("qwen3_moe", "olmo", UNNAMED),
    ("olmoe", "olmo", {"add_bos_token": True}),
    ("olmoe", "gemma", UNNAMED),
    ("gemma3_text", "gemma", {"extra_special_tokens": {"boi_token": "<a>"}}),
    ("gemma3_text", "gemma", {"tokenizer_class": "GemmaTokenizerFast"} | STRIPPING),
    ("gemma3_text", "llama2", UNNAMED),
]


@pytest.mark.parametrize(("model_type", "family", "changes"), CLASSES)
def test_a_folder_has_the_ids_of_its_class_and_hands_them_on(model_type, family, changes, tmp_path):
    folder = save_family(tmp_path / "m", family)
    options = {k: v for k, v in (FAMILY_OPTIONS[family] | changes).items() if v is not None}
    (folder / "tokenizer_config.json").write_text(json.dumps(options))
    (folder / "config.json").write_text(json.dumps({"model_type": model_type}))
    expected, result = their_ids(folder), tmp_path / "run"
    assert our_ids(folder, tmp_path / "shards") == expected
    assert our_ids(tmp_path / "shards", tmp_path / "again") == expected
    (tmp_path / "a.txt").write_text(PROSE[:500])
    output("train", arch="llama", tokenizer=folder, data=tmp_path / "a.txt", out=result, **SMALL)
    assert their_ids(result) == our_ids(result, tmp_path / "of run") == expected


@pytest.mark.parametrize("family", ["qwen", "olmo", "llama2", None])
def test_a_new_qwen2_keeps_its_ids_although_its_type_implies_a_class(family, tmp_path):
    (tmp_path / "a.txt").write_text(PROSE[:500])
    flags = {"tokenizer": save_family(tmp_path / "m", family)} if family else {}
    output("train", arch="qwen2", data=tmp_path / "a.txt", out=tmp_path / "run", **SMALL, **flags)
    theirs = transformers.AutoTokenizer.from_pretrained(tmp_path / "run")
    assert (type(theirs).__name__ == "Qwen2Tokenizer") == (family == "qwen")
    if family:
        expected = our_ids(tmp_path / "m", tmp_path / "before")
        assert their_ids(tmp_path / "run") == our_ids(tmp_path / "run", tmp_path / "o") == expected
    else:
        assert theirs(TEXTS[0]).input_ids == list(TEXTS[0].encode())


def test_qwens_vocab_and_merges_alone(tmp_path):
    folder = save_family(tmp_path / "m", "qwen")
    (folder / "tokenizer.json").unlink()
    of_family("qwen").model.save(str(folder))
    assert our_ids(folder, tmp_path / "o") == their_ids(folder)


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}
    config = transformers.LlamaConfig(
        vocab_size=610, num_hidden_layers=1, initializer_range=0.5, eos_token_id=None, **sizes
    )
    model, folder = transformers.LlamaForCausalLM(config).eval(), tmp_path_factory.mktemp("weights")
    model.lm_head.weight.data[600:] = 0  # ids that a tokenizer may lack
    model.save_pretrained(folder)
    return model, folder


def base(weights, folder, family, **options):
    shutil.copytree(weights[1], folder)
    return transformers.AutoTokenizer.from_pretrained(save_family(folder, family, **options))


def test_a_folder_with_only_tokenizer_model_says_what_to_do(weights, tmp_path):
    folder = shutil.copytree(weights[1], tmp_path / "m")
    (folder / "tokenizer.model").write_bytes(b"\n\x0e\n\x05<unk>")
    flags = {"data": write_lines(tmp_path / "a.jsonl", TEXTS), "out": tmp_path / "o"}
    for message in (
        refusal("tokenize", tokenizer=folder, **flags),
        refusal("train", init=folder, **flags),
        refusal("sample", folder, prompt="Once"),
    ):
        assert re.search("tokenizer.model is a file of SentencePiece.*save_pretrained", message)


INST = (
    "{{ bos_token }}{% for m in messages %}{% if m.role == 'user' %}[INST] {{ m.content }} [/INST]"
    "{% else %}{{ m.content + eos_token }}{% endif %}{% endfor %}"
)
PHI3 = listed(*({"content": f"<|{t}|>", "rstrip": True} for t in ("user", "assistant", "end")))


@pytest.mark.parametrize(
    ("family", "source", "options", "header", "end"),
    [
        ("gemma", template("gemma3"), {}, "<start_of_turn>model\n", "<end_of_turn>"),
        ("qwen", template("qwen2_5"), {}, "<|im_start|>assistant\n", "<|im_end|>"),
        ("mistral", INST, {}, "[/INST]", "</s>"),
        ("llama2", INST, GENERIC, "[/INST]", "</s>"),
        ("llama2", template("phi3"), GENERIC | PHI3, "<|assistant|>", "<|end|>"),
    ],
    ids=["gemma", "qwen", "mistral", "llama2", "phi3"],
)
def test_the_loss_lies_between_header_and_end_of_turn(
    weights, family, source, options, header, end, tmp_path
):
    tokenizer = base(weights, tmp_path / "m", family, chat_template=source, **options)
    rows = [
        talk("What is 2+2?", "4", "And   now?", "the end. 語😀"),
        talk("e\u0301" * 9 + "\u212b", "\u1112\u1161\u11ab e\u0301", "\u0958" * 7, "語 cafe\u0301"),
        talk("  padded \n", " padded  \n", "▁", "x"),
    ]
    rows = [{"messages": messages} for messages in rows]
    shown = preview(tmp_path / "m", write_rows(tmp_path / "a.jsonl", rows))
    for row, ours in zip(rows, shown, strict=True):
        assert ours["input_ids"] == ids_of(tokenizer, row)
        text = tokenizer.apply_chat_template(row["messages"], tokenize=False)
        found = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
        turn = f"(?s){re.escape(header)}(.*?{re.escape(end)})"
        spans = [match.span(1) for match in re.finditer(turn, text)]
        # A token that strips white space counts without it.
        own = found["offset_mapping"]
        own = [(a, a + len(header) if text[a:b].startswith(header) else b) for a, b in own]
        expected = [any(a < stop and start < b for start, stop in spans) for a, b in own]
        assert len(spans) == 2 and [label != -100 for label in ours["labels"]] == expected, text
    assert "the end. 語😀" + end in output(
        "preview", init=tmp_path / "m", data=tmp_path / "a.jsonl"
    )


@pytest.mark.parametrize("family", ["gemma", "llama2"])
def test_an_answer_is_decoded_alone_and_a_sample_after_its_prompt(weights, family, tmp_path):
    tokenizer, texts, spaces = base(weights, tmp_path / "m", family), [], 0
    for prompt in [*PROMPTS, *PROSE.split()[:9]]:
        ids = tokenizer(prompt, return_tensors="pt").input_ids
        new = weights[0].generate(ids, max_new_tokens=8, do_sample=False)[0, ids.shape[1] :]
        texts.append((prompt, tokenizer.decode(new)))
        if tokenizer.convert_ids_to_tokens(new)[0].startswith("▁"):
            flags = {"prompt": prompt, "tokens": 8, "temperature": 0, "precision": "fp32"}
            shown = output("sample", tmp_path / "m", "--ignore_eos", **flags)
            assert shown.startswith(tokenizer.decode([*ids[0, 1:], *new]))
            spaces += 1
    data = write_lines(tmp_path / "a.jsonl", [prompt for prompt, _ in texts])
    answers = outputs(
        tmp_path / "m", data, "--ignore_eos", tokens=8, temperature=0, precision="fp32"
    )
    assert answers == [text for _, text in texts] and spaces and "\ufffd" in "".join(answers)


@pytest.mark.parametrize(
    ("family", "options", "kind", "warning"),
    [
        ("gemma", {}, ("llama", "default"), None),
        ("llama2", GENERIC, ("llama", "default"), None),
        ("mistral", {}, ("llama", "default"), "puts a space"),
        ("qwen", {}, ("gpt2", "qwen2"), "NFC"),
        ("olmo", {}, ("gpt2", "olmo"), "NFC"),
    ],
)
def test_gguf_has_the_ids_in_llama_cpp(weights, family, options, kind, warning, tmp_path):
    tokenizer = base(weights, tmp_path / "m", family, **options)
    said = run("export", tmp_path / "m", out=tmp_path / "a.gguf").stderr
    assert warning in said if warning else "warning" not in said
    fields = gguf.GGUFReader(tmp_path / "a.gguf").fields
    assert tuple(fields[f"tokenizer.ggml.{key}"].contents() for key in ("model", "pre")) == kind
    llama_cpp = pytest.importorskip("llama_cpp", reason="llama-cpp-python takes minutes to build")
    peer = llama_cpp.Llama(str(tmp_path / "a.gguf"), vocab_only=True, verbose=False)
    text = PROSE + OTHERS.replace("\u0301", "") + f"<b>x{tokenizer.eos_token}"
    text += "" if family == "mistral" else "the  end"  # that is what the warning is about
    assert peer.tokenize(text.encode(), special=True) == tokenizer.encode(text)
    assert peer.detokenize(tokenizer.encode("a     b\n語")[1:]).decode().endswith("     b\n語")


SPLIT = {"type": "Split", "pattern": {"String": "e"}, "behavior": "Removed", "invert": False}


@pytest.mark.parametrize(
    ("family", "change", "words"),
    [
        ("gemma", lambda d: d["added_tokens"][0].update(lstrip=True), "'<pad>' has lstrip"),
        ("gemma", lambda d: d["model"].update(byte_fallback=False), "no byte_fallback"),
        ("gemma", lambda d: d["model"]["merges"].pop(), "never give its token '▁▁▁▁'"),
        ("gemma", lambda d: d.update(pre_tokenizer=SPLIT), "a Split"),
        ("llama2", lambda d: d["added_tokens"][2].update(normalized=True), "'</s>' is normalized"),
        ("mistral", lambda d: d["pre_tokenizer"].update(split=True), "Metaspace has split"),
        ("qwen", lambda d: d.update(normalizer={"type": "Prepend", "prepend": " "}), "Prepend"),
        (
            "qwen",
            lambda d: d["pre_tokenizer"]["pretokenizers"][0].update(behavior="Contiguous"),
            "as Contiguous",
        ),
    ],
)
def test_what_gguf_cannot_express_is_named(weights, family, change, words, tmp_path):
    folder = save_family(shutil.copytree(weights[1], tmp_path / "m"), family, **GENERIC)
    document = json.loads((folder / "tokenizer.json").read_text())
    change(document)
    (folder / "tokenizer.json").write_text(json.dumps(document))
    assert words in refusal("export", folder, out=tmp_path / "a.gguf")
