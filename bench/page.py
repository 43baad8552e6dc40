"""Puts the figures of bench/results into docs/benchmarks.md and the README, and draws the plots.

A page's figures lie between the lines `<!-- figures: NAMES -->` and `<!-- end -->`. NAMES are
benchmarks, whose summaries make one table, or else `machines` or `headlines`.
"""

import re
from collections.abc import Iterable, Sequence

from catalog import ROOT, SUITE
from results import Machine, of_newest_code, read

RESULTS = ROOT / "bench/results"
PAGES = ROOT / "README.md", ROOT / "docs/benchmarks.md"
BLOCK = re.compile(r"(<!-- figures: (.+?) -->\n).*?(<!-- end -->)", re.DOTALL)
# The README's rows: its words, and then the benchmark and the label of its summary.
HEADLINES = (
    ("The three commands above, on Banking77's 10,003 queries", "task", "The three commands"),
    ("Accuracy of that model over 77 classes", "task", "Exact match after training"),
    ("LoRA speed on GSM8K, against TRL in float32", "lora", "GSM8K, speed against TRL in float32"),
    ("Its memory, against TRL at its leanest", "lora", "GSM8K, memory against TRL in float32"),
    (
        "Pretraining speed at 11M parameters with `--precision auto`, against PyTorch in float32",
        "training",
        "Shape M in `auto`, speed against PyTorch",
    ),
    (
        "`--config speedrun`, to the loss that nanoGPT reaches in three minutes on an A100",
        "race",
        "`speedrun`, to a loss below 1.4697",
    ),
)


def table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (columns, *rows)]
    return "\n".join([lines[0], "|---" * len(columns) + "|", *lines[1:]])


def figure(machine: Machine, benchmark: str, label: str) -> str:
    result = machine.results.get(benchmark)
    return result.summary.get(label, "") if result else ""


def summaries(machines: Sequence[Machine], benchmarks: Sequence[str]) -> str:
    """A row for each figure, and a column for each machine that has any."""
    machines = [m for m in machines if m.results.keys() & benchmarks]
    keys = dict.fromkeys(
        (name, label)
        for name in benchmarks
        for machine in machines
        if name in machine.results
        for label in machine.results[name].summary
    )
    rows = [(label, *(figure(m, name, label) for m in machines)) for name, label in keys]
    return table(("", *(m.name for m in machines)), rows) if rows else "Not measured on this code."


def headlines(machines: Sequence[Machine]) -> str:
    def cell(machine: Machine, benchmark: str, label: str) -> str:
        if benchmark not in machine.results:
            return "not measured on this code"
        return machine.results[benchmark].summary[label].split(" ±")[0]

    rows = ((words, *(cell(m, *source) for m in machines)) for words, *source in HEADLINES)
    return table(("", *(m.name for m in machines)), rows)


def machine_row(machine: Machine) -> tuple[str, ...]:
    results = sorted(machine.results.values(), key=lambda result: result.time)
    suite = [machine.results[each.name] for each in SUITE if each.name in machine.results]
    return (
        f"[{machine.name}](../{machine.path.relative_to(ROOT).as_posix()})",
        results[-1].time.split()[0],
        ", ".join(dict.fromkeys(result.commit for result in results)),
        f"{len(suite)} of {len(SUITE)}, in {sum(r.seconds for r in suite) / 60:.0f} minutes",
    )


def filled(text: str, machines: Sequence[Machine]) -> str:
    def block(found: re.Match[str]) -> str:
        if found[2] == "machines":
            body = table(("Results", "Date", "Commit", "Benchmarks"), map(machine_row, machines))
        elif found[2] == "headlines":
            body = headlines(machines)
        else:
            body = summaries(machines, found[2].split())
        return f"{found[1]}{body}\n{found[3]}"

    return BLOCK.sub(block, text)


def current_machines() -> list[Machine]:
    return of_newest_code(map(read, sorted(RESULTS.glob("*.md"))))


def write() -> None:
    import plots  # only here, since the tables need no matplotlib

    machines = current_machines()
    for path in PAGES:
        path.write_text(filled(path.read_text(encoding="utf-8"), machines), encoding="utf-8")
    plots.draw_all(machines, ROOT / "docs/plots")


if __name__ == "__main__":
    write()
