"""Modules that take the place of PyTorch's."""

from .norms import LayerNorm, RMSNorm, swap_norms

__all__ = ["LayerNorm", "RMSNorm", "swap_norms"]
