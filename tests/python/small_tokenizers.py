"""Tokenizers of the three supported forms, trained by `tokenizers` on the project's own text."""

from pathlib import Path

from tokenizers import (
    AddedToken,
    Regex,
    Tokenizer,
    decoders,
    models,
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
CODE = (ROOT / "src/tokenizer/bpe.c").read_text()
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
