"""The whole `orthic tokenize` command against `tokenizers` on documents that are in memory."""

import argparse
import json
import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import tokenizers
from method import orthic, print_heading, print_row, summarize_ratio, take_turns

DOCUMENT_CHARACTERS = 4000


def documents_of(path: Path) -> list[str]:
    text = path.read_text()
    return [text[at : at + DOCUMENT_CHARACTERS] for at in range(0, len(text), DOCUMENT_CHARACTERS)]


def compare(path: Path, documents: list[str], work: Path, rounds: int) -> None:
    data, out = work / "data.jsonl", work / "shards"
    data.write_text("".join(json.dumps({"text": text}) + "\n" for text in documents))
    megabytes = sum(len(text.encode()) for text in documents) / 1e6
    peer = tokenizers.Tokenizer.from_file(str(path / "tokenizer.json"))
    encodings: list[tokenizers.Encoding] = []

    def ours() -> float:
        shutil.rmtree(out, ignore_errors=True)
        start = time.perf_counter()
        orthic("tokenize", "--tokenizer", path, "--data", data, "--out", out)
        return megabytes / (time.perf_counter() - start)

    def theirs() -> float:
        encodings.clear()
        start = time.perf_counter()
        encodings.extend(peer.encode_batch_fast(documents))
        return megabytes / (time.perf_counter() - start)

    own, other = take_turns([ours, theirs], rounds)
    dtype = "<u2" if peer.get_vocab_size() <= 2**16 else "<u4"
    got = np.fromfile(out / "data_train_000001.bin", dtype, offset=1024).tolist()
    end = got[len(encodings[0].ids)]
    if [*got, end] != [token for encoding in encodings for token in (*encoding.ids, end)]:
        sys.exit("the ids differ")
    print_row(path.name, f"{megabytes:.0f}", f"{own:.1f}", f"{other:.1f}", f"{own / other:.1f}")
    summarize_ratio(f"`tokenize` for {path.name}, against `tokenizers`", own / other)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    documents = documents_of(options.text)
    print_heading(
        f"tokenizers {tokenizers.__version__}",
        "Tokenizer",
        "MB",
        "Orthic MB/s",
        "tokenizers",
        "Ratio",
    )
    for model in options.models:
        with tempfile.TemporaryDirectory() as work:
            compare(model, documents, Path(work), options.rounds)


if __name__ == "__main__":
    main()
