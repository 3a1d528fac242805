"""The error function's relatives, and the normal distribution's tails."""

from __future__ import annotations

import math
from typing import Any

from ....core.tensor import Tensor
from ....names.opcodes import OpCode as Op
from ..arithmetic import absolute, square, where
from ..exponentials import exp
from ..powers import sqrt
from ..special import erf, ndtr
from ..trigonometry import polynomial
from .declaring import derivatives, derived, hosted

__all__ = [
    "dawsn", "erfcinv", "erfcx", "erfi", "erfinv", "log_ndtr", "ndtri", "ndtri_exp", "owens_t",
]  # fmt: skip

ROOT_2, ROOT_PI, ROOT_TAU = math.sqrt(2), math.sqrt(math.pi), math.sqrt(math.tau)
FAR = 3  # standard deviations; beyond, differences cancel and Laplace's fraction takes over

erfinv: Any = hosted("erfinv", Op.MATH_ERFINV, lambda x: ROOT_PI / 2 * exp(square(erfinv(x))))
erfcinv: Any = hosted("erfcinv", Op.MATH_ERFINV, lambda x: -ROOT_PI / 2 * exp(square(erfcinv(x))))
ndtri: Any = hosted("ndtri", Op.MATH_ERFINV, lambda x: ROOT_TAU * exp(square(ndtri(x)) / 2))
erfi = hosted("erfi", Op.MATH_ERF, lambda x: 2 / ROOT_PI * exp(square(x)))


def _laplace(t: Tensor, start: int) -> Tensor:
    """The continued fraction k / (t + (k + 1) / (t + ...)) from k = `start`."""
    last = start + 40
    rest = 2 * last / (t + sqrt(t * t + 4 * last))  # if all later numerators were the same
    for k in reversed(range(start, last)):
        rest = k / (t + rest)
    return rest


def _fraction_slope(t: Tensor, start: int) -> tuple[Tensor, Tensor]:
    own = _fraction(t, start=start)
    return own, own - _fraction(t, start=start + 1)


_fraction: Any = derived("laplace_fraction", Op.MATH_ERFC, _laplace, _fraction_slope)


def _beyond(t: Tensor) -> Tensor:
    """By how much, on average, a normal draw exceeds a `t` that is `FAR` out."""
    return _fraction(where(t > FAR, t, FAR), start=1)


def _hazard(x: Tensor) -> Tensor:
    """The normal density over the distribution function."""
    near = where(x < -FAR, 0, x)
    return where(x < -FAR, _beyond(-x) - x, exp(-square(near) / 2) / (ROOT_TAU * ndtr(near)))


def _erfcx_slope(x: Tensor) -> Tensor:
    far = -ROOT_2 * _beyond(ROOT_2 * x) * erfcx(x)
    return where(ROOT_2 * x > FAR, far, 2 * x * erfcx(x) - 2 / ROOT_PI)


log_ndtr = hosted("log_ndtr", Op.MATH_NDTR, _hazard)
ndtri_exp: Any = hosted("ndtri_exp", Op.MATH_ERFINV, lambda y: 1 / _hazard(ndtri_exp(y)))
erfcx: Any = hosted("erfcx", Op.MATH_ERFC, _erfcx_slope)


def _dawson_derivative(x: Tensor, order: int) -> Tensor:
    """From the differential equation. Far out that cancels, and the asymptotic series is used."""
    before, near = dawsn(x), 1 - 2 * x * dawsn(x)
    for n in range(1, order):
        before, near = near, -2 * (x * near + n * before)
    series = [
        (-1) ** order * math.factorial(2 * k + order) / (math.factorial(k) * 2 * 4**k)
        for k in range(40)
    ]
    return where(absolute(x) < 6.7, near, polynomial(1 / (x * x), series) * (1 / x) ** (order + 1))


_dawson = derivatives("dawsn_derivative", Op.MATH_ERF, _dawson_derivative)
dawsn: Any = hosted("dawsn", Op.MATH_ERF, lambda x: _dawson(x, order=1))
owens_t = hosted(
    "owens_t",
    Op.MATH_NDTR,
    lambda h, a: exp(-square(h) / 2) * erf(a * h / ROOT_2) / (-2 * ROOT_TAU),
    lambda h, a: exp(-(square(h) + square(a * h)) / 2) / (math.tau * (1 + square(a))),
)
