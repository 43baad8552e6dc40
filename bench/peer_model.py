"""The peer's model, which is that of examples/train.py."""

import sys
from dataclasses import asdict
from pathlib import Path

import torch
from method import Shape


def random_model(shape: Shape) -> torch.nn.Module:
    sys.path.insert(0, str(Path(__file__).parent.parent / "examples"))
    from gpt.model import GPT, Config

    return GPT(Config(**{key: n for key, n in asdict(shape).items() if key != "batch_size"}))
