"""Normalizers, pre-tokenizers, added tokens and decoders against the package `tokenizers`."""

import ctypes
import json
import random
import unicodedata

import pytest
from command import output, read_shards, refusal, write_lines
from small_tokenizers import FAMILY_OPTIONS, OTHERS, PROSE, ROOT, of_family
from tokenizers import AddedToken, Regex, Tokenizer, decoders, normalizers, pre_tokenizers

FRAGMENTS = [
    *OTHERS,
    *[" ", "  ", " ", "\n", "\n\n", "▁", " the", "the", "e", "ing", "007", "-", "--", "_"] * 4,
    *("<s>", "</s>", "<eos>", "<|endoftext|>", "<b>", "<0x41>", "<unk>", "\0", "\x01"),
    *("e\u0301", "\u0323\u0307", "\u0307\u0323", "\u212b", "\u1112\u1161\u11ab", "\u0958", "Ⓐ"),
    *["[L]", "[R]", "[LR]", "word", "two words", "cafe\u0301", "café"] * 2,
]
BEHAVIORS = "removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous"


def texts_of(draw, count):
    return ["".join(draw.choices(FRAGMENTS, k=draw.randint(1, 20))) for _ in range(count)]


def our_ids(tokenizer, data, folder):
    folder.mkdir(exist_ok=True)
    tokenizer.save(str(folder / "words.json"))
    output("tokenize", tokenizer=folder / "words.json", data=data, out=folder / "o", threads=1)
    return read_shards(folder / "o")


def check(tokenizer, texts, folder):
    folder.mkdir(exist_ok=True)
    names = "<|endoftext|>", "</s>", "<eos>"
    end = next(id for id in map(tokenizer.token_to_id, names) if id is not None)
    texts = ["the first", *texts]
    got = [end, *our_ids(tokenizer, write_lines(folder / "a.jsonl", texts), folder)]
    at = 0
    for text in texts:
        expected = [end, *tokenizer.encode(text).ids]
        assert got[at : at + len(expected)] == expected, (text, steps_of(tokenizer))
        at += len(expected)
    assert at == len(got)


def steps_of(tokenizer):
    return tokenizer.normalizer, tokenizer.pre_tokenizer, tokenizer.decoder


def edited(tokenizer, change):
    document = json.loads(tokenizer.to_str())
    change(document)
    return Tokenizer.from_str(json.dumps(document))


@pytest.mark.parametrize("family", FAMILY_OPTIONS)
def test_ids_of_each_family(family, tmp_path):
    runs = [" " * 999 + "a", "e" * 5000, "\n" * 300, "語" * 400]
    check(of_family(family), [PROSE, OTHERS, *runs, *texts_of(random.Random(0), 500)], tmp_path)


def any_pattern(draw):
    regexes = r"\s+", r"\p{N}", "e*", r"\b", "[-_]", r"\p{L}+", "^", " +$"
    return draw.choice([" ", "-", "▁", "e", "the", "", *map(Regex, regexes)])


def any_normalizer(draw):
    pattern = draw.choice(
        [" ", " ", "--", "e\u0301", "h", Regex(r"\s+"), Regex(r"\d"), Regex("_$")]
    )
    replace = normalizers.Replace(pattern, draw.choice(["▁", "", " ", "e e"]))
    return draw.choice(
        [normalizers.NFC(), normalizers.Prepend(draw.choice("▁ ")), replace, replace]
    )


def any_cutter(draw):
    scheme = draw.choice(["always", "first", "first", "never"])
    split = pre_tokenizers.Split(any_pattern(draw), draw.choice(BEHAVIORS), draw.random() < 0.4)
    metaspace = pre_tokenizers.Metaspace(draw.choice("▁▁_"), scheme, draw.random() < 0.5)
    return draw.choice([split, split, metaspace, metaspace, pre_tokenizers.Digits(True)])


def any_model(draw, document):
    model = document["model"]
    model.update({key: draw.random() < 0.6 for key in ("byte_fallback", "fuse_unk")})
    model.update(ignore_merges=draw.random() < 0.3, unk_token=draw.choice(["<unk>", None]))
    model["vocab"]["語the"] = model["vocab"].pop("<0xF0>")  # no merge gives it
    model["vocab"]["\0"] = model["vocab"].pop("<0xD0>")


