"""The layers as functions, with the names and arguments of `torch.nn.functional`."""
# ruff: noqa: F401, F403

from typing import TYPE_CHECKING as _TYPE_CHECKING

from ..ops import embedding, gelu, one_hot, scaled_dot_product_attention, sigmoid, tanh
from ..ops.network import binary_cross_entropy, binary_cross_entropy_with_logits
from ..ops.network.losses import huber_loss, l1_loss, mse_loss
from .activations import *
from .convolution import conv1d, conv2d, pad
from .linear import dropout, dropout2d, linear
from .losses import *
from .normalisation import *
from .pooling import *

if not _TYPE_CHECKING:  # mypy cannot follow a computed list, and sees every name without one
    __all__ = [name for name in globals() if name[0] != "_"]
