"""This build's training step against another build's, and its int16 against its float32.

The differences are smaller than a shared machine's swings. So the processes run at once, but
are stopped and continued in turn, a tenth of a second each, and each has a clock of its own.
"""

import argparse
import os
import re
import select
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path

from method import COMMAND, SHAPES, Figure, Shape, print_heading, print_row

SLICE_SECONDS = 0.1
STEPS_PER_ROUND = {"S": 30, "M": 2, "L": 1}
STEP_LINE = re.compile(rb"^step:.*\n", re.MULTILINE)


class Run:
    """A run of `orthic train` that advances only in the slices that it is given."""

    def __init__(self, command: Path, text: Path, out: Path, shape: Shape, precision: str) -> None:
        keys = asdict(shape) | {"optimizer": "muon", "init_scheme": "dion", "lr": 0.002}
        keys |= {"data": text, "out": out, "precision": precision, "num_iterations": 100_000}
        keys |= {"log_every": 1, "val_loss_every": 0, "val_tokens": shape.sequence_length}
        flags = [f"--{key}={value}" for key, value in keys.items()]
        self.process = subprocess.Popen(
            [command, "train", *flags], stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        self.process.send_signal(signal.SIGSTOP)
        self.clock, self.output = 0.0, b""
        self.step_ends: list[float] = []

    def advance(self) -> None:
        assert self.process.stdout
        self.process.send_signal(signal.SIGCONT)
        start = time.perf_counter()
        while (left := start + SLICE_SECONDS - time.perf_counter()) > 0:
            if select.select([self.process.stdout], [], [], left)[0]:
                if not (piece := os.read(self.process.stdout.fileno(), 1 << 16)):
                    sys.exit(self.output.decode())
                self.output += piece
                ended = len(STEP_LINE.findall(self.output)) - len(self.step_ends)
                self.step_ends += [self.clock + time.perf_counter() - start] * ended
        self.process.send_signal(signal.SIGSTOP)
        self.clock += time.perf_counter() - start

    def steps_per_second(self, steps: int, rounds: int) -> Figure:
        """The first step, which touches the memory, is left out."""
        ends = self.step_ends[::steps]
        return Figure([steps / (ends[i + 1] - ends[i]) for i in range(rounds)])

    def peak_mib(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) / 1024

    def loss_at(self, step: int) -> float:
        return float(STEP_LINE.findall(self.output)[step].split(b"loss:")[1].split()[0])

    def close(self) -> None:
        self.process.kill()
        self.process.wait()


def compare(size: str, text: Path, other: Path, rounds: int) -> None:
    shape, steps = SHAPES[size], STEPS_PER_ROUND[size]
    sides = {"other": (other, "fp32"), "fp32": (COMMAND, "fp32"), "int16": (COMMAND, "int16")}
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        runs = []
        for name, (command, precision) in sides.items():
            runs.append(Run(command, text, Path(folder, name), shape, precision))
            stack.callback(runs[-1].close)
        while any(len(run.step_ends) <= steps * rounds for run in runs):
            for run in runs:
                run.advance()
        theirs, ours, int16 = (run.steps_per_second(steps, rounds) for run in runs)
        memory = [run.peak_mib() for run in runs]
    losses = [run.loss_at(rounds) for run in runs]
    if max(losses) - min(losses) > 0.01 * losses[0]:
        sys.exit(f"the losses differ: {losses}")
    print_row(
        size,
        f"{ours.median * shape.tokens:,.0f}",
        f"{ours / theirs:.2f}",
        f"{memory[1]:,.0f}",
        f"{memory[1] / memory[0]:.0%}",
        f"{int16 / ours:.2f}",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path)
    parser.add_argument("other", type=Path, help="the other build's command")
    parser.add_argument("--shapes", default="SML")
    parser.add_argument("--isa", help="an instruction set in place of the best")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    if options.isa:
        os.environ["ORTHIC_ISA"] = options.isa
    columns = "Float32 tokens/s", "Ratio to the other", "Peak MiB", "Share", "int16 to float32"
    print_heading("muon", "Shape", *columns)
    for size in options.shapes:
        compare(size, options.text, options.other, options.rounds)


if __name__ == "__main__":
    main()
