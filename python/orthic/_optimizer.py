"""Pickles of version 0.1 name this module."""

from .optim._optimizer import Setup

__all__ = ["Setup"]
