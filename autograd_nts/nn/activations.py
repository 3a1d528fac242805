"""Activations under PyTorch's conventions. `inplace` is accepted, and the input never changes."""

from __future__ import annotations

from numpy.typing import DTypeLike

from .. import ops
from ..core.tensor import Tensor, as_tensor
from ..ops.arguments import ArrayLike
from ..ops.network import activations
from .layer import Layer, like, parameter, per_channel

__all__ = [
    "ELU", "GELU", "Hardtanh", "LeakyReLU", "LogSigmoid", "LogSoftmax", "Mish", "PReLU", "ReLU",
    "ReLU6", "SiLU", "Sigmoid", "Softmax", "Softplus", "Tanh",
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
    """The input, held between two bounds. Its slope on them is 0."""
    if min_val > max_val:
        raise ValueError(f"min_val {min_val} is above max_val {max_val}")
    return activations.bounded_relu(input, low=float(min_val), high=float(max_val))


def relu6(input: ArrayLike, inplace: bool = False) -> Tensor:
    """The input, held between 0 and 6."""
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


class ReLU(Layer):
    """`max(input, 0)`."""

    def __init__(self, inplace: bool = False) -> None:
        pass

    def forward(self, input: ArrayLike) -> Tensor:
        return ops.relu(input)


class SiLU(Layer):
    """`input * sigmoid(input)`."""

    __init__ = ReLU.__init__

    def forward(self, input: ArrayLike) -> Tensor:
        return ops.silu(input)


class ReLU6(Layer):
    """The input, held between 0 and 6."""

    __init__ = ReLU.__init__

    def forward(self, input: ArrayLike) -> Tensor:
        return relu6(input)


class Mish(Layer):
    """`input * tanh(softplus(input))`."""

    __init__ = ReLU.__init__

    def forward(self, input: ArrayLike) -> Tensor:
        return mish(input)


class Tanh(Layer):
    """The hyperbolic tangent."""

    def forward(self, input: ArrayLike) -> Tensor:
        return ops.tanh(input)


class Sigmoid(Layer):
    """`1 / (1 + exp(-input))`."""

    def forward(self, input: ArrayLike) -> Tensor:
        return ops.sigmoid(input)


class LogSigmoid(Layer):
    """`log(sigmoid(input))`."""

    def forward(self, input: ArrayLike) -> Tensor:
        return logsigmoid(input)


class GELU(Layer):
    """`nts.gelu`."""

    def __init__(self, approximate: str = "none") -> None:
        self.approximate = approximate

    def forward(self, input: ArrayLike) -> Tensor:
        return ops.gelu(input, self.approximate)


class LeakyReLU(Layer):
    """The input where it is positive, and elsewhere `negative_slope` times it."""

    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        self.negative_slope = negative_slope

    def forward(self, input: ArrayLike) -> Tensor:
        return leaky_relu(input, self.negative_slope)


class PReLU(Layer):
    """`LeakyReLU` with a trained slope: one in all, or one for each channel, along axis 1."""

    def __init__(
        self,
        num_parameters: int = 1,
        init: float = 0.25,
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.num_parameters = num_parameters
        self.weight = parameter((num_parameters,), device, dtype, init)

    def forward(self, input: ArrayLike) -> Tensor:
        x = like(input, self.weight)
        slope = per_channel(x, self.weight)[0] if self.num_parameters > 1 else self.weight[0]
        return ops.where(x > 0, x, x * slope)


class ELU(Layer):
    """The input where it is positive, and elsewhere `alpha * (exp(input) - 1)`."""

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        self.alpha = alpha

    def forward(self, input: ArrayLike) -> Tensor:
        return elu(input, self.alpha)


class Hardtanh(Layer):
    """The input, held between two bounds."""

    def __init__(self, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> None:
        self.min_val, self.max_val = min_val, max_val

    def forward(self, input: ArrayLike) -> Tensor:
        return hardtanh(input, self.min_val, self.max_val)


class Softplus(Layer):
    """`log(1 + exp(beta * input)) / beta`."""

    def __init__(self, beta: float = 1.0, threshold: float = 20.0) -> None:
        self.beta, self.threshold = beta, threshold

    def forward(self, input: ArrayLike) -> Tensor:
        return softplus(input, self.beta, self.threshold)


class Softmax(Layer):
    """`nts.softmax` along `dim`."""

    def __init__(self, dim: int = -1) -> None:
        self.dim = dim

    def forward(self, input: ArrayLike) -> Tensor:
        return softmax(input, self.dim)


class LogSoftmax(Layer):
    """`nts.log_softmax` along `dim`."""

    __init__ = Softmax.__init__
    dim: int

    def forward(self, input: ArrayLike) -> Tensor:
        return log_softmax(input, self.dim)
