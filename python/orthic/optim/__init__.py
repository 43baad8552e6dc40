"""Replacements for torch.optim's classes. The private modules serve `orthic.optimizers` too."""

from ._muon import Muon

__all__ = ["Muon"]