def any_tokenizer(draw):
    is_byte_level = draw.random() < 0.25
    tokenizer = of_family("qwen" if is_byte_level else "mistral")
    cutters = [any_cutter(draw) for _ in range(draw.randint(0, 3))]
    if is_byte_level:
        cutters.append(pre_tokenizers.ByteLevel(draw.random() < 0.5, use_regex=draw.random() < 0.5))
    else:
        tokenizer = edited(tokenizer, lambda document: any_model(draw, document))
    steps = [any_normalizer(draw) for _ in range(draw.randint(0, 3))]
    tokenizer.normalizer = normalizers.Sequence(steps)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(cutters) if cutters else None
    for text in ("[L]", "[R]", "[LR]", "word", "two words", "café"):
        flags = {"lstrip": "L" in text, "rstrip": "R" in text, "normalized": draw.random() < 0.5}
        tokenizer.add_tokens([AddedToken(text, single_word=draw.random() < 0.4, **flags)])
    return Tokenizer.from_str(tokenizer.to_str())


def test_ids_of_any_steps(tmp_path):
    for seed in range(60):
        draw = random.Random(seed)
        check(any_tokenizer(draw), texts_of(draw, 100), tmp_path / str(seed))


@pytest.mark.parametrize("behavior", BEHAVIORS)
def test_each_behavior_of_split(behavior, tmp_path):
    tokenizer, draw = of_family("gemma"), random.Random(1)
    for index, pattern in enumerate(["e", Regex("[te]|h*")] * 2):
        tokenizer.pre_tokenizer = pre_tokenizers.Split(pattern, behavior, invert=index > 1)
        check(tokenizer, texts_of(draw, 100), tmp_path / str(index))


def test_the_older_form_of_metaspace(tmp_path):
    older = {"type": "Metaspace", "replacement": "▁", "add_prefix_space": True}
    document = json.loads(of_family("mistral").to_str()) | {"pre_tokenizer": older}
    (tmp_path / "tokenizer.json").write_text(json.dumps(document))
    (tmp_path / "a.txt").write_text(text := "the</s>the    end")
    output("tokenize", tokenizer=tmp_path, data=tmp_path / "a.txt", out=tmp_path / "o")
    assert read_shards(tmp_path / "o") == Tokenizer.from_str(json.dumps(document)).encode(text).ids


def test_nfc_of_every_character_that_it_may_change(tmp_path):
    characters = [chr(code) for code in range(0x1F000) if not 0xD800 <= code < 0xE000]
    marks = list(filter(unicodedata.combining, characters))
    composed = [c for c in characters if unicodedata.decomposition(c)[:1] not in ("", "<")]
    draw = random.Random(2)
    jamo = "각가\u1100\u1161\u1175\u11a7\u11a8\u11c2\u11c3"
    texts = [f"a\u0345{mark}\u0334" for mark in marks]
    texts += [f"{c} {unicodedata.normalize('NFD', c)} {c}{draw.choice(marks)}" for c in composed]
    texts += ["".join(draw.choices(jamo, k=6)) for _ in range(300)]
    check(of_family("qwen"), texts, tmp_path)


@pytest.mark.parametrize("family", ["gemma", "llama2", "mistral", "qwen"])
def test_a_long_text_is_cut_without_a_trace(family, tmp_path):
    tokenizer = of_family(family)
    pool = [fragment for fragment in FRAGMENTS if fragment != "\0"]
    text = "".join(random.Random(3).choices(pool, k=130_000))
    if family == "llama2":  # white space that reaches further than a cut is tried
        tokenizer.add_tokens([AddedToken("[R]", rstrip=True, normalized=False)])
        text = ("a[R]" + "\n" * 900) * 400 + "the end"
    (tmp_path / "a.txt").write_text(text)
    assert len(text.encode()) > 2**18 + 2**10
    assert our_ids(tokenizer, tmp_path / "a.txt", tmp_path) == tokenizer.encode(text).ids


