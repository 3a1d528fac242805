"""Copies that read along one axis and write along another, a square of vectors at a time."""

from __future__ import annotations

from functools import cache
from math import prod

from ...ir.steps import COUNTER, Loop, merge_axes
from .calls import Call, Kernel, Workspace, shares
from .code import Type, Value
from .loader import load

SQUARE_BYTES = 32  # of a row; wider squares need more registers than they save instructions
ELEMENTS_PER_THREAD = 15_000


def transposed(rows: list[Value]) -> list[Value]:
    """Transposes a square of vectors by swapping ever smaller blocks across its diagonal."""
    size = len(rows)
    step = size // 2
    while step:
        low = [lane + size - step if lane & step else lane for lane in range(size)]
        high = [lane + size if lane & step else lane + step for lane in range(size)]
        for i in range(size):
            if not i & step:
                a, b = rows[i], rows[i + step]
                rows[i], rows[i + step] = a.shuffle(b, low), a.shuffle(b, high)
        step //= 2
    return rows


@cache
def _kernel(itemsize: int) -> int:
    kernel, lanes = Kernel(), SQUARE_BYTES // itemsize
    vector = Type("f", 8 * itemsize, lanes)
    planes, rows, columns, source_row, target_row = (kernel.number() for _ in range(5))
    source, target, source_planes, target_planes = (kernel.pointer() for _ in range(4))
    with (
        kernel.loop(0, planes) as plane,
        kernel.loop(0, rows, 2 * lanes) as band,  # a whole cache line of the target
        kernel.loop(0, columns, lanes) as left,
        kernel.loop(band, (band + 2 * lanes).min(rows), lanes) as top,
    ):
        # The last square of each way overlaps the one before it.
        row, column = top.min(rows - lanes), left.min(columns - lanes)
        first = source.at(source_planes[plane]).at(row * source_row + column, vector)
        square = [first.at(source_row * i, vector).load(vector) for i in range(lanes)]
        first = target.at(target_planes[plane]).at(column * target_row + row, vector)
        for i, line in enumerate(transposed(square)):
            first.at(target_row * i, vector).store(line)
    return load(kernel.source())


def calls(loop: Loop, workspace: Workspace) -> list[Call]:
    """The calls for a loop that is such a copy, and none for any other."""
    if not loop.is_copy:
        return []
    (source,), (target,) = loop.reads, loop.writes
    itemsize = source.buffer.dtype.itemsize
    shape, (reads, writes) = merge_axes(loop.shape, [source.strides, target.strides])
    plain = source.buffer is not COUNTER and source.buffer.dtype == target.buffer.dtype
    if not (plain and itemsize >= 4 and 1 in reads and 1 in writes):
        return []
    down, across, lanes = writes.index(1), reads.index(1), SQUARE_BYTES // itemsize
    if down == across or min(shape[down], shape[across]) < lanes:
        return []
    others = [axis for axis in range(len(shape)) if axis not in (down, across)]
    tables = [
        workspace.table(tuple(shape[n] for n in others), tuple(each[n] * itemsize for n in others))
        for each in (reads, writes)
    ]
    planes, columns = prod(shape[axis] for axis in others), shape[across]
    threads = min(workspace.threads, prod(shape) // ELEMENTS_PER_THREAD)
    if planes >= threads:
        pieces = [(*piece, 0, columns) for piece in shares(planes, threads)]
    else:  # the last piece takes the odd columns, so that each holds a whole square
        cuts = [start * lanes for start, _ in shares(columns // lanes, threads)]
        pieces = [(0, planes, a, b - a) for a, b in zip(cuts, [*cuts[1:], columns], strict=True)]
    tasks = [
        [
            *(count, shape[down], width, reads[down], writes[across]),
            *workspace.pointer(source, column),
            *workspace.pointer(target, column * writes[across]),
            *(n for table in tables for n in (0, table + 8 * plane)),
        ]
        for plane, count, column, width in pieces
    ]
    return [Call(_kernel(itemsize), tasks)]
