"""`generate`, `chat` and `eval` as commands, against transformers on small random models."""

import datetime
import json
import math
import os
import pty
import re
import resource
import signal
import subprocess

import pyarrow
import pyarrow.parquet
import pytest
import torch
from chat_bases import PROMPTS, generated, outputs, save_base
from chat_models import write_rows
from command import COMMAND, DUCKDB, loss_of, output, read_screen, refusal, run
from test_lora import END_OF_TURN, ROWS, TEMPLATE, adapted
from test_transformers import CONFIGS

TOKENS = 12
EXACT = {"precision": "fp32", "tokens": TOKENS}


def greedy(model, tokenizer, prompt, **options):
    """For messages, or for text to continue. A last character that is not whole is left out."""
    is_chat = isinstance(prompt, list)
    encoded = (
        tokenizer.apply_chat_template(prompt, add_generation_prompt=True)
        if is_chat
        else tokenizer(prompt)
    )
    stops = [0, tokenizer.convert_tokens_to_ids(END_OF_TURN)][: 1 + is_chat]
    ids = torch.tensor([encoded["input_ids"]])
    options |= {"max_new_tokens": TOKENS, "eos_token_id": stops, "pad_token_id": 0}
    options |= {"suppress_tokens": list(range(len(tokenizer), model.config.vocab_size)) or None}
    new = model.generate(input_ids=ids, attention_mask=ids >= 0, do_sample=False, **options)
    return whole(tokenizer.decode([t for t in new[0, ids.shape[1] :].tolist() if t not in stops]))


def whole(text):
    return text.rstrip("\ufffd")


def asked(*texts):
    return [{"role": ("user", "assistant")[i % 2], "content": t} for i, t in enumerate(texts)]


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    folder = tmp_path_factory.mktemp("base")
    return folder, *save_base(folder, "llama")


@pytest.fixture
def data(tmp_path):
    return write_rows(tmp_path / "prompts.jsonl", [{"prompt": prompt} for prompt in PROMPTS])


@pytest.mark.parametrize("kind", CONFIGS)
def test_greedy_float32_equals_transformers(kind, data, tmp_path):
    model, tokenizer = save_base(tmp_path / "base", kind)
    options = {"repetition_penalty": 1.5} if " " in kind else {}
    ours = outputs(tmp_path / "base", data, streams=3, **EXACT, **options)
    assert list(map(whole, ours)) == [
        greedy(model, tokenizer, asked(p), **options) for p in PROMPTS
    ]
    assert len(set(ours)) > 3


def test_an_adapter_is_merged_and_a_model_without_a_template_continues_text(data, tmp_path):
    _, tokenizer = save_base(tmp_path / "base", "llama", template=None)
    model = adapted(tmp_path / "base")
    model.save_pretrained(tmp_path / "adapter")
    ours = outputs(tmp_path / "adapter", data, **EXACT)
    assert list(map(whole, ours)) == [greedy(model, tokenizer, prompt) for prompt in PROMPTS]
    assert ours == outputs(tmp_path / "adapter", data, text_field="prompt", **EXACT)
    assert ours != outputs(tmp_path / "base", data, **EXACT)


@pytest.mark.parametrize("precision", ["fp32", "bf16", "int8"])
def test_a_sampled_answer_depends_on_its_row_and_the_seed_alone(base, data, tmp_path, precision):
    flags = {"precision": precision, "tokens": 30, "temperature": 1, "top_p": 0.9}
    together = outputs(base[0], data, threads=3, **flags)
    others = [{"prompt": prompt} for prompt in ["A", *PROMPTS[::-1], PROMPTS[0]]]
    apart = outputs(
        base[0], write_rows(tmp_path / "b.jsonl", others), streams=2, threads=1, **flags
    )
    assert apart[-2:0:-1] == together
    assert apart[-1] != together[0]  # a repeated prompt is a further sample
    assert outputs(base[0], data, seed=1, **flags) != together


def test_stop_strings_and_ids_cut_the_answer(base, data):
    folder, _, tokenizer = base
    answer = outputs(folder, data, **EXACT)[0]
    stop = re.findall("[a-z]{2}", answer)[-1]
    stopped = outputs(folder, data, "--stop", "--never", "--stop", stop, **EXACT)[0]
    assert stopped == answer[: answer.index(stop)]
    every_id = [f"--stop_id={i}" for i in tokenizer.encode(answer)[1:]]
    assert len(outputs(folder, data, *every_id, **EXACT)[0]) < len(answer)
    assert "stop id 999 is outside" in refusal("generate", folder, data=data, stop_id=999)


