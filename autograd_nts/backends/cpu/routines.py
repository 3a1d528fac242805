"""The kernels that are neither loops nor products: gather, scatter, scans, sorting and checks."""

from __future__ import annotations

from functools import cache
from math import prod

import numpy as np

from ...ir.steps import Check, Routine
from .calls import Call, Kernel, Workspace, shares
from .code import BYTE, F64, I64, Type, Value, Variable
from .loader import load
from .machine import host
from .scalars import INSTRUCTIONS, register_type

ELEMENTS_PER_THREAD = 20_000


def _move_rows(kernel: Kernel, name: str, dtype: np.dtype) -> None:
    """A gather cuts the index among threads. A scatter cuts the table, so that none collide."""
    rows, count, width, low, high = (kernel.number() for _ in range(5))
    first, second, out = (kernel.pointer() for _ in range(3))
    element, lanes = Type.of(dtype), host().vector_bytes // dtype.itemsize

    def move(source: Value, target: Value) -> None:
        whole = width & -lanes
        for start, stop, type in ((0, whole, element.times(lanes)), (whole, width, element)):
            with kernel.loop(start, stop, type.lanes or 1) as column:
                value, place = source.at(column, element).load(type), target.at(column, element)
                if name == "scatter_add":
                    pair = (each.to(register_type(dtype)) for each in (value, place.load(type)))
                    value = INSTRUCTIONS["add"](*pair).to(element)
                place.store(value)

    if name == "gather":
        with kernel.loop(low, high) as i:
            row = second[i].max(0).min(rows - 1)
            move(first.at(row * width, element), out.at(i * width, element))
    else:
        with kernel.loop(0, count) as i, kernel.when(((row := first[i]) >= low) & (row < high)):
            move(second.at(i * width, element), out.at(row * width, element))


def _scan(kernel: Kernel, name: str, dtype: np.dtype) -> None:
    length, low, high = (kernel.number() for _ in range(3))
    source, out, element = kernel.pointer(), kernel.pointer(), Type.of(dtype)
    wide = F64 if dtype.kind == "f" and name == "cumsum" else register_type(dtype)
    combine = INSTRUCTIONS["add" if name == "cumsum" else "mul"]
    with kernel.loop(low, high) as row:
        total = Variable(kernel.literal(wide, -0.0 if name == "cumsum" else 1))
        with kernel.loop(row * length, (row + 1) * length) as i:
            total.set(combine(total.get(), source.at(i, element).load(element).to(wide)))
            out.at(i, element).store(total.get().to(element))


def _argsort(kernel: Kernel, _: str, dtype: np.dtype) -> None:
    """A merge sort of each row's indices, back and forth between the result and a spare row."""
    length, low, high = (kernel.number() for _ in range(3))
    source, out, spare = (kernel.pointer() for _ in range(3))
    element = Type.of(dtype)
    with kernel.loop(low, high) as row:
        keys, result = source.at(row * length, element), out.at(row * length, I64)
        with kernel.loop(0, length) as i:
            result[i] = i
        old, new, run = Variable(result), Variable(spare), Variable(kernel.integer(1))
        with kernel.repeat(lambda: run.get() < length):
            before, after, size = old.get(), new.get(), run.get()
            with kernel.loop(0, length, size * 2) as start:
                middle, stop = (start + size).min(length), (start + size * 2).min(length)
                left, right = Variable(start), Variable(middle)
                with kernel.loop(start, stop) as i:
                    picks = [before[each.get().min(length - 1)] for each in (left, right)]
                    a, b = (keys.at(pick, element).load(element) for pick in picks)
                    smaller = (b < a) | ((a != a) & (b == b))
                    later = (left.get() >= middle) | ((right.get() < stop) & smaller)
                    after[i] = later.select(picks[1], picks[0])
                    left.set(left.get() + (~later).to(I64))
                    right.set(right.get() + later.to(I64))
            old.set(after)
            new.set(before)
            run.set(size * 2)
        with kernel.loop(0, length) as i:
            result[i] = old.get()[i]


@cache
def _kernel(name: str, dtype: np.dtype) -> int:
    kernel = Kernel()
    if name == "check":
        kernel.leave(kernel.pointer().load(BYTE).to(I64))
    else:
        write = {"cumsum": _scan, "cumprod": _scan, "argsort": _argsort}.get(name, _move_rows)
        write(kernel, name, dtype)
    return load(kernel.source())


def calls(step: Routine | Check, workspace: Workspace) -> list[Call]:
    if isinstance(step, Check):
        return [Call(_kernel("check", np.dtype(bool)), [[*workspace.pointer(step.failed)]])]
    moves = len(step.sizes) == 3
    threads = min(workspace.threads, prod(step.sizes[moves:]) // ELEMENTS_PER_THREAD)
    pointers = [n for access in (*step.operands, step.out) for n in workspace.pointer(access)]
    tasks = []
    for start, length in shares(step.sizes[step.name == "gather"], threads):
        tasks.append([*step.sizes[not moves :], start, start + length, *pointers])
        if step.name == "argsort":
            tasks[-1] += workspace.pointer(workspace.scratch(np.dtype(np.int64), step.sizes[1]))
    data = step.operands[0] if step.name == "argsort" else step.out
    return [Call(_kernel(step.name, data.buffer.dtype), tasks)]
