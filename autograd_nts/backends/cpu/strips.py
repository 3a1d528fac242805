"""The kernel that walks a table of calls for each strip of a batch, all on one thread."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

import numpy as np

from ...ir.steps import Step, Strips
from .calls import Call, Kernel, Workspace, shares
from .code import I64, POINTER
from .loader import load


@cache
def _kernel() -> int:
    kernel = Kernel()
    start, stop, last, operands = (kernel.number() for _ in range(4))
    usual_table, last_table, arena = (kernel.pointer() for _ in range(3))
    places = kernel.rest()  # of each operand: a pointer, and the bytes from one strip to the next
    bases = kernel.emit(POINTER, f"alloca i64, {operands + 2}")
    bases[0], bases[1] = 0, arena.view(I64)
    with kernel.loop(start, stop) as strip:
        with kernel.loop(0, operands) as i:
            bases[i + 2] = (
                kernel.args[1][places[3 * i]] + places[3 * i + 1] + strip * places[3 * i + 2]
            )
        table = (strip == last).select(last_table, usual_table)
        with kernel.loop(0, table[0]) as call:
            kernel.call(I64, *(table[2 * call + n].view(POINTER) for n in (1, 2)), bases)
    return load(kernel.source())


def calls(
    step: Strips, workspace: Workspace, calls_of: Callable[[Step, Workspace], list[Call]]
) -> list[Call]:
    """Each thread takes a run of strips, and has an arena of its own."""
    tables, arena = [], 0
    for schedule in step.schedules:
        inner = workspace.nested(schedule)
        found = [call for each in schedule.steps for call in calls_of(each, inner)]
        table = [len(found)]
        for kernel, (parameters,) in found:
            table += [kernel, workspace.keep(np.array(parameters, np.int64))]
        tables.append(workspace.keep(np.array(table, np.int64)))
        arena = max(arena, inner.arena)
    tasks = []
    for thread, (start, length) in enumerate(shares(step.count, step.threads)):
        task = [start, start + length, step.count - 1, len(step.operands)]
        task += [0, tables[0], 0, tables[-1]]
        task += workspace.pointer(workspace.scratch(np.dtype(np.uint8), arena))
        for operand in step.operands:
            by_strip, by_thread = operand.strides
            task += workspace.pointer(operand, thread * by_thread)
            task.append(by_strip * operand.buffer.dtype.itemsize)
        tasks.append(task)
    return [Call(_kernel(), tasks)]
