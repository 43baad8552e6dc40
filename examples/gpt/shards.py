"""Token shards in llm.c's format, as a numbered sequence of windows."""

import hashlib
import re
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import torch

from .model import IGNORED_TARGET
from .settings import UsageError

HEADER_BYTES = 1024
# By magic number and version: the tokens' type, and the usual vocabulary.
KINDS = {(20240520, 1): ("<u2", 50304), (20240801, 7): ("<u4", 128256)}


def map_shard(path: Path) -> tuple[Any, int]:
    """Its tokens, and the vocabulary that its kind has."""
    size = path.stat().st_size
    magic, version, count = np.fromfile(path, "<i4", 3).tolist() if size >= 12 else (0, 0, 0)
    if (magic, version) not in KINDS:
        raise UsageError(f"{path} does not start like a token shard")
    dtype, vocab_size = KINDS[magic, version]
    needed = HEADER_BYTES + count * np.dtype(dtype).itemsize
    if size != needed:
        raise UsageError(f"{path} has {size} bytes, but its {count} tokens need {needed}")
    return np.memmap(path, np.uint8, "r")[HEADER_BYTES:].view(dtype), vocab_size


def find_shards(folder: Path, words: str) -> list[Path]:
    """Those with one of `words` in their name."""
    pattern = rf"(?<![A-Za-z])({words})(?![A-Za-z])"
    found = sorted(folder.glob("*.bin"))
    return [path for path in found if re.search(pattern, path.stem) and path.name[0] != "."]


def open_shards(folder: Path, length: int, vocab_size: int) -> tuple["Windows", "Windows"]:
    """For training, and held out: the validation shards, or else the last tenth."""
    held_out_paths = find_shards(folder, "val|valid|validation")
    paths = [path for path in find_shards(folder, "train") if path not in held_out_paths]
    if not paths:
        raise UsageError(f"data_dir {folder} has no token shards *_train_*.bin")
    shards, usual_sizes = zip(*map(map_shard, paths), strict=True)
    vocab_size = vocab_size or max(usual_sizes)
    if held_out_paths:
        held_out = [map_shard(path)[0] for path in held_out_paths]
        return Windows(paths, shards, length, vocab_size), Windows(
            held_out_paths, held_out, length, vocab_size
        )
    starts = [0, *accumulate(map(len, shards))]
    cuts = [max(0, starts[-1] * 9 // 10 - start) for start in starts]
    training = [shard[:cut] for shard, cut in zip(shards, cuts, strict=False)]
    held_out = [shard[cut:] for shard, cut in zip(shards, cuts, strict=False)]
    return Windows(paths, training, length, vocab_size), Windows(
        paths, held_out, length, vocab_size
    )


class Windows:
    """The windows of some shards, in order. No window spans two files."""

    def __init__(
        self, paths: list[Path], shards: Sequence[Any], length: int, vocab_size: int
    ) -> None:
        self.paths, self.shards, self.length, self.vocab_size = paths, shards, length, vocab_size
        self.starts = [0, *accumulate(max(len(s) - 1, 0) // length for s in self.shards)]
        if len(self) == 0:
            raise UsageError(f"{self.paths[0]} has too few tokens for sequence_length {length}")

    def __len__(self) -> int:
        return self.starts[-1]

    def fingerprint(self) -> str:
        """Of each shard's length and its first tokens."""
        samples = (f"{len(shard)} ".encode() + shard[:4096].tobytes() for shard in self.shards)
        return hashlib.sha256(b"".join(samples)).hexdigest()

    def tokens(self, number: int) -> torch.Tensor:
        """Returns length + 1 tokens. After the last window comes the first again."""
        file = bisect_right(self.starts, number % len(self)) - 1
        start = (number % len(self) - self.starts[file]) * self.length
        tokens = torch.from_numpy(self.shards[file][start : start + self.length + 1].astype("i8"))
        if tokens.max() >= self.vocab_size:
            raise UsageError(
                f"{self.paths[file]} has the token {tokens.max()}, "
                f"but vocab_size is {self.vocab_size}"
            )
        return tokens

    def batch(self, numbers: range, rows: int) -> tuple[torch.Tensor, torch.Tensor]:
        """Inputs and targets, [rows, length]. Rows beyond the numbers count for nothing."""
        tokens = torch.full((rows, self.length + 1), IGNORED_TARGET)
        for row, number in enumerate(numbers):
            tokens[row] = self.tokens(number)
        return tokens[:, :-1].clamp(min=0), tokens[:, 1:].contiguous()


class RandomWindows(Windows):
    """The same uniform tokens in every run, for timing."""

    def __init__(self, length: int, vocab_size: int) -> None:
        self.length, self.vocab_size = length, vocab_size or KINDS[20240520, 1][1]
        self.shards = (np.random.default_rng(0).integers(self.vocab_size, size=256 * length + 1),)
        self.starts = [0, 256]
