"""Data as Python's libraries write it: every format gives the same tokens, however it arrives."""

import bz2
import csv
import datetime
import gzip
import io
import json
import lzma
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from command import COMMAND, LIBRARIES, output, read_shards, refusal, run
from tokenizers import Tokenizer

MODEL = Path(__file__).parents[1] / "data/version-1/llama"
WORDS = ["the", " of", ",", ";", '"', "\t", "\n", " ", "\\", "é", "語", "😀", "{", "]", "NaN"]
DRAW = random.Random(0)
TEXTS = ["".join(DRAW.choices(WORDS, k=DRAW.randint(0, 80))) for _ in range(5000)]
ROWS = [{"id": i, "text": text, "url": "https://example.org"} for i, text in enumerate(TEXTS)]


def as_table(rows, **dialect):
    file = io.StringIO()
    writer = csv.DictWriter(file, rows[0], **dialect)
    writer.writeheader()
    writer.writerows(rows)
    return file.getvalue().encode()


def as_parquet(rows, **options):
    file = io.BytesIO()
    pq.write_table(
        rows if isinstance(rows, pa.Table) else pa.Table.from_pylist(rows), file, **options
    )
    return file.getvalue()


FORMATS = {
    "jsonl": lambda rows: "".join(json.dumps(row) + "\n" for row in rows).encode(),
    "json": lambda rows: json.dumps(rows, indent=1, ensure_ascii=False).encode(),
    "csv": as_table,
    "tsv": lambda rows: as_table(rows, delimiter="\t"),
    "parquet": lambda rows: as_parquet(rows, row_group_size=3000),
}
COMPRESSIONS = {
    "": bytes,
    ".gz": lambda data: gzip.compress(data[:99], 1) + gzip.compress(data[99:], 1),
    ".zst": lambda data: pa.compress(data, "zstd", asbytes=True),
    ".xz": lambda data: lzma.compress(data, preset=0),
    ".bz2": lambda data: bz2.compress(data, 1),
    ".lz4": lambda data: pa.compress(data, "lz4", asbytes=True),
}


@pytest.fixture(scope="module")
def duckdb():
    line = next(line for line in output("info").splitlines() if line.startswith("Parquet"))
    if "none" in line:
        pytest.skip(line)


def ids_of(texts):
    tokenizer = Tokenizer.from_file(str(MODEL / "tokenizer.json"))
    encodings = tokenizer.encode_batch([text for text in texts if text])
    return [token for encoding in encodings for token in (0, *encoding.ids)][1:]


@pytest.fixture(scope="module")
def expected():
    return ids_of(TEXTS)


def tokenize(out, **flags):
    done = run("tokenize", tokenizer=MODEL, out=out, **flags)
    assert done.returncode == 0, done.stderr
    return read_shards(out, "*_train_*"), done.stderr


@pytest.mark.parametrize("compression", COMPRESSIONS)
@pytest.mark.parametrize("form", FORMATS)
def test_a_file_a_folder_and_a_pipe_give_the_same(form, compression, expected, tmp_path, request):
    if form == "parquet":
        request.getfixturevalue("duckdb")
    path = tmp_path / f"set/a=[1]*.{form}{compression}"
    path.parent.mkdir()
    path.write_bytes(COMPRESSIONS[compression](FORMATS[form](ROWS)))
    ways = {"data": path}, {"data": path.parent}, {"data": "/dev/stdin", "stdin": path.read_bytes()}
    for i, way in enumerate(ways):
        ids, said = tokenize(tmp_path / str(i), text_field="text", **way)
        assert ids == expected
        assert f"{sum(map(bool, TEXTS)):,} documents from the field 'text'" in said


@pytest.mark.parametrize("compression", [*COMPRESSIONS][1:])
def test_a_file_that_is_cut_off_is_refused(compression, tmp_path):
    path = tmp_path / f"a.txt{compression}"
    path.write_bytes(COMPRESSIONS[compression]("".join(TEXTS).encode())[:-2000])
    said = refusal("tokenize", tokenizer=MODEL, data=path, out=tmp_path / "o", skip_bad_rows=True)
    assert f"cannot decompress {path}" in said and not list(tmp_path.glob("o/*"))


