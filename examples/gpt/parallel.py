"""The processes of a run, and how they share the model."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import distributed, nn
from torch.distributed.device_mesh import init_device_mesh

from .model import GPT
from .settings import Settings


def world_size() -> int:
    return int(os.environ.get("WORLD_SIZE", 1))


def local_world_size() -> int:
    return int(os.environ.get("LOCAL_WORLD_SIZE", 1))


def choose_threads(given: int) -> int:
    """torchrun sets OMP_NUM_THREADS to 1, which would leave most cores idle."""
    if given or local_world_size() == 1 or os.environ.get("OMP_NUM_THREADS") != "1":
        return given or int(torch.get_num_threads())
    affinity = getattr(os, "sched_getaffinity", None)
    return max(1, (len(affinity(0)) if affinity else os.cpu_count() or 1) // local_world_size())


def split_tensors(model: GPT, mesh: Any) -> None:
    from torch.distributed.tensor import Replicate, parallel

    by_outputs, by_inputs = parallel.ColwiseParallel, parallel.RowwiseParallel
    plan = {
        "transformer.wte": by_inputs(input_layouts=Replicate()),
        "lm_head": by_outputs(output_layouts=Replicate()),
    }
    for name in ("attn.c_q", "attn.c_k", "attn.c_v", "mlp.c_fc", "attn.c_proj", "mlp.c_proj"):
        plan[f"transformer.h.*.{name}"] = by_inputs() if "proj" in name else by_outputs()
    parallel.parallelize_module(model, mesh, plan)


class Processes:
    """A mesh of replicas (dp), shards (fs) and tensor-parallel parts (tp). DDP has only dp."""

    def __init__(self, s: Settings) -> None:
        self.settings, self.is_sharded = s, any((s.dp_size, s.fs_size, s.tp_size))
        self.device = torch.device("cpu")
        if torch.cuda.is_available():
            self.device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
            torch.cuda.set_device(self.device)
        torch.set_num_threads(choose_threads(s.threads))
        alone = {"store": distributed.HashStore(), "rank": 0, "world_size": 1}
        if not distributed.is_initialized():
            distributed.init_process_group(
                "nccl" if self.on_gpu else "gloo", **{} if "RANK" in os.environ else alone
            )
        fs, tp = s.fs_size or 1, s.tp_size or 1
        self.mesh = init_device_mesh(
            self.device.type, (world_size() // fs // tp, fs, tp), mesh_dim_names=("dp", "fs", "tp")
        )
        self.is_first = distributed.get_rank() == 0
        # Ranks that differ only in tp read the same data.
        self.reader, self.readers = distributed.get_rank() // tp, world_size() // tp

    @property
    def on_gpu(self) -> bool:
        return bool(self.device.type == "cuda")

    @property
    def uses_bfloat16(self) -> bool:
        """On a GPU, also around the float8 layers."""
        return self.settings.precision == "bf16" or (
            self.on_gpu and self.settings.precision != "fp32"
        )

    def share(self, model: GPT) -> nn.Module:
        """Returns the module to call. The optimizer takes `model`'s own parameters."""
        s = self.settings
        model.to(self.device)
        if s.tp_size > 1:
            split_tensors(model, self.mesh["tp"])
        for block in model.transformer.h if self.on_gpu and not s.no_compile else ():
            block.compile()
        if self.is_sharded:
            self.shard(model)
        elif world_size() > 1 and not s.replicate_mesh_grad_sync:
            return nn.parallel.DistributedDataParallel(model, broadcast_buffers=False)
        return model

    def shard(self, model: GPT) -> None:
        from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
        from torch.distributed.tensor import Shard

        s = self.settings
        keys = {
            "mesh": self.mesh["fs"] if s.replicate_mesh_grad_sync else self.mesh["dp", "fs"],
            "reshard_after_forward": not s.fast_fsdp,
        }
        if s.tp_size > 1:
            keys["shard_placement_fn"] = lambda weight: Shard(1 - weight.placements[0].dim)
        if self.on_gpu and self.uses_bfloat16:
            keys["mp_policy"] = MixedPrecisionPolicy(
                torch.bfloat16, torch.float32, cast_forward_inputs=False
            )
        for module in (*model.transformer.h, model):
            fully_shard(module, **keys)

    @contextmanager
    def micro_batch(self, model: nn.Module, is_last: bool) -> Iterator[None]:
        """Wraps forward and backward. If it can, it reduces gradients only in the last one."""
        if self.is_sharded:
            model.set_requires_gradient_sync(is_last or not self.settings.fast_fsdp)
            model.set_reshard_after_backward(is_last or not self.settings.fast_fsdp)
        if isinstance(model, nn.parallel.DistributedDataParallel) and not is_last:
            with model.no_sync():
                yield
        else:
            yield

    def reshard(self, model: nn.Module) -> None:
        """After forward passes alone, FSDP may still hold whole weights."""
        for module in model.modules() if self.is_sharded else ():
            if hasattr(module, "reshard"):
                module.reshard()

    def mean(self, value: torch.Tensor) -> float:
        total = value.clone()
        distributed.all_reduce(total)
        return float(total) / world_size()

    def maximum(self, value: torch.Tensor) -> float:
        largest = value.clone()
        distributed.all_reduce(largest, distributed.ReduceOp.MAX)
        return float(largest)

    def wait_for_device(self) -> None:
        if self.on_gpu:
            torch.cuda.synchronize()
