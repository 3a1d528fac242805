"""Checks and runs a graph as it now is, from each node's `op`, `attrs` and edges alone."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from operator import is_
from typing import TYPE_CHECKING, Any, NamedTuple

import networkx as nx
import numpy as np

from ..compiler.watches import elements
from ..core.dispatch import apply
from ..core.errors import located
from ..core.expansion import expand
from ..core.mode import current
from ..core.operator import Operator, operator_named
from ..core.program import Attrs
from ..core.spec import Spec
from ..core.tensor import FUNCTIONS, Tensor, as_value, wrap
from ..core.trees import flatten, leaves_like
from ..core.value import Value, value_of
from ..names.layouts import Layout
from ..ops.sparse import SparseTensor
from ..ops.sparse.pattern import SPARSE, index_tensor
from . import nodes
from .nodes import CONSTANT, INPUT, LEAVES, Data, Port, as_port, as_source, is_data, short_source

if TYPE_CHECKING:
    from .graph import Graph


class Checked(NamedTuple):
    """A node whose operands fit its operator. A leaf has no operator."""

    operator: Operator | None
    attrs: Attrs
    operands: list[Port | None]
    results: tuple[Spec | None, ...]


def _title(graph: Graph, node: Any) -> str:
    data = graph.nodes[node]
    label = f" {data['label']!r}" if data.get("label") else ""
    return f"node {node} ({data.get('op', 'no op')}{label})"


def _source(data: Data) -> Any:
    return as_source(str(data.get("source", "")), str(data.get("module", "")))


def fault(graph: Graph, node: Any, problem: object) -> ValueError:
    """The error for a node that cannot run."""
    message = f"{_title(graph, node)}: {problem}"
    return located(ValueError(message), source=_source(graph.nodes[node]))


def running_order(graph: Graph) -> list[Any]:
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


def edges_into(graph: Graph, node: Any) -> list[tuple[Any, Port]]:
    """The position and the origin of each operand that has an edge."""
    return [
        (key, (source, edge.get("output", 0)))
        for source, keyed in graph._pred[node].items()  # the public view costs three times as much
        for key, edge in keyed.items()
    ]


def _operands(graph: Graph, node: Any) -> list[Port | None]:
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


def _setting(value: Any) -> Any:
    """A setting as operators keep it, however an edit wrote it."""
    if type(value) in (list, tuple):
        return tuple(map(_setting, value))
    return Attrs({k: _setting(v) for k, v in value.items()}) if type(value) is dict else value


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
    return as_value(FUNCTIONS["tensor"](data["value"], device=device, layout=layout))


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


def _check(graph: Graph, node: Any, checked: Mapping[Any, Checked]) -> Checked:
    data, operands = graph.nodes[node], _operands(graph, node)
    if not isinstance(data.get("op"), str):
        raise ValueError("set its op to an operator's name")
    attrs = _setting(dict(data.get("attrs") or {}))
    if data["op"] in LEAVES:
        if any(operands):
            raise ValueError("it takes no operands, but has edges that lead to it")
        return Checked(None, attrs, [], (_leaf_spec(data),))
    operator = operator_named(data["op"])
    specs = [port and _spec_at(port, checked) for port in operands]
    while True:
        try:
            if not (results := expand(operator, attrs, tuple(specs)).results):
                raise TypeError("it has no result")
            operator.code_for(specs, attrs)
            return Checked(operator, attrs, operands, results)
        except (TypeError, AttributeError) as error:
            if operator.order or not specs or specs[-1]:
                raise ValueError(
                    f"an operand is missing, or the operands {specs} and the settings "
                    f"{list(attrs)} do not suit it: {error}"
                ) from error
        del operands[-1], specs[-1]  # it was an optional operand of the op that the node had before


def check(graph: Graph, order: Sequence[Any], strict: bool = True) -> dict[Any, Checked]:
    """These nodes, with their results' specs. Unless `strict`, those at fault are left out."""
    checked: dict[Any, Checked] = {}
    for node in order:
        try:
            checked[node] = _check(graph, node, checked)
        except Exception as error:  # a kernel's Python may raise anything for settings it never met
            if strict:
                raise fault(graph, node, error) from error
    return checked


def check_ends(graph: Graph, checked: Mapping[Any, Checked] | None = None) -> None:
    """See that `inputs` and `outputs` name the right nodes, and results that they give."""
    ports = [*map(as_port, graph.outputs)]
    for name, listed in (("inputs", graph.inputs), ("outputs", [node for node, _ in ports])):
        for node in listed:
            if node not in graph:
                raise ValueError(f"node {node} is among the {name}, but is not in the graph")
    if checked is not None:
        listings = Counter(graph.inputs)
        for node in checked:
            if listings[node] != (graph.nodes[node]["op"] == INPUT):
                raise fault(graph, node, "g.inputs must list each input once, and no other node")
        for port in ports:
            _spec_at(port, checked)


def check_all(graph: Graph) -> dict[Any, Checked]:
    order = running_order(graph)
    check_ends(graph)
    checked = check(graph, order)
    check_ends(graph, checked)
    return checked


