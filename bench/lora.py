"""Rows per second and peak memory of LoRA on conversations, against TRL with PEFT."""

import argparse
import sys
import tempfile
from functools import partial
from importlib.metadata import version
from pathlib import Path
from statistics import fmean

from lora_tasks import Row, Task, tasks_in, train, write_rows
from method import print_heading, print_row, take_turns
from peer_training import Peer
from transformers import AutoTokenizer

PEER = str(Path(__file__).with_name("peer_lora.py"))
BATCHES = {"GSM8K": 3, "Banking77": 5}


def grouped_batches(model: Path, task: Task) -> list[Row]:
    """Evenly spread batches of the rows sorted by length, so that TRL has next to no padding."""
    tokenizer = AutoTokenizer.from_pretrained(model)

    def length(row: Row) -> int:
        return len(tokenizer.apply_chat_template(row["prompt"] + row["completion"])["input_ids"])

    rows, count = sorted(task.rows("train"), key=length), BATCHES[task.name]
    starts = (len(rows) * (2 * i + 1) // (2 * count) for i in range(count))
    return [row for start in starts for row in rows[start : start + task.batch_size]]


def fastest_setting(arguments: list[str], task: Task, modes: list[str]) -> tuple[str, int]:
    """The micro-batch is chosen in the first mode."""
    rates: dict[tuple[str, int], float] = {}
    sizes = [task.batch_size // parts for parts in (1, 2)]
    for mode in modes:
        with Peer(*arguments, mode, script=PEER, first_turn=sizes[0]) as peer:
            rates |= {(mode, size): peer.tokens_per_second(size) for size in sizes}
        sizes = [max(rates, key=rates.__getitem__)[1]]
    print(task.name, rates, file=sys.stderr)
    return max(rates, key=rates.__getitem__)


def compare(model: Path, task: Task, modes: list[str], rounds: int, folder: Path) -> None:
    data = write_rows(folder / f"{task.name}.jsonl", grouped_batches(model, task))
    arguments, peaks = [str(model), str(data), str(task.batch_size)], {}

    def ours(precision: str) -> float:
        """Of the second pass, since TRL is warmed up too."""
        flags = "--val_data", data, "--val_tokens", 1, "--epochs", 2
        run = train(model, data, *flags, "--batch_size", task.batch_size, "--precision", precision)
        peaks[precision] = run.peak_mib
        return task.batch_size / fmean(run.step_seconds[BATCHES[task.name] :])

    mode, size = fastest_setting(arguments, task, modes)
    with Peer(*arguments, mode, script=PEER, first_turn=size) as peer:
        sides = partial(peer.tokens_per_second, size), partial(ours, "fp32"), partial(ours, "auto")
        theirs, fp32, auto = take_turns(sides, rounds)
    with Peer(*arguments, "lean", script=PEER, first_turn=1, keeps_memory=False) as lean:
        print_row(
            task.name,
            f"{theirs:.2f} ({mode}, {size} at once)",
            *(f"{figure:.2f}" for figure in (fp32, fp32 / theirs, auto, auto / theirs)),
            f"{lean.peak_mib:,.0f}",
            f"{peaks['auto']:,.0f} ({peaks['auto'] / lean.peak_mib:.0%})",
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "gsm8k", "banking77"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--modes", default="eager,compiled", help="TRL's; also bfloat16")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    print_heading(
        ", ".join(f"{name} {version(name.lower())}" for name in ("torch", "TRL", "PEFT")),
        *("Task", "TRL rows/s", "Orthic in float32", "Ratio", "With the defaults", "Ratio"),
        *("TRL's leanest MiB", "Orthic's with the defaults"),
    )
    with tempfile.TemporaryDirectory() as folder:
        for task in tasks_in(options.gsm8k, options.banking77):
            compare(options.model, task, options.modes.split(","), options.rounds, Path(folder))


if __name__ == "__main__":
    main()
