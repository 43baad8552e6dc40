"""Tokens per second and peak memory of `orthic train` and of PyTorch, over whole steps."""

import argparse
import json
import shutil
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np
import torch
from method import (
    SHAPES,
    Shape,
    has_bfloat16,
    orthic,
    print_heading,
    print_row,
    summarize,
    summarize_ratio,
    take_turns,
)
from peer_model import random_model
from peer_training import Peer
from safetensors.torch import load_file

MODES = "eager", "compiled"
STEPS_PER_ROUND = {"S": 30, "M": 2, "E": 1, "L": 1}


def write_random_shard(path: Path, count: int, vocab_size: int) -> torch.Tensor:
    header = np.zeros(256, "<i4")
    header[:3] = 20240520, 1, count
    tokens = np.random.default_rng(count).integers(vocab_size, size=count).astype("<u2")
    path.write_bytes(header.tobytes() + tokens.tobytes())
    return torch.from_numpy(tokens.astype(np.int64))


class Ours:
    def __init__(self, folder: Path, shape: Shape, optimizer: str) -> None:
        self.folder, self.shape, self.peak_mib = folder, shape, 0.0
        self.launcher: list[str] = []
        write_random_shard(folder / "data.bin", 10**6, shape.vocab_size)
        self.settings = asdict(shape) | {
            "data": folder / "data.bin",
            "out": folder / "run",
            "device_batch_size": shape.batch_size,
            "optimizer": optimizer,
            "scalar_opt": "adamw",
            "lr": 0.002,
            "init_scheme": "dion",
            "embedding_lr_scale": 1,
            "head_lr_scale": 1,
            "warmdown_ratio": 0,
            "val_loss_every": 0,
            "val_tokens": 1,
            "log_every": 10**6,
        }

    def last_line(self, steps: int) -> dict[str, float]:
        """Of the steps after the first, which touches all memory for the first time."""
        shutil.rmtree(self.folder / "run", ignore_errors=True)
        flags = [f"--{key}={value}" for key, value in self.settings.items()]
        orthic("train", *flags, "--num_iterations", 1 + steps, launcher=self.launcher)
        lines = (self.folder / "run/metrics.jsonl").read_text().splitlines()
        return dict([line for line in map(json.loads, lines) if "tps" in line][-1])

    def tokens_per_second(self, steps: int) -> float:
        last = self.last_line(steps)
        self.peak_mib = max(self.peak_mib, last["memory_gib"] * 1024)
        return last.get("total_tps", last["tps"])

    def check_against_peer(self) -> None:
        """Both sides get one loss from the weights that were just trained."""
        path, run = self.folder / "check.bin", self.folder / "run"
        tokens = write_random_shard(path, self.shape.sequence_length + 1, self.shape.vocab_size)[
            None
        ]
        ours = float(orthic("eval", run, "--data", path).split()[1])
        model = random_model(self.shape)
        model.load_state_dict(load_file(run / "model.safetensors"))
        theirs = model(tokens[:, :-1], tokens[:, 1:]).item()
        if not abs(ours - theirs) < 1e-4:
            sys.exit(f"the losses differ: {ours} in Orthic, {theirs} in PyTorch")


def compare(size: str, options: argparse.Namespace) -> None:
    modes = [*MODES, *["bfloat16"] * has_bfloat16()]
    with ExitStack() as stack:
        ours = {}
        for precision in options.precision.split(","):
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            ours[precision] = Ours(folder, SHAPES[size], options.optimizer)
            ours[precision].settings["precision"] = precision
        peers = [stack.enter_context(Peer(size, options.optimizer, mode)) for mode in modes]
        sides: list[Ours | Peer] = [*peers, *ours.values()]
        rates = take_turns(
            [partial(side.tokens_per_second, STEPS_PER_ROUND[size]) for side in sides],
            options.rounds,
        )
        for side in ours.values():
            side.check_against_peer()
    best = max(rates[: len(MODES)], key=lambda figure: figure.median)
    least = min(peer.peak_mib for peer in peers[: len(MODES)])
    names = [*(f"PyTorch {mode}" for mode in modes), *(f"Orthic {name}" for name in ours)]
    for name, each, rate in zip(names, sides, rates, strict=True):
        ratio = "1" if rate is best else f"{rate / best:.2f}"
        memory = f"{each.peak_mib:,.0f}", f"{each.peak_mib / least:.0%}"
        print_row(size, name, f"{rate:,.{int(rate.median < 200)}f}", ratio, *memory)
    for (name, side), rate in zip(ours.items(), rates[len(modes) :], strict=True):
        job = f"Shape {size} in `{name}`"
        summarize_ratio(f"{job}, speed against PyTorch", rate / best)
        if name != "fp32" and "bfloat16" in modes:
            summarize_ratio(f"{job}, against PyTorch in bfloat16", rate / rates[len(MODES)])
        summarize(f"{job}, memory against PyTorch", f"{side.peak_mib / least:.0%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", default="SM", help="of S, M, E and L")
    parser.add_argument("--optimizer", default="muon", choices=["muon", "adamw"])
    parser.add_argument("--precision", default="fp32,bf16,int16")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    columns = "Tokens/s", "Ratio to the faster float32 peer", "Peak MiB", "Share of the smaller"
    print_heading(f"PyTorch {torch.__version__}, {options.optimizer}", "Shape", "Side", *columns)
    for size in options.shapes:
        compare(size, options)


if __name__ == "__main__":
    main()
