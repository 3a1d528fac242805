"""Powers and roots."""

from __future__ import annotations

import math
from functools import reduce
from operator import and_
from typing import Any

import numpy as np

from ...core.tensor import Tensor, as_tensor, as_value
from ...ir.nodes import Builder, Node
from ...names.opcodes import OpCode as Op
from ..arguments import ArrayLike
from ..declaration import declare
from ..publishing import public
from .arithmetic import chain, mended, square, where, without_root
from .exponentials import log, log_slope

__all__ = ["cbrt", "float_power", "pow", "power", "reciprocal", "sqrt"]

MOST_FACTORS = 16  # of a power that is computed by multiplying


_sqrt: Any = declare(
    "sqrt",
    Op.MATH_SQRT,
    like=np.sqrt,
    slopes=[lambda x: 0.5 * log_slope(_sqrt(x))],
    squared=lambda x: x * 1.0,
)


def _norm_slope_rule(x: Tensor, exact: Tensor, dy: Tensor) -> Tensor:
    return dy * (-0.5 * _norm_slope(x, exact) / x)  # at the kink this is NaN: no more is known


@declare("norm_slope", Op.MATH_RECIPROCAL, rule=_norm_slope_rule, elementwise=True)
def _norm_slope(x: Tensor, exact: Tensor) -> Tensor:
    return where((x == 0) & exact, 0, 0.5 * log_slope(_sqrt(x)))


@declare(
    "root_of_squares",
    Op.MATH_SQRT,
    rule=lambda x, *rest: rest[-1] * _norm_slope(x, rest[0] if rest[1:] else True),
    squared=lambda x, *_: x * 1.0,
    elementwise=True,
)
def root_of_squares(x: Tensor, *exact: Tensor) -> Tensor:
    """The root of a sum of squares, whose slope at 0 is 0. It is none if `exact` is false."""
    return _sqrt(x)


def _root(x: ArrayLike) -> Tensor:
    """The square root. That of a sum of squares is a norm, whose slope at 0 is 0."""
    weights = as_value(x).squares if isinstance(x, Tensor) and x.spec.floating else None
    if weights is None:
        return _sqrt(x)
    # A weight of 0 could hide a square that is not, unless the weight is a constant.
    tests = [(Tensor(w) > 0 if w.mask else Tensor(w) >= 0).all() for w in weights]
    return root_of_squares(x, *[reduce(and_, tests)] if tests else [])


sqrt = public(_root, "sqrt", operands=1)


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


def _base_slope(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    overflowed = (x == math.inf) & (y > 0) & (y < 1)  # as in `log_slope`
    lower = _power(where((x == 0) & (y == 0), 1, x), y - 1)
    return y, lower * where(overflowed, math.nan, x.dtype.type(1))


# x⁰ has slope 0 at 0, and so has 0ʸ.
_power: Any = declare(
    "elementwise_pow",
    Op.MATH_POWER,
    like=np.power,
    slopes=[_base_slope, lambda x, y: chain(_power(x, y), log(where((x == 0) & (y == 0), 1, x)))],
    lower=_general_power,
    squared=lambda x, y: _power(x, 2 * y),
    keeps_weak=True,
)


def _fixed_power_rule(x: Tensor, dy: Tensor, exponent: float) -> Tensor | None:
    return dy * (exponent * _fixed_power(x, exponent=exponent - 1)) if exponent else None


@declare("pow", Op.MATH_POWER, rule=_fixed_power_rule, elementwise=True)
def _fixed_power(x: Tensor, exponent: float) -> Tensor:
    """`x` to a small whole or half power, by multiplying."""
    x = x * type(exponent)(1)  # for its dtype
    if exponent == 0.5:
        return sqrt(x)
    if exponent == -1 and x.spec.floating:
        return 1 / x
    if exponent in (0, 1, 2, 3, 4):
        return _multiplied(x, int(exponent))
    if x.dtype.kind != "f":
        return _power(x, exponent)
    base = x if x.dtype == float else x.astype(float)  # so a float32 is rounded once
    whole, half = divmod(abs(exponent), 1)
    if half:
        base = where((base == -math.inf) | (base == 0), abs(base), base)  # as in C
    # Neither factor leaves the range of floats unless the result does.
    low, high = _multiplied(base, int(whole) // 2), _multiplied(base, (int(whole) + 1) // 2)
    low = low * sqrt(base) if half else low
    result = low * high if exponent > 0 else 1 / low / high
    return result if x.dtype == float else result.astype(x.dtype)


def _multiplied(x: Tensor, times: int) -> Tensor:
    if times < 2:
        return x if times else where(True, x.dtype.type(1), x)
    root = _multiplied(x, times // 2)
    return root * root * x if times % 2 else root * root


def _raised(x: ArrayLike, y: ArrayLike) -> Tensor:
    """`x ** y`. An even power of a root or a norm has the derivatives it has without the root."""
    number = type(y) in (int, float)
    whole = number and isinstance(x, Tensor) and x.spec.complex and y in range(-99, 100)
    if not whole and (not number or not abs(y) <= MOST_FACTORS or y % 0.5):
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


power = public(_raised, "power", operands=2)


def _reciprocal(builder: Builder, x: Node) -> Node:
    return builder.map(
        "div" if x.dtype.kind == "f" else "quotient", builder.full((), 1, x.dtype), x
    )


reciprocal: Any = public(
    declare(
        "reciprocal",
        Op.MATH_RECIPROCAL,
        like=np.reciprocal,
        slopes=[lambda x: (-reciprocal(x), reciprocal(x))],
        lower=_reciprocal,
    )
)
cbrt: Any = public(
    declare("cbrt", Op.MATH_CBRT, like=np.cbrt, slopes=[lambda x: log_slope(3 * square(cbrt(x)))])
)


def _float_power(x: ArrayLike, y: ArrayLike) -> Tensor:
    """`x ** y`, in float64 or complex128."""
    x = as_tensor(x)
    dtype = np.promote_types(x.dtype, float)
    return power(x if x.dtype == dtype and not x.spec.weak else x.astype(dtype), y)


float_power = public(_float_power, "float_power", operands=2)
pow = power
