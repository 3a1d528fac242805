"""From ONNX's protocol buffers to plain data, checked, with each node's rule looked up."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import AttributeProto, helper, numpy_helper

from ...interop.tensor_files import with_plain_bools
from ...runtime.files import FilePath, beside

# Importing these fills the table of rules.
from . import control, images, maths, network, recurrent, resizing, shapes  # noqa: F401
from .rules import RULES, dtype_of

NEWEST = 29  # the opset whose operators the rules follow
DEFAULT_DOMAIN = ("", "ai.onnx")


class Step(NamedTuple):
    """A node. With a `definition` it has no rule, but is one of ONNX's functions."""

    kind: str
    name: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attrs: Mapping[str, Any]
    definition: tuple[bytes, int] | None  # the node and the opset


class Body(NamedTuple):
    """A graph. `weights` gives each of its initializers a place in `Parser.weights`."""

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    steps: tuple[Step, ...]
    weights: Mapping[str, int]
    expiring: tuple[tuple[str, ...], ...]  # the values that nothing reads after each step
    outer: frozenset[str]  # what it reads from the graphs around it


class Weight(NamedTuple):
    name: str
    array: np.ndarray
    doc: str


def reads(step: Step) -> set[str]:
    inner = (x.outer for x in step.attrs.values() if isinstance(x, Body))
    return set(filter(None, step.inputs)).union(*inner)


@cache
def _attributes(rule: Callable[..., Any]) -> set[str]:
    """Those that a rule takes. `axes` was an attribute in older opsets, and is now an input."""
    parameters = inspect.signature(rule).parameters.values()
    own = {x.name for x in parameters if x.kind is x.KEYWORD_ONLY or x.name == "axes"}
    return own | set(getattr(rule, "attributes", ()))


class Parser:
    """What is not supported is gathered in `lacking`. Damage raises a `ValueError` at once."""

    def __init__(self, opset: int, path: FilePath | None = None) -> None:
        self.opset, self.path = opset, path
        self.weights: list[Weight] = []
        self.lacking: dict[str, None] = {}

    def dtype(self, code: int) -> np.dtype:
        try:
            return dtype_of(code)
        except NotImplementedError as error:
            self.lacking[str(error)] = None
            return np.dtype(bool)

    def array(self, tensor: onnx.TensorProto) -> np.ndarray:
        if (dtype := self.dtype(tensor.data_type)).kind == "b" and tensor.data_type != tensor.BOOL:
            return np.zeros((), dtype)
        if min(tensor.dims, default=0) < 0:
            raise ValueError(f"the tensor {tensor.name!r} has the shape {tensor.dims}")
        external = tensor.data_location == tensor.EXTERNAL
        array = self._external(tensor, dtype) if external else numpy_helper.to_array(tensor)
        return with_plain_bools(array)

    def _external(self, tensor: onnx.TensorProto, dtype: np.dtype) -> np.ndarray:
        if self.path is None:
            raise ValueError(f"{tensor.name!r} lies in another file: give the model's path")
        where = {x.key: x.value for x in tensor.external_data}
        file, start = beside(self.path, where.get("location", "")), int(where.get("offset", 0))
        size = (count := int(np.prod(tensor.dims, dtype=object))) * dtype.itemsize
        if int(where.get("length", size)) != size or not 0 <= start <= os.path.getsize(file) - size:
            raise ValueError(f"{file.name} is cut short, or is not the data of {tensor.name!r}")
        return np.fromfile(file, dtype, count, offset=start).reshape(tensor.dims)

    def attribute(self, attribute: AttributeProto) -> Any:
        value = helper.get_attribute_value(attribute)
        if attribute.type == AttributeProto.TENSOR:
            return self.array(value)
        if attribute.type == AttributeProto.GRAPH:
            return self.graph(value)
        if attribute.name in ("to", "dtype", "output_dtype") and value:
            self.dtype(value)
        if isinstance(value, list):
            return tuple(x.decode() if isinstance(x, bytes) else x for x in value)
        return value.decode() if isinstance(value, bytes) else value

    def step(self, node: onnx.NodeProto) -> Step:
        kind, attrs = node.op_type, {x.name: self.attribute(x) for x in node.attribute}
        rule, definition = RULES.get(kind), None
        outputs = tuple(node.output)
        while outputs and not outputs[-1]:
            outputs = outputs[:-1]
        if node.domain not in DEFAULT_DOMAIN or not onnx.defs.has(kind, self.opset):
            self.lacking[f"{node.domain}.{kind}".removeprefix(".")] = None
        elif (schema := _checked_schema(node, self.opset)).since_version > NEWEST:
            self.lacking[f"{kind} of opset {schema.since_version}"] = None
        elif rule:
            self.lacking |= {f"{kind} with {x}": None for x in attrs.keys() - _attributes(rule)}
            attrs |= {"outputs": len(outputs)} if "outputs" in _attributes(rule) else {}
        elif kind != "Bernoulli" and (schema.has_function or schema.has_context_dependent_function):
            definition = node.SerializeToString(), self.opset
        else:
            self.lacking[kind] = None
        return Step(kind, node.name, tuple(node.input), outputs, attrs, definition)

    def body(
        self,
        inputs: Sequence[str],
        outputs: Sequence[str],
        nodes: Iterable[onnx.NodeProto],
        weights: Mapping[str, int],
    ) -> Body:
        steps, needed, expiring = _with_log_sums([*map(self.step, nodes)]), set(outputs), []
        for step in reversed(steps):
            read = reads(step)
            expiring.append(tuple({*read, *step.outputs} - needed))
            needed = needed.difference(step.outputs) | read
        outer = frozenset(needed - {*inputs, *weights})
        return Body(
            tuple(inputs), tuple(outputs), tuple(steps), weights, tuple(expiring[::-1]), outer
        )

    def graph(self, graph: onnx.GraphProto, unties: bool = False) -> Body:
        """With `unties`, an `Identity` of a weight is a weight of its own."""
        if graph.sparse_initializer:
            self.lacking["sparse initializers"] = None
        weights = {x.name: len(self.weights) + n for n, x in enumerate(graph.initializer)}
        self.weights += [Weight(x.name, self.array(x), x.doc_string) for x in graph.initializer]
        inputs, nodes = [x.name for x in graph.input if x.name not in weights], []
        for node in graph.node:
            if unties and node.op_type == "Identity" and node.input[0] in weights:
                weights[node.output[0]] = len(self.weights)
                self.weights.append(
                    self.weights[weights[node.input[0]]]._replace(name=node.output[0])
                )
            else:
                nodes.append(node)
        return self.body(inputs, [x.name for x in graph.output], nodes, weights)

    def refuse_lacking(self) -> None:
        if self.lacking:
            raise NotImplementedError(f"not supported: {', '.join(sorted(self.lacking))}")


