"""Kullback and Leibler's divergence, for the pairs that have it in closed form."""

from __future__ import annotations

import math
from collections.abc import Callable
from itertools import chain
from typing import Any

import numpy as np

from .. import ops
from ..core.errors import located
from ..core.tensor import Tensor
from ..ir.nodes import broadcast_shapes
from ..linalg.solving import solve_triangular
from ..ops import digamma, exp, gammaln, log, log_expit, square, where
from ..ops.checks import require
from ..ops.elementwise.scipy_special.densities import log_beta
from ..ops.elementwise.scipy_special.gammas import rise
from ..ops.primitives import broadcast
from ..scipy.stats.multivariate import log_multibeta, log_volume, mahalanobis
from . import continuous as c
from . import discrete as d
from .distribution import Distribution, sum_last, widened
from .multivariate import Dirichlet, Gaussian, LowRankMultivariateNormal
from .wrappers import Independent, TransformedDistribution

Rule = Callable[[Any, Any], Tensor]
_RULES: dict[tuple[type, type], Rule] = {}


def register_kl(type_p: type, type_q: type) -> Callable[[Rule], Rule]:
    """A decorator that makes a function `kl_divergence` for two classes and their subclasses."""

    def register(rule: Rule) -> Rule:
        _RULES[type_p, type_q] = rule
        return rule

    return register


def _refusal(p: Distribution, q: Distribution) -> Exception:
    message = f"no formula for {p} and {q}: average the difference of log_prob, or use register_kl"
    return located(NotImplementedError(message), "kl_divergence")


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """The mean of `p.log_prob(x) - q.log_prob(x)` for draws from `p`."""
    pairs = ((a, b) for a in type(p).__mro__ for b in type(q).__mro__)
    if (rule := next(filter(None, map(_RULES.get, pairs)), None)) is None:
        raise _refusal(p, q)
    if p.event_shape != q.event_shape:
        message = f"the events have the shapes {p.event_shape} and {q.event_shape}"
        raise located(ValueError(message), "kl_divergence")
    found = rule(p, q)
    return broadcast(found, broadcast_shapes(found.shape, p.batch_shape, q.batch_shape))


def _parameters(p: Distribution, q: Distribution) -> tuple[list[Tensor], list[Tensor]]:
    """Those of both, in one dtype."""
    return p._parameters(*q._held().values()), q._parameters(*p._held().values())


def _of_parameters(kind: type, other: type | None = None) -> Callable[[Any], Any]:
    """Registers a formula that takes the parameters of both, in their `arg_constraints`' order."""

    def register(formula: Any) -> Any:
        register_kl(kind, other or kind)(lambda p, q: formula(*chain(*_parameters(p, q))))
        return formula

    return register


@_of_parameters(c.LogNormal)
@_of_parameters(c.Normal)
def _normal(mean: Any, scale: Tensor, other_mean: Any, other_scale: Tensor) -> Tensor:
    ratio = scale / other_scale
    return (square(ratio) - 1 + square((mean - other_mean) / other_scale)) / 2 - log(ratio)


_of_parameters(c.HalfNormal)(lambda scale, other: _normal(0, scale, 0, other))


@_of_parameters(c.Laplace)
def _laplace(loc: Tensor, scale: Tensor, other_loc: Tensor, other_scale: Tensor) -> Tensor:
    z = (loc - other_loc) / scale
    size = where(z < 0, -z, z)  # unlike `abs`, this leaves the sum below its curvature at 0
    return scale / other_scale * (size + exp(-size)) - 1 - log(scale / other_scale)


@_of_parameters(c.Normal, c.Laplace)
def _normal_laplace(loc: Tensor, scale: Tensor, other_loc: Tensor, other_scale: Tensor) -> Tensor:
    z, ratio = (loc - other_loc) / scale, scale / other_scale
    distance = math.sqrt(2 / math.pi) * exp(-z * z / 2) + z * ops.erf(z / math.sqrt(2))
    return ratio * distance - log(ratio) - (1 + math.log(math.pi / 2)) / 2


@_of_parameters(c.Cauchy)
def _cauchy(loc: Tensor, scale: Tensor, other_loc: Tensor, other_scale: Tensor) -> Tensor:
    return ops.log1p(
        (square(scale - other_scale) + square(loc - other_loc)) / (4 * scale * other_scale)
    )


@_of_parameters(c.Gumbel)
def _gumbel(loc: Tensor, scale: Tensor, other_loc: Tensor, other_scale: Tensor) -> Tensor:
    z, ratio = (loc - other_loc) / other_scale, scale / other_scale
    return z + np.euler_gamma * (ratio - 1) + exp(gammaln(1 + ratio) - z) - 1 - log(ratio)


@_of_parameters(c.InverseGamma)
@widened
def _gamma(a: Tensor, rate: Tensor, b: Tensor, other_rate: Tensor) -> Tensor:
    ratio = other_rate / rate
    return (a - b) * digamma(a) + gammaln(b) - gammaln(a) + a * (ratio - 1) - b * log(ratio)


def _between_gammas(p: c.Standardised, q: c.Standardised) -> Tensor:
    operands = []
    for each, own in zip((p, q), _parameters(p, q), strict=True):
        *shape, _, scale = each._standard(*own)
        operands += [shape[0] if shape else ops.ones_like(scale), 1 / scale]
    return _gamma(*operands)


