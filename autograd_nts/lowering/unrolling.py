"""Chooses the steps, and the loops of steps, that become code on single numbers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Iterable, Sequence
from math import inf, prod

import numpy as np

from ..ir.scalars import INDEX, Code, Term, Unrolled, without_dead
from ..ir.steps import (
    SCIPY,
    SIMPLE,
    Access,
    Buffer,
    Check,
    Contract,
    Host,
    Lapack,
    Loop,
    Routine,
    Step,
    Unsettled,
    merge_axes,
)
from .joining import joined
from .memory import Home
from .small_matrices import ROUTINES
from .symbolic import Block, Machine, flattened, nested, one_of_batch

# In simple instructions. A kernel's call costs about as much as the smallest step that keeps it.
MOST_IN_STEP, MOST_IN_FUNCTION, MOST_OUTSIDE_LOOPS = 400, 8000, 12_000
LEAST_STEPS = 6  # outside loops; the kernels of fewer are quick enough, and are compiled already
MOST_CELLS, MOST_SELECTED_ROWS = 128, 4  # of a buffer that is kept in registers
FULL_ROW = 24  # elements
LEAST_SPREAD = 4  # independent passes that are worth a vector
LEAST_BATCH = 256  # small matrices that are worth compiling a routine for
_SHORT = {*SIMPLE, "div", "sqrt"}
Item = Step | Block


def _spreads(block: Block) -> bool:
    return block.start.independent and (block.start.length or 0) >= LEAST_SPREAD


def _fills_vectors(item: Item) -> bool:
    """Whether its kernel is quicker than scalar code, whose operands would be in memory too."""
    if isinstance(item, Loop):
        shape, _ = merge_axes(item.shape, [x.strides for x in (*item.reads, *item.writes)])
        return prod(shape[-1:]) >= FULL_ROW
    return isinstance(item, Routine) and not isinstance(item, Lapack) and item.sizes[-1] >= FULL_ROW


def _size(item: Item, spread: bool = False) -> float:
    """The instructions that it takes to write it out. Among lanes, a long row is a loop."""
    if isinstance(item, Block):
        return sum(_size(x, spread or _spreads(item)) for x in item.steps)
    accesses = (*item.reads, *item.writes)
    if any(x.buffer.dtype == np.float16 for x in accesses):
        return inf
    size = inf
    if isinstance(item, Loop) and not any(
        x.dtype == np.float16 or x.name.startswith(SCIPY) for x in item.body
    ):
        size = prod(item.shape) * sum(1 if x.name in _SHORT else 24 for x in item.body if x.args)
        size = max(size, prod(item.shape) * 2)
    elif isinstance(item, Contract):
        size = prod(item.shape)
    elif isinstance(item, Lapack):
        size = sum(x.buffer.size for x in accesses) ** 1.5 // 2 if item.name in ROUTINES else inf
    elif isinstance(item, Routine) and not item.sorts and item.name != "mix":
        is_long = spread and item.sizes[1:2] == (1,) and item.sizes[-1] > MOST_CELLS
        size = 4 if is_long else 4 * prod(item.sizes[-2:])
    elif isinstance(item, Check):
        size = 1
    # Long rows gain little as scalars, and soon take seconds to compile.
    return inf if size > MOST_IN_STEP else size * (3 if not spread and _fills_vectors(item) else 1)


def _work(item: Item) -> float:
    """The instructions that it takes to run it."""
    if isinstance(item, Block):
        return sum(map(_work, item.steps)) * (
            100 if item.start.length is None else item.start.length
        )
    return min(_size(item), sum(x.buffer.size for x in item.reads))


def across_batch(step: Step) -> Step:
    """Many small matrices take a lane each: LAPACK's call would cost more than their arithmetic."""
    if not isinstance(step, Lapack) or step.name not in ROUTINES:
        return step
    work, count = int(sum(x.strides[0] for x in step.operands) ** 1.5) // 2, step.sizes[0]
    if count < LEAST_BATCH or work > MOST_IN_STEP:
        return step
    lines = without_dead(one_of_batch(step, index := Term("index", INDEX)))
    return Unrolled(lines, set(), work, index, count, origins=step.origins)


