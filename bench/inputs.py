"""The files and peers that benchmarks take. A variable of the input's name overrides each."""

import os
import random
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from method import BUILD

FOLDER = BUILD / "bench"
LARGE_TEXT_BYTES = 25_000_000
GIVEN = {
    "TEXT": "tinyshakespeare's input.txt, from karpathy/char-rnn",
    "GSM8K": "a folder with train.jsonl and test.jsonl of OpenAI's GSM8K",
    "BANKING77": "a folder with train.csv and test.csv of PolyAI's Banking77",
    "FAIRCHEM": "the Python of an environment with fairchem-core and Orthic",
}


def model(repository: str) -> Path:
    from huggingface_hub import snapshot_download

    folder = FOLDER / repository.split("/")[1]
    patterns = ["*.json", "*.safetensors", "*.txt"]
    snapshot_download(repository, local_dir=folder, allow_patterns=patterns, ignore_patterns="*/*")
    return folder


def python_library() -> Path:
    """The source of this Python's standard library, in shuffled order."""
    root, path = Path(sysconfig.get_path("stdlib")), FOLDER / "python-library.txt"
    sources = sorted(p for p in root.rglob("*.py") if "site-packages" not in p.parts)
    random.Random(0).shuffle(sources)
    text = b"".join(source.read_bytes() for source in sources)[:LARGE_TEXT_BYTES]
    path.write_text(text.decode(errors="ignore"), encoding="utf-8")
    return path


def onednn_and_mkl() -> Path:
    prefix = FOLDER / "peers"
    if not (prefix / "lib/libmkl_rt.so").exists():
        installer = next(filter(shutil.which, ("micromamba", "mamba", "conda")), None)
        if not installer:
            sys.exit("install micromamba, or set PEERS to a conda prefix with onednn and mkl")
        flags = "--yes", "--quiet", "--override-channels", "--channel=conda-forge"
        subprocess.run([installer, "create", *flags, "-p", prefix, "onednn", "mkl"], check=True)
    return prefix


FETCHED: dict[str, Callable[[], Path]] = {
    "LLAMA": partial(model, "HuggingFaceTB/SmolLM2-135M-Instruct"),
    "GPT2": partial(model, "distilbert/distilgpt2"),
    "LARGE_TEXT": python_library,
    "PEERS": onednn_and_mkl,
}


def find(names: Iterable[str]) -> dict[str, str]:
    """The path of each input. It names all that are missing before it fetches any."""
    given = {name: os.environ.get(name) for name in sorted(names)}
    faults = [
        f"{name}: {path} does not exist" if path else f"set {name} to {GIVEN[name]}"
        for name, path in given.items()
        if (not Path(path).exists() if path else name in GIVEN)
    ]
    if faults:
        sys.exit("\n".join(faults))
    FOLDER.mkdir(parents=True, exist_ok=True)
    return {name: path or str(FETCHED[name]()) for name, path in given.items()}
