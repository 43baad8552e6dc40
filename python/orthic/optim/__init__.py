"""Replacements for the classes of torch.optim. The private modules serve `orthic.optimizers` too."""

from ._muon import Muon

__all__ = ["Muon"]
