"""Roots, exponentials, logarithms and their kin, with NumPy's branch cuts.

On a cut, the sign of a zero part chooses the side. The inverse functions are Kahan's, from
products of roots. Gradients come from slopes, and never from these formulas.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ...core.operator import operator_named
from ...core.tensor import Tensor, as_tensor
from ..elementwise.arithmetic import absolute, maximum, minimum, square, where
from ..elementwise.exponentials import LN2, exp, expm1, log, log1p
from ..elementwise.floats import clip, copysign
from ..elementwise.hyperbolic import arcsinh, cosh, sinh
from ..elementwise.powers import power, sqrt
from ..elementwise.trigonometry import arctan2, cos, hypot, sin
from .arithmetic import Pair, from_parts, times
from .parts import holomorphic, paired, parts, takes_complex

Formula = Callable[[Tensor, Tensor], Pair]
FLAT = 20  # beyond it, tanh is ±1 to the last bit


def _scaled(size: Tensor, factor: Tensor) -> Tensor:
    """A product in which a `factor` of 0 wins against an overflow, and keeps its sign."""
    return where(factor == 0, factor * copysign(1, size), size * factor)


def _in_range(x: Tensor, y: Tensor) -> Tensor:
    """A power of 4 that brings both far from overflow and underflow. It is mostly 1."""
    limits, size = np.finfo(x.dtype), maximum(absolute(x), absolute(y))
    small = where(size < float(limits.tiny) * 2**30, 4.0**30, x.dtype.type(1))
    return where(size > float(limits.max) / 4, 0.25, small)


def _sqrt(x: Tensor, y: Tensor) -> Pair:
    unit = _in_range(x, y)
    larger = sqrt((absolute(x * unit) + hypot(x * unit, y * unit)) * 0.5) / sqrt(unit)
    steep = absolute(y) == math.inf
    larger = where(steep, math.inf, larger)
    smaller = where(steep, math.inf, where(larger == 0, 0, absolute(y) / (2 * larger)))
    return where(x < 0, smaller, larger), copysign(where(x < 0, larger, smaller), y)


def _exp(x: Tensor, y: Tensor) -> Pair:
    size = exp(x)
    y = where((x == -math.inf) & ~(absolute(y) < math.inf), 0, y)
    return size * cos(y), _scaled(size, sin(y))


def _expm1(x: Tensor, y: Tensor) -> Pair:
    return expm1(x) * cos(y) - 2 * square(sin(y * 0.5)), _exp(x, y)[1]


def _log(x: Tensor, y: Tensor) -> Pair:
    sizes, unit = (absolute(x), absolute(y)), _in_range(x, y)
    long, short = maximum(*sizes), minimum(*sizes)
    near_one = 0.5 * log1p((long - 1) * (long + 1) + short * short)
    far = log(hypot(x * unit, y * unit)) - log(unit)
    return where((long > 0.5) & (long < 2), near_one, far), arctan2(y, x)


def _log1p(x: Tensor, y: Tensor) -> Pair:
    size, turn = _log(1 + x, y)
    small = (absolute(x) < 0.5) & (absolute(y) < 0.5)
    return where(small, 0.5 * log1p(x * (2 + x) + y * y), size), turn


def _log_to(base: float) -> Formula:
    def formula(x: Tensor, y: Tensor) -> Pair:
        size, turn = _log(x, y)
        return size / math.log(base), turn / math.log(base)

    return formula


def _power(a: Tensor, b: Tensor, c: Tensor, d: Tensor) -> Pair:
    """In double precision: the rounding of the logarithm is multiplied by the exponent."""
    dtype = a.dtype
    a, b, c, d = (x.astype(float) for x in (a, b, c, d))
    found = _exp(*times(*_log(a, b), c, d))
    at_zero = where(c > 0, 0.0, math.nan)
    real, imaginary = (
        where((c == 0) & (d == 0), one, where((a == 0) & (b == 0), at_zero, part)).astype(dtype)
        for one, part in zip((1, 0), found, strict=True)
    )
    return real, imaginary


def _fixed_power(z: Tensor, exponent: float) -> Tensor:
    """A whole one is exact where it can be, as NumPy's is: it is made by squaring."""
    if exponent % 1 or not 0 < abs(exponent) < 100:
        return power(z, as_tensor(exponent)) if exponent else where(True, z.dtype.type(1), z)
    result = z
    for bit in f"{abs(int(exponent)):b}"[1:]:
        result = result * result * z if bit == "1" else result * result
    return result if exponent > 0 else 1 / result


def _sinh(x: Tensor, y: Tensor) -> Pair:
    return sinh(x) * cos(y), _scaled(cosh(x), sin(y))


def _cosh(x: Tensor, y: Tensor) -> Pair:
    return cosh(x) * cos(y), _scaled(sinh(x), sin(y))


