"""Distributions of real vectors."""

# ruff: noqa: RUF012  (the tables of constraints are never changed)
from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from .. import linalg, ops, random
from ..core.tensor import Tensor
from ..linalg.solving import solve_triangular
from ..ops.arguments import ArrayLike
from ..ops.primitives import Shape
from ..scipy.stats import multivariate as formulas
from . import constraints
from .constraints import independent, positive, real, real_vector
from .distribution import Distribution, Validate, widened

__all__ = ["Dirichlet", "LowRankMultivariateNormal", "MultivariateNormal"]


def _eye(matrix: Tensor) -> Tensor:
    return ops.eye(matrix.shape[-1], dtype=matrix.dtype)


def _applied(matrix: Tensor, vectors: Tensor) -> Tensor:
    """A single matrix takes all the vectors in one product."""
    return vectors @ matrix.T if matrix.ndim == 2 else (matrix @ vectors[..., None])[..., 0]


class Dirichlet(Distribution):
    """Probability vectors, with their mean in proportion to `concentration`."""

    arg_constraints = {"concentration": independent(positive, 1)}
    support, has_rsample = constraints.simplex, True

    def __init__(self, concentration: ArrayLike, validate_args: Validate = None) -> None:
        self._hold(validate_args, concentration=concentration)

    @property
    def event_shape(self) -> Shape:
        return self.concentration.shape[-1:]

    @property
    def _alpha(self) -> Tensor:
        return self._over_batch(self._parameters()[0], self.event_shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        drawn = random.dirichlet(self._alpha, self._extended_shape(sample_shape)[:-1])
        return ops.clip(drawn, np.finfo(drawn.dtype).tiny)  # at 0, `log_prob` may be infinite

    def log_prob(self, value: ArrayLike) -> Tensor:
        return widened(formulas.log_dirichlet)(self._value(value), self._alpha)

    def entropy(self) -> Tensor:
        return widened(formulas.dirichlet_entropy)(self._alpha)

    @property
    def mean(self) -> Tensor:
        return self._alpha / self._alpha.sum(-1, keepdims=True)

    @property
    def mode(self) -> Tensor:
        alpha = self._alpha
        excess = ops.maximum(alpha - 1, 0)
        corner = ops.one_hot(alpha.argmax(-1), alpha.shape[-1], alpha.dtype)
        inside = excess / excess.sum(-1, keepdims=True)
        return ops.where((alpha < 1).all(-1, keepdims=True), corner, inside)

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.mean) / (self._alpha.sum(-1, keepdims=True) + 1)


class Gaussian(Distribution):
    """What follows from a mean, and from `_root`, the covariance's Cholesky factor."""

    support, has_rsample = real_vector, True

    @property
    def event_shape(self) -> Shape:
        return self.loc.shape[-1:]

    @property
    def mean(self) -> Tensor:
        return self._over_batch(self._parameters()[0], self.event_shape)

    mode = mean

    @property
    def scale_tril(self) -> Tensor:
        """The lower triangular factor of the covariance."""
        return self._over_batch(self._root, self.event_shape * 2)

    @property
    def covariance_matrix(self) -> Tensor:
        """The covariance."""
        return self._over_batch((root := self._root) @ root.mT, self.event_shape * 2)

    @property
    def precision_matrix(self) -> Tensor:
        """The inverse of the covariance."""
        inverse = solve_triangular(root := self._root, _eye(root), lower=True)
        return self._over_batch(inverse.mT @ inverse, self.event_shape * 2)

    def _noise(self, sample_shape: Sequence[int], length: int) -> Tensor:
        shape = (*self._extended_shape(sample_shape)[:-1], length)
        return random.standard_normal(shape, self._dtype())


