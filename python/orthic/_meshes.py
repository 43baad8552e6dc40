"""Pickles of version 0.1 name this module."""

from .optim._meshes import Meshes

__all__ = ["Meshes"]
