"""What a process uses of its device, and what the device has."""

import os
import resource
import sys
import time
from pathlib import Path

import torch

from .parallel import Processes, local_world_size
from .settings import Settings


def peak_bytes(processes: Processes) -> int:
    if processes.on_gpu:
        return int(torch.cuda.max_memory_reserved())
    unit = 1 if sys.platform == "darwin" else 1024
    return unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def total_bytes(processes: Processes) -> int:
    if processes.on_gpu:
        return int(torch.cuda.get_device_properties(processes.device).total_memory)
    installed, cgroup = (
        os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"),
        Path("/sys/fs/cgroup/memory.max"),
    )
    limit = cgroup.read_text().strip() if cgroup.exists() else "max"
    return min(installed, int(limit)) if limit.isdigit() else installed


def matrix_elements(s: Settings, experts: int) -> int:
    """Of the head and the blocks, with so many of their experts."""
    hidden = max(1, experts) * (s.ffn_dim or 4 * s.model_dim)
    return (s.n_layer * (4 * s.model_dim + s.n_expert + 2 * hidden) + s.vocab_size) * s.model_dim


def flops_per_token(s: Settings) -> int:
    attention = 12 * s.n_layer * s.model_dim * s.sequence_length
    return 6 * matrix_elements(s, s.n_active_expert) + attention


def fitting_batch_size(s: Settings, processes: Processes) -> int:
    """Configurations made for GPUs ask for more at once than a CPU's processes have room for."""
    if processes.on_gpu:
        return s.device_batch_size
    weights_and_state = 4 * 6 * (matrix_elements(s, s.n_expert) + s.vocab_size * s.model_dim)
    per_layer = 16 * s.model_dim + 3 * max(1, s.n_active_expert) * (s.ffn_dim or 4 * s.model_dim)
    per_sequence = 4 * s.sequence_length * (s.n_layer * per_layer + 4 * s.vocab_size)
    room = 0.8 * total_bytes(processes) / local_world_size() - weights_and_state
    fitting = max(1, min(s.device_batch_size, int(room / per_sequence)))
    return -int(processes.maximum(torch.tensor(-fitting)))  # the least of all machines


def matmul_rate(processes: Processes) -> float:
    """The FLOP/s of a large product, which stand for the device's peak."""
    size, dtype = (8192, torch.bfloat16) if processes.on_gpu else (768, torch.float32)
    x, seconds = torch.randn(size, size, device=processes.device, dtype=dtype), []
    for _ in range(4):
        start = time.perf_counter()
        torch.mm(x, x)
        processes.wait_for_device()
        seconds.append(time.perf_counter() - start)
    return 2 * size**3 / min(seconds)
