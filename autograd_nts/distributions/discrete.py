"""Distributions of counts and classes, and their relaxations."""

# ruff: noqa: RUF012  (the tables of constraints are never changed)
from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import ops, random
from ..core.tensor import Tensor, as_tensor
from ..ir.nodes import broadcast_shapes
from ..ops import astype, log_expit, sigmoid
from ..ops.arguments import ArrayLike
from ..ops.elementwise.arithmetic import chain
from ..ops.elementwise.scipy_special.densities import log_beta, log_poisson
from ..ops.primitives import Shape, broadcast, surrogate
from ..scipy.stats.discrete import log_choices
from ..scipy.stats.multivariate import log_arrangements
from . import constraints
from .constraints import nonnegative, nonnegative_integer, positive, real, unit_interval
from .distribution import Distribution, Validate, widened
from .transforms import inside_unit

__all__ = [
    "Bernoulli", "Binomial", "Categorical", "Geometric", "Multinomial", "NegativeBinomial",
    "OneHotCategorical", "OneHotCategoricalStraightThrough", "Poisson", "RelaxedBernoulli",
    "RelaxedOneHotCategorical",
]  # fmt: skip


def _off_the_ends(probs: Tensor) -> Tensor:
    """As in PyTorch, so that a probability that has rounded to 0 or 1 has a finite logarithm."""
    eps = float(np.finfo(probs.dtype).eps)
    return ops.clip(probs, eps, 1 - eps)


def _log_tosses(successes: Any, failures: Any, logits: Tensor) -> Tensor:
    return chain(successes, log_expit(logits)) + chain(failures, log_expit(-logits))


def _log_binomial(k: Tensor, n: Tensor, logits: Tensor) -> Tensor:
    return log_choices(n, k) + _log_tosses(k, n - k, logits)


def _log_negative_binomial(k: Tensor, n: Tensor, logits: Tensor) -> Tensor:
    some = ops.where(k == 0, 1, k)
    return _log_tosses(k, n, logits) - ops.where(k == 0, 0, log_beta(n, some) + ops.log(some))


class _Chances(Distribution):
    """It is given `probs` or `logits`, which come last among its parameters."""

    def _hold_one(
        self, probs: ArrayLike, logits: ArrayLike, validate_args: Validate, **more: Any
    ) -> None:
        if (probs is None) == (logits is None):
            raise self._refuse("give either probs or logits")
        self._hold(validate_args, probs=probs, logits=logits, **more)

    @property
    def _has_logits(self) -> bool:
        return "logits" in self._parts

    def _floats(self, counts: Tensor) -> Tensor:
        return astype(counts, self._dtype())


class _Coin(_Chances):
    arg_constraints = {"probs": unit_interval, "logits": real}

    def __init__(
        self, probs: ArrayLike = None, logits: ArrayLike = None, validate_args: Validate = None
    ) -> None:
        self._hold_one(probs, logits, validate_args)

    @property
    def probs(self) -> Tensor:
        """The probability of a success."""
        given = self._parameters()[-1]
        return self._over_batch(sigmoid(given) if self._has_logits else given)

    @property
    def logits(self) -> Tensor:
        """The logarithm of a success's odds."""
        given = self._parameters()[-1]
        return self._over_batch(given if self._has_logits else ops.logit(_off_the_ends(given)))

    @property
    def _failing(self) -> Tensor:
        """`1 - probs`, with all its digits."""
        return sigmoid(-self.logits) if self._has_logits else 1 - self.probs

    def _log_tosses(self, successes: Any, failures: Any) -> Tensor:
        return _log_tosses(successes, failures, self.logits)


class Bernoulli(_Coin):
    """1 with the probability `probs`, and else 0."""

    support, has_enumerate_support = constraints.boolean, True

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self._floats(random.binomial(1, self.probs, self._extended_shape(sample_shape)))

    def log_prob(self, value: ArrayLike) -> Tensor:
        return self._log_tosses(x := self._value(value), 1 - x)

    def entropy(self) -> Tensor:
        return -self._log_tosses(self.probs, self._failing)

    def _values(self) -> Tensor:
        return self._floats(ops.arange(2))

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def mode(self) -> Tensor:
        return ops.where(self.probs == 0.5, math.nan, self._floats(self.probs > 0.5))

    @property
    def variance(self) -> Tensor:
        return self.probs * self._failing


class Geometric(_Coin):
    """The number of failures before the first success."""

    arg_constraints = {"probs": constraints.interval(0.0, 1.0, (False, True)), "logits": real}
    support = nonnegative_integer

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self._floats(random.geometric(self.probs, self._extended_shape(sample_shape)) - 1)

    def log_prob(self, value: ArrayLike) -> Tensor:
        if self._has_logits:
            return self._log_tosses(1, self._value(value))
        return ops.xlog1py(self._value(value), -self.probs) + ops.log(self.probs)

    def entropy(self) -> Tensor:
        return -self._log_tosses(1, self.mean)

    @property
    def mean(self) -> Tensor:
        return self._failing / self.probs

    @property
    def mode(self) -> Tensor:
        return ops.zeros_like(self.probs)

    @property
    def variance(self) -> Tensor:
        return self.mean / self.probs