class MultivariateNormal(Gaussian):
    """Gaussian vectors. Give one of the three matrices; `scale_tril` needs no factoring."""

    arg_constraints = {
        "loc": real_vector,
        "covariance_matrix": constraints.symmetric,  # factoring finds whether it is definite
        "precision_matrix": constraints.symmetric,
        "scale_tril": constraints.lower_cholesky,
    }

    def __init__(
        self,
        loc: ArrayLike,
        covariance_matrix: ArrayLike = None,
        precision_matrix: ArrayLike = None,
        scale_tril: ArrayLike = None,
        validate_args: Validate = None,
    ) -> None:
        given = (loc, covariance_matrix, precision_matrix, scale_tril)
        if sum(each is not None for each in given[1:]) != 1:
            raise self._refuse("give one of covariance_matrix, precision_matrix and scale_tril")
        self._hold(validate_args, **dict(zip(self.arg_constraints, given, strict=True)))
        if (shape := [*self._held().values()][1].shape)[-2:] != self.event_shape * 2:
            raise self._refuse(f"a matrix of shape {shape} does not fit loc of {self.loc.shape}")

    @property
    def _root(self) -> Tensor:
        _, matrix = self._parameters()
        if "scale_tril" in self._parts:
            return ops.tril(matrix)
        matrix = (matrix + matrix.mT) / 2  # so that its gradient is symmetric
        if "covariance_matrix" in self._parts:
            return linalg.cholesky(matrix)
        # Factored in the reverse order, the precision is Lᵀ L with a lower triangle L.
        inverse = linalg.cholesky(matrix[..., ::-1, ::-1])[..., ::-1, ::-1].mT
        return solve_triangular(inverse, _eye(matrix), lower=True)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.mean + _applied(self._root, self._noise(sample_shape, *self.event_shape))

    def log_prob(self, value: ArrayLike) -> Tensor:
        return formulas.log_gaussian(self._value(value) - self.mean, self._root)

    def entropy(self) -> Tensor:
        return self._over_batch(formulas.gaussian_entropy(self._root))

    @property
    def variance(self) -> Tensor:
        return self._over_batch(ops.square(self._root).sum(-1), self.event_shape)


class LowRankMultivariateNormal(Gaussian):
    """Gaussian vectors, with the covariance `cov_factor @ cov_factor.mT + diag(cov_diag)`."""

    arg_constraints = {
        "loc": real_vector,
        "cov_factor": independent(real, 2),
        "cov_diag": independent(positive, 1),
    }

    def __init__(
        self,
        loc: ArrayLike,
        cov_factor: ArrayLike,
        cov_diag: ArrayLike,
        validate_args: Validate = None,
    ) -> None:
        self._hold(validate_args, loc=loc, cov_factor=cov_factor, cov_diag=cov_diag)
        if not self.event_shape == self.cov_factor.shape[-2:-1] == self.cov_diag.shape[-1:]:
            raise self._refuse(f"the lengths of the vectors differ in {self}")

    @property
    def _root(self) -> Tensor:
        _, factor, diagonal = self._parameters()
        products = factor @ factor.mT
        return linalg.cholesky(products + diagonal[..., None] * _eye(products))

    def whitened(self) -> tuple[Tensor, Tensor, Tensor]:
        """The precision is `diag(1 / cov_diag) - W @ W.mT`, by Woodbury's identity.

        This gives `cov_diag`, `W`, and the logarithm of the root of the covariance's determinant.
        """
        _, factor, diagonal = self._parameters()
        scaled = factor / diagonal[..., None]
        root = linalg.cholesky(_eye(factor) + factor.mT @ scaled)
        volume = formulas.log_volume(root) + ops.log(diagonal).sum(-1) / 2
        return diagonal, solve_triangular(root, scaled.mT, lower=True).mT, volume

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        loc, factor, diagonal = self._parameters()
        own = ops.sqrt(diagonal) * self._noise(sample_shape, loc.shape[-1])
        return loc + own + _applied(factor, self._noise(sample_shape, factor.shape[-1]))

    def log_prob(self, value: ArrayLike) -> Tensor:
        gaps, (diagonal, shared, volume) = self._value(value) - self.mean, self.whitened()
        squares = (gaps * gaps / diagonal).sum(-1) - ops.square(_applied(shared.mT, gaps)).sum(-1)
        return -(squares + gaps.shape[-1] * math.log(math.tau)) / 2 - volume

    def entropy(self) -> Tensor:
        constant = self.event_shape[0] * (1 + math.log(math.tau)) / 2
        return self._over_batch(constant + self.whitened()[2])

    @property
    def variance(self) -> Tensor:
        _, factor, diagonal = self._parameters()
        return self._over_batch(ops.square(factor).sum(-1) + diagonal, self.event_shape)
