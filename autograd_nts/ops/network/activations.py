"""Activations. None overflows, and each has the right limit and slope at ±∞."""

from __future__ import annotations

import math

import numpy as np

from ...core.tensor import Tensor
from ...names.opcodes import OpCode
from ..arguments import ArrayLike
from ..declaration import declare
from ..elementwise.arithmetic import absolute, chain, maximum, where
from ..elementwise.exponentials import exp, floating, log1p, sigmoid, sigmoid_slope
from ..elementwise.special import erf
from ..publishing import public


@declare("relu", OpCode.FUNC_RECTIFY, rule=lambda x, dy: where(x <= 0, 0, dy), elementwise=True)
def relu(x: Tensor) -> Tensor:
    """`max(x, 0)`. Its slope at 0 is 0."""
    return maximum(x, 0)


@declare("softplus", OpCode.FUNC_SOFTPLUS, rule=lambda x, dy: dy * sigmoid(x), elementwise=True)
def softplus(x: Tensor) -> Tensor:
    """`log(1 + exp(x))`, without overflow."""
    x = floating(x)
    return maximum(x, 0) + log1p(exp(-absolute(x)))


@declare(
    "silu",
    OpCode.FUNC_SILU,
    rule=lambda x, dy: dy * (sigmoid(x) + chain(x, sigmoid_slope(x))),
    elementwise=True,
)
def silu(x: Tensor) -> Tensor:
    """`x * sigmoid(x)`."""
    return chain(x, sigmoid(x))


for _activation in (relu, sigmoid, softplus, silu):
    public(_activation)


def _normal_density(x: Tensor) -> Tensor:
    return exp(x * x * -0.5) * (2 * math.pi) ** -0.5


@declare(
    "normal_cdf",
    OpCode.MATH_NDTR,
    rule=lambda x, dy: dy * _normal_density(x),
    elementwise=True,
)
def _normal_cdf(x: Tensor) -> Tensor:
    return 0.5 + 0.5 * erf(x * 0.5**0.5)


def _cubic(x: Tensor, times: int = 1) -> Tensor:
    """(1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel. With `times` 3: x · d(2u)/dx."""
    scale = math.sqrt(8 / math.pi)
    return x * (scale + scale * 0.044715 * times * (x * x))


def _gelu_rule(x: Tensor, dy: Tensor, approximate: str) -> Tensor:
    if approximate == "none":
        return dy * (_normal_cdf(x) + chain(x, _normal_density(x)))
    return dy * (sigmoid(_cubic(x)) + chain(_cubic(x, 3), sigmoid_slope(_cubic(x))))


@declare("gelu", OpCode.FUNC_GELU, rule=_gelu_rule, elementwise=True)
def _gelu(x: Tensor, approximate: str) -> Tensor:
    if approximate not in ("none", "tanh"):
        raise ValueError(f"approximate must be 'none' or 'tanh', not {approximate!r}")
    x = floating(x)
    return chain(x, _normal_cdf(x) if approximate == "none" else sigmoid(_cubic(x)))


@public
def gelu(x: ArrayLike, approximate: str = "none") -> Tensor:
    """`x` times the normal distribution function, or with "tanh" GPT-2's approximation of it."""
    return _gelu(x, approximate=str(approximate).lower())


@declare("leaky_relu", OpCode.FUNC_LEAKYRELU, elementwise=True)
def leaky_relu(x: Tensor, negative_slope: float) -> Tensor:
    return where(x > 0, x, x * negative_slope)


@declare(
    "elu",
    OpCode.FUNC_ELU,
    rule=lambda x, dy, alpha: dy * where(x > 0, 1, alpha * exp(x)),
    elementwise=True,
)
def elu(x: Tensor, alpha: float) -> Tensor:
    x = floating(x)
    return where(x > 0, x, alpha * np.expm1(x))


@declare(
    "bounded_relu",
    OpCode.FUNC_HARDTANH,
    rule=lambda x, dy, low, high: where((x <= low) | (x >= high), 0, dy),
    elementwise=True,
)
def bounded_relu(x: Tensor, low: float, high: float) -> Tensor:
    """`x`, held between two bounds. As for `relu`, and unlike `clip`, the slope on them is 0."""
    return where(x < low, low, where(x > high, high, x))


@declare("hard_sigmoid", OpCode.FUNC_HARDTANH, elementwise=True)
def hard_sigmoid(x: Tensor) -> Tensor:
    return bounded_relu(floating(x) + 3, low=0.0, high=6.0) / 6


@declare("hard_swish", OpCode.FUNC_HARDTANH, elementwise=True)
def hard_swish(x: Tensor) -> Tensor:
    return chain(x, hard_sigmoid(x))
