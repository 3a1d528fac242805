"""Distributions with a density."""

from __future__ import annotations

import math
from collections.abc import Callable
from math import inf, nan, pi
from typing import Any

import numpy as np

from ... import ops, random
from ...core.tensor import Tensor
from ...ops import digamma, exp, expm1, gammaln, log, log1p, log_ndtr, ndtr, ndtri, sqrt, where
from ...ops.elementwise.scipy_special.densities import (
    log_beta,
    log_beta_density,
    log_poisson,
    log_student,
)
from ...ops.elementwise.scipy_special.gammas import rise
from ...ops.elementwise.scipy_special.incomplete import beta_density, gamma_density, shares
from .interface import Univariate

__all__ = [
    "beta", "cauchy", "chi2", "expon", "f", "gamma", "gumbel_l", "gumbel_r", "halfcauchy",
    "halfnorm", "invgamma", "laplace", "logistic", "lognorm", "norm", "pareto", "rayleigh", "t",
    "truncnorm", "uniform", "vonmises", "weibull_min",
]  # fmt: skip

LN2, LOG_PI, LOG_TAU, ROOT_2 = math.log(2), math.log(pi), math.log(math.tau), math.sqrt(2)
EULER = float(np.euler_gamma)


def _log_normal(z: Tensor) -> Tensor:
    return -(ops.square(z) + LOG_TAU) / 2


def _log_cauchy(z: Tensor) -> Tensor:
    return log_student(1, z)


norm = Univariate(
    "norm",
    symmetric=True,
    logpdf=_log_normal,
    cdf=ndtr,
    logcdf=log_ndtr,
    ppf=ndtri,
    mean=0,
    var=1,
    entropy=(1 + LOG_TAU) / 2,
    draw=random.standard_normal,
)
t = Univariate(
    "t",
    "df",
    symmetric=True,
    logpdf=lambda z, df: log_student(df, z),
    cdf=lambda z, df: ops.stdtr(df, z),
    ppf=lambda q, df: ops.stdtrit(df, q),
    mean=lambda df: where(df > 1, 0, inf),
    var=lambda df: where(df > 2, 1 + 2 / (df - 2), where(df > 1, inf, nan)),
    entropy=lambda df: where(df == inf, 1, (df + 1) * rise(df / 2, 0.5)) / 2 - log_student(df, 0),
    draw=random.standard_t,
)
laplace = Univariate(
    "laplace",
    symmetric=True,
    logpdf=lambda z: -abs(z) - LN2,
    cdf=lambda z: where(z < 0, exp(z) / 2, 1 - exp(-z) / 2),
    logcdf=lambda z: where(z < 0, z - LN2, log1p(-exp(-z) / 2)),
    ppf=lambda q: where(q < 0.5, log(2 * q), -log(2 * (1 - q))),
    mean=0,
    var=2,
    entropy=1 + LN2,
)
logistic = Univariate(
    "logistic",
    symmetric=True,
    logpdf=lambda z: ops.log_expit(z) + ops.log_expit(-z),
    cdf=ops.expit,
    logcdf=ops.log_expit,
    ppf=ops.logit,
    mean=0,
    var=pi**2 / 3,
    entropy=2,
)


def _cauchy_quantile(q: Tensor) -> Tensor:
    """The angle is taken from the nearest of 0, ½ and 1."""
    return where(abs(q - 0.5) < 0.25, ops.tan(pi * (q - 0.5)), -1 / ops.tan(pi * (q - ops.rint(q))))


