"""The folder `checkpoint`: the files of torch.distributed.checkpoint, and run.json."""

import json
import shutil
from contextlib import suppress
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import torch
from torch import distributed
from torch.distributed import checkpoint
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict

from .model import Config
from .settings import Settings, UsageError

FORMAT_VERSION = 1
# These alter the result, and so must stay as they were when a run resumes.
FIXED_KEYS = (
    *(field.name for field in fields(Config)),
    *("warmup_ratio", "warmdown_ratio", "optimizer", "scalar_opt", "lr", "embedding_lr_scale"),
    *("head_lr_scale", "mu", "weight_decay", "ortho_fraction", "adjust_lr", "use_polar_express"),
    *("use_gram_newton_schulz", "mixed_precision", "batch_size"),
)


def dion_layout(keys: dict[str, Any]) -> str:
    """It decides the shape of each Q."""
    is_sharded = keys["dp_size"] or keys["fs_size"] or keys["tp_size"]
    return "tensor parallelism" if keys["tp_size"] > 1 else "FSDP" if is_sharded else "DDP"


def check_same_run(folder: Path, before: dict[str, Any], now: dict[str, Any]) -> None:
    advice = "set that again, or choose another checkpoint_dir"
    for key in FIXED_KEYS:
        if before[key] != now[key]:
            raise UsageError(f"{key} is {now[key]}, but {folder} has {before[key]}; {advice}")
    shards = [keys["fs_size"] or 1 for keys in (before, now)]
    if now["optimizer"] in ("normuon", "dion2", "nordion2") and shards[0] != shards[1]:
        raise UsageError(f"fs_size is {shards[1]}, but {folder} has {shards[0]}; {advice}")
    if now["optimizer"] == "dion" and dion_layout(before) != dion_layout(now):
        raise UsageError(f"{folder} has Dion's state for {dion_layout(before)}; {advice}")


def stored_vocab_size(s: Settings) -> int:
    """That of the run in checkpoint_dir, or 0. Resuming names any fault of that run."""
    for name in ("checkpoint", "checkpoint.old") if s.checkpoint_dir else ():
        with suppress(OSError, ValueError, LookupError, TypeError):
            run = json.loads(Path(s.checkpoint_dir, name, "run.json").read_text())
            return int(run["settings"]["vocab_size"])
    return 0


class Checkpoints:
    def __init__(
        self, s: Settings, model: torch.nn.Module, optimizer: torch.optim.Optimizer, data: str
    ) -> None:
        """`data` is the fingerprint of the training shards."""
        self.data = data
        self.settings, self.model, self.optimizer = s, model, optimizer
        self.current, self.unfinished, self.previous = (
            Path(s.checkpoint_dir, f"checkpoint{suffix}") for suffix in ("", ".new", ".old")
        )

    def state(self) -> dict[str, Any]:
        weights, optimizer = get_state_dict(self.model, self.optimizer)
        return {"model": weights, "optimizer": optimizer}

    def save(self, step: int) -> None:
        """A whole checkpoint exists at every moment, in `current` or else in `previous`."""
        if hasattr(self.optimizer, "synchronize_for_checkpoint"):
            self.optimizer.synchronize_for_checkpoint()
        if distributed.get_rank() == 0:
            shutil.rmtree(self.unfinished, ignore_errors=True)
        distributed.barrier()
        checkpoint.save(self.state(), checkpoint_id=self.unfinished)
        if distributed.get_rank() == 0:
            run = {
                "version": FORMAT_VERSION,
                "step": step,
                "data": self.data,
                "settings": asdict(self.settings),
            }
            (self.unfinished / "run.json").write_text(json.dumps(run, indent=2))
            if self.current.exists():
                shutil.rmtree(self.previous, ignore_errors=True)
                self.current.rename(self.previous)
            self.unfinished.rename(self.current)
            shutil.rmtree(self.previous, ignore_errors=True)
        distributed.barrier()

    def resume(self) -> int:
        """Returns the number of updates done. Fails now if saving would fail later."""
        try:
            self.current.parent.mkdir(parents=True, exist_ok=True)
            folder = next((f for f in (self.current, self.previous) if f.exists()), None)
            if folder is None:
                return 0
            run = json.loads((folder / "run.json").read_text())
        except (OSError, ValueError) as error:
            raise UsageError(f"cannot use checkpoint_dir {self.current.parent}: {error}") from None
        if run["version"] > FORMAT_VERSION:
            raise UsageError(f"{folder} has format {run['version']}, which needs a newer Orthic")
        check_same_run(folder, run["settings"], asdict(self.settings))
        if run["data"] != self.data:
            raise UsageError(f"data_dir has other training shards than {folder} was made with")
        state = self.state()
        try:
            checkpoint.load(state, checkpoint_id=folder)
        except checkpoint.CheckpointException as error:
            cause, _ = next(iter(error.failures.values()))
            raise UsageError(f"{folder} is damaged: {cause!r}") from None
        set_state_dict(
            self.model,
            self.optimizer,
            model_state_dict=state["model"],
            optim_state_dict=state["optimizer"],
        )
        return int(run["step"])
