"""`orthic tokenize` on the same rows in each format: its rate, and how its memory grows."""

import argparse
import bz2
import csv
import gzip
import hashlib
import io
import json
import lzma
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from method import BUILD, COMMAND, print_heading, print_row, summarize, take_turns

DOCUMENT_CHARACTERS, MOST_CHARACTERS = 4000, 5_000_000
ROWS_IN_A_GROUP = 1000
COMPRESSIONS: dict[str, Callable[[bytes], bytes]] = {
    "jsonl": bytes,
    "jsonl.gz": partial(gzip.compress, compresslevel=6),
    "jsonl.zst": partial(pa.compress, codec="zstd", asbytes=True),
    "jsonl.xz": lzma.compress,
    "jsonl.bz2": bz2.compress,
}
# A child's peak starts at that of its parent, so a small process stands between.
PEAK = (
    "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True); "
    "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
)


def write_files(documents: list[str], folder: Path) -> None:
    """As 1.FORMAT, and ten times over as 10.FORMAT."""
    rows = [{"text": text} for text in documents]
    lines = "".join(json.dumps(row) + "\n" for row in rows).encode()
    for name, compress in COMPRESSIONS.items():
        packed = compress(lines)
        for times in (1, 10):
            (folder / f"{times}.{name}").write_bytes(packed * times)
    cells = io.StringIO()
    csv.writer(cells).writerows([text] for text in documents)
    for times in (1, 10):
        (folder / f"{times}.json").write_text(json.dumps(rows * times))
        (folder / f"{times}.csv").write_text("text\n" + cells.getvalue() * times)
        table = pa.table({"text": documents * times})
        pq.write_table(table, folder / f"{times}.parquet", row_group_size=ROWS_IN_A_GROUP)


def tokenize(tokenizer: Path, data: Path, launcher: tuple[str, ...] = ()) -> tuple[float, str]:
    """Seconds, and the last word printed."""
    out = data.with_name("shards")
    shutil.rmtree(out, ignore_errors=True)
    flags = f"--tokenizer={tokenizer}", f"--data={data}", f"--out={out}", "--text_field=text"
    libraries = {"LD_LIBRARY_PATH": str(BUILD / "duckdb/lib")} if data.suffix == ".parquet" else {}
    start = time.perf_counter()
    done = subprocess.run(
        [*launcher, COMMAND, "tokenize", *flags],
        env=os.environ | libraries,
        capture_output=True,
        text=True,
    )
    if done.returncode != 0:
        sys.exit(done.stderr)
    return time.perf_counter() - start, done.stdout.split()[-1]


def compare(tokenizer: Path, documents: list[str], folder: Path, rounds: int) -> None:
    write_files(documents, folder)
    names = [*COMPRESSIONS, "json", "csv", "parquet"]
    megabytes = sum(len(text.encode()) for text in documents) / 1e6
    digests = set()

    def rate(name: str) -> float:
        seconds = tokenize(tokenizer, folder / f"10.{name}")[0]
        digests.add(hashlib.sha256(next(folder.glob("shards/*_000001.bin")).read_bytes()).digest())
        return 10 * megabytes / seconds

    rates = take_turns([partial(rate, name) for name in names], rounds)
    if len(digests) > 1:
        sys.exit("the tokens differ")
    columns = "MB/s", "Ratio to plain", f"MiB at {megabytes:.0f} MB", "At ten times"
    print_heading(f"the tokenizer of {tokenizer.name}", "Format", *columns)
    for name, own in zip(names, rates, strict=True):
        peaks = (
            int(tokenize(tokenizer, folder / f"{times}.{name}", (sys.executable, "-c", PEAK))[1])
            for times in (1, 10)
        )
        ratio = f"{own / rates[0]:.2f}" if own is not rates[0] else ""
        print_row(f"`.{name}`", f"{own:.1f}", ratio, *(f"{peak / 1024:.0f}" for peak in peaks))
        summarize(f"`tokenize` reading `.{name}`", f"{own.median:.0f} MB/s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path)
    parser.add_argument("tokenizer", type=Path)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    text = options.text.read_text()[:MOST_CHARACTERS]
    starts = range(0, len(text), DOCUMENT_CHARACTERS)
    with tempfile.TemporaryDirectory() as folder:
        documents = [text[at : at + DOCUMENT_CHARACTERS] for at in starts]
        compare(options.tokenizer, documents, Path(folder), options.rounds)


if __name__ == "__main__":
    main()