cauchy = Univariate(
    "cauchy",
    symmetric=True,
    logpdf=_log_cauchy,
    cdf=lambda z: ops.arctan2(1, -z) / pi,
    ppf=_cauchy_quantile,
    mean=nan,
    var=nan,
    entropy=math.log(4 * pi),
)
halfcauchy = Univariate(
    "halfcauchy",
    low=0,
    logpdf=lambda z: _log_cauchy(z) + LN2,
    cdf=lambda z: ops.arctan(z) * (2 / pi),
    sf=lambda z: ops.arctan2(1, z) * (2 / pi),
    ppf=lambda q: ops.tan(q * (pi / 2)),
    isf=lambda q: -_cauchy_quantile(q / 2),
    mean=inf,
    var=inf,
    entropy=LOG_TAU,
)
halfnorm = Univariate(
    "halfnorm",
    low=0,
    logpdf=lambda z: _log_normal(z) + LN2,
    cdf=lambda z: ops.erf(z / ROOT_2),
    sf=lambda z: ops.erfc(z / ROOT_2),
    logsf=lambda z: where(z < 1, log1p(-ops.erf(z / ROOT_2)), LN2 + log_ndtr(-z)),
    ppf=lambda q: ROOT_2 * ops.erfinv(q),
    isf=lambda q: ROOT_2 * ops.erfcinv(q),
    mean=math.sqrt(2 / pi),
    var=1 - 2 / pi,
    entropy=(1 + LOG_PI - LN2) / 2,
    draw=lambda size, dtype: abs(random.standard_normal(size, dtype)),
)
lognorm = Univariate(
    "lognorm",
    "s",
    low=0,
    open=True,
    logpdf=lambda z, s: _log_normal(log(z) / s) - log(z) - log(s),
    cdf=lambda z, s: ndtr(log(z) / s),
    sf=lambda z, s: ndtr(-log(z) / s),
    logcdf=lambda z, s: log_ndtr(log(z) / s),
    logsf=lambda z, s: log_ndtr(-log(z) / s),
    ppf=lambda q, s: exp(s * ndtri(q)),
    isf=lambda q, s: exp(-s * ndtri(q)),
    mean=lambda s: exp(s * s / 2),
    var=lambda s: exp(s * s) * expm1(s * s),
    entropy=lambda s: (1 + LOG_TAU) / 2 + log(s),
    draw=lambda s, size, dtype: random.lognormal(0, s, size, dtype=dtype),
)
uniform = Univariate(
    "uniform",
    low=0,
    high=1,
    logpdf=0,
    cdf=lambda z: z,
    sf=lambda z: 1 - z,
    ppf=lambda q: q,
    isf=lambda q: 1 - q,
    mean=0.5,
    var=1 / 12,
    entropy=0,
)
vonmises = Univariate(
    "vonmises",
    "kappa",
    valid=lambda kappa: kappa >= 0,
    mean=0,
    logpdf=lambda z, kappa: -2 * kappa * ops.sin(z / 2) ** 2 - LOG_TAU - log(_damped(0, kappa)),
    entropy=lambda k: k * (1 - _damped(1, k) / _damped(0, k)) + LOG_TAU + log(_damped(0, k)),
)


def _damped(order: int, kappa: Tensor) -> Tensor:
    """`i0e` or `i1e`, without their kink at 0."""
    plain, scaled = (ops.i1, ops.i1e) if order else (ops.i0, ops.i0e)
    return where(kappa < 1, plain(where(kappa < 1, kappa, 0)) * exp(-kappa), scaled(kappa))


def _by_hazard(total: Callable[..., Any], inverse: Callable[..., Any], side: int = 1) -> Any:
    """The formulas for `sf = exp(-total)`, or with `side` −1 for `cdf = exp(-total)`."""
    (cdf, sf), (_, logsf), (ppf, isf) = (
        each[::side] for each in (("cdf", "sf"), ("logcdf", "logsf"), ("ppf", "isf"))
    )
    return {
        cdf: lambda *args: -expm1(-total(*args)),
        sf: lambda *args: exp(-total(*args)),
        logsf: lambda *args: -total(*args),
        ppf: lambda q, *shapes: inverse(-log1p(-q), *shapes),
        isf: lambda q, *shapes: inverse(-log(q), *shapes),
    }


expon = Univariate(
    "expon",
    low=0,
    logpdf=lambda z: -z,
    **_by_hazard(lambda z: z, lambda h: h),
    mean=1,
    var=1,
    entropy=1,
)
weibull_min = Univariate(
    "weibull_min",
    "c",
    low=0,
    logpdf=lambda z, c: log(c) + ops.xlogy(c - 1, z) - z**c,
    **_by_hazard(lambda z, c: z**c, lambda h, c: h ** (1 / c)),
    mean=lambda c: exp(gammaln(1 + 1 / c)),
    var=lambda c: exp(gammaln(1 + 2 / c)) - exp(2 * gammaln(1 + 1 / c)),
    entropy=lambda c: EULER * (1 - 1 / c) - log(c) + 1,
)
rayleigh = Univariate(
    "rayleigh",
    low=0,
    logpdf=lambda z: log(z) - z * z / 2,
    **_by_hazard(lambda z: z * z / 2, lambda h: sqrt(2 * h)),
    mean=math.sqrt(pi / 2),
    var=2 - pi / 2,
    entropy=1 + (EULER - LN2) / 2,
)
pareto = Univariate(
    "pareto",
    "b",
    low=1,
    logpdf=lambda z, b: log(b) - (b + 1) * log(z),
    **_by_hazard(lambda z, b: b * log(z), lambda h, b: exp(h / b)),
    mean=lambda b: where(b > 1, b / (b - 1), inf),
    var=lambda b: where(b > 2, b / ((b - 2) * (b - 1) ** 2), inf),
    entropy=lambda b: 1 + 1 / b - log(b),
)


