"""Adds nodes to a graph: leaves, operators, whole programs, and the bodies of loops."""

from __future__ import annotations

import inspect
import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Generic, TypeVar

from ..core.boundaries import InRule
from ..core.errors import Source
from ..core.opdef import OpDef
from ..core.program import Program, Variable
from ..core.scopes import Scope, model_and_path, model_names
from ..core.value import Value
from ..ir.spec import Spec
from . import nodes
from .base import BaseGraph, Port, as_output, mapped, with_bodies
from .nodes import CONSTANT, INPUT, Data
from .programs import innermost, own_settings, programs_in

G = TypeVar("G", bound=BaseGraph)


class Builder(Generic[G]):
    """Adds nodes in running order."""

    def __init__(self, graph: G) -> None:
        self.graph = graph
        self.models: list[tuple[Data, Scope]] = []  # of the nodes that ran in one, in bodies too
        self._bodies: dict[Any, G] = {}

    def add(self, op: str, source: Source | None, /, **data: Any) -> int:
        number = len(self.graph)
        data |= nodes.of_source(source)
        self.graph.add_node(number, op=op, **data, known_as=number)
        if source and (model := model_and_path(source[2])[0]):
            self.models.append((self.graph.nodes[number], model))
        return number

    def finish_paths(self, variables: Mapping[str, Any]) -> None:
        """Start each path with its model's name if several ran, and give parameters theirs."""
        scopes = ((inspect.getattr_static(x, "_scope", 0), name) for name, x in variables.items())
        known = {scope: name for scope, name in scopes if isinstance(scope, Scope)}
        if names := model_names((model for _, model in self.models), known):
            for each in with_bodies(self.graph):
                each.graph["models"] = tuple(names.values())
            for data, model in self.models:
                data["module"] = f"{names[model]}.{data['module']}".removesuffix(".")
        for each in with_bodies(self.graph):
            for node, data in each.nodes(data=True):
                if data["op"] in nodes.LEAVES:
                    data["module"] = nodes.layer_of(each, node)

    def leaf(self, op: str, spec: Spec, label: str | None, **data: Any) -> Port:
        data |= nodes.of_leaf(op) | nodes.of_results([spec])
        return self.add(op, None, attrs={}, **data, label=label, device=spec.device), 0

    def input(self, spec: Spec, label: str | None) -> Port:
        port = self.leaf(INPUT, spec, label, weak=spec.weak)
        self.graph.inputs.append(port[0])
        return port

    def constant(self, value: Value, label: str | None = None) -> Port:
        return self.leaf(CONSTANT, value.spec, label, value=nodes.constant_value(value))

    def operator(
        self,
        operator: OpDef,
        attrs: Mapping[str, Any],
        operands: Sequence[tuple[Port | None, Spec | None]],
        results: Sequence[Spec | None],
        source: Source | None,
        **data: Any,
    ) -> int:
        data |= nodes.of_operator(operator, attrs, [spec for _, spec in operands])
        data["absent"] = tuple([key for key, (port, _) in enumerate(operands) if port is None])
        data |= self.settings(attrs, [port for port, _ in operands])
        if type(source) is InRule:
            data["in_rule"] = True
        number = self.add(operator.name, source, **data, **nodes.of_results(results))
        for key, (port, _) in enumerate(operands):
            if port is not None:
                self.graph.add_edge(port[0], number, key, output=port[1])
        return number

    def settings(self, attrs: Mapping[str, Any], operands: Sequence[Port | None]) -> Data:
        """A node's `attrs`, and beside them a graph for each program that was a setting."""
        own = own_settings(attrs)
        if not (programs := programs_in(own)):
            return {"attrs": dict(attrs)}
        body = partial(self._body, own, operands["branches" in programs :])  # after the index
        rest = {key: x for key, x in own.items() if key not in programs}
        bodies = {key: mapped(body, x) for key, x in programs.items()}
        return {"attrs": innermost(lambda _: rest, attrs), **bodies}

    def _body(self, own: Mapping[str, Any], operands: Sequence[Port | None], program: Program) -> G:
        """A loop and its derivatives share one, so that an edit reaches them all."""
        operands = operands[: len(program.inputs)]
        if (key := (program, *operands)) not in self._bodies:
            inner = Builder(type(self.graph)())
            inner.models, self._bodies[key] = self.models, inner.graph
            inner.whole(program, [self._label(own, *each) for each in enumerate(operands)])
        return self._bodies[key]

    def _label(self, own: Mapping[str, Any], place: int, operand: Port | None) -> str:
        """What a body calls an operand. A carry has its first value's name only if it is state."""
        data = self.graph.nodes[operand[0]] if operand else {}
        carries, label = own.get("carries", 0), data.get("label")
        if place < carries:
            if not place and own.get("length") is None:
                return "go on"
            return label if label and data["op"] == CONSTANT else f"carry {place}"
        label = label and re.sub("^carry ", "outer carry ", label)
        if place < carries + (sliced := own.get("sliced", 0)):
            return f"{label or ('xs' if sliced == 1 else f'xs[{place - carries}]')}[i]"
        return label or f"operand {place}"

    def whole(
        self, program: Program, labels: Sequence[str] = (), merge: bool = False
    ) -> dict[Variable, Port]:
        """Make the graph that of a bare program. Gives each variable's place in it."""
        inputs, names = (
            zip(program.inputs, program.specs_of(program.inputs), strict=True),
            iter(labels),
        )
        ports = {x: self.input(spec, next(names, None)) for x, spec in inputs if spec}
        self.program(program, ports, {}, merge)
        self.graph.outputs = [as_output(ports[x]) for x in program.outputs if x is not None]
        return ports

    def program(
        self, program: Program, ports: dict[Variable, Any], labels: Mapping[Any, str], merge: bool
    ) -> None:
        """Add the instructions, and their results to `ports`. `merge` joins equal ones."""
        made: dict[Any, int] = {}
        for instruction in program.instructions:
            operator, attrs, inputs, outputs, source, cause = instruction
            results = program.specs_of(outputs)
            label = next((labels[x] for x in outputs if x in labels), None)
            if operator is None:
                value = Value(program.constant(instruction), results[0])  # type: ignore[arg-type]
                ports[outputs[0]] = self.constant(value, label)
                continue
            operands = [*zip(map(ports.get, inputs), program.specs_of(inputs), strict=True)]
            key = merge and (operator, attrs, *operands, results)
            if not merge or key not in made:
                of = ports[cause][0] if cause in ports else None
                made[key] = self.operator(
                    operator, attrs, operands, results, source, label=label, gradient_of=of
                )
            ports.update({x: (made[key], i) for i, x in enumerate(outputs) if x is not None})
