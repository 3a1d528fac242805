"""Activations under PyTorch's conventions. `inplace` is accepted, and the input never changes."""

from __future__ import annotations

from .. import ops
from ..core.tensor import Tensor, as_tensor
from ..ops.arguments import ArrayLike
from ..ops.network import activations

__all__ = [
    "elu", "hardtanh", "leaky_relu", "log_softmax", "logsigmoid", "mish", "relu", "relu6", "silu",
    "softmax", "softplus",
]  # fmt: skip


def relu(input: ArrayLike, inplace: bool = False) -> Tensor:
    """`max(input, 0)`."""
    return ops.relu(input)


def silu(input: ArrayLike, inplace: bool = False) -> Tensor:
    """`input * sigmoid(input)`."""
    return ops.silu(input)


def leaky_relu(input: ArrayLike, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """The input where it is positive, and elsewhere `negative_slope` times it."""
    return activations.leaky_relu(input, negative_slope=float(negative_slope))


def elu(input: ArrayLike, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """The input where it is positive, and elsewhere `alpha * (exp(input) - 1)`."""
    return activations.elu(input, alpha=float(alpha))


def hardtanh(
    input: ArrayLike, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False
) -> Tensor:
    """The input, clipped between two bounds. Its slope on them is 0."""
    if min_val > max_val:
        raise ValueError(f"min_val {min_val} is above max_val {max_val}")
    return activations.bounded_relu(input, low=float(min_val), high=float(max_val))


def relu6(input: ArrayLike, inplace: bool = False) -> Tensor:
    """The input, clipped between 0 and 6."""
    return hardtanh(input, 0, 6)


def softplus(input: ArrayLike, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """`log(1 + exp(beta * input)) / beta`, or the input where that product passes `threshold`."""
    x = as_tensor(input)
    return ops.where(x * beta > threshold, x, ops.softplus(x * beta) / beta)


def logsigmoid(input: ArrayLike) -> Tensor:
    """`log(sigmoid(input))`, without underflow."""
    return -ops.softplus(ops.negative(input))


def mish(input: ArrayLike, inplace: bool = False) -> Tensor:
    """`input * tanh(softplus(input))`."""
    return ops.multiply(input, ops.tanh(ops.softplus(input)))


def softmax(input: ArrayLike, dim: int = -1) -> Tensor:
    """`nts.softmax` along `dim`."""
    return ops.softmax(input, dim)


def log_softmax(input: ArrayLike, dim: int = -1) -> Tensor:
    """`nts.log_softmax` along `dim`."""
    return ops.log_softmax(input, dim)
