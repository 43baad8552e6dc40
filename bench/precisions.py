"""Each precision against float32: speed and activation memory at M, and the loss on a real text."""

import argparse
import json
import statistics
import tempfile
from dataclasses import asdict
from functools import partial
from pathlib import Path

from method import SHAPES, orthic, print_heading, print_row, take_turns

PRECISIONS = "fp32,bf16,int16,float8_tensorwise,float8_rowwise,float8_rowwise_with_gw_hp"
SEEDS = range(3)
BENCH_KEYS = {"optimizer": "muon", "init_scheme": "dion", "lr": 0.002, "steps": 3}


def label(precision: str) -> str:
    return precision + " (emulated)" * precision.startswith("float8")


def at_m(precision: str, key: str, **changes: int) -> float:
    keys = asdict(SHAPES["M"]) | BENCH_KEYS | changes
    flags = (f"--{name}={value}" for name, value in keys.items())
    return float(
        json.loads(orthic("bench", "train", "--precision", precision, "--json", *flags))["runs"][0][
            key
        ]
    )


def activation_mib(precision: str) -> float:
    """What one more batch of M adds to the process's peak."""
    batch = SHAPES["M"].batch_size
    small, large = (
        at_m(precision, "peak_memory_gib", steps=2, batch_size=n * batch) for n in (1, 2)
    )
    return 1024 * (large - small)


def compare_speed(precisions: list[str], rounds: int) -> None:
    print_heading(
        "shape M with Muon", "Precision", "Tokens/s", "Ratio", "Activations, MiB", "Share"
    )
    rates = take_turns([partial(at_m, name, "median_tps") for name in precisions], rounds)
    sizes = list(map(activation_mib, precisions))
    for name, rate, size in zip(precisions, rates, sizes, strict=True):
        print_row(
            label(name),
            f"{rate:,.0f}",
            f"{rate / rates[0]:.2f}",
            f"{size:.0f}",
            f"{size / sizes[0]:.0%}",
        )


def final_loss(text: Path, config: str, precision: str, seed: int) -> float:
    with tempfile.TemporaryDirectory() as out:
        orthic(
            "train",
            "--config",
            config,
            "--data",
            text,
            "--out",
            out,
            "--precision",
            precision,
            "--seed",
            seed,
        )
        return float(json.loads((Path(out) / "state.json").read_text())["val_loss"])


def compare_loss(precisions: list[str], text: Path, config: str) -> None:
    print_heading(config, "Precision", "Validation losses", "Mean", "Over the first")
    means = []
    for name in precisions:
        losses = [final_loss(text, config, name, seed) for seed in SEEDS]
        means.append(statistics.mean(losses))
        cells = ", ".join(f"{loss:.4f}" for loss in losses)
        print_row(label(name), cells, f"{means[-1]:.4f}", f"{means[-1] - means[0]:+.4f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--text", type=Path, help="compare the losses on it, in place of the speed")
    parser.add_argument("--config", default="tiny", help="for the losses")
    parser.add_argument("--precision", default=PRECISIONS)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    if options.text:
        compare_loss(options.precision.split(","), options.text, options.config)
    else:
        compare_speed(options.precision.split(","), options.rounds)


if __name__ == "__main__":
    main()
