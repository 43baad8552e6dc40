"""The two tasks that LoRA is measured on, one run of the command, and llama.cpp's score."""

import csv
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from method import COMMAND

QUIET = (
    "--log_every=1",
    "--val_loss_every=1000000",
    "--checkpoint_minutes=0",
    "--keep_checkpoints=0",
)
Row = dict[str, list[dict[str, str]]]


@dataclass(frozen=True)
class Task:
    name: str
    batch_size: int
    folder: Path

    def rows(self, split: str) -> list[Row]:
        """As TRL takes them. GSM8K comes as JSON Lines, and Banking77 as CSV."""
        with next(self.folder.glob(f"{split}.*")).open(newline="") as file:
            records = map(json.loads, file) if self.name == "GSM8K" else csv.DictReader(file)
            pairs = [list(record.values()) for record in records]
        return [
            {
                "prompt": [{"role": "user", "content": question}],
                "completion": [{"role": "assistant", "content": answer}],
            }
            for question, answer in pairs
        ]


def tasks_in(gsm8k: Path, banking77: Path) -> list[Task]:
    return [Task("GSM8K", 8, gsm8k), Task("Banking77", 16, banking77)]


def write_rows(path: Path, rows: Iterable[Row]) -> Path:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@dataclass(frozen=True)
class Run:
    step_seconds: list[float]
    peak_mib: float


def train(model: Path, data: Path, *flags: object, out: Path | None = None) -> Run:
    with tempfile.TemporaryDirectory() as scratch:
        out = out or Path(scratch) / "run"
        words = [COMMAND, "train", "--init", model, "--data", data, "--out", out, *QUIET, *flags]
        done = subprocess.run(list(map(str, words)), capture_output=True, text=True)
        if done.returncode != 0:
            sys.exit(done.stderr)
        lines = list(map(json.loads, (out / "metrics.jsonl").read_text().splitlines()))
    ends = [line["elapsed"] for line in lines[:-1]]  # of the first validation, and of each step
    # The run's own figure. That of getrusage would start from this process's memory.
    peak_gib = max(line.get("memory_gib", 0) for line in lines)
    return Run([end - start for start, end in pairwise(ends)], peak_gib * 1024)


def exact_match_of_gguf(path: Path, rows: list[Row]) -> str:
    from llama_cpp import Llama

    model, right = Llama(str(path), n_threads=os.cpu_count(), verbose=False), 0
    for row in rows:
        reply = model.create_chat_completion(row["prompt"], temperature=0, max_tokens=32)
        right += reply["choices"][0]["message"]["content"] == row["completion"][0]["content"]
    return f"{right / len(rows):.1%}"
