"""Export: a graph becomes a program, that array expressions, and those ONNX's operators."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from operator import or_
from typing import IO, Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ...core.errors import located
from ...core.program import Attrs, Instruction, Program
from ...core.trees import flatten
from ...graph import Graph, make_graph
from ...graph.base import as_port
from ...graph.building import leaf_paths
from ...graph.checking import check_graph, constant
from ...graph.nodes import INPUT, source_of
from ...ir.nodes import Node
from ...ir.spec import Spec
from ...ir.zeros import Care
from ...nn import Module
from ...ops.random_state import STATE
from ...runtime.files import FilePath, write_whole
from ..marks import NOT_TRAINED
from .arrays import write
from .expanding import Expander
from .wires import Sheet, Wire

OPSET, IR_VERSION = 20, 9
MOST_BYTES = 2**31 - 2**24  # of weights; a protocol buffer holds under 2 GiB


class _Export:
    """The graph as a program whose variables are its ports, and the names of what is in it."""

    def __init__(self, graph: Graph, buffers: set[str]) -> None:
        self.graph, self.buffers, self.sheet = graph, buffers, Sheet()
        self.leaves: list[Any] = []  # the nodes that are the program's inputs
        self.wires: dict[Any, Wire] = {}  # of those, once they are used
        self.weights: list[onnx.TensorProto] = []
        self.owners: list[Any] = []  # the node of each variable
        numbers: dict[Any, int] = {}
        specs: list[Spec] = []
        instructions = []
        for node, (operator, attrs, operands, results, _) in check_graph(graph, True).items():
            data, first = graph.nodes[node], len(specs)
            for n, spec in enumerate(results):
                if spec:
                    numbers[node, n] = len(specs)
                    specs.append(spec)
                    self.owners.append(node)
            if operator:
                outputs = tuple(numbers.get((node, n)) for n in range(len(results)))
                inputs = tuple(map(numbers.get, operands))
                instructions.append(Instruction(operator, attrs, inputs, outputs, source_of(data)))
            elif data["op"] == INPUT or data.get("label") or specs[first].shape:
                self.leaves.append(node)
            else:
                value = Attrs({"value": constant(data, "cpu").array().tobytes()})
                instructions.append(Instruction(None, value, (), (first,)))
        inputs = tuple(numbers[node, 0] for node in self.leaves)
        outputs = tuple(numbers[as_port(x)] for x in graph.outputs)
        self.program = Program(tuple(specs), inputs, tuple(instructions), outputs).pruned()
        for node in graph.inputs:
            spec = specs[numbers[node, 0]]
            self.wires[node] = self.sheet.input(self.label(node) or "input", spec.dtype, spec.shape)

    def label(self, node: Any) -> str:
        return str(self.graph.nodes[node].get("label") or "")

    def leaf(self, position: int) -> Wire:
        """An input, or a constant: one that has a name is a weight of the model."""
        if (node := self.leaves[position]) in self.wires:
            return self.wires[node]
        array, label = constant(self.graph.nodes[node], "cpu").array(), self.label(node)
        if label == STATE.name:
            message = "a file would repeat one draw: call model.eval(), or pass the draws in"
            raise located(
                NotImplementedError(f"cannot export dropout or random numbers: {message}")
            )
        self.weights.append(
            numpy_helper.from_array(array, self.sheet.names.new(label or "constant"))
        )
        if not label or label in self.buffers:
            self.weights[-1].doc_string = NOT_TRAINED
        return self.wires.setdefault(node, Wire(self.sheet, self.weights[-1].name, array.dtype))

    def results(self) -> list[Wire]:
        program, sheet, expander = self.program, self.sheet, Expander(Care.PLAIN)
        made = (x for each in program.instructions for x in each.outputs[:1] if x is not None)
        named = [x for x in made if self.label(self.owners[x]) and x not in program.outputs]
        nodes = expander.expanded(
            Program(program.specs, program.inputs, program.instructions, (*program.outputs, *named))
        )
        ends, rest = nodes[: len(program.outputs)], nodes[len(program.outputs) :]
        labels = {node: self.label(self.owners[x]) for node, x in zip(rest, named, strict=True)}

        def before(node: Node) -> None:
            outputs = (
                [x for x in node.origin.outermost.outputs if x is not None] if node.origin else []
            )
            module = outputs and self.graph.nodes[self.owners[outputs[0]]].get("module")
            sheet.path = f"/{module.replace('.', '/')}" if module else ""

        def after(node: Node, wire: Any) -> Any:
            return sheet.rename(wire, sheet.names.new(labels[node])) if node in labels else wire

        wires = write(sheet, ends, self.leaf, before, after)
        sheet.path = ""
        floats = [x for x in wires if x.dtype.kind == "f"]
        return self.with_care(wires, ends) if expander.differentiates and floats else wires

    def with_care(self, wires: list[Wire], ends: Sequence[Node]) -> list[Wire]:
        """As in the engine, results with a NaN are computed again, by the rule for zeros."""
        totals = (x.op("ReduceSum", keepdims=0) for x in wires if x.dtype.kind == "f")
        spoiled = reduce(or_, (x.op("IsNaN") for x in totals))
        careful, shapes = Sheet(self.sheet), [x.shape for x in ends]
        careful.signed, careful.path = True, "/careful"
        again = write(careful, Expander(Care.EXACT).expanded(self.program), self.leaf)
        return self.sheet.node(
            *("If", [spoiled], [x.dtype for x in wires]),
            then_branch=careful.graph("careful", [*zip(again, shapes, strict=True)]),
            else_branch=Sheet(self.sheet).graph("plain", [*zip(wires, shapes, strict=True)]),
        )

    def output_names(self) -> list[str]:
        """An output's label, or else its key in the function's result, or its place."""
        result = self.graph.graph.get("results")
        pairs = zip(flatten(result)[0], leaf_paths("output", result), strict=True)
        paths = [path for leaf, path in pairs if leaf is ...]
        if len(paths) != len(self.graph.outputs):
            paths = [f"output[{n}]" for n in range(len(self.graph.outputs))]
        paths = [x.removeprefix("output.").replace("[", "_").replace("]", "") for x in paths]
        nodes = (as_port(x)[0] for x in self.graph.outputs)
        return [
            (node not in self.leaves and self.label(node)) or x
            for node, x in zip(nodes, paths, strict=True)
        ]

    def model(self) -> onnx.ModelProto:
        sheet, specs = self.sheet, filter(None, self.program.specs_of(self.program.outputs))
        names = [*map(sheet.names.new, self.output_names())]
        ends = [
            sheet.rename(wire if n == len(names) - 1 == 0 else wire.op("Identity"), name).described(
                spec.shape
            )
            for n, (wire, name, spec) in enumerate(zip(self.results(), names, specs, strict=True))
        ]
        title = self.sheet.names.new(str(self.graph.name or "graph"))
        return helper.make_model(
            helper.make_graph(sheet.nodes, title, sheet.inputs, ends, self.weights),
            opset_imports=[helper.make_opsetid("", OPSET)],
            ir_version=IR_VERSION,
            producer_name="autograd_nts",
        )


def _graph(f: Any, args: Sequence[Any]) -> Graph:
    if not isinstance(f, Graph):
        return make_graph(f, *args)
    if args:
        make_graph(f, *args)  # only to refuse arguments that it was not made for
    return f


def export(f: Any, args: Any, path: FilePath | IO[bytes]) -> None:
    """Write a function, a module or a graph as an ONNX file, for the shapes of the tuple `args`.

    `path` may also be a binary file. What ONNX cannot express raises `NotImplementedError`.
    """
    graph = _graph(f, () if args is None else args if isinstance(args, tuple) else (args,))
    if not graph.outputs:
        raise located(
            ValueError("the function must return a tensor: a file holds no state"), "export"
        )
    if (
        size := sum(np.asarray(x).nbytes for _, x in graph.nodes(data="value", default=0))
    ) > MOST_BYTES:
        message = (
            f"the weights have {size:,} bytes, and one file holds {MOST_BYTES:,}: try model.half()"
        )
        raise located(ValueError(message), "export")
    buffers = {str(x.name) for x in f.buffers()} if isinstance(f, Module) else set()
    content = _Export(graph, buffers).model().SerializeToString()
    if hasattr(path, "write"):
        path.write(content)
    else:
        write_whole(path, content)
