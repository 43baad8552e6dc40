"""Rows in every form and format, the places of chat templates, and `orthic preview`."""

import copy
import csv
import gzip
import io
import json
import pty
import subprocess

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from chat_models import (
    EOS,
    TOOLS,
    ids_of,
    learned,
    model_folder,
    preview,
    runs,
    talk,
    template,
    tokenizer_of,
    with_tools,
    write_rows,
)
from command import COMMAND, output, read_screen, refusal, run

needs_parquet = pytest.mark.skipif("through DuckDB" not in output("info"), reason="needs DuckDB")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return model_folder(tmp_path_factory.mktemp("model"), template("qwen2_5"))


@pytest.fixture(scope="module")
def tokenizer(model):
    return tokenizer_of(model)


def as_table(rows, **dialect):
    file = io.StringIO()
    writer = csv.DictWriter(file, rows[0], **dialect)
    writer.writeheader()
    writer.writerows(rows)
    return file.getvalue()


def test_every_form_gives_the_same_conversation(model, tokenizer, tmp_path):
    messages = talk("Add\n\n1 2", "3", system="Count.")
    parts = [{"type": "text", "text": text} for text in ("Add\n", "\n1 2")]
    sharegpt = [{"from": "human", "value": "Add\n\n1 2"}, {"from": "gpt", "value": "3"}]
    rows = [
        {"messages": messages, "prompt": "not this", "tools": []},
        {"messages": json.dumps(messages), "tools": None},
        {"messages": [m | {"tool_calls": None, "name": None} for m in messages[1:]]},
        {"messages": [messages[1] | {"content": parts}, messages[2] | {"tool_calls": []}]},
        {"conversations": sharegpt, "id": 2**70},
        {"messages": None, "prompt": "Add\n\n1 2", "completion": 3},
        {"prompt": messages[:2], "completion": messages[2:]},
        {"instruction": "Add", "input": "1 2", "output": "3"},
        {"instruction": "Add\n\n1 2", "input": "", "output": "3", "history": []},
    ]
    shown = preview(model, write_rows(tmp_path / "a.jsonl", rows), system_prompt="Count.")
    assert shown == [shown[0]] * len(rows)
    assert shown[0]["input_ids"] == ids_of(tokenizer, rows[0])
    rows = [rows[0], {"conversations": sharegpt, "system": "Count."}]
    assert preview(model, write_rows(tmp_path / "a.jsonl", rows), system_prompt="No") == shown[:2]


def test_only_the_completion_is_learned_but_all_of_a_history(model, tokenizer, tmp_path):
    messages = talk("a", "b", "c", "d")
    rows = [
        {"prompt": messages[:3], "completion": messages[3:]},
        {"history": [["a", "b"]], "instruction": "c", "output": "d"},
    ]
    first, second = preview(model, write_rows(tmp_path / "a.jsonl", rows))
    assert first["input_ids"] == second["input_ids"] == ids_of(tokenizer, {"messages": messages})
    assert learned(tokenizer, first) == ["d<|im_end|>"] == learned(tokenizer, second)[1:]


def test_tool_calls_as_openai_and_sharegpt_write_them(model, tokenizer, tmp_path):
    row = with_tools("square", "49", n=7)
    openai = copy.deepcopy(row) | {"tools": json.dumps(TOOLS)}
    openai["messages"][1]["content"] = None
    openai["messages"][1]["tool_calls"][0]["function"]["arguments"] = '{"n":7}'
    values = ["Use a tool.", '{"name": "square", "arguments": {"n": 7}}', "49", "It is 49."]
    turns = zip(["human", "function_call", "observation", "gpt"], values, strict=True)
    sharegpt = {"conversations": [{"from": a, "value": b} for a, b in turns], "tools": TOOLS}
    data = write_rows(tmp_path / "a.jsonl", [row, openai, sharegpt])
    assert [x["input_ids"] for x in preview(model, data)] == [ids_of(tokenizer, row)] * 3
    verbatim = model_folder(tmp_path / "model", template("qwen3"))
    expected = ids_of(tokenizer_of(verbatim), openai | {"tools": TOOLS})
    assert preview(verbatim, data)[1]["input_ids"] == expected