def test_tables_and_lines_give_the_same_answers_and_keep_their_columns(base, data, tmp_path):
    folder, expected = base[0], outputs(base[0], data, tokens=4)
    table = "Export\r\n\r\nid;prompt;id\r\n" + "".join(f"007;{p};=1\r\n" for p in PROMPTS)
    (tmp_path / "a.csv").write_text(table, "utf-16")
    assert generated(folder, tmp_path / "a.csv", tokens=4) == [
        {"id": "007", "prompt": prompt, "id (column 3)": "=1", "output": answer}
        for prompt, answer in zip(PROMPTS, expected, strict=True)
    ]
    (tmp_path / "a.txt").write_text(" \r\n\r\n".join(PROMPTS), "utf-8-sig")
    assert outputs(folder, tmp_path / "a.txt", tokens=4) == expected
    piped = output("generate", folder, data="/dev/stdin", tokens=4, stdin=data.read_bytes())
    assert piped == output("generate", folder, data=data, tokens=4)
    (tmp_path / "b.csv").write_text("text,label\nHi,1\n")
    assert "set --prompt_field" in refusal("generate", folder, data=tmp_path / "b.csv")
    assert "plain text" in refusal("generate", folder, data=tmp_path / "a.txt", prompt_field="x")


@pytest.mark.skipif(not DUCKDB.exists(), reason="scripts/duckdb.sh found no conda to get DuckDB")
def test_parquet_keeps_the_columns_that_json_can_hold(base, tmp_path):
    rows = [{"id": 5, "day": datetime.date(2020, 1, 2), "image": b"\xff", "prompt": "Hi"}]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "a.parquet")
    done = run("generate", base[0], data=tmp_path / "a.parquet", tokens=1)
    assert list(json.loads(done.stdout)) == ["id", "prompt", "output"]
    assert "first in the column 'day'" in done.stderr


def test_a_row_has_the_form_that_training_gives_it(base, data, tmp_path):
    rows = [{"prompt": "Other", "instruction": prompt, "output": "A"} for prompt in PROMPTS]
    both = write_rows(tmp_path / "a.jsonl", rows)
    assert outputs(base[0], both, tokens=4) == outputs(base[0], data, tokens=4)


def test_text_that_closes_a_turn_is_no_part_of_the_answer(tmp_path):
    save_base(tmp_path / "base", "llama", TEMPLATE.replace("<|end{", "</a><|end{"))
    (tmp_path / "a.csv").write_bytes(b"q,a,unused\n" + b"cat,meow,\xe9\n" * 9)
    flags = {"prompt_field": "q", "completion_field": "a", "lr": 0.01, "num_iterations": 60}
    output("train", init=tmp_path / "base", data=tmp_path / "a.csv", out=tmp_path / "run", **flags)
    assert output("chat", tmp_path / "run", stdin=b"cat\n") == "meow\n"
    assert "exact_match: 1.0" in output(
        "eval", tmp_path / "run", "--generate", data=tmp_path / "a.csv"
    )


def test_a_prompt_that_is_too_long_keeps_the_answers_before_it(tmp_path):
    save_base(tmp_path / "base", "gpt2")
    rows = [{"prompt": prompt} for prompt in ("A", "B", "word " * 99, "C")]
    data = write_rows(tmp_path / "a.jsonl", rows)
    done = run("generate", tmp_path / "base", data=data, tokens=3)
    assert done.returncode == 1 and len(done.stdout.splitlines()) == 2
    assert re.search("line 3: the prompt is too long.* 80 positions.* first 2 answers", done.stderr)
    assert len(outputs(tmp_path / "base", data, "--skip_bad_rows", tokens=3)) == 3


def test_a_full_disk_or_a_closed_pipe_is_named_and_whole_lines_stay(base, data, tmp_path):
    words = [COMMAND, "generate", base[0], "--data", data, "--tokens=9"]
    lines = subprocess.run(words, capture_output=True).stdout.splitlines(keepends=True)
    room = len(lines[0] + lines[1]) + 10
    with (tmp_path / "out").open("wb") as file:
        done = subprocess.run(
            words,
            stdout=file,
            stderr=subprocess.PIPE,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
        )
    assert done.returncode == 1 and b"File too large; the first 2 answers were" in done.stderr
    assert (tmp_path / "out").read_bytes() == lines[0] + lines[1]
    reader, writer = os.pipe()
    os.close(reader)
    for line in (words, [COMMAND, "chat", base[0]]):
        done = subprocess.run(line, input=b"Hi\n", stdout=writer, stderr=subprocess.PIPE)
        assert done.returncode == 1 and b"standard output: Broken pipe" in done.stderr


