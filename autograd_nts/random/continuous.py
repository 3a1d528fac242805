"""Continuous distributions. A draw is a formula of noise and parameters, so it has derivatives.

Without `dtype`, a draw has that of its float parameters, or else float64.
"""

from __future__ import annotations

from collections.abc import Callable
from math import pi
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..core.operator import Operator
from ..core.tensor import Tensor, as_tensor
from ..names.opcodes import OpCode
from ..ops.arguments import ArrayLike
from ..ops.checks import require
from ..ops.creation import astype
from ..ops.declaration import declare
from ..ops.primitives import Shape
from ..ops.random_state import fresh_key, random_bits, uniform_random
from .drawing import Size, by_rejection, float_type, named, shape_of

__all__ = [
    "beta", "chisquare", "dirichlet", "exponential", "gamma", "gumbel", "laplace", "logistic",
    "lognormal", "multivariate_normal", "normal", "pareto", "random", "rayleigh",
    "standard_cauchy", "standard_exponential", "standard_gamma", "standard_normal", "standard_t",
    "uniform", "weibull",
]  # fmt: skip

Dtype = DTypeLike | None


class Noise:
    """Gives independent tensors of one shape and dtype, all from one key."""

    def __init__(self, key: Tensor, shape: Shape, dtype: str) -> None:
        self.key, self.shape, self.dtype = key, shape, dtype

    def _next_key(self) -> Tensor:
        key, self.key = self.key, random_bits(~self.key, shape=())
        return key

    def uniform(self) -> Tensor:
        """In the open interval (0, 1), symmetric about ½, so that every logarithm is finite."""
        digits = np.finfo(self.dtype).nmant + 1
        odd = (random_bits(self._next_key(), shape=self.shape) >> (64 - digits)) | 1
        return astype(astype(odd, "i8" if digits > 31 else "i4"), self.dtype) * 2.0**-digits

    def exponential(self) -> Any:
        return -np.log(self.uniform())

    def normal(self) -> Any:
        """By Box and Muller's transform."""
        return np.sqrt(2 * self.exponential()) * np.cos(2 * pi * self.uniform())

    def gamma(self, shape: Tensor) -> Tensor:
        settings = {"method": "standard_gamma", "shape": self.shape, "dtype": self.dtype}
        return by_rejection(self._next_key(), shape, **settings)

    def log_gamma(self, shape: Tensor) -> Any:
        """The logarithm of a gamma draw, which for a small shape would itself underflow."""
        return np.log(self.gamma(shape + 1)) - self.exponential() / shape


def distribution(formula: Callable[..., Any]) -> Operator:
    """Declare the operator of `formula(noise, *parameters)`."""

    def body(key: Tensor, *parameters: Tensor, shape: Shape, dtype: str) -> Tensor:
        wide = np.promote_types(dtype, "f4").name
        drawn = formula(Noise(key, shape, wide), *(astype(x, wide) for x in parameters))
        return astype(drawn, dtype)

    return declare(f"random{formula.__name__}", OpCode.FUNC_RANDOM)(body)


def _draw(operator: Operator, size: Size, dtype: Dtype, *parameters: ArrayLike) -> Tensor:
    tensors = [*map(as_tensor, parameters)]
    shape, name = shape_of(size, *tensors), float_type(dtype, *tensors)
    return operator(fresh_key(), *tensors, shape=shape, dtype=name)


def _not_negative(x: Tensor, name: str = "scale") -> Tensor:
    return require(x, ~(x < 0), message=f"{name} must not be negative")


def _positive(x: Tensor, name: str) -> Tensor:
    return require(x, ~(x <= 0), message=f"{name} must be positive")


@named
def random(size: Size = None, dtype: Dtype = None) -> Tensor:
    """Uniform in [0, 1)."""
    shape, name = shape_of(size), float_type(dtype)
    return uniform_random(fresh_key(), shape=shape, dtype=name)


