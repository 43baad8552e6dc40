"""Checks Orthic against transformers on a pretrained model: loss, greedy text, and a fine-tune."""

import argparse
import sys
import tempfile
from pathlib import Path

import torch
from method import orthic, print_heading, print_row
from transformers import AutoModelForCausalLM, AutoTokenizer, __version__

LENGTH, PROMPT, NEW_TOKENS = 512, "The history of the city", 40


def their_loss(folder: Path, text: Path) -> float:
    """Over the same windows as ours. The model is freed before ours is loaded."""
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    ids = torch.tensor(AutoTokenizer.from_pretrained(folder)(text.read_text()).input_ids)
    total = sum(
        torch.nn.functional.cross_entropy(model(inputs[None]).logits[0], targets, reduction="sum")
        for inputs, targets in zip(ids[:-1].split(LENGTH), ids[1:].split(LENGTH), strict=True)
    )
    return float(total) / (len(ids) - 1)


def losses(folder: Path, text: Path) -> tuple[float, float]:
    ours = orthic("eval", folder, "--data", text, "--sequence_length", LENGTH)
    return float(ours.split()[1]), their_loss(folder, text)


def greedy_texts_match(folder: Path) -> bool:
    ours = orthic("sample", folder, "--prompt", PROMPT, "--tokens", NEW_TOKENS, "--temperature", 0)
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    prompt = tokenizer(PROMPT, return_tensors="pt")
    ids = model.generate(**prompt, max_new_tokens=NEW_TOKENS, do_sample=False)[0]
    return bool(ours == tokenizer.decode(ids, skip_special_tokens=True) + "\n")


@torch.no_grad()
def check(model: Path, options: argparse.Namespace, work: Path) -> bool:
    train, held_out, run = work / "train.txt", work / "held_out.txt", work / "run"
    text = options.text.read_text()
    train.write_text(text[: -options.characters])
    held_out.write_text(text[-options.characters :])
    data = "--data", train, "--val_data", held_out, "--num_iterations", options.steps
    orthic("train", "--init", model, "--out", run, *data, *options.flags.split())
    before, after, same = losses(model, held_out), losses(run, held_out), greedy_texts_match(model)
    cells = (f"{loss:.6f}" for loss in (*before, *after))
    print_row(model.name, *cells, "the same" if same else "different")
    return same and after[0] < before[0] and all(abs(a - b) < 1e-3 for a, b in (before, after))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--steps", type=int, default=8)
    parser.add_argument("--characters", type=int, default=6000, help="to hold out")
    parser.add_argument("--flags", default="", help="more for orthic train")
    options = parser.parse_args()
    print_heading(
        f"transformers {__version__}",
        *("Model", "Orthic's loss", "transformers'"),
        *(f"After {options.steps} steps", "transformers'", "Greedy text"),
    )
    for model in options.models:
        with tempfile.TemporaryDirectory() as work:
            if not check(model, options, Path(work)):
                sys.exit(f"{model} fails the check")


if __name__ == "__main__":
    main()
