"""Sets that parameters and draws lie in."""

from __future__ import annotations

from collections.abc import Callable
from math import inf
from typing import Any

import numpy as np

from .. import linalg, ops
from ..core.tensor import Tensor, as_tensor
from ..ops.arguments import ArrayLike


class Constraint:
    """A set. Each of its members has `event_dim` axes."""

    is_discrete, event_dim = False, 0

    def check(self, value: ArrayLike) -> Tensor:
        """For each member of a batch, whether it is in the set."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return type(self).__name__


class interval(Constraint):
    """The numbers between two bounds. `closed` tells for each whether it belongs to them."""

    def __init__(
        self,
        lower_bound: ArrayLike,
        upper_bound: ArrayLike,
        closed: tuple[bool, bool] = (True, True),
    ) -> None:
        self.lower_bound, self.upper_bound, self.closed = lower_bound, upper_bound, closed

    def check(self, value: ArrayLike) -> Tensor:
        x, low, high = as_tensor(value), self.lower_bound, self.upper_bound
        inside = x >= low if self.closed[0] else x > low
        if not (type(high) is float and high == inf):
            inside = inside & (x <= high if self.closed[1] else x < high)
        return inside & (x == ops.floor(x)) if self.is_discrete and x.spec.floating else inside

    def __repr__(self) -> str:
        """It is part of an error, which cannot show a tensor that is being traced."""
        low, high = (
            each if isinstance(each, (int, float)) else name
            for each, name in ((self.lower_bound, "low"), (self.upper_bound, "high"))
        )
        kind = "the integers in " * self.is_discrete
        return f"{kind}{'(['[self.closed[0]]}{low}, {high}{')]'[self.closed[1]]}"


class integer_interval(interval):
    """The integers from one bound to another."""

    is_discrete = True


def half_open_interval(lower_bound: ArrayLike, upper_bound: ArrayLike) -> interval:
    """An interval without its upper bound."""
    return interval(lower_bound, upper_bound, (True, False))


def greater_than(lower_bound: ArrayLike) -> interval:
    """The numbers above a bound."""
    return interval(lower_bound, inf, (False, True))


def greater_than_eq(lower_bound: ArrayLike) -> interval:
    """The numbers from a bound up."""
    return interval(lower_bound, inf)


def less_than(upper_bound: ArrayLike) -> interval:
    """The numbers below a bound."""
    return interval(-inf, upper_bound, (True, False))


class independent(Constraint):
    """Another set, with more of the last axes in each member."""

    def __init__(self, base_constraint: Constraint, reinterpreted_batch_ndims: int) -> None:
        self.base_constraint = base_constraint
        self.reinterpreted_batch_ndims = reinterpreted_batch_ndims
        self.is_discrete = base_constraint.is_discrete
        self.event_dim = base_constraint.event_dim + reinterpreted_batch_ndims

    def check(self, value: ArrayLike) -> Tensor:
        axes = tuple(range(-self.reinterpreted_batch_ndims, 0))
        return self.base_constraint.check(value).all(axes)

    def __repr__(self) -> str:
        return repr(self.base_constraint)


class _Tested(Constraint):
    def __init__(
        self, name: str, event_dim: int, test: Callable[[Tensor], Any], discrete: bool = False
    ) -> None:
        self.name, self.event_dim, self.test, self.is_discrete = name, event_dim, test, discrete

    def check(self, value: ArrayLike) -> Tensor:
        return self.test(as_tensor(value).detach())

    def __repr__(self) -> str:
        return self.name


def _slack(x: Tensor) -> float:
    """Rounding may have come from float32, whatever the dtype is now."""
    return float(np.finfo("f2" if x.dtype == np.float16 else "f4").eps) ** 0.5


def _is_simplex(x: Tensor) -> Tensor:
    return (x >= 0).all(-1) & (abs(x.sum(-1) - 1) < _slack(x))


def _is_lower(x: Tensor) -> Tensor:
    return (x == ops.tril(x)).all((-2, -1))


def _is_factor(x: Tensor) -> Tensor:
    return _is_lower(x) & (ops.diagonal(x, 0, -2, -1) > 0).all(-1)


def _is_symmetric(x: Tensor) -> Tensor:
    return abs(x - x.mT).max((-2, -1)) <= _slack(x) * abs(x).max((-2, -1))


def multinomial(upper_bound: ArrayLike) -> Constraint:
    """Vectors of counts, whose sum is at most a bound."""
    return _Tested(
        "the vectors of counts", 1, lambda x: (x >= 0).all(-1) & (x.sum(-1) <= upper_bound), True
    )


real, unit_interval = interval(-inf, inf), interval(0.0, 1.0)
positive, nonnegative = greater_than(0.0), greater_than_eq(0.0)
boolean = integer_interval(0, 1)
nonnegative_integer, positive_integer = integer_interval(0, inf), integer_interval(1, inf)
real_vector = independent(real, 1)
simplex = _Tested("the simplex", 1, _is_simplex)
one_hot = _Tested(
    "the one-hot vectors", 1, lambda x: boolean.check(x).all(-1) & (x.sum(-1) == 1), True
)
lower_triangular = _Tested("the lower triangular matrices", 2, _is_lower)
lower_cholesky = _Tested("the lower triangles with a positive diagonal", 2, _is_factor)
symmetric = _Tested("the symmetric matrices", 2, _is_symmetric)
positive_definite = _Tested(
    "the positive definite matrices",
    2,
    lambda x: _is_symmetric(x) & (linalg.eigvalsh(x)[..., 0] > 0),
)
