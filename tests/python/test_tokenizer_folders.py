"""The files beside a tokenizer, against transformers' AutoTokenizer."""

import json

import pytest
import transformers
from command import output, read_shards, refusal, write_lines
from small_tokenizers import PROSE, trained

TEXT = "The <|end_of_text|> two words <a><b> x\0y\x01 <|endoftext|>the <pad>[PAD] <c> 12 words of"
GENERIC = {"tokenizer_class": "PreTrainedTokenizerFast"}
GPT2 = {"tokenizer_class": "GPT2Tokenizer"}
OPTIONS, MAP, ADDED = "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"
END = {"eos_token": "<|end_of_text|>"}


@pytest.fixture(scope="module")
def plain():
    return trained("gpt2", 300).to_str()


def write_folder(folder, plain, files, change=None, as_vocab=False):
    document = json.loads(plain)
    if change:
        change(document)
    folder.mkdir()
    if as_vocab:
        merges = "".join(f"{left} {right}\n" for left, right in document["model"]["merges"])
        (folder / "merges.txt").write_text("#version: 0.2\n" + merges)
        files = files | {"vocab.json": document["model"]["vocab"]}
    else:
        files = files | {"tokenizer.json": document}
    for name, content in ({"config.json": {"model_type": "llama"}} | files).items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return folder


def their_ids(folder):
    theirs = transformers.AutoTokenizer.from_pretrained(folder)
    return [*theirs(TEXT).input_ids, theirs.eos_token_id, *theirs("the").input_ids]


def our_ids(folder, out):
    data = write_lines(out.with_suffix(".jsonl"), [TEXT, "the"])
    output("tokenize", tokenizer=folder, data=data, out=out)
    return read_shards(out)


def check(folder, tmp_path):
    """The ids are transformers', and stay so in shards' copy and in a model of another type."""
    expected, run = their_ids(folder), tmp_path / "run"
    assert our_ids(folder, tmp_path / "shards") == expected
    assert our_ids(tmp_path / "shards", tmp_path / "again") == expected
    (tmp_path / "a.txt").write_text(PROSE[:2000])
    sizes = {"model_dim": 8, "n_head": 1, "n_layer": 1, "sequence_length": 4, "num_iterations": 1}
    output("train", arch="llama", tokenizer=folder, data=tmp_path / "a.txt", out=run, **sizes)
    assert their_ids(run) == expected
    assert our_ids(run, tmp_path / "of run") == expected


def decoder(**tokens):
    return {"added_tokens_decoder": {key[1:]: token for key, token in tokens.items()}}


def token(content, **flags):
    return {"content": content, "special": False, "normalized": False} | flags


def add(document, *tokens):
    flags = {"single_word": False, "lstrip": False, "rstrip": False}
    document["added_tokens"] += [flags | {"id": 999} | each for each in tokens]


def pad_and_truncate(document):
    document["truncation"] = {"max_length": 4, "strategy": "LongestFirst", "stride": 0}
    document["padding"] = {"strategy": {"Fixed": 99}, "direction": "Right", "pad_id": 0}
    document["padding"] |= {"pad_type_id": 0, "pad_token": "[PAD]"}


def add_zeros(document):
    add(document, token("x\0y", id=303), token("\x01", id=304), token("x", id=305))


BESIDE_TOKENIZER = {
    "a token with U+0000": ({OPTIONS: END}, add_zeros),
    "it ends the text": ({OPTIONS: {"eos_token": "x\0y"}, ADDED: {"\0": 400}}, None),
    "ids are given anew": ({OPTIONS: END}, lambda d: add(d, token("<a>"), token("the", id=998))),
    "truncation and padding": ({OPTIONS: END}, pad_and_truncate),
    "add_bos_token is idle": (
        {OPTIONS: END | {"bos_token": "<a>", "add_bos_token": True, "add_eos_token": True}},
        None,
    ),
    "eos_token in the map": ({MAP: {"eos_token": {"content": "<|begin_of_text|>"}}}, None),
    "the map overrules": ({OPTIONS: END, MAP: {"eos_token": "<b>", "pad_token": "<pad>"}}, None),
    "a decoder overrules both": (
        {
            OPTIONS: END | decoder(_1000=token("<a>"), _999=token("<c>", normalized=True)),
            MAP: {"eos_token": "<b>"},
            ADDED: {"<pad>": 303},
        },
        None,
    ),
    "extra tokens": (
        {
            OPTIONS: END
            | {"additional_special_tokens": ["<b>"], "x_token": "<c>", "sep_token": "<a>"}
        },
        None,
    ),
    "named extra tokens": (
        {
            OPTIONS: END | {"extra_special_tokens": {"image_token": "<b>"}},
            MAP: {"additional_special_tokens": ["<a>"]},
        },
        None,
    ),
    "split_special_tokens": (
        {OPTIONS: END | {"split_special_tokens": True, "pad_token": "two words"}},
        None,
    ),
    "Llama's class": ({OPTIONS: END | {"tokenizer_class": "LlamaTokenizerFast"}}, None),
    "GPT-2's class adds a space": ({OPTIONS: END | GPT2 | {"add_prefix_space": True}}, None),
    "GPT-2's type takes it away": (
        {OPTIONS: END, "config.json": {"model_type": "gpt2"}},
        lambda d: d["pre_tokenizer"].update(add_prefix_space=True),
    ),
    "the class in config.json": (
        {OPTIONS: END, "config.json": {"model_type": "llama"} | GPT2},
        None,
    ),
}
BESIDE_VOCAB = {
    "nothing": {"config.json": {"model_type": "gpt2"}},
    "marks": {
        OPTIONS: GPT2 | END | {"add_bos_token": True, "add_eos_token": True, "bos_token": "<a>"}
    },
    "a space": {OPTIONS: GPT2 | {"add_prefix_space": True, "model_max_length": 10**30}},
    "older files": {
        OPTIONS: GPT2,
        MAP: END | {"pad_token": "<pad>"},
        ADDED: {"<b>": 301, "<a>": 300, "<pad>": 302, "x\0y": 303},
    },
    "a decoder": {OPTIONS: GPT2 | END | decoder(_300=token("two words"), _301=token("<c>"))},
}


