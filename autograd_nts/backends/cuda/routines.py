"""The kernels that are neither loops nor products: gather, scatter, scans, sorting and checks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from inspect import getsource

import numpy as np

from ...ir.steps import Access, Check, Routine
from ..rows import scanning, sorting
from .launches import FAILED, WITNESS, Kernel, Launch, Workspace, Writer
from .scalars import instruction, loaded, stored, stored_type

INDEX = np.dtype(np.int64)
SEGMENT = 8  # places of a row that one thread scans or merges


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


def _mix(writer: Writer, dtype: np.dtype) -> str:
    writer.numbers("rows", "named", "width")
    for name in ("source", "weights", "index", "starts", "out"):
        writer.pointer(name, "int64" if name in ("index", "starts") else dtype.name)
    return f"""
        line = divide(item, width)
        table = divide(line, named)
        n, column = line - table * named, item - line * width
        a = {dtype}({"-0.0 if starts[n] < starts[n + 1] else " * (dtype.kind == "f")}0)
        for i in range(starts[n], starts[n + 1]):
            b, c = weights[i], source[(table * rows + index[i]) * width + column]
            b = {instruction("mul", dtype, "b", "c")}
            a = {instruction("add", dtype, "a", "b")}
        out[item] = a
    """


def _pass(writer: Writer, function: Callable[..., None], count: int, *dtypes: np.dtype) -> str:
    """A kernel of `rows.py`, with a thread for each segment."""
    writer.helpers[f"@device\n{getsource(function)}"] = None
    numbers, arrays = [f"n{i}" for i in range(count)], [f"p{i}" for i in range(len(dtypes))]
    writer.numbers("segments", *numbers)
    for name, dtype in zip(arrays, dtypes, strict=True):
        writer.pointer(name, dtype.name)
    return f"""
        row = divide(item, segments)
        {function.__name__}(row, row + 1, item - row * segments, {", ".join(numbers + arrays)})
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


def _along_rows(step: Routine, workspace: Workspace) -> list[Launch]:
    if step.sorts:
        passes = sorting(step, SEGMENT, workspace)
    else:
        passes = scanning(step, SEGMENT, step.out.buffer.dtype, workspace)
    return [
        _launch(
            workspace,
            (_pass, kernel, len(numbers), *(x.buffer.dtype for x in arrays)),
            (rows * segments, segments, *numbers),
            arrays,
        )
        for kernel, rows, segments, numbers, arrays in passes
    ]


def launches(step: Routine, workspace: Workspace) -> list[Launch]:
    if len(step.sizes) == 2:
        return _along_rows(step, workspace)
    if step.name == "mix":
        (tables, *sizes), accesses = step.sizes, (*step.operands, step.out)
        counts = (tables * sizes[1] * sizes[2], *sizes)
        return [_launch(workspace, (_mix, step.out.buffer.dtype), counts, accesses)]
    (_, named, width), dtype = step.sizes, step.out.buffer.dtype
    numbers, bits = (named * width, *step.sizes), np.dtype(f"u{dtype.itemsize}")
    if step.name == "gather":
        return [_launch(workspace, (_gather, bits), numbers, (*step.operands[::-1], step.out))]
    if step.name == "scatter_add" and dtype.itemsize >= 4:
        return [_launch(workspace, (_add_atomically, dtype), numbers, (*step.operands, step.out))]
    recipe = {"scatter": (_write_last, bits), "scatter_add": (_add_in_order, dtype)}[step.name]
    order = workspace.scratch(INDEX, named)
    sort = _along_rows(Routine("argsort", (1, named), step.operands[:1], order), workspace)
    return [*sort, _launch(workspace, recipe, numbers, (*step.operands, step.out, order))]


def check(step: Check, number: int, workspace: Workspace) -> list[Launch]:
    """If the check fails, the frame gets `number` and the bits of the witness."""
    recipe = (_check, step.witness.buffer.dtype.itemsize)
    return [_launch(workspace, recipe, (1, number), (step.failed, step.witness))]