def test_labels_become_their_text(model, tokenizer, tmp_path):
    labels = [7, -(2**70), 0.1, 2.0, 1 / 3, True, "card"]
    data = write_rows(tmp_path / "a.json", [{"q": {"text": "a"}, "y": [y]} for y in labels])
    shown = preview(model, data, prompt_field="q.text", completion_field="y.0")
    texts = [json.dumps(y).strip('"') + "<|im_end|>" for y in labels]
    assert [learned(tokenizer, row)[0] for row in shown] == texts


def test_every_format_and_any_threads_give_the_same_rows(model, tmp_path):
    rows = [{"id": i, "text": f'Row {i}, "é"\n' + "word " * 60, "y": i % 7} for i in range(1800)]
    flags = {"prompt_field": "text", "completion_field": "y"}
    expected = preview(model, write_rows(tmp_path / "a.jsonl", rows), threads=1, **flags)
    assert len({tuple(row["input_ids"]) for row in expected}) == len(rows)
    folder = tmp_path / "folder"
    folder.mkdir()
    (folder / "train-0.csv.gz").write_bytes(gzip.compress(as_table(rows[:1500]).encode(), 1))
    (folder / "train-1.json").write_text(json.dumps(rows[1500:], indent=1))
    (folder / "test.tsv").write_text(as_table(rows[:9], delimiter="\t"))
    (folder / "notes.txt").write_text("Not rows.")
    assert preview(model, folder, threads=3, **flags) == expected
    table = as_table(rows[:9], delimiter=";").encode()
    assert preview(model, "/dev/stdin", stdin=table, rows=4, **flags) == expected[:4]


@needs_parquet
def test_parquet_and_csv_hold_messages_and_tools(model, tmp_path):
    rows = [with_tools("square", "49", n=7), with_tools("weather", "sunny", city="Bern")]
    rows.append({"messages": talk("a", "b"), "tools": None})
    expected = preview(model, write_rows(tmp_path / "a.jsonl", rows))
    table = pa.Table.from_pylist([row | {"image": b"\xff"} for row in rows])
    assert table.to_pylist()[0]["messages"] != rows[0]["messages"]
    pq.write_table(table, tmp_path / "a.parquet")
    strings = [{key: json.dumps(value) for key, value in row.items()} for row in rows]
    (tmp_path / "a.csv").write_text(as_table(strings))
    assert preview(model, tmp_path / "a.parquet") == preview(model, tmp_path / "a.csv") == expected
    pq.write_table(pa.table({"row": [{"q": "a", "y": "b"}]}), tmp_path / "a.parquet")
    flags = {"prompt_field": "row.q", "completion_field": "row.y"}
    assert preview(model, tmp_path / "a.parquet", **flags) == expected[2:]
    assert "two of its columns: 'row'" in refusal(
        "preview", init=model, data=tmp_path / "a.parquet"
    )


def named(name):
    turns = "{% for m in messages %}{{ m.role }}:{{ m.content + eos_token }}{% endfor %}"
    return name + "{{ bos_token + image_token }}{{ documents is none }}" + turns


@pytest.mark.parametrize("place", ["string", "list", "dict", "file", "folder", "processor"])
def test_templates_are_found_where_transformers_finds_them(place, tmp_path):
    several = {name: named(name) for name in ("other", "tool_use", "default")}
    stored = {
        "list": [{"name": name, "template": text} for name, text in several.items()],
        "dict": several,
        "processor": None,
    }.get(place, named("options"))
    own = named("file") if place in ("file", "folder") else None
    model = model_folder(tmp_path / "model", own, chat_template=stored, image_token="<|end|>")
    (model / "chat_template.json").write_text(json.dumps({"chat_template": named("processor")}))
    if place == "folder":
        (model / "additional_chat_templates").mkdir()
        (model / "additional_chat_templates/tool_use.jinja").write_text(named("more"))
    tokenizer = tokenizer_of(model)
    tokenizer.chat_template = tokenizer.chat_template or named("processor")
    rows = [{"messages": talk("a", "b")}, {"messages": talk("a", "b"), "tools": TOOLS}]
    shown = preview(model, write_rows(tmp_path / "a.jsonl", rows))
    assert [row["input_ids"] for row in shown] == [ids_of(tokenizer, row) for row in rows]


