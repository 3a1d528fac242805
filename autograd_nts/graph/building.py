"""Graphs from a traced function, from a tensor's history, and from a compiled function."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

from ..core.errors import Source, located
from ..core.levels import Level
from ..core.mode import entering
from ..core.plan import HERE, Plan
from ..core.program import Program, Variable
from ..core.staging import Staged, stage
from ..core.tensor import Tensor, as_tensor, as_value
from ..core.trees import Static, Tree, flatten, map_leaves, parts
from ..core.value import Record, Value
from ..ir.spec import Spec
from ..ops.primitives import stop_gradient
from ..ops.sparse import SparseTensor
from .base import Port, as_output
from .builder import Builder
from .costs import kernels_of
from .graph import Graph
from .nodes import is_data, kernel_name

MOST_FUNCTIONS = 20  # that are searched for the names of outer tensors and models


def _finished(builder: Builder[Graph], staged: Staged, f: Any, outputs: Sequence[Port]) -> Graph:
    """Mark the function's results, and the nodes that it would store in outer tensors."""
    graph, outer = builder.graph, _outer_names(f)
    targets = [_captured_label("tensor", x, outer) or "state" for x in staged.written]
    targets += [_captured_label("gradient", x, outer) or ".grad" for x in staged.graded]
    for target, (node, _) in zip(targets, outputs, strict=False):
        if target not in (updates := graph.nodes[node].get("updates", ())):
            graph.nodes[node]["updates"] = (*updates, target)
    builder.finish_paths(_outer_variables(f))
    graph.name = getattr(f, "__name__", type(f).__name__)
    graph.outputs = [*map(as_output, outputs[staged.changes :])]
    leaves = [... if leaf is Tensor else leaf for leaf in staged.leaves]
    graph.graph["results"] = staged.structure.build(leaves)
    return graph


def _read(program: Program) -> set[Variable]:
    return {*program.outputs, *(x for each in program.instructions for x in each.inputs)}


def _without_scaffolding(staged: Staged) -> Program:
    """The program without what tracing added: unused numbers, and `stop_gradient` of new state."""
    program, changes = staged.program, staged.changes
    bypassed = {
        each.outputs[0]: each.inputs[0]
        for each in program.instructions
        if each.operator is stop_gradient and each.source is None
    }
    outputs = (*(bypassed.get(x, x) for x in program.outputs[:changes]), *program.outputs[changes:])
    read = _read(replace(program, outputs=outputs))
    kept = (
        each
        for each in program.instructions
        if each.outputs[0] in read or (each.operator and each.outputs[0] not in bypassed)
    )
    return replace(program, instructions=tuple(kept), outputs=outputs)


def _pruned(whole: Program) -> Program:
    """A gradient names its operator by the first result, which may go while another stays."""
    program = whole.pruned()
    alive = {x for each in program.instructions for x in each.outputs} - {None}
    heirs = {each.outputs[0]: x for each in whole.instructions for x in alive & {*each.outputs}}
    heirs[None] = None
    kept = (x._replace(cause=heirs.get(x.cause, x.cause)) for x in program.instructions)
    return replace(program, instructions=tuple(kept))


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
    builder, variables, ports = Builder(Graph()), iter(staged.program.inputs), {}
    for (leaf, name), value, x in zip(given, values, variables, strict=False):
        own = leaf.name if isinstance(leaf, Tensor) else None
        ports[x] = builder.input(value.spec, staged.labels.get(x) or own or name)  # type: ignore[arg-type]
    outer, program = _outer_names(f), _without_scaffolding(staged)
    read = _read(program)
    for (kind, origin, value), x in zip(staged.captures, variables, strict=True):
        if x in read or not value.spec.weak:
            ports[x] = builder.constant(value, _captured_label(kind, origin, outer))
    builder.program(program, ports, staged.labels, merge=False)
    builder.graph.graph["arguments"] = structure.build([... if is_data(x) else x for x in leaves])
    return _finished(builder, staged, f, [ports[x] for x in program.outputs])


def program_graph(
    program: Program, merge: bool = False, source: Source | None = None
) -> tuple[Graph, dict[Variable, Port]]:
    """A bare program's graph, and each variable's place in it. `source` stands for `HERE`."""
    listed = (x._replace(source=source) if x.source == HERE else x for x in program.instructions)
    builder = Builder(Graph())
    ports = builder.whole(replace(program, instructions=tuple(listed)), merge=merge)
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
    builder, pending, starts = Builder(Graph()), [result], {}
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
    staged, builder = entry.staged, Builder(Graph())
    program, ports, outer = _pruned(_without_scaffolding(staged)), {}, _outer_names(f)
    names = _argument_names(f, *structure.build(leaves))
    inputs = {
        id(double): builder.input(as_value(leaves[n]).spec, double.name or names[n])
        for n, double in entry.doubles.items()
    }
    builder.graph.graph["arguments"] = structure.build(
        ... if n in entry.doubles else leaf.value if isinstance(leaf, Static) else leaf
        for n, leaf in enumerate(leaves)
    )
    read = _read(program)
    for (kind, origin, constant), x in zip(staged.captures, program.inputs, strict=True):
        if kind == "tensor" and id(origin) in inputs:
            ports[x] = inputs[id(origin)]
        elif x in read:
            value = entry.input(kind, origin, constant, leaves)
            ports[x] = builder.constant(value, _captured_label(kind, origin, outer))
    builder.program(program, ports, staged.labels, merge=True)
    graph = _finished(builder, staged, f, [ports[x] for x in program.outputs])
    plan = entry.native.plan if entry.native else Plan(program)
    _add_kernels(graph, plan, ports)
    return graph


def _add_kernels(graph: Graph, plan: Plan, ports: Mapping[Variable, Port]) -> None:
    graph.graph["kernels"] = entries = []
    for data in graph.nodes.values():
        data["fused"] = ()
    for number, kernel in enumerate(kernels_of(plan.schedule.steps, plan.device)):
        members = sorted({ports[x][0] for y in kernel.outermost for x in y.outputs if x in ports})
        entries.append({**kernel.cost()._asdict(), "nodes": tuple(members)})
        if kernel.loops:
            inner = (x.instruction for x in kernel.origins if x.instruction is not x.outermost)
            entries[-1]["passes"] = tuple([x.length for x in kernel.loops])
            entries[-1]["parts"] = tuple([kernel_name(x.operator.name) for x in inner])
        for node in members:
            graph.nodes[node]["fused"] += (number,)