def _tanh(x: Tensor, y: Tensor) -> Pair:
    s, c, flat = sinh(x), cos(y), absolute(x) > FLAT
    scale = where(flat, 4 * exp(-2 * absolute(x)), 1 / (s * s + c * c))
    return where(flat, copysign(1, x), s * cosh(x) * scale), sin(y) * c * scale


def _sech2(z: Tensor) -> Tensor:
    small = exp(-2 * where(z.real < 0, -z, z))
    return where(absolute(z.real) > FLAT, 4 * small, square(1 / cosh(z)))


def _nearer(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """A point so far out that products overflow, moved in; and the logarithm of how far."""
    limit, size = float(np.finfo(x.dtype).max) / 4, maximum(absolute(x), absolute(y))
    unit = where(size > limit, 0.25, x.dtype.type(1))
    moved = where(size == math.inf, size, where(size > limit, 2 * LN2, x.dtype.type(0)))
    return clip(x * unit, -limit, limit), clip(y * unit, -limit, limit), moved


def _asin(x: Tensor, y: Tensor) -> Pair:
    x, y, moved = _nearer(x, y)
    (a, b), (c, d) = _sqrt(1 - x, -y), _sqrt(1 + x, y)
    return arctan2(x, a * c - b * d), copysign(absolute(arcsinh(a * d - b * c)) + moved, y)


def _acos(x: Tensor, y: Tensor) -> Pair:
    size, (x, y, _) = _asin(x, y)[1], _nearer(x, y)
    return 2 * arctan2(_sqrt(1 - x, -y)[0], _sqrt(1 + x, y)[0]), -size


def _acosh(x: Tensor, y: Tensor) -> Pair:
    turn, size = _acos(x, y)
    return absolute(size), copysign(turn, y)


def _atanh(x: Tensor, y: Tensor) -> Pair:
    x, y, _ = _nearer(x, y)
    near, far = (hypot(absolute(x) + one, y) for one in (-1, 1))
    size = where(near < 0.5, 2 * (log(far) - log(near)), log1p(4 * (absolute(x) / near) / near))
    return copysign(size * 0.25, x), (arctan2(y, 1 + x) + arctan2(y, 1 - x)) * 0.5


def _mirrored(formula: Formula) -> Formula:
    """From an odd function f, `f(iz) / i`: sin from sinh, or asinh from asin."""
    return lambda x, y: formula(y, x)[::-1]


def _root_of_one_minus_square(z: Tensor) -> Tensor:
    """Its cuts, and their sides, are those of `arcsin`."""
    x, y = parts(z)
    return sqrt(paired(1 - x, -y)) * sqrt(paired(1 + x, y))


def _asinh_slope(z: Tensor) -> Tensor:
    x, y = parts(z)
    return 1 / _root_of_one_minus_square(paired(-y, x))


def _acosh_slope(z: Tensor) -> Tensor:
    x, y = parts(z)
    return 1 / (sqrt(paired(x - 1, y)) * sqrt(paired(x + 1, y)))


def _with_slope(slope: Callable[[Tensor], Tensor]) -> Callable[..., Tensor]:
    return lambda z, dy: dy * slope(z)


_FORMULAS: dict[str, Callable[..., Pair]] = {
    **{"sqrt": _sqrt, "exp": _exp, "expm1": _expm1, "exp2": lambda x, y: _exp(x * LN2, y * LN2)},
    **{"log": _log, "log1p": _log1p, "log2": _log_to(2), "log10": _log_to(10)},
    **{"sinh": _sinh, "cosh": _cosh, "tanh": _tanh},
    **{"sin": _mirrored(_sinh), "cos": lambda x, y: _cosh(-y, x), "tan": _mirrored(_tanh)},
    **{"asin": _asin, "acos": _acos, "atan": _mirrored(_atanh)},
    **{"asinh": _mirrored(_asin), "acosh": _acosh, "atanh": _atanh},
}
_BODIES: dict[str, Any] = {
    **{name: from_parts(formula) for name, formula in _FORMULAS.items()},
    "elementwise_pow": from_parts(_power),
    **{"log_slope": lambda z: 1 / z, "sech2": _sech2, "pow": _fixed_power},
    **dict.fromkeys(("atan_slope", "sinc")),  # their own bodies serve
}
# Where the formula of the real slope has other cuts than the function.
_RULES = {
    "asin": _with_slope(lambda z: 1 / _root_of_one_minus_square(z)),
    "acos": _with_slope(lambda z: -1 / _root_of_one_minus_square(z)),
    "asinh": _with_slope(_asinh_slope),
    "acosh": _with_slope(_acosh_slope),
}
for _name, _body in _BODIES.items():
    _operator = operator_named(_name)
    takes_complex(_operator, _body, rule=holomorphic(_RULES.get(_name, _operator.rule)))
