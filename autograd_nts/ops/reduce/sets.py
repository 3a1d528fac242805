"""Vectors as sets. An element's gradient goes to its first occurrence."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...core.tensor import Tensor
from ..arguments import ArrayLike
from ..creation import asarray, astype, beside, common_dtype, known
from ..publishing import public
from ..shape.reshape import concatenate, flatten
from ..shape.select import take_along_axis
from .basic import argsort
from .sort import isin, sort, unique

__all__ = ["intersect1d", "lexsort", "setdiff1d", "setxor1d", "union1d"]


@public
def union1d(x: ArrayLike, y: ArrayLike) -> Tensor:
    """The distinct elements of either, in order."""
    return unique(concatenate([flatten(x), flatten(y)]))


@public
def intersect1d(
    x: ArrayLike, y: ArrayLike, assume_unique: bool = False, return_indices: bool = False
) -> Any:
    """The distinct elements of both, in order."""
    x, y = flatten(x), flatten(y)
    ours, theirs = (known(each, "use np.isin") for each in (x, y))
    _, *places = np.intersect1d(ours, theirs, return_indices=True)
    found = astype(x[places[0]], common_dtype([x, y]))
    return (found, *(beside(x, each) for each in places)) if return_indices else found


@public
def setdiff1d(x: ArrayLike, y: ArrayLike, assume_unique: bool = False) -> Tensor:
    """The distinct elements of `x` that are not in `y`."""
    x = flatten(x) if assume_unique else unique(x)
    return x[isin(x, y, invert=True)]


@public
def setxor1d(x: ArrayLike, y: ArrayLike, assume_unique: bool = False) -> Tensor:
    """The distinct elements that are in just one of the two, in order."""
    return sort(concatenate([setdiff1d(x, y), setdiff1d(y, x)]))


@public
def lexsort(keys: Any, axis: int = -1) -> Tensor:
    """The order by the last key, in which the keys before it break ties."""
    first, *others = (asarray(key) for key in keys)
    order = argsort(first, axis)
    for key in others:
        order = take_along_axis(order, argsort(take_along_axis(key, order, axis), axis), axis)
    return order
