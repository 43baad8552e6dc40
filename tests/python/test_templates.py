"""src/template against jinja2 as transformers sets it up, through tests/template/driver.c."""

import json
import math
import os
import re
import struct
import subprocess
import unicodedata
import warnings
from copy import deepcopy
from datetime import datetime, timezone
from importlib.util import find_spec
from pathlib import Path
from random import Random

import pytest
import template_snippets as snippets
from template_conversations import CONVERSATIONS

utilities = pytest.importorskip("transformers.utils.chat_template_utils")

ROOT = Path(__file__).parents[2]
SEED = int(os.environ.get("TEMPLATE_SEED", "0"))
SCALE = int(os.environ.get("TEMPLATE_SCALE", "1"))  # multiplies the random cases
LAZY_FILTERS = r"\| (map|select|reject|unique|items)"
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
        # jinja2's `indent` appends to a list that it is given.
        return template.render(deepcopy(variables), strftime_now=NOW.strftime)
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


def compare(ours, sources):
    """Each source, our answer, and jinja2's."""
    answers = ours([(source, [snippets.VARIABLES]) for source in sources])
    return zip(sources, answers, (theirs(s, snippets.VARIABLES) for s in sources), strict=True)


def printed(lines):
    return ["{{ " + line + " }}" for line in lines.strip().splitlines()]


def test_expressions_and_statements_match(ours):
    sources = printed(snippets.EXPRESSIONS) + snippets.STATEMENTS.strip().splitlines()
    for source, answer, expected in compare(ours, sources):
        assert answer == {"text": expected}, source


def test_what_jinja2_raises_fails(ours):
    for source, answer, expected in compare(ours, printed(snippets.FAULTS)):
        assert isinstance(expected, Exception) and agrees(answer, expected), source
        assert "not supported" not in answer["error"]


def test_what_the_subset_lacks_is_refused_by_name_and_line(ours):
    for source, answer, expected in compare(ours, ["\n" + s for s in snippets.REFUSALS]):
        words = snippets.REFUSALS[source[1:]]
        assert isinstance(expected, str), source
        assert answer == {"error": f"line 2 of the chat template: {words} is not supported"}


def test_random_expressions_match_or_are_refused(ours):
    random = Random(SEED)
    sources = [f"{{{{ [{snippets.random_expression(random, 2)}] }}}}" for _ in range(1200 * SCALE)]
    matched = 0
    for source, answer, expected in compare(ours, sources):
        message = answer.get("error", "")
        # jinja2 passes over the faults in a generator that is never read, or in a constant's slice.
        is_passed_over = message and (re.search(LAZY_FILTERS, source) or "a slice" in message)
        assert agrees(answer, expected) or "not supported" in message or is_passed_over, source
        matched += answer == {"text": expected}
    assert matched > len(sources) / 3


def test_random_scopes_and_whitespace_match(ours):
    random = Random(SEED)
    start = "{% set z = namespace(k=1) %}"
    sources = [start + snippets.random_statements(random, 2) for _ in range(120 * SCALE)]
    for source, answer, expected in compare(ours, sources):
        assert answer == {"text": expected}, source


def test_floats_print_as_in_python(ours):
    floats = struct.unpack("2000d", Random(SEED).randbytes(16000))
    floats = [*filter(math.isfinite, floats), *(2.0**power for power in range(-1074, 1024))]
    assert ours([("{{ floats }}", [{"floats": floats}])]) == [{"text": str(floats)}]


def test_characters_are_printed_cased_and_stripped_as_in_python(ours):
    """Those of Unicode 3.2, on which all Pythons agree, but for any with a newer other case."""
    old = unicodedata.ucd_3_2_0
    known = [c for c in map(chr, range(0x20000)) if old.category(c) not in ("Cn", "Cs")]
    cases = [(c, c.lower() + c.upper() + c.capitalize()) for c in known]
    plain = {c: f for c, f in cases if len(f) == 3 and f[1] == f[2] and c != "\u03a3"}
    plain = {c: f for c, f in plain.items() if all(old.category(other) != "Cn" for other in f)}
    source = "{% for c in text %}{{ c.lower() ~ c.upper() ~ c.capitalize() }}{% endfor %}"
    text = "".join(known)
    assert ours([(source, [{"text": "".join(plain)}])]) == [{"text": "".join(plain.values())}]
    answers = ours([("{{ text.split(), text.splitlines() }}", [{"text": text}])])
    assert answers == [{"text": str((text.split(), text.splitlines()))}]
