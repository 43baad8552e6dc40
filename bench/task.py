"""Banking77 from its CSV file to a GGUF file, with the README's three commands."""

import argparse
import re
import tempfile
import time
from importlib.metadata import version
from pathlib import Path

from lora_tasks import Task, exact_match_of_gguf, write_rows
from method import orthic, print_heading, print_row, summarize

GGUF_STRIDE = 10  # llama.cpp answers every tenth row of the test split, which is sorted by label


def exact_match_in(printed: str) -> str:
    return f"{float(re.findall(r'exact_match: (.+)', printed)[0]):.1%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("banking77", type=Path)
    options = parser.parse_args()
    data = options.banking77
    print_heading(f"llama-cpp-python {version('llama-cpp-python')}", "Command", "Seconds")
    with tempfile.TemporaryDirectory() as folder:
        run, gguf = Path(folder, "run"), Path(folder, "banking77.gguf")
        fields = "--prompt_field", "text", "--completion_field", "category"
        commands = {
            "train": ("--init", options.model, "--data", data / "train.csv", *fields, "--out", run),
            "eval": (run, "--data", data / "test.csv", "--generate"),
            "export": (run, "--out", gguf, "--type", "q8_0"),
        }
        printed, seconds = {}, {}
        for name, arguments in commands.items():
            start = time.perf_counter()
            printed[name] = orthic(name, *arguments)
            seconds[name] = time.perf_counter() - start
            print_row(f"`{name}`", f"{seconds[name]:.1f}")
        rows = Task("Banking77", 0, data).rows("test")[::GGUF_STRIDE]
        part = write_rows(Path(folder, "part.jsonl"), rows)
        in_orthic = exact_match_in(orthic("eval", run, "--data", part, "--generate"))
        in_gguf = exact_match_of_gguf(gguf, rows)
    summarize("The three commands", f"{sum(seconds.values()) / 60:.1f} minutes")
    summarize("Exact match after training", exact_match_in(printed["eval"]))
    summarize(f"The same on {len(rows)} of the rows", in_orthic)
    summarize("The GGUF file in llama.cpp, on those rows", in_gguf)


if __name__ == "__main__":
    main()
