"""The installed `orthic` command, and its files."""

import errno
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

COMMAND = os.environ.get("ORTHIC_COMMAND", Path(sys.executable).with_name("orthic"))


# Where scripts/duckdb.sh puts the library. Only the command may see its neighbours.
DUCKDB = Path(__file__).parents[2] / "build/duckdb/lib"
LIBRARIES = os.pathsep.join(filter(None, [str(DUCKDB), os.environ.get("LD_LIBRARY_PATH")]))


def run(*arguments, stdin=None, **flags):
    words = [*map(str, arguments), *(f"--{key}={value}" for key, value in flags.items())]
    variables = os.environ | {"LD_LIBRARY_PATH": LIBRARIES}
    done = subprocess.run([COMMAND, *words], input=stdin, env=variables, capture_output=True)
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()  # keeps any CR
    return done


def output(*arguments, **flags):
    done = run(*arguments, **flags)
    assert done.returncode == 0, done.stderr
    return done.stdout


def refusal(*arguments, **flags):
    done = run(*arguments, **flags)
    assert done.returncode in (1, 2) and done.stderr.count("\n") == 1, done.stderr
    return done.stderr


def read_screen(screen, terminal):
    """All that an ended command wrote to a pty, both ends of which this closes."""
    os.close(terminal)
    shown = b""
    try:  # the kernel passes writes on after a delay, so one read may miss the last
        while piece := os.read(screen, 1 << 16):
            shown += piece
    except OSError as error:
        if error.errno != errno.EIO:  # Linux's end of file on a pty
            raise
    os.close(screen)
    return shown.decode()


def loss_of(model, data, **flags):
    return float(output("eval", model, data=data, **flags).split()[1])


def write_shard(path, tokens):
    header = np.zeros(256, "<i4")
    header[:3] = 20240520, 1, len(tokens)
    path.write_bytes(header.tobytes() + np.asarray(tokens, "<u2").tobytes())
    return path


def read_shards(folder, pattern="*.bin"):
    tokens = []
    for path in sorted(folder.glob(pattern)):
        is_short = np.fromfile(path, "<i4", 1)[0] == 20240520
        tokens += np.fromfile(path, "<u2" if is_short else "<u4", offset=1024).tolist()
    return tokens


def write_lines(path, texts, key="text"):
    path.write_text("".join(json.dumps({key: text}) + "\n" for text in texts))
    return path


def metrics(folder, key):
    lines = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
    return [line[key] for line in lines if key in line]