def test_a_model_without_a_template_gets_the_default_one(tmp_path):
    model = model_folder(tmp_path / "model")
    row = with_tools("square", "49", n=7) | {"tools": [{"name": "square"}]}
    data = write_rows(tmp_path / "a.jsonl", [row])
    assert runs(tokenizer_of(model), preview(model, data, system_prompt="Be brief.")[0]) == [
        '<|begin_of_text|>Tools:\n[{"name": "square"}]\n\nSystem:\nBe brief.\n\n'
        "User:\nUse a tool.\n\nAssistant:\n",
        'Call: square {"n": 7}' + EOS,
        "\n\nTool:\n49\n\nAssistant:\n",
        "It is 49." + EOS,
        "\n\n",
    ]
    assert "the model has none" in run("preview", init=model, data=data).stderr


def test_long_rows_are_cut_or_left_out(model, tokenizer, tmp_path):
    rows = [talk("a", "b"), talk("a", "b " * 50), talk("a " * 50, "b"), talk(*["a", "b"] * 200)]
    data = write_rows(tmp_path / "a.jsonl", [{"messages": messages} for messages in rows])
    whole = preview(model, data, sequence_length=8192)
    limit = len(whole[0]["input_ids"]) - 2  # neither the last token nor the newline is an input
    done = run("preview", "--json", init=model, data=data, rows=0, sequence_length=limit)
    first, cut, turns = map(json.loads, done.stdout.splitlines())
    assert first == whole[0] and cut == {key: x[: limit + 1] for key, x in whole[1].items()}
    assert learned(tokenizer, turns) == ["b<|im_end|>"] and len(learned(tokenizer, whole[3])) == 200
    assert "2 cut, and 1 left out" in done.stderr
    assert f"sequence_length {len(whole[3]['input_ids']) - 2} fits all" in done.stderr
    before = whole[0]["labels"].count(-100) - 1
    assert len(preview(model, data, sequence_length=before)) == 3
    message = refusal("preview", init=model, data=data, sequence_length=before - 1)
    assert f"the shortest has {before} tokens before its answer" in message


def test_a_template_that_raises_names_the_row(tmp_path):
    model = model_folder(tmp_path / "model", template("gemma3"))
    rows = [{"messages": talk("a", "b")}, {"messages": talk("a") + talk("a", "b")}] * 2
    data = write_rows(tmp_path / "a.jsonl", rows)
    message = refusal("preview", init=model, data=data)
    assert all(x in message for x in ("a.jsonl, line 2", "must alternate", "skip_bad_rows"))
    assert len(preview(model, data, rows=1)) == 1
    done = run("preview", "--json", "--skip_bad_rows", init=model, data=data)
    assert done.stdout.count("\n") == 2 and "skipped 2 bad rows" in done.stderr


def on_terminal(*arguments, **variables):
    screen, terminal = pty.openpty()
    variables = {"TERM": "xterm"} | variables
    subprocess.run([COMMAND, *arguments], stdout=terminal, env=variables, check=True)
    return read_screen(screen, terminal)


def test_preview_marks_the_loss_and_escapes_what_would_steer_a_terminal(model, tmp_path):
    row = {"prompt": "\x1b[2J\x9b\r\u202e語", "completion": "yes\x07"}
    data = write_rows(tmp_path / "a.jsonl", [row] * 5)
    text = output("preview", init=model, data=data, out=tmp_path / "run", lr=0.1, epochs=2)
    assert text.count(r"\x1b[2J\u009b\x0d\u202e語") == text.count(r"⟦yes\x07<|im_end|>⟧") == 3
    assert text.replace("\n", "").isprintable() and not (tmp_path / "run").exists()
    arguments = "preview", f"--init={model}", f"--data={data}", "--rows=1"
    assert "\x1b[32m⟦yes\\x07<|im_end|>⟧\x1b[39m" in on_terminal(*arguments)
    assert "\x1b" not in on_terminal(*arguments, NO_COLOR="1")


def test_preview_says_when_train_would_read_documents(model, tmp_path):
    data = write_rows(tmp_path / "a.jsonl", [{"instruction": "a", "output": "b", "text": "a b"}])
    assert "only with --config chat" in run("preview", init=model, data=data).stderr
    done = run("preview", init=model, data=data, config="chat")
    assert done.returncode == 0 and "warning" not in done.stderr
    (tmp_path / "a.txt").write_text("Once upon a time")
    assert "preview is for conversations" in refusal("preview", init=model, data=tmp_path / "a.txt")