@pytest.mark.parametrize(
    ("family", "unit"),
    [("llama2", "the"), ("gemma", " "), ("qwen", "\u0323\u0307"), ("mistral", "\t")],
)
def test_a_text_without_words_takes_linear_time(family, unit, tmp_path):
    """Quadratic time would be hours. The count of tokens grows by the same for each unit."""
    tokenizer = of_family(family)
    tokenizer.add_tokens([AddedToken("\t", rstrip=True, normalized=False)])
    (tmp_path / "a.txt").write_text("x" + unit * 2**19)
    ids = our_ids(tokenizer, tmp_path / "a.txt", tmp_path)
    short, longer = (tokenizer.encode("x" + unit * count).ids for count in (64, 128))
    assert len(ids) == len(short) + (len(longer) - len(short)) * (2**19 // 64 - 1)
    assert set(ids) == set(short)


def test_a_character_without_any_token_is_named(tmp_path):
    options = {"byte_fallback": False, "unk_token": "<none>"}
    edited(of_family("gemma"), lambda d: d["model"].update(options)).save(str(tmp_path / "w.json"))
    flags = {"data": write_lines(tmp_path / "a.jsonl", ["a😇"]), "out": tmp_path / "o"}
    assert "no token for '😇'" in refusal("tokenize", tokenizer=tmp_path / "w.json", **flags)


@pytest.fixture(scope="module")
def decode(tmp_path_factory):
    """Through the C API. Gives the texts of lists of ids, or raises the library's message."""
    path = next((ROOT / "build").glob("liborthic-train.[sd][oy]*"), None)
    if not path:
        pytest.skip("liborthic-train is not in build/; run make")
    library, file = ctypes.CDLL(str(path)), tmp_path_factory.mktemp("decode") / "words.json"

    def texts(tokenizer, lists):
        tokenizer.save(str(file))
        handle, text, size = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_size_t()
        error = ctypes.create_string_buffer(8192)
        assert library.orthic_tokenizer_open(bytes(file), ctypes.byref(handle), error) == 0
        try:
            for ids in lists:
                given = (ctypes.c_int32 * len(ids))(*ids), ctypes.c_int64(len(ids))
                results = ctypes.byref(text), ctypes.byref(size)
                if library.orthic_tokenizer_decode(handle, *given, *results, error):
                    raise ValueError(error.raw.replace(b"\0", b"").decode(errors="replace"))
                yield ctypes.string_at(text, size.value).decode(errors="replace")
        finally:
            library.orthic_tokenizer_close(handle)

    return lambda *arguments: list(texts(*arguments))


BYTES, FUSE, SPACES = decoders.ByteFallback(), decoders.Fuse(), decoders.Replace("▁", " ")
DECODERS = [
    [SPACES, BYTES, FUSE],
    [SPACES, BYTES, FUSE, decoders.Strip(" ", left=1)],
    [BYTES, FUSE, SPACES, decoders.Strip(" ", left=3)],
    [decoders.Metaspace()],
    [decoders.Metaspace(prepend_scheme="never"), BYTES],
    [BYTES, decoders.Metaspace(prepend_scheme="first"), FUSE],
    [decoders.Replace(Regex("^▁+|e$"), "_"), decoders.Strip("_", left=1), BYTES],
    None,
]


@pytest.mark.parametrize("steps", DECODERS)
def test_decoded_text(decode, steps):
    tokenizer, draw = of_family("llama2"), random.Random(4)
    tokenizer.decoder = steps and decoders.Sequence(steps)
    tokenizer.add_tokens(["two words", AddedToken("a▁b", normalized=False)])
    lists = [tokenizer.encode(t, add_special_tokens=False).ids for t in texts_of(draw, 200)]
    lists += [draw.choices(range(tokenizer.get_vocab_size()), k=k % 9) for k in range(400)]
    assert decode(tokenizer, lists) == [tokenizer.decode(ids, False) for ids in lists]


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        ([decoders.WordPiece()], '"WordPiece"'),
        ([decoders.ByteLevel()], '"ByteLevel"'),
        ([FUSE, decoders.Strip(" ", right=1)], "Strip.* after Fuse"),
        ([FUSE, decoders.Replace("ab", "c")], "Replace.* after Fuse"),
    ],
)
def test_a_decoder_that_is_not_supported_is_named(decode, steps, words):
    tokenizer = of_family("gemma")
    tokenizer.decoder = decoders.Sequence(steps)
    with pytest.raises(ValueError, match=words):
        decode(tokenizer, [[5]])
