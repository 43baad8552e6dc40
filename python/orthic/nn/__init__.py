"""Modules that take the place of PyTorch's and fairchem's."""

from .mole import MOLE, MOLEDGL, MOLEGlobals, swap_mole
from .norms import LayerNorm, RMSNorm, swap_norms

__all__ = ["MOLE", "MOLEDGL", "LayerNorm", "MOLEGlobals", "RMSNorm", "swap_mole", "swap_norms"]
