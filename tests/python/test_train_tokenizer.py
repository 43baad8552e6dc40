"""`orthic train-tokenizer` against the trainer of `tokenizers`."""

import gzip
import json
import random
import re
from pathlib import Path

import pytest
from command import output, read_shards, refusal, run, write_lines
from tokenizers import Tokenizer, models, pre_tokenizers, trainers
from transformers import AutoTokenizer

ROOT = Path(__file__).parents[2]
END = "<|endoftext|>"  # tokenizers' trainer would count its letters
MANUAL = "".join(path.read_text() for path in sorted(ROOT.glob("docs/*.md"))).replace(END, "")


def merges_of(tokenizer):
    return json.loads(tokenizer.to_str())["model"]["merges"]


def peers(documents, vocab_size):
    peer = Tokenizer(models.BPE())
    peer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    keys = {"initial_alphabet": alphabet, "special_tokens": [END], "show_progress": False}
    peer.train_from_iterator(documents, trainers.BpeTrainer(vocab_size=vocab_size, **keys))
    return peer


def ours(data, vocab_size, *flags, **keys):
    out = data.with_name(f"{data.name}-{vocab_size}")
    output("train-tokenizer", *flags, data=data, vocab_size=vocab_size, out=out, **keys)
    return Tokenizer.from_file(str(out / "tokenizer.json"))


def written(path, text):
    path.write_bytes(text.encode())
    return path


def noise(letters, count):
    return "".join(random.Random(0).choices(letters, k=count))


@pytest.mark.parametrize(
    ("text", "vocab_size"),
    [
        (MANUAL * 3, 3000),
        (noise("aaab ", 20000), 600),
        (noise(["\n", "\n\n", " ", "\t", "x", "\xa0", "é", "語", "🙂", "'s", "7"], 400000), 900),
        (noise("ACGT", 20000), 500),
        ("z" * 3001, 265),
    ],
    ids=["manual", "runs", "spaces", "one word", "one letter"],
)
def test_the_merges_are_those_of_tokenizers(tmp_path, text, vocab_size):
    made = ours(written(tmp_path / "a.txt", text), vocab_size, threads=3)
    assert made.get_vocab_size() == vocab_size
    assert merges_of(made) == merges_of(peers([text], vocab_size))
    assert made.decode(made.encode(text[:5000] + "\0unseen ☃").ids) == text[:5000] + "\0unseen ☃"


def test_rows_are_documents_and_their_form_does_not_matter(tmp_path):
    documents = MANUAL.split("\n\n")[:400]
    expected = merges_of(peers(documents, 700))
    rows = write_lines(tmp_path / "rows.jsonl", documents, key="body")
    packed = tmp_path / "rows.jsonl.gz"
    packed.write_bytes(gzip.compress(rows.read_bytes() + b"{broken\n"))
    assert merges_of(ours(rows, 700, text_field="body", threads=1)) == expected
    assert merges_of(ours(packed, 700, text_field="body", skip_bad_rows=True)) == expected
    keys = {"vocab_size": 700, "out": tmp_path / "none", "text_field": "body"}
    assert "line 401" in refusal("train-tokenizer", data=packed, **keys)


def test_a_text_from_windows_gives_the_same_tokenizer(tmp_path):
    windows = tmp_path / "windows.txt"
    windows.write_bytes((MANUAL * 2).replace("\n", "\r\n").encode("utf-16"))
    clean = written(tmp_path / "clean.txt", MANUAL * 2)
    assert ours(windows, 2000).to_str() == ours(clean, 2000).to_str()


def test_special_tokens_are_never_learned_and_all_readers_agree(tmp_path):
    text = f"one two{END}three<user>four five\n" * 50
    data = written(tmp_path / "a.txt", text)
    made = ours(data, 270, *(f"--special_token={each}" for each in ("<user>", END, "<user>")))
    assert [made.token_to_id(each) for each in (END, "<user>")] == [268, 269]
    assert not any("<" in left + right for left, right in merges_of(made))
    folder = tmp_path / "a.txt-270"
    output("tokenize", tokenizer=folder, data=data, out=tmp_path / "shards")
    loaded = AutoTokenizer.from_pretrained(folder)
    assert read_shards(tmp_path / "shards") == made.encode(text).ids == loaded(text).input_ids
    assert loaded.eos_token == END


def test_an_impossible_size_gets_the_possible_one(tmp_path):
    keys = {"data": written(tmp_path / "a.txt", "to be or not to be"), "out": tmp_path / "out"}
    assert "at least 257" in refusal("train-tokenizer", vocab_size=256, **keys)
    assert "least 258" in refusal("train-tokenizer", vocab_size=0, special_token="<a>", **keys)
    for size in (1000, 10**12):
        message = run("train-tokenizer", vocab_size=size, **keys).stderr
        most = int(re.search(r"at most (\d+) is possible", message)[1])
        assert most == peers(["to be or not to be"], 1000).get_vocab_size()
    assert not keys["out"].exists()
    assert len(ours(keys["data"], most).encode("to be or not").ids) == 4
    assert merges_of(ours(keys["data"], 257)) == []


def test_bad_input_is_named_and_nothing_is_replaced(tmp_path):
    data, out = written(tmp_path / "a.txt", MANUAL[:3000]), tmp_path / "a.txt-300"
    before = ours(data, 300).to_str()
    assert ours(data, 300).to_str() == before
    other = run("train-tokenizer", data=data, vocab_size=301, out=out)
    assert other.returncode != 0 and "choose another out" in other.stderr
    assert Tokenizer.from_file(str(out / "tokenizer.json")).to_str() == before
    keys = {"vocab_size": 300, "out": tmp_path / "new"}
    assert "is empty" in run("train-tokenizer", data=written(tmp_path / "b", ""), **keys).stderr
    assert "--vocab_size is missing" in refusal("train-tokenizer", data=data, out=out)
    for token, words in (("a", "2 to 200 bytes"), ("<\n>", "control"), ("Ġthe", "spells other")):
        assert words in refusal("train-tokenizer", data=data, special_token=token, **keys)


def test_a_vocabulary_without_a_tokenizer_points_here(tmp_path):
    data = written(tmp_path / "a.txt", MANUAL[:9000])
    warning = "each token is a byte, so only 256 of them occur; make one with 'orthic train-tok"
    assert warning in run("train", "--dry_run", data=data, vocab_size=400).stderr
    assert "warning" not in run("train", "--dry_run", data=data).stderr
    ours(data, 400)
    keys = {"data": data, "vocab_size": 400, "tokenizer": tmp_path / "a.txt-400"}
    assert "warning" not in run("train", "--dry_run", **keys).stderr
