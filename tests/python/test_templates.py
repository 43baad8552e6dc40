"""src/template against jinja2 as transformers sets it up, through tests/template/driver.c."""

import json
import os
import subprocess
import warnings
from datetime import datetime, timezone
from importlib.util import find_spec
from pathlib import Path

import pytest
from template_conversations import CONVERSATIONS

utilities = pytest.importorskip("transformers.utils.chat_template_utils")

ROOT = Path(__file__).parents[2]
NOW = datetime(2024, 2, 3, 16, 5, 6, tzinfo=timezone.utc)


def build_driver(path):
    """`make test` runs pytest while it is still building the C tests, so theirs may not exist."""
    needs = ["base/error", "base/memory", "base/number_text", "files/files", "files/text"]
    sources = [*ROOT.glob("src/template/**/*.c"), *(f"src/{name}.c" for name in needs)]
    jansson = subprocess.check_output(["pkg-config", "--cflags", "--libs", "jansson"], text=True)
    flags = ["-D_GNU_SOURCE", "-D_DARWIN_C_SOURCE", "-Iinclude", "-Isrc", *jansson.split(), "-lm"]
    command = ["cc", "-o", path, "tests/template/driver.c", *sources, *flags]
    subprocess.run(command, cwd=ROOT, check=True)
    return path


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    """From pairs of a template and its cases, to an answer for each case."""
    driver = os.environ.get("ORTHIC_TEMPLATE_DRIVER")
    driver = driver or build_driver(tmp_path_factory.mktemp("template") / "driver")

    def render(requests):
        time = {"strftime_now_seconds": int(NOW.timestamp())}
        lines = [json.dumps([text, *(v | time for v in cases)]) + "\n" for text, cases in requests]
        done = subprocess.run(driver, input="".join(lines), capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return list(map(json.loads, done.stdout.splitlines()))

    return render


def theirs(source, variables):
    """The text, or the exception."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            template = utilities._compile_jinja_template(source)
        return template.render(variables, strftime_now=NOW.strftime)
    except Exception as error:
        return error


def agrees(answer, expected):
    if isinstance(expected, str):
        return answer == {"text": expected}
    is_raised = type(expected).__name__ == "TemplateError"
    words = "".join(c if c >= " " else "?" for c in str(expected)[:200]) if is_raised else ""
    return "error" in answer and words in answer["error"]


def test_every_template_of_trl_matches(ours):
    folder = Path(find_spec("trl").origin).with_name("chat_templates")
    sources = {path.stem: path.read_text() for path in sorted(folder.glob("*.jinja"))}
    answers = iter(ours([(source, CONVERSATIONS) for source in sources.values()]))
    wrong = []
    for name, source in sources.items():
        expected = [theirs(source, variables) for variables in CONVERSATIONS]
        assert any(isinstance(text, str) for text in expected), name
        for number, text in enumerate(expected):
            if not agrees(answer := next(answers), text):
                wrong.append((name, number, answer, text))
    assert {"smollm2", "llama3", "qwen2", "qwen3", "gemma3", "mistral", "phi3"} <= set(sources)
    assert not wrong
