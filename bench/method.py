"""What all benchmarks share: the shapes, taking turns, and the table."""

import os
import platform
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

BUILD = Path(os.environ.get("ORTHIC_BUILD", Path(__file__).parent.parent / "build"))
COMMAND = BUILD / "orthic"

# With these glibc keeps freed memory, so that PyTorch does not pay for page faults.
PEER_ENVIRONMENT = {"MALLOC_MMAP_THRESHOLD_": str(2**32), "MALLOC_TRIM_THRESHOLD_": str(2**34)}

# By family and model: a virtual machine may hide the product's number.
CORES = {
    "23.1": "Zen 1",
    "23.49": "Zen 2",
    "25.1": "Zen 3",
    "25.17": "Zen 4",
    "26.2": "Zen 5",
    "6.106": "Ice Lake",
    "6.207": "Emerald Rapids",
}


@dataclass(frozen=True)
class Shape:
    n_layer: int
    n_head: int
    model_dim: int
    sequence_length: int
    batch_size: int
    vocab_size: int
    n_expert: int = 0
    n_active_expert: int = 0

    @property
    def tokens(self) -> int:
        return self.batch_size * self.sequence_length


SHAPES = {
    "S": Shape(4, 4, 128, 64, 12, 256),
    "M": Shape(6, 6, 384, 256, 8, 256),
    "E": Shape(6, 6, 384, 256, 8, 256, n_expert=8, n_active_expert=2),
    "L": Shape(12, 6, 768, 1024, 1, 50304),
}


@dataclass(frozen=True)
class Figure:
    """One quantity over several rounds."""

    rounds: Sequence[float]

    @property
    def median(self) -> float:
        return statistics.median(self.rounds)

    def __truediv__(self, other: "Figure") -> "Figure":
        return Figure([a / b for a, b in zip(self.rounds, other.rounds, strict=True)])

    def __format__(self, spec: str) -> str:
        """The median, and half the range as a share of it."""
        spread = (max(self.rounds) - min(self.rounds)) / 2 / self.median
        return f"{self.median:{spec}} ±{spread:.0%}"


def take_turns(contenders: Sequence[Callable[[], float]], rounds: int) -> list[Figure]:
    results = [[contender() for contender in contenders] for _ in range(rounds)]
    return [Figure(column) for column in zip(*results, strict=True)]


def rate_of(call: Callable[[], object], work: float = 1, seconds: float = 0.05) -> float:
    """Work per second, over calls that take at least `seconds` in all."""
    calls, start = 0, time.perf_counter()
    while (spent := time.perf_counter() - start) < seconds:
        call()
        calls += 1
    return calls * work / spent


def orthic(*arguments: object, launcher: Sequence[str] = ()) -> str:
    done = subprocess.run(
        [*launcher, COMMAND, *map(str, arguments)], capture_output=True, text=True
    )
    if done.returncode != 0:
        sys.exit(done.stderr)
    return done.stdout


def orthic_info() -> dict[str, str]:
    return dict(line.split(": ", 1) for line in orthic("info").splitlines())


def fma_peak() -> float:
    """In GFLOP/s. The best of three, because two new threads sometimes start on one core."""
    time.sleep(0.02)  # lets this process's own threads stop spinning
    return max(float(orthic_info()["FMA peak"].split()[0]) for _ in range(3))


def enter_peer_environment(prefix: Path | None = None) -> None:
    """Starts this script again if need be: glibc reads its variables only at the start.

    A peer from a conda `prefix` needs the C++ library there, which must come before the system's.
    """
    variables = dict(PEER_ENVIRONMENT)
    if prefix and (prefix / "lib/libstdc++.so.6").exists():
        variables["LD_PRELOAD"] = str(prefix.resolve() / "lib/libstdc++.so.6")
    if not variables.items() <= os.environ.items():
        os.execve(sys.executable, sys.orig_argv, os.environ | variables)


def processor() -> str:
    path = Path("/proc/cpuinfo")
    info = dict(re.findall(r"(.+?)\t*: (.*)", path.read_text() if path.exists() else ""))
    name = re.sub(r"\(R\)| Processor.*", "", info.get("model name", platform.machine()))
    cores = CORES.get(f"{info.get('cpu family')}.{info.get('model')}")
    return f"{name} ({cores})" if cores else name


def print_heading(peer: str, *columns: str) -> None:
    info = orthic_info()
    print(
        f"{processor()}, {info['threads']} threads, {info['instruction set']}, "
        f"FMA peak {fma_peak():.0f} GFLOP/s; {peer}."
    )
    print_columns(*columns)


def print_columns(*columns: str) -> None:
    """Starts a table."""
    print()
    print_row(*columns)
    print("|---" * len(columns) + "|")


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def summarize(label: str, value: str) -> None:
    """A figure for docs/benchmarks.md. The tables stay in the results file."""
    print(f"- {label}: **{value}**", flush=True)


def summarize_ratio(label: str, ratio: Figure | Iterable[Figure]) -> None:
    """Of several ratios, the geometric mean."""
    if isinstance(ratio, Figure):
        summarize(label, f"{ratio:.2f}".replace(" ", "x "))
    else:
        summarize(label, f"{statistics.geometric_mean(each.median for each in ratio):.2f}x")


def has_bfloat16() -> bool:
    """Whether the processor multiplies it. If not, PyTorch is far faster in float32."""
    import torch

    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("bf16"))


def milliseconds_of(call: Callable[[], object]) -> float:
    return 1000 / rate_of(call, seconds=0.1)


def compare_times(
    ours: Callable[[], object], peers: Sequence[Callable[[], object]], rounds: int
) -> tuple[Figure, Figure]:
    """Milliseconds per call: ours, and those of the fastest of the peers."""
    calls = [ours, *peers]
    for call in calls:
        call()
    own, *others = take_turns([partial(milliseconds_of, call) for call in calls], rounds)
    return own, min(others, key=lambda figure: figure.median)
