"""The common ufuncs of `scipy.special`."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from ...core.tensor import Tensor, as_tensor
from ...ir.nodes import Builder, Node
from ...names.opcodes import OpCode as Op
from ..arguments import ArrayLike
from ..declaration import declare
from ..primitives import surrogate
from ..promotion import scipy_types
from ..publishing import public
from .arithmetic import absolute, chain, minimum, sign, square, where
from .exponentials import exp, log, log1p, log_slope, sigmoid
from .rounding import rint
from .trigonometry import hypot, polynomial, sin

__all__ = [
    "digamma", "entr", "erf", "erfc", "expit", "gammaln", "huber", "kl_div", "log_expit", "logit",
    "ndtr", "polygamma", "pseudo_huber", "psi", "rel_entr", "xlog1py", "xlogy",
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
xlog1py = public(
    declare(
        "xlog1py",
        Op.MATH_XLOGY,
        slopes=[lambda x, y: log1p(y), lambda x, y: chain(x, log_slope(1 + y))],
        body=lambda x, y: where((x == 0) & (y == y), 0, x * log1p(y)),
        doc="`x * log1p(y)`, and 0 where `x` is.",
    )
)
log_expit = public(
    declare(
        "log_expit",
        Op.FUNC_SOFTPLUS,
        slopes=[lambda x: sigmoid(-x)],
        body=lambda x: minimum(x, 0) - log1p(exp(-absolute(x))),
        doc="`log(expit(x))`, without underflow.",
    )
)
entr = public(
    declare(
        "entr",
        Op.MATH_XLOGY,
        slopes=[lambda x: -1 - log(x)],
        body=lambda x: where(x < 0, -math.inf, -xlogy(x, x)),
        doc="`-x * log(x)`: 0 at 0, and −∞ below.",
    )
)


def _log_of_ratio(x: Tensor, y: Tensor) -> Tensor:
    ratio, info = x / y, np.finfo(x.dtype)
    plain = where((ratio > info.tiny) & (ratio < math.inf), log(ratio), log(x) - log(y))
    value = where((ratio > 0.5) & (ratio < 2), log1p((x - y) / y), plain)
    return surrogate(value, log(x) - log(y))


def _divergence(x: Tensor, y: Tensor, inside: Tensor, at_zero: Any) -> Tensor:
    outside = where((x != x) | (y != y), x + y, math.inf)
    return where((x > 0) & (y > 0), inside, where((x == 0) & (y >= 0), at_zero, outside))


rel_entr = public(
    declare(
        "rel_entr",
        Op.MATH_XLOGY,
        slopes=[lambda x, y: _log_of_ratio(x, y) + 1, lambda x, y: -chain(x, log_slope(y))],
        body=lambda x, y: _divergence(x, y, x * _log_of_ratio(x, y), 0),
        doc="`x * log(x / y)`: 0 where `x` is, and ∞ for negative numbers.",
    )
)
kl_div = public(
    declare(
        "generalised_kl",
        Op.MATH_XLOGY,
        slopes=[_log_of_ratio, lambda x, y: 1 - chain(x, log_slope(y))],
        body=lambda x, y: _divergence(x, y, x * _log_of_ratio(x, y) + (y - x), y),
        doc="`rel_entr(x, y) - x + y`. The loss of this name is in `nts.nn.functional`.",
    ),
    "kl_div",
)


def _huber(delta: Tensor, r: Tensor) -> Tensor:
    inside = where(absolute(r) <= delta, 0.5 * r * r, delta * (absolute(r) - 0.5 * delta))
    return where(delta < 0, math.inf, inside)


huber = public(
    declare(
        "huber",
        Op.LOSS_HUBER,
        slopes=[
            lambda delta, r: where(absolute(r) <= delta, 0, absolute(r) - delta),
            lambda delta, r: where(absolute(r) <= delta, r, delta * sign(r)),
        ],
        body=_huber,
        doc="Half the square of `y` up to a size of `x`, and a straight line from there.",
    )
)


def _excess(delta: Tensor, r: Tensor) -> Tensor:
    """`hypot(delta, r) - delta`."""
    size = hypot(delta, r)
    return where(size < 2 * delta, r * (r / (size + delta)), size - delta)


def _pseudo_huber(delta: Tensor, r: Tensor) -> Tensor:
    return where(delta < 0, math.inf, where((delta == 0) | (r == 0), 0, delta * _excess(delta, r)))


def _pseudo_huber_slope(delta: Tensor, r: Tensor) -> Tensor:
    """`delta * r / hypot(delta, r)`, written so that its own slopes do not cancel."""
    near = absolute(r) < delta
    small, large = where(near, r, delta * sign(r)), where(near, delta, r)
    return small / hypot(1, small / large)


pseudo_huber = public(
    declare(
        "pseudo_huber",
        Op.LOSS_HUBER,
        slopes=[
            lambda delta, r: (_excess(delta, r) / hypot(delta, r), _excess(delta, r)),
            _pseudo_huber_slope,
        ],
        body=_pseudo_huber,
        doc="`x**2 * (sqrt(1 + (y / x)**2) - 1)`: a smooth `huber`.",
    )
)


def _expit(x: ArrayLike) -> Tensor:
    """`1 / (1 + exp(-x))`: `sigmoid`, under SciPy's name."""
    x = as_tensor(x)
    return sigmoid(x if x.spec.floating else x.astype(float))


