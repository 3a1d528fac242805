"""Time, calls, FLOPs and bytes for each kernel and line, inside compiled functions too."""

from __future__ import annotations

import json
import os
import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from operator import add
from time import perf_counter_ns
from typing import Any, NamedTuple

import numpy as np

from ..core.instruments import Instrument, using
from ..core.lower import Origin
from ..core.plan import Plan
from ..core.scopes import Scope, model_names
from ..graph.base import BaseGraph
from ..graph.costs import Cost, Kernel
from ..graph.listing import counted, duration, table
from ..graph.nodes import kernel_name, of_source
from ..lowering.symbolic import Block
from ..runtime.files import FilePath, write_whole
from .clock import TimedPlan
from .places import Place, current_place
from .timings import Run, Timing, timings

MOST_EVENTS = 1_000_000  # for the Chrome trace and for drawings; the totals go on counting
MOST_ROWS = 20
COLUMNS = ("kernel", "source", "module")
MOST_NAMED = 4  # operators in a fused kernel's name


class Part(NamedTuple):
    """One of the operators that a kernel computes."""

    kernel: str
    source: str
    module: str
    model: Scope | None

    def at(self, by: str, models: Mapping[Scope, str]) -> str:
        """Its line, or its module with the model's name if that has one."""
        if by == "module" and self.model and self.model in models:
            return f"{models[self.model]}.{self.module}".removesuffix(".")
        return getattr(self, by)


class Site(NamedTuple):
    """A kernel at its place in the user's program."""

    parts: tuple[Part, ...]
    cost: Cost
    first: bool  # a kernel may take several steps, and only its first counts as a call

    @property
    def name(self) -> str:
        names = list(dict.fromkeys(part.kernel for part in self.parts))
        more = [f"{len(names) - MOST_NAMED} more"] * (len(names) > MOST_NAMED)
        return " + ".join([*names[:MOST_NAMED], *more]) or self.cost.kind


class Row(NamedTuple):
    """The totals for one kernel, line or module."""

    name: str
    seconds: float
    calls: int
    flops: int
    bytes: int


def _part(origin: Origin, place: Place) -> Part:
    operator = origin.instruction.operator
    assert operator is not None
    place = place.of(origin.instruction)
    return Part(kernel_name(operator.name), **of_source(place.source), model=place.model)


def _sites(kernels: Sequence[Kernel], place: Place) -> Iterator[Site]:
    seen: set[tuple[int, ...]] = set()
    for kernel in kernels:
        origins = kernel.origins
        key = (*map(id, kernel.loops), *(id(x.instruction) for x in origins))
        first = key not in seen or isinstance(kernel.item, Block)
        yield Site(tuple([_part(x, place) for x in origins]), kernel.cost(), first)
        seen.add(key)


