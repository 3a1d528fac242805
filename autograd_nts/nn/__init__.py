"""Layers, with PyTorch's names, arguments, `state_dict` keys and weight shapes."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from . import functional, init, utils
from .attention import MultiheadAttention
from .containers import ModuleDict, ModuleList, ParameterDict, ParameterList, Sequential
from .convolution import Conv1d, Conv2d
from .function_layers import *
from .linear import Dropout, Dropout2d, Embedding, Flatten, Identity, Linear, PReLU, Unflatten
from .module import Module, Parameter
from .normalisation import BatchNorm1d, BatchNorm2d, GroupNorm, LayerNorm, RMSNorm
from .recurrent import GRU, LSTM, RNN, GRUCell, LSTMCell, RNNCell
from .stateless import functional_call
from .transformer import *

if not _TYPE_CHECKING:  # mypy cannot follow a computed list, and sees every name without one
    __all__ = [name for name in globals() if name[0].isupper()]
    __all__ += ["functional", "functional_call", "init", "utils"]
