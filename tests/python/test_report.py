"""Comparing runs: the report's figures, and where its charts put things."""

import csv
import json
import math
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
from command import metrics, output, refusal, run, write_shard

ROOT = Path(__file__).parents[2]
SMALL = {"model_dim": 16, "n_layer": 1, "sequence_length": 12, "batch_size": 4, "log_every": 2}
CHARACTER = 8.3  # pixels of a digit in DejaVu Sans, the widest common font, at the size used


def charts_of(path):
    """By title: each chart's lines as lists of points, and its texts with their boxes."""
    charts = {}
    for group in ElementTree.parse(path).getroot().iterfind("{*}g"):
        lines = [
            [tuple(map(float, point.split(","))) for point in line.get("points").split()]
            for line in group.iterfind("{*}polyline")
        ]
        boxes = []
        for text in group.iterfind("{*}text"):
            x, y, width = float(text.get("x")), float(text.get("y")), CHARACTER * len(text.text)
            left = x - width * {"middle": 0.5, "end": 1}.get(text.get("text-anchor"), 0)
            box = left, y - 11, left + width, y + 3
            if text.get("transform"):
                box = box[1], -box[2], box[3], -box[0]
            boxes.append((text.text, box))
        charts[group.find("{*}text[@font-weight]").text] = lines, boxes
    return charts


def assert_readable(path):
    for lines, boxes in charts_of(path).values():
        xs, ys = zip(*(point for line in lines for point in line), strict=True)
        drawn = ("the lines", (min(xs), min(ys), max(xs), max(ys)))
        for i, (text, a) in enumerate(boxes):
            assert a[0] >= 0 and a[2] <= 760, text
            for other, b in [drawn, *boxes[:i]]:
                assert a[2] <= b[0] or b[2] <= a[0] or a[3] <= b[1] or b[3] <= a[1], (text, other)


