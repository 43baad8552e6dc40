"""Weights that share memory are updated one after the other, as in PyTorch."""

from collections.abc import Sequence
from itertools import pairwise

import torch

from .._native import extent_of


def _range_of(weight: torch.Tensor) -> tuple[int, int]:
    start = weight.data_ptr()  # 0 on the meta device
    return start, start + extent_of(weight) if start else 0


def passes_of(weights: Sequence[torch.Tensor]) -> list[int]:
    """For each weight, a number above those of the earlier weights that it overlaps."""
    ranges, passes = list(map(_range_of, weights)), [0] * len(weights)
    ordered = sorted(each for each in ranges if each[0] < each[1])
    if any(later[0] < earlier[1] for earlier, later in pairwise(ordered)):
        for i, (start, end) in enumerate(ranges):
            met = (j for j in range(i) if max(start, ranges[j][0]) < min(end, ranges[j][1]))
            passes[i] = max((passes[j] + 1 for j in met), default=0)
    return passes
