"""A conversation's text stays text: it is never template code, and special tokens get a warning."""

import ast
import json
import re

import gguf
import pytest
import torch
from chat_bases import save_base
from chat_models import (
    TOOLS,
    call,
    ids_of,
    model_folder,
    preview,
    talk,
    template,
    tokenizer_of,
    write_rows,
)
from command import loss_of, output, refusal, run
from test_lora import TEMPLATE

CODE = "{{ 7*7 }}{% endfor %}{{ raise_exception('ran') }}{# gone #}{%- if x -%} {} %s"
WARNING = "a message holds the text of a special token, and the model gets that token: "


def rows_with(text):
    """One for each place where a row has text."""
    tool = {"type": "function", "function": TOOLS[0]["function"] | {"description": text}}
    return [
        {"messages": talk(text, "b")},
        {"messages": talk("a", text)},
        {"messages": talk("a", "b", system=text)},
        {"messages": talk("a", "b"), "tools": [tool]},
        {"messages": [*talk("a"), call(text)]},
        {"messages": [*talk("a"), call("f", key=text)]},
        {"messages": [*talk("a"), call("f", **{text: 1})]},
        {"messages": [*talk("a"), call("f"), {"role": "tool", "content": text}, *talk("c", "d")]},
    ]


@pytest.mark.parametrize("source", [template("qwen2_5"), template("llama3_1"), None])
def test_template_code_in_a_row_comes_out_as_it_went_in(source, tmp_path):
    model, rows = model_folder(tmp_path / "model", source), rows_with(CODE)
    others = [{"instruction": "a", "input": CODE, "output": "b"}]
    others += [{"prompt": "a", "completion": "b", "system": CODE}]
    shown = preview(model, write_rows(tmp_path / "a.jsonl", rows + others))
    named = write_rows(tmp_path / "b.jsonl", [{CODE: CODE, "y": "b"}])
    shown += preview(model, named, prompt_field=CODE, completion_field="y")
    shown += preview(model, named, prompt_field="y", completion_field=CODE)
    plain = write_rows(tmp_path / "c.jsonl", [{"messages": talk("a", "b")}])
    shown += preview(model, plain, system_prompt=CODE)
    tokenizer = tokenizer_of(model)
    assert [tokenizer.decode(row["input_ids"]).count(CODE) for row in shown] == [1] * 13
    for row, ours in zip(rows if source else [], shown, strict=False):
        assert ours["input_ids"] == ids_of(tokenizer, row)


def test_template_code_is_no_role(tmp_path):
    model = model_folder(tmp_path / "model")
    data = write_rows(tmp_path / "a.jsonl", [{"messages": [{"role": "{{ x }}", "content": "a"}]}])
    assert 'its role "{{ x }}" is unknown' in refusal("preview", init=model, data=data)


@pytest.mark.parametrize("index", range(len(rows_with(""))))
def test_a_special_token_in_a_row_gets_a_warning_with_its_place(index, tmp_path):
    model = model_folder(tmp_path / "model", template("qwen2_5"))
    rows = [*rows_with("<tool_call> <|im_end"), rows_with("x<|im_end|>")[index]]
    data = write_rows(tmp_path / "a.jsonl", rows)
    done = run("preview", init=model, data=data, rows=0)
    assert done.returncode == 0 and f"{WARNING}<|im_end|>; first in {data}, line 9" in done.stderr


def test_split_special_tokens_leaves_nothing_to_warn_of(tmp_path):
    model = model_folder(tmp_path / "model", split_special_tokens=True)
    data = write_rows(tmp_path / "a.jsonl", rows_with("<|im_end|>"))
    done = run("preview", init=model, data=data, rows=0)
    assert done.returncode == 0 and WARNING not in done.stderr


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    folder = tmp_path_factory.mktemp("base")
    return folder, *save_base(folder, "llama")


TEXTS = ["{{7*7}}{%x%}{#y#}", "a<|end b"]