@pytest.mark.parametrize("compression", [".gz", ".xz", ".bz2"])
def test_a_flipped_bit_is_noticed(compression, tmp_path):
    whole, path = COMPRESSIONS[compression]("".join(TEXTS).encode()), tmp_path / "a.txt"
    for at in range(1000, len(whole), len(whole) // 8):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :])
        refusal("train", data=path, dry_run=True)


@pytest.mark.parametrize("compression", [*COMPRESSIONS][1:])
def test_streams_after_a_damaged_one_are_not_dropped(compression, tmp_path):
    stream = COMPRESSIONS[compression]("".join(TEXTS).encode())
    (tmp_path / "a").write_bytes(stream + b"?" + stream[1:])
    assert "cannot decompress" in refusal("train", data=tmp_path / "a", dry_run=True)


def test_zstd_with_a_long_window_gets_the_way_to_read_it(tmp_path):
    header, last_block = bytes([0x28, 0xB5, 0x2F, 0xFD, 0, 21 << 3]), bytes([1 << 3 | 1, 0, 0])
    (tmp_path / "a.zst").write_bytes(header + last_block + b"a")
    assert "zstd -dc --long=31" in refusal("train", data=tmp_path / "a.zst", dry_run=True)


def test_all_commands_say_the_same_of_a_downloaded_folder(duckdb, tmp_path):
    folder = tmp_path / "set"
    (folder / ".cache/huggingface").mkdir(parents=True)
    (folder / "data").mkdir()
    (folder / "README.md").write_text("A card")
    (folder / "sizes.csv").write_text("split,rows\ntrain,90\n")
    for split, rows in {
        "train": ROWS[:90],
        "validation": ROWS[90:99],
        "test": ROWS[99:109],
    }.items():
        (folder / f"data/{split}-00000-of-00001.parquet").write_bytes(as_parquet(rows))
    ids, tokenized = tokenize(tmp_path / "o", data=folder)
    assert ids == ids_of(TEXTS[:90])
    assert read_shards(tmp_path / "o", "*_val_*") == ids_of(TEXTS[90:99])
    trained = run("train", init=MODEL, data=folder, out=tmp_path / "run", num_iterations=1).stderr
    for said in tokenized, trained, run("eval", MODEL, data=folder).stderr:
        assert "read for evaluation: 9 documents from the field 'text' of 1 Parquet file" in said
        assert "(the test split): data/test-00000-of-00001.parquet" in said
        assert "on the data): README.md" in said and "main format): sizes.csv" in said


def test_nested_columns_of_parquet(duckdb, tmp_path):
    turn = pa.struct([("content", pa.large_string()), ("day", pa.date32()), ("n", pa.int8())])
    day = datetime.date(2020, 1, 1)
    turns = [[{"content": "no", "n": 1}, {"content": text, "day": day}] for text in TEXTS]
    names = pa.array([[("en", text)] for text in TEXTS], pa.map_(pa.string(), pa.string()))
    table = pa.table(
        {
            "turns": pa.array([None, *turns[1:]], pa.list_(turn)),
            "names": names,
            "a.b": pa.array(TEXTS).dictionary_encode(),
        }
    )
    path = tmp_path / "a.parquet"
    path.write_bytes(as_parquet(table, compression="zstd"))
    for field, texts in {"turns.1.content": TEXTS[1:], "names.en": TEXTS, "a.b": TEXTS}.items():
        assert tokenize(tmp_path / field, data=path, text_field=field)[0] == ids_of(texts)
    flags = {"tokenizer": MODEL, "data": path, "out": tmp_path / "o"}
    assert "one of its columns: 'turns' 'names' 'a.b'" in refusal("tokenize", **flags)
    said = refusal("tokenize", text_field="turns", **flags)
    assert "row 2: 'turns' is" in said and "'turns.0.content'" in said


def test_parquet_that_is_damaged_or_expands_too_far(duckdb, tmp_path):
    whole = as_parquet(ROWS, row_group_size=3000, compression="zstd")
    late = pq.ParquetFile(io.BytesIO(whole)).metadata.row_group(1).column(1).dictionary_page_offset
    repeated = pa.DictionaryArray.from_arrays([0] * 20000, ["x" * 2**20])
    cases = {
        "No magic bytes": whole[:-100],
        "as Parquet": whole[:late] + bytes(100) + whole[late + 100 :],
        "row 1: it has over 64.0 MiB": as_parquet(
            [{"text": "x" * (2**26 + 1)}], compression="zstd"
        ),
        "over 1000 times": as_parquet(pa.table({"text": repeated}), compression="zstd"),
    }
    for words, data in cases.items():
        (tmp_path / "a.parquet").write_bytes(data)
        assert words in refusal("train", data=tmp_path / "a.parquet", dry_run=True)


def test_without_duckdb_the_message_says_how_to_get_it(tmp_path):
    (tmp_path / "a.parquet").write_bytes(as_parquet(ROWS[:9]))
    (tmp_path / "libduckdb.so").write_text("It hides any that the system has.")
    command = [COMMAND, "eval", MODEL, "--data", tmp_path / "a.parquet"]
    done = subprocess.run(
        command, env={"LD_LIBRARY_PATH": tmp_path}, capture_output=True, text=True
    )
    assert done.returncode == 1 and "-c conda-forge libduckdb" in done.stderr


@pytest.mark.parametrize("name", ["a.txt", "a.csv"])
def test_text_that_is_not_utf8_gets_a_warning(name, tmp_path):
    for encoding in ("utf-8", "latin-1"):
        (tmp_path / name).write_text("text\nun café\n" * 9, encoding)
        said = tokenize(tmp_path / encoding, data=tmp_path / name, text_field="text")[1]
        assert (f"warning: {tmp_path / name} is not UTF-8" in said) == (encoding == "latin-1")


PEAK = (
    "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True); "
    "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
)


@pytest.mark.parametrize("form", FORMATS)
def test_memory_does_not_grow_with_the_data(form, tmp_path, request):
    if form == "parquet":
        request.getfixturevalue("duckdb")
    peaks = []
    for count in (6000, 36000):
        rows = [{"text": f"{i} " + "the " * 250} for i in range(count)]
        path = tmp_path / f"{count}.{form}"
        path.write_bytes(FORMATS[form](rows))
        flags = f"--threads=1 --text_field=text --out={tmp_path / str(count)}".split()
        command = [COMMAND, "tokenize", "--tokenizer", MODEL, "--data", path, *flags]
        printed = subprocess.check_output(
            [sys.executable, "-c", PEAK, *command], env={"LD_LIBRARY_PATH": LIBRARIES}, text=True
        )
        peaks.append(int(printed.split()[-1]))
    assert peaks[1] - peaks[0] < 10_000  # KiB; the data grows by 30,000


def test_a_model_stops_at_the_token_between_the_documents_of_its_shards(tmp_path):
    other = shutil.copytree(MODEL, tmp_path / "other")
    (other / "tokenizer_config.json").write_text('{"eos_token": "e"}')
    (tmp_path / "a.jsonl").write_bytes(FORMATS["jsonl"](ROWS[:50]))
    output("tokenize", tokenizer=other, data=tmp_path / "a.jsonl", out=tmp_path / "shards")
    output("train", init=MODEL, data=tmp_path / "shards", out=tmp_path / "run", num_iterations=1)
    end = Tokenizer.from_file(str(MODEL / "tokenizer.json")).token_to_id("e")
    assert json.loads((tmp_path / "run/config.json").read_text())["eos_token_id"] == [0, end]
