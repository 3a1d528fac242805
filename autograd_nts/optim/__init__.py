"""Optimisers, with PyTorch's names, arguments and `state_dict`."""

from . import lr_scheduler, swa_utils
from .first_order import SGD, Adam, AdamW, RMSprop
from .lbfgs import LBFGS
from .matrices import Adafactor, Muon
from .optimizer import Optimizer
from .variants import ASGD, Adadelta, Adagrad, Adamax, NAdam, RAdam, Rprop, SparseAdam

__all__ = [
    "ASGD", "LBFGS", "SGD", "Adadelta", "Adafactor", "Adagrad", "Adam", "AdamW", "Adamax", "Muon",
    "NAdam", "Optimizer", "RAdam", "RMSprop", "Rprop", "SparseAdam", "lr_scheduler", "swa_utils",
]  # fmt: skip
