"""The kernels that are neither loops nor products: gather, scatter, scans, sorting and checks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from ...ir.steps import Access, Check, Routine
from .launches import FAILED, WITNESS, Kernel, Launch, Workspace, Writer, pieces
from .scalars import accumulate, instruction, literal, loaded, register_type, stored, stored_type

INDEX = np.dtype(np.int64)
SEGMENT = 32  # elements of a running sum that one thread adds up


def _rows(writer: Writer, dtype: np.dtype) -> str:
    """What the kernels that move rows begin with. They have a thread for each element named."""
    writer.numbers("rows", "named", "width")
    writer.pointer("index", "int64")
    writer.pointer("source", stored_type(dtype))
    writer.pointer("out", stored_type(dtype))
    return """
        n = divide(item, width)
        column = item - n * width"""


def _gather(writer: Writer, dtype: np.dtype) -> str:
    return f"""{_rows(writer, dtype)}
        out[item] = source[min(max(index[n], 0), rows - 1) * width + column]
    """


def _add_atomically(writer: Writer, dtype: np.dtype) -> str:
    return f"""{_rows(writer, dtype)}
        row = index[n]
        if (row >= 0) & (row < rows):
            atomic_add(out, row * width + column, source[item])
    """


def _write_last(writer: Writer, dtype: np.dtype) -> str:
    """In the stable order of the index, the last of equal entries is the last write."""
    start = _rows(writer, dtype)
    writer.pointer("order", "int64")
    return f"""{start}
        row = index[order[n]]
        if (row >= 0) & (row < rows) and (n + 1 == named or index[order[n + 1]] != row):
            out[row * width + column] = source[order[n] * width + column]
    """


def _add_in_order(writer: Writer, dtype: np.dtype) -> str:
    """For types too narrow for atomics: the first of equal entries adds them all."""
    start = _rows(writer, dtype)
    writer.pointer("order", "int64")
    return f"""{start}
        row = index[order[n]]
        if (row >= 0) & (row < rows) and (n == 0 or index[order[n - 1]] != row):
            while n < named and index[order[n]] == row:
                a = {loaded("out[row * width + column]", dtype)}
                b = {loaded("source[order[n] * width + column]", dtype)}
                out[row * width + column] = {stored(instruction("add", dtype, "a", "b"), dtype)}
                n += 1
    """


def _merge(writer: Writer, dtype: np.dtype) -> str:
    """One pass of a merge sort. An element finds its place by bisecting the neighbouring run."""
    writer.numbers("length", "run")
    writer.pointer("keys", stored_type(dtype))
    writer.pointer("before", "int64")
    writer.pointer("after", "int64")
    return f"""
        row = divide(item, length) * length
        place = item - row
        mine = before[item] if run > 1 else place
        a = {loaded("keys[row + mine]", dtype)}
        later = (place & run) != 0
        start = min((place & -run) ^ run, length)
        low, high = start, min(start + run, length)
        while low < high:
            middle = (low + high) >> 1
            theirs = before[row + middle] if run > 1 else middle
            b = {loaded("keys[row + theirs]", dtype)}
            x, y = select(later, a, b), select(later, b, a)
            if ((x < y) | ((y != y) & (x == x))) != later:
                low = middle + 1
            else:
                high = middle
        after[row + (place & ~run) + low - start] = mine
    """


def _scan(writer: Writer, dtype: np.dtype, combine: str) -> str:
    """Walks a segment of a row. It writes the segment's total, or else each running one."""
    wide = register_type(dtype)
    writer.numbers("length", "size", "segments", "totalling")
    writer.pointer("source", stored_type(dtype))
    writer.pointer("out", stored_type(dtype))
    writer.pointer("totals", stored_type(wide))
    return f"""
        row = divide(item, segments)
        segment = item - row * segments
        total0, excess0 = {literal(-0.0 if combine == "add" else 1, wide)}, float32(0)
        if (totalling == 0) & (segment > 0):
            total0 = {loaded("totals[item - 1]", wide)}
        at, stop = row * length + segment * size, row * length + min((segment + 1) * size, length)
        while at < stop:
            value = {loaded("source[at]", dtype)}
            {accumulate(0, "value", combine, wide)}
            if totalling == 0:
                out[at] = {stored("total0", dtype)}
            at += 1
        if totalling != 0:
            totals[item] = {stored("total0", wide)}
    """


