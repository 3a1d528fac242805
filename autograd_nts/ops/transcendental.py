"""Powers, exponentials and trigonometry, element by element."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.tensor import Tensor, as_tensor
from ..lowering.nodes import Builder, Node
from ..names.opcodes import OpCode as Op
from .arithmetic import chain, mended, promoted, square, where, without_root
from .declaring import ArrayLike, composite, elementwise, ufunc, universal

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


def scipy_types(operands: Sequence[Any], weak: Sequence[bool]) -> list[np.dtype]:
    """The dtypes of `scipy.special`, which takes integers as float64. But float16 stays."""
    return [np.result_type(dtype, 1.0) for dtype in promoted(operands, weak)]


def special(name: str, code: Op, doc: str, *slopes: Any, **traits: Any) -> Any:
    """Declare and publish a ufunc of `scipy.special`."""
    declared = elementwise(name, code, scipy_types, *slopes, doc=doc, **traits)
    return universal(declared, name, len(slopes))


def erf_slope(x: Tensor) -> Tensor:
    return exp(-square(x)) * (2 / math.sqrt(math.pi))


erf = special("erf", Op.MATH_ERF, "The error function.", erf_slope)


sech2: Any = elementwise(
    "sech2",
    Op.MATH_SECH2,
    np.exp,
    lambda x: -2 * tanh(x) * sech2(x),
    doc="The slope of tanh. Unlike 1 − tanh², it keeps its digits far from 0.",
)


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


def _base_slope(x: Tensor, y: Tensor) -> Tensor:
    overflowed = (x == math.inf) & (y > 0) & (y < 1)  # as in `log_slope`
    return chain(y, _power(x, y - 1)) * where(overflowed, math.nan, x.dtype.type(1))


# At 0 the chain rule's product lets a zero factor win: x⁰ has slope 0, and so has 0ʸ.
_power: Any = elementwise(
    "elementwise_pow",
    Op.MATH_POWER,
    np.power,
    _base_slope,
    lambda x, y: chain(_power(x, y), log(where((x == 0) & (y == 0), 1, x))),
    scalar=_general_power,
    squared=lambda x, y: _power(x, 2 * y),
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


def _raised(x: ArrayLike, y: ArrayLike) -> Tensor:
    """`x ** y`. An even power of a root or a norm has the derivatives it has without the root."""
    number = type(y) in (int, float)
    if not number or y not in (-1, 0, 0.5, 1, 2, 3, 4):
        result = _power(x, y)
    elif y == 0.5:
        return sqrt(as_tensor(x) * 1.0)
    else:
        result = _fixed_power(x, exponent=y)
    if (number and not _is_even(y)) or (smooth := without_root(x)) is None:
        return result
    # Halving a number ends at an odd one. Halving a tensor would never end.
    y, raised = (y, _raised) if number else (as_tensor(y), _power)
    return mended(result, (x == 0) & _is_even(y), raised(smooth, y / 2))


def _is_even(y: Any) -> Any:
    return (y > 0) & (y % 2 == 0)


power = universal(_raised, "power", 2)
