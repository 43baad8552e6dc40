"""Generation against llama.cpp: tokens a second, and the distance from float32.

llama.cpp's files come from `orthic export`, so their losses are also the check of that.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import orthic as package
from method import (
    BUILD,
    orthic,
    orthic_info,
    print_columns,
    print_heading,
    print_row,
    summarize,
    summarize_ratio,
    take_turns,
)
from peer_llama_cpp import LlamaCpp
from tokenizers import Tokenizer

QUALITY_TOKENS = 512
QUALITY_TEXTS = 2  # of each kind
PRECISIONS = "int8", "int16", "fp32"


@dataclass(frozen=True)
class Job:
    name: str
    streams: int
    prompt_tokens: int
    new_tokens: int

    @property
    def counted(self) -> int:
        return self.streams * (self.new_tokens if self.new_tokens > 1 else self.prompt_tokens)


JOBS = Job("One stream", 1, 8, 128), Job("A prompt", 1, 512, 1), Job("32 streams", 32, 8, 64)


def prompts_from(text: str, tokenizer: Tokenizer, length: int) -> Iterator[tuple[str, list[int]]]:
    """Each starts with another token than the last 500, so that no cache can help."""
    ids = tokenizer.encode(text).ids
    starts: list[int] = []
    for at in range(0, len(ids) - length, 7):
        tokens = ids[at : at + length]
        prompt = tokenizer.decode(tokens)
        if tokens[0] not in starts[-500:] and tokenizer.encode(prompt).ids == tokens:
            starts.append(tokens[0])
            yield prompt, tokens


def our_rate(model: package.Model, job: Job, prompts: Iterator[tuple[str, list[int]]]) -> float:
    texts = [next(prompts)[0] for _ in range(job.streams)]
    start = time.perf_counter()
    answers = model.generate(texts, text_field="text", tokens=job.new_tokens, ignore_eos=True)
    seconds = time.perf_counter() - start
    assert len(answers) == job.streams and all(answers)
    return job.counted / seconds


def peer_rate(peer: LlamaCpp, job: Job, prompts: Iterator[tuple[str, list[int]]]) -> float:
    tokens = [next(prompts)[1] for _ in range(job.streams)]
    start = time.perf_counter()
    answers = peer.generate(tokens, job.new_tokens)
    seconds = time.perf_counter() - start
    assert np.shape(answers) == (job.streams, job.new_tokens)
    time.sleep(0.05)  # lets its threads stop spinning
    return job.counted / seconds


def measure_speed(model: Path, files: dict[str, Path], text: str, tokenizer: Tokenizer) -> None:
    threads = int(orthic_info()["threads"])
    ours = {
        name: package.Model(model, precision=name, verbose=False)  # type: ignore[arg-type]
        for name in PRECISIONS
    }
    print_heading(
        f"llama-cpp-python {version('llama-cpp-python')}",
        *("Tokens a second", "llama.cpp's `q8_0`", "Its `f16`", "`int8`", "Ratio to its best"),
        *(f"`{name}`" for name in PRECISIONS[1:]),
    )
    for job in JOBS:
        prompts = prompts_from(text, tokenizer, job.prompt_tokens)
        contenders = []
        for kind in ("q8_0", "f16"):  # each with or without flash attention, whichever is faster
            both = [LlamaCpp(files[kind], threads, job.streams, flash) for flash in (False, True)]
            trial = replace(job, new_tokens=-(-job.new_tokens // 4))
            rates = take_turns([partial(peer_rate, peer, trial, prompts) for peer in both], 3)
            faster = both[int(max(rates[1].rounds) > max(rates[0].rounds))]
            contenders.append(partial(peer_rate, faster, job, prompts))
        contenders += [partial(our_rate, own, job, prompts) for own in ours.values()]
        q8_0, f16, int8, *others = take_turns(contenders, rounds=5)
        best = max(q8_0, f16, key=lambda figure: figure.median)
        rates_shown = [f"{figure:.0f}" for figure in (q8_0, f16, int8)]
        print_row(job.name, *rates_shown, f"{int8 / best:.2f}", *(f"{f:.0f}" for f in others))
        summarize_ratio(f"{job.name}, against llama.cpp", int8 / best)


def our_logits(model: Path, precision: str, tokens: list[int]) -> Any:
    ids = np.array(tokens, np.int32).tobytes()
    done = subprocess.run([BUILD / "logits", model, precision], input=ids, stdout=subprocess.PIPE)
    return np.frombuffer(done.stdout, np.float32).reshape(len(tokens), -1)


def log_softmax(logits: Any) -> Any:
    shifted = logits - logits.max(1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(1, keepdims=True, dtype=np.float64))


def measure_quality(
    model: Path, files: dict[str, Path], texts: list[str], tokenizer: Tokenizer
) -> None:
    threads = int(orthic_info()["threads"])
    peers = {kind: LlamaCpp(path, threads, 1, False) for kind, path in files.items()}
    sources = {f"Orthic's `{name}`": partial(our_logits, model, name) for name in PRECISIONS[::-1]}
    sources |= {f"llama.cpp's `{kind}`": partial(peer.logits) for kind, peer in peers.items()}
    figures: dict[str, list[tuple[float, float, float]]] = {name: [] for name in sources}
    for text in texts:
        ids = tokenizer.encode(text).ids
        if peers["f16"].owner.tokenize(text.encode(), special=True) != ids:
            sys.exit("llama.cpp gives other token ids")
        for part in range(QUALITY_TEXTS):
            tokens, exact = ids[len(ids) // QUALITY_TEXTS * part :][:QUALITY_TOKENS], None
            for name, logits_of in sources.items():
                own = log_softmax(logits_of(tokens))
                exact = own if exact is None else exact
                loss = -own[np.arange(len(tokens) - 1), tokens[1:]].mean()
                kl = (np.exp(exact) * (exact - own)).sum(1).mean()
                figures[name].append((loss, kl, (own.argmax(1) == exact.argmax(1)).mean()))
    print_columns("Weights", "Loss", "KL from float32", "The same likeliest token")
    for name, rows in figures.items():
        loss, kl, same = np.mean(rows, 0)
        print_row(name, f"{loss:.4f}", f"{kl:.5f}", f"{same:.1%}")
        if "int8" in name or "q8_0" in name:
            summarize(f"The same likeliest token as in float32, with {name}", f"{same:.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "text", "gsm8k"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--only", choices=("speed", "quality"))
    options = parser.parse_args()
    tokenizer = Tokenizer.from_file(str(options.model / "tokenizer.json"))
    text = options.text.read_text()
    turns = "<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\n{answer}<|im_end|>\n"
    problems = (options.gsm8k / "test.jsonl").read_text().splitlines()
    chats = "".join(turns.format(**json.loads(line)) for line in problems)
    with tempfile.TemporaryDirectory() as folder:
        files = {kind: Path(folder, f"{kind}.gguf") for kind in ("f16", "bf16", "q8_0", "q4_0")}
        for kind, path in files.items():
            orthic("export", options.model, "--out", path, "--type", kind)
        if options.only != "quality":
            measure_speed(options.model, files, text, tokenizer)
        if options.only != "speed":
            measure_quality(options.model, files, [text, chats], tokenizer)


if __name__ == "__main__":
    main()
