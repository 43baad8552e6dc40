import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import orthic
import pytest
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
