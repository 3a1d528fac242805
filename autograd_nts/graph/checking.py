"""Works out what a graph now computes, from each node's `op`, `attrs` and edges alone."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import starmap
from typing import Any, NamedTuple

import networkx as nx
import numpy as np

from .. import ops
from ..core.errors import located
from ..core.expansion import expand
from ..core.operator import Operator, operator_named
from ..core.program import Attrs, Program
from ..core.tensor import Tensor, as_value
from ..core.value import Value
from ..ir.spec import Spec
from ..names.layouts import Layout
from ..ops.sparse.pattern import SPARSE, index_tensor
from . import nodes
from .base import BaseGraph, Port, as_port, bodies_in, each_body, mapped, with_bodies
from .nodes import INPUT, LEAVES, Data, source_of
from .programs import as_program, innermost, refuse_misfits


class Checked(NamedTuple):
    """A node whose operands fit its operator. A leaf has no operator."""

    operator: Operator | None
    attrs: Attrs
    operands: list[Port | None]
    results: tuple[Spec | None, ...]
    names: Data  # its `code`, `name`, `kernel` and `order`


def title(graph: BaseGraph, node: Any) -> str:
    data = graph.nodes[node]
    label = f" {data['label']!r}" if data.get("label") else ""
    return f"node {node} ({data.get('op', 'no op')}{label})"


def fault(graph: BaseGraph, node: Any, problem: object) -> ValueError:
    """The error for a node that cannot run."""
    message = f"{title(graph, node)}: {problem}"
    return located(ValueError(message), source=source_of(graph.nodes[node]))


def running_order(graph: BaseGraph) -> list[Any]:
    """The nodes in the order in which they were added, as far as the edges allow."""
    places = {node: place for place, node in enumerate(graph)}
    if all(places[u] < places[v] for v, sources in graph.pred.items() for u in sources):
        return list(places)
    with suppress(nx.NetworkXUnfeasible):
        return list(nx.lexicographical_topological_sort(graph, places.__getitem__))
    components = nx.strongly_connected_components(graph)
    cycle = next((each for each in components if len(each) > 1), None)
    members = sorted(cycle or [next(nx.nodes_with_selfloops(graph))], key=places.__getitem__)
    listed = ", ".join(map(str, members[:12])) + " ..." * (len(members) > 12)
    raise fault(graph, members[0], f"it is on a cycle, among the nodes {listed}")


def edges_into(graph: BaseGraph, node: Any) -> list[tuple[Any, Port]]:
    """The position and the origin of each operand that has an edge."""
    return [
        (key, (source, edge.get("output", 0)))
        for source, keyed in graph._pred[node].items()  # the public view costs three times as much
        for key, edge in keyed.items()
    ]


def _operands(graph: BaseGraph, node: Any) -> list[Port | None]:
    found: dict[int, Port | None] = dict.fromkeys(graph.nodes[node].get("absent", ()))
    for key, port in edges_into(graph, node):
        if not isinstance(key, (int, np.integer)) or key < 0:
            raise ValueError(f"an edge's key must be the operand's position, not {key!r}")
        if other := found.get(int(key)):
            raise ValueError(
                f"the edges from nodes {other[0]} and {port[0]} are both operand {key}: "
                "give each edge its position as key="
            )
        found[int(key)] = port
    for key in range(len(found)):
        if key not in found:
            raise ValueError(f"operand {key} is missing: add an edge with key={key}")
    return [found[key] for key in range(len(found))]


def hashable(value: Any) -> Any:
    """A setting as operators keep it: an edit may have written lists or dicts."""
    if type(value) in (list, tuple):
        return tuple(map(hashable, value))
    return Attrs({k: hashable(v) for k, v in value.items()}) if type(value) is dict else value


def _layout(data: Data) -> Layout:
    return Layout.parse(data.get("layout", Layout.ANY))


def constant(data: Data, device: str | None = None) -> Value:
    if data.get("value") is None:
        raise ValueError("a constant needs a value")
    layout, device = _layout(data), device or data.get("device", "cpu")
    if isinstance(data["value"], Tensor) or not (layout or device != "cpu"):
        return as_value(data["value"])
    if layout in SPARSE:  # these are a sparse matrix's coordinates, not a matrix to make sparse
        return as_value(index_tensor(np.array(data["value"]), layout).to(device))
    return as_value(ops.tensor(data["value"], device=device, layout=layout))


def _leaf_spec(data: Data) -> Spec:
    layout, device = _layout(data), data.get("device", "cpu")
    if data["op"] == INPUT:
        if not {"shape", "dtype"} <= data.keys() or min(data["shape"], default=0) < 0:
            raise ValueError("an input needs a shape and a dtype")
        return Spec(
            tuple(data["shape"]), np.dtype(data["dtype"]), layout, device, data.get("weak", False)
        )
    value = data.get("value")
    if type(value) is np.ndarray:
        return Spec(value.shape, value.dtype, layout, device)
    return constant(data).spec


def _spec_at(port: Port, checked: Mapping[Any, Checked]) -> Spec:
    node, output = port
    results = checked[node].results
    if output not in range(len(results)) or not (spec := results[output]):
        raise ValueError(f"node {node} gives no result {output!r}")
    return spec


def _body(word: str, body: Any) -> Program:
    try:
        if not isinstance(body, BaseGraph):
            raise ValueError(f"a Graph is needed, not {type(body).__name__}")
        return as_program(body, check_graph(body, pruned=True), body.inputs)[0]
    except ValueError as error:
        raise ValueError(f"in its {word}, {error}") from error


def settings_of(data: Data) -> Attrs:
    """The operator's settings. A node's bodies are among them, as programs."""
    settings = dict(data.get("attrs") or {})
    if not (bodies := bodies_in(data)):
        return hashable(settings)
    each = starmap(_body, each_body(data))
    programs = {key: mapped(lambda _: next(each), x) for key, x in bodies.items()}
    return hashable(innermost(lambda own: {**programs, **own}, settings))


def _signatures(data: Data, specs: Sequence[Spec | None]) -> str:
    """What an edit to a body has to keep."""
    lines = []
    for word, body in each_body(data):
        program = _body(word, body)
        takes, gives = (list(program.specs_of(x)) for x in (program.inputs, program.outputs))
        lines.append(f"\n  its {word} takes {takes} and gives {gives}")
    return "".join([f"\n  its operands are {list(specs)}" * bool(lines), *lines])


def _check(graph: BaseGraph, node: Any, checked: Mapping[Any, Checked]) -> Checked:
    data, operands = graph.nodes[node], _operands(graph, node)
    if not isinstance(data.get("op"), str):
        raise ValueError("set its op to an operator's name")
    attrs = settings_of(data)
    if data["op"] in LEAVES:
        if any(operands):
            raise ValueError("it takes no operands, but has edges that lead to it")
        return Checked(None, attrs, [], (_leaf_spec(data),), nodes.of_leaf(data["op"]))
    operator = operator_named(data["op"])
    specs = [port and _spec_at(port, checked) for port in operands]
    while True:
        try:
            if not (results := expand(operator, attrs, tuple(specs)).results):
                raise TypeError("it has no result")
            refuse_misfits(operator, attrs, tuple(specs))
            names = nodes.of_operator(operator, attrs, specs)
            return Checked(operator, attrs, operands, results, names)
        except (TypeError, AttributeError) as error:
            if operator.order or not specs or specs[-1]:
                raise ValueError(
                    f"an operand is missing, or the operands {specs} and the settings "
                    f"{list(attrs)} do not suit it: {error}"
                ) from error
        except ValueError as error:
            raise ValueError(f"{error}{_signatures(data, specs)}") from error
        del operands[-1], specs[-1]  # it was an optional operand of the op that the node had before


def check_nodes(graph: BaseGraph, order: Sequence[Any], strict: bool = True) -> dict[Any, Checked]:
    """These nodes, with their results' specs. Unless `strict`, those at fault are left out."""
    checked: dict[Any, Checked] = {}
    for node in order:
        try:
            checked[node] = _check(graph, node, checked)
        except Exception as error:  # a kernel's Python may raise anything for settings it never met
            if strict:
                raise fault(graph, node, error) from error
    return checked


