"""Activations. None overflows, and each has the right limit and slope at ±∞."""

from __future__ import annotations

import math

import numpy as np

from ...core.tensor import Tensor
from ...names.opcodes import OpCode
from ..arguments import ArrayLike
from ..declaration import declare
from ..elementwise.arithmetic import absolute, chain, maximum, sign, square, where
from ..elementwise.exponentials import exp, floating, log1p, sigmoid, sigmoid_slope
from ..elementwise.hyperbolic import cosh, tanh
from ..elementwise.trigonometry import polynomial
from ..publishing import public
from ..shape.join import split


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


@declare("scaled_softplus", OpCode.FUNC_SOFTPLUS, elementwise=True)
def scaled_softplus(x: Tensor, beta: Tensor, threshold: Tensor) -> Tensor:
    return where(x * beta > threshold, x, softplus(x * beta) / beta)


@declare("glu", OpCode.FUNC_SIGMOID)
def gated(x: Tensor, axis: int) -> Tensor:
    values, gates = split(x, 2, axis)
    return values * sigmoid(gates)


def _normal_density(x: Tensor) -> Tensor:
    return exp(x * x * -0.5) * (2 * math.pi) ** -0.5


# Chebyshev fits of (x + c) exp(x²/2) Φ(−x) for x ≥ 0, in (x − c) / (x + c): c, and the polynomial.
_TAILS = {
    "float32": (3, [
        0.729083682, -0.509332168, 0.230018326, -0.0472581178, -0.0104685251, 0.00693562193,
        0.00103679337, -0.000936460017, -0.000224372861, 3.70406007e-05,
    ]),
    "float64": (5, [
        0.769193049750063, -0.6653825028900567, 0.49530561596997413, -0.3135331566712971,
        0.1650203661705007, -0.06911863870647982, 0.020795066797569855, -0.002993376769094473,
        -0.0007978693748911934, 0.000544899062695852, -5.937586616736071e-05,
        -4.9762853165030135e-05, 1.668170360977268e-05, 3.981182741532577e-06,
        -2.7703209441469523e-06, -3.374965203524632e-07, 4.3443907263764586e-07,
        4.375841598285575e-08, -6.667529339227571e-08, -1.0618274174239376e-08,
        7.630410417873182e-09, 2.224938767716443e-09,
    ]),
}  # fmt: skip


def _from_tail(x: Tensor) -> Tensor:
    """`1 + erf` would cancel on the left, and `erfc` takes one element at a time."""
    centre, coefficients = _TAILS[x.dtype.name]
    inverse = 1 / (absolute(x) + centre)
    tail = exp(x * x * -0.5) * (inverse * polynomial(1 - 2 * centre * inverse, coefficients))
    return where(x < 0, tail, where(x == 0, 0.5, 1 - tail))


_normal_cdf = declare("normal_cdf", OpCode.MATH_NDTR, slopes=[_normal_density], body=_from_tail)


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


def _softsign_slope(x: Tensor) -> Tensor:
    return square(1 / (1 + absolute(x)))


softsign = declare(
    "softsign",
    OpCode.FUNC_SIGMOID,
    slopes=[_softsign_slope],
    body=lambda x: where(absolute(x) == math.inf, sign(x), x / (1 + absolute(x))),
)


def _tanh_shrink(x: Tensor) -> Tensor:
    """Near 0 the difference cancels. The series is that of `x cosh(x) - sinh(x)`."""
    series = [2 * k / math.factorial(2 * k + 1) for k in range(1, 10)]
    return where(absolute(x) < 1, x**3 * polynomial(x * x, series) / cosh(x), x - tanh(x))


tanh_shrink = declare(
    "tanh_shrink", OpCode.MATH_TANH, slopes=[lambda x: square(tanh(x))], body=_tanh_shrink
)


@declare("hard_sigmoid", OpCode.FUNC_HARDTANH, elementwise=True)
def hard_sigmoid(x: Tensor) -> Tensor:
    return bounded_relu(floating(x) + 3, low=0.0, high=6.0) / 6


@declare("hard_swish", OpCode.FUNC_HARDTANH, elementwise=True)
def hard_swish(x: Tensor) -> Tensor:
    return chain(x, hard_sigmoid(x))
