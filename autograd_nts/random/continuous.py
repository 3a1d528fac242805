"""Continuous distributions. A draw is a formula of noise and parameters, so it has derivatives.

Without `dtype`, a draw has that of its float parameters, or else float64.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, wraps
from inspect import Parameter, Signature, signature
from math import pi
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..core.operator import operator_named
from ..core.tensor import Tensor, as_tensor
from ..names.opcodes import OpCode
from ..ops.arguments import ArrayLike
from ..ops.checks import require
from ..ops.creation import astype
from ..ops.declaration import declare
from ..ops.elementwise.exponentials import sigmoid
from ..ops.elementwise.scipy_special.incomplete import gamma_draw
from ..ops.primitives import Shape
from ..ops.random_state import fresh_key, random_bits, uniform_random
from ..ops.reduce.softmax import row_softmax
from ..ops.wrapping import binder
from .sampling import Size, by_rejection, float_type, named_in_errors, shape_of

__all__ = [
    "beta", "chisquare", "dirichlet", "exponential", "f", "gamma", "gumbel", "laplace", "logistic",
    "lognormal", "multivariate_normal", "normal", "pareto", "random", "rayleigh",
    "standard_cauchy", "standard_exponential", "standard_gamma", "standard_normal", "standard_t",
    "uniform", "weibull",
]  # fmt: skip

Dtype = DTypeLike | None
_SIZE = Parameter("size", Parameter.POSITIONAL_OR_KEYWORD, default=None)
_DTYPE = Parameter("dtype", Parameter.KEYWORD_ONLY, default=None)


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
        return gamma_draw(shape, by_rejection(self._next_key(), shape, **settings))

    def log_gamma(self, shape: Tensor) -> Any:
        """The logarithm of a gamma draw, which for a small shape would itself underflow."""
        return np.log(self.gamma(shape + 1)) - self.exponential() / shape


def _declare(name: str, formula: Callable[..., Tensor]) -> None:
    """Make `formula(noise, *parameters)` the operator `random_<name>`."""

    def body(key: Tensor, *parameters: Tensor, shape: Shape, dtype: str) -> Tensor:
        wide = np.promote_types(dtype, "f4").name
        drawn = formula(Noise(key, shape, wide), *(astype(x, wide) for x in parameters))
        return astype(drawn, dtype)

    declare(f"random_{name}", OpCode.FUNC_RANDOM, body=body)


def _draw(name: str, size: Size, dtype: Dtype, *parameters: ArrayLike) -> Tensor:
    tensors = [*map(as_tensor, parameters)]
    shape, dtype = shape_of(size, *tensors), float_type(dtype, *tensors)
    return operator_named(f"random_{name}")(fresh_key(), *tensors, shape=shape, dtype=dtype)


def distribution(formula: Callable[..., Tensor], name: str = "") -> Callable[..., Tensor]:
    """Make `formula(noise, *parameters)` the function `(*parameters, size=None, *, dtype=None)`."""
    _declare(name := name or formula.__name__, formula)
    own = Signature([*[*signature(formula).parameters.values()][1:], _SIZE, _DTYPE])
    bind = binder(own, f"random.{formula.__name__}")

    @wraps(formula)
    def draw(*args: Any, **kwargs: Any) -> Tensor:
        *parameters, size, dtype = bind(args, kwargs).values()
        return _draw(name, size, dtype, *parameters)

    vars(draw).update(__signature__=own)
    return named_in_errors(draw)


def _not_negative(x: Tensor, name: str = "scale") -> Tensor:
    return require(x, ~(x < 0), message=f"{name} must not be negative")


def _positive(x: Tensor, name: str) -> Tensor:
    return require(x, ~(x <= 0), message=f"{name} must be positive")


@named_in_errors
def random(size: Size = None, dtype: Dtype = None) -> Tensor:
    """Uniform in [0, 1)."""
    shape, name = shape_of(size), float_type(dtype)
    return uniform_random(fresh_key(), shape=shape, dtype=name)


@distribution
def uniform(noise: Noise, low: ArrayLike = 0.0, high: ArrayLike = 1.0) -> Any:
    """Uniform between `low` and `high`."""
    width = high - low
    valid = (width >= 0) & (width < np.inf)
    width = require(width, valid, message="high - low must be finite and not negative")
    return low + width * noise.uniform()


@distribution
def normal(noise: Noise, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0) -> Any:
    """Gaussian, with mean `loc` and standard deviation `scale`."""
    return loc + _not_negative(scale) * noise.normal()


_declare("standard_normal", Noise.normal)


@named_in_errors
def standard_normal(size: Size = None, dtype: Dtype = None) -> Tensor:
    """Gaussian, with mean 0 and standard deviation 1."""
    return _draw("standard_normal", size, dtype)


@named_in_errors
def lognormal(
    mean: ArrayLike = 0.0, sigma: ArrayLike = 1.0, size: Size = None, *, dtype: Dtype = None
) -> Any:
    """The exponential of `normal(mean, sigma)`."""
    return np.exp(_draw("normal", size, dtype, mean, sigma))


@named_in_errors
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
def exponential(noise: Noise, scale: ArrayLike = 1.0) -> Any:
    """Exponential, with mean `scale`."""
    return _not_negative(scale) * noise.exponential()


@named_in_errors
def standard_exponential(size: Size = None, dtype: Dtype = None) -> Tensor:
    """Exponential, with mean 1."""
    return _draw("exponential", size, dtype, 1.0)


@distribution
def gumbel(noise: Noise, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0) -> Any:
    """Gumbel's distribution of a maximum, with mode `loc`."""
    return loc - _not_negative(scale) * np.log(noise.exponential())


