"""The kernel of matrix products, which works in register tiles.

Every operand is addressed through tables of offsets. So one kernel serves transposed operands,
attention heads and the windows of a convolution, with no copy. It packs a panel of `right` into the
first-level cache, and sweeps the rows of `left` over it.
"""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import numpy as np

from .calls import Kernel
from .code import BOOL, I64, Type, Value, Variable
from .loader import load
from .machine import host
from .transposing import transposed

PANEL_BYTES = 16 * 1024  # half of a first-level cache


class Form(NamedTuple):
    """All that is compiled into a product's kernel."""

    dtype: np.dtype
    vectors: int  # in a row of a tile
    packing: str  # `right` is contiguous along "n", along "k", or "" for neither

    @property
    def lanes(self) -> int:
        return host().vector_bytes // self.dtype.itemsize

    @property
    def width(self) -> int:
        return self.vectors * self.lanes

    @property
    def heights(self) -> tuple[int, ...]:
        """Rows in a whole tile, and in those that finish a block."""
        return (8, 4, 1) if 16 * self.vectors <= host().registers else (6, 4, 2)

    @property
    def depth(self) -> int:
        return max(128, PANEL_BYTES // (self.vectors * host().vector_bytes))


class _Writer:
    """Writes the kernel of a form."""

    def __init__(self, form: Form) -> None:
        self.form, self.kernel = form, (kernel := Kernel())
        self.vector = Type.of(form.dtype).times(form.lanes)
        self.width = form.width
        batches, rows, columns, depth, block_rows, block_depth, has_addend, unpacked = (
            kernel.number() for _ in range(8)
        )
        bases = [kernel.pointer() for _ in range(4)]
        batch_tables = [kernel.pointer() for _ in range(4)]
        self.left_rows, self.out_rows, addend_rows = (kernel.pointer() for _ in range(3))
        left_depth, right_depth, right_columns = (kernel.pointer() for _ in range(3))
        self.panel = kernel.stack(self.vector, form.depth * form.vectors)
        with (
            kernel.loop(0, batches) as batch,
            kernel.loop(0, depth, block_depth) as k,
            kernel.loop(0, rows, block_rows) as first_row,
            kernel.loop(0, columns, self.width) as column,
        ):
            self.left, right, out, addend = (
                base.at(table[batch]) for base, table in zip(bases, batch_tables, strict=True)
            )
            self.depth, self.columns = (depth - k).min(block_depth), (columns - column)
            self.columns = self.columns.min(self.width)
            self.masks = [
                kernel.first_lanes(self.columns - v * form.lanes, form.lanes)
                for v in range(form.vectors)
            ]
            packs = (unpacked == 0) | (self.columns < self.width)
            with kernel.when(packs):
                self._pack(right, right_depth.at(k, I64), right_columns.at(column, I64))
            in_place = right.at(right_depth[k] + right_columns[column])
            self.right = packs.select(self.panel, in_place)
            self.right_stride = packs.select(self.width * form.dtype.itemsize, unpacked)
            self.left_depth, self.out = left_depth.at(k, I64), out.at(column, self.vector)
            # Later blocks of the depth add to what the earlier ones stored.
            self.adds = (k > 0) | (has_addend != 0)
            self.prior = (k > 0).select(out, addend).at(column, self.vector)
            self.prior_rows = (k > 0).select(self.out_rows, addend_rows)
            self._sweep(first_row, (first_row + block_rows).min(rows))

    def _in_panel(self, k: Value, vector: int = 0) -> Value:
        return self.panel.at(k * self.width + vector * self.form.lanes, self.vector)

    def _pack(self, right: Value, depths: Value, columns: Value) -> None:
        kernel, lanes, element = self.kernel, self.form.lanes, self.vector.times(0)
        if self.form.packing == "n":
            start = right.at(columns[0])
            with kernel.loop(0, self.depth) as k:
                for v, mask in enumerate(self.masks):
                    source = start.at(depths[k]).at(v * lanes, element)
                    self._in_panel(k, v).store(source.load(self.vector, mask))
            return
        # Columns past the last repeat it: they are computed, and never stored.
        squares = self.depth & -lanes if self.form.packing == "k" else kernel.integer(0)
        if self.form.packing == "k":
            with kernel.loop(0, self.width, lanes) as column:
                picks = [(column + lane).min(self.columns - 1) for lane in range(lanes)]
                starts = [right.at(columns[pick]).at(depths[0]) for pick in picks]
                with kernel.loop(0, squares, lanes) as k:
                    square = [start.at(k, element).load(self.vector) for start in starts]
                    for lane, row in enumerate(transposed(square)):
                        self._in_panel(k + lane).at(column, element).store(row)
        with kernel.loop(squares, self.depth) as k, kernel.loop(0, self.width) as column:
            source = right.at(depths[k]).at(columns[column.min(self.columns - 1)])
            self._in_panel(k).at(column, element).store(source.load(element))

    def _sweep(self, start: Value, stop: Value) -> None:
        row, heights = Variable(start), self.form.heights
        for height, smaller in zip(heights, (*heights[1:], 0), strict=True):
            spare = max(smaller, height - 2)  # with so few rows left, smaller tiles waste less
            with self.kernel.repeat(lambda spare=spare: stop - row.get() > spare):  # type: ignore[misc]
                self._tile(row.get(), height, stop)
                row.set(row.get() + height)

    def _tile(self, first: Value, height: int, stop: Value) -> None:
        kernel, vectors, lanes = self.kernel, range(self.form.vectors), self.form.lanes
        # A row past the last repeats it, and stores the same numbers again.
        rows = [first + i for i in range(height - 1)] + [(first + (height - 1)).min(stop - 1)]
        starts = [self.left.at(self.left_rows[row]) for row in rows]
        sums = [[Variable(kernel.literal(self.vector, 0)) for _ in vectors] for _ in rows]

        with kernel.when(self.depth >= 32):  # long enough for the result's memory to arrive
            for row in rows:
                out = self.out.at(self.out_rows[row])
                for v in vectors:
                    out.at(v * lanes + lanes - 1, self.vector).prefetch()
        with kernel.loop(0, self.depth) as k:
            offset, line = self.left_depth[k], self.right.at(k * self.right_stride)
            right = [line.at(v * lanes, self.vector).load(self.vector) for v in vectors]
            for start, totals in zip(starts, sums, strict=True):
                left = start.at(offset).load(self.vector.times(0)).splat(lanes)
                for total, factor in zip(totals, right, strict=True):
                    total.set(left.intrinsic("fmuladd", factor, total.get()))
        whole, unmasked = self.columns == self.width, [None] * len(vectors)
        if host().has_masks:
            whole = kernel.literal(BOOL, 0)
        for condition, masks in ((whole, unmasked), (~whole, self.masks)):
            with kernel.when(condition):
                with kernel.when(self.adds):
                    for row, totals in zip(rows, sums, strict=True):
                        prior = self.prior.at(self.prior_rows[row])
                        for v, total in enumerate(totals):
                            before = prior.at(v * lanes, self.vector).load(self.vector, masks[v])
                            total.set(total.get() + before)
                for row, totals in zip(rows, sums, strict=True):
                    out = self.out.at(self.out_rows[row])
                    for v, total in enumerate(totals):
                        out.at(v * lanes, self.vector).store(total.get(), masks[v])


@cache
def kernel_of(form: Form) -> int:
    return load(_Writer(form).kernel.source())
