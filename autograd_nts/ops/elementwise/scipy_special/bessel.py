"""Bessel functions of any real order, differentiable in the order too."""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction
from functools import cache, partial
from typing import Any

import numpy as np

from ....core.hooks import FUNCTIONS
from ....core.tensor import Tensor
from ....names.opcodes import OpCode as Op
from ..arithmetic import absolute, maximum, sign, square, where
from ..exponentials import exp, exp2, expm1, log, log2
from ..hyperbolic import arcsinh
from ..powers import sqrt
from ..rounding import ceil, trunc
from ..trigonometry import cos, hypot, sin
from .declaring import Taken, derived, hosted, one_more
from .quadrature import before, integral, reach

__all__ = [
    "i0", "i0e", "i1", "i1e", "iv", "ive", "j0", "j1", "jn", "jv", "k0", "k0e", "k1", "k1e", "kn",
    "kv", "kve", "y0", "y1", "yn", "yv",
]  # fmt: skip

REACH = 12  # orders on each side, from which a derivative in the order is interpolated


@cache
def _stencil(order: int) -> np.ndarray:
    """The derivatives at 0 of Lagrange's polynomials for the integers up to ±`REACH`."""
    places, weights = range(-REACH, REACH + 1), []
    for place in places:
        terms = [Fraction(math.factorial(order)), *[Fraction()] * order]
        for other in set(places) - {place}:
            pairs = zip([Fraction(), *terms], terms, strict=False)
            terms = [(lower - other * own) / (place - other) for lower, own in pairs]
        weights.append(terms[order])
    return np.array(weights, float)


def _interpolated(v: Tensor, x: Tensor, name: str, order: int) -> Tensor:
    """As functions of the order these are entire, and vary no faster than exp(`rate` · v).

    So on a grid that is fine enough for that rate, interpolation errs by no more than rounding.
    """
    rate = 4 + maximum(log(absolute(v) + 1) - log(x), 0)
    step = exp2(-ceil(log2(2 * rate)))
    values = FUNCTIONS[name](v + before(np.arange(-REACH, REACH + 1.0), step) * step, x)
    found = (before(_stencil(order), step) * values).sum(0) / step**order
    return where((x == 0) & (v > 0) & (name != "yv"), 0, found)


def _by_neighbours(f: Callable[..., Tensor], v: Any, x: Tensor, name: str) -> Tensor:
    """The slope in x of the function `name`, or of a derivative in its order."""
    below, above = f(v - 1, x), f(v + 1, x)
    if name == "ive":
        return (below + above) / 2 - sign(x) * f(v, x)
    return (below + above) / (2 if name == "iv" else -2) if name[0] in "ik" else (below - above) / 2


_by_order: Any = derived(
    "bessel_by_order",
    Op.MATH_BESSEL,
    _interpolated,
    lambda v, x, name, order: _by_order(v, x, name=name, order=order + 1),
    lambda v, x, name, order: _by_neighbours(
        partial(_by_order, name=name, order=order), v, x, name
    ),
)


def _through_saddle(v: Tensor, x: Tensor, taken: Taken) -> Tensor:
    """A derivative of `ive` for a large x. It is ∫ exp(x (cosh w − 1) − v w) dw / 2πi, upwards."""
    radius, saddle, count = hypot(v, x), arcsinh(v / x), 24
    step = 13 / count / sqrt(radius)
    angle = before(np.arange(count) + 0.5, step) * step
    excess, drop = v * (v / (radius + x)), 2 * radius * square(sin(angle / 2))
    phase = v * (sin(angle) - angle)
    real, imaginary = cos(phase), sin(phase)
    for operand in taken:
        a, b = ((excess - drop) / x, v / x * sin(angle)) if operand else (-saddle, -angle)
        real, imaginary = real * a - imaginary * b, real * b + imaginary * a
    return exp(excess - v * saddle) * step / math.pi * (exp(-drop) * real).sum(0)


_far_ive: Any = derived(
    "ive_derivative",
    Op.MATH_BESSEL,
    _through_saddle,
    *(one_more(lambda: _far_ive, n) for n in (0, 1)),
)


