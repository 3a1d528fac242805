"""Runs a plan's kernels with a reading of the clock after each."""

from __future__ import annotations

from array import array
from collections import deque
from collections.abc import Container, Iterable, Iterator, Sequence
from functools import partial
from statistics import median_low
from time import perf_counter_ns
from typing import Any, NamedTuple

import numpy as np

from ..core.plan import Plan
from ..graph.costs import Kernel, kernels_of, known_passes
from ..ir.nodes import INDEX
from ..ir.steps import Access, Buffer, Host, Jump, Routine, Step
from ..lowering.memory import Home
from ..lowering.symbolic import Block, nested
from ..lowering.unrolling import unrolled

IDLE = -1  # a tick with nothing since the last, which measures what one costs


class Total(NamedTuple):
    """What one kernel did in one run. Each pass of a small loop counts as a call."""

    nanoseconds: int
    calls: int
    flops: int
    bytes: int


def _number(value: int) -> Access:
    return Access(Buffer(INDEX, 1, constant=np.array([value], INDEX)), 0, ())


class TimedPlan:
    """A small loop is timed as a whole, since a reading takes longer than many of its passes."""

    last = 0  # when the latest tick ended

    def __init__(self, plan: Plan) -> None:
        self.plan, self.arguments = plan, plan.schedule.arguments
        self.counters: dict[Jump, Buffer] = {}  # for the small loops whose length is not known
        steps = plan._scheduled(0, self._with_ticks)
        self.execute = plan.backend.prepare(
            steps._replace(arguments=self.arguments + len(self.counters))
        )
        self.costs = [kernel.cost() for kernel in self.kernels]

    def _with_ticks(self, steps: list[Step], home: Home, state: Container[Buffer]) -> list[Step]:
        self.kernels: list[Kernel] = kernels_of(steps, self.plan.device)
        numbers = {getattr(x.item, "start", x.item): n for n, x in enumerate(self.kernels)}
        idle = Host(partial(self._tick, IDLE), (), ())

        def timed(items: Iterable[Step | Block]) -> Iterator[Step]:
            for item in items:
                if not isinstance(item, Block):
                    yield from (item, Host(partial(self._tick, numbers[item]), (), ()))
                elif item.start in numbers:
                    yield from self._counted(item, item.start)
                    yield Host(partial(self._tick, numbers[item.start]), (), ())
                else:
                    yield from (item.start, idle, *timed(item.steps), item.end)

        steps = [idle, idle, idle, idle, *timed(nested(steps))]
        is_fused = any(isinstance(x.item, Block) for x in self.kernels)
        return unrolled(steps, home, state, drops_zeros=False) if is_fused else steps

    def _counted(self, block: Block, outer: Jump) -> Iterator[Step]:
        """A small loop's steps. Passes of `outer` that run side by side count apart."""
        yield block.start
        if block.start.length is None:
            apart = outer.independent and outer.length
            rows, row = (apart + 1, outer.counter) if apart else (1, _number(0))
            counter = Buffer(INDEX, rows, argument=self.arguments + len(self.counters))
            self.counters[block.start] = counter
            yield Routine("scatter_add", (rows, 1, 1), (row, _number(1)), Access(counter, 0, ()))
        for item in block.steps:
            yield from self._counted(item, outer) if isinstance(item, Block) else [item]
        yield block.end

    def _tick(self, number: int) -> tuple[()]:
        length = perf_counter_ns() - self.last
        if number == IDLE:
            self.idle.append(length)
        else:
            self.times[number] += length
            self.calls[number] += 1
            if len(self.events) < 3 * self.room:
                self.events.extend((number, self.last, length))
        self.last = perf_counter_ns()
        return ()

    def run(self, arrays: Sequence[Any], room: int) -> tuple[list[Total], np.ndarray]:
        """Each kernel's totals; and for the first `room` calls its number, start and length."""
        self.times, self.calls = [0] * len(self.kernels), [0] * len(self.kernels)
        self.idle, self.events, self.room = deque[int](maxlen=1000), array("q"), room
        counts = {loop: np.zeros(x.size, INDEX) for loop, x in self.counters.items()}
        self.execute(*arrays, *counts.values())
        idle, events = median_low(self.idle), np.array(self.events, INDEX).reshape(-1, 3)
        events[:, 2] = np.maximum(events[:, 2] - idle, 1)
        return [self._total(n, idle, counts) for n in range(len(self.kernels))], events

    def _total(self, number: int, idle: int, counts: dict[Jump, np.ndarray]) -> Total:
        kernel, calls, (_, flops, moved) = (
            self.kernels[number],
            self.calls[number],
            self.costs[number],
        )
        time = max(self.times[number] - calls * idle, calls)
        if not isinstance(kernel.item, Block):
            return Total(time, calls, calls * flops, calls * moved)

        def passes(loop: Jump, entries: int) -> int:
            return int(counts[loop].sum()) if loop in counts else known_passes(loop, entries)

        made = passes(kernel.item.start, calls)
        return Total(time if made else 0, made, *kernel.cost(calls, passes)[1:])