@distribution
def _uniform(noise: Noise, low: Tensor, high: Tensor) -> Tensor:
    width = high - low
    valid = (width >= 0) & (width < np.inf)
    width = require(width, valid, message="high - low must be finite and not negative")
    return low + width * noise.uniform()


@named
def uniform(
    low: ArrayLike = 0.0, high: ArrayLike = 1.0, size: Size = None, *, dtype: Dtype = None
) -> Tensor:
    """Uniform between `low` and `high`."""
    return _draw(_uniform, size, dtype, low, high)


@distribution
def _normal(noise: Noise, loc: Tensor, scale: Tensor) -> Tensor:
    return loc + _not_negative(scale) * noise.normal()


@named
def normal(
    loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None, *, dtype: Dtype = None
) -> Tensor:
    """Gaussian, with mean `loc` and standard deviation `scale`."""
    return _draw(_normal, size, dtype, loc, scale)


@distribution
def _standard_normal(noise: Noise) -> Tensor:
    return noise.normal()


@named
def standard_normal(size: Size = None, dtype: Dtype = None) -> Tensor:
    """Gaussian, with mean 0 and standard deviation 1."""
    return _draw(_standard_normal, size, dtype)


@named
def lognormal(
    mean: ArrayLike = 0.0, sigma: ArrayLike = 1.0, size: Size = None, *, dtype: Dtype = None
) -> Any:
    """The exponential of `normal(mean, sigma)`."""
    return np.exp(_draw(_normal, size, dtype, mean, sigma))


@named
def multivariate_normal(
    mean: ArrayLike, cov: ArrayLike, size: Size = None, *, dtype: Dtype = None
) -> Tensor:
    """Gaussian vectors along the last axis. `cov` must be symmetric and positive definite."""
    mean, cov = as_tensor(mean), as_tensor(cov)
    if mean.ndim != 1 or cov.shape != mean.shape * 2:
        raise ValueError(f"a covariance of shape {cov.shape} does not fit a mean of {mean.shape}")
    name = float_type(dtype, mean, cov)
    root = np.linalg.cholesky((cov + cov.T) / 2)
    return astype(mean + standard_normal(shape_of(size) + mean.shape, name) @ root.T, name)


@distribution
def _exponential(noise: Noise, scale: Tensor) -> Tensor:
    return _not_negative(scale) * noise.exponential()


@named
def exponential(scale: ArrayLike = 1.0, size: Size = None, *, dtype: Dtype = None) -> Tensor:
    """Exponential, with mean `scale`."""
    return _draw(_exponential, size, dtype, scale)


@named
def standard_exponential(size: Size = None, dtype: Dtype = None) -> Tensor:
    """Exponential, with mean 1."""
    return _draw(_exponential, size, dtype, 1.0)


@distribution
def _gumbel(noise: Noise, loc: Tensor, scale: Tensor) -> Tensor:
    return loc - _not_negative(scale) * np.log(noise.exponential())


@named
def gumbel(
    loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None, *, dtype: Dtype = None
) -> Tensor:
    """Gumbel's distribution of a maximum, with mode `loc`."""
    return _draw(_gumbel, size, dtype, loc, scale)


@distribution
def _laplace(noise: Noise, loc: Tensor, scale: Tensor) -> Tensor:
    return loc + _not_negative(scale) * (noise.exponential() - noise.exponential())


@named
def laplace(
    loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None, *, dtype: Dtype = None
) -> Tensor:
    """The double exponential distribution."""
    return _draw(_laplace, size, dtype, loc, scale)


@distribution
def _logistic(noise: Noise, loc: Tensor, scale: Tensor) -> Tensor:
    chance = noise.uniform()
    return loc + _not_negative(scale) * np.log(chance / (1 - chance))


@named
def logistic(
    loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None, *, dtype: Dtype = None
) -> Tensor:
    """The distribution whose cumulative function is the sigmoid."""
    return _draw(_logistic, size, dtype, loc, scale)


@distribution
def _rayleigh(noise: Noise, scale: Tensor) -> Tensor:
    return _not_negative(scale) * np.sqrt(2 * noise.exponential())


