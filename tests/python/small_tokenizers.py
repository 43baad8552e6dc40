"""Tokenizers of the supported forms, trained by `tokenizers` on the project's own text."""

import functools
import json
from pathlib import Path

from tokenizers import (
    AddedToken,
    Regex,
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)

ROOT = Path(__file__).parent.parent.parent
LLAMA3_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
PROSE = (ROOT / "LICENSE").read_text() + (ROOT / "docs/training.md").read_text()
CODE = (ROOT / "src/tokenizer/bpe/merging.c").read_text()
OTHERS = (
    "Él añadió: «ça va très bien», naïve cafe\u0301. ΟΔΟΣ Привет, мир! مرحبا ١٢٣ हिन्दी\n"
    "自然言語処理は面白い。\u3000我们在训练语言模型。한국어 😀👩\u200d👩\u200d👧🇫🇷 ½²Ⅷ\n"
    "1234567890 3.14 2026-01-02 I'LL don't it'\u017f   \t\t\n\n\n  \u00a0\u2028\u0085\u180e x\n"
)


def trained(form, vocab_size=900):
    tokenizer = Tokenizer(models.BPE(ignore_merges=form == "llama3"))
    byte_level = pre_tokenizers.ByteLevel(form == "prefix", use_regex=form != "llama3")
    first = {
        "smollm2": [pre_tokenizers.Digits(individual_digits=True)],
        "prefix": [pre_tokenizers.Digits(), pre_tokenizers.Split("e.", "isolated")],
        "llama3": [pre_tokenizers.Split(Regex(LLAMA3_PATTERN), "isolated")],
    }.get(form)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([*first, byte_level]) if first else byte_level
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=vocab_size,
        special_tokens=["<|end_of_text|>", "<|begin_of_text|>"],
        # SmolLM2 has no token for some bytes.
        initial_alphabet=[] if form == "smollm2" else pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([PROSE, CODE, *[OTHERS] * 20], trainer)
    tokenizer.add_tokens(["<|end", "two words", AddedToken("words of", normalized=False)])
    if form == "llama3":
        template = processors.TemplateProcessing(
            single="<|begin_of_text|> $A", special_tokens=[("<|begin_of_text|>", 1)]
        )
        tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), template])
    return tokenizer


def _trained_on_characters(special, vocab_size):
    """As SentencePiece trains: within words, and with bytes for the rare characters."""
    learner = Tokenizer(models.BPE())
    learner.pre_tokenizer = pre_tokenizers.Metaspace()
    trainer = trainers.BpeTrainer(
        vocab_size=vocab_size - 256 - len(special) - 2, limit_alphabet=90, show_progress=False
    )
    learner.train_from_iterator([PROSE, *[OTHERS] * 3], trainer)
    model = json.loads(learner.to_str())["model"]
    tokens = [*special, *(f"<0x{byte:02X}>" for byte in range(256)), *model["vocab"], "▁▁", "▁▁▁▁"]
    merges = [*map(tuple, model["merges"]), ("▁", "▁"), ("▁▁", "▁▁")]
    vocab = {token: index for index, token in enumerate(tokens)}
    tokenizer = Tokenizer(
        models.BPE(vocab, merges, unk_token="<unk>", fuse_unk=True, byte_fallback=True)
    )
    tokenizer.add_special_tokens(special)
    start = next(token for token in special if token in ("<s>", "<bos>"))
    tokenizer.post_processor = processors.TemplateProcessing(
        single=f"{start} $A", special_tokens=[(start, vocab[start])]
    )
    return tokenizer


@functools.cache
def _family_text(family, vocab_size):
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    if family == "gemma":
        special = ["<pad>", "<eos>", "<bos>", "<unk>", "<mask>", "<start_of_turn>", "<end_of_turn>"]
        tokenizer = _trained_on_characters(special, vocab_size)
        tokenizer.normalizer = normalizers.Replace(" ", "▁")
        tokenizer.pre_tokenizer = pre_tokenizers.Split(" ", "merged_with_previous")
        tokenizer.decoder = decoders.Sequence(steps)
        tokenizer.add_tokens([AddedToken(text, normalized=False) for text in ("▁▁", "\n\n", "<b>")])
    elif family in ("llama2", "mistral"):
        tokenizer = _trained_on_characters(["<unk>", "<s>", "</s>"], vocab_size)
        if family == "llama2":
            marks = [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
            tokenizer.normalizer = normalizers.Sequence(marks)
        else:
            tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
        tokenizer.decoder = decoders.Sequence([*steps, decoders.Strip(" ", left=1)])
    else:
        tokenizer = Tokenizer(models.BPE())
        tokenizer.normalizer = normalizers.NFC()
        byte_level = pre_tokenizers.ByteLevel(False, use_regex=family == "olmo")
        words = pre_tokenizers.Split(Regex(LLAMA3_PATTERN.replace("{1,3}", "")), "isolated")
        tokenizer.pre_tokenizer = (
            byte_level if family == "olmo" else pre_tokenizers.Sequence([words, byte_level])
        )
        tokenizer.decoder = decoders.ByteLevel()
        trainer = trainers.BpeTrainer(
            vocab_size=vocab_size,
            special_tokens=["<|endoftext|>", "<|padding|>", "<|im_start|>", "<|im_end|>"],
            initial_alphabet=byte_level.alphabet(),
            show_progress=False,
        )
        tokenizer.train_from_iterator([PROSE, *[OTHERS] * 20], trainer)
    return tokenizer.to_str()


# The class and the end-of-text token that each family's tokenizer_config.json names.
FAMILY_OPTIONS = {
    "gemma": {"tokenizer_class": "GemmaTokenizer", "eos_token": "<eos>", "bos_token": "<bos>"},
    "llama2": {"tokenizer_class": "LlamaTokenizer", "eos_token": "</s>", "bos_token": "<s>"},
    "mistral": {"tokenizer_class": "LlamaTokenizer", "eos_token": "</s>", "bos_token": "<s>"},
    "qwen": {"tokenizer_class": "Qwen2Tokenizer", "eos_token": "<|endoftext|>"},
    "olmo": {"tokenizer_class": "GPTNeoXTokenizer", "eos_token": "<|endoftext|>"},
}


def of_family(family, vocab_size=600):
    """A new copy of one with the steps of a family in FAMILY_OPTIONS. Gemma's has two more ids."""
    return Tokenizer.from_str(_family_text(family, vocab_size))


def save_family(folder, family, vocab_size=600, **options):
    """Writes tokenizer.json and tokenizer_config.json."""
    folder.mkdir(exist_ok=True)
    of_family(family, vocab_size).save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps(FAMILY_OPTIONS[family] | options))
    return folder
