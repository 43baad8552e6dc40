"""Rows per second and peak memory on GSM8K at the shapes of family_shapes.py, against TRL."""

import argparse
import tempfile
from functools import partial
from importlib.metadata import version
from pathlib import Path

from family_shapes import write_model
from lora import BFLOAT16, FLOAT32, RANK, Setting, fastest_setting, grouped_batches
from lora_tasks import Task, train, write_rows
from method import has_bfloat16, print_heading, print_row, take_turns

JOBS = [("Qwen3-0.6B", RANK), ("Gemma 3 270M", RANK), ("mixture", RANK), ("mixture", 0)]


def named_setting(text: str) -> Setting:
    precision, mode, micro_batch = text.split(",")
    return Setting(precision, mode, int(micro_batch))


def compare(shape: str, rank: int, model: Path, options: argparse.Namespace) -> None:
    task = Task("GSM8K", 8, options.gsm8k)
    data = write_rows(model / "rows.jsonl", grouped_batches(model, task, 1))
    job, peaks = [str(model), str(data), str(task.batch_size), str(rank)], {}

    def ours(*more: str) -> float:
        """Of the second pass, since TRL is warmed up too."""
        flags = "--val_data", data, "--val_tokens", 1, "--epochs", 2, "--lora_rank", rank
        run = train(model, data, *flags, "--batch_size", task.batch_size, *more)
        peaks[more] = run.peak_mib
        return task.batch_size / run.step_seconds[1]

    variants = [(), ("--base_copies", "true")] if shape != "mixture" else [()]
    searches = [FLOAT32, BFLOAT16] if has_bfloat16() else [FLOAT32]
    # One peer at a time: two at the largest shape may not fit the memory.
    for setting in options.peer or (fastest_setting(job, task, each) for each in searches):
        with setting.start(job) as peer:
            contenders = [partial(ours, *more) for more in variants]
            theirs, *rates = take_turns(
                [partial(peer.tokens_per_second, setting.micro_batch), *contenders], options.rounds
            )
        leanest = (FLOAT32 if setting.precision in FLOAT32 else BFLOAT16)[-1]
        with Setting(leanest, "lean", 1).start(job) as lean:
            for more, rate in zip(variants, rates, strict=True):
                print_row(
                    f"{shape}, {'LoRA' if rank else 'all weights'}",
                    f"{theirs:.2f} ({setting})",
                    f"{rate:.2f}" + f" with `{' '.join(more)}`" * bool(more),
                    f"{rate / theirs:.2f}",
                    f"{lean.peak_mib:,.0f}",
                    f"{peaks[more]:,.0f} ({peaks[more] / lean.peak_mib:.0%})",
                )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tokenizer", type=Path, help="a model's folder, for its tokenizer")
    parser.add_argument("gsm8k", type=Path)
    parser.add_argument("--only", default="", help="the start of the shapes to run")
    parser.add_argument(
        "--peer",
        type=named_setting,
        action="append",
        help="a setting of TRL in place of the search, such as autocast,compiled,8",
    )
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    print_heading(
        ", ".join(f"{name} {version(name.lower())}" for name in ("torch", "TRL", "PEFT")),
        *("Shape", "TRL rows/s", "Orthic", "Ratio", "TRL's leanest MiB", "Orthic's"),
    )
    for shape, rank in (job for job in JOBS if job[0].startswith(options.only)):
        with tempfile.TemporaryDirectory() as folder:
            write_model(shape, options.tokenizer, Path(folder))
            compare(shape, rank, Path(folder), options)


if __name__ == "__main__":
    main()
