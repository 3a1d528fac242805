"""Logarithms of densities, in which those of large factorials would cancel.

Stirling's formula is written out, so that its large terms never meet.
"""

from __future__ import annotations

import math

from ....core.tensor import Tensor
from ....names.opcodes import OpCode as Op
from ...primitives import surrogate
from ..arithmetic import absolute, square, where
from ..exponentials import log, log1p
from ..powers import sqrt
from ..special import BERNOULLI, SHIFT, gammaln, xlog1py, xlogy
from ..trigonometry import polynomial
from .declaring import derived, fused
from .gammas import rise


@fused("stirling_rest", Op.MATH_GAMMALN)
def _rest(a: Tensor) -> Tensor:
    """`gammaln(a + 1) - (a * log(a) - a)`."""
    series = [b / (2 * k * (2 * k - 1)) for k, b in enumerate(BERNOULLI[:8], 1)]
    large = (log(a) + math.log(math.tau)) / 2 + polynomial(1 / (a * a), series) / a
    return where(a < SHIFT, gammaln(a + 1) - xlogy(a, a) + a, large)


@fused("log_poisson", Op.MATH_GAMMALN)
def log_poisson(k: Tensor, rate: Tensor) -> Tensor:
    """The logarithm of rateᵏ exp(−rate) / Γ(k + 1), for k > −1."""
    plain, excess = xlogy(k, rate) - rate - gammaln(k + 1), (rate - k) / k
    close = k * (log1p(excess) - excess) - _rest(k)
    return surrogate(where((k > SHIFT) & (absolute(excess) < 0.9), close, plain), plain)


def _log_beta(a: Tensor, b: Tensor) -> Tensor:
    small, large = where(a < b, a, b), where(a < b, b, a)
    ratio = log1p(small / large)
    shares = (small - 1) * (log(small) - log(large) - ratio) - large * ratio - log(large)
    return shares + _rest(a) + _rest(b) - _rest(a + b)


# `betaln` of positive numbers. Unlike SciPy's, it keeps its digits if only one of them is large.
log_beta = derived(
    "log_beta", Op.MATH_BETA, _log_beta, lambda a, b: -rise(a, b), lambda a, b: -rise(b, a)
)


@fused("log_beta_density", Op.MATH_BETA)
def log_beta_density(a: Tensor, b: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """That of the beta distribution. `y` is `1 - x`, and the smaller of the two is believed."""
    k, m, u, v = a - 1, b - 1, where(x < y, x, 0.5), where(x < y, 0.5, y)
    powers = where(x < y, xlogy(k, u) + xlog1py(m, -u), xlog1py(k, -v) + xlogy(m, v))
    plain, n = powers - log_beta(a, b), k + m
    large = log_poisson(k, n * x) + log_poisson(m, n * y) + _rest(n) + log1p(n)
    return surrogate(where((k > SHIFT) & (m > SHIFT), large, plain), plain)


@fused("log_student", Op.MATH_BETA)
def log_student(df: Tensor, t: Tensor) -> Tensor:
    """That of Student's distribution. With infinite `df` it is the normal one."""
    normal = df == math.inf
    df = where(normal, 1, df)
    z = t / sqrt(df)
    huge = absolute(z) > 1e15  # its square may overflow
    spread = where(huge, 2 * log(absolute(where(huge, z, 1))), log1p(square(where(huge, 0, z))))
    finite = -(df + 1) / 2 * spread - log(df) / 2 - log_beta(df / 2, 0.5)
    return where(normal, -(square(t) + math.log(math.tau)) / 2, finite)
