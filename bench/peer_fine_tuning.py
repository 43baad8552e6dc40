"""One side of fine_tuning.py: takes as many steps as each line of its input says."""

import ctypes
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from method import BUILD
from peer_training import peak_mib

LENGTH, BATCH, LR = 512, 4, 1e-4
STEP_EVENT = 2


class Event(ctypes.Structure):
    _fields_ = (
        ("kind", ctypes.c_int),
        ("message", ctypes.c_char_p),
        *((name, ctypes.c_int64) for name in ("step", "total_steps")),
        *((name, ctypes.c_double) for name in ("loss", "grad_norm", "lr", "tokens_per_second")),
    )


def turns() -> Iterator[None]:
    """Yields before each step, and answers each line with its steps' rate."""
    for line in sys.stdin:
        start = time.perf_counter()
        for _ in range(int(line)):
            yield
        rate = int(line) * LENGTH * BATCH / (time.perf_counter() - start)
        print(rate, peak_mib(), flush=True)


def serve_orthic(model: str, text: str) -> None:
    """The library behind `orthic train`, which waits for its turns in a callback."""
    library, steps = ctypes.CDLL(str(next(BUILD.glob("liborthic-train.*")))), turns()
    settings, error, folder = (
        ctypes.c_void_p(),
        ctypes.create_string_buffer(1024),
        tempfile.TemporaryDirectory(),
    )

    @ctypes.CFUNCTYPE(None, ctypes.POINTER(Event), ctypes.c_void_p)
    def on_event(event: Any, _: object) -> None:
        if event.contents.kind == STEP_EVENT:
            with suppress(StopIteration):
                return next(steps)
            folder.cleanup()
            os._exit(0)  # without a checkpoint

    library.orthic_settings_create(ctypes.byref(settings), None)
    keys = {"init": model, "data": text, "out": Path(folder.name) / "run", "lr": LR}
    keys |= {"sequence_length": LENGTH, "batch_size": BATCH, "num_iterations": 1000}
    keys |= {"log_every": 1, "val_loss_every": 0, "checkpoint_minutes": 0}
    for key, value in keys.items():
        library.orthic_settings_set(settings, key.encode(), str(value).encode(), None)
    callbacks = (ctypes.c_void_p * 4)(32, ctypes.cast(on_event, ctypes.c_void_p))
    library.orthic_train(settings, callbacks, error)
    sys.exit(error.raw[4:].split(b"\0")[0].decode())


def serve_transformers(folder: str, text: str, compiled: bool) -> None:
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    model.eval()  # no dropout
    ids = torch.tensor(
        AutoTokenizer.from_pretrained(folder)(Path(text).read_text()[:50000]).input_ids
    )
    forward = torch.compile(model) if compiled else model
    optimizer = torch.optim.AdamW(model.parameters(), LR, betas=(0.9, 0.95), fused=True)
    for _ in turns():
        starts = torch.randint(len(ids) - LENGTH, (BATCH, 1))
        batch = ids[starts + torch.arange(LENGTH)]
        loss = forward(input_ids=batch, labels=batch, use_cache=False).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        if not loss.item() < 10:
            sys.exit(f"the loss in transformers is {loss.item()}")


if __name__ == "__main__":
    if sys.argv[3] == "orthic":
        serve_orthic(*sys.argv[1:3])
    else:
        serve_transformers(sys.argv[1], sys.argv[2], sys.argv[3] == "compiled")