class _Tosses(_Coin):
    def __init__(
        self,
        total_count: ArrayLike = 1,
        probs: ArrayLike = None,
        logits: ArrayLike = None,
        validate_args: Validate = None,
    ) -> None:
        self._hold_one(probs, logits, validate_args, total_count=total_count)

    @property
    def _count(self) -> Tensor:
        return self._parameters()[0]


class Binomial(_Tosses):
    """The number of successes in `total_count` trials."""

    arg_constraints = {"total_count": nonnegative_integer, **_Coin.arg_constraints}
    has_enumerate_support = True

    @property
    def support(self) -> Any:
        return constraints.integer_interval(0, self.total_count)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        shape = self._extended_shape(sample_shape)
        return self._floats(random.binomial(astype(self.total_count, int), self.probs, shape))

    def log_prob(self, value: ArrayLike) -> Tensor:
        return widened(_log_binomial)(self._value(value), self._count, self.logits)

    def entropy(self) -> Tensor:
        logs = self.log_prob(self.enumerate_support(False))
        return -chain(ops.exp(logs), logs).sum(0)

    def _values(self) -> Tensor:
        if len(counts := np.unique(self.total_count.numpy())) != 1:
            raise self._lacks("list of values, unless total_count is the same throughout")
        return self._floats(ops.arange(int(counts[0]) + 1))

    @property
    def mean(self) -> Tensor:
        return self._count * self.probs

    @property
    def mode(self) -> Tensor:
        return ops.minimum(ops.floor((self._count + 1) * self.probs), self._count)

    @property
    def variance(self) -> Tensor:
        return self.mean * self._failing


class NegativeBinomial(_Tosses):
    """The number of successes before `total_count` failures, which need not be whole."""

    support = nonnegative_integer
    arg_constraints = {
        "total_count": nonnegative,
        "probs": constraints.half_open_interval(0.0, 1.0),
        "logits": real,
    }

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        shape, odds = self._extended_shape(sample_shape), self.probs / self._failing
        return self._floats(random.poisson(random.gamma(self._count, odds, shape)))

    def log_prob(self, value: ArrayLike) -> Tensor:
        return widened(_log_negative_binomial)(self._value(value), self._count, self.logits)

    @property
    def mean(self) -> Tensor:
        return self._count * self.probs / self._failing

    @property
    def mode(self) -> Tensor:
        return ops.maximum(ops.floor((self._count - 1) * self.probs / self._failing), 0)

    @property
    def variance(self) -> Tensor:
        return self.mean / self._failing


class Poisson(Distribution):
    """Poisson's distribution, with mean `rate`."""

    arg_constraints, support = {"rate": nonnegative}, nonnegative_integer

    def __init__(self, rate: ArrayLike, validate_args: Validate = None) -> None:
        self._hold(validate_args, rate=rate)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return astype(random.poisson(self.mean, self._extended_shape(sample_shape)), self._dtype())

    def log_prob(self, value: ArrayLike) -> Tensor:
        return log_poisson(self._value(value), self.mean)

    @property
    def mean(self) -> Tensor:
        return self._over_batch(self._parameters()[0])

    variance = mean

    @property
    def mode(self) -> Tensor:
        return ops.floor(self.mean)


class _Classes(_Chances):
    """Its probabilities lie along the last axis, and need not sum to 1."""

    arg_constraints = {
        "probs": constraints.independent(nonnegative, 1),
        "logits": constraints.real_vector,
    }

    def __init__(
        self, probs: ArrayLike = None, logits: ArrayLike = None, validate_args: Validate = None
    ) -> None:
        self._hold_one(probs, logits, validate_args)

    @property
    def _classes(self) -> int:
        return [*self._held().values()][-1].shape[-1]

    @property
    def event_shape(self) -> Shape:
        return (self._classes,)

    @property
    def probs(self) -> Tensor:
        """The probabilities, which sum to 1."""
        if self._has_logits:
            return ops.softmax(self.logits)
        weights = self._parameters()[-1]
        total = self._checked("the sum of probs", weights.sum(-1, keepdims=True), positive)
        return self._over_batch(weights / total, (self._classes,))

    @property
    def logits(self) -> Tensor:
        """The logarithms of `probs`."""
        if not self._has_logits:
            return ops.log(_off_the_ends(self.probs))
        logs = self._checked("the normalised logits", ops.log_softmax(self._parameters()[-1]), real)
        return self._over_batch(logs, (self._classes,))

    def _labels(self, sample_shape: Sequence[int]) -> Tensor:
        steps = astype(self.probs, float).cumsum(-1)
        shape = (*self._extended_shape(sample_shape)[: -len(self.event_shape) or None], 1)
        return (steps[..., :-1] <= random.random(shape) * steps[..., -1:]).sum(-1)

    def _one_hot(self, labels: Tensor) -> Tensor:
        return ops.one_hot(labels, self._classes, self._dtype())


