"""A configuration against recipes of release 0.1, each of which gets as many seconds."""

import argparse
import math
import tempfile
from pathlib import Path

from method import print_heading, print_row
from pretraining import RELEASE_RECIPE, tokenizer_flags, train

RECIPES = {"race": RELEASE_RECIPE, "tiny": "", "small": "--config small"}
TRIAL_STEPS = 21


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path)
    parser.add_argument("release", type=Path, help="the command of release 0.1")
    parser.add_argument("--ours", default="--config speedrun", help="flags")
    parser.add_argument("--recipes", nargs="+", choices=RECIPES, default=["race", "tiny"])
    parser.add_argument("--vocab_size", type=int, default=0, help="of a BPE; 0 takes bytes")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    text, seeds = options.text, range(options.seeds)
    with tempfile.TemporaryDirectory() as folder:
        tokens = tokenizer_flags(text, options.vocab_size, folder)
        results = {f"`{options.ours}`": [train(text, f"{options.ours} {tokens}", s) for s in seeds]}
        seconds = max(run.seconds for runs in results.values() for run in runs)
        for name in options.recipes:
            # Its steps alone get the time of our whole command, and it validates only at the end.
            flags = f"{RECIPES[name]} {tokens} --val_loss_every 0 --num_iterations"
            trial = train(text, f"{flags} {TRIAL_STEPS} --val_tokens 1", 0, options.release)
            flags += f" {math.ceil(seconds / trial.step_seconds)}"
            results[f"0.1: {name}"] = [train(text, flags, s, options.release) for s in seeds]
    kind = f"a BPE of {options.vocab_size} tokens" if options.vocab_size else "bytes"
    about = f"{text.stem}, {text.stat().st_size / 1e6:.3g} MB, as {kind}"
    print_heading(about, "Recipe", "Steps", "Seconds", "Loss of each seed")
    for name, runs in results.items():
        losses = ", ".join(f"{run.loss:.3f}" for run in runs)
        print_row(name, f"{runs[0].steps:,}", f"{max(run.seconds for run in runs):.1f}", losses)


if __name__ == "__main__":
    main()
