"""Graphs from a traced function, from a tensor's history, and from a compiled function."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

from ..compiler.signature import Static
from ..core.errors import Source, located
from ..core.levels import Level
from ..core.mode import entering
from ..core.opdef import OpDef
from ..core.plan import HERE, Plan
from ..core.program import Program, Variable
from ..core.scopes import Scope, model_and_path, model_names
from ..core.staging import Staged, stage
from ..core.tensor import Tensor, as_tensor, as_value
from ..core.trees import Tree, flatten, map_leaves, parts
from ..core.value import Record, Value
from ..ir.spec import Spec
from ..ops.primitives import stop_gradient
from ..ops.sparse import SparseTensor
from . import nodes
from .base import Port, as_output
from .costs import cost_of
from .graph import Graph
from .nodes import CONSTANT, INPUT, is_data

MOST_FUNCTIONS = 20  # that are searched for the names of outer tensors and models


class _Builder:
    """Adds nodes in running order."""

    def __init__(self) -> None:
        self.graph = Graph()
        self.models: dict[int, Scope] = {}  # of the nodes that ran in one

    def add(self, op: str, attrs: Mapping[str, Any], source: Source | None, **data: Any) -> int:
        number = len(self.graph)
        data |= nodes.of_source(source)
        self.graph.add_node(number, op=op, attrs=dict(attrs), **data, known_as=number)
        if source and (model := model_and_path(source[2])[0]):
            self.models[number] = model
        return number

    def finish_paths(self, variables: Mapping[str, Any]) -> None:
        """Start each path with its model's name if several ran, and give parameters theirs."""
        scopes = ((inspect.getattr_static(x, "_scope", 0), name) for name, x in variables.items())
        known = {scope: name for scope, name in scopes if isinstance(scope, Scope)}
        if names := model_names(self.models.values(), known):
            self.graph.graph["models"] = tuple(names.values())
            for node, model in self.models.items():
                data = self.graph.nodes[node]
                data["module"] = f"{names[model]}.{data['module']}".removesuffix(".")
        for node, data in self.graph.nodes(data=True):
            if data["op"] in nodes.LEAVES:
                data["module"] = nodes.layer_of(self.graph, node)

    def leaf(self, op: str, spec: Spec, label: str | None, **data: Any) -> Port:
        data |= nodes.of_leaf(op) | nodes.of_results([spec])
        return self.add(op, {}, None, **data, label=label, device=spec.device), 0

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
        number = self.add(operator.name, attrs, source, **data, **nodes.of_results(results))
        for key, (port, _) in enumerate(operands):
            if port is not None:
                self.graph.add_edge(port[0], number, key, output=port[1])
        return number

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

    def finish(self, staged: Staged, f: Any, outputs: Sequence[Port]) -> Graph:
        """Mark the function's results, and the nodes that it would store in outer tensors."""
        graph, outer = self.graph, _outer_names(f)
        targets = [_captured_label("tensor", x, outer) or "state" for x in staged.written]
        targets += [_captured_label("gradient", x, outer) or ".grad" for x in staged.graded]
        for target, (node, _) in zip(targets, outputs, strict=False):
            if target not in (updates := graph.nodes[node].get("updates", ())):
                graph.nodes[node]["updates"] = (*updates, target)
        self.finish_paths(_outer_variables(f))
        graph.name = getattr(f, "__name__", type(f).__name__)
        graph.outputs = [*map(as_output, outputs[staged.changes :])]
        leaves = [... if leaf is Tensor else leaf for leaf in staged.leaves]
        graph.graph["results"] = staged.structure.build(leaves)
        return graph


def _without_scaffolding(staged: Staged) -> Program:
    """The program without what tracing added: unused numbers, and `stop_gradient` of new state."""
    program, changes = staged.program, staged.changes
    bypassed = {
        each.outputs[0]: each.inputs[0]
        for each in program.instructions
        if each.operator is stop_gradient and each.source is None
    }
    outputs = (*(bypassed.get(x, x) for x in program.outputs[:changes]), *program.outputs[changes:])
    read = {*outputs, *(x for each in program.instructions for x in each.inputs)}
    kept = (
        each
        for each in program.instructions
        if each.outputs[0] in read or (each.operator and each.outputs[0] not in bypassed)
    )
    return replace(program, instructions=tuple(kept), outputs=outputs)


