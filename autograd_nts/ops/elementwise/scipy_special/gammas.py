"""The gamma function and its ratios."""

from __future__ import annotations

import math
from typing import Any

from ....core.tensor import Tensor
from ....names.opcodes import OpCode as Op
from ..arithmetic import chain, where
from ..exponentials import log1p
from ..rounding import rint
from ..special import (
    SHIFT,
    cotangent_terms,
    digamma,
    polygamma,
    polygamma_tail,
)
from ..trigonometry import cos, sin
from .declaring import derived, hosted

__all__ = ["beta", "betaln", "binom", "gamma", "gammasgn", "loggamma", "poch", "rgamma"]


def turned(x: Tensor) -> tuple[Tensor, Tensor]:
    """sin πx, which is 0 at whole numbers, and cos πx."""
    angle, parity = math.pi * (x - rint(x)), where(rint(x) % 2 == 0, 1, -1)
    return parity * sin(angle), parity * cos(angle)


def _rgamma_slope(x: Tensor) -> Tensor:
    """Left of ½ by the reflection formula, since Γ has poles where 1/Γ is smooth."""
    left, right = where(x < 0.5, x, 0), where(x < 0.5, 1, x)
    sine, cosine = turned(left)
    reflected = gamma(1 - left) * (cosine - sine * digamma(1 - left) / math.pi)
    return where(x < 0.5, reflected, -rgamma(right) * digamma(right))


gamma: Any = hosted("gamma", Op.MATH_GAMMA, lambda x: gamma(x) * digamma(x))
rgamma = hosted("rgamma", Op.MATH_GAMMA, _rgamma_slope)
gammasgn = hosted("gammasgn", Op.MATH_GAMMA, 0)
loggamma = hosted("loggamma", Op.MATH_GAMMALN, digamma)


def _chord(u: Tensor, v: Tensor, coefficients: list[float]) -> Any:
    """The slope of a polynomial between two points, without a difference."""
    value: Any = coefficients[-1]
    slope: Any = 0
    for coefficient in reversed(coefficients[:-1]):
        value, slope = value * u + coefficient, slope * v + value
    return slope


def _positive_rise(x: Tensor, step: Tensor, order: int) -> Tensor:
    """The terms of `polygamma` are polynomials in reciprocals, whose differences are products."""

    def fall(k: int, coefficients: list[float]) -> Tensor:
        u, v = 1 / (x + k), 1 / (x + step + k)
        return step * where(step > 0, v, u) * where(step > 0, u, v) * _chord(u, v, coefficients)

    total = fall(SHIFT, polygamma_tail(order))
    total = total if order else total + log1p(step / (x + SHIFT))
    for k in reversed(range(SHIFT)):
        total = total + fall(k, [0.0] * (order + 1) + [float(math.factorial(order))])
    return -total if order % 2 else total


def _rise(x: Tensor, step: Tensor, order: int) -> Tensor:
    left, right = (x <= 0) & (x + step <= 0), (x > 0) & (x + step > 0)
    alike = _positive_rise(where(left, 1 - x, x), where(left, -step, step), order)
    (sine, cosine), (next_sine, next_cosine) = turned(x), turned(x + step)
    chord = _chord(cosine / sine, next_cosine / next_sine, cotangent_terms(order))
    # After a whole step the cotangents cancel, even from pole to pole.
    reflected = (-1) ** order * alike + chain(turned(step)[0], chord / (sine * next_sine))
    plain = polygamma(order, x + step) - polygamma(order, x)
    return where(right, alike, where(left, reflected, plain))


polygamma_rise: Any = derived(
    "polygamma_rise",
    Op.MATH_POLYGAMMA,
    _rise,
    lambda x, step, order: polygamma_rise(x, step, order=order + 1),
    lambda x, step, order: polygamma(order + 1, x + step),
)


def rise(x: Tensor, step: Any, order: int = 0) -> Tensor:
    """`polygamma(order, x + step) - polygamma(order, x)`, with all its digits."""
    return polygamma_rise(x, step, order=order)


def _at_zeros(slope: Tensor, value: Tensor, top: Tensor, bottom: Tensor, rest: Any) -> Tensor:
    """The `slope` of `value`, which is rest · Γ(top) / Γ(bottom), as both of those move.

    Where the lower has a pole the value is 0, and its logarithm has no slope.
    """
    vanishes = (value == 0) & (bottom <= 0) & (bottom == rint(bottom))
    product = rest * gamma(top) * (digamma(top) * rgamma(bottom) + _rgamma_slope(bottom))
    return where(vanishes, product, slope)


def _beta_slope(a: Tensor, b: Tensor) -> Tensor:
    return _at_zeros(-beta(a, b) * rise(a, b), beta(a, b), a, a + b, gamma(b))


def _binom_slope(n: Tensor, k: Tensor) -> Tensor:
    return _at_zeros(binom(n, k) * rise(n + 1 - k, k), binom(n, k), n + 1, n + 1 - k, rgamma(k + 1))


def _binom_lower_slope(n: Tensor, k: Tensor) -> Tensor:
    j = n - k + 1
    product = gamma(n + 1) * (_rgamma_slope(k + 1) * rgamma(j) - rgamma(k + 1) * _rgamma_slope(j))
    return where(binom(n, k) == 0, product, binom(n, k) * (digamma(j) - digamma(k + 1)))


betaln = hosted("betaln", Op.MATH_BETA, lambda a, b: -rise(a, b), lambda a, b: -rise(b, a))
beta: Any = hosted("beta", Op.MATH_BETA, _beta_slope, lambda a, b: _beta_slope(b, a))
binom: Any = hosted("binom", Op.MATH_BETA, _binom_slope, _binom_lower_slope)
poch: Any = hosted(
    "poch",
    Op.MATH_GAMMA,
    lambda z, m: _at_zeros(poch(z, m) * rise(z, m), poch(z, m), z + m, z, 1),
    lambda z, m: poch(z, m) * digamma(z + m),
)
