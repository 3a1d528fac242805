"""Decides whether a call that no trace fits is worth a new one.

After the first few, a signature is traced only once its plain calls have taken as long as a trace
does. So `jit` never takes much more than twice the time of the plain program.
"""

from __future__ import annotations

import gc
from collections.abc import Callable, Generator, Hashable, Sequence
from dataclasses import dataclass
from time import perf_counter

from ..core.blocks import Block
from ..core.program import Instruction, programs_among

FREE = 2000  # operators; a trace counts as at least a tenth of that, and at most as a fifth
MOST_WAITING = 8192
NEW_OBJECTS = 1_000_000  # between two runs of the garbage collector, while a trace is made


def seldom_collecting() -> Block:
    """A trace makes many objects and no garbage. Looking for some takes a third of its time."""

    def steps() -> Generator[None]:
        first, *older = gc.get_threshold()
        try:
            if 0 < first < NEW_OBJECTS:
                gc.set_threshold(NEW_OBJECTS, *older)
            yield
        finally:
            if first < NEW_OBJECTS == gc.get_threshold()[0]:
                gc.set_threshold(first, *older)

    return Block(steps)


@dataclass
class Waiting:
    since: int
    calls: int = 0
    seconds: float = 0.0


class Budget:
    def __init__(self) -> None:
        self.free = FREE
        self.price = 0.0  # the seconds that the latest trace took
        self.credit = 0.0  # those of all plain calls, less those of the traces that were not free
        self.waiting: dict[Hashable, Waiting] = {}

    def charge(self, instructions: Sequence[Instruction], start: float) -> None:
        """Count a trace that began at that time. A loop compiles as slowly as many operators."""
        has_bodies = any(any(programs_among(each.attrs)) for each in instructions[:FREE])
        operators = FREE if has_bodies else len(instructions)
        self.price = perf_counter() - start
        self.credit -= self.price if self.free <= 0 else 0
        self.free -= min(max(operators, FREE // 10), FREE // 5)

    def pay(self, waiting: Waiting, start: float) -> None:
        """Count a plain call. The first compiles its kernels, which says nothing of the others."""
        seconds = perf_counter() - start if waiting.calls else 0
        waiting.calls += 1
        waiting.seconds += seconds
        self.credit += seconds

    def wait(self, key: Hashable, now: int, oldest: Callable[[], int]) -> Waiting | None:
        """The account that a plain call is to pay into, or `None` if it is time for a trace.

        `oldest()` is when the trace that would have to make room was last used. If that was while
        this signature waited, it stays: a long cycle of shapes would push out each before its turn.
        """
        if self.free > 0:
            return None
        waiting = self.waiting.pop(key, None) or Waiting(now)
        if waiting.seconds >= self.price and self.credit >= 0:
            if oldest() < waiting.since:
                return None
            waiting = Waiting(now, waiting.calls)
        if len(self.waiting) >= MOST_WAITING:
            self.waiting.clear()
        self.waiting[key] = waiting
        return waiting
