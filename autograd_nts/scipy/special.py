"""`scipy.special`, on tensors. Its ufuncs are those that SciPy's own pass tensors on to."""

from __future__ import annotations

import math
import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import ops
from ..core.tensor import Tensor, as_tensor
from ..names.opcodes import OpCode
from ..ops import cbrt, exp2, expm1, log1p, sinc, where
from ..ops.arguments import ArrayLike, Axes
from ..ops.creation import inexact, precise
from ..ops.elementwise import scipy_special, special
from ..ops.elementwise.arithmetic import chain
from ..ops.elementwise.scipy_special import *  # noqa: F403
from ..ops.elementwise.scipy_special.declaring import fused
from ..ops.elementwise.scipy_special.gammas import turned
from ..ops.elementwise.scipy_special.integrals import lambert
from ..ops.elementwise.scipy_special.quadrature import before
from ..ops.elementwise.special import *  # noqa: F403
from ..ops.publishing import explained
from ..ops.reduce.softmax import largest

__all__ = [
    "cbrt", "comb", "exp2", "expm1", "factorial", "lambertw", "log1p", "log_softmax", "logsumexp",
    "multigammaln", "perm", "sinc", "softmax", "softplus", "zeta",
]  # fmt: skip
if not TYPE_CHECKING:  # mypy cannot follow a computed list
    __all__ += special.__all__ + scipy_special.__all__


def _named(function: Any) -> Any:
    return explained(function, function.__name__)


@_named
def softmax(x: ArrayLike, axis: Axes = None) -> Tensor:
    """`exp(x)`, scaled to sum to 1 along `axis`, by default over all elements."""
    return ops.softmax(inexact(as_tensor(x)), axis)


@_named
def log_softmax(x: ArrayLike, axis: Axes = None) -> Tensor:
    """The logarithm of `softmax`, without its overflow or underflow."""
    return ops.log_softmax(inexact(as_tensor(x)), axis)


def softplus(x: ArrayLike) -> Tensor:
    """`log(1 + exp(x))`, without overflow."""
    return ops.softplus(inexact(as_tensor(x)))


def _weighted_logsumexp(a: Tensor, b: Tensor, axis: Axes) -> tuple[Tensor, Tensor]:
    """The logarithm of the sum's size, and its sign. A weight of 0 still has a slope."""
    counted = where(b == 0, -math.inf, a)
    top = largest(counted, axis)
    # A sole winner moves with the shift, so that its term is a constant and nothing cancels.
    wins = (counted == top) & ops.isfinite(top)
    wins = wins & (wins.sum(axis, keepdims=True) == 1)
    sole = wins.any(axis, keepdims=True)
    shift = where(
        sole, where(wins, a, 0).sum(axis, keepdims=True), ops.nan_to_num(top, posinf=0, neginf=0)
    )
    own = where(wins, b, 0).sum(axis, keepdims=True)
    rest = where(wins, 0, chain(b, ops.exp(a - shift))).sum(axis, keepdims=True)
    size = where((own == 1) & (rest > -0.5), log1p(own - 1 + rest), ops.log(abs(own + rest)))
    return shift + size, ops.sign(own + rest)


@_named
def logsumexp(
    a: ArrayLike,
    axis: Axes = None,
    b: ArrayLike = None,
    keepdims: bool = False,
    return_sign: bool = False,
) -> Any:
    """`log(sum(b * exp(a)))` without overflow. With `return_sign`, of its size; and its sign."""
    if b is None and not return_sign:
        return ops.logsumexp(a, axis, keepdims=keepdims)
    a, b = inexact(as_tensor(a)), as_tensor(1 if b is None else b)
    dtype = (a * b).dtype
    a, b = (precise(each.astype(dtype)) for each in ops.broadcast_arrays(a, b))
    size, sign = (x.astype(dtype) for x in _weighted_logsumexp(a, b, axis))
    size, sign = (x if keepdims else x.squeeze(axis) for x in (size, sign))
    return (size, sign) if return_sign else size * where(sign < 0, math.nan, dtype.type(1))


