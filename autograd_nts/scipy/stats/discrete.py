"""Distributions of counts. Their `logpdf` is what SciPy calls `logpmf`."""

from __future__ import annotations

from functools import partial

from ... import ops, random
from ...core.tensor import Tensor
from ...ops import astype, entr, exp, expm1, floor, log, log1p, where, xlog1py, xlogy
from ...ops.elementwise.scipy_special.densities import log_beta, log_beta_density, log_poisson
from ...ops.primitives import surrogate
from .interface import Univariate

__all__ = ["bernoulli", "betabinom", "binom", "geom", "nbinom", "poisson"]

_counts = partial(Univariate, discrete=True, low=0)


def _is_chance(p: Tensor) -> Tensor:
    return (p >= 0) & (p <= 1)


def _is_count(n: Tensor) -> Tensor:
    return (n >= 0) & (n == floor(n))


def log_choices(n: Tensor, k: Tensor) -> Tensor:
    """The logarithm of the binomial coefficient. It is exactly 0 at both ends."""
    found = -log_beta(k + 1, n - k + 1) - log1p(n)
    return surrogate(where((k == 0) | (k == n), 0, found), found)


def _log_binomial(k: Tensor, n: Tensor, p: Tensor) -> Tensor:
    found = log_beta_density(k + 1, n - k + 1, p, 1 - p) - log1p(n)
    return surrogate(where(k == 0, xlog1py(n, -p), where(k == n, xlogy(n, p), found)), found)


def _log_failures(k: Tensor, n: Tensor, p: Tensor) -> Tensor:
    found = log_beta_density(n + 1, k + 1, p, 1 - p) - log1p(k / n) - log1p(n + k)
    return where(k == 0, xlogy(n, p), found)


bernoulli = _counts(
    "bernoulli",
    "p",
    high=1,
    valid=_is_chance,
    pdf=lambda k, p: where(k == 0, 1 - p, p),
    logpdf=lambda k, p: xlogy(k, p) + xlog1py(1 - k, -p),
    cdf=lambda k, p: 1 - p,
    sf=lambda k, p: p,
    mean=lambda p: p,
    var=lambda p: p * (1 - p),
    entropy=lambda p: entr(p) - xlog1py(1 - p, -p),
    draw=partial(random.binomial, 1),
)
binom = _counts(
    "binom",
    "n p",
    high=lambda n, p: n,
    valid=lambda n, p: _is_count(n) & _is_chance(p),
    logpdf=_log_binomial,
    cdf=lambda k, n, p: ops.betaincc(k + 1, n - k, p),
    sf=lambda k, n, p: ops.betainc(k + 1, n - k, p),
    mean=lambda n, p: n * p,
    var=lambda n, p: n * p * (1 - p),
    draw=lambda n, p, size: random.binomial(astype(n, int), p, size),
)
poisson = _counts(
    "poisson",
    "mu",
    valid=lambda mu: mu >= 0,
    logpdf=log_poisson,
    cdf=ops.pdtr,
    sf=ops.pdtrc,
    mean=lambda mu: mu,
    var=lambda mu: mu,
    draw=random.poisson,
)
nbinom = _counts(
    "nbinom",
    "n p",
    valid=lambda n, p: (n > 0) & (p > 0) & (p <= 1),
    logpdf=_log_failures,
    cdf=lambda k, n, p: ops.betainc(n, k + 1, p),
    sf=lambda k, n, p: ops.betaincc(n, k + 1, p),
    mean=lambda n, p: n * (1 - p) / p,
    var=lambda n, p: n * (1 - p) / p**2,
    draw=lambda n, p, size: random.poisson(random.gamma(n, (1 - p) / p, size)),
)
geom = _counts(
    "geom",
    "p",
    low=1,
    valid=lambda p: (p > 0) & (p <= 1),
    logpdf=lambda k, p: xlog1py(k - 1, -p) + log(p),
    cdf=lambda k, p: -expm1(k * log1p(-p)),
    sf=lambda k, p: exp(k * log1p(-p)),
    logsf=lambda k, p: k * log1p(-p),
    mean=lambda p: 1 / p,
    var=lambda p: (1 - p) / p**2,
    entropy=lambda p: -log(p) - xlog1py(1 - p, -p) / p,
    draw=random.geometric,
)
betabinom = _counts(
    "betabinom",
    "n a b",
    high=lambda n, a, b: n,
    valid=lambda n, a, b: _is_count(n) & (a > 0) & (b > 0),
    logpdf=lambda k, n, a, b: log_choices(n, k) + log_beta(k + a, n - k + b) - log_beta(a, b),
    mean=lambda n, a, b: n * a / (a + b),
    var=lambda n, a, b: n * a * b * (a + b + n) / ((a + b) ** 2 * (a + b + 1)),
    draw=lambda n, a, b, size: random.binomial(astype(n, int), random.beta(a, b, size)),
)
