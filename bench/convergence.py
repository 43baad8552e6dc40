"""Validation loss against time for every optimizer, each at the best rate of a small sweep."""

import argparse
import json
import tempfile
from pathlib import Path

from method import orthic, print_columns, print_heading, print_row, summarize

MATRIX_RATES = (0.02, 0.04, 0.08)
FIRST_RATES = dict.fromkeys(("muon", "normuon", "dion", "dion2", "nordion2"), MATRIX_RATES) | {
    "adamw": (0.005, 0.01, 0.02),
    "lion": (0.0005, 0.001, 0.002),
}
Curve = list[tuple[float, float]]


def train(text: Path, optimizer: str, lr: float) -> Curve:
    """Seconds and validation losses of the default configuration."""
    with tempfile.TemporaryDirectory() as folder:
        orthic(
            "train",
            "--data",
            text,
            "--out",
            folder,
            "--optimizer",
            optimizer,
            "--lr",
            lr,
            "--val_loss_every",
            50,
        )
        lines = map(json.loads, Path(folder, "metrics.jsonl").read_text().splitlines())
        return [(line["elapsed"], line["val_loss"]) for line in lines if "val_loss" in line]


def sweep(text: Path, optimizer: str) -> dict[float, Curve]:
    """Goes on by factors of two until the best rate has a neighbour on both sides."""
    curves = {lr: train(text, optimizer, lr) for lr in FIRST_RATES[optimizer]}
    while (best := min(curves, key=lambda lr: curves[lr][-1][1])) in (min(curves), max(curves)):
        further = best * 2 if best == max(curves) else best / 2
        curves[further] = train(text, optimizer, further)
    return curves


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path)
    options = parser.parse_args()
    print_heading(
        options.text.name, "Optimizer", "Best `lr`", "Validation loss", "Seconds", "Rates tried"
    )
    best = {}
    for optimizer in FIRST_RATES:
        curves = sweep(options.text, optimizer)
        _, lr = min((curve[-1][1], lr) for lr, curve in curves.items())
        best[optimizer] = curves[lr]
        seconds, loss = curves[lr][-1]
        print_row(optimizer, lr, f"{loss:.3f}", f"{seconds:.1f}", f"{min(curves)} to {max(curves)}")
        summarize(f"Validation loss with `{optimizer}`", f"{loss:.3f} at `lr` {lr}")
    print_columns("Optimizer", "Seconds", "Validation loss")
    for optimizer, curve in best.items():
        for seconds, loss in curve[1:]:
            print_row(optimizer, f"{seconds:.2f}", f"{loss:.3f}")


if __name__ == "__main__":
    main()