def leaf_paths(name: str, value: Any) -> Iterator[str]:
    """A name for each leaf of a container."""
    if (found := parts(value)) is None or isinstance(value, SparseTensor):
        yield name
        return
    keys = found[0] or getattr(value, "_fields", ())
    for i, item in enumerate(found[1]):
        yield from leaf_paths(f"{name}.{keys[i]}" if keys else f"{name}[{i}]", item)


def _argument_names(f: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[str]:
    try:
        listed = [*inspect.signature(getattr(f, "forward", f)).parameters.values()]
    except (TypeError, ValueError):  # a built-in function, or a ufunc
        listed = []
    known = [each.name for each in listed if each.kind <= each.POSITIONAL_OR_KEYWORD]
    names = [*known[: len(args)], *(f"args[{n}]" for n in range(len(known), len(args))), *kwargs]
    pairs = zip(names, (*args, *kwargs.values()), strict=True)
    return [path for name, value in pairs for path in leaf_paths(name, value)]


def _outer_variables(f: Any) -> dict[str, Any]:
    """The globals and the closure of `f`, and of the functions that it calls or wraps."""
    variables: dict[str, Any] = {}
    functions = [f]
    for function in islice(functions, MOST_FUNCTIONS):
        # It may not be a Python function, or a variable may not be bound yet.
        with suppress(TypeError, ValueError):
            found = inspect.getclosurevars(inspect.unwrap(function))
            own = {**found.globals, **found.nonlocals}
            if inspect.ismethod(function):
                own |= getattr(function.__self__, "__dict__", {})
            functions += [x for x in own.values() if inspect.isfunction(x) and x not in functions]
            variables = own | variables
    return variables


def _outer_names(f: Any) -> dict[int, str]:
    """The variables under which `f` knows outer tensors, by the tensors' ids."""
    return {id(x): name for name, x in _outer_variables(f).items() if isinstance(x, Tensor)}


def _captured_label(kind: str, origin: Any, outer: Mapping[int, str]) -> str | None:
    if kind not in ("tensor", "gradient"):
        return None
    name = origin.name or outer.get(id(origin))
    return name and name + ".grad" * (kind == "gradient")


def make_graph(f: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Graph:
    """The graph of `f(*args, **kwargs)`. Nothing is computed, and no state changes.

    Arrays, tensors and floats among the arguments become inputs. Ints, bools and strings are fixed,
    as under `jit`. Tensors that `f` closes over become constants, with the values they have now.
    """
    if not callable(f):
        message = f"takes a function, not {type(f).__name__}: for a tensor's history use t.graph()"
        raise located(TypeError(message), "make_graph")
    leaves, structure = flatten((args, kwargs))
    named = zip(leaves, _argument_names(f, args, kwargs), strict=True)
    given = [(leaf, name) for leaf, name in named if is_data(leaf)]
    values = [as_value(leaf) for leaf, _ in given]

    def function(*tensors: Tensor) -> Any:
        each = iter(tensors)
        args, kwargs = structure.build([next(each) if is_data(x) else x for x in leaves])
        return map_leaves(lambda y: as_tensor(y) if is_data(y) else y, f(*args, **kwargs))

    with entering(paused=0, nested=True):  # a transform may later be applied to the graph
        staged = stage("make_graph", function, values)
    builder, variables, ports = _Builder(), iter(staged.program.inputs), {}
    for (leaf, name), value, x in zip(given, values, variables, strict=False):
        own = leaf.name if isinstance(leaf, Tensor) else None
        ports[x] = builder.input(value.spec, staged.labels.get(x) or own or name)  # type: ignore[arg-type]
    outer = _outer_names(f)
    for (kind, origin, value), x in zip(staged.captures, variables, strict=True):
        ports[x] = builder.constant(value, _captured_label(kind, origin, outer))
    builder.program(program := _without_scaffolding(staged), ports, staged.labels, merge=False)
    builder.graph.graph["arguments"] = structure.build([... if is_data(x) else x for x in leaves])
    return builder.finish(staged, f, [ports[x] for x in program.outputs])


def program_graph(
    program: Program, merge: bool = False, source: Source | None = None
) -> tuple[Graph, dict[Variable, Port]]:
    """A bare program's graph, and each variable's place in it. `source` stands for `HERE`."""
    builder = _Builder()
    inputs = zip(program.inputs, program.specs_of(program.inputs), strict=True)
    ports = {x: builder.input(spec, None) for x, spec in inputs if spec}
    listed = (x._replace(source=source) if x.source == HERE else x for x in program.instructions)
    builder.program(replace(program, instructions=tuple(listed)), ports, {}, merge)
    builder.graph.outputs = [as_output(ports[x]) for x in program.outputs if x is not None]
    return builder.graph, ports


def _unmarked(value: Value) -> Value:
    """The value without the records that merely mark it as an input of a transform."""
    while (mark := value.record) and not (mark.operator or mark.owner) and mark.inputs:
        value = mark.inputs[0]  # type: ignore[assignment]
    return value


def graph_of(tensor: Tensor) -> Graph:
    """How a tensor was computed from those that `requires_grad`, which are the graph's inputs."""
    result = _unmarked(as_value(tensor))
    operands: dict[Record, list[Value | None]] = {}
    builder, pending, starts = _Builder(), [result], {}
    while pending:
        value = pending.pop()
        if (record := value.record) is None or record in operands:
            continue
        if record.operator:
            operands[record] = [x and _unmarked(x) for x in record.inputs]
            pending += filter(None, operands[record])
        elif value.mask & Level.live:
            starts[record] = value.spec
    numbers: dict[Record | None, int] = {}
    constants: dict[tuple[int, Spec], Port] = {}

    def port(value: Value) -> Port:
        if value.record in numbers:
            return numbers[value.record], value.index
        if (key := (id(value.data), value.spec)) not in constants:
            constants[key] = builder.constant(value, getattr(value, "label", None))
        return constants[key]

    for record in sorted(starts, key=lambda each: each.serial):
        owner = record.owner and record.owner()
        numbers[record], _ = builder.input(
            starts[record], record.label if owner is None else owner.name
        )
    for record in sorted(operands, key=lambda each: each.serial):
        assert record.operator is not None and record.attrs is not None
        numbers[record] = builder.operator(
            record.operator,
            record.attrs,
            [(x and port(x), x and x.spec) for x in operands[record]],
            record.specs,
            record.source,
            label=record.label,
            gradient_of=numbers.get(record.cause),
        )
    builder.graph.outputs = [as_output(port(result))]
    builder.finish_paths({})
    builder.graph.name = tensor.name or ""
    return builder.graph


def compiled_graph(entry: Any, leaves: Sequence[Any], f: Any, structure: Tree) -> Graph:
    """The graph of one of `jit`'s traces, without dead or repeated nodes, and with its kernels."""
    staged, builder = entry.staged, _Builder()
    program, ports, outer = _without_scaffolding(staged).pruned(), {}, _outer_names(f)
    names = _argument_names(f, *structure.build(leaves))
    inputs = {
        id(double): builder.input(as_value(leaves[n]).spec, double.name or names[n])
        for n, double in entry.doubles.items()
    }
    builder.graph.graph["arguments"] = structure.build(
        ... if n in entry.doubles else leaf.value if isinstance(leaf, Static) else leaf
        for n, leaf in enumerate(leaves)
    )
    read = {*program.outputs, *(x for each in program.instructions for x in each.inputs)}
    for (kind, origin, constant), x in zip(staged.captures, program.inputs, strict=True):
        if kind == "tensor" and id(origin) in inputs:
            ports[x] = inputs[id(origin)]
        elif x in read:
            value = entry.input(kind, origin, constant, leaves)
            ports[x] = builder.constant(value, _captured_label(kind, origin, outer))
    builder.program(program, ports, staged.labels, merge=True)
    graph = builder.finish(staged, f, [ports[x] for x in program.outputs])
    plan = entry.native.plan if entry.native else Plan(program)
    graph.graph["kernels"] = kernels = []
    for data in graph.nodes.values():
        data["fused"] = ()
    for number, step in enumerate(plan.schedule.steps):
        outputs = (x for origin in step.origins if origin for x in origin.outermost.outputs)
        members = sorted({ports[x][0] for x in outputs if x in ports})
        kernels.append({**cost_of(step)._asdict(), "nodes": tuple(members)})
        for node in members:
            graph.nodes[node]["fused"] += (number,)
    return graph
