"""Runs the benchmarks that the manual names, and puts their tables into it.

A table lies between the lines `<!-- bench: SCRIPT ARGUMENTS -->` and `<!-- end -->`.
A script that needs an environment of its own has that environment's Python before it.
"""

import argparse
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
TABLE = re.compile(r"(<!-- bench: (.+?) -->\n).*?(<!-- end -->)", re.DOTALL)
INPUTS = {
    "TEXT": "tinyshakespeare's input.txt, from karpathy/char-rnn",
    "MORE_TEXTS": "further texts of about a megabyte",
    "LARGE_TEXT": "a text of some tens of megabytes",
    "OTHER_TEXT": "one of MORE_TEXTS that speedrun was not tuned on",
    "HUGE_TEXT": "a text of some hundreds of megabytes",
    "GPT2": "the folder of distilbert/distilgpt2",
    "LLAMA": "the folder of HuggingFaceTB/SmolLM2-135M-Instruct",
    "SMOLLM3": "the folder of HuggingFaceTB/SmolLM3-3B",
    "GSM8K": "a folder with train.jsonl and test.jsonl of OpenAI's GSM8K",
    "BANKING77": "a folder with train.csv and test.csv of PolyAI's Banking77",
    "RELEASE": "the command `orthic` of release 0.1, built in a folder of its own",
    "PEERS": "a conda prefix with onednn and mkl",
    "FAIRCHEM": "the Python of an environment with fairchem-core and Orthic",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="the starts of the commands to run; else all")
    parser.add_argument("--docs", type=Path, default=ROOT / "docs")
    options = parser.parse_args()
    tables = [
        (page, found[2])
        for page in sorted(options.docs.glob("*.md"))
        for found in TABLE.finditer(page.read_text())
        if re.sub(r"^\$\w+ ", "", found[2]).startswith(tuple(options.only) or "")
    ]
    if not tables:
        parser.error(f"no table comes from {' or '.join(options.only)}")
    needed = {name for _, command in tables for name in re.findall(r"\$(\w+)", command)}
    if missing := sorted(needed - os.environ.keys()):
        parser.error("set " + "; ".join(f"{name} to {INPUTS[name]}" for name in missing))
    for page, command in tables:
        print(f"{page.name}: {command}", flush=True)
        words = shlex.split(os.path.expandvars(command))
        python, script, *arguments = words if command[0] == "$" else (sys.executable, *words)
        done = subprocess.run(
            [python, ROOT / "bench" / script, *arguments], stdout=subprocess.PIPE, text=True
        )
        if done.returncode != 0:
            sys.exit(f"{script} failed; its table is as it was")
        text = page.read_text()
        found = next(each for each in TABLE.finditer(text) if each[2] == command)
        page.write_text(f"{text[: found.end(1)]}{done.stdout}\n{text[found.start(3) :]}")


if __name__ == "__main__":
    main()
