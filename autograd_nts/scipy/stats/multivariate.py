"""Distributions of vectors. Calling one freezes it, as in SciPy."""

from __future__ import annotations

import math
from inspect import signature
from typing import Any

import numpy as np

from ... import linalg, ops, random
from ...core.tensor import Tensor, as_tensor
from ...linalg.solving import solve_triangular
from ...ops import astype, digamma, exp, gammaln, log, log1p, where, xlogy
from ...ops.arguments import ArrayLike
from ...ops.checks import require
from ...ops.elementwise.scipy_special.densities import log_beta
from ...ops.publishing import explained
from ...random.sampling import Size, shape_of
from .interface import unseeded

__all__ = ["dirichlet", "multinomial", "multivariate_normal", "multivariate_t"]


# These take vectors along the last axis, and any batch before it. `root` is a Cholesky factor.
def mahalanobis(gaps: Tensor, root: Tensor) -> Tensor:
    """The squared length of the `gaps` in units of the covariance."""
    dtype = np.result_type(gaps.dtype, root.dtype)
    gaps, root = astype(gaps, dtype), astype(root, dtype)
    if root.ndim == 2:  # one solve for all points
        columns = solve_triangular(root, gaps.reshape(-1, gaps.shape[-1]).T, lower=True)
        return (columns * columns).sum(0).reshape(gaps.shape[:-1])
    columns = solve_triangular(root, gaps[..., None], lower=True)
    return (columns * columns).sum((-2, -1))


def log_volume(root: Tensor) -> Tensor:
    """The logarithm of the root of the covariance's determinant."""
    return log(ops.diagonal(root, 0, -2, -1)).sum(-1)


def log_gaussian(gaps: Tensor, root: Tensor) -> Tensor:
    return -(mahalanobis(gaps, root) + root.shape[-1] * math.log(math.tau)) / 2 - log_volume(root)


def gaussian_entropy(root: Tensor) -> Tensor:
    return root.shape[-1] * (1 + math.log(math.tau)) / 2 + log_volume(root)


def log_multibeta(alpha: Tensor) -> Tensor:
    return gammaln(alpha).sum(-1) - gammaln(alpha.sum(-1))


def log_dirichlet(x: Tensor, alpha: Tensor) -> Tensor:
    return xlogy(alpha - 1, x).sum(-1) - log_multibeta(alpha)


def dirichlet_entropy(alpha: Tensor) -> Tensor:
    surprises = digamma(alpha.sum(-1, keepdims=True)) - digamma(alpha)
    return log_multibeta(alpha) + ((alpha - 1) * surprises).sum(-1)


def log_arrangements(counts: Tensor) -> Tensor:
    """The logarithm of the multinomial coefficient."""
    return gammaln(counts.sum(-1) + 1) - gammaln(counts + 1).sum(-1)


def _doubles(x: ArrayLike) -> Tensor:
    return astype(x, float)


class _Frozen:
    def logpdf(self, x: ArrayLike) -> Tensor:
        raise NotImplementedError

    def pdf(self, x: ArrayLike) -> Tensor:
        """The density."""
        return exp(self.logpdf(x))


class _Elliptical(_Frozen):
    def _place(self, centre: ArrayLike, spread: ArrayLike, singular: bool, seed: Any) -> Any:
        """The centre and the matrix. A number or a vector stands for a diagonal matrix."""
        if singular:
            raise NotImplementedError("allow_singular is not supported: add to the diagonal")
        unseeded(seed)
        matrix = _doubles(1 if spread is None else spread)
        vector = _doubles(np.zeros(matrix.shape[:1]) if centre is None else centre)
        vector = vector.reshape(-1) if vector.size == 1 else vector
        self.dim = vector.size
        if vector.ndim != 1 or matrix.shape != (self.dim,) * min(matrix.ndim, 2):
            raise ValueError(
                f"a matrix of shape {matrix.shape} does not fit a mean of {vector.shape}"
            )
        self._centre = vector
        self._matrix = matrix if matrix.ndim == 2 else matrix * np.eye(self.dim)
        return self._centre, self._matrix

    @property
    def _root(self) -> Tensor:
        return linalg.cholesky((self._matrix + self._matrix.T) / 2)

    def _gaps(self, x: ArrayLike) -> Tensor:
        x = _doubles(x)
        x = x[..., None] if self.dim == 1 and x.ndim < 2 else x
        if x.ndim and x.shape[-1] not in (1, self.dim):
            raise ValueError(f"points of shape {x.shape} do not end in {self.dim} components")
        return x - self._centre

    def _noise(self, size: Size, random_state: Any) -> Tensor:
        unseeded(random_state)
        return random.standard_normal((*shape_of(size), self.dim)) @ self._root.T


