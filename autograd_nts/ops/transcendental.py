"""Powers, exponentials and trigonometry, element by element."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..core.tensor import Tensor, as_tensor
from ..lowering.nodes import Builder, Node
from ..names.opcodes import OpCode as Op
from .arithmetic import absolute, chain, positive, square, where, without_root
from .declaring import ArrayLike, also, composite, elementwise, public, ufunc
from .primitives import surrogate

__all__ = ["cos", "erf", "exp", "log", "log1p", "power", "sin", "sqrt", "tanh"]


def _log_slope(builder: Builder, x: Node) -> Node:
    one = builder.full((), 1, x.dtype)
    return builder.map("div", one, builder.map("add", x, builder.map("sub", x, x)))


log_slope: Any = elementwise(
    "log_slope",
    Op.MATH_RECIPROCAL,
    np.exp,
    lambda x: -square(log_slope(x)),
    scalar=_log_slope,
    doc="1 / x, but NaN at ∞. A zero there would hide the overflow in `log(1 + exp(x))`.",
)
exp: Any = ufunc(np.exp, Op.MATH_EXP, lambda x: exp(x))
log = ufunc(np.log, Op.MATH_LOG, log_slope)
log1p = ufunc(np.log1p, Op.MATH_LOG1P, lambda x: log_slope(1 + x))
sqrt: Any = ufunc(
    np.sqrt, Op.MATH_SQRT, lambda x: 0.5 * log_slope(sqrt(x)), squared=lambda x: x * 1.0
)
sin: Any = ufunc(np.sin, Op.MATH_SIN, lambda x: cos(x))
cos = ufunc(np.cos, Op.MATH_COS, lambda x: -sin(x))
tanh: Any = ufunc(np.tanh, Op.MATH_TANH, lambda x: sech2(x))
erf = elementwise(
    "erf",
    Op.MATH_ERF,
    np.exp,
    lambda x: exp(-square(x)) * (2 / math.sqrt(math.pi)),
    doc="The error function.",
)
also(erf, "erf")


@composite(
    "sech2", Op.MATH_SECH2, rule=lambda x, dy: chain(dy, -2 * tanh(x) * sech2(x)), elementwise=True
)
def sech2(x: Tensor) -> Tensor:
    """The slope of tanh. Unlike 1 − tanh², it keeps its digits far from 0."""
    small = exp(-2 * absolute(x))
    return 4 * small / square(1 + small)


def _general_power(builder: Builder, x: Node, y: Node) -> Node:
    if x.dtype.kind == "f":
        return builder.map("pow", x, y)
    zero, one = (builder.full((), n, x.dtype) for n in (0, 1))
    lowest = builder.reduce("minimum", y, range(len(y.shape)))
    message = "an integer cannot be raised to the negative power {}: use a float"
    y = builder.check(y, builder.map("less", lowest, zero), lowest, ValueError, message)
    result = one
    for _ in range(8 * x.dtype.itemsize):
        odd = builder.cast(builder.map("and", y, one), bool)
        result = builder.map("select", odd, builder.map("mul", result, x), result)
        x, y = builder.map("mul", x, x), builder.map("right_shift", y, one)
    return result


# At 0 the chain rule's product lets a zero factor win: x⁰ has slope 0, and so has 0ʸ.
_power: Any = elementwise(
    "elementwise_pow",
    Op.MATH_POWER,
    np.power,
    lambda x, y: chain(y, _power(x, y - 1)),
    lambda x, y: chain(_power(x, y), log(x)),
    scalar=_general_power,
    keeps_weak=True,
)


def _fixed_power_rule(x: Tensor, dy: Tensor, exponent: float) -> Tensor | None:
    return chain(dy, exponent * _fixed_power(x, exponent=exponent - 1)) if exponent else None


@composite("pow", Op.MATH_POWER, rule=_fixed_power_rule, elementwise=True)
def _fixed_power(x: Tensor, exponent: float) -> Tensor:
    """`x` to a small whole or half power, by multiplying."""
    x = x * type(exponent)(1)  # for its dtype
    if exponent == 0.5:
        return sqrt(x)
    if exponent == -1 and x.spec.floating:
        return 1 / x
    if exponent not in (0, 1, 2, 3, 4):
        return _power(x, exponent)
    powers = [where(True, x.dtype.type(1), x), x, x * x]
    return powers[int(exponent)] if exponent < 3 else powers[2] * powers[int(exponent) - 2]


@public
def power(x: ArrayLike, y: ArrayLike, /) -> Tensor:
    """`x ** y`. An even power of a root or a norm has the derivatives it has without the root."""
    if type(y) not in (int, float) or y not in (-1, 0, 0.5, 1, 2, 3, 4):
        result = _power(x, y)
    elif y == 0.5:
        return sqrt(as_tensor(x) * 1.0)
    else:
        result = _fixed_power(x, exponent=y)
    even = isinstance(y, (int, float, np.number)) and y > 0 and y % 2 == 0
    if even and (smooth := without_root(x)) is not None:
        return surrogate(result, positive(smooth) if y == 2 else power(smooth, int(y) // 2))
    return result