@named
def rayleigh(scale: ArrayLike = 1.0, size: Size = None, *, dtype: Dtype = None) -> Tensor:
    """The length of a Gaussian vector in the plane."""
    return _draw(_rayleigh, size, dtype, scale)


@distribution
def _weibull(noise: Noise, a: Tensor) -> Tensor:
    return noise.exponential() ** (1 / _positive(a, "a"))


@named
def weibull(a: ArrayLike, size: Size = None, *, dtype: Dtype = None) -> Tensor:
    """Weibull's distribution, with shape `a`."""
    return _draw(_weibull, size, dtype, a)


@distribution
def _pareto(noise: Noise, a: Tensor) -> Any:
    return np.expm1(noise.exponential() / _positive(a, "a"))


@named
def pareto(a: ArrayLike, size: Size = None, *, dtype: Dtype = None) -> Tensor:
    """Lomax's distribution, with shape `a`: as in NumPy, it starts at 0."""
    return _draw(_pareto, size, dtype, a)


@distribution
def _cauchy(noise: Noise) -> Any:
    angle = pi * noise.uniform()
    return np.cos(angle) / np.sin(angle)


@named
def standard_cauchy(size: Size = None, *, dtype: Dtype = None) -> Tensor:
    """Cauchy's distribution, with its quartiles at ±1."""
    return _draw(_cauchy, size, dtype)


@distribution
def _gamma(noise: Noise, shape: Tensor, scale: Tensor) -> Tensor:
    return _not_negative(scale) * noise.gamma(_not_negative(shape, "shape"))


@named
def gamma(
    shape: ArrayLike, scale: ArrayLike = 1.0, size: Size = None, *, dtype: Dtype = None
) -> Tensor:
    """The gamma distribution. It is differentiable in `scale`, but not in `shape`."""
    return _draw(_gamma, size, dtype, shape, scale)


@named
def standard_gamma(shape: ArrayLike, size: Size = None, dtype: Dtype = None) -> Tensor:
    """`gamma`, with scale 1."""
    return _draw(_gamma, size, dtype, shape, 1.0)


@distribution
def _chisquare(noise: Noise, df: Tensor) -> Tensor:
    return 2 * noise.gamma(_positive(df, "df") / 2)


@named
def chisquare(df: ArrayLike, size: Size = None, *, dtype: Dtype = None) -> Tensor:
    """The sum of the squares of `df` standard normal draws."""
    return _draw(_chisquare, size, dtype, df)


@distribution
def _student(noise: Noise, df: Tensor) -> Tensor:
    half = _positive(df, "df") / 2
    return noise.normal() * np.sqrt(half / noise.gamma(half))


@named
def standard_t(df: ArrayLike, size: Size = None, *, dtype: Dtype = None) -> Tensor:
    """Student's distribution, with `df` degrees of freedom."""
    return _draw(_student, size, dtype, df)


@distribution
def _beta(noise: Noise, a: Tensor, b: Tensor) -> Tensor:
    odds = noise.log_gamma(_positive(b, "b")) - noise.log_gamma(_positive(a, "a"))
    return 1 / (1 + np.exp(odds))


@named
def beta(a: ArrayLike, b: ArrayLike, size: Size = None, *, dtype: Dtype = None) -> Tensor:
    """The beta distribution on [0, 1]."""
    return _draw(_beta, size, dtype, a, b)


@distribution
def _dirichlet(noise: Noise, alpha: Tensor) -> Tensor:
    logits = noise.log_gamma(_positive(alpha, "alpha"))
    weights = np.exp(logits - logits.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


@named
def dirichlet(alpha: ArrayLike, size: Size = None, *, dtype: Dtype = None) -> Tensor:
    """Probability vectors along the last axis."""
    if (alpha := as_tensor(alpha)).ndim != 1:
        raise ValueError(f"alpha must be a vector, not of shape {alpha.shape}")
    return _draw(_dirichlet, shape_of(size) + alpha.shape, dtype, alpha)
