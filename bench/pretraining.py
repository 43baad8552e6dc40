"""What the benchmarks of pretraining share: whole runs of `orthic train`, timed."""

import json
import statistics
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from method import orthic

SEEDS = 0, 1, 2
A100_LOSS = 1.4697  # of nanoGPT's recipe for a GPU


@dataclass(frozen=True)
class Run:
    loss: float  # of the last validation
    seconds: float  # of the whole command


def train(text: Path, flags: str, seed: int) -> Run:
    with tempfile.TemporaryDirectory() as out:
        start = time.perf_counter()
        orthic("train", "--data", text, "--out", out, "--seed", seed, *flags.split())
        seconds = time.perf_counter() - start
        state = json.loads(Path(out, "state.json").read_text())
    return Run(state["val_loss"], seconds)


def train_seeds(text: Path, flags: str) -> Run:
    """The means over the seeds."""
    runs = [train(text, flags, seed) for seed in SEEDS]
    return Run(
        statistics.mean(run.loss for run in runs),
        statistics.mean(run.seconds for run in runs),
    )


def tokenizer_flags(text: Path, vocab_size: int, folder: str) -> str:
    orthic("train-tokenizer", "--data", text, "--vocab_size", vocab_size, "--out", folder)
    return f"--tokenizer {folder}"
