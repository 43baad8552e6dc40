"""Orthic's C core: `train` and `load` for language models, and for PyTorch its optimizers,
schedules, norms, segment products and float8."""

import sys
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

__version__: str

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
_SUBPACKAGES = ("float8", "nn", "optim")


def _has_pytorch() -> bool:
    return bool(sys.modules.get("torch") or find_spec("torch"))


class _MissingPyTorch:
    """A finder that says what to install, however one of the PyTorch modules is imported."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        package, _, module = name.partition(".")
        if package == __name__ and module in _MODULES + _SUBPACKAGES and not _has_pytorch():
            raise ModuleNotFoundError(
                f"{name} needs PyTorch, which is not installed; run: pip install 'torch>=2.5'",
                name="torch",
            )


if not _has_pytorch():
    sys.meta_path.insert(0, _MissingPyTorch())

if TYPE_CHECKING:
    from . import float8, nn
    from . import optim as optim  # not in __all__, where it would hide `from torch import optim`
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
        """Imports on first use, so that the trainer needs neither PyTorch nor its OpenMP."""
        if name == "__version__":
            return import_module("importlib.metadata").version(__name__)
        if name in _SUBPACKAGES:
            return import_module(f".{name}", __name__)
        if name in _OF_TRAINER:
            return getattr(import_module("._models", __name__), name)
        for module in _MODULES if name in __all__ else ():
            if found := getattr(import_module(f".{module}", __name__), name, None):
                globals()[name] = found
                return found
        raise AttributeError(f"module 'orthic' has no attribute '{name}'")

    def __dir__() -> list[str]:
        """Without PyTorch its names are left out, since help() fetches every name."""
        return [*([*__all__, "optim"] if _has_pytorch() else ()), *_OF_TRAINER]