def _scaled(number: float, unit: str = "") -> str:
    power = min((len(str(int(number * 1.0005))) - 1) // 3, 5)  # 999,600 is 1 M, not 1e+03 k
    return f"{number / 1000**power:.3g} {' kMGTP'[power].strip()}{unit}".strip() if number else "0"


def _total(column: str, doc: str) -> Any:
    return property(lambda self: sum(getattr(row, column) for row in self.rows()), doc=doc)


class profile(Instrument):
    """A block whose kernels are timed. Print it afterwards, or export it as a Chrome trace."""

    rank = 1  # it runs the kernels itself, so it comes last

    def __init__(self) -> None:
        self._totals: dict[Site, Sequence[int]] = {}  # each as a `Total`
        self._runs: list[Run] = []
        self._events: list[tuple[np.ndarray, list[Site], int]] = []  # with their thread
        self._kernel_count = self._event_count = 0  # in those two
        self._timed: dict[tuple[Plan, int], tuple[TimedPlan, dict[Place, list[Site]]]] = {}
        self._blocks: list[tuple[Any, int]] = []
        self._wall = 0

    def __enter__(self) -> profile:
        if self._blocks:
            raise RuntimeError("this profile is running already: make another")
        self._blocks.append((block := using(self), perf_counter_ns()))
        block.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        block, start = self._blocks.pop()
        self._wall += perf_counter_ns() - start
        self._timed.clear()
        block.__exit__(None, None, None)

    def execute(self, plan: Plan, arrays: Sequence[Any], rest: Sequence[Instrument]) -> None:
        thread = threading.get_ident()
        if (plan, thread) not in self._timed:
            self._timed[plan, thread] = TimedPlan(plan), {}
        timed, sites = self._timed[plan, thread]
        if (place := current_place()) not in sites:
            sites[place] = [*_sites(timed.kernels, place)]
        totals, events = timed.run(arrays, MOST_EVENTS)
        for each in (self, *rest):
            assert isinstance(each, profile)
            each._add(Run(plan, place, thread, totals), sites[place], events)

    def _add(self, run: Run, sites: list[Site], events: np.ndarray) -> None:
        for site, total in zip(sites, run.totals, strict=True):
            if total.calls:  # a branch may not have been taken
                self._totals[site] = [*map(add, self._totals.get(site, (0, 0, 0, 0)), total)]
        if self._kernel_count < MOST_EVENTS:
            self._kernel_count += len(sites)
            self._runs.append(run)
        if len(events := events[: MOST_EVENTS - self._event_count]):
            self._event_count += len(events)
            self._events.append((events, sites, run.thread))

    seconds = _total("seconds", "The time that all kernels took.")
    calls = _total("calls", "How many kernels ran.")
    flops = _total("flops", "All floating-point operations. A call such as `exp` counts as one.")
    bytes = _total("bytes", "The bytes that all kernels read and wrote.")

    def rows(self, by: str = "kernel") -> list[Row]:
        """The totals by `"kernel"`, `"source"` line or `"module"`, the slowest first.

        A kernel that was fused from several lines or modules is shared equally among them.
        """
        if by not in COLUMNS:
            raise ValueError(f"by must be 'kernel', 'source' or 'module', not {by!r}")
        totals: dict[str, list[float]] = defaultdict(lambda: [0, 0, 0, 0])
        models = model_names((x.model for site in self._totals for x in site.parts), {})
        for site, (time, calls, flops, moved) in self._totals.items():
            names = (
                {site.name} if by == "kernel" else {x.at(by, models) for x in site.parts} or {""}
            )
            for name in names:
                total = totals[name]
                total[0] += time / 1e9 / len(names)
                total[1] += calls * site.first
                total[2] += flops / len(names)
                total[3] += moved / len(names)
        rows = [Row(name, time, *map(round, rest)) for name, (time, *rest) in totals.items()]
        return sorted(rows, key=lambda row: -row.seconds)

    def timings(self, graph: BaseGraph, bodies: bool = False) -> list[Timing]:
        """The time of each of the graph's nodes, or groups of fused nodes, the slowest first.

        With `bodies`, a loop's time is divided among its body's nodes where that can be done, and
        each node is given as a pair of its graph and its id.
        """
        return timings(graph, self._runs, bodies)

    def table(self, by: str = "kernel", most: int | None = MOST_ROWS) -> str:
        """The `most` slowest of `rows(by)`, as text."""
        rows, whole = self.rows(by), self.seconds
        cells = [
            (
                *(duration(row.seconds), f"{row.seconds / whole:.1%}", f"{row.calls:,}"),
                *(_scaled(row.flops), _scaled(row.bytes, "B")),
                (os.path.basename(row.name) if by == "source" else row.name) or "(none)",
            )
            for row in rows[:most]
        ]
        more = f"\n... and {len(rows) - len(cells):,} more" * (len(rows) > len(cells))
        return table(("time", "share", "calls", "FLOPs", "bytes", by), cells, range(5)) + more

    def __str__(self) -> str:
        head = f"Profile: {counted(self.calls, 'kernel call')} took {duration(self.seconds)}"
        head += f", of {duration(self._wall / 1e9)} in all" * (not self._blocks)
        layered = any(part.module for site in self._totals for part in site.parts)
        return "\n\n".join([head, *map(self.table, COLUMNS[: 2 + layered])]).strip()

    __repr__ = __str__

    def export_chrome_trace(self, path: FilePath) -> None:
        """Write each kernel call in the Trace Event format, which Perfetto and Chrome show."""
        zero = min((int(events[0, 1]) for events, _, _ in self._events), default=0)
        fixed = {
            site: {
                **{"name": site.name, "cat": site.cost.kind, "ph": "X", "pid": os.getpid()},
                "args": {
                    **{"flops": site.cost.flops, "bytes": site.cost.bytes},
                    **{by: sorted({getattr(x, by) for x in site.parts}) for by in COLUMNS},
                },
            }
            for site in self._totals
        }
        events = [
            {**fixed[sites[n]], "ts": (start - zero) / 1e3, "dur": length / 1e3, "tid": thread}
            for events, sites, thread in self._events
            for n, start, length in events.tolist()
            if sites[n] in fixed
        ]
        write_whole(path, json.dumps({"traceEvents": events, "displayTimeUnit": "ns"}).encode())
