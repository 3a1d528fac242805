"""A networkx graph that keeps track of its input and output nodes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any, Self

import networkx as nx

Port = tuple[Any, int]  # a node, and which of its results


class Result(int):
    """In `Graph.outputs`: a node's number, which also knows which of its results is meant."""

    output: int


def as_output(port: Port) -> Any:
    node, output = port
    if not output or type(node) is not int:
        return port if output else node
    result = Result(node)
    result.output = output
    return result


def as_port(output: Any) -> Port:
    """An item of `Graph.outputs`, which users may also write as `(node, result)`."""
    if isinstance(output, Result):
        return int(output), output.output
    return output if isinstance(output, tuple) and len(output) == 2 else (output, 0)


def _node_list(key: str, doc: str) -> Any:
    def get(graph: BaseGraph) -> list[Any]:
        graph._follow_renaming()
        return graph.graph.setdefault(key, [])

    def assign(graph: BaseGraph, nodes: list[Any]) -> None:
        graph._follow_renaming()
        graph.graph[key] = list(nodes)

    return property(get, assign, doc=doc)


def bodies_in(data: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a node's attributes that are a graph, as `body` is, or a list, as `branches` is."""
    return {
        key: x
        for key, x in data.items()
        if isinstance(x[0] if type(x) in (list, tuple) and x else x, BaseGraph)
    }


def each_body(data: Mapping[str, Any]) -> Iterator[tuple[str, BaseGraph]]:
    """The graphs that a node holds, each with a word for it."""
    for key, x in bodies_in(data).items():
        several = not isinstance(x, BaseGraph)
        yield from ((f"branch {n}", y) for n, y in enumerate(x)) if several else [(key, x)]


def mapped(f: Callable[[Any], Any], held: Any) -> Any:
    """`f` of one body, or of each in a list."""
    return [*map(f, held)] if type(held) in (list, tuple) else f(held)


def with_bodies(graph: BaseGraph) -> list[BaseGraph]:
    """The graph and all graphs inside it, each once."""
    found = [graph]
    for each in found:
        held = (x for data in each._node.values() for _, x in each_body(data))
        found += [x for x in dict.fromkeys(held) if x not in found]
    return found


class BaseGraph(nx.MultiDiGraph):
    """The data of a `Graph`, which is all that the modules beside this one need."""

    inputs = _node_list("inputs", "The input nodes, in the order of the arguments.")
    outputs = _node_list("outputs", "The nodes that a call returns; `(node, i)` for result `i`.")
    _ids_current = False  # false if networkx may have renamed nodes

    def remove_node(self, n: Any) -> None:
        self._ids_current = False  # networkx renames a node by adding one and removing the other
        super().remove_node(n)

    def copy(self, as_view: bool = False) -> Self:
        """A graph that can be edited apart from this one. Constants' arrays are shared."""
        self._follow_renaming()
        twin = super().copy(as_view)
        if not as_view:
            twin.inputs, twin.outputs = self.inputs, self.outputs
            copied = cache(lambda body: body.copy())  # a loop and its gradient go on sharing theirs
            for data in twin.nodes.values():
                data["attrs"] = dict(data.get("attrs") or {})
                data.update({key: mapped(copied, x) for key, x in bodies_in(data).items()})
        return twin

    def _follow_renaming(self) -> None:
        """Update the ids in the graph's and the nodes' attributes, from each node's `known_as`."""
        if self._ids_current:
            return
        self._ids_current, table, notes = True, self._node, self.graph
        moved = {data["known_as"]: n for n, data in table.items() if data.get("known_as", n) != n}
        for node in table:  # a node whose attributes were only copied to another has not moved
            if table[node].get("known_as", node) == node:
                moved.pop(node, None)
            table[node]["known_as"] = node
        if not moved:
            return

        def new(node: Any) -> Any:
            return moved.get(node, node)

        self.inputs = map(new, self.inputs)
        self.outputs = [as_output((new(n), i)) for n, i in map(as_port, self.outputs)]
        if "kernels" in notes:
            notes["kernels"] = [{**x, "nodes": (*map(new, x["nodes"]),)} for x in notes["kernels"]]
        for data in table.values():
            if "gradient_of" in data:
                data["gradient_of"] = new(data["gradient_of"])