class _Normal(_Elliptical):
    """Gaussian vectors along the last axis. The covariance must be positive definite."""

    def __init__(
        self,
        mean: ArrayLike = None,
        cov: ArrayLike = 1,
        allow_singular: bool = False,
        seed: Any = None,
    ) -> None:
        self.mean, self.cov = self._place(mean, cov, allow_singular, seed)

    def logpdf(self, x: ArrayLike) -> Tensor:
        """The logarithm of the density."""
        return log_gaussian(self._gaps(x), self._root).squeeze()

    def entropy(self) -> Tensor:
        """The entropy, in nats."""
        return gaussian_entropy(self._root)

    def rvs(self, size: Size = 1, random_state: Any = None) -> Tensor:
        """Draws, which are differentiable in the parameters."""
        return (self.mean + self._noise(size, random_state)).squeeze()


class _Student(_Elliptical):
    """Student's vectors along the last axis. The matrix `shape` must be positive definite."""

    def __init__(
        self,
        loc: ArrayLike = None,
        shape: ArrayLike = 1,
        df: ArrayLike = 1,
        allow_singular: bool = False,
        seed: Any = None,
    ) -> None:
        self.loc, self.shape = self._place(loc, shape, allow_singular, seed)
        df = _doubles(df)
        self.df = require(df, (df > 0) & (df < math.inf), message="df must be positive and finite")

    def logpdf(self, x: ArrayLike) -> Tensor:
        """The logarithm of the density."""
        half, df, root = self.dim / 2, self.df, self._root
        spread = (df / 2 + half) * log1p(mahalanobis(self._gaps(x), root) / df)
        constant = math.lgamma(half) - log_beta(df / 2, half) - half * log(math.pi * df)
        return (constant - log_volume(root) - spread).squeeze()

    def rvs(self, size: Size = 1, random_state: Any = None) -> Tensor:
        """Draws, which are differentiable in the parameters."""
        spread = ops.sqrt(self.df / random.chisquare(self.df, (*shape_of(size), 1)))
        return (self.loc + spread * self._noise(size, random_state)).squeeze()


class _Dirichlet(_Frozen):
    """Probability vectors, along the first axis as in SciPy. Their last element may be left out."""

    def __init__(self, alpha: ArrayLike, seed: Any = None) -> None:
        unseeded(seed)
        if (alpha := _doubles(alpha)).ndim != 1:
            raise ValueError(f"alpha must be a vector, not of shape {alpha.shape}")
        self.alpha = require(alpha, alpha > 0, message="alpha must be positive")

    def logpdf(self, x: ArrayLike) -> Tensor:
        """The logarithm of the density."""
        given, count = as_tensor(x), len(self.alpha)
        if given.shape[:1] not in ((count,), (count - 1,)):
            raise ValueError(f"points of shape {given.shape} do not start with {count} components")
        x = ops.moveaxis(_doubles(given), 0, -1)
        if x.shape[-1] < count:
            x = ops.concatenate([x, 1 - x.sum(-1, keepdims=True)], -1)
        slack = float(np.finfo((given * 1.0).dtype).eps) ** 0.5
        valid = (x >= 0).all(-1) & (abs(x.sum(-1) - 1) <= slack)
        x = require(x, valid, message="a point must not be negative, and must sum to 1")
        return log_dirichlet(x, self.alpha).squeeze()

    def mean(self) -> Tensor:
        """The mean of each component."""
        return self.alpha / self.alpha.sum()

    def cov(self) -> Tensor:
        """The covariance matrix."""
        mean = self.mean()
        return (ops.diag(mean) - ops.outer(mean, mean)) / (self.alpha.sum() + 1)

    def var(self) -> Tensor:
        """The variance of each component."""
        return ops.diag(self.cov())

    def entropy(self) -> Tensor:
        """The entropy, in nats."""
        return dirichlet_entropy(self.alpha)

    def rvs(self, size: Size = 1, random_state: Any = None) -> Tensor:
        """Draws along the last axis, which are differentiable in `alpha`."""
        unseeded(random_state)
        return random.dirichlet(self.alpha, size)


