"""Optimisers, with PyTorch's names, arguments and `state_dict`."""

from . import lr_scheduler
from .first_order import SGD, Adam, AdamW, RMSprop
from .lbfgs import LBFGS
from .optimizer import Optimizer

__all__ = ["LBFGS", "SGD", "Adam", "AdamW", "Optimizer", "RMSprop", "lr_scheduler"]
