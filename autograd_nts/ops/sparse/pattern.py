"""Where a sparse matrix has its stored values."""

from __future__ import annotations

import zlib
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from ...core.tensor import Tensor
from ...core.value import Value
from ...ir.spec import Spec
from ...names.layouts import Layout
from ..primitives import Shape

SPARSE = (Layout.SPARSE_COO, Layout.SPARSE_CSR)


def index_tensor(array: np.ndarray, layout: Layout = Layout.ANY) -> Tensor:
    """A tensor that takes over `array`. It belongs to no trace, so it may be kept."""
    array = np.ascontiguousarray(array, np.int64)
    return Tensor(Value(array, Spec(array.shape, array.dtype, layout)))


class Pattern:
    """Distinct coordinates, row by row. It never changes, and is compared by its contents."""

    def __init__(self, coordinates: np.ndarray, shape: Shape, layout: Layout) -> None:
        self.coordinates, self.shape, self.layout = np.ascontiguousarray(coordinates), shape, layout
        self.count = coordinates.shape[1]
        # As an operand it carries the layout, so that graphs show it and kernels are chosen by it.
        self.indices = index_tensor(self.coordinates, layout)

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
        order = np.argsort(rows * shape[1] + columns) if fits else np.lexsort((columns, rows))
        ordered, places = coordinates[:, order], np.empty_like(order)
        first = np.append(True, np.diff(ordered).any(0))
        places[order] = np.cumsum(first) - 1
        return cls(ordered[:, first], shape, layout), places

    @cached_property
    def transposed(self) -> tuple[Pattern, Tensor]:
        """The pattern of the transpose, and where each of its values is in this one."""
        order = np.argsort(self.coordinates[1], kind="stable")
        pattern = Pattern(self.coordinates[::-1, order], self.shape[::-1], self.layout)
        return pattern, index_tensor(order)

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
