"""The keys of dion's train.py. A flag beats the YAML file, which beats the default."""

import argparse
import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import yaml

from .model import Config


class UsageError(Exception):
    """Ends the script with its message, and without a traceback."""


@dataclass
class Settings(Config):
    data_dir: str = "data/fineweb10B"
    random_tokens: bool = False  # in place of data_dir, for a benchmark
    init_scheme: str = "dion"
    seed: int = 0
    precision: str = ""  # bf16 on a GPU, and fp32 on a CPU
    float8_head: bool = False

    batch_size: int = 512
    device_batch_size: int = 64
    num_iterations: int = 5000
    warmup_ratio: float = 0.01
    warmdown_ratio: float = 0.2

    optimizer: str = "dion"
    scalar_opt: str = "lion"
    lr: float = 0.02
    embedding_lr_scale: float = 1
    head_lr_scale: float = 1
    mu: float = 0.95
    weight_decay: float = 0.01
    ortho_fraction: float = 0.25
    adjust_lr: str = "spectral_norm"
    mixed_precision: bool = False
    use_polar_express: bool = False
    use_gram_newton_schulz: bool = False
    verbose: bool = True

    dp_size: int = 0  # with all three 0, DDP
    fs_size: int = 0
    tp_size: int = 0
    replicate_mesh_grad_sync: bool = False
    fast_fsdp: bool = False
    no_compile: bool = False
    threads: int = 0

    log_every: int = 10
    val_loss_every: int = 125
    val_tokens: int = 10485760
    val_sample_tokens: int = 0
    checkpoint_dir: str = ""
    checkpoint_freq: int = 0
    debug: bool = False
    time_optimizer: bool = False
    no_wandb: bool = False
    wandb_project_name: str = ""
    wandb_job_name: str = ""

    # Without effect.
    qr_method: str = "rcqr"
    cqr_warmup: float = 0.05
    rcqr_oversample: float = 1.25
    no_triton: bool = False


TYPES: dict[str, Any] = {field.name: field.type for field in fields(Settings)}
SYNONYMS = {
    "dion3": "nordion2",
    "dion_reference": "dion",
    "dion_simple": "dion",
    "muon_reference": "muon",
}
COMMANDS_FLAGS = {"data_dir": ["--data"], "checkpoint_dir": ["--out"]}
CHOICES = {
    "optimizer": ("dion", "dion2", "nordion2", "muon", "normuon", "adamw", "lion"),
    "scalar_opt": ("lion", "adamw"),
    "adjust_lr": ("spectral_norm", "rms_norm", "none"),
    "qr_method": ("rcqr", "qr", "cqr"),
    "precision": (
        "fp32",
        "bf16",
        "float8_tensorwise",
        "float8_rowwise",
        "float8_rowwise_with_gw_hp",
        "mxfp8",
    ),
    "norm": ("rms", "layer"),
    "init_scheme": ("dion", "zero_output"),
}
POSITIVE = {
    *("model_dim", "n_layer", "n_head", "sequence_length", "batch_size", "device_batch_size"),
    *("num_iterations", "log_every", "val_tokens"),
}


def parse_value(key: str, text: object) -> Any:
    if key not in TYPES:
        raise UsageError(f"{key} is not a key of this script; --help lists them")
    if not isinstance(text, str):
        raise UsageError(f"{key} is {text}; it must be a single value")
    if TYPES[key] is bool:
        if text.lower() not in ("true", "false"):
            raise UsageError(f"{key} is {text}; it must be true or false")
        return text.lower() == "true"
    if TYPES[key] is str:
        value = SYNONYMS.get(text, text) if key == "optimizer" else text
        if value not in CHOICES.get(key, [value]):
            raise UsageError(f"{key} is {text}; it must be one of {', '.join(CHOICES[key])}")
        return value
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    least, is_whole = int(key in POSITIVE), TYPES[key] is int
    if not least <= number < math.inf or (is_whole and not number.is_integer()):
        kind = "a whole number" if is_whole else "a number"
        raise UsageError(f"{key} is {text}; it must be {kind}, at least {least}")
    return TYPES[key](number)


