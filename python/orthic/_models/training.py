"""`orthic.train`."""

import json
import os
import warnings
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TypedDict

from .. import _trainer
from .events import Callback, Display
from .rows import Data, PathName, path_of


class Metrics(TypedDict):
    """The last of each figure, and all lines of the run's metrics.jsonl."""

    out: str
    step: int
    loss: float | None
    val_loss: float | None
    history: list[dict[str, Any]]


def _text_of(value: object) -> bytes:
    if isinstance(value, list | tuple):
        return b",".join(map(_text_of, value))
    return os.fsencode(value if isinstance(value, os.PathLike) else str(value))


def _read_metrics(out: str) -> Metrics:
    path = Path(out, "metrics.jsonl")
    lines = path.read_text().splitlines() if path.exists() else []
    history = [json.loads(line) for line in lines if line.strip()]
    last = {key: value for line in history for key, value in line.items()}
    return Metrics(
        out=out,
        step=last.get("step", 0),
        loss=last.get("loss"),
        val_loss=last.get("val_loss"),
        history=history,
    )


def _warn_of_unread_columns(path: bytes) -> None:
    """Rows with `text` are documents, which is rarely meant if they have a label too."""
    with Path(os.fsdecode(path)).open() as file:
        row = json.loads(file.readline() or "{}")
    if "text" in row and len(row) > 1:
        warnings.warn(
            f"only 'text' of the columns {list(row)} is learned; set prompt_field and "
            "completion_field to learn answers, or text_field to confirm this",
            stacklevel=3,
        )


def train(
    *,
    data: Data | None = None,
    val_data: Data | None = None,
    config: PathName | None = None,
    callback: Callback | None = None,
    verbose: bool = True,
    **keys: object,
) -> Metrics:
    """Runs `orthic train` with these keys, or resumes the run in `out`. `from_` is `from`.

    The data is a path, a list of dicts or a `datasets.Dataset`. `callback` gets each `Event`.
    After a KeyboardInterrupt, or an exception in the callback, the run is saved and that is raised.
    """
    with ExitStack() as stack:
        texts = {key.rstrip("_"): _text_of(v) for key, v in keys.items() if v is not None}
        for name, rows in (("data", data), ("val_data", val_data)):
            if rows is not None:
                texts[name] = stack.enter_context(path_of(name, rows))
        names_fields = config or texts.keys() & {"text_field", "prompt_field"}
        if not names_fields and data is not None and not isinstance(data, str | os.PathLike):
            _warn_of_unread_columns(texts["data"])
        out = _trainer.train(
            None if config is None else os.fsencode(config),
            tuple(word for key, text in texts.items() for word in (key.encode(), text)),
            stack.enter_context(Display(callback, verbose)),
        )
    return _read_metrics(out)