@_named
def multigammaln(a: ArrayLike, d: int) -> Tensor:
    """The logarithm of the gamma function of dimension `d`. It is NaN unless `a > (d - 1) / 2`."""
    a, d = inexact(as_tensor(a)), operator.index(d)
    total = ops.gammaln(a - before(np.arange(d, dtype=a.dtype) / 2, a)).sum(0)
    total = total + d * (d - 1) / 4 * math.log(math.pi)
    return total * where(a > (d - 1) / 2, a.dtype.type(1), math.nan)


@_named  # type: ignore[no-redef]
def polygamma(n: ArrayLike, x: ArrayLike) -> Tensor:
    """The derivatives of the orders `n`, at most 100, of `digamma`. The orders cannot be traced."""
    if not (orders := np.asarray(n)).ndim:
        return ops.polygamma(n, x)
    result: Any = math.nan
    for each in np.unique(orders):
        result = where(orders == each, ops.polygamma(each, x), result)
    return result


@_named
def lambertw(z: ArrayLike, k: int = 0, tol: float = 1e-8) -> Tensor:
    """The real `w` with `w * exp(w) == z`, on branch 0 or −1. It is NaN where SciPy's is not real.

    It has all the digits of its dtype, whatever `tol` is.
    """
    if k not in (0, -1):
        raise NotImplementedError(f"only the branches 0 and -1 have real values, not k={k}")
    return lambert(z, lower=k == -1)


def _whole(exact: bool) -> None:
    if exact:
        raise NotImplementedError("exact=True gives Python's integers: use math.comb and its kin")


@_named
def factorial(n: ArrayLike, exact: bool = False) -> Tensor:
    """`gamma(n + 1)`, and 0 for negative numbers."""
    _whole(exact)
    return where((n := inexact(as_tensor(n))) < 0, 0, ops.gamma(n + 1))


@_named
def comb(N: ArrayLike, k: ArrayLike, *, exact: bool = False, repetition: bool = False) -> Tensor:
    """The number of ways to choose `k` of `N` things."""
    _whole(exact)
    N, k = as_tensor(N), as_tensor(k)
    if repetition:
        return where((k == 0) & (N >= 0), 1, comb(N + k - 1, k))
    return where((k <= N) & (k >= 0), ops.binom(N, k), 0)


@_named
def perm(N: ArrayLike, k: ArrayLike, exact: bool = False) -> Tensor:
    """The number of ways to choose `k` of `N` things in order."""
    _whole(exact)
    N, k = as_tensor(N), as_tensor(k)
    return where((k <= N) & (k >= 0), ops.poch(N - k + 1, k), 0)


@fused("hurwitz_zeta", OpCode.MATH_POLYGAMMA)
def _hurwitz(s: Tensor, q: Tensor) -> Tensor:
    """The first terms, and the rest by Euler and Maclaurin's formula."""
    far = q + special.SHIFT
    series: Any = 0
    for k, bernoulli in reversed([*enumerate(special.BERNOULLI, 1)]):
        rising = (s + (2 * k - 1)) / far * ((s + 2 * k) / far)
        series = bernoulli / math.factorial(2 * k) + rising * series
    first = ((q + before(np.arange(special.SHIFT), s + q)) ** -s).sum(0)
    return first + far ** (1 - s) / (s - 1) + chain(far**-s, 0.5 + s / far * series)


@fused("riemann_zeta", OpCode.MATH_POLYGAMMA)
def _riemann(s: Tensor) -> Tensor:
    left = s < -0.5  # there by the functional equation
    mirror = where(left, 1 - s, 2)
    size = ops.exp(ops.gammaln(mirror) - mirror * math.log(math.tau))
    return where(left, 2 * size * turned(s / 2)[0], 1) * _hurwitz(where(left, mirror, s), 1.0)


@_named
def zeta(x: ArrayLike, q: ArrayLike = None) -> Tensor:
    """Riemann's zeta function; or Hurwitz's, which is NaN unless `x >= 1` and `q > 0`."""
    if q is None:
        return _riemann(x)
    found = _hurwitz(x := as_tensor(x), q := as_tensor(q))
    return found * where((x >= 1) & (q > 0), found.dtype.type(1), math.nan)


def __getattr__(name: str) -> Any:
    cure = "call SciPy's through nts.pure_callback, and give that an nts.custom_vjp"
    raise AttributeError(f"nts.scipy.special has no {name}: {cure}")
