"""Control characters from a file, a file's name or a model never reach a terminal raw."""

import json
import os
import pty
import re
import shutil
import subprocess
import sys
import tty
from pathlib import Path

import pytest
import torch
import transformers
from chat_bases import save_base
from chat_models import write_rows
from command import COMMAND, output, read_screen
from tokenizers.pre_tokenizers import ByteLevel

CONTROLS = "\x1b\x07\r\x08\x7f\x9b\u202e\u2067"
TEXT = f"<{CONTROLS}語>"
NAME = os.fsdecode(f"<{CONTROLS}".encode() + b"\x9b" + "語>".encode())  # with a bare C1 byte
MASKED = r"<\?+語>"
# The model writes these bytes, one in each token. No byte may occur twice.
WRITTEN = "<\x1b\x07\r\x08\x7f\x9b\u202e".encode() + b"\x90" + "語>".encode()
ANSWER = WRITTEN.decode(errors="replace")
SHOWN_ANSWER = "<???????\ufffd語>"
STEERS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
PYTHONS_BAR = re.compile(r"\r[#-]{24} \d+/\d+|\r +\r")
SMALL = "--model_dim=16", "--n_layer=1", "--sequence_length=8", "--batch_size=2", "--threads=1"


def on_terminal(*words, program=COMMAND, status=0, stdin=b"", **variables):
    """Both output streams. A dumb terminal gets none of the command's own escape sequences."""
    screen, terminal = pty.openpty()
    tty.setraw(terminal)  # so that it adds no CR
    reader, writer = os.pipe()
    os.write(writer, stdin)  # before the command starts, since it may end without reading
    os.close(writer)
    streams = {"stdin": reader, "stdout": terminal, "stderr": terminal}
    variables = os.environ | {"TERM": "dumb"} | variables
    with subprocess.Popen([program, *words], env=variables, **streams) as child:
        os.close(reader)
        shown = read_screen(screen, terminal)  # this fails on bytes that are not UTF-8
    assert child.returncode == status, shown
    assert not STEERS.search(PYTHONS_BAR.sub("", shown))
    return shown


def byte_tokens(tokenizer):
    spellings = sorted(ByteLevel.alphabet())
    moved = iter(each for each in spellings if ord(each) > 255)
    names = [chr(byte) if chr(byte) in spellings else next(moved) for byte in range(256)]
    return tokenizer.convert_tokens_to_ids(names)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """It answers every prompt with WRITTEN: each token's embedding selects the next token."""
    folder = tmp_path_factory.mktemp("model")
    _, tokenizer = save_base(folder, "llama")
    chain = [byte_tokens(tokenizer)[byte] for byte in WRITTEN]
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}
    config = transformers.LlamaConfig(
        vocab_size=len(tokenizer), num_hidden_layers=1, eos_token_id=0, **sizes
    )
    made = transformers.LlamaForCausalLM(config).requires_grad_(False)
    states = torch.zeros(len(tokenizer), dtype=torch.long)
    states[chain] = torch.arange(1, len(chain) + 1)
    made.model.embed_tokens.weight.copy_(torch.eye(32)[states])
    made.lm_head.weight.zero_()[[*chain, 0], range(len(chain) + 1)] = 10
    made.save_pretrained(folder)
    return folder


@pytest.fixture
def rows(tmp_path, monkeypatch):
    """The tests run beside it, so that a message has room for its name."""
    monkeypatch.chdir(tmp_path)
    rows = [{"prompt": f"{n} {TEXT} {n}", "completion": TEXT} for n in range(8)]
    return write_rows(Path(f"{NAME}.jsonl"), rows)


def test_sample_masks_the_prompt_and_the_text_on_a_terminal_only(model):
    words = "sample", model, "--temperature=0", f"--prompt={TEXT}\t\n"
    assert on_terminal(*words).startswith(f"<????????語>\t\n{SHOWN_ANSWER}\n")
    assert output(*words) == f"{TEXT}\t\n{ANSWER}\n"


def test_chat_masks_answers_on_a_terminal_only(model):
    assert on_terminal("chat", model, stdin=b"Hi\nAnd?\n") == f"{SHOWN_ANSWER}\n" * 2
    assert output("chat", model, stdin=b"Hi\n") == f"{ANSWER}\n"