def _ive_slope(operand: int, v: Any, x: Tensor) -> Tensor:
    """Far out `ive` hardly changes, so that differences of its values would cancel."""
    far = absolute(x) > 22 + absolute(v)
    inside, outside = where(far, 1, x), where(far, absolute(x), 22 + absolute(v))
    slope = _far_ive(v, outside, taken=(operand,))
    if not operand:
        return where(
            far & (x > 0), slope, _by_order(v, where(x > 0, inside, x), name="ive", order=1)
        )
    mirrored = where(x < 0, -cos(math.pi * v), 1)  # only a whole order is real there
    return where(
        far,
        where(absolute(x) == math.inf, 0, mirrored * slope),
        _by_neighbours(ive, v, inside, "ive"),
    )


def _k_derivative(v: Tensor, x: Tensor, taken: Taken, scaled: bool) -> Tensor:
    """From K = ∫ exp(−x cosh t) cosh(v t) dt, taken both ways from near the integrand's peak."""
    by_order, by_x = taken.count(0), taken.count(1)
    rate = absolute(v) + by_x
    peak, width = arcsinh((rate + 1) / x), 1 / sqrt(hypot(rate + 1, x))

    def excess(t: Tensor) -> Tensor:
        """cosh t − 1."""
        return -expm1(t) * expm1(-t) / 2

    def level(t: Tensor) -> Tensor:
        return absolute(v) * t - x * excess(t)

    def factor(t: Tensor) -> Tensor:
        mirror = expm1(-2 * absolute(v) * t)
        both = -sign(v) * mirror if by_order % 2 else 2 + mirror
        return both * t**by_order * (-excess(t) if scaled else -1 - excess(t)) ** by_x

    def side(way: int, most: Tensor) -> Tensor:
        def relative(s: Tensor) -> Tensor:
            return level(peak + way * s) - level(peak)

        length = reach(lambda s: relative(s) + (by_x + by_order) * maximum(way * s, 0), width, most)
        return integral(relative, lambda s: factor(peak + way * s), length, width)

    size = exp(level(peak) - (0 if scaled else x))
    return where(
        (x == math.inf) | (size == 0), 0, size * (side(1, 200 * width) + side(-1, peak)) / 2
    )


_of_k: Any = derived(
    "kv_derivative", Op.MATH_BESSEL, _k_derivative, *(one_more(lambda: _of_k, n) for n in (0, 1))
)


def _hosted(name: str, *slopes: Any) -> Any:
    return hosted(name, Op.MATH_BESSEL, *slopes)


def _of_any_order(name: str, by_order: Any = None) -> Any:
    by_order = by_order or partial(_by_order, name=name, order=1)
    return _hosted(name, by_order, lambda v, x: _by_neighbours(FUNCTIONS[name], v, x, name))


def _of_whole_order(name: str) -> Any:
    return _hosted(name, 0, lambda n, x: _by_neighbours(FUNCTIONS[name], trunc(n), x, name))


jv = jn = _of_any_order("jv")
yv, iv = _of_any_order("yv"), _of_any_order("iv")
kv = _of_any_order("kv", partial(_of_k, taken=(0,), scaled=False))
yn, kn = _of_whole_order("yn"), _of_whole_order("kn")
ive = _hosted("ive", *(partial(_ive_slope, n) for n in (0, 1)))
kve = _hosted("kve", *(partial(_of_k, taken=(n,), scaled=True) for n in (0, 1)))

j0: Any = _hosted("j0", lambda x: -j1(x))
j1 = _hosted("j1", lambda x: (j0(x) - jv(2, x)) / 2)
y0: Any = _hosted("y0", lambda x: -y1(x))
y1 = _hosted("y1", lambda x: (y0(x) - yv(2, x)) / 2)
i0: Any = _hosted("i0", lambda x: i1(x))
i1 = _hosted("i1", lambda x: (i0(x) + iv(2, x)) / 2)
k0: Any = _hosted("k0", lambda x: -k1(x))
k1 = _hosted("k1", lambda x: -k0(x) - k1(x) / x)
i0e, i1e = (_hosted(f"i{n}e", partial(_ive_slope, 1, float(n))) for n in (0, 1))
k0e, k1e = (_hosted(f"k{n}e", partial(_of_k, n, taken=(1,), scaled=True)) for n in (0, 1))
