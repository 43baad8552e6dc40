"""How time and memory grow when the input grows tenfold."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from method import COMMAND, print_heading, print_row, summarize

LINE = "step: {} loss: 1.5 memory: 1.00GiB(1%) tps: 1,000\n"
ROLES = "user", "assistant"
SMALL_RUN = "--model_dim=16", "--n_layer=1", "--num_iterations=2", "--val_tokens=1024"


def cost_of(arguments: list[object]) -> tuple[float, float]:
    """Seconds, and the peak of resident MiB."""
    start = time.perf_counter()
    child = subprocess.Popen(
        [COMMAND, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"orthic {arguments} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def write_repeated(path: Path, part: Callable[[int], str], times: int) -> Path:
    with path.open("w") as file:
        file.writelines(map(part, range(times)))
    return path


def conversation(speeches: list[str], first: int, turns: int) -> str:
    messages = [
        {"role": ROLES[i % 2], "content": speeches[(first + i) % len(speeches)][:40]}
        for i in range(turns)
    ]
    return json.dumps({"messages": messages}) + "\n"


def on_conversations(folder: Path, text: str, model: Path, scale: int) -> dict[str, list[object]]:
    speeches = [part for part in text.split("\n\n") if part.strip()]

    def write(name: str, rows: int, turns: int) -> Path:
        return write_repeated(folder / name, lambda i: conversation(speeches, i, turns), rows)

    rows, turns = write("rows.jsonl", scale * 20_000, 2), write("turns.jsonl", 500, scale * 10)
    prompts = write("prompts.jsonl", scale * 16, 1)
    one_step = "--num_iterations=1", "--val_tokens=64", "--out", folder / "lora"
    every_row = "--rows=0", "--json", "--sequence_length=8192"
    answers = "--tokens=32", "--ignore_eos", "--streams", scale * 16
    return {
        "One step of LoRA on 20,000 rows": ["train", "--init", model, "--data", rows, *one_step],
        "`preview` of rows of 10 turns": ["preview", "--init", model, "--data", turns, *every_row],
        "`generate` on 16 streams": ["generate", model, "--data", prompts, *answers],
    }


def commands(folder: Path, text: str, scale: int) -> dict[str, list[object]]:
    lines = "".join(json.dumps({"text": part}) + "\n" for part in text.split("\n\n"))
    corpus = write_repeated(folder / "a.jsonl", lambda _: lines, scale * 10**7 // len(lines))
    log = write_repeated(folder / "a.log", LINE.format, scale * 200_000)
    return {
        "`train` on 10 MB of JSON Lines": [
            "train",
            *SMALL_RUN,
            "--data",
            corpus,
            "--out",
            folder / "run",
        ],
        "`report` of 200,000 steps": ["report", log, "--plot", folder / "a.svg"],
        "`bench segment-mm` with 100,000 segments": [
            "bench",
            "segment-mm",
            "--rows=2",
            "--width=8",
            "--segments",
            scale * 10**5,
        ],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path)
    parser.add_argument("model", type=Path, help="a chat model's folder")
    options = parser.parse_args()
    costs = []
    for scale in (1, 10):
        with tempfile.TemporaryDirectory() as folder:
            text = options.text.read_text()
            each = commands(Path(folder), text, scale)
            each |= on_conversations(Path(folder), text, options.model, scale)
            costs.append({name: cost_of(arguments) for name, arguments in each.items()})
    print_heading("one run each", "Job", "Seconds", "At ten times", "MiB", "At ten times")
    for name, (seconds, memory) in costs[0].items():
        later = costs[1][name]
        print_row(name, f"{seconds:.2f}", f"{later[0]:.2f}", f"{memory:.0f}", f"{later[1]:.0f}")
        summarize(name, f"{later[0] / seconds:.1f}x; {later[1] / memory:.1f}x")


if __name__ == "__main__":
    main()