def write_metrics(folder, steps, validations):
    """From (step, tokens, tokens a second), and (step, tokens, loss, tokens validated)."""
    lines = [
        {"step": s, "loss": 3.0, "tps": r, "memory_gib": 1e-5, "tokens": t} for s, t, r in steps
    ]
    lines += [
        {"step": s, "val_loss": loss, "bits_per_byte": loss / 2, "val_tokens": n, "tokens": t}
        for s, t, loss, n in validations
    ]
    folder.mkdir()
    (folder / "metrics.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    return folder


@pytest.fixture
def two_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    validations = [(10, 1e8, 2.5, 50), (20, 2e8, 2.0, 50), (30, 3e8, 2.25, 900)]
    write_metrics(
        Path("a"), [(1, 1e7, 1e7), (10, 1e8, 1e7), (20, 2e8, 1e7), (30, 3e8, 5e6)], validations
    )
    write_metrics(
        Path("b"),
        [(1, 5e6, 1.875e6), (30, 1.5e8, 1.875e6)],
        [(15, 7.5e7, 3, 900), (30, 1.5e8, 2.4, 900)],
    )


def test_best_and_last_validation_are_shown_and_a_sample_is_marked(two_runs):
    assert output("report", "a").splitlines() == [
        "Median Tokens/Second (excluding step 1): 10000000.0",
        "Max Memory Usage: 1e-05 GiB",
        "Best Validation Loss: 2.0000 at step 20, 1.0000 bits per byte, on a sample of the "
        "held-out tokens",
        "Last Validation Loss: 2.2500 at step 30, 1.1250 bits per byte",
    ]
    table = run("report", "a", "b")
    assert [line.split()[1:] for line in table.stdout.splitlines()[-2:]] == [
        ["*2.0000", "20", "2.2500", "*1.0000", "1.1250"],
        ["2.4000", "30", "2.4000", "1.2000", "1.2000"],
    ]
    assert "* is on a sample" in table.stderr and "warning" not in table.stderr
    best = json.loads(output("report", "--json", "a"))["runs"][0]["best_validation"]
    assert best == {"step": 20, "loss": 2, "bits_per_byte": 1, "is_sampled": True}


@pytest.mark.parametrize(
    ("against", "of_a", "of_b"),
    [
        ("steps", [10, 20, 30], [15, 30]),
        ("tokens", [1, 2, 3], [0.75, 1.5]),
        ("time", [10, 20, 40], [40, 80]),
    ],
)
def test_validations_are_drawn_against_each_axis(two_runs, against, of_a, of_b):
    output("report", "a", "b", plot="all.svg", against=against)
    assert_readable("all.svg")
    for title in ("Validation loss", "Validation bits per byte"):
        xs = [x for line in charts_of("all.svg")[title][0] for x, _ in line]
        scale = (xs[1] - xs[0]) / (of_a[1] - of_a[0])
        assert xs == pytest.approx([xs[0] + scale * (x - of_a[0]) for x in of_a + of_b], abs=0.5)


def test_a_log_has_validations_but_no_tokens(tmp_path):
    log = ROOT / "tests/data/logs/coloured.log"
    done = run("report", log)
    assert done.stdout.count("\n") == 2 and "Best Validation Loss: 9.0000 at step 3" in done.stderr
    assert "only against steps" in refusal("report", log, plot=tmp_path / "a.svg", against="time")
    assert "--plot is missing" in refusal("report", log, against="time")


def test_bits_per_byte_are_those_of_eval_and_tokens_count_on_after_a_resume(tmp_path):
    text, held_out = ROOT / "README.md", ROOT / "LICENSE"
    output("train-tokenizer", data=text, vocab_size=400, out=tmp_path / "words")
    keys = SMALL | {"data": text, "val_data": held_out}
    for steps in (4, 6):
        output(
            "train", out=tmp_path / "a", tokenizer=tmp_path / "words", num_iterations=steps, **keys
        )
    printed = output("train", out=tmp_path / "b", num_iterations=6, **keys)
    assert metrics(tmp_path / "a", "tokens") == [48 * s for s in metrics(tmp_path / "a", "step")]
    scores = run("eval", tmp_path / "a", data=held_out).stderr
    a, b = json.loads(output("report", "--json", tmp_path / "a", tmp_path / "b"))["runs"]
    last = a["last_validation"]["bits_per_byte"]
    assert last == pytest.approx(float(scores.split("bits_per_byte:")[1].split()[0]), abs=1e-3)
    last = b["last_validation"]
    assert last["bits_per_byte"] == pytest.approx(last["loss"] / math.log(2))
    assert "different tokenizers" in run("report", tmp_path / "a", tmp_path / "b").stderr
    assert f"Last Validation Loss: {last['loss']:.4f}" in output("report", stdin=printed.encode())
    assert_readable(tmp_path / "b/loss.svg")

    shard = write_shard(tmp_path / "ids.bin", range(200))
    output("train", data=shard, vocab_size=200, out=tmp_path / "c", num_iterations=2, **SMALL)
    assert "bits" not in output("report", tmp_path / "c")


def test_a_branch_counts_its_trunks_tokens_but_only_its_own_time(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    output("train", data=ROOT / "LICENSE", out="trunk", num_iterations=10, **SMALL)
    output("train", "--from", "trunk", out="branch", num_iterations=14, batch_size=8)
    assert metrics(Path("branch"), "tokens")[-1] == 10 * 48 + 4 * 96
    output("report", "trunk", "branch", plot="all.svg", against="time")
    assert charts_of("all.svg")["Loss"][0][1][0][0] == 70  # the left edge, at 0


def test_a_run_of_release_0_1_gets_tokens_and_bits_per_byte_and_its_plot_is_known(
    tmp_path, monkeypatch
):
    stored = ROOT / "tests/data/version-1/runs"
    folder = stored / "finished/adamw"
    of_bytes = stored.parent / "bytes"
    last = json.loads(output("report", "--json", of_bytes))["runs"][0]["last_validation"]
    assert last["bits_per_byte"] == pytest.approx(metrics(of_bytes, "val_loss")[-1] / math.log(2))
    assert "bits" not in output("report", folder)  # its tokens are only ids
    output("report", folder, plot=tmp_path / "a.svg", against="tokens")
    assert_readable(tmp_path / "a.svg")
    monkeypatch.chdir(shutil.copytree(stored, tmp_path / "runs"))
    output("train", out="unfinished/adamw")
    assert not list(Path("unfinished/adamw").glob("kept-*"))


def test_several_schedules_share_a_table_and_a_plot(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ['=a,"b".yaml', "long" * 40 + ".yaml"]
    Path(names[0]).write_text("max_duration: 4ba\nwarmup_ratio: 0.5\nwarmdown_ratio: 0\n")
    Path(names[1]).write_text(
        "max_duration: 600tok\nscheduler:\n  name: linear_decay_with_warmup\n  t_warmup: 200tok\n"
    )
    printed = output("schedule", *names, batch_size=10, sequence_length=10, plot="all.svg")
    heading, *rows = csv.reader(printed.splitlines())
    assert heading == ["step", *(f"multiplier of {name}" for name in names)]
    assert list(zip(*rows, strict=True))[1:] == [
        ("0.5", "1", "1", "1", "", ""),
        ("0", "0.5", "1", "0.75", "0.5", "0.25"),
    ]
    assert [len(line) for line in charts_of("all.svg")["Learning rate"][0]] == [4, 6]
    assert_readable("all.svg")
    output("train", data=ROOT / "LICENSE", out="run", num_iterations=3, **SMALL)
    printed = output("schedule", "run", names[0], warmup_ratio=1, data=ROOT / "README.md")
    assert printed.splitlines()[3:] == ["2,0.5,0.75", "3,,1"]  # the flags leave the run alone
    assert "only the last" in run("schedule", "--config=tiny", "--config=small").stderr
