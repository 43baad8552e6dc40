"""`make bench`: its runner, its results files, and the figures that the manual takes from them."""

import re
import sys
from dataclasses import replace
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
sys.path.append(str(ROOT / "bench"))

import catalog  # noqa: E402
import page  # noqa: E402
import results  # noqa: E402
import run  # noqa: E402

SCRIPT = """
import os, pathlib, signal, sys, time
name, folder = sys.argv[1], pathlib.Path(__file__).parent
with (folder / "calls").open("a") as calls:
    print(name, file=calls)
if (folder / f"interrupt-{name}").exists():
    os.kill(os.getppid(), signal.SIGINT)
    time.sleep(60)
print("| Shape | Ratio |\\n|---|---|\\n| S | 2.00 |\\n- Speed: **2.00x**\\n| M | 3.00 |")
sys.exit((folder / f"fail-{name}").exists())
"""


class Project:
    """Three benchmarks, of which only the last measures the folder `late`."""

    def __init__(self, root, monkeypatch):
        self.root, self.monkeypatch = root, monkeypatch
        for name in ("bench/script.py", "early/a.c", "late/a.c"):
            (root / name).parent.mkdir()
            (root / name).write_text(SCRIPT)
        folders = {"a": "early", "b": "early", "c": "late"}
        suite = [catalog.Benchmark(n, f"script.py {n}", (f,)) for n, f in folders.items()]
        monkeypatch.setattr(catalog, "ROOT", root)
        monkeypatch.setattr(run, "ROOT", root)
        monkeypatch.setattr(run.inputs, "FOLDER", root / "inputs")
        monkeypatch.setattr(run, "SUITE", suite)
        monkeypatch.setattr(run, "BENCHMARKS", {each.name: each for each in suite})
        monkeypatch.setattr(run, "orthic_info", lambda: {"instruction set": "x", "threads": 2})

    def bench(self, *words):
        """The benchmarks that ran."""
        (self.root / "bench/calls").write_text("")
        self.monkeypatch.setattr(sys, "argv", ["run.py", f"--results={self.root}/out", *words])
        run.main()
        return (self.root / "bench/calls").read_text().split()

    def saved(self):
        (path,) = (self.root / "out").iterdir()
        return results.read(path).results


@pytest.fixture
def project(tmp_path, monkeypatch):
    return Project(tmp_path, monkeypatch)


def test_a_result_keeps_its_table_whole_and_its_summary(project):
    assert project.bench("b") == ["b"]
    result = project.saved()["b"]
    assert result.table(0) == [{"Shape": "S", "Ratio": "2.00"}, {"Shape": "M", "Ratio": "3.00"}]
    assert result.summary == {"Speed": "2.00x"}


def test_an_interrupted_suite_goes_on_where_it_stopped(project):
    (project.root / "bench/interrupt-b").touch()
    with pytest.raises(SystemExit, match="interrupted"):
        project.bench()
    assert list(project.saved()) == ["a"]
    (project.root / "bench/interrupt-b").unlink()
    assert project.bench() == ["b", "c"]
    assert project.bench() == []
    assert project.bench("--again") == ["a", "b", "c"]


def test_a_failed_benchmark_leaves_no_result_and_stops_no_other(project):
    (project.root / "bench/fail-b").touch()
    with pytest.raises(SystemExit, match="these failed: b"):
        project.bench()
    assert list(project.saved()) == ["a", "c"]


def test_a_result_of_older_code_is_measured_again_or_removed(project):
    project.bench()
    (project.root / "late/a.c").write_text("changed")
    assert project.bench() == ["c"]
    (project.root / "early/a.c").write_text("changed")
    assert project.bench("a") == ["a"]
    assert list(project.saved()) == ["a", "c"]


def test_a_benchmarks_digest_covers_its_peers():
    used = {path.stem for path in catalog.scripts_used(ROOT / "bench/lora.py", set())}
    assert {"lora_tasks", "method", "peer_lora"} <= used and "matmul" not in used


def test_the_page_drops_a_processor_that_measured_older_code():
    result = results.Result("a", "a.py", 1, "2026-01-01 00:00:00", "c", "old", "- Speed: **2x**")
    later = replace(result, time="2026-01-02 00:00:00", output="- Speed: **3x**")
    text = "<!-- figures: a -->\n<!-- end -->"

    def last_row(second):
        machines = [
            results.Machine(n, Path(), {"a": r})
            for n, r in zip("xy", (result, second), strict=True)
        ]
        return page.filled(text, results.of_newest_code(machines)).splitlines()[-2]

    assert last_row(later) == "| Speed | 2x | 3x |"
    assert last_row(replace(later, digest="new")) == "| Speed | 3x |"


def test_all_missing_inputs_are_named_at_once(monkeypatch):
    monkeypatch.delenv("TEXT", raising=False)
    monkeypatch.setenv("GSM8K", "nowhere")
    with pytest.raises(SystemExit, match="GSM8K: nowhere does not exist\nset TEXT to tinysh"):
        run.inputs.find({"TEXT", "GSM8K", "LLAMA"})


@pytest.mark.parametrize("path", page.PAGES, ids=lambda path: path.name)
def test_the_figures_are_those_of_the_results_files(path):
    text = path.read_text()
    assert page.BLOCK.search(text)
    assert text == page.filled(text, page.current_machines()), "run bench/page.py"


def test_each_benchmark_of_the_suite_has_a_place_on_the_page():
    blocks = page.BLOCK.findall((ROOT / "docs/benchmarks.md").read_text())
    named = {name for _, names, _ in blocks for name in names.split()} - {"machines"}
    assert {each.name for each in catalog.SUITE} <= named <= catalog.BENCHMARKS.keys()


def test_no_speed_is_pasted_into_the_manual():
    for path in (ROOT / "README.md", *ROOT.glob("docs/**/*.md")):
        prose = page.BLOCK.sub("", path.read_text())
        assert not re.findall(r"\d\.\d+x\b|\d ?±|\d (?:tokens|rows)/s", prose), path.name
