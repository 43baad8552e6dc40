"""The pip package on a GPU, against PyTorch. `make test-gpu` gathers the rows into its table."""

import argparse
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import orthic
import torch
from method import Figure, print_row, take_turns
from orthic._iteration import TABLES
from segment_mm import lengths_of

Call = Callable[[], Any]


@dataclass(frozen=True)
class Bench:
    rounds: int
    rehearses: bool

    @property
    def device(self) -> str:
        return "cpu" if self.rehearses else "cuda"

    def size(self, full: int, small: int) -> int:
        return small if self.rehearses else full

    def seconds_of(self, call: Call, repeats: int) -> float:
        """Of one call among several that are queued, so host and device work at the same time."""
        wait = getattr(torch, self.device).synchronize
        wait()
        start = time.perf_counter()
        for _ in range(repeats):
            call()
        wait()
        return (time.perf_counter() - start) / repeats

    def times_of(self, calls: Sequence[Call]) -> list[Figure]:
        """Milliseconds. A round of each takes about 50 ms."""
        timers = []
        for call in calls:
            call()
            repeats = self.size(1 + int(0.05 / self.seconds_of(call, 2)), 1)
            timers.append(partial(self.seconds_of, call, repeats))
        figures = take_turns(timers, self.rounds)
        return [Figure([1000 * seconds for seconds in each.rounds]) for each in figures]

    def report(self, work: str, peer: str, theirs: Figure, ours: Figure, target: float = 0) -> None:
        ratio = theirs / ours
        verdict = "met" if ratio.median >= target else "short"
        judged = (target, "rehearsed" if self.rehearses else verdict) if target else ("none", "-")
        print_row(work, peer, f"{theirs:.3f}", f"{ours:.3f}", f"{ratio:.2f}", *judged)


def check_close(ours: torch.Tensor, theirs: torch.Tensor, tolerance: float) -> None:
    error = torch.dist(ours.float(), theirs.float()) / theirs.float().norm()
    if not error < tolerance:
        sys.exit(f"the results differ by {error:.2g} of their norm")


def loop(a: torch.Tensor, b: torch.Tensor, lengths: list[int]) -> torch.Tensor:
    c = torch.empty_like(a)
    for rows, matrix, out in zip(a.split(lengths), b, c.split(lengths), strict=True):
        torch.mm(rows, matrix, out=out)
    return c


def compare_segments(bench: Bench) -> None:
    for dtype in (torch.bfloat16, torch.float32):
        for count, rows, full_width in ((256, 8, 128), (8, 512, 512)):
            lengths, width = lengths_of(count, rows), bench.size(full_width, 16)
            a = torch.randn(sum(lengths), width, dtype=dtype, device=bench.device)
            b = torch.randn(count, width, width, dtype=dtype, device=bench.device)
            ends = torch.tensor(lengths, device=bench.device).cumsum(0).int()
            calls: list[Call] = [
                partial(orthic.segment_mm, a, b, torch.tensor(lengths)),
                partial(loop, a, b, lengths),
                partial(torch._grouped_mm, a, b, ends),
            ]
            for peer in calls[1:]:
                check_close(calls[0](), peer(), 0.01)
            ours, looped, grouped = bench.times_of(calls)
            work = f"{count} segments of {rows} x {width}, {str(dtype).removeprefix('torch.')}"
            bench.report(work, "a loop", looped, ours, 2 if count == 256 else 1)
            bench.report(work, "`torch._grouped_mm`", grouped, ours, 1)


def plain_iteration(x: torch.Tensor) -> torch.Tensor:
    """As dion computes it."""
    x = x.bfloat16()
    x = x / (1.02 * x.norm() + 1e-6)
    for a, b, c in TABLES[0]:
        r = x @ x.mT
        x = a * x + (b * r + c * (r @ r)) @ x
    return x


def compare_newton_schulz(bench: Bench) -> None:
    compiled = torch.compile(plain_iteration, dynamic=False)
    for side in (16,) if bench.rehearses else (1024, 4096):
        for length, target in ((side, 1.3), (4 * side, 1.8)):
            x = torch.randn(side, length, device=bench.device, dtype=torch.bfloat16)
            calls: list[Call] = [
                partial(compiled, x),
                partial(orthic.polar_express, x, use_cublas=True),
            ]
            check_close(calls[1](), calls[0](), 0.2)
            theirs, ours = bench.times_of(calls)
            work = f"Newton-Schulz, {side} x {length}"
            bench.report(work, "compiled, in bfloat16", theirs, ours, target)


def compare_muon(bench: Bench) -> None:
    width = bench.size(768, 16)
    shapes = [*[(width, width)] * 4, (4 * width, width), (width, 4 * width)] * 12
    grads = [torch.randn(shape, device=bench.device) for shape in shapes]
    optimizers = []
    for kind in (torch.optim.Muon, orthic.optim.Muon, partial(orthic.Muon, use_cublas=True)):
        weights = [torch.nn.Parameter(torch.zeros_like(grad)) for grad in grads]
        for weight, grad in zip(weights, grads, strict=True):
            weight.grad = grad
        optimizers.append(kind(weights, lr=0.02))
        optimizers[-1].step()
    peers, twins, _ = (each.param_groups[0]["params"] for each in optimizers)
    for peer, twin in zip(peers, twins, strict=True):
        check_close(twin.detach(), peer.detach(), 0.1)
    theirs, ours, in_cublas = bench.times_of([each.step for each in optimizers])
    bench.report("A Muon step of `muon_160m`", "`torch.optim.Muon`", theirs, ours, 1.5)
    bench.report("The same with `use_cublas`", "`torch.optim.Muon`", theirs, in_cublas, 1.5)


def compare_float8(bench: Bench) -> None:
    """Eight micro-batches a step: the optimizer's share is that of torchao's runs on eight GPUs."""
    sys.path.append(str(Path(__file__).parents[1] / "examples"))
    from gpt.settings import read_settings

    from train import Run

    flags = ["--config", str(Path(__file__).with_name("float8_training.yaml"))]
    if bench.rehearses:
        flags += ["--model_dim=32", "--n_head=2", "--n_layer=1", "--sequence_length=16"]
        flags += ["--batch_size=2", "--vocab_size=64"]
    targets = {"tensorwise": 1.25, "rowwise": 1.1}
    precisions = ["bf16", *(f"float8_{recipe}" for recipe in targets)]
    runs = [Run(read_settings(None, 1, [*flags, "--precision", each])) for each in precisions]
    for done in range(2):  # the second loss shows the first gradient
        plain_loss, *losses = (run.update(done)[0] for run in runs)
        for loss in losses:
            check_close(loss, plain_loss, 0.01)
    plain, *others = bench.times_of([partial(run.update, 2) for run in runs])
    for (recipe, target), ours in zip(targets.items(), others, strict=True):
        work = f"A training step at width {runs[0].settings.model_dim}, `{recipe}`"
        bench.report(work, "the same in bfloat16", plain, ours, target)
    torch.distributed.destroy_process_group()


PARTS = {
    "segments": compare_segments,
    "newton-schulz": compare_newton_schulz,
    "muon": compare_muon,
    "float8": compare_float8,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--rehearse", action="store_true", help="at small sizes, on the CPU")
    options = parser.parse_args()
    torch.manual_seed(0)
    print_row("Work", "Peer", "Peer ms", "Orthic ms", "Ratio", "Target", "Result")
    print("|---" * 7 + "|")
    PARTS[options.part](Bench(options.rounds, options.rehearse))


if __name__ == "__main__":
    main()
