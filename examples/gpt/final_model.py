"""The trained model as a folder that `orthic sample` reads, with the shards' tokenizer."""

import json
from itertools import count
from pathlib import Path

import torch
from safetensors.torch import save
from torch.distributed.checkpoint.state_dict import StateDictOptions, get_model_state_dict

from .settings import Settings, UsageError

MODEL_KEYS = (
    *("norm", "vocab_size", "model_dim", "n_layer", "n_head", "sequence_length"),
    *("ffn_dim", "n_expert", "n_active_expert"),
)


def write_beside(path: Path, content: bytes) -> str:
    """A different file of that name is kept under another, which this returns."""
    if path.is_file() and path.read_bytes() == content:
        return ""
    partial, kept = path.with_name(f".{path.name}.partial"), ""
    partial.write_bytes(content)
    if path.exists():
        names = (f"kept-{number}-{path.name}" for number in count(1))
        kept = next(name for name in names if not path.with_name(name).exists())
        path.rename(path.with_name(kept))
    partial.rename(path)
    return kept


def write_final_model(s: Settings, model: torch.nn.Module, tokenizer: list[Path]) -> list[str]:
    """All ranks call it, and the first writes. Returns the new names of files in the way."""
    options = StateDictOptions(full_state_dict=True, cpu_offload=True)
    weights = get_model_state_dict(model, options=options)
    if torch.distributed.get_rank() != 0:
        return []
    config = {"format": "orthic-model", "format_version": 1, "arch": "dion"}
    config |= {key: getattr(s, key) for key in MODEL_KEYS}
    config["tokens"] = "tokenizer" if tokenizer else "ids"
    try:
        files = {path.name: path.read_bytes() for path in tokenizer}
        files["model.safetensors"] = save({name: w.contiguous() for name, w in weights.items()})
        files["config.json"] = json.dumps(config, indent=2).encode()
        kept = [write_beside(Path(s.checkpoint_dir, name), files[name]) for name in files]
    except OSError as error:
        raise UsageError(f"cannot write the model; the same command tries again: {error}") from None
    return [name for name in kept if name]
