"""Which nodes of a graph each timed kernel computed.

A profile has timed other traces than the graph's, or eager calls. Operators are recognised by what
they are and where they stand, and those that look alike, as in a Python loop, by their turn.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from ..core.lower import Origin
from ..core.plan import Plan
from ..graph.base import BaseGraph, as_port, bodies_in, each_body, with_bodies
from ..graph.building import program_graph
from ..graph.checking import edges_into, hashable, running_order
from ..graph.costs import Kernel, kernels_of
from ..graph.nodes import LEAVES, of_source, results_in, short_source, split_module
from ..graph.programs import own_settings, programs_in
from ..lowering.symbolic import Block
from .clock import Total
from .places import Place, is_eager


class Timing(NamedTuple):
    """The time of the kernels that computed just these nodes: one, or several that were fused."""

    nodes: tuple[Any, ...]
    seconds: float
    calls: int


class Run(NamedTuple):
    """One call of a plan, with what each of its kernels did."""

    plan: Plan
    place: Place
    thread: int
    totals: Sequence[Total]


def _plain(setting: Any) -> Any:
    """Functions are made anew by each trace, so they cannot be compared."""
    if isinstance(setting, Mapping):
        return frozenset((key, _plain(x)) for key, x in setting.items())
    if isinstance(setting, (tuple, list)):
        return tuple(map(_plain, setting))
    return repr(setting) if isinstance(setting, (int, float, str)) else None


def _alike(graph: BaseGraph, nodes: Iterable[Any]) -> dict[Hashable, list[Any]]:
    """The user's operators among these nodes, by their looks. A loop's operands vary by trace."""
    found: dict[Hashable, list[Any]] = defaultdict(list)
    for node in nodes:
        if (data := graph.nodes[node]).get("source") and data["op"] not in LEAVES:
            ports = sorted(edges_into(graph, node), key=lambda edge: edge[0])
            operands = [results_in(graph.nodes[x])[i][0] for _, (x, i) in ports]
            where = short_source(data), split_module(graph, data.get("module", ""))[1]
            rest = () if bodies_in(data) else (_plain(data.get("attrs")), *operands)
            found[data["op"], *where, *rest].append(node)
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
        work = (data["op"], hashable(data.get("attrs")), *each_body(data), ports, data.get("shape"))
        twins[node] = first.setdefault(work if ports else node, node)
    return list(first.values())


def _looks(origin: Origin) -> Hashable:
    """Those of an instruction, which `_alike` would give its node."""
    program, (operator, attrs, inputs, _, source, _), _ = origin
    data, shapes = of_source(source), (x.shape for x in program.specs_of(inputs) if x)
    rest = () if programs_in(own_settings(attrs)) else (_plain(attrs), *shapes)
    return operator and operator.name, short_source(data), data["module"], *rest


def _way_in(kernel: Kernel) -> tuple[frozenset[Hashable], ...]:
    """The looks of the loops around a kernel, and last of what it computes."""
    own = kernel.item.start if isinstance(kernel.item, Block) else kernel.item
    return tuple(frozenset(map(_looks, filter(None, x.origins))) for x in (*kernel.loops, own))


class _Bodies:
    """Finds nodes in bodies. A derivative's work stays its own: its body is the forward one."""

    def __init__(self) -> None:
        self.alike = cache(lambda body: _alike(body, body))
        self.within = cache(self._within)

    def _within(self, place: tuple[BaseGraph, Any], looks: frozenset[Hashable]) -> list[Any]:
        data = place[0].nodes[place[1]]
        if data.get("order") or "of" in data["attrs"]:
            return [place]
        bodies = (body for _, body in each_body(data))
        found = [(x, node) for x in bodies for y in looks for node in self.alike(x).get(y, ())]
        return found or [place]

    def reached(self, places: Iterable[Any], way: Iterable[frozenset[Hashable]]) -> Iterable[Any]:
        for looks in way:
            places = [x for place in places for x in self.within(place, looks)]
        return places


class _Work:
    """A plan's operators at one place: how many have each look, and which each kernel computes."""

    def __init__(self, plan: Plan, place: Place, bodies: bool) -> None:
        self.eager = is_eager(plan)
        graph, ports = program_graph(plan.program.pruned(), merge=True, source=place.source)
        alike = _alike(graph, graph)
        turns = {x: (looks, n) for looks, nodes in alike.items() for n, x in enumerate(nodes)}
        self.counts = Counter({looks: len(nodes) for looks, nodes in alike.items()})
        steps = defaultdict(list)
        for number, kernel in enumerate(kernels_of(plan.schedule.steps, plan.device)):
            nodes = [ports[x][0] for each in kernel.outermost for x in each.outputs if x in ports]
            way = (
                _way_in(kernel) if bodies and any(bodies_in(graph.nodes[x]) for x in nodes) else ()
            )
            steps[frozenset(turns[x] for x in nodes if x in turns), way].append(number)
        self.kernels = dict(steps)


def timings(graph: BaseGraph, runs: Sequence[Run], bodies: bool) -> list[Timing]:
    """The kernels of these runs that computed nodes of the graph, the slowest first."""
    alike = {True: _alike(graph, running_order(graph)), False: _alike(graph, _as_compiled(graph))}
    works = {key: _Work(*key, bodies) for key in {(run.plan, run.place) for run in runs}}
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

    inner = _Bodies()
    for work, run in chosen:
        calls: dict[frozenset[Any], int] = {}
        for (members, way), steps in work.kernels.items():
            nodes = [(graph, x) for each in members for x in candidates(work, run.thread, *each)]
            if nodes and (most := max(run.totals[n].calls for n in steps)):
                places = frozenset(inner.reached(nodes, way))
                found[places][0] += sum(run.totals[n].nanoseconds for n in steps)
                calls[places] = 1 if places == {*nodes} else max(most, calls.get(places, 0))
        for places, number in calls.items():
            found[places][1] += number
        seen.update({(work.eager, run.thread, looks): n for looks, n in work.counts.items()})
    order = {x: n for n, x in enumerate((x, node) for x in with_bodies(graph) for node in x)}
    listed = (
        Timing(
            tuple(x if bodies else x[1] for x in sorted(places, key=order.__getitem__)),
            time / 1e9,
            count,
        )
        for places, (time, count) in found.items()
    )
    return sorted(listed, key=lambda each: -each.seconds)
