"""Prints lines of shell, each after a $, and what they print with a build's command.

Usage: transcript.py BUILD DATA, where DATA has the stored runs.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from lines import all_lines, changes

LEAST_EFFECT = 3e-4  # several times the tolerance of test_transcript.c


def differ(a, b):
    a, b = ([float(word) for word in re.findall(r"\d[\d.]*", text)] for text in (a, b))
    return len(a) != len(b) or any(abs(x - y) > LEAST_EFFECT * x for x, y in zip(a, b, strict=True))


def main(build, data):
    variables = os.environ | {"PATH": f"{build}:{os.environ['PATH']}"}
    printed = {}
    with tempfile.TemporaryDirectory() as work:
        shutil.copytree(data, work, dirs_exist_ok=True)
        for line in all_lines(data):
            done = subprocess.run(
                line, shell=True, cwd=work, env=variables, capture_output=True, text=True
            )
            is_refused = "orthic: " in done.stderr and "$?" not in line  # a pipe hides the status
            assert done.returncode == 0 and not is_refused, f"{line}: {done.stderr}"
            printed[line] = done.stdout
            print(f"$ {line}\n{done.stdout}", end="")
    idle = [after for before, after in changes() if not differ(printed[before], printed[after])]
    assert not idle, "these would pass if their last flag were ignored:\n" + "\n".join(idle)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]))
