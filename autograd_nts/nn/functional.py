"""The layers as functions, with the names and arguments of `torch.nn.functional`."""

from __future__ import annotations

from .. import ops
from ..core.tensor import Tensor, as_tensor
from ..linalg import vector_norm
from ..ops import (
    binary_cross_entropy,
    binary_cross_entropy_with_logits,
    embedding,
    gelu,
    huber_loss,
    l1_loss,
    mse_loss,
    one_hot,
    scaled_dot_product_attention,
    sigmoid,
    tanh,
)
from ..ops.arguments import ArrayLike
from .activations import (
    elu,
    hardtanh,
    leaky_relu,
    log_softmax,
    logsigmoid,
    mish,
    relu,
    relu6,
    silu,
    softmax,
    softplus,
)
from .convolution import conv1d, conv2d, pad
from .linear import dropout, dropout2d, linear
from .losses import cross_entropy, kl_div, nll_loss, smooth_l1_loss
from .normalisation import batch_norm, group_norm, layer_norm, rms_norm
from .pooling import (
    adaptive_avg_pool1d,
    adaptive_avg_pool2d,
    avg_pool1d,
    avg_pool2d,
    max_pool1d,
    max_pool2d,
)

__all__ = [
    "adaptive_avg_pool1d", "adaptive_avg_pool2d", "avg_pool1d", "avg_pool2d", "batch_norm",
    "binary_cross_entropy", "binary_cross_entropy_with_logits", "conv1d", "conv2d",
    "cosine_similarity", "cross_entropy", "dropout", "dropout2d", "elu", "embedding", "gelu",
    "group_norm", "hardtanh", "huber_loss", "kl_div", "l1_loss", "layer_norm", "leaky_relu",
    "linear", "log_softmax", "logsigmoid", "max_pool1d", "max_pool2d", "mish", "mse_loss",
    "nll_loss", "normalize", "one_hot", "pad", "relu", "relu6", "rms_norm",
    "scaled_dot_product_attention", "sigmoid", "silu", "smooth_l1_loss", "softmax", "softplus",
    "tanh",
]  # fmt: skip


def normalize(input: ArrayLike, p: float = 2.0, dim: int = 1, eps: float = 1e-12) -> Tensor:
    """The input over its `p`-norm along `dim`, or over `eps` if that is larger."""
    x = as_tensor(input)
    return x / ops.maximum(vector_norm(x, axis=dim, keepdims=True, ord=p), eps)


def cosine_similarity(x1: ArrayLike, x2: ArrayLike, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """The cosine of the angle between the vectors along `dim`."""
    x, y = (normalize(each, 2, dim, eps) for each in ops.broadcast_arrays(x1, x2))
    return ops.sum(x * y, dim)
