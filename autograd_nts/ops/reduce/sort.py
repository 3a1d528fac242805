"""Orders, searches and sets. Every sort is stable, and takes NaN as the largest number."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...backends.sorting import stable_order
from ...core.mode import current
from ...core.tensor import Tensor, as_tensor, as_value
from ...names.opcodes import OpCode
from ..arguments import ArrayLike, axis_of, integers
from ..checks import require
from ..creation import asarray, beside, known, zeros
from ..declaration import declare
from ..elementwise.arithmetic import minimum, where
from ..primitives import Shape, argsort_rows, gather, scatter, sort_rows, stop_gradient, surrogate
from ..publishing import public
from ..shape.reshape import flatten
from ..shape.select import flat_places, picked, take, take_along_axis
from .basic import along, argsort

__all__ = [
    "argpartition", "digitize", "isin", "partition", "searchsorted", "sort", "topk", "unique",
    "unique_all", "unique_counts", "unique_inverse", "unique_values",
]  # fmt: skip


def _sorted_rows(x: Tensor, descending: bool) -> Tensor:
    """Elements are sorted faster than indices, so only derivatives go by those."""
    values = sort_rows(x[..., ::-1])[..., ::-1] if descending else sort_rows(x)
    return surrogate(values, picked(x, argsort(x, descending=descending), -1))


@declare("sort", OpCode.SORT_SORT)
def _sort(x: Tensor, axis: int, descending: bool) -> Tensor:
    return along(partial(_sorted_rows, descending=descending), x, axis_of(axis, x.ndim))


@public
def sort(
    x: ArrayLike,
    axis: int | None = -1,
    kind: str | None = None,
    *,
    stable: bool | None = None,
    descending: bool = False,
) -> Tensor:
    """`x` in order along `axis`. Each gradient goes back to the element that took that place."""
    return _sort(flatten(x) if axis is None else x, axis=axis or 0, descending=descending)


class TopK(NamedTuple):
    values: Tensor
    indices: Tensor


@declare("topk", OpCode.SORT_TOPK, results=2)
def _topk(x: Tensor, k: int, axis: int) -> tuple[Tensor, Tensor]:
    axis = axis_of(axis, x.ndim)
    if not 0 <= k <= x.shape[axis]:
        raise ValueError(f"cannot take {k} of {x.shape[axis]} elements")

    def first(rows: Tensor) -> Tensor:
        """Reversed before and after, so that equal elements keep their order."""
        return rows.shape[-1] - 1 - argsort_rows(rows[..., ::-1], last=k)[..., ::-1][..., :k]

    indices = along(first, x, axis)
    return picked(x, indices, axis), indices


@public
def topk(x: ArrayLike, k: int, axis: int = -1) -> TopK:
    """The `k` largest elements along `axis`, largest first, and their indices."""
    x, k = as_tensor(x), integers(k)[0]
    if as_value(x).mask and current().trace is None:  # an eager gradient would search again
        indices = _topk(stop_gradient(x), k=k, axis=axis)[1]
        return TopK(take_along_axis(x, indices, axis), indices)
    return TopK(*_topk(x, k=k, axis=axis))


def _ranks(x: ArrayLike, kth: Any, axis: int | None) -> Shape:
    x = as_tensor(x)
    length = x.size if axis is None else x.shape[axis_of(axis, x.ndim)]
    if length and not all(-length <= rank < length for rank in integers(kth)):
        raise ValueError(f"kth={kth} is out of range for {length} elements")
    return tuple(sorted({rank % length for rank in integers(kth) if length}))


def _partitioned_rows(x: Tensor, ranks: Shape) -> Tensor:
    """`argpartition` may choose another order. Sorting both shows where each element went."""
    values = sort_rows(x, ranks=ranks)
    places = flat_places(x.shape, argsort_rows(values), x.ndim - 1)
    moved = scatter(zeros(x.size, x.dtype), places, sort(x), add=False, unique=True)
    return surrogate(values, moved.reshape(x.shape))


@declare("partition", OpCode.SORT_SORT)
def _partition(x: Tensor, ranks: Shape, axis: int | None) -> Tensor:
    return along(partial(_partitioned_rows, ranks=ranks), x, axis)


@public
def partition(x: ArrayLike, kth: Any, axis: int | None = -1, kind: str | None = None) -> Tensor:
    """`x` with no larger element before place `kth`, and no smaller after."""
    return _partition(x, ranks=_ranks(x, kth, axis), axis=axis)


@declare("argpartition", OpCode.SORT_ARGSORT, differentiable=False)
def _argpartition(x: Tensor, ranks: Shape, axis: int | None) -> Tensor:
    return along(partial(argsort_rows, ranks=ranks), x, axis)


@public
def argpartition(x: ArrayLike, kth: Any, axis: int | None = -1, kind: str | None = None) -> Tensor:
    """Indices that partition `x` at place `kth`."""
    return _argpartition(x, ranks=_ranks(x, kth, axis), axis=axis)


def _before(a: Tensor, b: Tensor) -> Tensor:
    return (a < b) | ((b != b) & (a == a))


@declare("searchsorted", OpCode.SORT_SEARCHSORTED, differentiable=False)
def _searchsorted(table: Tensor, x: Tensor, side: str) -> Tensor:
    """A binary search for all of `x` at once, which finds one bit of each answer in each round."""
    if table.ndim != 1:
        raise ValueError(f"the sorted tensor must have one axis, not shape {table.shape}")
    if side not in ("left", "right"):
        raise ValueError(f"side must be 'left' or 'right', not {side!r}")
    found = zeros(x.shape, np.int64)
    for bit in reversed(range(len(table).bit_length())):
        tried = minimum(found + 2**bit, len(table))
        last = gather(table, tried - 1)
        found = where(_before(last, x) if side == "left" else ~_before(x, last), tried, found)
    return found


@public
def searchsorted(
    table: ArrayLike, x: ArrayLike, side: str = "left", sorter: ArrayLike = None
) -> Tensor:
    """Where each element of `x` would be inserted to keep the vector `table` in order."""
    return _searchsorted(table if sorter is None else take(table, sorter), asarray(x), side=side)


@public
def digitize(x: ArrayLike, bins: ArrayLike, right: bool = False) -> Tensor:
    """The bin of each element of `x`, given edges that rise or fall."""
    bins, side = as_tensor(bins), "left" if right else "right"
    found, steps = searchsorted(sort(bins), x, side), (bins[:-1], bins[1:])
    rising, falling = np.less_equal(*steps).all(), np.greater_equal(*steps).all()
    found = where(rising, found, len(bins) - found)
    return require(found, rising | falling, message="the edges must rise or fall")


@public
def isin(
    x: ArrayLike, test_elements: ArrayLike, assume_unique: bool = False, invert: bool = False
) -> Tensor:
    """Whether each element of `x` is among `test_elements`."""
    x, table = asarray(x), sort(test_elements, None)
    if not table.size:
        return zeros(x.shape, bool) ^ bool(invert)
    return (take(table, searchsorted(table, x), mode="clip") == x) ^ bool(invert)


def _runs(x: np.ndarray, equal_nan: bool, inverse: bool) -> list[Any]:
    """The indices, inverse and counts of `np.unique`, which takes ten times as long to sort."""
    order = stable_order(x.reshape(-1))
    ordered = x.reshape(-1)[order]
    begins = np.append(True, ordered[1:] != ordered[:-1])
    if equal_nan and ordered[-1] != ordered[-1]:
        begins[1:] &= ordered[:-1] == ordered[:-1]
    starts, places = np.flatnonzero(begins), np.empty(x.shape, np.int64)
    if inverse:
        places.reshape(-1)[order] = np.cumsum(begins) - 1
    return [order[starts], places, np.diff(starts, append=x.size)]


@public
def unique(
    x: ArrayLike,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    """The distinct elements, in order. The gradient of each goes to its first occurrence."""
    elements = known(x, "use sort, and compare neighbours")
    if not (return_index or return_inverse or return_counts or as_value(as_tensor(x)).mask):
        return beside(x, np.unique(elements, axis=axis, equal_nan=equal_nan))
    if axis is None and elements.size and elements.dtype.kind != "c":
        facts = _runs(elements, equal_nan, return_inverse)
    else:
        _, *facts = np.unique(elements, True, True, True, axis, equal_nan=equal_nan)
    asked = zip(facts, (return_index, return_inverse, return_counts), strict=True)
    values, more = take(x, facts[0], axis), [beside(x, fact) for fact, wanted in asked if wanted]
    return (values, *more) if more else values


class UniqueAll(NamedTuple):
    values: Tensor
    indices: Tensor
    inverse_indices: Tensor
    counts: Tensor


class UniqueCounts(NamedTuple):
    values: Tensor
    counts: Tensor


class UniqueInverse(NamedTuple):
    values: Tensor
    inverse_indices: Tensor


@public
def unique_all(x: ArrayLike, /) -> UniqueAll:
    """`unique` with all that it can tell. Here, as in the next three, each NaN is distinct."""
    return UniqueAll(*unique(x, True, True, True, equal_nan=False))


@public
def unique_counts(x: ArrayLike, /) -> UniqueCounts:
    """The distinct elements, and how often each occurs."""
    return UniqueCounts(*unique(x, return_counts=True, equal_nan=False))


@public
def unique_inverse(x: ArrayLike, /) -> UniqueInverse:
    """The distinct elements, and the indices into them that give `x`."""
    return UniqueInverse(*unique(x, return_inverse=True, equal_nan=False))


@public
def unique_values(x: ArrayLike, /) -> Tensor:
    """The distinct elements."""
    return unique(x, equal_nan=False)