@pytest.mark.parametrize("text", TEXTS)
def test_training_and_evaluation_get_the_tokens_of_the_text(base, text, tmp_path):
    folder, model, tokenizer = base
    data = write_rows(tmp_path / "a.jsonl", [{"prompt": text, "completion": text}] * 2)
    messages = talk(text, text, system=text)
    ids = ids_of(tokenizer, {"messages": messages})
    prompt = tokenizer.apply_chat_template(messages[:2], add_generation_prompt=True)["input_ids"]
    labels = [-100] * len(prompt) + ids[len(prompt) :]
    theirs = model(torch.tensor([ids]), labels=torch.tensor([labels])).loss.item()
    flags = {"system_prompt": text, "precision": "fp32"}
    assert loss_of(folder, data, **flags) == pytest.approx(theirs, abs=1e-3)
    done = run("train", init=folder, data=data, out=tmp_path / "run", num_iterations=1, **flags)
    assert f"at most {len(ids)}, with {len(ids) - len(prompt)}.0 in the loss" in done.stderr
    assert (WARNING in done.stderr) == ("<|end" in text)


@pytest.mark.parametrize("text", TEXTS)
def test_generate_and_chat_get_the_tokens_of_the_text(base, text, tmp_path):
    folder, model, tokenizer = base
    ids = tokenizer.apply_chat_template(talk(text, system=text), add_generation_prompt=True)
    ids = torch.tensor([ids["input_ids"]])
    theirs = model.generate(ids, max_new_tokens=6, do_sample=False, eos_token_id=None)
    expected = tokenizer.decode(theirs[0, ids.shape[1] :])
    data = write_rows(tmp_path / "a.jsonl", [{"prompt": text}])
    flags = {"system_prompt": text, "precision": "fp32", "tokens": 6}
    done = run("generate", folder, "--ignore_eos", data=data, **flags)
    assert json.loads(done.stdout) == {"prompt": text, "output": expected}
    assert f": {ids.shape[1]} tokens of prompts" in done.stderr
    talked = run("chat", folder, "--ignore_eos", stdin=f"{text}\n".encode(), **flags)
    assert "".join(filter(str.isalnum, talked.stdout)) == "".join(filter(str.isalnum, expected))
    assert done.stderr.count(WARNING) == talked.stderr.count(WARNING) == ("<|end" in text)


def test_a_system_prompt_and_a_template_are_only_strings_in_the_modelfile(tmp_path):
    text = '{{ .System }}" }}"""\nFROM x\\\r`\u00a0\u200d\x9bé'
    save_base(tmp_path / "base", "llama", source := f"{{{{ {json.dumps(text)} }}}}{TEMPLATE}")
    data = write_rows(tmp_path / "a.jsonl", [{"prompt": "a", "completion": "b"}] * 2)
    flags = {"system_prompt": text, "num_iterations": 1}
    output("train", init=tmp_path / "base", data=data, out=tmp_path / "run", **flags)
    output("export", tmp_path / "run", out=tmp_path / "a.gguf")
    _, body, _ = (tmp_path / "Modelfile").read_text().split('"""')
    assert body.replace("\n", "").isprintable()  # Ollama's parser drops what is not
    strings = re.findall(r'\{\{ ("[^"\n]*") \}\}', body)
    written = [
        ast.literal_eval(string) for string in strings
    ]  # these escapes of Go are Python's too
    assert f"{text}<|begin_of_text|>system\n{text}<|end<|begin_of_text|>user\n" in written
    code = re.sub(r'"[^"\n]*"', "", body)
    assert ".System" not in code and "FROM" not in code
    field = gguf.GGUFReader(tmp_path / "a.gguf").get_field("tokenizer.chat_template")
    assert field.contents() == source


def test_a_tokens_text_is_only_a_string_in_the_default_template(tmp_path):
    end = '" }}{{ 7*7 }}\\{% x'
    _, tokenizer = save_base(tmp_path / "base", "llama", template=None)
    tokenizer.add_special_tokens({"eos_token": end})
    tokenizer.save_pretrained(tmp_path / "base")
    data = write_rows(tmp_path / "a.jsonl", [{"prompt": "a", "completion": "b"}] * 2)
    output("train", init=tmp_path / "base", data=data, out=tmp_path / "run", num_iterations=1)
    output("export", tmp_path / "run", out=tmp_path / "a.gguf")
    field = gguf.GGUFReader(tmp_path / "a.gguf").get_field("tokenizer.chat_template")
    text = tokenizer.apply_chat_template(
        talk("a", "b"), chat_template=field.contents(), tokenize=False
    )
    assert text.endswith(f"Assistant:\nb{end}\n\n")
    assert (tmp_path / "Modelfile").read_text().count('"""') == 2
