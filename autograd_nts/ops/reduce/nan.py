"""Reductions that skip NaN. A skipped element has no gradient, and passes no NaN back."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ...core.tensor import Tensor, as_tensor
from ...names.opcodes import OpCode
from ..arguments import ArrayLike, Axes
from ..checks import require
from ..creation import asarray
from ..declaration import declare
from ..elementwise.arithmetic import where
from ..primitives import regroup
from ..publishing import public
from .basic import argmax, cumsum, mean, reduced, sum
from .prod import cumprod, prod
from .statistics import deviation, lost_degrees, quantiles, variance

__all__ = [
    "nanargmax", "nanargmin", "nancumprod", "nancumsum", "nanmax", "nanmean", "nanmedian", "nanmin",
    "nanpercentile", "nanprod", "nanquantile", "nanstd", "nansum", "nanvar",
]  # fmt: skip

Dtype = DTypeLike | None


def _filled(x: ArrayLike, filling: float) -> Tensor:
    x = as_tensor(x)
    return where(x == x, x, filling) if x.spec.floating else x


@public
def nansum(
    x: ArrayLike, axis: Axes = None, dtype: Dtype = None, *, keepdims: bool = False
) -> Tensor:
    """`sum`, with NaN as 0."""
    return sum(_filled(x, 0), axis, dtype, keepdims=keepdims)


@public
def nanprod(
    x: ArrayLike, axis: Axes = None, dtype: Dtype = None, *, keepdims: bool = False
) -> Tensor:
    """`prod`, with NaN as 1."""
    return prod(_filled(x, 1), axis, dtype, keepdims=keepdims)


@public
def nancumsum(x: ArrayLike, axis: int | None = None, dtype: Dtype = None) -> Tensor:
    """`cumsum`, with NaN as 0."""
    return cumsum(_filled(x, 0), axis, dtype)


@public
def nancumprod(x: ArrayLike, axis: int | None = None, dtype: Dtype = None) -> Tensor:
    """`cumprod`, with NaN as 1."""
    return cumprod(_filled(x, 1), axis, dtype)


@public
def nanmean(
    x: ArrayLike, axis: Axes = None, dtype: Dtype = None, *, keepdims: bool = False
) -> Tensor:
    """The mean of the numbers over `axis`, or NaN where there are none."""
    x = asarray(x, dtype)
    return mean(x, axis, keepdims=keepdims, where=x == x)


@public
def nanvar(
    x: ArrayLike,
    axis: Axes = None,
    dtype: Dtype = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
    correction: float | None = None,
) -> Tensor:
    """`var` of the numbers over `axis`."""
    ddof = lost_degrees(ddof, correction)
    return variance(asarray(x, dtype), axis=axis, ddof=ddof, keepdims=keepdims, skip_nan=True)


@public
def nanstd(
    x: ArrayLike,
    axis: Axes = None,
    dtype: Dtype = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
    correction: float | None = None,
) -> Tensor:
    """`std` of the numbers over `axis`."""
    ddof = lost_degrees(ddof, correction)
    return deviation(asarray(x, dtype), axis=axis, ddof=ddof, keepdims=keepdims, skip_nan=True)


def _extreme(x: Tensor, axis: Axes, keepdims: bool, combine: str) -> Tensor:
    found = reduced(
        _filled(x, np.inf if combine == "minimum" else -np.inf), combine, axis, keepdims
    )
    return (
        where(reduced(x == x, "add", axis, keepdims), found, np.nan) if x.spec.floating else found
    )


def _extreme_rule(x: Tensor, dy: Tensor, axis: Axes, keepdims: bool, combine: str) -> Tensor:
    """The infinities that stood in for NaN must take no share of a tie."""
    wins = x == _extreme(x, axis, True, combine)
    ties = sum(wins, axis, keepdims=True)
    return where(wins, regroup(dy, shape=ties.shape) / ties, 0)


_nanmax, _nanmin = (
    declare(name, code, rule=partial(_extreme_rule, combine=combine))(
        partial(_extreme, combine=combine)
    )
    for name, code, combine in (
        ("nanmax", OpCode.REDUCE_REDUCEMAX, "maximum"),
        ("nanmin", OpCode.REDUCE_REDUCEMIN, "minimum"),
    )
)


@public
def nanmax(x: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The largest number over `axis`, or NaN where there is none."""
    return _nanmax(x, axis=axis, keepdims=keepdims)


@public
def nanmin(x: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The smallest number over `axis`, or NaN where there is none."""
    return _nanmin(x, axis=axis, keepdims=keepdims)


def _first(extreme: Any, x: Tensor, axis: int | None, keepdims: bool) -> Tensor:
    best = extreme(x, axis, keepdims=True)
    places = argmax(x == best, axis, keepdims=keepdims)
    return require(places, best == best, message="a slice holds only NaN")


@public
def nanargmax(x: ArrayLike, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
    """The index of the first largest number along `axis`. There must be one."""
    return _first(nanmax, as_tensor(x), axis, keepdims)


@public
def nanargmin(x: ArrayLike, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
    """The index of the first smallest number along `axis`. There must be one."""
    return _first(nanmin, as_tensor(x), axis, keepdims)


@public
def nanquantile(
    x: ArrayLike, q: ArrayLike, axis: Axes = None, *, method: str = "linear", keepdims: bool = False
) -> Tensor:
    """`quantile` of the numbers over `axis`."""
    return quantiles(x, q, axis, method, keepdims, skip_nan=True)


@public
def nanpercentile(
    x: ArrayLike, q: ArrayLike, axis: Axes = None, *, method: str = "linear", keepdims: bool = False
) -> Tensor:
    """`percentile` of the numbers over `axis`."""
    return quantiles(x, as_tensor(q) / 100, axis, method, keepdims, skip_nan=True)


@public
def nanmedian(x: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """`median` of the numbers over `axis`."""
    return quantiles(x, 0.5, axis, "midpoint", keepdims, skip_nan=True)