expit = public(_expit, "expit", operands=1)

SHIFT = 10  # from here on, the asymptotic series reaches float64's precision
BERNOULLI = (
    1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510, 43867 / 798,
    -174611 / 330,
)  # fmt: skip


def _whole_power(x: Tensor, n: int) -> Tensor:
    if n == 1:
        return x
    half = square(_whole_power(x, n // 2))
    return half * x if n % 2 else half


def polygamma_tail(n: int) -> list[float]:
    """Euler and Maclaurin's formula for n! Σ (x + k)⁻ⁿ⁻¹, in 1 / x. For n = 0 it lacks −log x."""
    terms = [0.0] * n + [float(math.factorial(n - 1)) if n else 0.0, math.factorial(n) / 2]
    for k, b in enumerate(BERNOULLI, 1):
        terms += [b * math.factorial(2 * k + n - 1) / math.factorial(2 * k), 0.0]
    return terms[:-1]


def _positive_polygamma(x: Tensor, n: int) -> Tensor:
    """±n! Σ (x + k)⁻ⁿ⁻¹: its first terms, and its tail."""
    far, tail = x + SHIFT, polygamma_tail(n)
    small, scale = 1 / far, float(math.factorial(n))
    series = small * polynomial(small * small, tail[n + 2 :: 2])
    total = _whole_power(small, n + 1) * (tail[n + 1] + series)
    total = total + (tail[n] * _whole_power(small, n) if n else -log(far))
    for k in reversed(range(SHIFT)):
        total = total + scale * _whole_power(1 / (x + k if k or n else x), n + 1)
    return total if n % 2 else -total


def cotangent_terms(n: int) -> list[float]:
    """The derivative of order `n` of π cot(πx), as a polynomial in cot(πx)."""
    terms = [0.0, math.pi]
    for _ in range(n):  # cot′ = −(1 + cot²)
        slopes = [-math.pi * k * term for k, term in enumerate(terms)][1:]
        terms = [a + b for a, b in zip([*slopes, 0, 0], [0, 0, *slopes], strict=True)]
    return terms


def _cotangent_derivative(x: Tensor, n: int) -> Tensor:
    rest = x - rint(x)
    cotangent = sin(math.pi * (0.5 - absolute(rest))) / sin(math.pi * rest)
    return polynomial(cotangent, cotangent_terms(n))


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