def test_a_terminal_gets_a_bar_and_ctrl_c_keeps_the_answers(base, tmp_path):
    data = write_rows(tmp_path / "a.jsonl", [{"prompt": str(i)} for i in range(5000)])
    screen, terminal = pty.openpty()
    words = [COMMAND, "generate", base[0], "--data", data, "--ignore_eos", "--streams=2"]
    variables = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=terminal, env=variables) as child:
        first = child.stdout.readline()
        child.send_signal(signal.SIGINT)
        lines = [first, *child.stdout]
    shown = read_screen(screen, terminal)
    assert child.returncode == 130 and "row 0/5000" in shown
    assert f"the first {len(lines)} answer" in shown and all(map(json.loads, lines))


def test_chat_holds_a_conversation_and_sample_points_to_it(base):
    folder, model, tokenizer = base
    first = output("chat", folder, stdin=b"The\n", **EXACT)[:-1]
    assert whole(first) == greedy(model, tokenizer, asked("The"))
    both = output("chat", folder, stdin=b"The\r\n\r\nand\n", **EXACT)[len(first) + 1 : -1]
    assert whole(both) == greedy(model, tokenizer, asked("The", first, "and"))
    again = output("chat", folder, stdin=b"The\n/clear\nThe\n/exit\nThe\n", **EXACT)
    assert again == f"{first}\n" * 2
    assert "'orthic chat'" in run("sample", folder, tokens=1).stderr


def test_in_a_terminal_ctrl_c_ends_an_answer_or_a_line_but_not_the_chat(base):
    keyboard, terminal = pty.openpty()
    words = [COMMAND, "chat", base[0], "--ignore_eos", "--threads=1"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(words, stdin=terminal, **pipes) as child:
        os.write(keyboard, b"The\n")
        assert child.stdout.read(1)
        child.send_signal(signal.SIGINT)
        os.write(keyboard, b"\n/help\n/exit\n")
        shown = child.communicate(timeout=60)[1]
    assert child.returncode == 0 and shown.count(b"Each line is a message") == 2


def test_eval_prints_exact_match_perplexity_and_bits_per_byte(base, tmp_path):
    folder, _, tokenizer = base
    text = "Él añadió: " + " ".join(PROMPTS)
    (tmp_path / "a.txt").write_text(text)
    done, ids = run("eval", folder, data=tmp_path / "a.txt"), tokenizer.encode(text)
    figures = dict(re.findall(r"^(\w+): ([\d.]+)$", done.stdout + done.stderr, re.MULTILINE))
    loss, predicted = float(figures["loss"]), int(re.search(r"(\d+) tokens of", done.stderr)[1])
    assert done.stdout.count("\n") == 1 and predicted >= len(ids) - 1
    assert float(figures["perplexity"]) == pytest.approx(math.exp(loss), 1e-5)
    bits = loss * predicted / math.log(2) / len(text.encode())
    assert float(figures["bits_per_byte"]) == pytest.approx(bits, 1e-5)
    assert 0 < abs(loss_of(folder, tmp_path / "a.txt", precision="int8") - loss) < 0.02
    assert "it must be one of fp32" in refusal("eval", folder, data="a", precision="float8_rowwise")
    assert "plain text" in refusal("eval", folder, "--generate", data=tmp_path / "a.txt")


@pytest.mark.parametrize("rank", [0, 8])
def test_a_run_shows_answers_before_and_after_and_then_matches(base, tmp_path, rank):
    folder, model, tokenizer = base
    data = write_rows(tmp_path / "a.jsonl", ROWS[:3] * 4)
    flags = {"lora_rank": rank, "lr": 0.01, "num_iterations": 80, "precision": "fp32"}
    done = run("train", init=folder, data=data, out=tmp_path / "run", **flags)
    shown = dict(re.findall(r"^ +(\w+): +(.*)$", done.stderr, re.MULTILINE))
    assert shown["after"] == shown["expected"]
    row = next(row for row in ROWS if row["completion"][0]["content"] == shown["expected"])
    before = greedy(model, tokenizer, row["prompt"]).strip()
    assert re.sub(r"\W", "", shown["before"])[:4] == re.sub(r"\W", "", before)[:4] != ""
    wrong = ROWS[0] | {"completion": ROWS[1]["completion"]}
    done = run("eval", tmp_path / "run", "--generate", data=write_rows(data, [*ROWS[:3], wrong]))
    assert done.stdout.endswith("\nexact_match: 0.750000\n")
    assert " -> ".join(ROWS[i]["completion"][0]["content"] for i in (1, 0)) in done.stderr
