"""The plots of docs/benchmarks.md and the README, from the machines' results."""

from collections.abc import Sequence
from itertools import groupby
from math import prod
from pathlib import Path
from typing import Any

from matplotlib import pyplot
from results import Machine

# A bar's words, and then the benchmark and the label of its summary.
SPEED_UPS = (
    ("LoRA on Banking77, against TRL", "lora", "Banking77, speed against TRL in float32"),
    ("LoRA on GSM8K, against TRL", "lora", "GSM8K, speed against TRL in float32"),
    (
        "Pretraining in int8, against PyTorch",
        "training",
        "Shape M in `auto`, speed against PyTorch",
    ),
    ("The same in float32", "training", "Shape M in `fp32`, speed against PyTorch"),
    ("Generating 32 streams, against llama.cpp", "generation", "32 streams, against llama.cpp"),
    ("Generating one stream, against llama.cpp", "generation", "One stream, against llama.cpp"),
    ("A Muon step, against PyTorch", "optimizers", "A step of `muon`, against PyTorch"),
    ("LayerNorm, against oneDNN", "layer_norm", "LayerNorm forward, against oneDNN"),
    ("Segment matmul, against MKL", "segment_mm", "Segment matmul, against MKL"),
)


def number(cell: str) -> float:
    """The median in a cell such as `1,234 ±5%` or `1.50x`."""
    return float(cell.split()[0].rstrip("x").replace(",", ""))


def draw_speed_ups(axes: Any, machines: Sequence[Machine]) -> None:
    height = 0.75 / max(1, len(machines))
    for index, machine in enumerate(machines):
        ratios = {
            row + (index + 0.5) * height - 0.375: number(machine.results[name].summary[label])
            for row, (_, name, label) in enumerate(SPEED_UPS)
            if name in machine.results
        }
        bars = axes.barh(list(ratios), list(ratios.values()), height, label=machine.name)
        axes.bar_label(bars, fmt="%.1fx", padding=3)
    axes.set_yticks(range(len(SPEED_UPS)), [words for words, _, _ in SPEED_UPS])
    axes.invert_yaxis()
    axes.axvline(1, color="black", linewidth=0.8)
    axes.margins(x=0.08)
    axes.set(xlabel="Orthic's speed as a multiple of the other's")


def draw_convergence(axes: Any, machine: Machine) -> None:
    for name, group in groupby(machine.results["convergence"].table(1), lambda r: r["Optimizer"]):
        points = [(number(row["Seconds"]), number(row["Validation loss"])) for row in group]
        axes.plot(*zip(*points, strict=True), label=name)
    axes.set(title=machine.name, xlabel="seconds", ylabel="validation loss", xlim=(0, None))


def draw_layer_norm(axes: Any, machine: Machine) -> None:
    rows = [row for row in machine.results["layer_norm"].table(0) if row["Shape"][0].isdigit()]
    sizes = [4 * prod(map(int, row["Shape"].split(" x "))) for row in rows]
    for column, label in (("oneDNN", "against oneDNN, from C"), ("Python", "against PyTorch")):
        axes.scatter(sizes, [number(row[column]) for row in rows], s=18, label=label)
    axes.axhline(1, color="black", linewidth=0.8)
    axes.set(title=machine.name, xscale="log", xlabel="bytes of the input", ylim=(0, None))
    axes.set(ylabel="speed of the forward pass, as a multiple")


def new_axes() -> Any:
    axes = pyplot.subplots(figsize=(8, 3.8), layout="constrained")[1]
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def save(axes: Any, path: Path) -> None:
    axes.legend(frameon=False)
    axes.figure.savefig(path, metadata={"Date": None, "Creator": None})


def draw_all(machines: Sequence[Machine], folder: Path) -> None:
    """A plot of one machine takes the one that was measured last."""
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "orthic"})
    folder.mkdir(exist_ok=True)
    draw_speed_ups(axes := new_axes(), machines)
    save(axes, folder / "speed_ups.svg")
    for name, draw in (("convergence", draw_convergence), ("layer_norm", draw_layer_norm)):
        axes = new_axes()
        if having := [machine for machine in machines if name in machine.results]:
            draw(axes, max(having, key=lambda machine: machine.results[name].time))
        else:
            axes.set(title="Not measured on this code")
        save(axes, folder / f"{name}.svg")
