"""Validation loss against wall time in float32 and in `auto`: `small`, and a fine-tuning."""

import argparse
import json
import tempfile
from pathlib import Path

from matplotlib import pyplot
from method import orthic, print_heading, print_row

PRECISIONS = "fp32", "auto"
FINE_TUNING = "--num_iterations=100", "--batch_size=2", "--val_loss_every=10"
Curve = list[tuple[float, float]]


def train(out: Path, *flags: object) -> Curve:
    """Seconds and validation losses. A run that has finished there is not repeated."""
    orthic("train", "--out", out, *flags)
    lines = map(json.loads, (out / "metrics.jsonl").read_text().splitlines())
    return [(line["elapsed"], line["val_loss"]) for line in lines if "val_loss" in line]


def compare(text: Path, model: Path, runs: Path, plot: Path) -> None:
    jobs = {model.name: ("--init", model, *FINE_TUNING), "small": ("--config", "small")}
    columns = "Validation loss, `fp32`", "`auto`", "Difference", "Seconds, `fp32`", "`auto`"
    print_heading(text.name, "Run", *columns, "Speed-up")
    pyplot.rcParams["svg.fonttype"] = "none"
    figure, panels = pyplot.subplots(1, len(jobs), figsize=(9, 3.6), layout="constrained")
    for axes, (name, flags) in zip(panels, jobs.items(), strict=True):
        curves = [
            train(runs / f"{name}-{precision}", "--data", text, "--precision", precision, *flags)
            for precision in PRECISIONS
        ]
        seconds, losses = zip(*(curve[-1] for curve in curves), strict=True)
        print_row(
            name,
            *(f"{loss:.4f}" for loss in losses),
            f"{losses[1] - losses[0]:+.4f}",
            *(f"{each:.0f}" for each in seconds),
            f"{seconds[0] / seconds[1]:.2f}",
        )
        for precision, curve in zip(PRECISIONS, curves, strict=True):
            axes.plot(*zip(*curve[1:], strict=True), label=precision)
        axes.set(title=name, xlabel="seconds", ylabel="validation loss", xlim=(0, None))
        axes.legend()
    figure.savefig(plot, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path)
    parser.add_argument("model", type=Path, help="a Hugging Face folder")
    parser.add_argument("--plot", type=Path, default=Path("loss_curves.svg"))
    parser.add_argument("--runs", type=Path, help="keeps the runs in this folder")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        compare(options.text, options.model, options.runs or Path(scratch), options.plot)


if __name__ == "__main__":
    main()
