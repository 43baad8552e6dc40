"""What the benchmarks of pretraining share: whole runs of `orthic train`, timed."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from method import COMMAND, orthic

SEEDS = 0, 1, 2
A100_LOSS = 1.4697
# The fastest way to that loss that was found for release 0.1.
RELEASE_RECIPE = (
    "--model_dim 96 --n_layer 4 --n_head 3 --sequence_length 256 --batch_size 8 "
    "--num_iterations 2200 --lr 0.025 --weight_decay 0.08 --mu 0.85"
)


@dataclass(frozen=True)
class Run:
    loss: float  # of the last validation
    seconds: float  # of the whole command
    steps: int
    step_seconds: float


def train(text: Path, flags: str, seed: int, command: Path = COMMAND) -> Run:
    with tempfile.TemporaryDirectory() as out:
        words = [command, "train", "--data", text, "--out", out, "--seed", seed, *flags.split()]
        start = time.perf_counter()
        done = subprocess.run(list(map(str, words)), capture_output=True, text=True)
        seconds = time.perf_counter() - start
        if done.returncode != 0:
            sys.exit(done.stderr)
        state = json.loads(Path(out, "state.json").read_text())
        lines = map(json.loads, Path(out, "metrics.jsonl").read_text().splitlines())
        rate = statistics.median(line["tps"] for line in lines if "tps" in line)
    tokens = state["settings"]["batch_size"] * state["settings"]["sequence_length"]
    return Run(state["val_loss"], seconds, state["step"], tokens / rate)


def train_seeds(text: Path, flags: str) -> Run:
    """The means over the seeds."""
    runs = [train(text, flags, seed) for seed in SEEDS]
    return Run(
        statistics.mean(run.loss for run in runs),
        statistics.mean(run.seconds for run in runs),
        runs[0].steps,
        statistics.mean(run.step_seconds for run in runs),
    )


def tokenizer_flags(text: Path, vocab_size: int, folder: str) -> str:
    """None for a size of 0, which takes bytes."""
    if vocab_size == 0:
        return ""
    orthic("train-tokenizer", "--data", text, "--vocab_size", vocab_size, "--out", folder)
    return f"--tokenizer {folder}"
