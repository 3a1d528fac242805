"""The transforms from free numbers to each set."""

from __future__ import annotations

from math import inf
from typing import Any

from ..core.errors import located
from . import constraints
from . import transforms as t


def _is(bound: Any, number: float) -> bool:
    return isinstance(bound, (int, float)) and bound == number


def _onto(constraint: Any, others: dict[Any, type[t.Transform]]) -> t.Transform:
    if isinstance(constraint, constraints.independent):
        inner = _onto(constraint.base_constraint, others)
        return t.IndependentTransform(inner, constraint.reinterpreted_batch_ndims)
    if constraint in others:
        return others[constraint]()
    if not isinstance(constraint, constraints.interval) or constraint.is_discrete:
        raise located(NotImplementedError(f"no such transform leads to {constraint}"))
    low, high = constraint.lower_bound, constraint.upper_bound
    if _is(low, -inf) and _is(high, inf):
        return t.identity_transform
    if _is(low, -inf) or _is(high, inf):
        placing = t.AffineTransform(high, -1) if _is(low, -inf) else t.AffineTransform(low, 1)
        first: t.Transform = t.ExpTransform()
    else:
        first, placing = t.SigmoidTransform(), t.AffineTransform(low, high - low)
    return first if placing == t.AffineTransform(0, 1) else t.ComposeTransform([first, placing])


def biject_to(constraint: constraints.Constraint) -> t.Transform:
    """An invertible transform onto a set, with its Jacobian: for sampling in free coordinates."""
    return _onto(constraint, {constraints.simplex: t.StickBreakingTransform})


def transform_to(constraint: constraints.Constraint) -> t.Transform:
    """A transform onto a set, which may not be invertible: for optimising without bounds."""
    return _onto(
        constraint,
        {
            constraints.simplex: t.SoftmaxTransform,
            constraints.lower_cholesky: t.LowerCholeskyTransform,
            constraints.positive_definite: t.PositiveDefiniteTransform,
        },
    )
