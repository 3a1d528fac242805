"""The incomplete gamma and beta functions, their inverses, and the distributions that they give.

A derivative in a parameter is an integral: that of the density's derivative over one tail. In the
logarithm or the logit of x the density is log-concave, so a few nodes cover it at any parameters.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache, partial
from itertools import product
from typing import Any

from ....core.tensor import Tensor
from ....names.opcodes import OpCode as Op
from ...primitives import surrogate
from ..arithmetic import absolute, chain, sign, square, where
from ..exponentials import exp, expm1, log, log1p
from ..powers import sqrt
from ..rounding import floor
from ..special import digamma, gammaln, polygamma
from .declaring import Formula, Taken, derived, hosted, one_more
from .densities import log_beta, log_beta_density, log_poisson, log_student
from .gammas import rise
from .quadrature import before, gauss, integral, reach

__all__ = [
    "betainc", "betaincc", "betainccinv", "betaincinv", "chdtr", "chdtrc", "chdtri", "fdtr",
    "fdtrc", "gammainc", "gammaincc", "gammainccinv", "gammaincinv", "pdtr", "pdtrc", "stdtr",
    "stdtrit",
]  # fmt: skip

Ratios = Callable[[Taken], Any]  # each derivative of a function, over the function
LOW = 5  # an exponent below this may leave a derivative at 0, which only a power gets right


def _of_exponential(inner: Ratios) -> Ratios:
    """Faà di Bruno's formula, given the derivatives of the exponent."""

    @cache
    def ratio(taken: Taken) -> Any:
        total: Any = 0 if taken else 1
        for joins in product((False, True), repeat=len(taken) - 1) if taken else ():
            pairs = [*zip(taken[1:], joins, strict=True)]
            inside, outside = (tuple(n for n, x in pairs if x is side) for side in (True, False))
            total = total + inner(taken[:1] + inside) * ratio(outside)
        return total

    return ratio


def _times(ratios: Ratios, parameter: Tensor, operand: int) -> Ratios:
    """The derivatives of the function times a parameter, over the function.

    1 / Γ(a) is taken as a / Γ(a + 1). Left in the exponent, its terms would cancel for a small a.
    """

    def ratio(taken: Taken) -> Any:
        if operand not in taken:
            return parameter * ratios(taken)
        n = taken.index(operand)
        return parameter * ratios(taken) + taken.count(operand) * ratios(taken[:n] + taken[n + 1 :])

    return ratio


def _gamma_ratios(a: Tensor, log_x: Tensor) -> Ratios:
    """Those of xᵃ / Γ(a + 1) in a."""
    return _of_exponential(
        lambda taken: -polygamma(len(taken) - 1, a + 1) if taken[1:] else log_x - digamma(a + 1)
    )


def gamma_density(a: Tensor, x: Tensor, taken: Taken = ()) -> Tensor:
    """That of the gamma distribution, or its derivative in `a`."""
    low = ((a < LOW) & (x < 1)) | (x == 0)
    power, inside = where(low, a - 1, 0), where(low, 1, x)
    size = where(
        low, x**power * exp(-x - gammaln(a + 1)), exp(log_poisson(a, inside) - log(inside))
    )
    ratio = _times(_gamma_ratios(a, log(x)), a, 0)(taken)
    return where(x == math.inf, 0, chain(size, ratio))


def _by_shape(a: Tensor, x: Tensor, taken: Taken) -> Tensor:
    """Along s, x grows or shrinks by the factor exp(s), whichever leads away from the mode."""
    way = where(x < a + 1, -1.0, 1.0)

    def level(s: Tensor, shape: Tensor = a) -> Tensor:
        return (shape - x) * (way * s) - x * (expm1(way * s) - way * s)

    def ratios(s: Tensor) -> Ratios:
        return _gamma_ratios(a, log(x) + way * s)

    # For a small a the lower tail is long. Its far part is the first term of the series, and what
    # that leaves out is the tail for a + 1.
    width = 1 / (absolute(x - (a + 1)) + sqrt(x))
    length = reach(partial(level, shape=a + 1), width, 200 * width)
    tail = integral(level, lambda s: _times(ratios(s), a, 0)(taken), length, width)
    size = exp(log_poisson(a, x))
    found = size * (exp(level(length)) * ratios(length)(taken) - way * tail)
    return where((size == 0) | (x == math.inf), 0, found)


_gammainc_by_shape: Any = derived(
    "gammainc_derivative",
    Op.MATH_GAMMA,
    _by_shape,
    one_more(lambda: _gammainc_by_shape, 0),
    gamma_density,
)


