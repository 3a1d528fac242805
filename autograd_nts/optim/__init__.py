"""Optimisers, with PyTorch's names, arguments and `state_dict`."""

from .first_order import SGD, Adam, AdamW, RMSprop
from .optimizer import Optimizer

__all__ = ["SGD", "Adam", "AdamW", "Optimizer", "RMSprop"]
