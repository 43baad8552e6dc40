"""The whole `orthic train-tokenizer` command against the BpeTrainer of `tokenizers`."""

import argparse
import json
import shutil
import tempfile
import time
from functools import partial
from pathlib import Path

import tokenizers
from method import orthic, print_heading, print_row, summarize_ratio, take_turns
from tokenizing import documents_of


def new_peer() -> tokenizers.Tokenizer:
    peer = tokenizers.Tokenizer(tokenizers.models.BPE())
    peer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    return peer


def compare(text: Path, documents: list[str], vocab_size: int, work: Path, rounds: int) -> None:
    data, out = work / "data.jsonl", work / "tokenizer"
    data.write_text("".join(json.dumps({"text": each}) + "\n" for each in documents))
    peers = {}

    def ours() -> float:
        shutil.rmtree(out, ignore_errors=True)
        start = time.perf_counter()
        orthic("train-tokenizer", "--data", data, "--vocab_size", vocab_size, "--out", out)
        return time.perf_counter() - start

    def theirs(reads_file: bool) -> float:
        peer = peers[reads_file] = new_peer()
        trainer = tokenizers.trainers.BpeTrainer(
            vocab_size=vocab_size,
            initial_alphabet=tokenizers.pre_tokenizers.ByteLevel.alphabet(),
            special_tokens=["<|endoftext|>"],
            show_progress=False,
        )
        start = time.perf_counter()
        if reads_file:
            peer.train([str(text)], trainer)
        else:
            peer.train_from_iterator(documents, trainer)
        return time.perf_counter() - start

    def token_count(tokenizer: tokenizers.Tokenizer) -> int:
        return sum(map(len, tokenizer.encode_batch_fast(documents)))

    own, *others = take_turns([ours, partial(theirs, False), partial(theirs, True)], rounds)
    other = min(others, key=lambda figure: figure.median)
    count = token_count(tokenizers.Tokenizer.from_file(str(out / "tokenizer.json")))
    least = min(map(token_count, peers.values()))
    print_row(
        vocab_size, f"{own:.2f}", f"{other:.2f}", f"{other / own:.1f}", f"{count:,}", f"{least:,}"
    )
    summarize_ratio(
        f"`train-tokenizer` for {vocab_size:,} tokens, against `tokenizers`", other / own
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path)
    parser.add_argument("--vocab_size", type=int, nargs="+", default=[32768])
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    print_heading(
        f"tokenizers {tokenizers.__version__}; {options.text.stat().st_size / 1e6:.0f} MB",
        "Vocabulary",
        "Orthic seconds",
        "tokenizers",
        "Ratio",
        "Tokens of the text with ours",
        "With theirs",
    )
    for vocab_size in options.vocab_size:
        with tempfile.TemporaryDirectory() as work:
            compare(
                options.text, documents_of(options.text), vocab_size, Path(work), options.rounds
            )


if __name__ == "__main__":
    main()
