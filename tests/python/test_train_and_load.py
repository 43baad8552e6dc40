"""`orthic.train` and `orthic.load`, against the commands."""

import itertools
import signal
import subprocess
import sys
import threading
import types

import orthic
import pytest
from chat_bases import PROMPTS, outputs, save_base
from chat_models import write_rows
from command import loss_of, metrics, output
from datasets import Dataset, DatasetDict
from test_lora import ADAPTER, ROWS

KEYS = {"num_iterations": 6, "batch_size": 4, "log_every": 2, "lora_targets": ["q_proj", "v_proj"]}


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    folder = tmp_path_factory.mktemp("base")
    save_base(folder, "llama")
    return folder


@pytest.fixture(scope="module")
def by_command(base, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    flags = KEYS | {"lora_targets": "q_proj,v_proj"}
    output(
        "train", init=base, data=write_rows(folder / "a.jsonl", ROWS), out=folder / "run", **flags
    )
    return folder / "run"


@pytest.mark.parametrize("kind", ["path", "list", "dataset"])
def test_train_gives_the_commands_adapter_and_its_metrics(base, by_command, tmp_path, kind):
    data = {"path": by_command.with_name("a.jsonl"), "list": ROWS}.get(kind) or Dataset.from_list(
        ROWS
    )
    events = []
    result = orthic.train(
        init=base, data=data, out=tmp_path / "run", callback=events.append, **KEYS
    )
    assert (tmp_path / "run" / ADAPTER).read_bytes() == (by_command / ADAPTER).read_bytes()
    assert (result["step"], result["val_loss"]) == (6, metrics(by_command, "val_loss")[-1])
    logged = [event.loss for event in events if event.kind == "step"]
    assert logged == pytest.approx([line["loss"] for line in result["history"] if "loss" in line])
    assert [event.step for event in events if event.kind == "progress"] == [1, 2, 3, 4, 5, 6]
    assert orthic.train(init=base, data=data, out=tmp_path / "run", **KEYS) == result


@pytest.mark.parametrize("error", [KeyboardInterrupt, ZeroDivisionError])
def test_an_interrupt_saves_and_the_same_call_resumes(base, by_command, tmp_path, capsys, error):
    def interrupt(event):
        if event.kind == "progress" and event.step == 3:
            signal.raise_signal(signal.SIGINT) if error is KeyboardInterrupt else 1 / 0

    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    keys = KEYS | {"init": base, "data": ROWS, "out": tmp_path / "run"}
    with pytest.raises(error):
        orthic.train(callback=interrupt, **keys)
    assert "saved at step 3 of 6" in capsys.readouterr().err
    orthic.train(verbose=False, **keys)
    assert capsys.readouterr().err == ""
    assert (tmp_path / "run" / ADAPTER).read_bytes() == (by_command / ADAPTER).read_bytes()


def test_a_notebook_gets_a_bar(base, tmp_path, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "ipykernel", types.ModuleType("ipykernel"))
    orthic.train(init=base, data=ROWS, out=tmp_path / "run", **KEYS)
    shown = capsys.readouterr().err
    assert "\r####-------------------- 1/6  loss " in shown and "\x1b" not in shown


def test_wrong_arguments_are_named(base, tmp_path):
    keys = {"init": base, "out": tmp_path / "run"}
    with pytest.raises(ValueError, match="did you mean 'lora_rank'"):
        orthic.train(data=ROWS, lora_rnak=4, **keys)
    with pytest.raises(TypeError, match="data is a DatasetDict"):
        orthic.train(data=DatasetDict(train=Dataset.from_list(ROWS)), **keys)
    with pytest.raises(TypeError, match="row 2 of data is a str"):
        orthic.train(data=[ROWS[0], "a.jsonl"], **keys)
    with pytest.raises(OSError, match="gone does not exist"):
        orthic.load(tmp_path / "gone")
    with pytest.raises(TypeError, match="unknown option 'temprature'"):
        orthic.load(base).generate("A", temprature=1)


def test_likely_mistakes_get_a_warning(base, by_command, tmp_path, capsys):
    rows = [{"text": prompt, "label": "A"} for prompt in PROMPTS]
    with pytest.warns(match="only 'text' of the columns"), pytest.raises(ValueError, match="short"):
        orthic.train(init=base, data=rows, out=tmp_path / "run")
    model = orthic.load(base)
    with pytest.warns(match="a string is a prompt"):
        model.generate(str(by_command.with_name("a.jsonl")), tokens=1)
    with pytest.raises(TypeError, match="is one message; use chat"):
        model.generate(ROWS[0]["prompt"])
    capsys.readouterr()
    model.chat("", tokens=1)
    assert capsys.readouterr().err == (
        "warning: the user's message is empty in 1 row\n"
        "warning: 1 answer was cut, by tokens or by the model's positions\n"
    )


def test_a_loaded_model_generates_chats_evaluates_and_exports_as_the_commands(by_command, tmp_path):
    model, options = orthic.load(by_command), {"tokens": 9, "temperature": 1, "top_k": 9, "seed": 3}
    data = write_rows(tmp_path / "a.jsonl", [{"prompt": prompt} for prompt in PROMPTS])
    expected, pieces = outputs(by_command, data, **options), []
    assert model.generate(PROMPTS, **options) == model.generate(data, **options) == expected
    assert model.generate(PROMPTS[1], **options) == expected[1] and model.generate([]) == []
    assert model.chat(PROMPTS[2], on_text=pieces.append, **options) == expected[2]
    assert "".join(pieces) == expected[2] and len(pieces) > 1
    scores = model.evaluate(ROWS, generate=True)
    assert scores["loss"] == pytest.approx(loss_of(by_command, write_rows(data, ROWS)), abs=1e-6)
    assert scores["exact_match"] == 0 and scores["bits_per_byte"] > 1
    model.export(tmp_path / "a.gguf", type="bf16")
    output("export", by_command, out=tmp_path / "b.gguf", type="bf16")
    assert (tmp_path / "a.gguf").read_bytes() == (tmp_path / "b.gguf").read_bytes()
    with pytest.raises(ValueError, match="row 2: the prompt is too long") as caught:
        model.generate([PROMPTS[0], "word " * 3000], **options)
    assert caught.value.answers == expected[:1]
    with pytest.raises(RuntimeError, match="a callback cannot use the model"):
        model.chat("A", on_text=model.chat)


def test_other_threads_run_meanwhile(base):
    """They count between two callbacks, where only the library can have let go of the GIL."""
    counter, counts, is_done = itertools.count(), [], threading.Event()

    def count():
        while not is_done.wait(1e-4):
            next(counter)

    thread, interval = threading.Thread(target=count), sys.getswitchinterval()
    sys.setswitchinterval(100)
    thread.start()
    try:
        orthic.load(base, threads=1).generate(
            PROMPTS, tokens=200, ignore_eos=True, callback=lambda _: counts.append(next(counter))
        )
    finally:
        is_done.set()
        sys.setswitchinterval(interval)
    assert counts[-1] - counts[0] > len(counts)


def test_pytorch_is_not_imported_and_the_module_is_the_command(base, tmp_path):
    script = f"""import orthic, sys
orthic.train(init={str(base)!r}, data={ROWS!r}, out="run", num_iterations=1)
orthic.load("run").generate("A", tokens=1)
assert not {{"torch", "numpy"}} & sys.modules.keys()"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    done = subprocess.run([sys.executable, "-m", "orthic", "--version"], capture_output=True)
    assert done.stdout.decode() == f"orthic {orthic.__version__}\n"