class _Multinomial:
    """Counts along the last axis. It is NaN unless the probabilities sum to 1."""

    def __init__(self, n: ArrayLike, p: ArrayLike, seed: Any = None) -> None:
        unseeded(seed)
        slack = float(np.finfo((as_tensor(p) * 1.0).dtype).eps) ** 0.5
        self.n, p = as_tensor(n), _doubles(p)
        valid = (p >= 0).all(-1) & (abs(p.sum(-1) - 1) <= slack) & (self.n >= 0)
        self.p, self._spoiler = p, where(valid, 1, math.nan)

    def logpmf(self, x: ArrayLike) -> Tensor:
        """The logarithm of the probability."""
        if (x := _doubles(x)).shape[-1:] != self.p.shape[-1:]:
            raise ValueError(f"counts of shape {x.shape} do not fit p of shape {self.p.shape}")
        possible = ((x >= 0) & (x == ops.floor(x))).all(-1) & (x.sum(-1) == self.n)
        found = log_arrangements(x) + xlogy(x, self.p).sum(-1)
        return where(possible, found, -math.inf) * self._spoiler

    def pmf(self, x: ArrayLike) -> Tensor:
        """The probability."""
        return exp(self.logpmf(x))

    def mean(self) -> Tensor:
        """The mean of each count."""
        return (self.n * self._spoiler)[..., None] * self.p

    def cov(self) -> Tensor:
        """The covariance matrix."""
        return self.mean()[..., None] * (np.eye(self.p.shape[-1]) - self.p[..., None, :])

    def rvs(self, size: Size = None, random_state: Any = None) -> Tensor:
        """Draws."""
        unseeded(random_state)
        return random.multinomial(self.n, self.p, size)


class Multivariate:
    """`dist(*parameters).logpdf(x)`, or `dist.logpdf(x, *parameters)`."""

    def __init__(self, name: str, frozen: Any, count: int) -> None:
        """`rvs` takes `count` parameters before its `size`."""
        self.name, self._count, self.__doc__ = name, count, frozen.__doc__
        self._frozen, self.__signature__ = frozen, signature(frozen)

    def __repr__(self) -> str:
        return f"<distribution {self.name}>"

    def __call__(self, *args: Any, **kwds: Any) -> Any:
        return explained(lambda: self._frozen(*args, **kwds), self.name)()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self._frozen, name):
            raise AttributeError(f"a distribution on tensors has no {name}")

        def call(*args: Any, **kwds: Any) -> Tensor:
            own = {x: kwds.pop(x) for x in ("x", "size", "random_state") if x in kwds}
            first = int(name.endswith(("pdf", "pmf")))
            last = self._count if name == "rvs" else len(args)
            frozen = self._frozen(*args[first:last], **kwds)
            return getattr(frozen, name)(*args[:first], *args[last:], **own)

        call.__doc__ = getattr(self._frozen, name).__doc__
        return explained(call, f"{self.name}.{name}")


multivariate_normal = Multivariate("multivariate_normal", _Normal, 2)
multivariate_t = Multivariate("multivariate_t", _Student, 3)
dirichlet = Multivariate("dirichlet", _Dirichlet, 1)
multinomial = Multivariate("multinomial", _Multinomial, 2)
