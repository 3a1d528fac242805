"""The kernels of a schedule, and how much work each does."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from math import prod
from typing import Any, NamedTuple

from ..ir.steps import COUNTER, Access, Contract, Host, Jump, Loop, Routine, Step
from ..lowering.symbolic import Block, flattened, nested
from ..lowering.unrolling import unrolled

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


def _cost(step: Step) -> Cost:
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


def _work(item: Step | Block, calls: int, passes: Callable[[Jump, int], int]) -> tuple[int, int]:
    """The FLOPs and bytes of a part of a small loop. Only rows of arrays leave the registers."""
    if not isinstance(item, Block):
        kind, flops, moved = _cost(item)
        return calls * flops, calls * moved * (kind in ("gather", "scatter", "scatter_add"))
    inner = [_work(x, passes(item.start, calls), passes) for x in item.steps]
    return sum(flops for flops, _ in inner), sum(moved for _, moved in inner)


def known_passes(loop: Jump, entries: int) -> int:
    """Of a loop that is entered so often. One whose length is not known counts as one pass."""
    return entries * (1 if loop.length is None else loop.length)


class Kernel(NamedTuple):
    """A step; or a small loop, which is written out as one function."""

    item: Step | Block
    loops: tuple[Jump, ...]  # around it

    @property
    def origins(self) -> list[Any]:
        steps = flattened([self.item])
        return [*{id(x): x for step in steps for x in step.origins if x}.values()]

    @property
    def outermost(self) -> list[Any]:
        """The instructions of the program that it is part of.

        A gradient's loop may compute again what the forward one did, and that is its own work.
        """
        first = self.loops[0] if self.loops else next(flattened([self.item]))
        return [x.outermost for x in first.origins if x]

    def cost(self, calls: int = 1, passes: Callable[[Jump, int], int] = known_passes) -> Cost:
        """Of a step; or of a small loop that is entered `calls` times, with all its passes."""
        if isinstance(self.item, Block):
            return Cost("scalars", *_work(self.item, calls, passes))
        return _cost(self.item)


def kernels_of(steps: Iterable[Step], device: str) -> list[Kernel]:
    def is_small(block: Block) -> bool:
        return device == "cpu" and len(unrolled([*block.flat()], lambda x: x, (), False)) == 1

    def within(items: Iterable[Step | Block], *loops: Jump) -> Iterator[Kernel]:
        for item in items:
            if isinstance(item, Block) and not is_small(item):
                yield from within(item.steps, *loops, item.start)
            else:
                yield Kernel(item, loops)

    return [*within(nested(steps))]
