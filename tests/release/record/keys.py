"""Prints the commands, flags, keys and configurations of a build, as JSON.

Usage: keys.py BUILD DATA, where DATA has the stored runs.
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

# What is accepted, but not printed.
FLAG_ALIASES = {
    "eval": {"data": "data_dir"},
    "sample": {"tokens": "max_new_tokens"},
    "bench train": {"steps": "num_iterations"},
}
SWITCH = ["true", "false", "yes", "no", "on", "off", "1", "0"]
SYNONYMS = {
    "tie_word_embeddings": SWITCH[2:],
    "precision": ["float32", "bfloat16"],
    "optimizer": ["dion3", "dion_reference", "dion_simple", "muon_reference"],
    "scheduler.name": ["wsd"],
}
# Lets any configuration train in a moment. The transcript holds what these flags hide.
SHRINK = (
    "--data runs/ids.bin --vocab_size 24 --model_dim 64 --n_layer 1 --ffn_dim 8 --n_head 8 "
    "--sequence_length 8 --batch_size 2 --num_iterations 1"
)


def orthic(line):
    command = [Path(sys.argv[1], "orthic").resolve(), *line.split()]
    done = subprocess.run(command, capture_output=True, text=True, cwd=sys.argv[2])
    return done.stdout + done.stderr


def values_of(command, name):
    """The choices, or the ends of the range, from the refusal of a value that is neither."""
    match = re.search("it must be (.*)", orthic(f"{command} --{name}=? --no_such_flag"))
    allowed = match[1] if match else "text"
    if allowed.startswith("one of "):
        values = allowed.removeprefix("one of ").split(", ")
    elif allowed.startswith("a time"):
        values = ["0", "3ba", "3sp", "3e6tok", "3ep", "0.1dur"]
    elif "number" in allowed:
        values = re.findall(r"\d[\d.e+-]*", allowed) + ["1e15"] * ("at least" in allowed)
    else:
        values = SWITCH if allowed == "true or false" else ["text"]
    return {"allowed": allowed, "values": values}


def flags_of(command):
    own = orthic(f"{command} --help").split("  --config")[0]
    for name, shown in re.findall(r"^  --(\S+) (\S*)", own, re.MULTILINE):
        alias = FLAG_ALIASES.get(command, {}).get(name)
        default = {"default": shown} if shown not in ("", "...") else {}
        names = [name, alias] if alias else [name]
        yield {"command": command, "names": names, **default, **values_of(command, name)}


def keys():
    table, ignored = orthic("info --settings").split("have no effect:")
    cells = re.findall(r"^\| (`.*?) \|", table, re.MULTILINE) + ignored.split()
    for names in (re.findall("`(.*?)`", cell) for cell in cells):
        key = {"names": names, **values_of("train", names[0])}
        yield key | {"values": key["values"] + SYNONYMS.get(names[0], [])}


def configurations():
    names = re.search("built in:\n(.*)", orthic("train --help"))[1].replace(",", "").split()
    for choice in ("", "--config /dev/null ", *(f"--config {name} " for name in names)):
        with tempfile.TemporaryDirectory() as out:
            said = orthic(f"train {choice}{SHRINK} --out {out}")
            assert Path(out, "state.json").exists(), said
            settings = json.loads(Path(out, "state.json").read_text())["settings"]
        yield {"arguments": choice + SHRINK, "settings": settings}


def main():
    listed = orthic("--help").split("Commands:")[1]
    commands = re.findall(r"^  (\S+(?: \S+)?)  ", listed, re.MULTILINE)
    parts = {
        "flags": [flag for command in commands for flag in flags_of(command)],
        "keys": keys(),
        "configurations": configurations(),
    }
    rows = {name: ",\n  ".join(map(json.dumps, part)) for name, part in parts.items()}
    print("{" + ",\n".join(f'"{name}": [\n  {text}]' for name, text in rows.items()) + "}")


if __name__ == "__main__":
    main()
