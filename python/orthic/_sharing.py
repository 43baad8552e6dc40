"""Pickles of version 0.1 name this module."""

from .optim._sharing import DionParamConfig

__all__ = ["DionParamConfig"]
