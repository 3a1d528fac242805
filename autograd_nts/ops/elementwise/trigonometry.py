"""Angles, and the sides of triangles."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ...core.tensor import Tensor
from ...names.opcodes import OpCode as Op
from ..arguments import ArrayLike
from ..declaration import declare
from ..primitives import surrogate
from ..promotion import scipy_types
from ..publishing import public
from .arithmetic import absolute, chain, maximum, sign, square, where
from .powers import sqrt
from .rounding import rint

__all__ = [
    "acos", "arccos", "arcsin", "arctan", "arctan2", "asin", "atan", "atan2", "cos", "deg2rad",
    "degrees", "hypot", "rad2deg", "radians", "sin", "sinc", "tan",
]  # fmt: skip

MOST_ORDER = 64  # of the derivatives of `sinc`; not far beyond, their series overflows


def one_minus_square(x: Tensor) -> Tensor:
    """1 − x². Its value keeps its digits near ±1, and its slope near 0."""
    return surrogate((1 - x) * (1 + x), 1 - x * x)


sin: Any = public(declare("sin", Op.MATH_SIN, like=np.sin, slopes=[lambda x: cos(x)]))
cos = public(declare("cos", Op.MATH_COS, like=np.cos, slopes=[lambda x: -sin(x)]))

tan: Any = public(declare("tan", Op.MATH_TAN, like=np.tan, slopes=[lambda x: 1 + square(tan(x))]))
arcsin = public(
    declare("asin", Op.MATH_ASIN, like=np.arcsin, slopes=[lambda x: 1 / sqrt(one_minus_square(x))])
)
arccos = public(
    declare("acos", Op.MATH_ACOS, like=np.arccos, slopes=[lambda x: -1 / sqrt(one_minus_square(x))])
)
_atan_slope: Any = declare(
    "atan_slope",
    Op.MATH_RECIPROCAL,
    like=np.arctan,
    slopes=[lambda x: (-2 * chain(x, _atan_slope(x)), _atan_slope(x))],
    body=lambda x: 1 / (1 + square(x)),
    doc="`1 / (1 + x²)`. Its square would vanish long before its slope does.",
)
arctan = public(declare("atan", Op.MATH_ATAN, like=np.arctan, slopes=[_atan_slope]))


def _scaling(like: np.ufunc, code: Op, factor: float, alias: str) -> Any:
    return public(
        public(declare(like.__name__, code, like=like, slopes=[factor], body=lambda x: x * factor)),
        alias,
    )


deg2rad = radians = _scaling(np.deg2rad, Op.MATH_DEG2RAD, math.pi / 180, "radians")
rad2deg = degrees = _scaling(np.rad2deg, Op.MATH_RAD2DEG, 180 / math.pi, "degrees")


def _scaled_direction(x: Tensor, y: Tensor) -> Tensor:
    longer = maximum(absolute(x), absolute(y))
    x, y = (where(absolute(side) == longer, sign(side), side / longer) for side in (x, y))
    return where(longer == 0, 0, x / sqrt(x * x + y * y))


def _per_length(ratio: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return chain(ratio, 1 / hypot(x, y))


_direction: Any = declare(
    "direction",
    Op.MATH_HYPOT,
    like=np.hypot,
    slopes=[
        lambda x, y: (_direction(y, x) / hypot(x, y), _direction(y, x)),
        lambda x, y: -_direction(x, y) * _direction(y, x) / hypot(x, y),
    ],
    body=_scaled_direction,
    doc="`x / hypot(x, y)` at any scale, and 0 at the origin.",
)
hypot: Any = public(
    declare(
        "hypot",
        Op.MATH_HYPOT,
        like=np.hypot,
        slopes=[_direction, lambda x, y: _direction(y, x)],
        squared=lambda x, y: square(x * 1.0) + square(y * 1.0),
        doc="`sqrt(x**2 + y**2)`, without overflow. Its slopes at the origin are 0.",
    )
)
arctan2 = public(
    declare(
        "atan2",
        Op.MATH_ATAN2,
        like=np.arctan2,
        slopes=[
            lambda y, x: _per_length(_direction(x, y), x, y),
            lambda y, x: _per_length(-_direction(y, x), x, y),
        ],
    )
)

acos, asin, atan, atan2 = arccos, arcsin, arctan, arctan2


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
    x = x.astype(np.promote_types(x.dtype, float))
    angle, phase = math.pi * x, math.pi * (x - 2 * rint(x.real / 2))
    # Differentiating t · f(t) = sin t gives each order from the one before. Near 0 that cancels.
    sines, far = (sin(phase), cos(phase), -sin(phase), -cos(phase)), sin(phase) / angle
    for n in range(1, order + 1):
        far = (sines[n % 4] - n * far) / angle
    powers = range(order % 2, 24 + 2 * order, 2)
    series = [(-1) ** ((k + order) // 2) / (math.factorial(k) * (k + order + 1)) for k in powers]
    near = polynomial(angle * angle, series) * (angle if order % 2 else 1)
    return where(absolute(angle) < 1 + order / 2, near, far) * math.pi**order


_sinc: Any = declare(
    "sinc",
    Op.MATH_SINC,
    like=scipy_types,
    slopes=[lambda x, order: _sinc(x, order=order + 1)],
    body=_sinc_derivative,
)


@public
def sinc(x: ArrayLike) -> Tensor:
    """`sin(πx) / (πx)`, smooth at 0."""
    return _sinc(x, order=0)
