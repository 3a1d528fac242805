"""Spreads, averages and quantiles."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ...core.tensor import Tensor, as_tensor
from ...names.opcodes import OpCode
from ..arguments import ArrayLike, Axes, axes_of
from ..checks import require
from ..complex.parts import conjugated, partwise
from ..creation import asarray, astype, beside, common_dtype, full, inexact, known, precise, zeros
from ..declaration import declare
from ..elementwise.arithmetic import chain, mask_for, maximum, minimum, square, where
from ..elementwise.exponentials import exp2, log2
from ..elementwise.floats import clip
from ..elementwise.powers import root_of_squares, sqrt
from ..elementwise.rounding import ceil, floor, rint
from ..primitives import arrange, broadcast, regroup, stop_gradient, surrogate
from ..publishing import public
from ..shape.indexing import assign
from ..shape.inspection import size
from ..shape.join import atleast_2d
from ..shape.reshape import concatenate, moveaxis
from ..shape.select import diagonal, picked
from .basic import as_rows, mean, reduced
from .basic import sum as total
from .softmax import row_logsumexp
from .sort import sort

__all__ = [
    "average", "bincount", "corrcoef", "count_nonzero", "cov", "logsumexp", "median", "percentile",
    "ptp", "quantile", "std", "var",
]  # fmt: skip


def unit_for(x: Tensor, axis: Axes, least: float = 0.0) -> Tensor:
    """A power of 2 that brings the sum of `abs(x)`, or `least` if that is more, near 1.

    The squares then neither overflow nor vanish, and no element is rounded.
    """
    most = np.finfo(x.dtype).maxexp - 2
    size = reduced(abs(stop_gradient(x)), "add", axis, True)
    return exp2(-clip(floor(log2(maximum(size, least))), -most, most))


def _deviations(
    x: Tensor, *mask: Tensor, axis: Axes, ddof: float, skip_nan: bool = False
) -> tuple[Tensor, Any]:
    """The differences from the mean, and the degrees of freedom."""
    x, counted = precise(x), x == x if skip_nan else mask[0] if mask else full(x.shape, True)
    count: Any = size(x, axis)
    degrees = max(count - ddof, 0)
    if skip_nan or mask:
        count = astype(total(counted, axis, keepdims=True), x.dtype)
        degrees = where(count > ddof, count - ddof, np.nan if skip_nan else 0)
    centre = reduced(where(counted, x, 0), "add", axis, True) / count
    return where(counted, x - centre, 0), degrees


def _like_mean(spread: Tensor, x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    return astype(reduced(spread, "add", axis, keepdims), inexact(x).dtype)  # it only drops axes


@declare("variance", OpCode.REDUCE_REDUCEVARIANCE)
def variance(x: Tensor, *mask: Tensor, axis: Axes, keepdims: bool, **settings: Any) -> Tensor:
    gaps, degrees = _deviations(x, *mask, axis=axis, **settings)
    return _like_mean(reduced(square(gaps), "add", axis, True) / degrees, x, axis, keepdims)


@declare("std", OpCode.REDUCE_REDUCESTD, squared=variance)
def deviation(x: Tensor, *mask: Tensor, axis: Axes, keepdims: bool, **settings: Any) -> Tensor:
    gaps, degrees = _deviations(x, *mask, axis=axis, **settings)
    unit = unit_for(gaps, axis)
    root = root_of_squares(reduced(square(gaps * unit), "add", axis, True) / degrees)
    return _like_mean(root / unit, x, axis, keepdims)


def _with_mask(x: Tensor, mask: ArrayLike) -> list[Tensor]:
    return [x] if mask is True else [x, mask_for(x, mask)]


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
    where: ArrayLike = True,
    correction: float | None = None,
) -> Tensor:
    """The sum of squared deviations from the mean over `axis`, divided by the count less `ddof`."""
    return variance(
        *_with_mask(asarray(x, dtype), where),
        axis=axis,
        ddof=lost_degrees(ddof, correction),
        keepdims=keepdims,
    )


@public
def std(
    x: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
    where: ArrayLike = True,
    correction: float | None = None,
) -> Tensor:
    """The square root of `var`. Where it is 0, so is its gradient."""
    return deviation(
        *_with_mask(asarray(x, dtype), where),
        axis=axis,
        ddof=lost_degrees(ddof, correction),
        keepdims=keepdims,
    )


@public
def logsumexp(x: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """`log(sum(exp(x)))` without overflow. A row of −∞ gives −∞, and a gradient of zeros."""
    return row_logsumexp(x, axis=axis, keepdims=keepdims)


@public
def count_nonzero(x: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """How many elements over `axis` are not 0."""
    return total(astype(x, bool), axis, keepdims=keepdims)


@public
def ptp(x: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The largest element over `axis` less the smallest."""
    x = as_tensor(x)
    return x.max(axis, keepdims=keepdims) - x.min(axis, keepdims=keepdims)