def _with_log_sums(steps: list[Step]) -> list[Step]:
    """`Log` of `ReduceSum` is `ReduceLogSum`, which keeps more digits."""
    sums = {x.outputs: x for x in steps if x.kind == "ReduceSum"}
    return [
        x._replace(kind="ReduceLogSum", inputs=total.inputs, attrs=total.attrs)
        if x.kind == "Log" and (total := sums.get(x.inputs))
        else x
        for x in steps
    ]


def _checked_schema(node: onnx.NodeProto, opset: int) -> Any:
    schema: Any = onnx.defs.get_schema(node.op_type, opset)
    types = {x.name: x.type for x in node.attribute}
    fits = schema.min_input <= len(node.input) <= schema.max_input and all(
        types.pop(name, None if x.required else int(x.type)) == int(x.type)
        for name, x in schema.attributes.items()
    )
    if types or not fits or not schema.min_output <= len(node.output) <= schema.max_output:
        raise ValueError(
            f"the node {node.name!r} lacks the inputs, outputs or attributes of a {node.op_type}"
        )
    return schema


@lru_cache(1024)
def expansion(content: bytes, opset: int, inputs: tuple[Any, ...]) -> Body:
    """One of ONNX's functions, as the standard defines it for inputs of these dtypes and shapes."""
    node = onnx.NodeProto.FromString(content)
    schema: Any = onnx.defs.get_schema(node.op_type, opset)
    if schema.has_function:
        versions = schema.function_opset_versions
        define = schema.get_function_with_opset_version
    else:
        versions = schema.context_dependent_function_opset_versions
        kinds = (
            helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(x[0]), x[1])
            if x
            else onnx.TypeProto()
            for x in inputs
        )
        types = [x.SerializeToString() for x in kinds]

        def define(version: int) -> bytes:
            return schema.get_context_dependent_function_with_opset_version(version, content, types)

    version = max((x for x in versions if x <= opset), default=min(versions))
    function = onnx.FunctionProto.FromString(define(version))
    if not function.node:
        raise ValueError("its inputs and attributes do not fit each other")
    given = {name: x.default_value for name, x in schema.attributes.items() if x.default_value.type}
    _fill_in(function.node, given | {x.name: x for x in node.attribute})
    opsets = (x.version for x in function.opset_import if x.domain in DEFAULT_DOMAIN)
    parser = Parser(next(opsets, version))
    body = parser.body(function.input, function.output[: len(node.output)], function.node, {})
    parser.refuse_lacking()
    return body


def _fill_in(nodes: Iterable[onnx.NodeProto], given: Mapping[str, AttributeProto]) -> None:
    """Replace the references to the function's own attributes."""
    for node in nodes:
        for attribute in list(node.attribute):
            name, reference = attribute.name, attribute.ref_attr_name
            if reference in given:
                attribute.CopyFrom(given[reference])
                attribute.name = name
            elif reference:
                node.attribute.remove(attribute)
            elif attribute.type == AttributeProto.GRAPH:
                _fill_in(attribute.g.node, given)
