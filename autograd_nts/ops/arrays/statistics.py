"""Spreads, averages and quantiles."""

from __future__ import annotations

from math import prod

import numpy as np
from numpy.typing import DTypeLike

from ...core.tensor import Tensor
from ...names.opcodes import OpCode
from ..arithmetic import chain, square, where
from ..creation import asarray, astype, inexact
from ..declaring import ArrayLike, Axes, axes_of, composite, public
from ..primitives import reduce, regroup, stop_gradient
from ..reductions import mean, reduced
from ..transcendental import exp, log, sqrt

__all__ = ["logsumexp", "std", "var"]


def precise(x: Tensor) -> Tensor:
    """`x` as floats of at least 32 bits, for the steps between a float16 operand and result."""
    return astype(x, np.promote_types(inexact(x).dtype, "f4"))


def root(x: Tensor) -> Tensor:
    """A square root whose derivatives at 0 are all 0, as a norm's are."""
    return where(x == 0, 0, sqrt(where(x == 0, 1, x)))


def _variance(x: Tensor, axis: Axes, ddof: float, keepdims: bool) -> Tensor:
    x, count = precise(x), prod(x.shape[n] for n in axes_of(axis, x.ndim))
    squares = square(x - mean(x, axis, keepdims=True))
    return reduced(squares, "add", axis, keepdims) / max(count - ddof, 0)


@composite("variance", OpCode.REDUCE_REDUCEVARIANCE)
def _var(x: Tensor, axis: Axes, ddof: float, keepdims: bool) -> Tensor:
    return astype(_variance(x, axis, ddof, keepdims), inexact(x).dtype)


@composite("std", OpCode.REDUCE_REDUCESTD, squared=_var)
def _std(x: Tensor, axis: Axes, ddof: float, keepdims: bool) -> Tensor:
    return astype(root(_variance(x, axis, ddof, keepdims)), inexact(x).dtype)


def lost_degrees(ddof: float, correction: float | None) -> float:
    """`correction` is the array API's name for `ddof`."""
    if ddof and correction is not None:
        raise ValueError("give ddof or correction, not both")
    return np.asarray(correction or ddof).item()


@public
def var(
    x: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
    correction: float | None = None,
) -> Tensor:
    """The sum of squared deviations from the mean over `axis`, divided by the count less `ddof`."""
    return _var(
        asarray(x, dtype), axis=axis, ddof=lost_degrees(ddof, correction), keepdims=keepdims
    )


@public
def std(
    x: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
    correction: float | None = None,
) -> Tensor:
    """The square root of `var`. Where it is 0, so is its gradient."""
    return _std(
        asarray(x, dtype), axis=axis, ddof=lost_degrees(ddof, correction), keepdims=keepdims
    )


def _exponentials(x: Tensor, axis: Axes) -> tuple[Tensor, Tensor]:
    """`exp(x - shift)`, and a `shift` with which that neither overflows nor takes ∞ from ∞."""
    x = precise(x)
    largest = stop_gradient(reduce(x, combine="maximum", axes=axes_of(axis, x.ndim)))
    shift = where(largest == -np.inf, 0, largest)
    return exp(where(x == np.inf, 0, x - shift)), shift


def _logsumexp_rule(x: Tensor, dy: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    terms, _ = _exponentials(x, axis)
    total = reduced(terms, "add", axis, True)
    return chain(regroup(dy, shape=total.shape), terms / where(total == 0, 1, total))


@composite("logsumexp", OpCode.REDUCE_LOGSUMEXP, rule=_logsumexp_rule)
def _logsumexp(x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    terms, shift = _exponentials(x, axis)
    total = reduced(terms, "add", axis, keepdims)
    return astype(log(total) + regroup(shift, shape=total.shape), inexact(x).dtype)


@public
def logsumexp(x: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """`log(sum(exp(x)))` without overflow. A row of −∞ gives −∞, and a gradient of zeros."""
    return _logsumexp(x, axis=axis, keepdims=keepdims)
