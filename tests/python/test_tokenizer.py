"""`orthic tokenize` against the package `tokenizers`."""

import json
import random

import pytest
from command import output, read_shards, refusal, write_lines
from downloads import download
from hypothesis import given, settings
from hypothesis import strategies as st
from small_tokenizers import CODE, OTHERS, PROSE, trained
from tokenizers import Tokenizer

FRAGMENTS = [
    *OTHERS,
    *(" ", "  ", "\n", "\r\n", "\n\n", "'s", "'LL", " the", "ing", "007", "e.", "\0", "\x1c"),
    *("<|end", "<|end_of_text|>", "<|endoftext|>", "<|im_start|>", "two words", " of", "<"),
]


@pytest.fixture(
    scope="module",
    params=[
        *("gpt2", "smollm2", "llama3", "prefix"),
        *("distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"),
    ],
)
def reference(request, tmp_path_factory):
    """A tokenizer, its file, and its end-of-text token."""
    path = tmp_path_factory.mktemp("tokenizer") / "tokenizer.json"
    if "/" not in request.param:
        tokenizer = trained(request.param)
        tokenizer.save(str(path))
        return tokenizer, path, 0
    download(request.param, path.name, path.parent)
    tokenizer = Tokenizer.from_file(str(path))
    return tokenizer, path, tokenizer.token_to_id("<|endoftext|>")


def check_documents(reference, texts, folder):
    tokenizer, path, end = reference
    output(
        "tokenize", tokenizer=path, data=write_lines(folder / "a.jsonl", texts), out=folder / "o"
    )
    got = [end, *read_shards(folder / "o")]
    for text in texts:
        expected = [end, *tokenizer.encode(text).ids]
        assert got[: len(expected)] == expected, repr(text)
        del got[: len(expected)]
    assert not got


def test_ids_of_prose_code_and_other_scripts(reference, tmp_path):
    runs = [" " * 999 + "a", "a" * 5000, "\n" * 300, "9" * 100, " \n" * 50, "語" * 400]
    check_documents(reference, [PROSE, CODE, OTHERS, *runs], tmp_path)


def test_ids_of_mixed_fragments(reference, tmp_path):
    draw = random.Random(0)
    texts = ["".join(draw.choices(FRAGMENTS, k=draw.randint(1, 30))) for _ in range(1500)]
    check_documents(reference, ["first", *texts], tmp_path)


# Characters that Unicode has not assigned may be letters in one library's version of it.
TEXTS = st.text(st.characters(exclude_categories=["Cs", "Cn"]), min_size=1, max_size=40)


@settings(max_examples=3, deadline=None, derandomize=True, database=None)
@given(st.lists(TEXTS, min_size=30, max_size=30))
def test_ids_of_any_text(reference, tmp_path_factory, texts):
    check_documents(reference, ["first", *texts], tmp_path_factory.mktemp("any"))


def test_a_long_text_is_cut_without_a_trace(reference, tmp_path):
    tokenizer, path, _ = reference
    pool = [fragment for fragment in FRAGMENTS if fragment not in ("\0", "\r\n")]
    text = "".join(random.Random(1).choices(pool, k=280_000))
    (tmp_path / "a.txt").write_text(text)
    output(
        "tokenize", tokenizer=path, data=tmp_path / "a.txt", out=tmp_path / "o", shard_tokens=99999
    )
    assert len(text.encode()) > 2**19 and len(list(tmp_path.glob("o/*.bin"))) > 1
    assert read_shards(tmp_path / "o") == tokenizer.encode(text).ids


@pytest.fixture(scope="module")
def plain():
    return trained("gpt2", 400)


def edited(tokenizer, folder, change):
    document = json.loads(tokenizer.to_str())
    change(document)
    (folder / "tokenizer.json").write_text(json.dumps(document))
    (folder / "a.txt").write_text(PROSE + OTHERS)
    return {"tokenizer": folder, "data": folder / "a.txt", "out": folder / "o"}


@pytest.mark.parametrize(
    "change",
    [
        lambda d: d["model"].update(merges=[" ".join(pair) for pair in d["model"]["merges"]]),
        lambda d: d["model"]["vocab"].update(e=70000),
        lambda d: d["model"].update(merges=[], vocab={"a": 5, "?": 6}, unk_token="?"),
        lambda d: d["model"].update(
            merges=[], vocab={"a": 5, "?": 6}, unk_token="?", fuse_unk=True
        ),
    ],
)
def test_other_spellings_and_sizes(plain, tmp_path, change):
    flags = edited(plain, tmp_path, change)
    output("tokenize", **flags)
    reference = Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    assert read_shards(flags["out"]) == reference.encode(PROSE + OTHERS).ids


METASPACE = {"type": "Metaspace", "replacement": "▁"}
ERASES = {"type": "Replace", "pattern": {"String": "two words"}, "content": ""}


def split(pattern, behavior="Isolated"):
    return {"type": "Split", "pattern": {"Regex": pattern}, "behavior": behavior}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda d: d["model"].update(type="Unigram"), '"Unigram"'),
        (lambda d: d["model"].update(byte_fallback=True, vocab={"a": 0}), "byte_fallback"),
        (lambda d: d["model"].update(dropout=0.1), "dropout"),
        (lambda d: d["model"]["merges"].append(["no", "such"]), '["no", "such"]'),
        (lambda d: d.update(normalizer={"type": "NFKC"}), '"NFKC"'),
        (lambda d: d.update(normalizer={"type": "Replace", "pattern": {}}), "String or a Regex"),
        (lambda d: d.update(normalizer={"type": "Prepend"}), "prepend"),
        (lambda d: d.update(pre_tokenizer={"type": "Whitespace"}), '"Whitespace"'),
        (lambda d: d.update(pre_tokenizer=METASPACE | {"replacement": "ab"}), "one character"),
        (lambda d: d.update(pre_tokenizer=METASPACE | {"prepend_scheme": "last"}), '"last"'),
        (lambda d: d.update(pre_tokenizer=split("a", "Doubled")), '"Doubled"'),
        (lambda d: d.update(pre_tokenizer=split("[a&&b]")), "&&"),
        (lambda d: d.update(pre_tokenizer=split("(a")), "is wrong"),
        (lambda d: d.update(post_processor={"type": "RobertaProcessing"}), "Roberta"),
        (lambda d: d.update(normalizer=ERASES), "leaves nothing of the added token"),
        (lambda d: d.pop("model"), "has no model"),
    ],
)
def test_what_is_not_supported_is_named(plain, tmp_path, change, words):
    assert words in refusal("tokenize", **edited(plain, tmp_path, change))


def test_a_broken_line_is_named_and_leaves_no_shards(plain, tmp_path):
    flags = edited(plain, tmp_path, len) | {"data": tmp_path / "a.jsonl", "shard_tokens": 10**5}
    write_lines(flags["data"], ["some words " * 40] * 12000)
    with flags["data"].open("a") as file:
        file.write('\n{"text": "cut')
    assert "a.jsonl, line 12002: broken JSON" in refusal("tokenize", threads=1, **flags)
    assert not list(flags["out"].iterdir())


def test_held_out_shards_and_a_second_try(plain, tmp_path):
    flags = edited(plain, tmp_path, len)
    held_out = write_lines(tmp_path / "b.jsonl", ["one", "", "two"], "body")
    output("tokenize", val_data=held_out, text_field="body", **flags)
    assert read_shards(flags["out"], "data_val_*") == plain.encode("one<|end_of_text|>two").ids
    assert "already holds data_train_000001.bin" in refusal("tokenize", **flags)