def test_generate_gives_a_terminal_the_same_json_with_escapes(model, rows):
    row = {"prompt": TEXT, TEXT: [TEXT]}
    rows.write_text(json.dumps(row, ensure_ascii=False) + "\n")
    piped = output("generate", model, data=rows)
    assert json.loads(piped) == row | {"output": ANSWER} and piped.count("\x7f\x9b\u202e") == 4
    shown = on_terminal("generate", model, "--data", rows).split("\n")
    assert [json.loads(line) for line in shown if line.startswith("{")] == [json.loads(piped)]


def test_eval_masks_the_confusions(model, rows):
    shown = on_terminal("eval", model, "--data", rows, "--generate", "--tokens=20")
    assert re.search(r"8  <.*語> -> <.*\ufffd語>", shown)


def test_preview_masks_the_name_and_escapes_the_rows(model, rows):
    shown = on_terminal("preview", "--init", model, "--data", rows, "--rows=1")
    assert re.search(rf"--- {MASKED}\.jsonl, line 1", shown)
    assert r"⟦<\x1b\x07\x0d\x08\x7f\u009b\u202e\u2067語>" in shown


def test_a_lora_run_masks_its_examples_and_export_its_notices(model, rows):
    words = "--init", model, "--data", rows, "--val_data", rows, "--out", NAME
    shown = on_terminal("train", *words, "--num_iterations=1", "--lr=1e-6", "--threads=1")
    assert re.search(rf"prompt: .*{MASKED} .\n *expected: {MASKED}\n", shown)
    assert re.search(r"before: +<\?+\ufffd語>.*\n *after: +<\?+\ufffd語>", shown)
    assert re.search(MASKED, on_terminal("export", NAME, "--out", f"{NAME}-merged"))


def test_runs_logs_and_configurations_are_named_safely(rows):
    Path(f"{NAME}.txt").write_text("to be or not " * 99)
    Path(f"{NAME}.yaml").write_text("num_iterations: 2\n")
    named = f"{TEXT}.log"  # UTF-8, so that JSON can hold it
    for words in (
        ("train", "--data", f"{NAME}.txt", "--out", NAME, "--num_iterations=2", *SMALL),
        ("report", NAME, NAME),
        ("schedule", NAME, f"{NAME}.yaml"),
        ("train-tokenizer", "--data", f"{NAME}.txt", "--vocab_size=260", "--out", f"{NAME}-bpe"),
    ):
        assert re.search(MASKED, on_terminal(*words)), words
    shutil.copy(Path(NAME, "metrics.jsonl"), named)
    for printed in (on_terminal("report", "--json", named), output("report", "--json", named)):
        assert json.loads(printed)["runs"][0]["log"] == named


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.yaml", json.dumps({TEXT: 1}), "train --config a.yaml"),
        ("a.yaml", json.dumps({"optimizer": TEXT}), "schedule a.yaml"),
        ("a.jsonl", json.dumps({TEXT: "a"}), "generate model --data a.jsonl"),
        ("model/config.json", json.dumps({"model_type": TEXT}), "sample model"),
        (
            "model/chat_template.jinja",
            f"{{{{ raise_exception({json.dumps(TEXT)}) }}}}",
            "chat model",
        ),
        (NAME, "no steps", f"report {NAME}"),
        ("a.txt", "text", f"tokenize --tokenizer {NAME} --data a.txt --out shards"),
    ],
    ids=["key", "value", "column", "config", "template", "log", "missing file"],
)
def test_errors_mask_what_they_quote(model, rows, name, content, words):
    shutil.copytree(model, "model")
    Path(name).write_text(content)
    piped = subprocess.run([COMMAND, *words.split(" ")], input=b"Hi\n", capture_output=True)
    assert piped.returncode in (1, 2) and not STEERS.search(piped.stderr.decode())
    shown = on_terminal(*words.split(" "), stdin=b"Hi\n", status=piped.returncode)
    assert "???語>" in shown


def test_info_masks_why_a_library_is_missing():
    assert re.search(f"CUDA: none .*{MASKED}", on_terminal("info", ORTHIC_CUDA_DRIVER=NAME))


def test_python_masks_notices_and_exceptions_but_returns_the_exact_text(model, rows):
    script = f"""
import orthic
assert orthic.load({str(model)!r}).chat("Hi") == {ANSWER!r}
rows = {str(rows)!r}
orthic.train(init={str(model)!r}, data=rows, val_data=rows, out="run", num_iterations=1, threads=1)
orthic.load(rows + "-absent")
"""
    shown = on_terminal("-c", script, program=sys.executable, status=1)
    assert re.search(rf"expected: {MASKED}\n(.|\n)*Error: .*{MASKED}\.jsonl-absent", shown)