def _beta_ratios(a: Tensor, b: Tensor, log_x: Tensor, log_y: Tensor) -> Ratios:
    """Those of xᵃ yᵇ / (a B(a, b)) in a and b, over that divided by b."""

    def inner(taken: Taken) -> Tensor:
        order = len(taken) - 1
        if taken[0] != taken[-1]:
            return polygamma(order, a + b)
        own, other, logarithm = (b, a, log_y) if taken[0] else (a, b, log_x)
        # From own + 1 to a + b. In one step it would lose a small `other`.
        found = rise(own + 1, other, order) - rise(a + b, 1, order)
        found = where(own < 1, found, rise(own, other, order) - rise(own, 1, order))
        return found if order else logarithm + found

    return _times(_of_exponential(inner), b, 1)


def _per_shapes(a: Tensor, b: Tensor) -> Tensor:
    """The logarithm of a b B(a, b) / B(a + 1, b + 1)."""
    return log(a + b) + log1p(a + b)


def _logarithms(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """Those of two numbers that add up to 1."""
    return where(x < y, log(x), log1p(-y)), where(x < y, log1p(-x), log(y))


def beta_density(a: Tensor, b: Tensor, x: Tensor, y: Tensor, taken: Taken = ()) -> Tensor:
    """That of the beta distribution at `x`, or its derivative in `a` and `b`. `y` is `1 - x`."""
    size: Any = 1
    exponent = -log_beta(a + 1, b + 1) - _per_shapes(a, b)
    for own, base, other in ((a, x, y), (b, y, x)):
        low = (own < LOW) & (base < other)
        logarithm = _logarithms(where(low, 0.5, base), where(low, 0.5, other))[0]
        size = size * base ** where(low, own - 1, 0)
        exponent = exponent + where(low, 0, (own - 1) * logarithm)
    large = log_beta_density(a, b, x, y) - log(a) - log(b)
    exponent = surrogate(where((a < LOW) | (b < LOW), exponent, large), exponent)
    ratio = _times(_beta_ratios(a, b, *_logarithms(x, y)), a, 0)(taken)
    return chain(size * exp(exponent), ratio)


def _by_shapes(a: Tensor, b: Tensor, x: Tensor, y: Tensor, taken: Taken) -> Tensor:
    """Along s the odds x / y shrink by the factor exp(s), or else they swap and do so."""
    log_x, log_y = _logarithms(x, y)
    lower = x * (b + 1) < y * (a + 1)
    (p, q), (u, v), (log_u, log_v) = (
        (where(lower, first, second), where(lower, second, first))
        for first, second in ((a, b), (x, y), (log_x, log_y))
    )

    def falls(s: Tensor) -> tuple[Tensor, Tensor]:
        """Those of log u and log v."""
        return log1p(v * expm1(s)), log1p(u * expm1(-s))

    def level(s: Tensor, shape: Tensor = p) -> Tensor:
        return -shape * falls(s)[0] - q * falls(s)[1]

    def ratios(s: Tensor) -> Ratios:
        return _beta_ratios(p, q, log_u - falls(s)[0], log_v - falls(s)[1])

    def either(ratios: Ratios) -> Tensor:
        return where(lower, ratios(taken), -ratios(tuple(sorted(1 - n for n in taken))))

    # As in `_by_shape`, the far part of the tail is the first term of the series.
    width = 1 / (absolute((p + 1) * v - q * u) + sqrt((p + q + 1) * u * v))
    length = reach(partial(level, shape=p + 1), width, 200 * width)
    tail = integral(level, lambda s: either(_times(ratios(s), p, 0)), length, width)
    size = exp(log_beta_density(a + 1, b + 1, x, y) - _per_shapes(a, b))
    return where(size == 0, 0, size * (tail + exp(level(length)) * either(ratios(length))))


# Its last operand is 1 − x, which a caller may know better. The slope in x accounts for both.
_betainc_by_shapes: Any = derived(
    "betainc_derivative",
    Op.MATH_BETA,
    _by_shapes,
    *(one_more(lambda: _betainc_by_shapes, n) for n in (0, 1)),
    beta_density,
    0,
)


def _complement(name: str, code: Op, slopes: list[Any]) -> Any:
    return hosted(name, code, *(f and partial(lambda f, *x: -f(*x), f) for f in slopes))


def _inverse_slopes(slopes: list[Formula], solution: Formula, sign: int = 1) -> list[Formula]:
    """The implicit function theorem, for the `solution` in the last operand of a function."""

    def slope(n: int, *operands: Tensor) -> Tensor:
        at = *operands[:-1], solution(*operands)
        density = slopes[-1](*at)
        return sign / density if n == len(slopes) - 1 else chain(-slopes[n](*at), 1 / density)

    return [partial(slope, n) for n in range(len(slopes))]


def _inverse(name: str, code: Op, slopes: list[Formula], sign: int = 1) -> Any:
    operator: Any = hosted(name, code, *_inverse_slopes(slopes, lambda *x: operator(*x), sign))
    return operator


_GAMMA: list[Formula] = [partial(_gammainc_by_shape, taken=(0,)), gamma_density]
gammainc = hosted("gammainc", Op.MATH_GAMMA, *_GAMMA)
gammaincc = _complement("gammaincc", Op.MATH_GAMMA, _GAMMA)
gammaincinv = _inverse("gammaincinv", Op.MATH_GAMMA, _GAMMA)
gammainccinv = _inverse("gammainccinv", Op.MATH_GAMMA, _GAMMA, -1)

# A gamma draw `x`, which moves with its shape `a` so that its quantile stays.
gamma_draw: Any = derived(
    "gamma_draw",
    Op.FUNC_RANDOM,
    lambda a, x: where(True, x, a),
    _inverse_slopes(_GAMMA, lambda a, x: gamma_draw(a, x))[0],
    0,
)

_BETA: list[Formula] = [
    lambda a, b, x: _betainc_by_shapes(a, b, x, 1 - x, taken=(0,)),
    lambda a, b, x: _betainc_by_shapes(a, b, x, 1 - x, taken=(1,)),
    lambda a, b, x: beta_density(a, b, x, 1 - x),
]
betainc = hosted("betainc", Op.MATH_BETA, *_BETA)
betaincc = _complement("betaincc", Op.MATH_BETA, _BETA)
betaincinv = _inverse("betaincinv", Op.MATH_BETA, _BETA)
betainccinv = _inverse("betainccinv", Op.MATH_BETA, _BETA, -1)

_CHI: list[Formula] = [partial(lambda f, df, x: f(df / 2, x / 2) / 2, f) for f in _GAMMA]
chdtr = hosted("chdtr", Op.MATH_GAMMA, *_CHI)
chdtrc = _complement("chdtrc", Op.MATH_GAMMA, _CHI)
chdtri = _inverse("chdtri", Op.MATH_GAMMA, _CHI, -1)

_POISSON = [0, lambda k, rate: gamma_density(floor(k) + 1, rate)]
pdtrc = hosted("pdtrc", Op.MATH_GAMMA, *_POISSON)
pdtr = _complement("pdtr", Op.MATH_GAMMA, _POISSON)


def shares(p: Tensor, q: Tensor) -> tuple[Tensor, Tensor]:
    """`p` and `q` over their sum. The larger is 1 less the smaller, or its slope would cancel."""
    odds = where(p < q, p, q) / where(p < q, q, p)
    small = odds / (1 + odds)
    return where(p < q, small, 1 - small), where(p < q, 1 - small, small)


def _fisher_slope(n: int, d1: Tensor, d2: Tensor, f: Tensor) -> Tensor:
    x, y = shares(d1 * f, d2)
    density = beta_density(d1 / 2, d2 / 2, x, y)
    if n == 2:
        return chain(density, y) * y * (d1 / d2)
    moved = chain(x * y, density) / (-d2 if n else d1)
    return _betainc_by_shapes(d1 / 2, d2 / 2, x, y, taken=(n,)) / 2 + moved


_FISHER = [partial(_fisher_slope, n) for n in range(3)]
fdtr = hosted("fdtr", Op.MATH_BETA, *_FISHER)
fdtrc = _complement("fdtrc", Op.MATH_BETA, _FISHER)


def _stdtr_by_df(df: Tensor, t: Tensor) -> Tensor:
    """Each tail is half a beta function. At 0 that has a kink, so there we integrate from 0."""
    near = square(t) < where(df < 1, df, 1) / 4
    nodes, weights = (before(each, near) for each in gauss(12))
    z = square(nodes * where(near, t, 0)) / df
    ratio = rise(df / 2, 0.5) - 1 / df - log1p(z) + (1 + 1 / df) * z / (1 + z)
    centre = t * (weights * exp(log_student(df, nodes * t)) * ratio).sum(0) / 2
    shape = _betainc_by_shapes(df / 2, 0.5, *shares(df, where(near, 1, t * t)), taken=(0,))
    tail = shape / 4 + chain(absolute(t), exp(log_student(df, t))) / (2 * df)
    return where(df == math.inf, 0, where(near, centre, -sign(t) * tail))


_STUDENT: list[Formula] = [_stdtr_by_df, lambda df, t: exp(log_student(df, t))]
stdtr = hosted("stdtr", Op.MATH_BETA, *_STUDENT)
stdtrit = _inverse("stdtrit", Op.MATH_BETA, _STUDENT)
