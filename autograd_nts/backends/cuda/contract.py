"""Batched matrix products: a block works on a tile in shared memory, a thread on registers.

A row, a column or a step of the sum may stand for several axes, so a convolution reads its
patches where they lie. With few tiles and a long sum, blocks share the sum.
"""

from __future__ import annotations

from functools import cache
from math import isqrt, prod

import numpy as np

from ...ir.steps import Contract, Shape, dense_strides, merge_axes, pieces
from . import loops
from .launches import Kernel, Launch, Workspace, Writer

DEPTH = 16  # steps of the sum in shared memory at a time
PADDING = 1  # keeps the columns of a tile in different banks
_OPERANDS = ("left", "right", "out", "addend")

# At `axes`, the table has a role's number of axes, and for each from the fastest its length and
# its stride in each operand.
_LOCATE = """
@device
def locate(table, axes, index, operand):
    offset, last = 0, axes + 5 * table[axes] - 4
    at = axes + 1
    while at < last:
        rest = divide(index, table[at])
        offset += (index - rest * table[at]) * table[at + 1 + operand]
        index, at = rest, at + 5
    return offset + index * table[at + 1 + operand]
"""


@cache
def _kernel(dtype: np.dtype, each: int, threads: int) -> Kernel:
    """Each thread has `each` by `each` results, a `side` apart in a square `tile`."""
    writer, side = Writer(threads), isqrt(threads)
    tile = side * each
    writer.helpers[_LOCATE] = None
    writer.numbers("b_axes", "m_axes", "n_axes", "k_axes", "rows", "columns", "depth")
    writer.numbers("down", "along", "parts", "span", "size", "adds")
    writer.numbers("left_by_k", "right_by_k")
    for name in _OPERANDS:
        writer.pointer(name, dtype.name)
    writer.add(f"""
        lefts = cuda.shared.array(({DEPTH}, {tile + PADDING}), {dtype})
        rights = cuda.shared.array(({DEPTH}, {tile + PADDING}), {dtype})
        m_at = cuda.shared.array((4, {tile}), int64)
        n_at = cuda.shared.array((4, {tile}), int64)
        k_at = cuda.shared.array((2, {DEPTH}), int64)
        sums = cuda.local.array(({each}, {each}), {dtype})
        y, x = thread >> {side.bit_length() - 1}, thread & {side - 1}
        task = int64(cuda.blockIdx.x)
        strip = divide(task, along)
        sheet = divide(strip, down)
        batch = divide(sheet, parts)
        part = sheet - batch * parts
        top, first = (strip - sheet * down) * {tile}, (task - strip * along) * {tile}
        at = thread
        while at < {4 * tile}:
            operand, line = at & 3, at >> 2
            start = locate(table, b_axes, batch, operand)
            m_at[operand, line] = locate(table, m_axes, top + line, operand) + start
            start *= operand == 1
            n_at[operand, line] = locate(table, n_axes, first + line, operand) + start
            at += {threads}
        for i in range({each}):
            for j in range({each}):
                sums[i, j] = {dtype}(0)
        step, stop = part * span, min(depth, (part + 1) * span)
        while step < stop:
            at = thread
            while at < {2 * DEPTH}:
                k_at[at & 1, at >> 1] = locate(table, k_axes, step + (at >> 1), at & 1)
                at += {threads}
            cuda.syncthreads()
            for turn in range({tile * DEPTH // threads}):
                at = thread + turn * {threads}
    """)
    # Neighbouring threads fetch along whichever way the operand is contiguous.
    sides = (("left", "m", "top", "rows"), ("right", "n", "first", "columns"))
    for i, (name, role, start, limit) in enumerate(sides):
        writer.add(f"""
            k = select({name}_by_k != 0, at & {DEPTH - 1}, at >> {tile.bit_length() - 1})
            line = select({name}_by_k != 0, at >> {DEPTH.bit_length() - 1}, at & {tile - 1})
            inside = (step + k < stop) & ({start} + line < {limit})
            {name}s[k, line] = {name}[{role}_at[{i}, line] + k_at[{i}, k]] if inside else {dtype}(0)
        """, 2)  # fmt: skip
    writer.add(f"""
            cuda.syncthreads()
            for k in range({DEPTH}):
                for i in range({each}):
                    for j in range({each}):
                        sums[i, j] += lefts[k, y + i * {side}] * rights[k, x + j * {side}]
            step += {DEPTH}
        for i in range({each}):
            for j in range({each}):
                m, n = y + i * {side}, x + j * {side}
                if (top + m < rows) & (first + n < columns):
                    total = sums[i, j]
                    if (adds != 0) & (part == 0):
                        total += addend[m_at[3, m] + n_at[3, n]]
                    out[part * size + m_at[2, m] + n_at[2, n]] = total
    """)
    return writer.kernel()


def _role(step: Contract, role: str, strides: list[Shape]) -> tuple[Shape, list[Shape]]:
    """The lengths of a role's axes, and each operand's strides. There is at least one axis."""
    axes = [axis for axis, each in enumerate(step.roles) if each == role]
    lengths, merged = merge_axes(
        tuple(step.shape[axis] for axis in axes),
        [tuple(each[axis] for axis in axes) for each in strides],
    )
    return (lengths, merged) if lengths else ((1,), [(0,)] * len(strides))


def launches(step: Contract, workspace: Workspace) -> list[Launch]:
    (threads, blocks), dtype = workspace.geometry, step.out.buffer.dtype
    batches, rows, columns, depth = (
        prod(n for n, each in zip(step.shape, step.roles, strict=True) if each == role)
        for role in "bmnk"
    )
    # Larger tiles reuse more, but must neither leave the machine idle nor be mostly padding.
    for each in (8, 4, 2)[dtype.itemsize > 4 :]:
        tile = each * isqrt(threads)
        down, along = pieces(rows, tile), pieces(columns, tile)
        tiles = batches * down * along
        most_parts = max(1, depth // (isqrt(threads) * DEPTH))
        if 8 * tiles * most_parts >= blocks and 2 * min(rows, columns) > tile:
            break
    span = pieces(pieces(depth, min(most_parts, pieces(blocks // 4 + 2, tiles))), DEPTH) * DEPTH
    parts, size = pieces(depth, span), batches * rows * columns
    out, after = step.out, []
    if parts > 1:
        shape = step.out_shape
        out = workspace.scratch(dtype, parts * size)._replace(strides=dense_strides(shape))
        total = loops.total_of_parts(out, parts, step.out, shape, "add")
        after = loops.launches(total, workspace, split=False)
    accesses = (step.left, step.right, out, step.addend or out)
    roles = {role: _role(step, role, [x.strides for x in accesses]) for role in "bmnk"}
    by_k = [abs(roles["k"][1][i][-1]) < abs(roles[role][1][i][-1]) for i, role in enumerate("mn")]
    table = [0, 0, 0, 0, rows, columns, depth, down, along, parts, span, size]
    table += [step.addend is not None, *by_k, *workspace.pointers(*accesses)]
    for i, (lengths, strides) in enumerate(roles.values()):
        table[i] = len(table)
        axes = reversed(list(zip(lengths, *strides, strict=True)))
        table += [len(lengths), *(number for axis in axes for number in axis)]
    return [Launch(_kernel(dtype, each, threads), tiles * parts, table), *after]
