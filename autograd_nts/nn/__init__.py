"""Layers, with PyTorch's names, arguments, `state_dict` keys and weight shapes."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from . import functional, init, utils
from .attention import MultiheadAttention
from .containers import ModuleDict, ModuleList, ParameterDict, ParameterList, Sequential
from .convolution import Conv1d, Conv2d, Conv3d, ConvTranspose1d, ConvTranspose2d, ConvTranspose3d
from .dropout import AlphaDropout, Dropout, Dropout1d, Dropout2d, Dropout3d, FeatureAlphaDropout
from .embedding import Embedding, EmbeddingBag
from .function_layers import *
from .heads import AdaptiveLogSoftmaxWithLoss, LinearCrossEntropyLoss
from .linear import Bilinear, Flatten, Identity, Linear, PReLU, Unflatten
from .module import Buffer, Module, Parameter
from .normalisation import (
    BatchNorm1d,
    BatchNorm2d,
    BatchNorm3d,
    GroupNorm,
    InstanceNorm1d,
    InstanceNorm2d,
    InstanceNorm3d,
    LayerNorm,
    RMSNorm,
)
from .padding import *
from .recurrent import GRU, LSTM, RNN, GRUCell, LSTMCell, RNNBase, RNNCell, RNNCellBase
from .stateless import functional_call
from .transformer import *

if not _TYPE_CHECKING:  # mypy cannot follow a computed list, and sees every name without one
    __all__ = [name for name in globals() if name[0].isupper()]
    __all__ += ["functional", "functional_call", "init", "utils"]