def derived(graph: Graph, checked: Mapping[Any, Checked]) -> dict[Any, Data]:
    """For each node, the attributes that follow from its `op`, `attrs` and operands."""
    read = {*map(as_port, graph.outputs), *(x for each in checked.values() for x in each.operands)}
    found = {}
    for node, (operator, attrs, operands, results) in checked.items():
        data = graph.nodes[node]
        if operator is None:
            found[node] = nodes.of_leaf(data["op"]) | nodes.of_results(results)
            continue
        if type(data.get("dtype")) is tuple:  # a gradient that was never asked for stays out
            unasked = {i for i, dtype in enumerate(data["dtype"]) if dtype is None}
            results = tuple(
                None if i in unasked and (node, i) not in read else x for i, x in enumerate(results)
            )
        specs = [port and checked[port[0]].results[port[1]] for port in operands]
        found[node] = nodes.of_operator(operator, attrs, specs) | nodes.of_results(results)
    return found


def _arguments(graph: Graph, args: Sequence[Any], kwargs: dict[str, Any]) -> Sequence[Any]:
    """One argument per input: from those of the traced function, or else as they are given."""
    count = len(graph.inputs)
    template, structure = flatten(graph.graph.get("arguments"))
    leaves, given = flatten((args, kwargs))
    problem = f"got {len(args)}"
    if structure.children and sum(leaf is ... for leaf in template) == count:
        try:
            pairs = list(zip(template, leaves_like(structure, given.build(leaves)), strict=True))
        except ValueError as error:
            problem = str(error)
        else:
            for fixed, leaf in pairs:
                plain = type(leaf) is float or not is_data(leaf)
                if not (fixed is ... or fixed is leaf or (plain and fixed == leaf)):
                    message = f"the graph was made for the argument {fixed!r}, not {leaf!r}: "
                    raise located(ValueError(message + "make it again, or trace with an array"))
            return [leaf for fixed, leaf in pairs if fixed is ...]
    elif SparseTensor in given.kinds():  # another pattern would go unnoticed
        message = "the graph holds its sparse argument's coordinates: pass only the .values"
        raise located(TypeError(message))
    elif len(flat := [*filter(is_data, leaves)]) == count:
        return flat
    if len(args) != count or kwargs:
        raise located(TypeError(f"the graph has {count} inputs: {problem}"))
    return args


def _input(graph: Graph, node: Any, spec: Spec, argument: Any) -> Value:
    """The argument in the input's dtype. Settings hold shapes, so another shape is refused."""
    value = as_value(argument)
    own = value.spec
    if own.shape != spec.shape or not np.can_cast(own.dtype, spec.dtype, "same_kind"):
        message = f"it takes {spec} of shape {spec.shape}, not {own} of shape {own.shape}"
        raise fault(graph, node, f"{message}: make a graph for that")
    if type(argument) is int and spec.weak and spec.floating:
        return value_of(float(argument))
    if own.dtype != spec.dtype or own.weak > spec.weak:
        return apply(operator_named("cast"), [value], Attrs({"dtype": spec.dtype.name}))[0]
    return value


def _unedited(graph: Graph) -> Callable[[], bool]:
    """Tells whether the graph still computes what it does now. `jit` asks before each call."""

    def wiring() -> list[Any]:
        each = graph._node.items()
        ops = [(n, x.get("op"), _setting(x.get("attrs")), edges_into(graph, n)) for n, x in each]
        return [ops, [*graph.inputs], [*map(as_port, graph.outputs)]]

    def values() -> list[Any]:
        return [data.get("value") for data in graph._node.values()]

    wired, held = wiring(), values()
    arrays = [elements("a constant", x) for x in held if isinstance(x, np.ndarray)]
    return lambda: (
        wiring() == wired and all(map(is_, values(), held)) and all(x.holds() for x in arrays)
    )


def run(graph: Graph, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Apply the operators that the outputs need, one by one."""
    order = running_order(graph)
    check_ends(graph)
    ends = [*map(as_port, graph.outputs)]
    needed = {*graph.inputs, *(node for node, _ in ends)}
    for node in reversed(order):
        if node in needed:
            needed.update(graph.pred[node])
    checked = check(graph, [node for node in order if node in needed])
    check_ends(graph, checked)
    last_reader = {port: node for node, each in checked.items() for port in each.operands}
    last_reader.update(dict.fromkeys(ends))
    given = dict(zip(graph.inputs, _arguments(graph, args, kwargs), strict=True))
    if trace := current().trace:
        trace.guard(("the graph, which was edited", id(graph)), _unedited(graph))
    values: dict[Any, Any] = {}
    for node, (operator, attrs, operands, specs) in checked.items():
        data = graph.nodes[node]
        if operator is not None:
            wanted = tuple([(node, i) in last_reader for i in range(len(specs))])
            inputs = [port and values[port] for port in operands]
            try:
                results = apply(operator, inputs, attrs, wanted, source=_source(data))
            except (ValueError, IndexError, ArithmeticError) as error:
                line = short_source(data)
                error.args = (f"{_title(graph, node)}{line and ' from '}{line}: {error}",)
                raise
        elif data["op"] == CONSTANT:
            results = [constant(data)]
        else:
            results = [_input(graph, node, specs[0], given[node])]  # type: ignore[arg-type]
        values.update({(node, i): value for i, value in enumerate(results)})
        for port in operands:
            if last_reader[port] == node:
                values.pop(port, None)
    return _result(graph, [wrap(values[port]) for port in ends])


def _result(graph: Graph, tensors: list[Tensor]) -> Any:
    """The outputs in the containers that the function gave, unless their number has changed."""
    template, structure = flatten(graph.graph.get("results", ...))
    if sum(leaf is ... for leaf in template) != len(tensors):
        return tensors[0] if len(tensors) == 1 else tuple(tensors)
    each = iter(tensors)
    return structure.build([next(each) if leaf is ... else leaf for leaf in template])
