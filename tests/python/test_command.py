import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import orthic
import pytest
from command import run
from orthic import _command


def test_the_command_is_installed_beside_python():
    printed = subprocess.check_output(
        [Path(sys.executable).with_name("orthic"), "--version"], text=True
    )
    assert printed == f"orthic {orthic.__version__}\n" == f"orthic {version('orthic')}\n"


def test_without_the_command_it_says_what_to_install(monkeypatch):
    monkeypatch.setattr(Path, "exists", lambda path: False)
    with pytest.raises(SystemExit, match="apt install libyaml-dev libjansson-dev"):
        _command.main()


def test_forgetting_init_or_the_fields_is_pointed_out(tmp_path):
    rows = tmp_path / "rows.csv"
    rows.write_text("q,a\n" + "".join(f"{i},{'long ' * 20}\n" for i in range(20)))
    fields = {"prompt_field": "q", "completion_field": "a", "sequence_length": 32}
    said = run("train", data=rows, out=tmp_path / "a", num_iterations=1, **fields).stderr
    assert "this model started from random weights; to fine-tune a pretrained one" in said
    assert re.search(r"expected: long lo[a-z ]*\.\.\.\n", said)  # cut by sequence_length
    said = run("train", data=rows, out=tmp_path / "b", num_iterations=1).stderr
    assert f"warning: {rows} is read as plain text" in said and "random weights" not in said
