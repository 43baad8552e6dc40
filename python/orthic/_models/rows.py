"""Rows from Python, as the JSON that the library reads."""

import json
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

Row: TypeAlias = Mapping[str, Any]
PathName: TypeAlias = str | os.PathLike[str]
Data: TypeAlias = PathName | Iterable[Row]


def _plain(value: Any) -> Any:
    """A value that JSON cannot hold, like an image, becomes {}, which is refused as text."""
    if isinstance(value, Mapping):
        return dict(value)
    for method in ("tolist", "isoformat"):
        if hasattr(value, method):
            return getattr(value, method)()
    return {}


def json_of(row: str | Row) -> bytes:
    return json.dumps(row, default=_plain).encode()


def each_row(name: str, rows: Iterable[str | Row], takes_texts: bool) -> Iterator[bytes]:
    """Refuses a DataFrame or a dict: iterating gives its keys, which would pass for prompts."""
    if isinstance(rows, Mapping) or hasattr(rows, "columns"):
        raise TypeError(
            f"{name} is a {type(rows).__name__}; pass a list of rows, such as one split of a "
            "DatasetDict or a DataFrame's to_dict('records')"
        )
    for number, row in enumerate(rows, 1):
        if not isinstance(row, Mapping) and not (takes_texts and isinstance(row, str)):
            kinds = "a string or a dict" if takes_texts else "a dict"
            raise TypeError(f"row {number} of {name} is a {type(row).__name__}, and not {kinds}")
        if isinstance(row, Mapping) and row.keys() == {"role", "content"}:
            raise TypeError(
                f"row {number} of {name} is one message; use chat, or {{'messages': [...]}}"
            )
        yield json_of(row)


@contextmanager
def path_of(name: str, data: Data) -> Iterator[bytes]:
    """Rows go through a temporary file of JSON Lines, so a line's number is its row's."""
    if isinstance(data, str | os.PathLike):
        yield os.fsencode(data)
        return
    with tempfile.TemporaryDirectory(prefix="orthic-") as folder:
        path = Path(folder) / f"{name}.jsonl"
        with path.open("wb") as file:
            file.writelines(row + b"\n" for row in each_row(name, data, takes_texts=False))
        yield os.fsencode(path)
