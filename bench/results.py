"""A processor's results file: Markdown, with a section for each benchmark."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

FIRST_LINE = "<!-- Written by `make bench`. Format version 1. -->"
SECTION = re.compile(
    r"## (?P<name>\w+)\n\n`(?P<command>.+?)` took (?P<seconds>\d+) s, ending (?P<time>.+?) UTC, "
    r"at commit (?P<commit>\S+) with code digest (?P<digest>\w+)\.\n\n(?P<output>.*)",
    re.DOTALL,
)
SUMMARY_LINE = re.compile(r"^- (.+): \*\*(.+)\*\*$", re.MULTILINE)


@dataclass(frozen=True)
class Result:
    name: str
    command: str
    seconds: int
    time: str
    commit: str
    digest: str
    output: str  # the script's tables, and then its summary lines

    @property
    def summary(self) -> dict[str, str]:
        return dict(SUMMARY_LINE.findall(self.output))

    def table(self, index: int) -> list[dict[str, str]]:
        """Its rows, each by the columns' names."""
        lines = re.findall(r"(?:^\|.*\n?)+", self.output, re.MULTILINE)[index].splitlines()
        columns, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
        return [dict(zip(columns, row, strict=True)) for row in rows]

    def __str__(self) -> str:
        return (
            f"## {self.name}\n\n`{self.command}` took {self.seconds} s, ending {self.time} UTC, "
            f"at commit {self.commit} with code digest {self.digest}.\n\n{self.output}\n"
        )


@dataclass(frozen=True)
class Machine:
    name: str
    path: Path
    results: dict[str, Result]

    def save(self) -> None:
        """An interruption leaves the old file."""
        parts = f"{FIRST_LINE}\n# {self.name}\n", *map(str, self.results.values())
        scratch = self.path.with_suffix(".partial")
        scratch.write_text("\n".join(parts), encoding="utf-8")
        scratch.replace(self.path)


def with_summary_last(printed: str) -> str:
    """A script prints its summary lines as it goes, so they fall between a table's rows."""
    lines = printed.splitlines()
    summary = [line for line in lines if SUMMARY_LINE.match(line)]
    tables = "\n".join(line for line in lines if line not in summary).strip()
    return "\n".join([tables, "", *summary]).strip()


def read(path: Path) -> Machine:
    first, title, rest = path.read_text(encoding="utf-8").split("\n", 2)
    if first != FIRST_LINE:
        raise ValueError(f"{path} does not start with {FIRST_LINE}")
    results = {}
    for section in re.split(r"^(?=## )", rest, flags=re.MULTILINE)[1:]:
        if not (found := SECTION.fullmatch(section.strip())):
            raise ValueError(f"{path}: cannot read the section {section.splitlines()[0]}")
        fields = found.groupdict()
        results[found["name"]] = Result(seconds=int(fields.pop("seconds")), **fields)
    return Machine(title.removeprefix("# "), path, results)


def open_machine(folder: Path, name: str) -> Machine:
    path = folder / f"{'-'.join(re.findall(r'[a-z0-9]+', name.lower()))}.md"
    return read(path) if path.exists() else Machine(name, path, {})


def of_newest_code(machines: Iterable[Machine]) -> list[Machine]:
    """Leaves out each result whose benchmark has since run on other code, on any machine."""
    machines = list(machines)
    results = sorted((r for m in machines for r in m.results.values()), key=lambda r: r.time)
    newest = {result.name: result.digest for result in results}
    kept = (
        Machine(m.name, m.path, {n: r for n, r in m.results.items() if r.digest == newest[n]})
        for m in machines
    )
    return [machine for machine in kept if machine.results]
