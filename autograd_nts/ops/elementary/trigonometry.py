"""Angles, and the sides of triangles."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ...core.tensor import Tensor
from ...names.opcodes import OpCode as Op
from ..arithmetic import absolute, chain, maximum, sign, square, where
from ..declaring import ArrayLike, also, elementwise, public, ufunc
from ..primitives import surrogate
from ..transcendental import cos, scipy_types, sin, sqrt
from .rounding import rint

__all__ = [
    "arccos", "arcsin", "arctan", "arctan2", "deg2rad", "degrees", "hypot", "rad2deg", "radians",
    "sinc", "tan",
]  # fmt: skip

MOST_ORDER = 64  # of the derivatives of `sinc`; not far beyond, their series overflows


def one_minus_square(x: Tensor) -> Tensor:
    """1 − x². Its value keeps its digits near ±1, and its slope near 0."""
    return surrogate((1 - x) * (1 + x), 1 - x * x)


tan: Any = ufunc(np.tan, Op.MATH_TAN, lambda x: 1 + square(tan(x)))
arcsin = ufunc(np.arcsin, Op.MATH_ASIN, lambda x: 1 / sqrt(one_minus_square(x)), name="asin")
arccos = ufunc(np.arccos, Op.MATH_ACOS, lambda x: -1 / sqrt(one_minus_square(x)), name="acos")
arctan = ufunc(np.arctan, Op.MATH_ATAN, lambda x: 1 / (1 + square(x)), name="atan")


def _scaling(like: np.ufunc, code: Op, factor: float, alias: str) -> Any:
    return also(ufunc(like, code, factor, formula=lambda x: x * factor), alias)


deg2rad = radians = _scaling(np.deg2rad, Op.MATH_DEG2RAD, math.pi / 180, "radians")
rad2deg = degrees = _scaling(np.rad2deg, Op.MATH_RAD2DEG, 180 / math.pi, "degrees")


def _scaled_direction(x: Tensor, y: Tensor) -> Tensor:
    longer = maximum(absolute(x), absolute(y))
    x, y = (where(absolute(side) == longer, sign(side), side / longer) for side in (x, y))
    return where(longer == 0, 0, x / sqrt(x * x + y * y))


def _per_length(ratio: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return chain(ratio, 1 / hypot(x, y))


_direction: Any = elementwise(
    "direction",
    Op.MATH_HYPOT,
    np.hypot,
    lambda x, y: _per_length(square(_direction(y, x)), x, y),
    lambda x, y: _per_length(-_direction(x, y) * _direction(y, x), x, y),
    formula=_scaled_direction,
    doc="`x / hypot(x, y)` at any scale, and 0 at the origin.",
)
hypot: Any = ufunc(
    np.hypot,
    Op.MATH_HYPOT,
    *(_direction, lambda x, y: _direction(y, x)),
    squared=lambda x, y: square(x * 1.0) + square(y * 1.0),
    doc="`sqrt(x**2 + y**2)`, without overflow. Its slopes at the origin are 0.",
)
arctan2 = ufunc(
    np.arctan2,
    Op.MATH_ATAN2,
    lambda y, x: _per_length(_direction(x, y), x, y),
    lambda y, x: _per_length(-_direction(y, x), x, y),
    name="atan2",
)


def polynomial(x: Tensor, coefficients: list[float]) -> Any:
    """Σ coefficients[i] · xⁱ."""
    total: Any = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


def _sinc_derivative(x: Tensor, order: int) -> Tensor:
    if not 0 <= order <= MOST_ORDER:
        raise ValueError(f"the order must be from 0 to {MOST_ORDER}, not {order}")
    if not order:
        angle = math.pi * x
        return where(x == 0, 1, sin(angle) / angle)
    x = x.astype(float)
    angle, phase = math.pi * x, math.pi * (x - 2 * rint(x / 2))
    # Differentiating t · f(t) = sin t gives each order from the one before. Near 0 that cancels.
    sines, far = (sin(phase), cos(phase), -sin(phase), -cos(phase)), sin(phase) / angle
    for n in range(1, order + 1):
        far = (sines[n % 4] - n * far) / angle
    powers = range(order % 2, 24 + 2 * order, 2)
    series = [(-1) ** ((k + order) // 2) / (math.factorial(k) * (k + order + 1)) for k in powers]
    near = polynomial(angle * angle, series) * (angle if order % 2 else 1)
    return where(absolute(angle) < 1 + order / 2, near, far) * math.pi**order


_sinc: Any = elementwise(
    "sinc",
    Op.MATH_SINC,
    scipy_types,
    lambda x, order: _sinc(x, order=order + 1),
    formula=_sinc_derivative,
)


@public
def sinc(x: ArrayLike) -> Tensor:
    """`sin(πx) / (πx)`, smooth at 0."""
    return _sinc(x, order=0)
