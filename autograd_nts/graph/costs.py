"""What one step of a schedule is, and how much work it does."""

from __future__ import annotations

from math import prod
from typing import NamedTuple

from ..ir.steps import COUNTER, Access, Contract, Host, Loop, Routine, Step

_FREE = ("load", "literal", "cast")


class Cost(NamedTuple):
    """`flops` counts each function of floats as one. `bytes` counts each element moved once."""

    kind: str
    flops: int
    bytes: int


def _bytes(step: Step, access: Access) -> int:
    buffer = access.buffer
    if buffer is COUNTER:
        return 0
    size = buffer.size
    if isinstance(step, (Loop, Contract)):
        size = prod(n for n, stride in zip(step.shape, access.strides, strict=True) if stride)
    elif isinstance(step, Routine) and len(step.sizes) == 3:  # only the rows that are named
        size = prod(step.sizes[1:])
    return min(size, buffer.size) * buffer.dtype.itemsize


def cost_of(step: Step) -> Cost:
    kind, flops = "host" if isinstance(step, Host) else "check", 0
    if isinstance(step, Contract):
        kind, flops = "matmul", 2 * prod(step.shape)
    elif isinstance(step, Loop):
        lines = [line for line in step.body if line.name not in _FREE]
        sums = [step.body[store.line] for store in step.stores if store.combine]
        kind = "reduce" if sums else "loop" if len(step.body) > 1 else "copy"
        flops = prod(step.shape) * sum(line.dtype.kind == "f" for line in (*lines, *sums))
    elif isinstance(step, Routine):
        kind = step.name
        if kind in ("scatter_add", "cumsum", "cumprod") and step.out.buffer.dtype.kind == "f":
            flops = prod(step.sizes[-2:])
    return Cost(kind, flops, sum(_bytes(step, each) for each in (*step.reads, *step.writes)))
