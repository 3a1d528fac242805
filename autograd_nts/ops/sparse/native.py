"""Loops over stored entries, as plain Python that numba compiles for the host."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np


@cache
def _compiled(loop: Callable[..., Any], *dtypes: np.dtype | None) -> Any:
    from ...backends.cpu.loader import load_python

    types = ", ".join("int64" if x is None else f"CPointer({x})" for x in dtypes)
    prototype = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_void_p] * len(dtypes))
    return prototype(load_python(loop, f"int64({types})"))


def run(loop: Callable[..., int], *args: int | np.ndarray) -> int:
    """`loop(*args)` as machine code. Arrays must be contiguous, and it sees them as pointers."""
    function = _compiled(loop, *[x.dtype if isinstance(x, np.ndarray) else None for x in args])
    return function(*[x.ctypes.data if isinstance(x, np.ndarray) else x for x in args])


def _by_rows(
    count: int, rows: Any, columns: Any, height: int, depth: int, values: Any, x: Any, out: Any
) -> int:
    """Adds a matrix times a vector. It stops at an index, which is unsigned, that is too large."""
    i = 0
    while i < count:
        row = rows[i]
        if row >= height:
            return i
        total = out[row]
        while i < count and rows[i] == row:
            column = columns[i]
            if column >= depth:
                return i
            total += values[i] * x[column]
            i += 1
        out[row] = total
    return count


def _by_entries(
    count: int, rows: Any, columns: Any, height: int, depth: int, width: int,
    values: Any, x: Any, out: Any,
) -> int:  # fmt: skip
    """The same for a dense matrix, and for entries that do not come row by row."""
    for i in range(count):
        row, column, value = rows[i], columns[i], values[i]
        if row >= height or column >= depth:
            return i
        if width == 1:
            out[row] += value * x[column]
        else:
            for k in range(width):
                out[row * width + k] += value * x[column * width + k]
    return count


def _sampling(
    count: int, rows: Any, columns: Any, height: int, depth: int, a: Any, b: Any, out: Any
) -> int:
    for i in range(count):
        row, column = rows[i], columns[i]
        if row >= height or column >= depth:
            return i
        out[i] = a[row] * b[column]
    return count


def _taking(count: int, places: Any, length: int, values: Any, out: Any) -> int:
    for i in range(count):
        if places[i] >= length:
            return i
        out[i] = values[places[i]]
    return count


def _finish(done: int, indices: np.ndarray, out: np.ndarray) -> tuple[np.ndarray]:
    if done < indices.shape[1]:
        raise ValueError(f"the place {indices[:, done].tolist()} is not in the matrix")
    return (out,)


def product(
    indices: np.ndarray, values: np.ndarray, x: np.ndarray, rows: int, transposed: bool
) -> tuple[np.ndarray]:
    """What the operator `sparse_matmul` gives."""
    out = np.zeros((rows, *x.shape[1:]), x.dtype)
    places = indices.view(np.uint32)
    head = len(values), places[int(transposed)], places[1 - transposed], rows, len(x)
    if transposed or out.size != rows:
        return _finish(run(_by_entries, *head, out.size // rows, values, x, out), indices, out)
    return _finish(run(_by_rows, *head, values, x, out), indices, out)


def samples(indices: np.ndarray, a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray]:
    """What the operator `sampled_matmul` gives for single columns."""
    out = np.empty(indices.shape[1], a.dtype)
    done = run(_sampling, len(out), *indices.view(np.uint32), len(a), len(b), a, b, out)
    return _finish(done, indices, out)


def taken(places: np.ndarray, values: np.ndarray) -> tuple[np.ndarray]:
    """What the operator `sparse_take` gives."""
    out = np.empty(len(places), values.dtype)
    done = run(_taking, len(out), places.view(np.uint32), len(values), values, out)
    return _finish(done, places[None], out)
