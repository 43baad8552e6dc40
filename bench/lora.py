"""Rows per second and peak memory of LoRA on conversations, against TRL with PEFT."""

import argparse
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from itertools import product
from pathlib import Path
from statistics import fmean

from lora_tasks import Row, Task, tasks_in, train, write_rows
from method import has_bfloat16, print_heading, print_row, summarize, summarize_ratio, take_turns
from peer_training import Peer
from transformers import AutoTokenizer

PEER = str(Path(__file__).with_name("peer_lora.py"))
RANK = 16
BATCHES = {"GSM8K": 1, "Banking77": 2}
# TRL's precisions for one row of the table; the last is the leanest.
FLOAT32, BFLOAT16 = ("float32",), ("autocast", "bfloat16")


def grouped_batches(model: Path, task: Task, count: int) -> list[Row]:
    """Evenly spread batches of the rows sorted by length, so that TRL has next to no padding."""
    tokenizer = AutoTokenizer.from_pretrained(model)

    def length(row: Row) -> int:
        return len(tokenizer.apply_chat_template(row["prompt"] + row["completion"])["input_ids"])

    rows = sorted(task.rows("train"), key=length)
    starts = (len(rows) * (2 * i + 1) // (2 * count) for i in range(count))
    return [row for start in starts for row in rows[start : start + task.batch_size]]


@dataclass(frozen=True)
class Setting:
    precision: str
    mode: str
    micro_batch: int

    def start(self, job: list[str]) -> Peer:
        return Peer(
            *(*job, self.precision, self.mode),
            script=PEER,
            first_turn=self.micro_batch,
            keeps_memory=self.mode != "lean",
        )

    def __str__(self) -> str:
        return f"{self.precision}, {self.mode}, {self.micro_batch} at once"


def fastest_setting(job: list[str], task: Task, precisions: Sequence[str]) -> Setting:
    """Each is rated by the better of two passes. The best micro-batch differs between modes."""
    rates: dict[Setting, float] = {}
    sizes = [task.batch_size // parts for parts in (1, 2)]
    for precision, mode in product(precisions, ("eager", "compiled")):
        with Setting(precision, mode, sizes[0]).start(job) as peer:
            for size in sizes:
                setting = Setting(precision, mode, size)
                rates[setting] = max(peer.tokens_per_second(size) for _ in range(2))
                print(f"{task.name}: {setting}: {rates[setting]:.2f} rows/s", file=sys.stderr)
    return max(rates, key=rates.__getitem__)


def compare(
    model: Path, task: Task, peer_rows: list[Sequence[str]], rounds: int, folder: Path
) -> None:
    data = write_rows(
        folder / f"{task.name}.jsonl", grouped_batches(model, task, BATCHES[task.name])
    )
    job, peaks = [str(model), str(data), str(task.batch_size), str(RANK)], {}

    def ours(precision: str) -> float:
        """Of the second pass, since TRL is warmed up too."""
        flags = "--val_data", data, "--val_tokens", 1, "--epochs", 2
        run = train(model, data, *flags, "--batch_size", task.batch_size, "--precision", precision)
        peaks[precision] = run.peak_mib
        return task.batch_size / fmean(run.step_seconds[BATCHES[task.name] :])

    settings = [fastest_setting(job, task, precisions) for precisions in peer_rows]
    with ExitStack() as stack:
        peers = [
            partial(stack.enter_context(setting.start(job)).tokens_per_second, setting.micro_batch)
            for setting in settings
        ]
        *rates, fp32, auto = take_turns(
            [*peers, partial(ours, "fp32"), partial(ours, "auto")], rounds
        )
    for precisions, setting, theirs in zip(peer_rows, settings, rates, strict=True):
        with Setting(precisions[-1], "lean", 1).start(job) as lean:
            print_row(
                task.name,
                f"{theirs:.2f} ({setting})",
                *(f"{figure:.2f}" for figure in (fp32, fp32 / theirs, auto, auto / theirs)),
                f"{lean.peak_mib:,.0f}",
                f"{peaks['auto']:,.0f}",
            )
        peer = f"against TRL in {precisions[-1]}"
        summarize_ratio(f"{task.name}, speed {peer}", auto / theirs)
        if precisions == FLOAT32:
            summarize_ratio(f"{task.name} in `fp32`, speed {peer}", fp32 / theirs)
        summarize(f"{task.name}, memory {peer}", f"{peaks['auto'] / lean.peak_mib:.0%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "gsm8k", "banking77"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    peer_rows: list[Sequence[str]] = [FLOAT32, BFLOAT16] if has_bfloat16() else [FLOAT32]
    print_heading(
        ", ".join(f"{name} {version(name.lower())}" for name in ("torch", "TRL", "PEFT")),
        *("Task", "TRL rows/s", "Orthic in float32", "Ratio", "With the defaults", "Ratio"),
        *("TRL's leanest MiB", "Orthic's with the defaults"),
    )
    with tempfile.TemporaryDirectory() as folder:
        for task in tasks_in(options.gsm8k, options.banking77):
            compare(options.model, task, peer_rows, options.rounds, Path(folder))


if __name__ == "__main__":
    main()
