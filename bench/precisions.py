"""Each precision against float32: speed and memory at M, and the loss on real texts."""

import argparse
import json
import statistics
import tempfile
from dataclasses import asdict
from functools import partial
from pathlib import Path

from method import SHAPES, orthic, print_heading, print_row, summarize, take_turns

PRECISIONS = "fp32,bf16,int16,int8,auto,float8_tensorwise,float8_rowwise,mxfp8"
SEEDS = range(3)
BENCH_KEYS = {"optimizer": "muon", "init_scheme": "dion", "lr": 0.002, "steps": 2}


def label(precision: str) -> str:
    return f"`{precision}`" + " (emulated)" * ("float8" in precision or precision == "mxfp8")


def at_m(precision: str, key: str) -> float:
    keys = asdict(SHAPES["M"]) | BENCH_KEYS
    flags = (f"--{name}={value}" for name, value in keys.items())
    return float(
        json.loads(orthic("bench", "train", "--precision", precision, "--json", *flags))["runs"][0][
            key
        ]
    )


def compare_speed(precisions: list[str], rounds: int) -> None:
    columns = "Tokens/s", "Ratio", "Peak MiB", "Share"
    print_heading("shape M with Muon", "Precision", *columns)
    rates = take_turns([partial(at_m, name, "median_tps") for name in precisions], rounds)
    peaks = [at_m(name, "peak_memory_gib") for name in precisions]
    for name, rate, peak in zip(precisions, rates, peaks, strict=True):
        memory = f"{1024 * peak:.0f}", f"{peak / peaks[0]:.0%}"
        print_row(label(name), f"{rate:,.0f}", f"{rate / rates[0]:.2f}", *memory)
        if name != precisions[0]:
            gains = f"{(rate / rates[0]).median:.2f}x; {memory[1]}"
            summarize(f"{label(name)}, speed and memory against {label(precisions[0])}", gains)


def mean_loss(*flags: object) -> float:
    losses = []
    for seed in SEEDS:
        with tempfile.TemporaryDirectory() as out:
            orthic("train", "--out", out, "--seed", seed, *flags)
            losses.append(float(json.loads(Path(out, "state.json").read_text())["val_loss"]))
    return statistics.mean(losses)


def compare_loss(precisions: list[str], texts: list[Path], config: str, arch: str) -> None:
    print_heading(f"{config}, arch {arch}", "Precision", *(text.stem for text in texts))
    first: list[float] = []
    for name in precisions:
        flags = "--config", config, "--arch", arch, "--precision", name
        means = [mean_loss("--data", text, *flags) for text in texts]
        if first:
            changes = [a - b for a, b in zip(means, first, strict=True)]
            print_row(label(name), *(f"{change:+.4f}" for change in changes))
            summarize(f"{label(name)}, change in the loss", f"{statistics.mean(changes):+.3f}")
        else:
            print_row(label(name), *(f"{mean:.4f}" for mean in means))
            first = means


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--text", type=Path, nargs="+", help="compare the losses, not the speed")
    parser.add_argument("--config", default="tiny", help="for the losses")
    parser.add_argument("--arch", default="dion", help="likewise")
    parser.add_argument("--precision", default=PRECISIONS)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    if options.text:
        compare_loss(options.precision.split(","), options.text, options.config, options.arch)
    else:
        compare_speed(options.precision.split(","), options.rounds)


if __name__ == "__main__":
    main()
