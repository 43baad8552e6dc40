"""Held-out loss and accuracy of LoRA after the same rows, for several settings."""

import argparse
import random
import tempfile
from pathlib import Path

import torch
from lora_tasks import Row, Task, tasks_in, train, write_rows
from method import orthic, print_heading, print_row
from peft import AutoPeftModelForCausalLM
from transformers import AutoTokenizer

TRAINED_ROWS = {"GSM8K": 160, "Banking77": 1600}
TEST_ROWS = {"GSM8K": 64, "Banking77": 300}
SETTINGS = "", "--precision fp32", "--lr 1e-3", "--batch_size 16"


@torch.inference_mode()
def exact_match(adapter: Path, rows: list[Row]) -> float:
    """Greedy decoding gives an answer exactly if each of its tokens is the likeliest."""
    model = AutoPeftModelForCausalLM.from_pretrained(adapter, dtype=torch.float32)
    model, tokenizer, right = model.merge_and_unload(), AutoTokenizer.from_pretrained(adapter), 0
    for row in rows:
        prompt = tokenizer.apply_chat_template(row["prompt"], add_generation_prompt=True)
        answer = tokenizer.encode(row["completion"][0]["content"] + tokenizer.eos_token)
        inputs = torch.tensor([prompt["input_ids"] + answer[:-1]])
        right += model(inputs, logits_to_keep=len(answer)).logits[0].argmax(-1).tolist() == answer
    return right / len(rows)


def measure(model: Path, task: Task, flags: str, folder: Path) -> None:
    rows = task.rows("test")
    random.Random(0).shuffle(rows)
    rows, out = rows[: TEST_ROWS[task.name]], folder / "run"
    trained = random.Random(0).sample(task.rows("train"), TRAINED_ROWS[task.name])
    data, test = (
        write_rows(folder / "train.jsonl", trained),
        write_rows(folder / "test.jsonl", rows),
    )
    once = "--epochs", 1, "--val_data", test, "--val_tokens", 1
    run = train(model, data, *once, *flags.split(), out=out)
    loss = float(orthic("eval", out, "--data", test).split()[1])
    print_row(
        f"{task.name}, {len(trained):,} rows",
        f"`{flags}`" if flags else "the defaults",
        f"{sum(run.step_seconds):.0f}",
        f"{loss:.4f}",
        f"{exact_match(out, rows):.1%}" if task.name == "Banking77" else "",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "gsm8k", "banking77"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--flags", action="append", help="of one run; give it once for each")
    options = parser.parse_args()
    print_heading("no peer", "Task", "Flags", "Seconds", "Held-out loss", "Exact match")
    for task in tasks_in(options.gsm8k, options.banking77):
        for flags in options.flags or SETTINGS:
            with tempfile.TemporaryDirectory() as folder:
                measure(options.model, task, flags, Path(folder))


if __name__ == "__main__":
    main()
