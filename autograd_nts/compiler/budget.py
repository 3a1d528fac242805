"""Decides whether a call that no trace fits is worth a new one.

A trace costs as much as some hundred plain calls. After the first few, a signature is traced only
once its plain calls have cost that much, so `jit` never takes much more than twice the plain time.
Calls are counted, not timed, so that a program takes the same way in every run.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable

FREE = 2000  # operators; a trace counts as at least a tenth of that, and at most as a fifth
CALLS_PER_TRACE = 100  # plain calls that cost what tracing and compiling the same operators does
OVERHEAD = 10  # operators that cost as much to trace as a function without any does
MOST_WAITING = 8192


class Budget:
    def __init__(self) -> None:
        self.free, self.price = FREE, CALLS_PER_TRACE
        # For each signature: how many plain calls it has had, and when the first was.
        self.waiting: dict[Hashable, tuple[int, int]] = {}

    def charge(self, operators: int) -> None:
        """Count a trace."""
        self.free -= min(max(operators, FREE // 10), FREE // 5)
        self.price = CALLS_PER_TRACE + CALLS_PER_TRACE * OVERHEAD // max(operators, 1)

    def allows(self, key: Hashable, now: int, oldest: Callable[[], int]) -> bool:
        """Whether to trace now. If not, the call counts towards a later trace.

        `oldest()` is when the trace that would have to make room was last used. If that was while
        this signature waited, it stays: a long cycle of shapes would push out each before its turn.
        """
        if self.free > 0:
            return True
        calls, since = self.waiting.pop(key, (0, now))
        if calls >= self.price:
            return oldest() < since
        if len(self.waiting) >= MOST_WAITING:
            del self.waiting[next(iter(self.waiting))]
        self.waiting[key] = calls + 1, since
        return False
