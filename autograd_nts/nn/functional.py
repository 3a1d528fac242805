"""The layers as functions, with the names and arguments of `torch.nn.functional`."""
# ruff: noqa: F401, F403

from typing import TYPE_CHECKING as _TYPE_CHECKING

from ..ops import gelu, one_hot, scaled_dot_product_attention, sigmoid, tanh
from ..ops.network import binary_cross_entropy, binary_cross_entropy_with_logits
from .activations import *
from .attention import multi_head_attention_forward
from .convolution import *
from .ctc import *
from .distances import *
from .dropout import *
from .embedding import *
from .linear import bilinear, grouped_mm, linear
from .losses import *
from .normalisation import *
from .padding import pad
from .pooling import *
from .vision import *

if not _TYPE_CHECKING:  # mypy cannot follow a computed list, and sees every name without one
    __all__ = [name for name in globals() if name[0] != "_"]
