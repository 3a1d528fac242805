"""Calls a graph: its operators are applied like any others, so every transform sees them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import is_
from typing import Any

import numpy as np

from ..compiler.watches import Elements, Path
from ..core.boundaries import CARRYING, SEED, SETTLE
from ..core.dispatch import apply
from ..core.errors import located
from ..core.mode import current
from ..core.opdef import OpDef
from ..core.operator import operator_named
from ..core.program import Attrs
from ..core.tape import at_boundary
from ..core.tensor import Tensor, as_value, wrap
from ..core.trees import flatten, leaves_like
from ..core.value import Value, value_of
from ..ir.spec import Spec
from ..ir.weak import WeakTable
from ..ops.sparse import SparseTensor
from .base import BaseGraph, as_port, each_body, with_bodies
from .checking import check_graph, constant, edges_into, fault, hashable, title
from .nodes import CONSTANT, is_data, short_source, source_of


def _arguments(graph: BaseGraph, args: Sequence[Any], kwargs: dict[str, Any]) -> Sequence[Any]:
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
                plain = type(leaf) in (float, complex) or not is_data(leaf)
                if not (fixed is ... or fixed is leaf or (plain and fixed == leaf)):
                    message = f"the graph was made for the argument {fixed!r}, not {leaf!r}: "
                    raise located(ValueError(message + "make it again, or trace with an array"))
            return [leaf for fixed, leaf in pairs if fixed is ...]
    elif any(
        issubclass(x.kind, SparseTensor) for x in given.nodes()
    ):  # another pattern would go unnoticed
        message = "the graph holds its sparse argument's coordinates: pass only the .values"
        raise located(TypeError(message))
    elif len(flat := [*filter(is_data, leaves)]) == count:
        return flat
    if len(args) != count or kwargs:
        raise located(TypeError(f"the graph has {count} inputs: {problem}"))
    return args


def _input(graph: BaseGraph, node: Any, spec: Spec, argument: Any) -> Value:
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


def _unedited(graph: BaseGraph) -> Callable[[], bool]:
    """Tells whether the graph still computes what it does now. `jit` asks before each call."""

    graphs = with_bodies(graph)
    holders = [x for each in graphs for x in each._node.values() if any(each_body(x))]

    def wiring() -> list[Any]:
        ops = [
            (n, x.get("op"), hashable(x.get("attrs")), edges_into(each, n))
            for each in graphs
            for n, x in each._node.items()
        ]
        ends = [([*each.inputs], [*map(as_port, each.outputs)]) for each in graphs]
        return [ops, ends, [[*each_body(x)] for x in holders]]

    def values() -> list[Any]:
        return [data.get("value") for each in graphs for data in each._node.values()]

    wired, held = wiring(), values()
    arrays = [Elements(Path("a constant"), x) for x in held if isinstance(x, np.ndarray)]
    return lambda: (
        wiring() == wired and all(map(is_, values(), held)) and all(x.holds() for x in arrays)
    )


class _Boundaries:
    """Seeds and settles derivatives as the nodes run, which `bounded` does for a program."""

    def __init__(self) -> None:
        self.derivatives: WeakTable[Value] = WeakTable()  # by `id`
        self.derives = False  # whether the latest operator gives derivatives

    def settled(self, x: Any) -> Any:
        return at_boundary(SETTLE, x) if id(x) in self.derivatives else x

    def operands(self, operator: OpDef, attrs: Attrs, inputs: list[Any]) -> list[Any]:
        self.derives = operator.name in CARRYING and all(id(x) in self.derivatives for x in inputs)
        if self.derives:
            return inputs
        self.derives = operator.differentiates(attrs)
        count = operator.primal_count(len(inputs), attrs) if self.derives else len(inputs)
        seeded = (
            x if x is None or id(x) in self.derivatives else at_boundary(SEED, x)
            for x in inputs[count:]
        )
        return [*map(self.settled, inputs[:count]), *seeded]

    def note(self, results: Sequence[Value | None]) -> None:
        for x in filter(None, results if self.derives else ()):
            self.derivatives.keep(id(x), x)


def run(graph: BaseGraph, /, *args: Any, **kwargs: Any) -> Any:
    """Run the graph as it is now, on arguments like those that it was made with."""
    checked, ends = check_graph(graph, pruned=True), [*map(as_port, graph.outputs)]
    last_reader = {port: node for node, each in checked.items() for port in each.operands}
    last_reader.update(dict.fromkeys(ends))
    given = dict(zip(graph.inputs, _arguments(graph, args, kwargs), strict=True))
    if trace := current().trace:
        trace.guard(("the graph, which was edited", id(graph)), _unedited(graph))
    values: dict[Any, Any] = {}
    boundaries = _Boundaries()
    for node, (operator, attrs, operands, specs, _) in checked.items():
        data = graph.nodes[node]
        if operator is not None:
            wanted = tuple([(node, i) in last_reader for i in range(len(specs))])
            inputs = boundaries.operands(operator, attrs, [x and values[x] for x in operands])
            try:
                results = apply(operator, inputs, attrs, wanted, source=source_of(data))
            except (ValueError, IndexError, ArithmeticError) as error:
                line = short_source(data)
                error.args = (f"{title(graph, node)}{line and ' from '}{line}: {error}",)
                raise
            boundaries.note(results)
        elif data["op"] == CONSTANT:
            results = [constant(data)]
        else:
            results = [_input(graph, node, specs[0], given[node])]  # type: ignore[arg-type]
        values.update({(node, i): value for i, value in enumerate(results)})
        for port in operands:
            if last_reader[port] == node:
                values.pop(port, None)
    return _result(graph, [wrap(boundaries.settled(values[port])) for port in ends])


def _result(graph: BaseGraph, tensors: list[Tensor]) -> Any:
    """The outputs in the containers that the function gave, unless their number has changed."""
    template, structure = flatten(graph.graph.get("results", ...))
    if sum(leaf is ... for leaf in template) != len(tensors):
        return tensors[0] if len(tensors) == 1 else tuple(tensors)
    each = iter(tensors)
    return structure.build([next(each) if leaf is ... else leaf for leaf in template])