def _check(writer: Writer, size: int) -> str:
    writer.numbers("number")
    writer.pointer("failed", "uint8")
    writer.pointer("witness", f"int{8 * size}")
    return f"""
        if failed[0] != uint8(0):
            frame[{WITNESS}] = int64(witness[0])
            frame[{FAILED}] = number
    """


@cache
def _kernel(write: Callable[..., str], threads: int, *settings: object) -> Kernel:
    writer = Writer(threads)
    writer.numbers("count")
    writer.for_each("count", write(writer, *settings))
    return writer.kernel()


def _launch(
    workspace: Workspace, recipe: tuple, numbers: Sequence[int], accesses: Sequence[Access]
) -> Launch:
    """`recipe` is a function above and its settings. The first number counts the items."""
    (write, *settings), geometry = recipe, workspace.geometry
    kernel = _kernel(write, geometry.threads, *settings)
    return Launch(
        kernel, geometry.blocks_for(numbers[0]), [*numbers, *workspace.pointers(*accesses)]
    )


def _sort(keys: Access, out: Access, rows: int, length: int, workspace: Workspace) -> list[Launch]:
    passes = max(1, (length - 1).bit_length())
    ends = [out, workspace.scratch(INDEX, rows * length)]
    return [
        _launch(
            workspace,
            (_merge, keys.buffer.dtype),
            (rows * length, length, 1 << n),
            (keys, ends[(passes - n) % 2], ends[(passes - n - 1) % 2]),
        )
        for n in range(passes)
    ]


def _running(
    combine: str, source: Access, out: Access, rows: int, length: int, workspace: Workspace
) -> list[Launch]:
    # A product is not cut: a segment's own may overflow where the running one does not.
    size = SEGMENT if combine == "add" else length
    segments, dtype = pieces(length, size), out.buffer.dtype
    totals = workspace.scratch(register_type(dtype), rows * segments)
    numbers, accesses = (rows * segments, length, size, segments), (source, out, totals)
    first, last = (
        _launch(workspace, (_scan, dtype, combine), (*numbers, totalling), accesses)
        for totalling in (True, False)
    )
    if segments == 1:
        return [last]
    return [first, *_running(combine, totals, totals, rows, segments, workspace), last]


def launches(step: Routine, workspace: Workspace) -> list[Launch]:
    if len(step.sizes) == 2:
        (rows, length), (source,) = step.sizes, step.operands
        if step.name == "argsort":
            return _sort(source, step.out, rows, length, workspace)
        combine = {"cumsum": "add", "cumprod": "mul"}[step.name]
        return _running(combine, source, step.out, rows, length, workspace)
    (_, named, width), dtype = step.sizes, step.out.buffer.dtype
    numbers, bits = (named * width, *step.sizes), np.dtype(f"u{dtype.itemsize}")
    if step.name == "gather":
        return [_launch(workspace, (_gather, bits), numbers, (*step.operands[::-1], step.out))]
    if step.name == "scatter_add" and dtype.itemsize >= 4:
        return [_launch(workspace, (_add_atomically, dtype), numbers, (*step.operands, step.out))]
    recipe = {"scatter": (_write_last, bits), "scatter_add": (_add_in_order, dtype)}[step.name]
    order = workspace.scratch(INDEX, named)
    sort = _sort(step.operands[0], order, 1, named, workspace)
    return [*sort, _launch(workspace, recipe, numbers, (*step.operands, step.out, order))]


def check(step: Check, number: int, workspace: Workspace) -> list[Launch]:
    """If the check fails, the frame gets `number` and the bits of the witness."""
    recipe = (_check, step.witness.buffer.dtype.itemsize)
    return [_launch(workspace, recipe, (1, number), (step.failed, step.witness))]
