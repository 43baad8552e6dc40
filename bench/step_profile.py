"""Where a float32 step with Muon spends its time, beside the least that each part needs."""

import argparse
import json
import re
import subprocess
import tempfile
from collections import Counter
from dataclasses import asdict

import torch
from method import SHAPES, Shape, fma_peak, orthic, print_heading, print_row, rate_of

STEPS = {"S": 150, "M": 6, "L": 3}
# By the names of their functions; the first match counts. What no step runs is left out.
PARTS = {
    "": r"fma_loop|random_.*|fill_.*|.*logf.*|.*sincos.*|corpus_generate|.*pow.*",
    "Multiply-adds": r"microkernel_.*|run_float32",
    "Packing and transposing": r"pack_.*|copy_panels.*|transpose.*|mirror",
    "Norms, rotary, softmax, loss": r"norm.*|rotate.*|causal_.*|cross_entropy|dot|.*ward_span",
    "The optimizer's passes": r"momentum|descend|adamw|sum_squares|scale",
    "Waiting, planning, the rest": r".*",
}


def product_operations(s: Shape) -> float:
    """With the causal half of attention, and Newton-Schulz in its cheaper form for each shape."""
    d = s.model_dim
    weights = 12 * s.n_layer * d * d + s.vocab_size * d
    attention = 6 * s.n_layer * d * s.sequence_length
    return s.tokens * (6 * weights + attention) + s.n_layer * d**3 * (4 * 20 + 2 * 38)


def passed_floats(s: Shape) -> tuple[int, int]:
    """Those that the row kernels, and those that the optimizer, must read and write."""
    d = s.model_dim
    rows = s.tokens * (6 * (4 * s.n_layer + 1) * d + 2 * s.vocab_size)
    return rows, 5 * 12 * s.n_layer * d * d + 7 * 2 * s.vocab_size * d


def floats_per_second(count: int) -> float:
    """Read or written by a copy of that many."""
    source, target = torch.randn(2, count)
    return max(rate_of(lambda: target.copy_(source), 2 * count) for _ in range(5))


def profile(size: str) -> dict[str, float]:
    """Milliseconds of a step. Samples in the kernel, which are mostly the start's, are left out."""
    shape = SHAPES[size]
    flags = [f"--{key}={value}" for key, value in asdict(shape).items()]
    flags += ["--optimizer=muon", "--lr=0.002", "--init_scheme=dion", "--precision=fp32", "--json"]
    with tempfile.NamedTemporaryFile() as samples:
        record = "perf", "record", "--quiet", "--event=cpu-clock:u", f"--output={samples.name}"
        result = orthic("bench", "train", *flags, "--steps", STEPS[size], launcher=record)
        script = ["perf", "script", f"--input={samples.name}", "--fields=ip,sym"]
        lines = subprocess.run(
            script, capture_output=True, text=True, check=True
        ).stdout.splitlines()
    counts: Counter[str] = Counter()
    for symbol, count in Counter(line.split()[-1].split(".")[0] for line in lines).items():
        counts[next(part for part, names in PARTS.items() if re.fullmatch(names, symbol))] += count
    del counts[""]
    step = 1000 * shape.tokens / json.loads(result)["runs"][0]["median_tps"]
    return {part: step * counts[part] / counts.total() for part in PARTS if part}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", default="SML")
    options = parser.parse_args()
    columns = []
    for size in options.shapes:
        shape, peak_before = SHAPES[size], fma_peak()
        spent = profile(size)
        peak = max(peak_before, fma_peak())
        rows, state = passed_floats(shape)
        least = [
            1e-6 * product_operations(shape) / peak,
            0,
            1000 * rows / floats_per_second(shape.tokens * shape.model_dim),
            1000 * state / floats_per_second(min(state // 5, 2**26)),
            0,
        ]
        pairs = [*zip(spent.values(), least, strict=True), (sum(spent.values()), sum(least))]
        columns.append([f"{a:,.1f} ({a / pairs[-1][0]:.0%}) | {b:,.1f}" for a, b in pairs])
    print_heading("muon", "Part", *(x for size in options.shapes for x in (f"{size}, ms", "least")))
    for name, *cells in zip([*filter(None, PARTS), "The step"], *columns, strict=True):
        print_row(name, *cells)


if __name__ == "__main__":
    main()
