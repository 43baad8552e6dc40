"""Banking77 from its CSV file to a GGUF file, and TRL's accuracy after the same time."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from importlib.metadata import version
from pathlib import Path
from typing import Any

from lora_tasks import Task, exact_match_of_gguf, write_rows
from method import PEER_ENVIRONMENT, orthic, print_heading, print_row
from task import exact_match_in

EPOCHS, BATCH, LR = 3, 16, 1e-3
POINTS = 4
CURVE_STRIDE = 4  # the curve takes every fourth row of the test split, which is sorted by label


def train_orthic(model: Path, task: Task, out: Path) -> list[dict[str, Any]]:
    """Returns the folder, the step and the seconds of each point of the curve."""
    record = out.with_suffix(".json")
    if not record.exists():
        every = EPOCHS * len(task.rows("train")) // BATCH // POINTS // 5 * 5  # a logged step
        start = time.perf_counter()
        orthic(
            *("train", "--init", model, "--data", task.folder / "train.csv", "--out", out),
            *("--prompt_field", "text", "--completion_field", "category"),
            *("--epochs", EPOCHS, "--batch_size", BATCH, "--lr", LR),
            *("--checkpoint_freq", every, "--keep_checkpoints", 99),
        )
        seconds = time.perf_counter() - start
        lines = map(json.loads, (out / "metrics.jsonl").read_text().splitlines())
        elapsed = {line["step"]: line["elapsed"] for line in lines}
        points = [
            {"folder": f"{out}/checkpoints/step-{step:08}", "step": step, "seconds": elapsed[step]}
            for step in range(every, POINTS * every, every)
        ]
        points.append({"folder": str(out), "step": max(elapsed), "seconds": seconds})
        record.write_text(json.dumps(points))
    return list(json.loads(record.read_text()))


def train_peer(model: Path, task: Task, out: Path, seconds: float) -> list[dict[str, Any]]:
    if not (out / "points.json").exists():
        data = write_rows(out.with_suffix(".jsonl"), task.rows("train"))
        script = Path(__file__).with_name("peer_whole_job.py")
        words = [sys.executable, script, model, data, out, BATCH, LR, seconds, POINTS]
        subprocess.run(
            list(map(str, words)), env=os.environ | PEER_ENVIRONMENT, stdout=sys.stderr, check=True
        )
    return list(json.loads((out / "points.json").read_text()))


def exact_match(folder: str, data: Path, precision: str) -> str:
    printed = orthic(
        "eval", folder, "--data", data, "--generate", "--precision", precision, "--val_tokens", 1
    )
    return exact_match_in(printed)


def measure(model: Path, task: Task, work: Path, scores: bool) -> None:
    ours = train_orthic(model, task, work / "orthic")
    peers = train_peer(model, task, work / "trl", ours[-1]["seconds"])
    if not scores:
        return
    rows = task.rows("test")
    whole = write_rows(work / "test.jsonl", rows)
    part = write_rows(work / "part.jsonl", rows[::CURVE_STRIDE])
    gguf = work / "banking77.gguf"
    orthic("export", work / "orthic", "--out", gguf, "--type", "q8_0", "--overwrite")
    print_heading(
        f"TRL {version('trl')}, llama-cpp-python {version('llama-cpp-python')}",
        *("Trained by", "Minutes", "Steps", "Scored by"),
        *(f"Exact match, {len(rows[::CURVE_STRIDE])} rows", f"All {len(rows):,} rows"),
    )
    for name, points in (("Orthic", ours), ("TRL", peers)):
        for point in points:
            print_row(
                *(name, f"{point['seconds'] / 60:.1f}", f"{point['step']:,}", "`eval`"),
                exact_match(point["folder"], part, "int8"),
                exact_match(point["folder"], whole, "fp32") if point is points[-1] else "",
            )
        if points is ours:
            in_gguf = exact_match_of_gguf(gguf, rows[::CURVE_STRIDE])
            print_row(name, "", "", "llama.cpp, `q8_0`", in_gguf, "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("banking77", type=Path)
    parser.add_argument("--work", type=Path, help="keeps the runs, and reuses finished ones")
    parser.add_argument("--train-only", action="store_true", help="stop after the timed part")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        work = (options.work or Path(scratch)).resolve()
        work.mkdir(exist_ok=True)
        task = Task("Banking77", BATCH, options.banking77)
        measure(options.model.resolve(), task, work, not options.train_only)


if __name__ == "__main__":
    main()