class _Unroller:
    def __init__(
        self, steps: Sequence[Step], home: Home, drops_zeros: bool, state: Container[Buffer]
    ) -> None:
        self.home, self.drops_zeros, self.state = home, drops_zeros, state
        self.uses = Counter(x for step in steps for x in self._buffers([step]))

    def _buffers(self, items: Iterable[Item], written: bool = False) -> list[Buffer]:
        steps = flattened(items)
        return [
            self.home(x.buffer)
            for each in steps
            for x in (*(() if written else each.reads), *each.writes)
        ]

    def unroll(self, items: Sequence[Item], least: float) -> list[Step]:
        """Small steps wait, so that they come together, until a large one needs them."""
        result: list[Step] = []
        waiting: list[Item] = []
        touched, written, size = set[Buffer](), set[Buffer](), 0.0

        def flush() -> None:
            nonlocal size
            if len(waiting) >= least or any(isinstance(x, Block) for x in waiting):
                result.append(self._function(waiting))
            else:
                result.extend(flattened(waiting))
            self.drops_zeros &= not any(x in self.state for x in written)
            waiting.clear(), touched.clear(), written.clear()  # type: ignore[func-returns-value]
            size = 0

        has_kernels = sum(map(_size, items)) > MOST_IN_FUNCTION
        for item in items:
            own = inf if has_kernels and _fills_vectors(item) else _size(item)
            changes = self._buffers([item], written=True)
            is_block = isinstance(item, Block)
            spreads = isinstance(item, Block) and _spreads(item)
            if own <= MOST_IN_FUNCTION and not spreads and (is_block or least < inf):
                if size + own > MOST_IN_FUNCTION:
                    flush()
                waiting.append(item)
                touched.update(self._buffers([item]))
                written.update(changes)
                size += own
                continue
            ordered = (
                is_block or isinstance(item, (Check, Host)) or any(x in self.state for x in changes)
            )
            if ordered or not (
                written.isdisjoint(self._buffers([item])) and touched.isdisjoint(changes)
            ):
                flush()
            self.drops_zeros &= not any(x in self.state for x in changes)
            if not isinstance(item, Block):
                result.append(item)
            elif own <= MOST_IN_FUNCTION:
                result.append(self._function([item], spread=True))
            else:
                result += [item.start, *self.unroll(item.steps, 2), item.end]
        flush()
        return result

    def _function(self, items: Sequence[Item], spread: bool = False) -> Unrolled:
        steps, home = [*flattened(items)], self.home
        own, changing = Counter(self._buffers(steps)), set(self._buffers(steps, written=True))
        shared = {x for x, count in own.items() if count < self.uses[x] or not x.is_temporary}
        in_memory = {x for x in own if x.size > MOST_CELLS}
        for step in steps:
            if isinstance(step, Routine) and step.name in ("gather", "scatter", "scatter_add"):
                table = home((step.operands[0] if step.name == "gather" else step.out).buffer)
                if step.sizes[0] > MOST_SELECTED_ROWS or (spread and table in shared):
                    in_memory.add(table)
        # A check that fails after state was written in place could not be made good.
        drops = self.drops_zeros and not any(x in self.state for x in in_memory & changing)
        nowhere = Access(Buffer(np.dtype(bool), 1), 0, ())
        code = Code(Check(nowhere, nowhere, Unsettled, "") if drops else None)
        machine, index = Machine(code, home, in_memory, shared, changing), None
        count = 1
        if spread:
            (block,) = items
            assert isinstance(block, Block)
            index, items, count = Term("index", INDEX), block.steps, block.start.length or 1
            machine.write(*block.start.counter[:2], index)
        machine.run(items)
        if spread:
            machine.cells.clear()  # those are of one pass
        machine.finish()
        origins = tuple({id(x): x for step in steps for x in step.origins}.values())
        work = int(sum(map(_work, items)))
        return Unrolled(
            without_dead(code.lines), in_memory - shared, work, index, count, origins=origins
        )


def unrolled(
    steps: list[Step], home: Home, state: Container[Buffer], drops_zeros: bool
) -> list[Step]:
    """The same work. Once `state` has been written, no new check may fail."""
    items = nested(steps := joined(steps, home))
    straight = sum(size for x in items if not isinstance(x, Block) and (size := _size(x)) < inf)
    least = inf if straight > MOST_OUTSIDE_LOOPS else LEAST_STEPS if len(items) == len(steps) else 2
    return _Unroller(steps, home, drops_zeros, state).unroll(items, least)
