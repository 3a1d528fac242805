"""The steps that are neither loops nor products.

Gather, scatter, mix and checks are vector code, as models need them and should not wait for numba.
Scans, sorting and LAPACK's routines are C functions, which one kernel calls.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

import numpy as np

from ...ir.steps import Access, Check, Lapack, Routine, pieces
from ..rows import Pass, largest, scanning, sorting
from ..sorting import suits_a_heap
from .calls import Call, Kernel, Workspace, shares
from .code import BYTE, POINTER, Type, Value, Variable
from .loader import load, load_python, scipy_address
from .machine import host
from .scalars import INSTRUCTIONS, register_type

ELEMENTS_PER_THREAD = 20_000


@cache
def _move_rows(name: str, dtype: np.dtype, singles: bool) -> int:
    """A gather cuts the index among threads. A scatter cuts the table, so that none collide."""
    kernel = Kernel()
    rows, count, width, low, high = (kernel.number() for _ in range(5))
    first, second, out = (kernel.pointer() for _ in range(3))
    element, lanes = Type.of(dtype), host().vector_bytes // dtype.itemsize

    def move_one(source: Value, place: Value, type: Type) -> None:
        value = source.load(type)
        if name == "scatter_add":
            pair = (each.to(register_type(dtype)) for each in (value, place.load(type)))
            value = INSTRUCTIONS["add"](*pair).to(element)
        place.store(value)

    def move(source: Value, target: Value) -> None:
        if singles:
            return move_one(source, target, element)
        whole = width & -lanes
        for start, stop, type in ((0, whole, element.times(lanes)), (whole, width, element)):
            with kernel.loop(start, stop, type.lanes or 1) as column:
                move_one(source.at(column, element), target.at(column, element), type)

    if name == "gather":
        with kernel.loop(low, high) as i:
            row = second[i].max(0).min(rows - 1)
            move(first.at(row * width, element), out.at(i * width, element))
    else:
        with kernel.loop(0, count) as i, kernel.when(((row := first[i]) >= low) & (row < high)):
            move(second.at(i * width, element), out.at(row * width, element))
    return load(kernel.source())


@cache
def _mix(dtype: np.dtype, lanes: int) -> int:
    """Single numbers take no `lanes`: those of several tables share each index and weight."""
    kernel, element = Kernel(), Type.of(dtype)
    rows, count, width, first, last, low, high = (kernel.number() for _ in range(7))
    table, weights, index, starts, out = (kernel.pointer() for _ in range(5))
    together, type = 1 if lanes else 4, element.times(lanes)

    def line(tables: Sequence[Value], n: Value, column: Value | int, mask: Value | None) -> None:
        zero = (starts[n] < starts[n + 1]).select(kernel.literal(type, -0.0), 0)  # −0 + x is x
        totals, sources = [Variable(zero) for _ in tables], [b * rows for b in tables]
        with kernel.loop(starts[n], starts[n + 1]) as i:
            weight, row = zero.like(weights.at(i, element).load(element)), index[i]
            for total, source in zip(totals, sources, strict=True):
                place = (source + row) * width + column if lanes else source + row
                total.set(total.get() + weight * table.at(place, element).load(type, mask))
        for total, b in zip(totals, tables, strict=True):
            out.at((b * count + n) * width + column, element).store(total.get(), mask)

    with kernel.loop(first, last, together) as b, kernel.loop(low, high) as n:
        if lanes:
            with kernel.loop(0, whole := width & -lanes, lanes) as column:
                line([b], n, column, None)
            with kernel.when(whole < width):
                line([b], n, whole, kernel.first_lanes(width - whole, lanes))
        else:
            line([(b + k).min(last - 1) for k in range(together)], n, 0, None)
    return load(kernel.source())


def _mixing(step: Routine, workspace: Workspace) -> Call:
    (tables, rows, count, width), dtype = step.sizes, step.out.buffer.dtype
    threads = min(workspace.threads, tables * max(rows, count) * width // ELEMENTS_PER_THREAD)
    apart = tables % max(threads, 1) == 0 or tables >= 8 * threads
    pointers = [n for access in (*step.operands, step.out) for n in workspace.pointer(access)]
    tasks = [
        [rows, count, width, first, first + some, low, low + more, *pointers]
        for first, some in shares(tables, threads if apart else 1)
        for low, more in shares(count, 1 if apart else threads)
    ]
    lanes = min(2 * host().vector_bytes // dtype.itemsize, 1 << (width - 1).bit_length())
    return Call(_mix(dtype, lanes if width > 1 else 0), tasks)


@cache
def status_kernel(if_set: int, if_not: int) -> int:
    """Gives one status or the other, by a bool."""
    kernel = Kernel()
    kernel.leave((kernel.pointer().load(BYTE) != 0).select(kernel.integer(if_set), if_not))
    return load(kernel.source())


@cache
def _caller(arity: int) -> int:
    """Calls a C function of int64s and pointers `count` times. Each argument moves by a stride."""
    kernel = Kernel()
    function, count = kernel.number().view(POINTER), kernel.number()
    args = [(kernel.pointer(), kernel.number()) for _ in range(arity)]
    with kernel.loop(0, count) as i:
        kernel.call(None, function, *(start.at(i * stride) for start, stride in args))
    return load(kernel.source())


def _c_calls(
    address: int, count: int, tasks: Sequence[Sequence[Access | int]], workspace: Workspace
) -> Call:
    def entries(x: Access | int) -> tuple[int, ...]:
        if isinstance(x, Access):
            return *workspace.pointer(x), x.strides[0] * x.buffer.dtype.itemsize if count > 1 else 0
        return 0, x, 0

    tables = [[address, count, *(n for x in args for n in entries(x))] for args in tasks]
    return Call(_caller(len(tasks[0])), tables)


def _pass(work: Pass, threads: int, workspace: Workspace) -> Call:
    types = ["int64"] * (3 + len(work.numbers)) + [f"CPointer({x[0].dtype})" for x in work.arrays]
    tasks: list[Sequence[Access | int]] = [
        (top, top + height, segment, *work.numbers, *work.arrays)
        for top, height in shares(work.rows, threads // work.segments)
        for segment in range(work.segments)
    ]
    return _c_calls(load_python(work.kernel, f"void({', '.join(types)})"), 1, tasks, workspace)


def calls(step: Routine | Check, workspace: Workspace) -> list[Call]:
    if isinstance(step, Check):
        return [Call(status_kernel(1, 0), [[*workspace.pointer(step.failed)]])]
    if isinstance(step, Lapack):  # it has threads of its own
        address = scipy_address(step.name, "linalg.cython_lapack", "linalg.cython_blas")
        return [_c_calls(address, step.sizes[0], [step.operands], workspace)]
    if step.name == "mix":
        return [_mixing(step, workspace)]
    *_, rows, length = step.sizes
    threads = max(1, min(workspace.threads, rows * length // ELEMENTS_PER_THREAD))
    dtype = step.out.buffer.dtype
    if suits_a_heap(step):
        passes = [Pass(largest, rows, 1, (length, len(step.ranks)), (*step.operands, step.out))]
    elif step.sorts:
        passes = sorting(step, pieces(length, max(1, threads // rows)), workspace)
    elif step.name in ("cumsum", "cumprod"):
        passes = scanning(step, length, np.dtype(float) if dtype.kind == "f" else dtype, workspace)
    else:
        pointers = [n for access in (*step.operands, step.out) for n in workspace.pointer(access)]
        cuts = shares(step.sizes[step.name == "gather"], threads)
        tasks = [[*step.sizes, start, start + count, *pointers] for start, count in cuts]
        return [Call(_move_rows(step.name, dtype, length == 1), tasks)]
    return [_pass(each, threads, workspace) for each in passes]
