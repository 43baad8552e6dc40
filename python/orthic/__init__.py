"""Orthic's C core: `train` and `load` for language models, and for PyTorch its optimizers,
schedules, norms, segment products and float8."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from . import _core

__version__ = _core.version()

__all__ = [
    "CudaGraphOptimizer",
    "Dion",
    "Dion2",
    "Dion3",
    "DionMixedPrecisionConfig",
    "DionParamConfig",
    "DionReference",
    "DionSimple",
    "InverseSquareRootWithWarmup",
    "Muon",
    "MuonReference",
    "NorDion2",
    "NorMuon",
    "PackedSegments",
    "build_scheduler",
    "float8",
    "layer_norm",
    "lm_head_lr_scale",
    "newton_schulz",
    "newton_schulz_triton",
    "nn",
    "ns_line_1",
    "ns_line_2",
    "optim",
    "param_groups",
    "polar_express",
    "polar_express_triton",
    "rms_norm",
    "segment_mm",
    "zeropower_via_newtonschulz5",
]

# Not in __all__, since `from orthic import *` must work where the trainer could not be built.
_OF_TRAINER = ("Event", "Metrics", "Model", "Scores", "load", "train")
_MODULES = ("optimizers", "orthogonalize", "schedulers", "grouping", "norms", "segments")

if TYPE_CHECKING:
    from . import float8, nn, optim
    from ._models import Event as Event
    from ._models import Metrics as Metrics
    from ._models import Model as Model
    from ._models import Scores as Scores
    from ._models import load as load
    from ._models import train as train
    from .grouping import param_groups
    from .norms import layer_norm, rms_norm
    from .optimizers import (
        CudaGraphOptimizer,
        Dion,
        Dion2,
        Dion3,
        DionMixedPrecisionConfig,
        DionParamConfig,
        DionReference,
        DionSimple,
        Muon,
        MuonReference,
        NorDion2,
        NorMuon,
        lm_head_lr_scale,
    )
    from .orthogonalize import (
        newton_schulz,
        newton_schulz_triton,
        ns_line_1,
        ns_line_2,
        polar_express,
        polar_express_triton,
        zeropower_via_newtonschulz5,
    )
    from .schedulers import InverseSquareRootWithWarmup, build_scheduler
    from .segments import PackedSegments, segment_mm
else:

    def __getattr__(name: str) -> Any:
        """Imports on first use, so that the command does not wait for PyTorch."""
        if name in ("float8", "nn", "optim"):
            return import_module(f".{name}", __name__)
        if name in _OF_TRAINER:
            return getattr(import_module("._models", __name__), name)
        for module in _MODULES if name in __all__ else ():
            if found := getattr(import_module(f".{module}", __name__), name, None):
                globals()[name] = found
                return found
        raise AttributeError(f"module 'orthic' has no attribute '{name}'")

    def __dir__() -> list[str]:
        return [*__all__, *_OF_TRAINER]
