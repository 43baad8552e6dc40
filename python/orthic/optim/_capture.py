"""Support for a step inside a CUDA graph, whose capture freezes every value on the host."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

_replays: dict[torch.device, torch.Tensor] = {}


def is_capturing() -> bool:
    return bool(torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing())


def check_capture(groups: Sequence[Mapping[str, Any]], state: Mapping[torch.Tensor, Any]) -> None:
    for group in groups if is_capturing() else ():
        rate = group["lr"]
        if rate.is_cpu if isinstance(rate, torch.Tensor) else "initial_lr" in group:
            raise ValueError(
                "a CUDA graph would freeze this lr, which a scheduler may change; pass "
                'lr=torch.tensor(..., device="cuda"), or use orthic.CudaGraphOptimizer'
            )
        if any(w.grad is not None and not state.get(w) for w in group["params"]):
            raise ValueError("a CUDA graph would reset the state; take one step before capturing")


def next_replay(device: torch.device) -> torch.Tensor | int:
    """0, or in a graph a number that grows with each replay."""
    if not is_capturing():
        if device.type == "cuda" and device not in _replays:
            _replays[device] = torch.zeros((), dtype=torch.int64, device=device)
        return 0
    if device not in _replays:
        raise ValueError("16-bit weights need one step before a CUDA graph captures the next")
    return _replays[device].add_(1)
