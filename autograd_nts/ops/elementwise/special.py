"""The common ufuncs of `scipy.special`."""

from __future__ import annotations

import math
import operator
from typing import Any

from ...core.tensor import Tensor, as_tensor
from ...ir.nodes import Builder, Node
from ...names.opcodes import OpCode as Op
from ..arguments import ArrayLike
from ..declaration import declare
from ..promotion import scipy_types
from ..publishing import public
from .arithmetic import absolute, chain, square, where
from .exponentials import exp, log, log1p, log_slope, sigmoid
from .rounding import rint
from .trigonometry import polynomial, sin

__all__ = [
    "digamma", "erf", "erfc", "expit", "gammaln", "logit", "ndtr", "polygamma", "psi", "xlogy",
]  # fmt: skip

MOST_ORDER = 100  # of `polygamma`; not far beyond, its coefficients overflow


def erf_slope(x: Tensor) -> Tensor:
    return exp(-square(x)) * (2 / math.sqrt(math.pi))


erf = public(declare("erf", Op.MATH_ERF, slopes=[erf_slope], doc="The error function."))

erfc = public(
    declare(
        "erfc",
        Op.MATH_ERFC,
        slopes=[lambda x: -erf_slope(x)],
        doc="`1 - erf(x)`, with all its digits.",
    )
)
ndtr = public(
    declare(
        "ndtr",
        Op.MATH_NDTR,
        slopes=[lambda x: exp(-0.5 * square(x)) * (1 / math.sqrt(2 * math.pi))],
        body=lambda x: 0.5 * erfc(x * -math.sqrt(0.5)),
        doc="The distribution function of the standard normal distribution.",
    )
)
logit = public(
    declare(
        "logit",
        Op.MATH_LOGIT,
        slopes=[lambda x: log_slope(x) + log_slope(1 - x)],
        body=lambda x: where(x < 0.25, log(x / (1 - x)), log1p((2 * x - 1) / (1 - x))),
        doc="`log(x / (1 - x))`, the inverse of `expit`.",
    )
)
xlogy = public(
    declare(
        "xlogy",
        Op.MATH_XLOGY,
        slopes=[lambda x, y: log(y), lambda x, y: chain(x, log_slope(y))],
        body=lambda x, y: where((x == 0) & (y == y), 0, x * log(y)),
        doc="`x * log(y)`, and 0 where `x` is.",
    )
)


def _expit(x: ArrayLike) -> Tensor:
    """`1 / (1 + exp(-x))`: `sigmoid`, under SciPy's name."""
    x = as_tensor(x)
    return sigmoid(x if x.spec.floating else x.astype(float))


expit = public(_expit, "expit", operands=1)

_SHIFT = 10  # from here on, the asymptotic series reaches float64's precision
_BERNOULLI = (
    1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510, 43867 / 798,
    -174611 / 330,
)  # fmt: skip


def _whole_power(x: Tensor, n: int) -> Tensor:
    if n == 1:
        return x
    half = square(_whole_power(x, n // 2))
    return half * x if n % 2 else half


def _positive_polygamma(x: Tensor, n: int) -> Tensor:
    """The first terms of ±n! Σ (x + k)⁻ⁿ⁻¹, and the rest by Euler and Maclaurin's formula."""
    far = x + _SHIFT
    small, scale = 1 / far, float(math.factorial(n))
    series = [
        b * math.factorial(2 * k + n - 1) / math.factorial(2 * k)
        for k, b in enumerate(_BERNOULLI, 1)
    ]
    total = _whole_power(small, n + 1) * (scale / 2 + small * polynomial(small * small, series))
    total = total + (scale / n * _whole_power(small, n) if n else -log(far))
    for k in reversed(range(_SHIFT)):
        total = total + scale * _whole_power(1 / (x + k if k or n else x), n + 1)
    return total if n % 2 else -total


def _cotangent_derivative(x: Tensor, n: int) -> Tensor:
    """The derivative of order `n` of π cot(πx), which is a polynomial in cot(πx)."""
    terms = [0.0, math.pi]
    for _ in range(n):  # cot′ = −(1 + cot²)
        slopes = [-math.pi * k * term for k, term in enumerate(terms)][1:]
        terms = [a + b for a, b in zip([*slopes, 0, 0], [0, 0, *slopes], strict=True)]
    rest = x - rint(x)
    return polynomial(sin(math.pi * (0.5 - absolute(rest))) / sin(math.pi * rest), terms)


def _any_polygamma(x: Tensor, order: int) -> Tensor:
    if not 0 <= order <= MOST_ORDER:
        raise ValueError(f"the order must be from 0 to {MOST_ORDER}, not {order}")
    x = x.astype(float)
    positive = _positive_polygamma(where(x < 0, 1 - x, x), order)
    reflected = (-1) ** order * positive - _cotangent_derivative(x, order)
    if not order:  # the two sides of a pole disagree
        reflected = where(x == rint(x), math.nan, reflected)
    return where(x < 0, reflected, positive)


def _polygamma_slope(x: Tensor, order: int) -> Tensor:
    slope = _polygamma(x, order=order + 1)
    return slope if order else slope * where(x == math.inf, math.nan, x.dtype.type(1))


_polygamma: Any = declare(
    "polygamma", Op.MATH_POLYGAMMA, like=scipy_types, slopes=[_polygamma_slope], body=_any_polygamma
)


@public
def polygamma(n: int, x: ArrayLike) -> Tensor:
    """The derivative of order `n`, at most 100, of `digamma`."""
    return _polygamma(x, order=operator.index(n))


def _digamma(x: ArrayLike) -> Tensor:
    """The derivative of `gammaln`."""
    return _polygamma(x, order=0)


digamma = psi = public(public(_digamma, "digamma", operands=1), "psi")


def _gammaln(builder: Builder, x: Node) -> Node:
    lowest = builder.map("equal", x, builder.full((), -math.inf, x.dtype))  # C has +∞ there
    return builder.map("select", lowest, x, builder.map("lgamma", x))


gammaln = public(
    declare("gammaln", Op.MATH_GAMMALN, slopes=[digamma], lower=_gammaln, doc="`log(abs(Γ(x)))`.")
)
