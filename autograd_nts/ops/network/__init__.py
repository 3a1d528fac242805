"""The functions of neural networks. `nts.nn.functional` has more, under PyTorch's conventions."""

from ..elementwise.exponentials import floating as floating
from ..elementwise.exponentials import sigmoid
from .activations import gelu, relu, silu, softplus
from .attention import scaled_dot_product_attention
from .dropout import dropout
from .embedding import embedding, one_hot
from .losses import (
    binary_cross_entropy,
    binary_cross_entropy_with_logits,
    cross_entropy,
    huber_loss,
    l1_loss,
    mse_loss,
)
from .losses import reduce_loss as reduce_loss
from .normalisation import layer_norm, log_softmax, rms_norm, softmax

__all__ = [
    "binary_cross_entropy", "binary_cross_entropy_with_logits", "cross_entropy", "dropout",
    "embedding", "gelu", "huber_loss", "l1_loss", "layer_norm", "log_softmax", "mse_loss",
    "one_hot", "relu", "rms_norm", "scaled_dot_product_attention", "sigmoid", "silu", "softmax",
    "softplus",
]  # fmt: skip