def read_file(path: Path) -> dict[str, Any]:
    """Values stay text until their key says what they are: YAML 1.1 takes 1e-3 for a word."""
    try:
        root = yaml.compose(path.read_bytes(), yaml.SafeLoader)
    except (OSError, yaml.YAMLError) as error:
        raise UsageError(f"cannot read {path}: {error}") from None
    if root is not None and not isinstance(root, yaml.MappingNode):
        raise UsageError(f"{path} must hold lines of the form key: value")
    values: dict[str, Any] = {}
    for key, node in root.value if root else ():
        try:
            if str(key.value) in values:
                raise UsageError(f"{key.value} is given twice")
            is_null = node.tag.endswith(":null")
            values[str(key.value)] = None if is_null else parse_value(str(key.value), node.value)
        except UsageError as error:
            raise UsageError(f"{path}, line {key.start_mark.line + 1}: {error}") from None
    return {key: value for key, value in values.items() if value is not None}


def read_flags(description: str | None, words: Sequence[str] | None) -> dict[str, Any]:
    parser = argparse.ArgumentParser(description=description, allow_abbrev=False)
    parser.add_argument("--config", type=Path, help="a YAML file with any of the keys below")
    for key, kind in TYPES.items():
        switch: dict[str, Any] = {"nargs": "?", "const": "true"} if kind is bool else {}
        parser.add_argument(
            *dict.fromkeys(
                (f"--{key}", f"--{key.replace('_', '-')}", *COMMANDS_FLAGS.get(key, ()))
            ),
            metavar="|".join(CHOICES.get(key, [kind.__name__.upper()])),
            help=f"default: {getattr(Settings, key)!r}",
            **switch,
        )
    return {key: text for key, text in vars(parser.parse_args(words)).items() if text is not None}


def read_settings(
    description: str | None, world_size: int, words: Sequence[str] | None = None
) -> Settings:
    """`words` stand for the command line."""
    texts = read_flags(description, words)
    values = read_file(texts.pop("config")) if "config" in texts else {}
    flags = {key: parse_value(key, text) for key, text in texts.items()}
    s = Settings(**values | flags)
    if s.debug:
        ranks = max(1, world_size // (s.tp_size or 1))
        trial: dict[str, Any] = {
            "device_batch_size": 1,
            "batch_size": 2 * ranks,
            "num_iterations": 20,
        }
        trial |= {"val_tokens": min(s.val_tokens, 2 * ranks * s.sequence_length), "no_wandb": True}
        s = Settings(**values | trial | flags)
    check(s, world_size)
    return s


def check(s: Settings, world_size: int) -> None:
    if s.model_dim % (2 * s.n_head):
        raise UsageError(f"model_dim is {s.model_dim}; it must be a multiple of twice n_head")
    if s.n_active_expert > s.n_expert or bool(s.n_expert) != bool(s.n_active_expert):
        raise UsageError("a mixture needs n_expert, and an n_active_expert from 1 to that")
    if s.n_expert and s.tp_size > 1:
        raise UsageError(f"tp_size is {s.tp_size}, but a mixture of experts needs 1")
    if s.precision.startswith(("float8", "mxfp8")) and s.tp_size > 1:
        raise UsageError(f"tp_size is {s.tp_size}, but float8 needs 1")
    for key in ("warmup_ratio", "warmdown_ratio", "mu", "ortho_fraction"):
        if getattr(s, key) > 1:
            raise UsageError(f"{key} is {getattr(s, key)}; it must be at most 1")
    if s.ortho_fraction == 0:
        raise UsageError("ortho_fraction is 0; it must be above that")
    sizes = s.dp_size, s.fs_size, s.tp_size
    if any(sizes) and math.prod(size or 1 for size in sizes) != world_size:
        raise UsageError(
            f"dp_size, fs_size and tp_size are {', '.join(str(size or 1) for size in sizes)}, "
            f"but their product must be the number of processes, {world_size}"
        )
    if s.tp_size > 1 and s.optimizer not in ("dion", "adamw", "lion"):
        raise UsageError(f"tp_size is {s.tp_size}, but {s.optimizer} needs 1; use dion")
    if s.tp_size > 1 and (s.n_head % s.tp_size or s.model_dim % (s.fs_size or 1)):
        raise UsageError("with tp_size above 1, it must divide n_head, and fs_size model_dim")
    if s.replicate_mesh_grad_sync and s.optimizer != "dion":
        raise UsageError(
            f"replicate_mesh_grad_sync is for dion, but the optimizer is {s.optimizer}; "
            "pass --replicate_mesh_grad_sync false"
        )
    if s.checkpoint_freq and not s.checkpoint_dir:
        raise UsageError("checkpoint_freq is set, but checkpoint_dir is not")