@public
def average(
    x: ArrayLike,
    axis: Axes = None,
    weights: ArrayLike = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Any:
    """The weighted mean over `axis`; with `returned`, and the sum of the weights."""
    x = as_tensor(x)
    if weights is None:
        result = mean(x, axis, keepdims=keepdims)
        return (result, full(result.shape, size(x, axis), result.dtype)) if returned else result
    weights, axes = as_tensor(weights), axes_of(axis, x.ndim)
    if weights.shape != x.shape:
        if weights.shape != tuple(x.shape[n] for n in axes):
            raise ValueError(f"weights of shape {weights.shape} do not fit {x.shape} along {axis}")
        weights = arrange(weights, [axes.index(n) if n in axes else None for n in range(x.ndim)])
    weights = astype(weights, common_dtype([inexact(x), weights]))
    sums = total(weights, axis, keepdims=keepdims)
    result = total(x * weights, axis, keepdims=keepdims) / sums
    result = require(result, sums != 0, message="the weights sum to 0")
    return (result, broadcast(sums, result.shape)) if returned else result


def _between(rows: Tensor, q: Tensor, last: Tensor, method: str) -> Tensor:
    """What sorted rows hold at the fractions `q` of the way to their elements at `last`."""
    place = q * last
    whole = {"lower": floor, "higher": ceil, "nearest": rint}
    if method in whole:
        return picked(rows, astype(whole[method](place), np.int64), -1)
    if method not in ("linear", "midpoint"):
        raise ValueError(f"method must be linear, midpoint, {', '.join(whole)}, not {method!r}")
    low, high = (inexact(_between(rows, q, last, side)) for side in ("lower", "higher"))
    if method == "midpoint":
        return where(floor(place) == place, low, astype((precise(low) + high) / 2, low.dtype))
    # At a whole place `high` is `low`. The slope in `q` there is that of the interval after it.
    after = astype(minimum(floor(place) + 1, last), np.int64)
    high = inexact(picked(rows, after, -1))
    return low + chain(place - floor(place), high - low)


@declare("quantile", OpCode.REDUCE_MEDIAN)
def _quantile(x: Tensor, q: Tensor, axis: Axes, method: str, skip_nan: bool) -> Tensor:
    rows = as_rows(x, axis)
    if not rows.shape[-1]:
        return full(q.shape + rows.shape[:-1], np.nan, inexact(x).dtype)
    rows, fractions = sort(rows), astype(q, float).reshape(-1)
    count = total(rows == rows, -1, keepdims=True)
    fractions = require(fractions, (q >= 0) & (q <= 1), message="q is out of range")
    found = _between(rows, fractions, maximum(count - 1, 0), method)
    if x.spec.floating and not skip_nan:
        found = where(count < rows.shape[-1], rows[..., -1:], found)
    if method in ("linear", "midpoint"):
        found = astype(found, common_dtype([inexact(x), q]))
    return regroup(moveaxis(found, -1, 0), shape=q.shape + rows.shape[:-1])


def quantiles(
    x: ArrayLike, q: ArrayLike, axis: Axes, method: str, keepdims: bool, skip_nan: bool = False
) -> Tensor:
    """`quantile`, or `nanquantile`."""
    x, q = as_tensor(x), as_tensor(q)
    if q.spec.complex:
        raise TypeError("q must be real")
    found = _quantile(x, q, axis=axis, method=method, skip_nan=skip_nan)
    kept = (1 if n in axes_of(axis, x.ndim) else length for n, length in enumerate(x.shape))
    return regroup(found, shape=(*q.shape, *kept)) if keepdims else found


@public
def quantile(
    x: ArrayLike, q: ArrayLike, axis: Axes = None, *, method: str = "linear", keepdims: bool = False
) -> Tensor:
    """The values below which the fractions `q` of the elements over `axis` lie."""
    return quantiles(x, q, axis, method, keepdims)


@public
def percentile(
    x: ArrayLike, q: ArrayLike, axis: Axes = None, *, method: str = "linear", keepdims: bool = False
) -> Tensor:
    """`quantile`, with `q` in hundredths."""
    return quantiles(x, as_tensor(q) / 100, axis, method, keepdims)


@public
def median(x: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The middle element over `axis`, or the mean of the middle two."""
    return quantiles(x, 0.5, axis, "midpoint", keepdims)


def _centred_rows(x: ArrayLike, y: ArrayLike, rowvar: bool, dtype: DTypeLike | None) -> Tensor:
    parts = [as_tensor(each) for each in (x, y) if each is not None]
    dtype = dtype or np.promote_types(common_dtype(parts), float)
    parts = [astype(each, dtype) for each in parts]
    if any(each.ndim > 2 for each in parts):
        raise ValueError("needs vectors or matrices")
    rows = concatenate([atleast_2d(each if rowvar else each.T) for each in parts])
    return rows - mean(rows, 1, keepdims=True)


@public
def cov(
    x: ArrayLike,
    y: ArrayLike = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    *,
    dtype: DTypeLike | None = None,
) -> Tensor:
    """The covariances of the rows of `x` and `y`; without `rowvar`, of the columns."""
    rows = _centred_rows(x, y, rowvar, dtype)
    degrees = max(rows.shape[1] - (not bias if ddof is None else ddof), 0)
    return (rows @ conjugated(rows).T / degrees).squeeze()


@public
def corrcoef(
    x: ArrayLike, y: ArrayLike = None, rowvar: bool = True, *, dtype: DTypeLike | None = None
) -> Tensor:
    """Pearson's correlations of the rows of `x` and `y`; without `rowvar`, of the columns."""
    rows = precise(centred := _centred_rows(x, y, rowvar, dtype))
    rows = rows * unit_for(rows, 1)
    products = rows @ conjugated(rows).T
    spreads = sqrt(diagonal(products).real)
    ratios = astype(products / spreads[:, None] / spreads, centred.dtype).squeeze()
    return surrogate(
        partwise(clip)(ratios, min=-1, max=1), ratios
    )  # only rounding can leave the range


@public
def bincount(x: ArrayLike, /, weights: ArrayLike = None, minlength: int = 0) -> Tensor:
    """How often each integer from 0 up occurs in `x`, or the sum of its `weights`."""
    labels = known(x, "add into zeros with np.add.at")
    counts = np.bincount(labels if labels.size else np.empty(0, int), minlength=minlength)
    if weights is None:
        return beside(x, counts)
    if as_tensor(weights).shape != labels.shape:
        raise ValueError(f"weights of shape {np.shape(weights)} do not fit {labels.shape}")
    totals = zeros(len(counts), np.promote_types(as_tensor(weights).dtype, float))
    return assign(totals, weights, labels.astype(np.int64), key=("array",), add=True)
