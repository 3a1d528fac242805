"""Export: a graph becomes a program, that array expressions, and those ONNX's operators."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import IO, Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ...core.errors import located
from ...core.trees import flatten
from ...graph import Graph, make_graph
from ...graph.base import as_port
from ...graph.building import leaf_paths
from ...graph.checking import check_graph, constant
from ...graph.nodes import INPUT
from ...graph.programs import as_program
from ...ir.zeros import Care
from ...nn import Module
from ...ops.random_state import STATE
from ...runtime.files import FilePath, write_whole
from ..conventions import NOT_TRAINED
from .expanding import Expander
from .walking import write
from .wires import Sheet, Wire

OPSET, IR_VERSION = 20, 9
MOST_BYTES = 2**31 - 2**24  # of weights; a protocol buffer holds under 2 GiB


class _Export:
    """The graph as a program, and the names of what is in it."""

    def __init__(self, graph: Graph, buffers: set[str]) -> None:
        self.graph, self.buffers, self.sheet = graph, buffers, Sheet()
        checked = check_graph(graph, pruned=True)
        self.leaves = [  # the program's inputs: all but the numbers that have no name
            node
            for node, (operator, _, _, (spec, *_), _) in checked.items()
            if not operator and spec
            if graph.nodes[node]["op"] == INPUT or self.label(node) or spec.shape
        ]
        self.program, self.variables = as_program(graph, checked, self.leaves)
        self.wires: dict[Any, Wire] = {}  # of the leaves, once they are used
        self.weights: list[onnx.TensorProto] = []
        for node in graph.inputs:
            spec = self.program.specs[self.variables[node, 0]]
            name = re.sub(r"^(args\[\d+\])?$", "input", self.label(node))
            self.wires[node] = self.sheet.input(name, spec.dtype, spec.shape)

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
        name = self.sheet.names.new(label or "constant")
        self.weights.append(numpy_helper.from_array(array, name))
        if not label or label in self.buffers:
            self.weights[-1].doc_string = NOT_TRAINED
        return self.wires.setdefault(node, Wire(self.sheet, name, array.dtype))

    def results(self) -> list[Wire]:
        """As in the engine, after a NaN in a derivative they follow the rule for zeros."""
        program, expander, count = self.program, Expander(Care.PLAIN), len(self.program.outputs)
        inner = {each.outputs[0] for each in program.instructions} - {*program.outputs}
        pairs = ((x, self.label(node)) for (node, _), x in self.variables.items() if x in inner)
        named = {x: label for x, label in pairs if label}
        nodes = expander.expanded(replace(program, outputs=(*program.outputs, *named)))
        labels = dict(zip(nodes[count:], named.values(), strict=True))
        if (alarm := expander.alarm()) is None:
            return write(self.sheet, nodes[:count], self.leaf, labels)
        raised, *plain = write(self.sheet, [alarm, *nodes[:count]], self.leaf, labels)

        def careful(sheet: Sheet) -> list[Wire]:
            sheet.signed = True
            return write(sheet, Expander(Care.EXACT).expanded(program), self.leaf)

        return raised.branch(careful, lambda _: plain, [x.shape for x in nodes[:count]])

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
        names, title = [*map(sheet.names.new, self.output_names())], str(self.graph.name or "graph")
        shapes = [x.shape for x in specs]
        graph = sheet.graph(sheet.names.new(title), self.results(), shapes, names)
        graph.initializer.extend(self.weights)
        return helper.make_model(
            graph,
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
        message = "the function must return a tensor: a file holds no state"
        raise located(ValueError(message), "export")
    size = sum(np.asarray(x).nbytes for _, x in graph.nodes(data="value", default=0))
    if size > MOST_BYTES:
        message = f"the weights have {size:,} bytes, and one file holds {MOST_BYTES:,}"
        raise located(ValueError(f"{message}: try model.half()"), "export")
    buffers = {str(x.name) for x in f.buffers()} if isinstance(f, Module) else set()
    content = _Export(graph, buffers).model().SerializeToString()
    if hasattr(path, "write"):
        path.write(content)
    else:
        write_whole(path, content)
