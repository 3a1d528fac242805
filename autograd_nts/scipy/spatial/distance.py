"""Distances between the rows of matrices. That of equal rows has slope 0."""

from __future__ import annotations

from inspect import signature
from math import isqrt
from typing import Any

import numpy as np

from ... import linalg, ops
from ...core.tensor import Tensor, as_tensor
from ...names.opcodes import OpCode
from ...ops.arguments import ArrayLike
from ...ops.checks import require
from ...ops.declaration import declare
from ...transforms.vmap import constant
from ..closures import closure, floats
from ..options import known_options, named_in_errors, one_of, refuse

__all__ = ["cdist", "pdist", "squareform"]


def _total(terms: Tensor, w: ArrayLike) -> Tensor:
    return (terms if w is None else terms * floats(w)).sum(-1)


def _minkowski(u: Tensor, v: Tensor, p: ArrayLike = 2, w: ArrayLike = None) -> Tensor:
    if not isinstance(p, Tensor):
        if not p > 0:
            raise ValueError(f"p must be positive, not {p}")
        if p in (1, 2, np.inf):
            return _METRICS[{1: "cityblock", 2: "euclidean", np.inf: "chebyshev"}[p]](u, v, w)
    same = (u == v).all(-1)
    return ops.where(same, 0, ops.where(same, 1, _total(abs(u - v) ** p, w)) ** (1 / p))


def _cosine(u: Tensor, v: Tensor, w: ArrayLike = None) -> Tensor:
    u, v = (x / ops.sqrt(_total(x * x, w))[..., None] for x in (u, v))
    return _total((u - v) ** 2, w) / 2  # `1 - u @ v` would lose the digits of a small angle


def _correlation(u: Tensor, v: Tensor, w: ArrayLike = None) -> Tensor:
    u, v = (x - ops.average(x, -1, w, keepdims=True) for x in (u, v))
    return _cosine(u, v, w)


def _canberra(u: Tensor, v: Tensor, w: ArrayLike = None) -> Tensor:
    size = abs(u) + abs(v)
    return _total(abs(u - v) / ops.where(size == 0, 1, size), w)


def _mahalanobis(u: Tensor, v: Tensor, VI: ArrayLike) -> Tensor:
    same = (u == v).all(-1)
    return ops.where(
        same, 0, ops.sqrt(ops.where(same, 1, ((u - v) @ floats(VI) * (u - v)).sum(-1)))
    )


_METRICS: dict[str, Any] = {
    "euclidean": lambda u, v, w=None: ops.sqrt(_total((u - v) ** 2, w)),
    "sqeuclidean": lambda u, v, w=None: _total((u - v) ** 2, w),
    "seuclidean": lambda u, v, V: ops.sqrt(_total((u - v) ** 2, 1 / floats(V))),
    "cityblock": lambda u, v, w=None: _total(abs(u - v), w),
    "chebyshev": lambda u, v, w=None: (abs(u - v) * (w is None or floats(w) > 0)).max(-1),
    "braycurtis": lambda u, v, w=None: _total(abs(u - v), w) / _total(abs(u + v), w),
    "minkowski": _minkowski,
    "cosine": _cosine,
    "correlation": _correlation,
    "canberra": _canberra,
    "mahalanobis": _mahalanobis,
}


@declare(
    "row_distances",
    OpCode.MATH_NORM,
    squared=lambda a, b: _distances([a, b], "sqeuclidean", None),
)
def _euclidean(a: Tensor, b: Tensor) -> Tensor:
    """It is declared so that its square is smooth where two rows meet."""
    return _METRICS["euclidean"](a[:, None], b)


def _distances(rows: list[Tensor], metric: str, options: Any) -> Tensor:
    """Of the first matrix's rows from the last's. Two metrics can take their scales from all."""
    if metric == "euclidean" and not options:
        return _euclidean(rows[0], rows[-1])
    function = _METRICS[one_of("metric", metric, _METRICS)]
    options = known_options(options, [*signature(function).parameters][2:])
    if metric == "seuclidean" and options.get("V") is None:
        options["V"] = ops.concatenate(rows).var(0, ddof=1)
    if metric == "mahalanobis" and options.get("VI") is None:
        options["VI"] = linalg.inv(ops.atleast_2d(ops.cov(ops.concatenate(rows).T)))
    # As one operator, so that the differences of all the pairs are never stored.
    return closure("distance", lambda: function(rows[0][:, None], rows[-1], **options))()


def _rows(*matrices: ArrayLike) -> list[Tensor]:
    rows = [*map(floats, matrices)]
    if any(x.ndim != 2 or x.shape[1:] != rows[0].shape[1:] for x in rows):
        raise ValueError(f"expected matrices of one width, not {[x.shape for x in rows]}")
    return rows


@named_in_errors
def cdist(
    XA: ArrayLike, XB: ArrayLike, metric: str = "euclidean", *, out: None = None, **kwargs: Any
) -> Tensor:
    """The distance of each row of `XA` from each row of `XB`."""
    refuse(out=out)
    found = _distances(_rows(XA, XB), metric, kwargs)
    if XA is not XB:
        return found
    return ops.where(ops.eye(len(found), dtype=bool), constant(found), found)  # no kink there


@named_in_errors
def pdist(X: ArrayLike, metric: str = "euclidean", *, out: None = None, **kwargs: Any) -> Tensor:
    """The distance of each row from each later one."""
    refuse(out=out)
    found = _distances(_rows(X), metric, kwargs)
    return found[np.triu_indices(len(found), 1)]


@named_in_errors
def squareform(X: ArrayLike, force: str = "no", checks: bool = True) -> Tensor:
    """The symmetric matrix for what `pdist` gives, or the other way round."""
    x, force = as_tensor(X), one_of("force", force.lower(), ("no", "tomatrix", "tovector"))
    n = (1 + isqrt(1 + 8 * x.size)) // 2
    if x.shape == (n * (n - 1) // 2,) and force != "tovector":
        places = np.zeros((n, n), int)
        places[np.triu_indices(n, 1)] = np.arange(1, x.size + 1)
        return ops.pad(x, (1, 0))[places + places.T]
    if x.ndim != 2 or len(x) != x.shape[1] or force == "tomatrix":
        raise ValueError(f"expected a square matrix, or a distance for each pair, not {x.shape}")
    if checks:
        valid = (x == x.T) & (ops.diagonal(x) == 0)
        x = require(x, valid, message="a distance matrix is symmetric, with zeros on its diagonal")
    return x[np.triu_indices(len(x), 1)]