class _Draw(_Classes):
    has_enumerate_support = True

    def entropy(self) -> Tensor:
        logits = self.logits
        probs = ops.exp(logits) if self._has_logits else self.probs
        return -(probs * ops.where(probs == 0, 0, logits)).sum(-1)


class Categorical(_Draw):
    """The number of one class."""

    event_shape = ()

    @property
    def support(self) -> Any:
        return constraints.integer_interval(0, self._classes - 1)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self._labels(sample_shape)

    def log_prob(self, value: ArrayLike) -> Tensor:
        labels, logits = as_tensor(value), self.logits
        labels = astype(self._checked("a value", self._fitting(labels), self.support), int)
        shape = broadcast_shapes(labels.shape, self.batch_shape)
        logits = logits.reshape((1,) * (len(shape) + 1 - logits.ndim) + logits.shape)
        return ops.take_along_axis(logits, broadcast(labels, shape)[..., None], -1)[..., 0]

    def _values(self) -> Tensor:
        return ops.arange(self._classes)

    @property
    def mode(self) -> Tensor:
        return self.probs.argmax(-1)


class OneHotCategorical(_Draw):
    """One class, as a one-hot vector."""

    support = constraints.one_hot

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self._one_hot(self._labels(sample_shape))

    def log_prob(self, value: ArrayLike) -> Tensor:
        return ops.where(self._value(value) > 0.5, self.logits, 0).sum(-1)

    def _values(self) -> Tensor:
        return self._one_hot(ops.arange(self._classes))

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def mode(self) -> Tensor:
        return self._one_hot(self.probs.argmax(-1))

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)


class OneHotCategoricalStraightThrough(OneHotCategorical):
    """`OneHotCategorical`, whose `rsample` has the derivatives of `probs`."""

    has_rsample = True

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        drawn = self.sample(sample_shape)
        return surrogate(drawn, broadcast(self.probs, drawn.shape))


class Multinomial(_Classes):
    """How often each class comes up in `total_count` trials."""

    def __init__(
        self,
        total_count: int = 1,
        probs: ArrayLike = None,
        logits: ArrayLike = None,
        validate_args: Validate = None,
    ) -> None:
        self.total_count = operator.index(total_count)
        self._hold_one(probs, logits, validate_args)

    @property
    def support(self) -> Any:
        return constraints.multinomial(self.total_count)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        shape = self._extended_shape(sample_shape)[:-1]
        return self._floats(random.multinomial(self.total_count, self.probs, shape))

    def log_prob(self, value: ArrayLike) -> Tensor:
        counts = self._value(value)
        return log_arrangements(counts) + chain(counts, self.logits).sum(-1)

    def entropy(self) -> Tensor:
        each = Binomial(self.total_count, self.probs, validate_args=False)
        counts = each.enumerate_support(False)
        factorials = (ops.exp(each.log_prob(counts)) * ops.gammaln(counts + 1)).sum((0, -1))
        surprise = -chain(self.mean, self.logits).sum(-1)
        return surprise + factorials - math.lgamma(self.total_count + 1)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.probs

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.probs)


class _Relaxed(_Chances):
    has_rsample = True

    def __init__(
        self,
        temperature: ArrayLike,
        probs: ArrayLike = None,
        logits: ArrayLike = None,
        validate_args: Validate = None,
    ) -> None:
        self._hold_one(probs, logits, validate_args, temperature=temperature)


class RelaxedBernoulli(_Relaxed, _Coin):
    """A number between 0 and 1, which tends to `Bernoulli` as the temperature falls."""

    arg_constraints, support = {"temperature": positive, **_Coin.arg_constraints}, unit_interval

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noisy = random.logistic(self.logits, 1.0, self._extended_shape(sample_shape))
        return inside_unit(sigmoid(noisy / self._parameters()[0]))

    def log_prob(self, value: ArrayLike) -> Tensor:
        x, temperature = inside_unit(self._value(value)), self._parameters()[0]
        gap = self.logits - temperature * ops.logit(x)
        return log_expit(gap) + log_expit(-gap) + ops.log(temperature) - ops.log(x) - ops.log1p(-x)


class RelaxedOneHotCategorical(_Relaxed, _Classes):
    """Gumbel-softmax: probabilities that tend to `OneHotCategorical` as the temperature falls."""

    arg_constraints = {"temperature": positive, **_Classes.arg_constraints}
    support = constraints.simplex

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noisy = random.gumbel(self.logits, 1.0, self._extended_shape(sample_shape))
        return inside_unit(ops.softmax(noisy / self._parameters()[0][..., None]))

    def log_prob(self, value: ArrayLike) -> Tensor:
        logs, temperature = ops.log(self._value(value)), self._parameters()[0]
        scores = ops.log_softmax(self.logits - temperature[..., None] * logs)
        constant = math.lgamma(self._classes) + (self._classes - 1) * ops.log(temperature)
        return (scores - logs).sum(-1) + constant
