"""The tokenizer that `orthic tokenize` leaves beside its shards."""

import json
from pathlib import Path
from typing import Any

from .settings import UsageError

FILES = (
    *("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"),
    "chat_template.jinja",
)


def tokenizer_files(folder: Path) -> list[Path]:
    found = [folder / name for name in FILES if (folder / name).is_file()]
    return found if folder / FILES[0] in found else []


def read(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.is_file() else {}


def tokenizer_size(folder: Path) -> int:
    """Its largest id plus one; 0 without a tokenizer."""
    if not tokenizer_files(folder):
        return 0
    try:
        tokenizer = read(folder / "tokenizer.json")
        ids = [*tokenizer["model"]["vocab"].values(), *read(folder / "added_tokens.json").values()]
        ids += [token["id"] for token in tokenizer.get("added_tokens") or ()]
        ids += read(folder / "tokenizer_config.json").get("added_tokens_decoder") or ()
        return max(map(int, ids)) + 1
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise UsageError(f"the tokenizer in {folder} is damaged, or no BPE: {error!r}") from None
