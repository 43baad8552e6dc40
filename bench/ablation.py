"""The configuration speedrun without each of its parts, as means of three seeds."""

import argparse
import tempfile
from pathlib import Path

from method import print_heading, print_row
from pretraining import A100_LOSS, Run, tokenizer_flags, train_seeds

CHANGES = {
    "nothing": "",
    "n-grams": "--ngram_order 0",
    "n-grams above 2": "--ngram_order 2",
    "n-grams above 3": "--ngram_order 3",
    "convolutions": "--conv_kernel_size 0",
    "value embeddings": "--value_embeddings false",
    "the window": "--sliding_window 0",
    "the sparse step": "--sparse_embeddings false --embedding_lr_scale 2.5",
    "averaging": "--average_ratio 0 --warmdown_ratio 0.7",
    "int8": "--precision fp32",
}
FIRST_STEPS, MOST_STEPS, TOKENIZED_STEPS, VOCAB_SIZE = 360, 3000, 500, 4096


def time_to_loss(text: Path, flags: str) -> str:
    """Trains ever longer runs, and interpolates between the two on either side of the loss."""
    steps, before = FIRST_STEPS, Run(loss=float("inf"), seconds=0)
    while steps <= MOST_STEPS:
        run = train_seeds(text, f"{flags} --num_iterations {steps}")
        if run.loss <= A100_LOSS:
            share = (A100_LOSS - run.loss) / (before.loss - run.loss)
            return f"{run.seconds + share * (before.seconds - run.seconds):.2f}"
        if run.loss > before.loss:
            break
        steps, before = round(steps * (2 if run.loss > A100_LOSS + 0.08 else 1.2)), run
    return f"not reached: {before.loss:.3f} after {before.seconds:.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="tinyshakespeare's input.txt")
    parser.add_argument("large_text", type=Path, help="to train on with a tokenizer")
    options = parser.parse_args()
    print_heading(
        "means of seeds 0, 1 and 2",
        "Without",
        "Flags",
        f"Seconds to {A100_LOSS}",
        f"{options.large_text.stem}: loss",
        "Seconds",
    )
    with tempfile.TemporaryDirectory() as folder:
        tokenized = tokenizer_flags(options.large_text, VOCAB_SIZE, folder)
        tokenized += f" --num_iterations {TOKENIZED_STEPS} --val_loss_every 0 --val_tokens 200000"
        for part, change in CHANGES.items():
            flags = f"--config speedrun {change}"
            seconds = time_to_loss(options.text, flags)
            run = train_seeds(options.large_text, f"{flags} {tokenized}")
            print_row(
                part, change and f"`{change}`", seconds, f"{run.loss:.3f}", f"{run.seconds:.1f}"
            )


if __name__ == "__main__":
    main()
