"""Where a sparse matrix has its stored values."""

from __future__ import annotations

import zlib
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from ...core.tensor import Tensor, wrap
from ...core.value import Value
from ...ir.spec import Spec
from ...names.layouts import Layout
from ..primitives import Shape

SPARSE = (Layout.SPARSE_COO, Layout.SPARSE_CSR)


def index_value(array: np.ndarray, layout: Layout = Layout.ANY) -> Value:
    """A value that takes over `array`. It may be kept, and to every trace it is a constant."""
    array = np.ascontiguousarray(array, np.int32 if array.dtype == np.int32 else np.int64)
    return Value(array, Spec(array.shape, array.dtype, layout))


def index_tensor(array: np.ndarray, layout: Layout) -> Tensor:
    return Tensor(index_value(array, layout))


def matches(keys: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """All `i` and `j` with `wanted[i] == keys[j]`, in that order."""
    order = np.argsort(keys, kind="stable")
    starts, stops = (np.searchsorted(keys[order], wanted, side) for side in ("left", "right"))
    ours = np.repeat(np.arange(len(wanted)), counts := stops - starts)
    return ours, order[np.arange(len(ours)) + np.repeat(stops - np.cumsum(counts), counts)]


class Pattern:
    """Distinct coordinates, row by row. It never changes, and is compared by its contents."""

    def __init__(self, coordinates: np.ndarray, shape: Shape, layout: Layout) -> None:
        self.coordinates, self.shape, self.layout = np.ascontiguousarray(coordinates), shape, layout
        self.count = coordinates.shape[1]
        # As an operand it carries the layout, so that graphs show it and kernels are chosen by it.
        self._indices = index_value(self.coordinates, layout)

    @property
    def indices(self) -> Tensor:
        return wrap(self._indices)

    @cached_property
    def compact(self) -> Value:
        """The indices as int32 if they fit: a product's time goes into reading them."""
        fits = max(self.shape) < 2**31
        return (
            index_value(self.coordinates.astype(np.int32), self.layout) if fits else self._indices
        )

    @classmethod
    def of(
        cls, coordinates: np.ndarray, shape: Shape, layout: Layout
    ) -> tuple[Pattern, np.ndarray | None]:
        """The pattern of any int64 coordinates, and the place of each in it, if that is another."""
        down, right = np.diff(coordinates)
        if ((down > 0) | ((down == 0) & (right > 0))).all():
            return cls(coordinates, shape, layout), None
        rows, columns = coordinates
        fits = prod(shape) < 2**63  # one key sorts several times as fast as two
        order = np.lexsort([rows * shape[1] + columns] if fits else [columns, rows])
        ordered, places = coordinates[:, order], np.empty_like(order)
        first = np.append(True, np.diff(ordered).any(0))
        places[order] = np.cumsum(first) - 1
        return cls(ordered[:, first], shape, layout), places

    @cached_property
    def transposed(self) -> tuple[Pattern, Value]:
        """The pattern of the transpose, and where each of its values is in this one."""
        order = np.argsort(self.coordinates[1], kind="stable")
        pattern = Pattern(self.coordinates[::-1, order], self.shape[::-1], self.layout)
        return pattern, index_value(order)

    def find(self, coordinates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which of any coordinates are in the pattern, and their places in it."""
        both = np.hstack([self.coordinates, coordinates])
        ranks = Pattern.of(both, self.shape, self.layout)[1]
        ranks = np.arange(both.shape[1]) if ranks is None else ranks
        return matches(ranks[: self.count], ranks[self.count :])

    def same_places(self, other: Pattern) -> bool:
        ours, theirs = self.coordinates, other.coordinates
        return self.shape == other.shape and (ours is theirs or np.array_equal(ours, theirs))

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Pattern) and self.layout == other.layout and self.same_places(other)
        )

    @cached_property
    def _checksum(self) -> int:
        return zlib.crc32(self.coordinates.data)

    def __hash__(self) -> int:
        return self._checksum

    def __reduce__(self) -> tuple[Any, ...]:
        return Pattern, (self.coordinates, self.shape, self.layout)

    def __repr__(self) -> str:
        return f"{self.layout} of shape {self.shape} with {self.count} values"
