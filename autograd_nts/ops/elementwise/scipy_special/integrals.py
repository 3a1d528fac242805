"""Exponential and elliptic integrals, and the relatives of the exponential."""

from __future__ import annotations

import math
from typing import Any

from ....core.tensor import Tensor
from ....names.opcodes import OpCode as Op
from ..arithmetic import absolute, square, where
from ..exponentials import exp, log, log1p
from ..powers import sqrt
from ..rounding import trunc
from ..trigonometry import polynomial, sin
from .declaring import derivatives, derived, hosted

__all__ = [
    "boxcox", "boxcox1p", "cosm1", "ellipe", "ellipk", "ellipkm1", "exp1", "exp10", "expi", "expn",
    "exprel", "inv_boxcox", "inv_boxcox1p", "wrightomega",
]  # fmt: skip

expi = hosted("expi", Op.MATH_EXPINT, lambda x: exp(x) / x)
exp1 = hosted("exp1", Op.MATH_EXPINT, lambda x: -exp(-x) / x)
exp10: Any = hosted("exp10", Op.MATH_EXP, lambda x: math.log(10) * exp10(x))
cosm1 = hosted("cosm1", Op.MATH_COS, lambda x: -sin(x))


def _expn_slope(n: Tensor, x: Tensor) -> Tensor:
    return -where(n < 1, exp(-x) * (1 + 1 / x) / x, expn(where(n < 1, 0, trunc(n) - 1), x))


expn: Any = hosted("expn", Op.MATH_EXPINT, 0, _expn_slope)


def _exprel_derivative(x: Tensor, order: int) -> Tensor:
    """∫ tⁿ exp(x t) dt from 0 to 1, by parts. Near 0 that cancels."""
    far = exprel(x)
    for n in range(1, order + 1):
        far = (exp(x) - n * far) / x
    series = [1 / (math.factorial(k) * (k + order + 1)) for k in range(22 + 3 * order)]
    return where(absolute(x) < 1 + order / 2, polynomial(x, series), far)


_exprel = derivatives("exprel_derivative", Op.MATH_EXPM1, _exprel_derivative)
exprel: Any = hosted("exprel", Op.MATH_EXPM1, lambda x: _exprel(x, order=1))


def _by_exponent(logarithm: Tensor, exponent: Tensor) -> Tensor:
    """The slope of Box and Cox's transform in its exponent."""
    found = square(logarithm) * _exprel(exponent * logarithm, order=1)
    return where(exponent * logarithm == -math.inf, 1 / square(exponent), found)


def _inverse_boxcox_slope(y: Tensor, p: Tensor) -> Tensor:
    return inv_boxcox(y, p) / (1 + p * y)


def _inverse_by_exponent(y: Tensor, p: Tensor) -> Tensor:
    x = inv_boxcox(y, p)
    logarithm = where(x < 0.5, log(x), log1p(inv_boxcox1p(y, p)))
    return -_inverse_boxcox_slope(y, p) * _by_exponent(logarithm, p)


boxcox = hosted(
    "boxcox", Op.MATH_POWER, lambda x, p: x ** (p - 1), lambda x, p: _by_exponent(log(x), p)
)
boxcox1p = hosted(
    "boxcox1p",
    Op.MATH_POWER,
    lambda x, p: exp((p - 1) * log1p(x)),
    lambda x, p: _by_exponent(log1p(x), p),
)
inv_boxcox: Any = hosted("inv_boxcox", Op.MATH_POWER, _inverse_boxcox_slope, _inverse_by_exponent)
inv_boxcox1p = hosted("inv_boxcox1p", Op.MATH_POWER, _inverse_boxcox_slope, _inverse_by_exponent)


def _omega_slope(x: Tensor) -> Tensor:
    w = wrightomega(x)
    return where(w < 1, w / (1 + w), 1 - 1 / (1 + w))


wrightomega: Any = hosted("wrightomega", Op.MATH_LAMBERTW, _omega_slope)


def _lambert(x: Tensor, lower: bool) -> Tensor:
    """Fritsch's iteration, from a series at the branch point or from logarithms."""
    p = sqrt(2 * (math.e * x + 1)) * (-1 if lower else 1)
    series = polynomial(p, [-1, 1, -1 / 3, 11 / 72, -43 / 540, 769 / 17280, -221 / 8505])
    size = log(-x) if lower else log1p(x)
    w = size - log(-size) if lower else size * (1 - log1p(size) / (2 + size))
    w = where(x < -0.3, series, w)
    for _ in range(3):
        z = (size - log(-w) if lower else log(x / w)) - w
        q = 2 * (1 + w) * (1 + w + 2 * z / 3)
        w = w + w * (z / (1 + w) * (q - z) / (q - 2 * z))
    ends = where(x == 0, -math.inf, w) if lower else where((x == 0) | (x == math.inf), x, w)
    return where(absolute(p) < 0.01, series, ends)


def _lambert_slope(x: Tensor, lower: bool) -> Tensor:
    w = lambert(x, lower=lower)
    return where(w < 1, exp(-w) / (1 + w), (1 - 1 / (1 + w)) / where(w < 1, 1, x))


lambert: Any = derived("lambertw", Op.MATH_LAMBERTW, _lambert, _lambert_slope)


def _elliptic_derivative(p: Tensor, order: int, second: bool) -> Tensor:
    """That of K or E at m = 1 − p. Each is π/2 · ₂F₁(a, ½; 1; m), and solves Gauss's equation."""
    m, a = 1 - p, -0.5 if second else 0.5
    k, e = ellipkm1(p), ellipe(m)
    before, far = (e, (e - k) / (2 * m)) if second else (k, (e / p - k) / (2 * m))
    for n in range(order - 1):
        rest = (a + n) * (0.5 + n) * before - ((1 + n) * p - (a + 0.5 + n) * m) * far
        before, far = far, rest / m / p
    terms = [math.pi / 2]
    for n in range(30 + 4 * order):
        terms.append(terms[-1] * (a + n) * (0.5 + n) / (n + 1) ** 2)
    series = [term * math.perm(n, order) for n, term in enumerate(terms)][order:]
    return where(absolute(m) < 0.3, polynomial(m, series), far)


_elliptic: Any = derived(
    "elliptic_derivative",
    Op.MATH_ELLIPTIC,
    _elliptic_derivative,
    lambda p, order, second: -_elliptic(p, order=order + 1, second=second),
)
ellipk = hosted("ellipk", Op.MATH_ELLIPTIC, lambda m: _elliptic(1 - m, order=1, second=False))
ellipe: Any = hosted("ellipe", Op.MATH_ELLIPTIC, lambda m: _elliptic(1 - m, order=1, second=True))
ellipkm1: Any = hosted("ellipkm1", Op.MATH_ELLIPTIC, lambda p: -_elliptic(p, order=1, second=False))
