"""Puts the compiled `orthic` command on the path."""

import os
import signal
import sys
from importlib.util import find_spec
from pathlib import Path

MISSING = """orthic: the command was not built, because a library or pkg-config was missing.
Install them, and then install Orthic again with pip's --force-reinstall --no-deps --no-cache-dir:
  Debian, Ubuntu: apt install libyaml-dev libjansson-dev libpcre2-dev libarchive-dev \\
                    libutf8proc-dev zlib1g-dev libcsv-dev pkg-config
  Homebrew:       brew install libyaml jansson pcre2 utf8proc libarchive libcsv pkgconf"""


def main() -> None:
    core = find_spec("orthic._core")  # beside the command, in an editable install too
    command = Path(core.origin if core and core.origin else __file__).with_name("bin") / "orthic"
    if not command.exists():
        sys.exit(MISSING)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, which exec would hand on
    os.execv(command, ["orthic", *sys.argv[1:]])