for _p in (c.Gamma, c.Exponential):
    for _q in (c.Gamma, c.Exponential):
        register_kl(_p, _q)(_between_gammas)


@_of_parameters(c.Beta)
@widened
def _beta(a: Tensor, b: Tensor, other_a: Tensor, other_b: Tensor) -> Tensor:
    surprises = (other_a - a) * rise(a, b) + (other_b - b) * rise(b, a)
    return log_beta(other_a, other_b) - log_beta(a, b) + surprises


@_of_parameters(Dirichlet)
@widened
def _dirichlet(alpha: Tensor, other: Tensor) -> Tensor:
    logs = digamma(alpha) - digamma(alpha.sum(-1, keepdims=True))
    return log_multibeta(other) - log_multibeta(alpha) + ((alpha - other) * logs).sum(-1)


@_of_parameters(c.Pareto)
def _pareto(alpha: Tensor, scale: Tensor, other: Tensor, other_scale: Tensor) -> Tensor:
    found = other * log(scale / other_scale) + other / alpha - 1 - log(other / alpha)
    return where(scale < other_scale, math.inf, found)


@register_kl(c.Standardised, c.Normal)
def _any_normal(p: c.Standardised, q: c.Normal) -> Tensor:
    if isinstance(p, c.VonMises):
        raise _refusal(p, q)
    _, (_, scale) = _parameters(p, q)
    spread = p.variance
    found = spread / (2 * scale * scale) - q.log_prob(where(spread < math.inf, p.mean, 0))
    return where(spread < math.inf, found - p.entropy(), math.inf)


@register_kl(c.Standardised, c.Uniform)
def _any_uniform(p: c.Standardised, q: c.Uniform) -> Tensor:
    _, (low, high) = _parameters(p, q)
    outside = (p._evaluate("low") < low) | (p._evaluate("high") > high)
    return where(outside, math.inf, log(high - low) - p.entropy())


_of_parameters(d.Poisson)(ops.kl_div)


def _expected(
    probs: Tensor, logs: Tensor, other_probs: Tensor, other: Any, other_logs: Tensor
) -> Tensor:
    """`probs * (logs - other_logs)`: 0 for a class that never comes up, ∞ for one that cannot."""
    never = other_logs == -math.inf if other._has_logits else other_probs == 0
    return where(probs == 0, 0, where(never, math.inf, probs * (logs - other_logs)))


@register_kl(d.Bernoulli, d.Bernoulli)
def _toss(p: Any, q: Any) -> Tensor:
    ours, theirs = p.logits, q.logits
    success = _expected(p.probs, log_expit(ours), q.probs, q, log_expit(theirs))
    return success + _expected(p._failing, log_expit(-ours), q._failing, q, log_expit(-theirs))


register_kl(d.Geometric, d.Geometric)(lambda p, q: _toss(p, q) / p.probs)


@register_kl(d.Binomial, d.Binomial)
def _binomial(p: d.Binomial, q: d.Binomial) -> Tensor:
    message = "kl_divergence has a formula only for equal total_count"
    return require(p._count, p._count == q._count, message=message) * _toss(p, q)


@register_kl(d.OneHotCategorical, d.OneHotCategorical)
@register_kl(d.Categorical, d.Categorical)
def _categorical(p: Any, q: Any) -> Tensor:
    if p._classes != q._classes:
        raise located(ValueError(f"{p} and {q} differ in their classes"), "kl_divergence")
    return _expected(p.probs, p.logits, q.probs, q, q.logits).sum(-1)


@register_kl(Gaussian, Gaussian)
def _gaussian(p: Gaussian, q: Gaussian) -> Tensor:
    ours, theirs, gaps = p._root, q._root, p.mean - q.mean
    ours, theirs = (ops.astype(x, gaps.dtype) for x in (ours, theirs))
    trace = square(solve_triangular(theirs, ours, lower=True)).sum((-2, -1))
    volumes = log_volume(theirs) - log_volume(ours)
    return volumes + (trace + mahalanobis(gaps, theirs) - gaps.shape[-1]) / 2


@register_kl(LowRankMultivariateNormal, LowRankMultivariateNormal)
def _low_rank(p: LowRankMultivariateNormal, q: LowRankMultivariateNormal) -> Tensor:
    """No matrix of the covariance's size is made."""
    (_, factor, own), (diagonal, shared, _) = p._parameters(), q.whitened()
    within = (own * square(shared).sum(-1)).sum(-1) + square(factor.mT @ shared).sum((-2, -1))
    return ((p.variance / diagonal).sum(-1) - within) / 2 - q.log_prob(p.mean) - p.entropy()


@register_kl(Independent, Independent)
def _independent(p: Independent, q: Independent) -> Tensor:
    if p.reinterpreted_batch_ndims != q.reinterpreted_batch_ndims:
        raise _refusal(p, q)
    return sum_last(kl_divergence(p.base_dist, q.base_dist), p.reinterpreted_batch_ndims)


@register_kl(TransformedDistribution, TransformedDistribution)
def _transformed(p: TransformedDistribution, q: TransformedDistribution) -> Tensor:
    if p.transforms != q.transforms or not p._whole.bijective:
        raise _refusal(p, q)
    return kl_divergence(p.base_dist, q.base_dist)
