"""Scans and sorting along rows, as plain Python that numba compiles for the CPU and for CUDA.

A kernel here works on the rows from `top` to `bottom`, and in each on one `segment` of `size`
places. Its text is its key in the code cache, so it must use nothing outside itself.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..ir.steps import Access, Buffer, Routine, pieces
from .scratch import Scratch


def scan(
    top: int, bottom: int, segment: int, size: int, length: int, segments: int, adds: int,
    totalling: int, source: Any, out: Any, totals: Any, identity: Any,
) -> None:  # fmt: skip
    """Writes each running sum or product, or with `totalling` only that of the whole segment."""
    for row in range(top, bottom):
        total, slot = identity[0], row * segments + segment
        earlier = totals[slot - 1] if segment > 0 and not totalling else total
        for i in range(segment * size, min((segment + 1) * size, length)):
            value = source[row * length + i]
            total = total + value if adds else total * value
            if not totalling:
                out[row * length + i] = earlier + total if adds else total
        if totalling:
            totals[slot] = total


def merge(
    top: int, bottom: int, segment: int, size: int, length: int, run: int,
    keys: Any, before: Any, after: Any,
) -> None:  # fmt: skip
    """One pass of a stable merge sort of indices: sorted runs of length `run` join in pairs."""

    def index(row: int, place: int) -> int:
        return before[row * length + place] if run > 1 else place

    def precedes(row: int, first: int, second: int) -> bool:
        a, b = keys[row * length + first], keys[row * length + second]
        return (a < b) | ((b != b) & (a == a))

    for row in range(top, bottom):
        place, last = segment * size, min((segment + 1) * size, length)
        while place < last:
            start = place & -(2 * run)
            middle, stop = min(start + run, length), min(start + 2 * run, length)
            # A segment may begin within a pair. Bisect for how far the left run has got by then.
            left, most = max(start, middle + place - stop), min(middle, place)
            while left < most:
                half = (left + most) >> 1
                if precedes(row, index(row, middle + place - half - 1), index(row, half)):
                    most = half
                else:
                    left = half + 1
            right, end = middle + place - left, min(stop, last)
            while place < end:
                if left < middle and not (
                    right < stop and precedes(row, index(row, right), index(row, left))
                ):
                    after[row * length + place], left = index(row, left), left + 1
                else:
                    after[row * length + place], right = index(row, right), right + 1
                place += 1


def largest(top: int, bottom: int, _: int, length: int, count: int, keys: Any, out: Any) -> None:
    """The last `count` places of each row's order. They hold a heap, with its root at the end."""

    def precedes(start: int, first: int, second: int) -> bool:
        a, b = keys[start + first], keys[start + second]
        ties = (a == b) | ((a != a) & (b != b))
        return (a < b) | ((b != b) & (a == a)) | (ties & (first < second))

    def sink(start: int, index: int, first: int, size: int) -> None:
        root, child = start + length - 1, 2 * first + 1
        while child < size:
            if child + 1 < size and precedes(start, out[root - child - 1], out[root - child]):
                child += 1
            if precedes(start, index, out[root - child]):
                break
            out[root - (child - 1 >> 1)], child = out[root - child], 2 * child + 1
        out[root - (child - 1 >> 1)] = index

    for row in range(top, bottom):
        start, root = row * length, (row + 1) * length - 1
        for hole in range(count - 1, -1, -1):
            sink(start, length - 1 - hole, hole, count)
        least = keys[start + out[root]]
        for i in range(length - count - 1, -1, -1):
            if not keys[start + i] <= least and least == least:
                sink(start, i, 0, count)
                least = keys[start + out[root]]
        for size in range(count - 1, 0, -1):
            index, out[root - size] = out[root - size], out[root]
            sink(start, index, 0, size)


def take(
    top: int, bottom: int, segment: int, size: int, length: int, source: Any, order: Any, out: Any
) -> None:
    """Puts each row in an order."""
    for row in range(top, bottom):
        for i in range(segment * size, min((segment + 1) * size, length)):
            out[row * length + i] = source[row * length + order[row * length + i]]


class Pass(NamedTuple):
    """A kernel for each segment of each row. `numbers` are its arguments from `size` on."""

    kernel: Callable[..., None]
    rows: int
    segments: int
    numbers: tuple[int, ...]
    arrays: tuple[Access, ...]


def sorting(step: Routine, size: int, memory: Scratch) -> list[Pass]:
    """The passes go back and forth between the result and a spare array."""
    (rows, length), (keys,) = step.sizes, step.operands
    count, segments = max(1, (length - 1).bit_length()), pieces(length, size)
    if step.name == "sort":
        order = memory.scratch(np.dtype(np.int64), rows * length)
        last = Pass(take, rows, segments, (size, length), (keys, order, step.out))
        return [*sorting(Routine("argsort", step.sizes, (keys,), order), size, memory), last]
    ends = [step.out, memory.scratch(np.dtype(np.int64), rows * length)]
    arrays = ((keys, ends[(count - n) % 2], ends[(count - n - 1) % 2]) for n in range(count))
    return [Pass(merge, rows, segments, (size, length, 1 << n), x) for n, x in enumerate(arrays)]


def scanning(step: Routine, size: int, wide: np.dtype, memory: Scratch) -> list[Pass]:
    """Sums are taken in `wide`. A long one starts each segment from a scan of their totals."""
    (rows, length), (source,), adds = step.sizes, step.operands, step.name == "cumsum"
    if not adds:  # a segment's own product may overflow where the running one does not
        size, wide = length, source.buffer.dtype
    identity = Access(Buffer(wide, 1, constant=np.array([-0.0 if adds else 1]).astype(wide)), 0, ())
    segments = pieces(length, size)
    totals = memory.scratch(wide, rows * segments * (segments > 1))
    arrays = (source, step.out, totals, identity)
    first, last = (
        Pass(scan, rows, segments, (size, length, segments, adds, x), arrays) for x in (1, 0)
    )
    if segments == 1:
        return [last]
    inner = Routine("cumsum", (rows, segments), (totals,), totals)
    return [first, *scanning(inner, size, wide, memory), last]