def _gumbel(name: str, side: int) -> Univariate:
    return Univariate(
        name,
        logpdf=lambda z: side * z - exp(side * z),
        **_by_hazard(lambda z: exp(side * z), lambda h: side * log(h), side),
        mean=-side * EULER,
        var=pi**2 / 6,
        entropy=EULER + 1,
    )


gumbel_l, gumbel_r = _gumbel("gumbel_l", 1), _gumbel("gumbel_r", -1)


def _log_gamma(z: Tensor, a: Tensor) -> Tensor:
    """A small shape would be rounded by taking 1 from it."""
    return where(a < 1, ops.xlogy(a - 1, z) - z - gammaln(a), log_poisson(a - 1, z))


def _gamma_entropy(a: Tensor) -> Tensor:
    return a + gammaln(a) + (1 - a) * digamma(a)


gamma = Univariate(
    "gamma",
    "a",
    low=0,
    pdf=lambda z, a: gamma_density(a, z),
    logpdf=_log_gamma,
    cdf=lambda z, a: ops.gammainc(a, z),
    sf=lambda z, a: ops.gammaincc(a, z),
    ppf=lambda q, a: ops.gammaincinv(a, q),
    isf=lambda q, a: ops.gammainccinv(a, q),
    mean=lambda a: a,
    var=lambda a: a,
    entropy=_gamma_entropy,
    draw=random.standard_gamma,
)
chi2 = Univariate(
    "chi2",
    "df",
    low=0,
    pdf=lambda z, df: gamma_density(df / 2, z / 2) / 2,
    logpdf=lambda z, df: _log_gamma(z / 2, df / 2) - LN2,
    cdf=lambda z, df: ops.chdtr(df, z),
    sf=lambda z, df: ops.chdtrc(df, z),
    ppf=lambda q, df: 2 * ops.gammaincinv(df / 2, q),
    isf=lambda q, df: ops.chdtri(df, q),
    mean=lambda df: df,
    var=lambda df: 2 * df,
    entropy=lambda df: _gamma_entropy(df / 2) + LN2,
    draw=random.chisquare,
)
invgamma = Univariate(
    "invgamma",
    "a",
    low=0,
    open=True,
    logpdf=lambda z, a: log_poisson(a + 1, 1 / z) + log(a) + log1p(a),
    cdf=lambda z, a: ops.gammaincc(a, 1 / z),
    sf=lambda z, a: ops.gammainc(a, 1 / z),
    ppf=lambda q, a: 1 / ops.gammainccinv(a, q),
    isf=lambda q, a: 1 / ops.gammaincinv(a, q),
    mean=lambda a: where(a > 1, 1 / (a - 1), inf),
    var=lambda a: where(a > 2, 1 / ((a - 1) ** 2 * (a - 2)), inf),
    entropy=lambda a: _gamma_entropy(a) - 2 * digamma(a),
    draw=lambda a, size, dtype: 1 / random.standard_gamma(a, size, dtype),
)
beta = Univariate(
    "beta",
    "a b",
    low=0,
    high=1,
    pdf=lambda z, a, b: beta_density(a, b, z, 1 - z),
    logpdf=lambda z, a, b: log_beta_density(a, b, z, 1 - z),
    cdf=lambda z, a, b: ops.betainc(a, b, z),
    sf=lambda z, a, b: ops.betaincc(a, b, z),
    ppf=lambda q, a, b: ops.betaincinv(a, b, q),
    isf=lambda q, a, b: ops.betainccinv(a, b, q),
    mean=lambda a, b: a / (a + b),
    var=lambda a, b: a * b / ((a + b) ** 2 * (a + b + 1)),
    entropy=lambda a, b: log_beta(a, b) + (a - 1) * rise(a, b) + (b - 1) * rise(b, a),
    draw=random.beta,
)