def _needed(graph: BaseGraph, order: Sequence[Any], ends: Sequence[Any]) -> list[Any]:
    needed = set(ends)
    for node in reversed(order):
        if node in needed:
            needed.update(graph.pred[node])
    return [node for node in order if node in needed]


def check_graph(graph: BaseGraph, pruned: bool = False) -> dict[Any, Checked]:
    """Check the nodes, `inputs` and `outputs`. `pruned` skips the nodes that no output needs."""
    order, ports = running_order(graph), [*map(as_port, graph.outputs)]
    outputs, listings = [node for node, _ in ports], Counter(graph.inputs)
    for name, listed in (("inputs", graph.inputs), ("outputs", outputs)):
        for node in listed:
            if node not in graph:
                raise ValueError(f"node {node} is among the {name}, but is not in the graph")
    checked = check_nodes(graph, _needed(graph, order, [*listings, *outputs]) if pruned else order)
    for node in checked:
        if listings[node] != (graph.nodes[node]["op"] == INPUT):
            raise fault(graph, node, "g.inputs must list each input once, and no other node")
    for port in ports:
        _spec_at(port, checked)
    return checked


def check(graph: BaseGraph, /) -> None:
    """Raise if a node cannot run; else bring `shape`, `kernel` and the like up to date."""
    for each in with_bodies(graph):
        for node, data in derived(each, check_graph(each)).items():
            each.nodes[node].update(data)


def derived(graph: BaseGraph, checked: Mapping[Any, Checked]) -> dict[Any, Data]:
    """For each node, the attributes that follow from its `op`, `attrs` and operands."""
    read = {*map(as_port, graph.outputs), *(x for each in checked.values() for x in each.operands)}
    found = {}
    for node, (operator, _, _, results, names) in checked.items():
        data = graph.nodes[node]
        if operator and type(data.get("dtype")) is tuple:  # skip unrequested gradients
            unasked = {i for i, dtype in enumerate(data["dtype"]) if dtype is None}
            results = tuple(
                None if i in unasked and (node, i) not in read else x for i, x in enumerate(results)
            )
        found[node] = names | nodes.of_results(results)
    return found
