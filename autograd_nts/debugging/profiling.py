"""Time, calls, FLOPs and bytes for each kernel and line, inside compiled functions too."""

from __future__ import annotations

import json
import os
import threading
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from time import perf_counter_ns
from typing import Any, NamedTuple

from ..core.instruments import Instrument, using
from ..core.lower import Origin
from ..core.plan import Plan
from ..core.scopes import Scope, model_names
from ..graph.base import BaseGraph
from ..graph.costs import Cost, cost_of
from ..graph.listing import counted, duration, table
from ..graph.nodes import kernel_name, of_source
from ..ir.steps import Host, Step
from ..runtime.files import FilePath, write_whole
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


class _TimedPlan:
    """A plan's own steps, with a reading of the clock after each."""

    def __init__(self, plan: Plan) -> None:
        self.steps = plan.schedule.steps
        self.sites: dict[Place, list[Site]] = {}
        self.ticks: list[int] = []
        tick = Host(lambda ticks=self.ticks: ticks.append(perf_counter_ns()) or (), (), ())
        # The first ticks have nothing between them, and so measure what a tick costs.
        steps: list[Step] = [tick, tick, tick, *(x for step in self.steps for x in (step, tick))]
        self.execute = plan.backend.prepare(plan.schedule._replace(steps=steps))

    def sites_at(self, place: Place) -> Iterator[Site]:
        seen: set[tuple[int, ...]] = set()
        for step in self.steps:
            origins = [*filter(None, step.origins)]
            key = tuple([id(origin.instruction) for origin in origins])
            yield Site(tuple([_part(x, place) for x in origins]), cost_of(step), key not in seen)
            seen.add(key)

    def run(self, arrays: Sequence[Any]) -> list[tuple[int, int]]:
        """Each step's start and length in nanoseconds."""
        self.ticks.clear()
        self.execute(*arrays)
        idle = self.ticks[2] - self.ticks[1]
        return [(start, max(stop - start - idle, 1)) for start, stop in pairwise(self.ticks[2:])]


def _scaled(number: float, unit: str = "") -> str:
    power = min((len(str(int(number * 1.0005))) - 1) // 3, 5)  # 999,600 is 1 M, not 1e+03 k
    return f"{number / 1000**power:.3g} {' kMGTP'[power].strip()}{unit}".strip() if number else "0"


def _total(column: str, doc: str) -> Any:
    return property(lambda self: sum(getattr(row, column) for row in self.rows()), doc=doc)


class profile(Instrument):
    """A block whose kernels are timed. Print it afterwards, or export it as a Chrome trace."""

    rank = 1  # it runs the kernels itself, so it comes last

    def __init__(self) -> None:
        self._calls: Counter[Site] = Counter()
        self._time: Counter[Site] = Counter()
        self._runs: list[tuple[Run, list[Site]]] = []
        self._events = 0
        self._timed: dict[tuple[Plan, int], _TimedPlan] = {}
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
        if (timed := self._timed.get((plan, thread))) is None:
            timed = self._timed[plan, thread] = _TimedPlan(plan)
        if (place := current_place()) not in timed.sites:
            timed.sites[place] = [*timed.sites_at(place)]
        run, sites = Run(plan, place, thread, timed.run(arrays)), timed.sites[place]
        for each in (self, *rest):
            assert isinstance(each, profile)
            for site, (_, length) in zip(sites, run.spans, strict=True):
                each._calls[site] += 1
                each._time[site] += length
            if each._events < MOST_EVENTS:
                each._events += len(sites)
                each._runs.append((run, sites))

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
        models = model_names((x.model for site in self._calls for x in site.parts), {})
        for site, calls in self._calls.items():
            names = (
                {site.name} if by == "kernel" else {x.at(by, models) for x in site.parts} or {""}
            )
            for name in names:
                total = totals[name]
                total[0] += self._time[site] / 1e9 / len(names)
                total[1] += calls * site.first
                total[2] += calls * site.cost.flops / len(names)
                total[3] += calls * site.cost.bytes / len(names)
        rows = [Row(name, time, *map(round, rest)) for name, (time, *rest) in totals.items()]
        return sorted(rows, key=lambda row: -row.seconds)

    def timings(self, graph: BaseGraph) -> list[Timing]:
        """The time of each of the graph's nodes, or groups of fused nodes, the slowest first."""
        return timings(graph, [run for run, _ in self._runs])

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
        layered = any(part.module for site in self._calls for part in site.parts)
        return "\n\n".join([head, *map(self.table, COLUMNS[: 2 + layered])]).strip()

    __repr__ = __str__

    def export_chrome_trace(self, path: FilePath) -> None:
        """Write each kernel call in the Trace Event format, which Perfetto and Chrome show."""
        zero = min((start for run, _ in self._runs for start, _ in run.spans), default=0)
        fixed = {
            site: {
                **{"name": site.name, "cat": site.cost.kind, "ph": "X", "pid": os.getpid()},
                "args": {
                    **{"flops": site.cost.flops, "bytes": site.cost.bytes},
                    **{by: sorted({getattr(x, by) for x in site.parts}) for by in COLUMNS},
                },
            }
            for site in self._calls
        }
        events = [
            {**fixed[site], "ts": (start - zero) / 1e3, "dur": length / 1e3, "tid": run.thread}
            for run, sites in self._runs
            for site, (start, length) in zip(sites, run.spans, strict=True)
        ]
        write_whole(path, json.dumps({"traceEvents": events, "displayTimeUnit": "ns"}).encode())
