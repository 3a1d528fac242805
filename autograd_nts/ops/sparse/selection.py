"""Which stored values `s[key]` takes, and where it puts them."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from ..creation import known
from ..primitives import Shape
from .pattern import Pattern, matches


def _index(item: Any, axis: int, length: int) -> range | np.ndarray:
    """A slice as a range, and anything else as integers from 0."""
    if isinstance(item, slice):
        return range(length)[item]
    if item is None or isinstance(item, (bool, str)):
        raise IndexError(f"{item!r} is no row or column: convert with to_dense()")
    if isinstance(item, int):
        index = np.array(operator.index(item), np.int64)
    else:
        index = known([*item] if type(item) is range else item, "convert with to_dense()")
    if index.dtype == bool:
        if index.shape != (length,):
            raise IndexError(f"a mask of shape {index.shape} does not fit axis {axis}")
        return np.flatnonzero(index)
    if index.size and index.dtype.kind not in "iu":
        raise IndexError(f"an index must be integer or bool, not {index.dtype}")
    if (outside := index[(index < -length) | (index >= length)]).size:
        raise IndexError(f"index {outside[0]} is out of range for axis {axis}")
    return np.asarray(index.astype(np.int64) % max(length, 1))


def _along(stored: np.ndarray, index: range | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each entry that is taken goes on one axis, and which it is."""
    if not isinstance(index, range):
        return matches(stored, index.ravel())
    targets, remainders = np.divmod(stored - index.start, index.step)
    taken = np.flatnonzero((remainders == 0) & (targets >= 0) & (targets < len(index)))
    return targets[taken], taken


def selected(pattern: Pattern, key: Any) -> tuple[Shape, np.ndarray, np.ndarray]:
    """The shape of the result, where its values go, and their places in the pattern.

    Where they go is rows and columns for a sparse result, and flat positions for a dense one.
    """
    items = [*key] if isinstance(key, tuple) else [key]
    gap = next((n for n, x in enumerate(items) if x is ...), len(items))
    items[gap : gap + 1] = [slice(None)] * (2 - len(items) + (gap < len(items)))
    if len(items) != 2:
        raise IndexError("a sparse tensor has two axes: for more, convert with to_dense()")
    rows, columns = map(_index, items, range(2), pattern.shape)
    first, second = ((len(x),) if isinstance(x, range) else x.shape for x in (rows, columns))
    if not isinstance(rows, range) and not isinstance(columns, range):
        if first[1:] != (1,) or second[:-1] not in ((), (1,)) or not second:  # unlike `np.ix_`
            pairs = np.stack(np.broadcast_arrays(rows, columns))
            return pairs.shape[1:], *pattern.find(pairs.reshape(2, -1))
        first, second = first[:1], second[-1:]
    down, places = _along(pattern.coordinates[0], rows)
    across, kept = _along(pattern.coordinates[1, places], columns)
    if len(first) == len(second) == 1:
        return first + second, np.stack([down[kept], across]), places[kept]
    return first + second, down[kept] * np.prod(second, dtype=np.int64) + across, places[kept]
