"""Joins neighbouring elementwise steps of a loop's body, once their memory is known.

Each is a pass over arrays that hardly fit the first-level cache. Most copies of carries go too.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from math import prod

from ..ir.steps import COUNTER, Access, Buffer, Jump, Loop, Scalar, Step, Store, merge_axes
from .fusion import MOST_NODES
from .memory import Home

LEAST_ELEMENTS = 256  # smaller steps become code on single numbers
MOST_ARRAYS = 14  # more would run out of registers for their addresses


def _flat(step: Step, home: Home) -> Loop | None:
    """The step along one axis, on its buffers' homes, if it can be written so."""
    if not isinstance(step, Loop) or step.reduced or prod(step.shape) < LEAST_ELEMENTS:
        return None
    accesses = [*step.reads, *step.writes]
    shape, strides = merge_axes(step.shape, [x.strides for x in accesses])
    casts = any(x.access.buffer.dtype != step.body[x.line].dtype for x in step.stores)
    if len(shape) > 1 or casts or any(x.buffer is COUNTER for x in accesses):
        return None
    flat = dict(zip(accesses, strides, strict=True))
    step = step.with_accesses(lambda x: Access(home(x.buffer), x.offset, flat[x]))
    step.shape = shape
    return step


def _can_join(a: Loop, b: Loop) -> bool:
    """Whether they meet only element by element."""
    accesses = {*a.reads, *a.writes, *b.reads, *b.writes}
    ways = Counter(x.buffer for x in accesses)
    fits = len(accesses) <= MOST_ARRAYS and len(a.body) + len(b.body) <= MOST_NODES
    return a.shape == b.shape and fits and all(ways[x.buffer] == 1 for x in (*a.writes, *b.writes))


def _joined(a: Loop, b: Loop, reads: Counter[Buffer]) -> Loop:
    """`reads` counts the loads of each buffer. One that is left with none is not written."""
    loads, body, lines = [*a.loads], [*a.body], list[int]()
    known = {a.loads[x.detail]: n for n, x in enumerate(a.body) if x.name == "load"}
    known.update({x.access: x.line for x in a.stores})
    for line in b.body:
        if line.name != "load":
            body.append(line._replace(args=tuple(lines[n] for n in line.args)))
        elif (access := b.loads[line.detail]) in known:
            reads[access.buffer] -= 1
            lines.append(known[access])
            continue
        else:
            body.append(Scalar("load", line.dtype, detail=len(loads)))
            loads.append(access)
        lines.append(len(body) - 1)
    last = {to: n for to, n, _ in a.stores if reads[to.buffer] or not to.buffer.is_temporary}
    last.update({x.access: lines[x.line] for x in b.stores})
    stores = tuple(Store(*each) for each in last.items())
    return Loop(a.shape, tuple(loads), tuple(body), stores, origins=a.origins + b.origins)


def joined(steps: Sequence[Step], home: Home) -> list[Step]:
    """The same work. A step may pass others, such as the loop's counting, that it does not meet."""
    reads = Counter(home(x.buffer) for step in steps for x in step.reads)
    result: list[Step] = []
    depth, place, before, passed = 0, 0, None, set[Buffer]()
    for step in steps:
        depth += isinstance(step, Jump) and 1 - 2 * step.back
        flat = _flat(step, home) if depth else None
        touched = {home(x.buffer) for x in (*step.reads, *step.writes)}
        if before and flat and passed.isdisjoint(touched) and _can_join(before, flat):
            before = result[place] = _joined(before, flat, reads)
            continue
        if flat or not isinstance(step, Loop):
            place, before, passed = len(result), flat, set()
        else:
            passed |= touched
        result.append(step)
    return result
