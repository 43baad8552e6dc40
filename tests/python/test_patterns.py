"""A Split's pattern against `tokenizers`, which reads it with Oniguruma where Orthic has PCRE2."""

import random
import shutil
import unicodedata

import pytest
from command import output, read_shards, refusal, write_lines
from tokenizers import Regex, Tokenizer, models, pre_tokenizers

PIECES = [
    *"aaabbcsStfikAB  \n\n\t\r-]{}^_1²é\0\x01\x0b\x85ßẞſﬆ語、あι\u0345\u0301\u180e\u212a😀",  # noqa: RUF001
    *("ss", "st", "ab", "123", "'s", "{,2}"),
]
DRAW = random.Random(0)
TEXTS = ["".join(DRAW.choices(PIECES, k=DRAW.randint(1, 14))) for _ in range(400)]
# Those that all versions of Unicode since 3.2 put in the same category.
OLD_CHARACTERS = "".join(
    character
    for character in map(chr, [*range(0x3500), *range(0xF900, 0x10500)])
    if unicodedata.ucd_3_2_0.category(character) == unicodedata.category(character) != "Cn"
)


def flags_for(pattern, folder, texts=TEXTS, invert=False):
    """Its ids show every cut: each piece gets a space in front, which merges anywhere else."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    words = [*alphabet, *(letter + "Ġ" for letter in alphabet)]
    merges = [(letter, "Ġ") for letter in alphabet]
    tokenizer = Tokenizer(models.BPE({word: i for i, word in enumerate(words)}, merges))
    tokenizer.add_special_tokens(["</s>"])
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(pattern, "isolated", invert),
            pre_tokenizers.ByteLevel(add_prefix_space=True, use_regex=False),
        ]
    )
    tokenizer.save(str(folder / "a.json"))
    shutil.rmtree(folder / "o", ignore_errors=True)
    data = write_lines(folder / "a.jsonl", texts)
    return tokenizer, {"tokenizer": folder / "a.json", "data": data, "out": folder / "o"}


def check(pattern, folder, texts=TEXTS, invert=False):
    tokenizer, flags = flags_for(pattern, folder, texts, invert)
    output("tokenize", threads=1, **flags)
    end = tokenizer.token_to_id("</s>")
    got, start = [*read_shards(flags["out"]), end], 0
    for text in texts:
        expected = [*tokenizer.encode(text).ids, end]
        assert got[start : start + len(expected)] == expected, repr(text[:50])
        start += len(expected)


@pytest.mark.parametrize(
    "pattern",
    [
        # Flags, and how far they reach.
        *(r"a(?i)b|c", r"(?:a(?i)b|c)s|k", r"(?i)a(?-i:b)|k", r"(?m).{2}", r"(?im:a.)|.b"),
        *("(?x) a [ b] + # c\n | \x0b", r"a(?#\))+", r"(?i)'s|s+t|(s)s|[sdt]é"),
        # Quantifiers.
        *(r"\d{1,2}+", r"ba{2}?", r"a{,2}", r"a{1,2}?b?", r"a++a|b*+c|s?+s", r"\{,}|{|a{x}"),
        *(r"\P{N}+\P{P}", r"\p{Alphabetic}+\p{Lower}"),
        # Empty matches.
        *(r"a*", r"|a", r"(?=b)", r"(?<=a)|b+", r"\s*?", ""),
        # Brackets and escapes.
        *(r"[]a]+", r"[^]\s]+", r"[a-c-k\s-]+", r"[^\S\n]+", r"[\x00-\x01\v\u00e9\x{8a9e}]+"),
        *("\0+|\x01", r"[:a:]+", r"\é\-"),
        # Anchors and groups.
        *(r"^.", r".$", r"\n^", r"\A.|.\z", r".\Z", r"\b", r"\B.", r"(?<!a|st)b", r"(?>a+)b"),
        *(r"(?<name>a)(?'other'b)", r"(a)?(?(1)b|c)", r"a(*FAIL)|b", r"(?>\S+1?|.)]"),
        # GPT-4's, as tiktoken spells it.
        r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}+| ?[^\s\p{L}\p{N}]++[\r\n]*+"
        r"|\s++$|\s*[\r\n]|\s+(?!\S)|\s",
    ],
)
def test_constructs(pattern, tmp_path):
    check(Regex(pattern), tmp_path)


@pytest.mark.parametrize(
    "characters",
    [
        *(".", r"\d", r"\D", r"\s", r"[\S]", r"\w", r"[\w]", r"\W", r"\h", r"\H", r"\p{^l}"),
        *(r"\p{Han}", r"[\p{Hiragana}\p{ greek }]", r"\P{Latin}", r"\p{Common}", r"\p{Upper}"),
        *(r"(?i)\p{Lu}", r"(?i)[^\s\p{L}\p{N}]", r"(?i)[a-zà-þ\p{P}\p{S}\d]", r"(?i)[^\w]"),
        *(r"(?i)[\p{L}\p{M}]", r"(?i)[^\p{M}]"),
    ],
)
def test_sets_of_characters(characters, tmp_path):
    check(Regex(characters + "+"), tmp_path, [OLD_CHARACTERS])


def test_a_group_may_repeat_many_times(tmp_path):
    check(Regex(r"\p{N}{1,3}+"), tmp_path, ["a" + "7" * 50_000 + "b"])


@pytest.mark.parametrize("text", ["a", "", "\0", "{,2}"])
def test_an_inverted_split_on_a_string(text, tmp_path):
    check(text, tmp_path, invert=True)


@pytest.mark.parametrize(
    ("pattern", "words"),
    [
        (r"(?i)ss", "'ss' while it ignores case"),
        (r"(?i)f(?:I)", "while it ignores case"),
        (r"(?i:ß)", "'ß' while it ignores case"),
        (r"(?i)[À-ÿ]", "'À-ÿ' while it ignores case"),
        (r"(?i)[\p{Lu}]", r"'\p{Lu}' in brackets while it ignores case"),
        (r"(?i)[\p{L}]a", r"'[\p{L}]' while it ignores case"),
        (r"\pL", r"'\p'"),
        (r"\p{Letter}", r"'\p{Letter}'"),
        (r"[[:alpha:]]", "'[' in brackets"),
        (r"[\W]", r"'\W' in brackets"),
        (r"a(*SKIP)b", "'(*SKIP)'"),
        (r"(?~a)", "'(?~'"),
        (r"(?W)a", "'(?W'"),
        (r"a+*", "'+*'"),
        (r"a{2,1}", "out of order"),
        (r"(a)\1", r"'\1'"),
        (r"\xc3\xa9", r"'\xc3'"),
        (r"(?<=a+)b", "lookbehind"),
    ],
)
def test_what_is_not_supported_is_named(pattern, words, tmp_path):
    assert words in refusal("tokenize", **flags_for(Regex(pattern), tmp_path, ["a"])[1])
