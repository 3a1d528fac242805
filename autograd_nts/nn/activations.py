"""Activations under PyTorch's conventions. `inplace` is accepted, and the input never changes."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any

from numpy.typing import DTypeLike

from .. import ops, random
from ..core.tensor import Tensor, as_tensor
from ..ops.arguments import ArrayLike, axis_of
from ..ops.network import activations
from ..ops.primitives import surrogate
from ..ops.wrapping import renamed
from .layer import locating, per_channel, real_only

__all__ = [
    "celu", "celu_", "elu", "elu_", "glu", "gumbel_softmax", "hardshrink", "hardsigmoid",
    "hardswish", "hardtanh", "hardtanh_", "leaky_relu", "leaky_relu_", "log_softmax", "logsigmoid",
    "mish", "prelu", "relu", "relu6", "relu_", "rrelu", "rrelu_", "selu", "selu_", "silu",
    "softmax", "softmin", "softplus", "softshrink", "softsign", "tanhshrink", "threshold",
    "threshold_",
]  # fmt: skip

SELU_ALPHA, SELU_SCALE = 1.6732632423543772, 1.0507009873554805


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


@real_only
def celu(input: ArrayLike, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """The input where it is positive, and elsewhere `alpha * (exp(input / alpha) - 1)`."""
    if alpha == 0:
        raise ValueError("alpha must not be 0")
    x = as_tensor(input)
    return ops.where(x > 0, x, alpha * ops.expm1(ops.where(x > 0, 0, x) / alpha))


def selu(input: ArrayLike, inplace: bool = False) -> Tensor:
    """The multiple of `elu` that keeps a mean of 0 and a variance of 1."""
    return elu(input, SELU_ALPHA) * SELU_SCALE


@locating
def prelu(input: ArrayLike, weight: ArrayLike) -> Tensor:
    """`leaky_relu` with one slope in all, or one for each channel."""
    x, slopes = as_tensor(input), as_tensor(weight)
    slope = slopes.reshape(()) if slopes.size == 1 else per_channel(x, slopes)[0]
    return ops.where(x > 0, x, x * slope)


@locating
def rrelu(
    input: ArrayLike,
    lower: float = 1 / 8,
    upper: float = 1 / 3,
    training: bool = False,
    inplace: bool = False,
) -> Tensor:
    """`leaky_relu` with slopes drawn between two bounds, or outside training with their mean."""
    if lower > upper:
        raise ValueError(f"lower {lower} is above upper {upper}")
    if not training:
        return leaky_relu(input, (lower + upper) / 2)
    x = as_tensor(input) * 1.0
    return ops.where(x > 0, x, x * random.uniform(lower, upper, x.shape).astype(x.dtype))


@real_only
def threshold(input: ArrayLike, threshold: float, value: float, inplace: bool = False) -> Tensor:
    """The input where it is above `threshold`, and elsewhere `value`."""
    return ops.where((x := as_tensor(input)) <= threshold, value, x)


@locating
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


def hardsigmoid(input: ArrayLike, inplace: bool = False) -> Tensor:
    """`relu6(input + 3) / 6`."""
    return activations.hard_sigmoid(input)


def hardswish(input: ArrayLike, inplace: bool = False) -> Tensor:
    """`input * hardsigmoid(input)`."""
    return activations.hard_swish(input)


def hardshrink(input: ArrayLike, lambd: float = 0.5) -> Tensor:
    """The input, with 0 where it is within `lambd` of 0."""
    return ops.where(abs(x := as_tensor(input)) <= lambd, 0, x)


@real_only
def softshrink(input: ArrayLike, lambd: float = 0.5) -> Tensor:
    """The input, moved towards 0 by at most `lambd`."""
    if lambd < 0:
        raise ValueError(f"lambd must be 0 or more, not {lambd}")
    return (x := as_tensor(input)) - x.clip(-lambd, lambd)


def tanhshrink(input: ArrayLike) -> Tensor:
    """`input - tanh(input)`."""
    return (x := as_tensor(input)) - ops.tanh(x)


def softsign(input: ArrayLike) -> Tensor:
    """`input / (1 + abs(input))`."""
    return (x := as_tensor(input)) / (1 + abs(x))


@locating
def glu(input: ArrayLike, dim: int = -1) -> Tensor:
    """The first half along `dim`, times the sigmoid of the second."""
    return activations.gated(input, axis=dim)


def softplus(input: ArrayLike, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """`log(1 + exp(beta * input)) / beta`, or the input where that product passes `threshold`."""
    return activations.scaled_softplus(input, beta, threshold)


def logsigmoid(input: ArrayLike) -> Tensor:
    """`log(sigmoid(input))`, without underflow."""
    return -ops.softplus(ops.negative(input))


def mish(input: ArrayLike, inplace: bool = False) -> Tensor:
    """`input * tanh(softplus(input))`."""
    return ops.multiply(input, ops.tanh(ops.softplus(input)))


def softmax(input: ArrayLike, dim: int = -1, *, dtype: DTypeLike | None = None) -> Tensor:
    """`nts.softmax` along `dim`, after a cast to `dtype`."""
    return ops.softmax(input if dtype is None else ops.astype(input, dtype), dim)


def softmin(input: ArrayLike, dim: int = -1, *, dtype: DTypeLike | None = None) -> Tensor:
    """`softmax(-input)`."""
    return softmax(ops.negative(input), dim, dtype=dtype)


def log_softmax(input: ArrayLike, dim: int = -1, *, dtype: DTypeLike | None = None) -> Tensor:
    """`nts.log_softmax` along `dim`, after a cast to `dtype`."""
    return ops.log_softmax(input if dtype is None else ops.astype(input, dtype), dim)


@locating
def gumbel_softmax(logits: ArrayLike, tau: Any = 1, hard: bool = False, *, dim: int = -1) -> Tensor:
    """A soft draw of a class. With `hard` it is one-hot, and has the soft one's derivatives."""
    x = as_tensor(logits) * 1.0
    soft = softmax((x + random.gumbel(size=x.shape).astype(x.dtype)) / tau, dim)
    if not hard:
        return soft
    chosen = ops.one_hot(soft.argmax(dim), x.shape[axis_of(dim, x.ndim)], soft.dtype)
    return surrogate(ops.moveaxis(chosen, -1, dim), soft)


def _in_place(function: Any) -> Callable[..., Tensor]:
    @wraps(function)
    def change(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        return ops.copyto(input, function(input, *args, **kwargs))

    return renamed(change, f"{function.__name__}_", f"`{function.__name__}`, written to its input.")


celu_, elu_, hardtanh_, leaky_relu_ = map(_in_place, (celu, elu, hardtanh, leaky_relu))
relu_, rrelu_, selu_, threshold_ = map(_in_place, (relu, rrelu, selu, threshold))
