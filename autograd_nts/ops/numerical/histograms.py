"""Histograms. They are differentiable in their weights, and a density also in the edges."""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np

from ...core.tensor import Tensor
from ..arguments import ArrayLike
from ..checks import require
from ..creation import asarray, inexact, known, zeros
from ..elementwise.arithmetic import where
from ..elementwise.floats import isfinite
from ..publishing import public
from ..reduce.sort import searchsorted
from ..shape.indexing import assign
from ..shape.ranges import linspace
from .differences import diff

__all__ = ["histogram", "histogram2d", "histogram_bin_edges", "histogramdd"]


@public
def histogram_bin_edges(
    x: ArrayLike, bins: Any = 10, range: Any = None, weights: ArrayLike = None
) -> Tensor:
    """The edges that `histogram` uses."""
    if isinstance(bins, str):
        elements = known(x, "give the number of bins")
        bins = len(np.histogram_bin_edges(elements, bins, range, weights)) - 1
    if (edges := asarray(bins)).ndim == 1 and edges.size:
        return require(edges, edges[:-1] <= edges[1:], message="the edges must not fall")
    if edges.ndim or bins < 1:
        raise ValueError("bins must be a positive number, or a vector of edges")
    x = inexact(asarray(x))
    ends = range if range is not None else (x.min(), x.max()) if x.size else (0, 1)
    low, high = (asarray(each, x.dtype) for each in ends)
    margin, fits = where(low == high, 0.5, low * 0), isfinite(high - low) & (low <= high)
    margin = require(margin, fits, message="the range must be finite, and must not fall")
    return linspace(low - margin, high + margin, bins + 1)


def _counted(columns: Any, edges: list[Tensor], weights: ArrayLike, density: bool | None) -> Tensor:
    """Each axis has a bin more at either end, for what lies outside."""
    shape, places = [len(each) + 1 for each in edges], 0
    for x, each in zip(columns, edges, strict=True):
        places = places * (len(each) + 1) + searchsorted(each, x, "right") - (x == each[-1])
    if (weights := asarray(1 if weights is None else weights)).shape not in ((), np.shape(places)):
        raise ValueError(f"weights of shape {weights.shape} do not fit {np.shape(places)}")
    totals = assign(zeros(prod(shape), weights.dtype), weights, places, key=("array",), add=True)
    totals = totals.reshape(shape)[(slice(1, -1),) * len(shape)]
    widths = (diff(x).reshape(-1, *[1] * n) for n, x in enumerate(edges[::-1]))
    return totals / totals.sum() / prod(widths) if density else totals.copy()


@public
def histogram(
    x: ArrayLike,
    bins: Any = 10,
    range: Any = None,
    density: bool | None = None,
    weights: ArrayLike = None,
) -> tuple[Tensor, Tensor]:
    """How many elements, or how much weight, each bin has; and the edges."""
    edges = histogram_bin_edges(x, bins, range, weights)
    return _counted([asarray(x)], [edges], weights, density), edges


@public
def histogramdd(
    sample: ArrayLike,
    bins: Any = 10,
    range: Any = None,
    density: bool | None = None,
    weights: ArrayLike = None,
) -> tuple[Tensor, list[Tensor]]:
    """`histogram` of points: the rows of a matrix, or a list that has each coordinate."""
    points = asarray(sample).T if hasattr(sample, "shape") else asarray(sample)
    columns = [*points] if points.ndim > 1 else [points]
    bins = bins if isinstance(bins, (list, tuple)) or np.ndim(bins) else [bins] * len(columns)
    ranges = [None] * len(columns) if range is None else range
    if not len(columns) == len(bins) == len(ranges):
        raise ValueError(f"bins and range must have an item for each of {len(columns)} axes")
    edges = [*map(histogram_bin_edges, columns, bins, ranges)]
    return inexact(_counted(columns, edges, weights, density)), edges


@public
def histogram2d(
    x: ArrayLike,
    y: ArrayLike,
    bins: Any = 10,
    range: Any = None,
    density: bool | None = None,
    weights: ArrayLike = None,
) -> tuple[Tensor, ...]:
    """`histogramdd` of points in a plane, and the edges of both axes."""
    is_pair = len(bins) == 2 if isinstance(bins, (list, tuple)) else np.shape(bins)[:1] == (2,)
    totals, edges = histogramdd([x, y], bins if is_pair else [bins] * 2, range, density, weights)
    return totals, *edges
