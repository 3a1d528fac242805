"""Reads the stored values out of the derivatives that were taken for each colour."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...core.tensor import Tensor, wrap
from ...core.value import value_of
from ...ops.creation import zeros
from ...ops.primitives import select, update
from ...ops.sparse.kernels import LEAST_FOR_LOOP, take
from ...ops.sparse.pattern import index_value
from .colouring import Colouring

FEW = 8  # colours, among which a vector instruction chooses faster than an index does


class Reader:
    """Most entries of a banded matrix lie in a run of rows of one length, which needs no index."""

    def __init__(self, pattern: Any, colouring: Colouring) -> None:
        places, starts, self.count = colouring.places, pattern.indptr.astype(int), pattern.nnz
        places = places.astype(np.int32 if places.max(initial=0) < 2**31 else np.int64)
        cuts = np.flatnonzero(np.diff(lengths := np.diff(starts), prepend=-1, append=-1))
        top, bottom = cuts[np.diff(starts[cuts]).argmax() :][:2].tolist() if self.count else (0, 0)
        start, stop = self.start, self.stop = starts[[top, bottom]].tolist()
        self.rows = slice(top, bottom)
        colours, self.table = places[start:stop] // max(len(lengths), 1), None
        large = stop - start >= max(LEAST_FOR_LOOP, self.count / 2)
        if large and colours.max() <= colouring.columns.max() < FEW:
            self.table = value_of(colours.reshape(-1, lengths[top]).T, np.int8)
        parts = [places] if self.table is None else [places[:start], places[stop:]]
        self.places = [*map(index_value, parts)]

    def __call__(self, tangents: Tensor, everything: Tensor) -> Tensor:
        """`everything` has the rows of `tangents`, and then the results of reverse mode."""
        parts = [take(wrap(places), everything) for places in self.places]
        if self.table is None:
            return parts[0]
        table, run = wrap(self.table), tangents[0, self.rows]
        for colour in range(1, len(tangents)):
            run = select(table == colour, tangents[colour, self.rows], run)
        values = zeros(self.count, run.dtype)
        for x, start in ((parts[0], 0), (run, self.start), (parts[1], self.stop)):
            moves = (((0, 1),), ((0, len(x)),))[: x.ndim]  # the run has a row in each column
            if x.size:
                values = update(values, x, shape=x.shape, starts=(start,), moves=moves, add=False)
        return values