@distribution
def laplace(noise: Noise, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0) -> Any:
    """The double exponential distribution."""
    return loc + _not_negative(scale) * (noise.exponential() - noise.exponential())


@distribution
def logistic(noise: Noise, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0) -> Any:
    """The distribution whose cumulative function is the sigmoid."""
    chance = noise.uniform()
    return loc + _not_negative(scale) * np.log(chance / (1 - chance))


@distribution
def rayleigh(noise: Noise, scale: ArrayLike = 1.0) -> Any:
    """The length of a Gaussian vector in the plane."""
    return _not_negative(scale) * np.sqrt(2 * noise.exponential())


@distribution
def weibull(noise: Noise, a: ArrayLike) -> Any:
    """Weibull's distribution, with shape `a`."""
    return noise.exponential() ** (1 / _positive(a, "a"))


@distribution
def pareto(noise: Noise, a: ArrayLike) -> Any:
    """Lomax's distribution, with shape `a`: as in NumPy, it starts at 0."""
    return np.expm1(noise.exponential() / _positive(a, "a"))


@partial(distribution, name="cauchy")
def standard_cauchy(noise: Noise) -> Any:
    """Cauchy's distribution, with its quartiles at ±1."""
    angle = pi * noise.uniform()
    return np.cos(angle) / np.sin(angle)


@distribution
def gamma(noise: Noise, shape: ArrayLike, scale: ArrayLike = 1.0) -> Any:
    """The gamma distribution, with mean `shape * scale`."""
    return _not_negative(scale) * noise.gamma(_not_negative(shape, "shape"))


@named_in_errors
def standard_gamma(shape: ArrayLike, size: Size = None, dtype: Dtype = None) -> Tensor:
    """`gamma`, with scale 1."""
    return _draw("gamma", size, dtype, shape, 1.0)


@distribution
def chisquare(noise: Noise, df: ArrayLike) -> Any:
    """The sum of the squares of `df` standard normal draws."""
    return 2 * noise.gamma(_positive(df, "df") / 2)


@partial(distribution, name="student")
def standard_t(noise: Noise, df: ArrayLike) -> Any:
    """Student's distribution, with `df` degrees of freedom."""
    half = _positive(df, "df") / 2
    return noise.normal() * np.sqrt(half / noise.gamma(half))


@distribution
def beta(noise: Noise, a: ArrayLike, b: ArrayLike) -> Any:
    """The beta distribution on [0, 1]."""
    against = noise.log_gamma(_positive(b, "b"))
    return sigmoid(noise.log_gamma(_positive(a, "a")) - against)


@distribution
def f(noise: Noise, dfnum: ArrayLike, dfden: ArrayLike) -> Any:
    """Fisher's ratio of two chi-square draws, each over its degrees of freedom."""
    top, bottom = _positive(dfnum, "dfnum") / 2, _positive(dfden, "dfden") / 2
    return np.exp(noise.log_gamma(top) - noise.log_gamma(bottom)) * (bottom / top)


@partial(_declare, "dirichlet")
def _dirichlet(noise: Noise, alpha: Tensor) -> Tensor:
    return row_softmax(noise.log_gamma(_positive(alpha, "alpha")), axis=-1)


@named_in_errors
def dirichlet(alpha: ArrayLike, size: Size = None, *, dtype: Dtype = None) -> Tensor:
    """Probability vectors along the last axis. Other axes of `alpha` broadcast against `size`."""
    if 0 in ((alpha := as_tensor(alpha)).shape[-1:] or (0,)):
        raise ValueError(f"alpha must be a vector, not of shape {alpha.shape}")
    return _draw("dirichlet", shape_of(size, alpha[..., 0]) + alpha.shape[-1:], dtype, alpha)