def _log_fisher(z: Tensor, m: Tensor, n: Tensor) -> Tensor:
    x, y = shares(m * z, n)
    return log_beta_density(m / 2, n / 2, x, y) + 2 * log(y) + log(m / n)


def _fisher_quantile(q: Tensor, m: Tensor, n: Tensor) -> Tensor:
    return n / m * ops.betaincinv(m / 2, n / 2, q) / ops.betainccinv(n / 2, m / 2, q)


f = Univariate(
    "f",
    "dfn dfd",
    low=0,
    logpdf=_log_fisher,
    cdf=lambda z, m, n: ops.fdtr(m, n, z),
    sf=lambda z, m, n: ops.fdtrc(m, n, z),
    ppf=_fisher_quantile,
    isf=lambda q, m, n: 1 / _fisher_quantile(q, n, m),
    mean=lambda m, n: where(n > 2, n / (n - 2), inf),
    var=lambda m, n: where(n > 4, 2 * n**2 * (m + n - 2) / (m * (n - 2) ** 2 * (n - 4)), inf),
    entropy=lambda m, n: (
        (log(n / m) + log_beta(m / 2, n / 2) + (m / 2 - 1) * rise(m / 2, n / 2))
        + (n / 2 + 1) * rise(n / 2, m / 2)
    ),
    draw=random.f,
)


def _log_mass(a: Tensor, b: Tensor) -> Tensor:
    """The logarithm of the normal probability between two bounds."""
    a, b = where(a > -b, -b, a), where(a > -b, -a, b)  # to the left, where `ndtr` is exact
    b = where(b == inf, 40, b)
    a = where(a == -inf, 2 * ops.minimum(b, 0) - 40, a)  # as good as infinite, with finite slopes
    whole = log_ndtr(b)
    tail = where(whole == -inf, whole, whole + log(-expm1(log_ndtr(a) - whole)))
    narrow = log((ops.erf(b / ROOT_2) - ops.erf(a / ROOT_2)) / 2)
    return where(b < -1, tail, where(b < 1, narrow, log1p(-ndtr(a) - ndtr(-b))))


def _log_share(z: Tensor, a: Tensor, b: Tensor) -> Tensor:
    own, other = (_log_mass(*ends) - _log_mass(a, b) for ends in ((a, z), (z, b)))
    return where(own < other, own, log1p(-exp(where(own < other, -1, other))))


def _truncated_quantile(q: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """From the side on which the quantile lies."""

    def log_tail(end: Tensor, log_share: Tensor) -> Tensor:
        inside = log_share + _log_mass(a, b)
        return where(
            end == -inf, inside, ops.logaddexp(log_ndtr(where(end == -inf, 0, end)), inside)
        )

    left, right = log_tail(a, log(q)), log_tail(-b, log1p(-q))
    return ops.clip(
        where(left < right, 1, -1) * ops.ndtri_exp(where(left < right, left, right)), a, b
    )


def _at_ends(power: int, a: Tensor, b: Tensor) -> Tensor:
    """`z ** power` times the truncated density, at `a` less that at `b`."""

    def term(end: Tensor) -> Tensor:
        z = where(abs(end) == inf, 0, end)
        return where(abs(end) == inf, 0, z**power * exp(_log_normal(z) - _log_mass(a, b)))

    return term(a) - term(b)


truncnorm = Univariate(
    "truncnorm",
    "a b",
    valid=lambda a, b: a < b,
    low=lambda a, b: a,
    high=lambda a, b: b,
    logpdf=lambda z, a, b: _log_normal(z) - _log_mass(a, b),
    cdf=lambda z, a, b: exp(_log_share(z, a, b)),
    sf=lambda z, a, b: exp(_log_share(-z, -b, -a)),
    logcdf=_log_share,
    logsf=lambda z, a, b: _log_share(-z, -b, -a),
    ppf=_truncated_quantile,
    isf=lambda q, a, b: -_truncated_quantile(q, -b, -a),
    mean=lambda a, b: _at_ends(0, a, b),
    var=lambda a, b: 1 + _at_ends(1, a, b) - _at_ends(0, a, b) ** 2,
    entropy=lambda a, b: (1 + LOG_TAU + _at_ends(1, a, b)) / 2 + _log_mass(a, b),
)
