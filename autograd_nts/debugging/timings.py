"""Which nodes of a graph each timed kernel computed.

A profile has timed other traces than the graph's, or eager calls. Operators are recognised by what
they are and where they stand, and those that look alike, as in a Python loop, by their turn.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ..core.plan import Plan
from ..graph.base import BaseGraph, as_port
from ..graph.building import program_graph
from ..graph.checking import edges_into, hashable, running_order
from ..graph.nodes import LEAVES, results_in, short_source, split_module
from .places import Place, is_eager


class Timing(NamedTuple):
    """The time of the kernels that computed just these nodes: one, or several that were fused."""

    nodes: tuple[Any, ...]
    seconds: float
    calls: int


class Run(NamedTuple):
    """One call of a plan: the start and the length of each of its steps, in nanoseconds."""

    plan: Plan
    place: Place
    thread: int
    spans: Sequence[tuple[int, int]]


def _plain(setting: Any) -> Any:
    """Functions and programs are made anew by each trace, so they cannot be compared."""
    if isinstance(setting, Mapping):
        return frozenset((key, _plain(x)) for key, x in setting.items())
    if isinstance(setting, (tuple, list)):
        return tuple(map(_plain, setting))
    return repr(setting) if isinstance(setting, (int, float, str)) else None


def _alike(graph: BaseGraph, nodes: Iterable[Any]) -> dict[Hashable, list[Any]]:
    """The user's operators among these nodes, by their looks."""
    found: dict[Hashable, list[Any]] = defaultdict(list)
    for node in nodes:
        if (data := graph.nodes[node]).get("source") and data["op"] not in LEAVES:
            ports = sorted(edges_into(graph, node), key=lambda edge: edge[0])
            operands = [results_in(graph.nodes[x])[i][0] for _, (x, i) in ports]
            where = short_source(data), split_module(graph, data.get("module", ""))[1]
            found[data["op"], _plain(data.get("attrs")), *where, *operands].append(node)
    return found


def _as_compiled(graph: BaseGraph) -> list[Any]:
    """The nodes that compiled code has: none that is dead, or that repeats an earlier one."""
    order, first, twins = running_order(graph), {}, {}  # type: ignore[var-annotated]
    needed = {as_port(x)[0] for x in graph.outputs} | {
        x for x in order if "updates" in graph.nodes[x]
    }
    for node in reversed(order):
        needed.update(graph.pred[node] if node in needed else ())
    for node in filter(needed.__contains__, order):
        data = graph.nodes[node]
        ports = frozenset((key, twins[x], i) for key, (x, i) in edges_into(graph, node))
        work = (data["op"], hashable(data.get("attrs")), ports, data.get("shape"))
        twins[node] = first.setdefault(work if ports else node, node)
    return list(first.values())


class _Work:
    """A plan's operators at one place: how many have each look, and which each step computes."""

    def __init__(self, plan: Plan, place: Place) -> None:
        self.eager = is_eager(plan)
        graph, ports = program_graph(plan.program.pruned(), merge=True, source=place.source)
        alike = _alike(graph, graph)
        turns = {x: (looks, n) for looks, nodes in alike.items() for n, x in enumerate(nodes)}
        self.counts = Counter({looks: len(nodes) for looks, nodes in alike.items()})
        steps = defaultdict(list)
        for number, step in enumerate(plan.schedule.steps):
            outputs = (x for origin in step.origins if origin for x in origin.outermost.outputs)
            nodes = (ports[x][0] for x in outputs if x in ports)
            steps[frozenset(turns[x] for x in nodes if x in turns)].append(number)
        self.kernels = dict(steps)


def timings(graph: BaseGraph, runs: Sequence[Run]) -> list[Timing]:
    """The kernels of these runs that computed nodes of the graph, the slowest first."""
    alike = {True: _alike(graph, running_order(graph)), False: _alike(graph, _as_compiled(graph))}
    works = {key: _Work(*key) for key in {(run.plan, run.place) for run in runs}}
    # If the graph's own function was compiled and timed, others that share its lines do not count.
    whole = {looks: len(nodes) for looks, nodes in alike[False].items()}
    works = {key: x for key, x in works.items() if x.counts == whole and not x.eager} or works
    chosen = [(works[run[:2]], run) for run in runs if run[:2] in works]
    totals: Counter[Hashable] = Counter()
    for work, run in chosen:
        totals.update({(work.eager, run.thread, looks): n for looks, n in work.counts.items()})
    seen: Counter[Hashable] = Counter()
    found: dict[frozenset[Any], list[int]] = defaultdict(lambda: [0, 0])

    def candidates(work: _Work, thread: int, looks: Hashable, turn: int) -> list[Any]:
        nodes, key = alike[work.eager].get(looks, []), (work.eager, thread, looks)
        if not nodes or totals[key] % len(nodes):  # they did not run in whole rounds
            return nodes
        return [nodes[(seen[key] + turn) % len(nodes)]]

    for work, run in chosen:
        for members, steps in work.kernels.items():
            if nodes := frozenset(
                x for each in members for x in candidates(work, run.thread, *each)
            ):
                found[nodes][0] += sum(run.spans[n][1] for n in steps)
                found[nodes][1] += 1
        seen.update({(work.eager, run.thread, looks): n for looks, n in work.counts.items()})
    places = {node: place for place, node in enumerate(graph)}
    listed = (
        Timing(tuple(sorted(nodes, key=places.__getitem__)), time / 1e9, calls)
        for nodes, (time, calls) in found.items()
    )
    return sorted(listed, key=lambda each: -each.seconds)