@pytest.mark.parametrize("case", BESIDE_TOKENIZER)
def test_files_beside_tokenizer_json(plain, case, tmp_path):
    check(write_folder(tmp_path / "m", plain, *BESIDE_TOKENIZER[case]), tmp_path)


@pytest.mark.parametrize("case", BESIDE_VOCAB)
def test_files_beside_vocab_and_merges(plain, case, tmp_path):
    check(write_folder(tmp_path / "m", plain, BESIDE_VOCAB[case], as_vocab=True), tmp_path)


def test_a_template_outweighs_add_bos_token(tmp_path):
    files = {OPTIONS: END | {"add_bos_token": False, "add_eos_token": True}}
    check(write_folder(tmp_path / "m", trained("llama3", 300).to_str(), files), tmp_path)


TOOLS = {"additional_chat_templates/tools.jinja": "tools é", "additional_chat_templates/x.md": ""}


@pytest.mark.parametrize(
    "files",
    [{}, {"chat_template.jinja": "file"}, TOOLS, TOOLS | {"chat_template.jinja": "file"}],
)
def test_chat_templates_are_handed_on(plain, files, tmp_path):
    files = files | {OPTIONS: END | {"chat_template": "key"}, "chat_template.json": "{}"}
    folder = write_folder(tmp_path / "m", plain, files)
    check(folder, tmp_path)
    before, after = map(transformers.AutoTokenizer.from_pretrained, (folder, tmp_path / "run"))
    assert after.chat_template == before.chat_template
    assert (tmp_path / "run/chat_template.json").exists()


def template(*parts):
    return {"type": "TemplateProcessing", "single": parts, "special_tokens": {"s": {"ids": [0]}}}


MARKED = template({"SpecialToken": {"id": "s"}}, {"Sequence": {"id": "A"}})


@pytest.mark.parametrize(
    ("files", "processor", "words"),
    [
        ({OPTIONS: {"tokenizer_class": "T5Tokenizer"}}, None, '"T5Tokenizer"'),
        ({"config.json": {"tokenizer_class": "BertTokenizer"}}, None, '"BertTokenizer"'),
        ({OPTIONS: {"auto_map": {"AutoTokenizer": ["a.B", None]}}}, None, "auto_map"),
        ({OPTIONS: {"fast_tokenizer_files": ["tokenizer.4.json"]}}, None, "fast_tokenizer_files"),
        (
            {OPTIONS: {"fix_mistral_regex": True}, "config.json": {"model_type": "mistral"}},
            None,
            "fix_mistral_regex",
        ),
        ({OPTIONS: {"eos_token": 5}}, None, "eos_token has 5"),
        ({ADDED: {"<a>": "x"}}, None, "added_tokens.json gives '<a>'"),
        ({MAP: "{"}, None, "special_tokens_map.json is damaged"),
        ({}, template({"Sequence": {"id": "B"}}), "no $A"),
        ({}, {"type": "Sequence", "processors": [MARKED, MARKED]}, "two templates"),
    ],
)
def test_what_is_not_supported_is_named(plain, files, processor, words, tmp_path):
    folder = write_folder(
        tmp_path / "m", plain, files, lambda d: d.update(post_processor=processor)
    )
    data = write_lines(tmp_path / "a.jsonl", ["a"])
    assert words in refusal("tokenize", tokenizer=folder, data=data, out=tmp_path / "o")


def test_a_bad_vocab_or_merge_is_named(plain, tmp_path):
    folder = write_folder(tmp_path / "m", plain, {OPTIONS: GENERIC}, as_vocab=True)
    flags = {"tokenizer": folder / "vocab.json", "data": folder / OPTIONS, "out": tmp_path / "o"}
    assert "only GPT2Tokenizer" in refusal("tokenize", **flags)
    (folder / "merges.txt").write_text("#version: 0.2\na b c\n")
    assert "merges.txt, line 2" in refusal("tokenize", **flags)
