"""The C trainer from Python: `orthic.train` and `orthic.load`. Nothing here imports PyTorch."""

from importlib.util import find_spec

from .._command import MISSING

if not find_spec("orthic._trainer"):
    raise ImportError(MISSING.replace("the command", "the trainer"))

from .events import Event
from .model import Model, Scores, load
from .training import Metrics, train

__all__ = ["Event", "Metrics", "Model", "Scores", "load", "train"]
