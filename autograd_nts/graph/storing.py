"""Graph files: safetensors for the constants, with the graph as JSON in the header's metadata."""

from __future__ import annotations

import json
import os
import stat
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from ..core.staging import using_file
from ..core.trees import Tree, flatten
from ..interop.file_kinds import START, other_kind
from ..interop.tensor_files import (
    CHECKSUM_KEY,
    checksum,
    from_pairs,
    is_safetensors,
    storable,
    with_plain_bools,
)
from ..ir.spec import Spec
from ..names.opcodes import OpCode
from ..runtime.files import FilePath, write_whole
from . import checking, nodes
from .base import BaseGraph, Port, as_output, as_port, bodies_in, each_body, mapped
from .builder import Builder
from .encoding import decode, encode, expect, operator_from, spec_from, spec_parts
from .nodes import CONSTANT, INPUT, LEAVES, Data

FORMAT, VERSION = "autograd_nts.graph", 2
MOST_HEADER_BYTES = 100_000_000  # safetensors' own limit
MOST_BYTES = 2**34
Arrays = dict[str, np.ndarray]

# Attributes that the file holds in another form, or that follow from the others.
_IMPLIED = {"op", "attrs", "absent", "value", "device", "weak", "known_as"}
_IMPLIED |= {"code", "name", "kernel", "order", "shape", "dtype", "layout"}
_NODE, _NONE = (int, str), type(None)
_NOTES: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(("source", "module"), (str,)),
    **dict.fromkeys(("updates", "fused"), (tuple,)),
    "label": (str, _NONE),
    "gradient_of": (*_NODE, _NONE),
}


def _plain_containers(tree: Tree) -> Tree:
    """Named tuples as tuples and dataclasses as dicts, since a file names no class."""
    kind = tree.kind
    if kind not in (None, _NONE):
        kind = next((base for base in (list, tuple) if issubclass(kind, base)), dict)
    return Tree(kind, tree.keys, tuple(map(_plain_containers, tree.children)))


def _graph_notes(graph: BaseGraph) -> Data:
    notes = {key: value for key, value in graph.graph.items() if key not in ("inputs", "outputs")}
    for key in ("arguments", "results"):
        if key in notes:
            leaves, structure = flatten(notes[key])
            notes[key] = _plain_containers(structure).build(leaves)
            try:
                encode(notes[key])
            except ValueError:  # an object was passed or returned: the tensors go by position
                del notes[key]
    return {key: encode(value) for key, value in notes.items()}


def _checked_notes(data: Data) -> Data:
    """A node's attributes that the file holds as they are."""
    held = bodies_in(data)
    own = ((key, value) for key, value in data.items() if key not in _IMPLIED and key not in held)
    return {key: expect(x, f"the note {key!r}", *_NOTES.get(key, [type(x)])) for key, x in own}


def _entry(node: Any, data: Data, checked: checking.Checked, derived: Data) -> Data:
    if checked.operator:
        operator_from(data["op"])  # what cannot be loaded is not saved
    if data.get("source"):  # the folders are the author's own business
        data = data | {"source": nodes.short_source(data)}
    attrs = checking.hashable(dict(data.get("attrs") or {}))
    given = [dtype is not None for _, dtype in nodes.results_in(derived)]
    return {
        "id": expect(node, "a node's id", *_NODE),
        "op": data["op"],
        "attrs": {key: encode(value) for key, value in attrs.items()},
        "operands": [port and (port[0], int(port[1])) for port in checked.operands],
        "results": [
            spec_parts(spec) if spec and is_given else None
            for spec, is_given in zip(checked.results, given, strict=True)
        ],
        "notes": {key: encode(value) for key, value in _checked_notes(data).items()},
    }


def _document(graph: BaseGraph, arrays: Arrays, prefix: str = "") -> Data:
    """The graph as JSON. Its constants go to `arrays`, under names that start with `prefix`."""
    checked = checking.check_graph(graph)
    derived, entries = checking.derived(graph, checked), []
    places: dict[BaseGraph, int] = {}
    bodies: list[Data] = []
    for place, node in enumerate(checked):
        data = graph.nodes[node]
        try:
            entries.append(_entry(node, data, checked[node], derived[node]))
            for _, body in each_body(data):
                if places.setdefault(body, len(bodies)) == len(bodies):
                    bodies.append(_document(body, arrays, f"{prefix}{len(bodies)}/"))
        except ValueError as error:
            custom = derived[node]["code"] == OpCode.FUNC_CUSTOM
            hint = ". A custom_vjp is Python code: write it with operators" * custom
            raise checking.fault(graph, node, f"cannot be saved: {error}{hint}") from None
        if held := bodies_in(data):
            entries[-1]["bodies"] = {key: mapped(places.get, x) for key, x in held.items()}
        if data["op"] == CONSTANT:
            value = checking.constant(data, "cpu").array()
            arrays[f"{prefix}{place}"] = storable(np.asarray(value, order="C"))
    return {
        "nodes": entries,
        "inputs": graph.inputs,
        "outputs": [*map(as_port, graph.outputs)],
        "notes": _graph_notes(graph),
        **({"bodies": bodies} if bodies else {}),
    }


def save(graph: BaseGraph, /, path: FilePath) -> None:
    """Write the graph and its constants to one file. A failed save leaves the old file."""
    arrays: Arrays = {}
    document = _document(graph, arrays)
    text = json.dumps(document, separators=(",", ":"), allow_nan=False)
    _refuse_oversized(
        len(json.dumps(text)) + 120 * len(arrays), sum(x.nbytes for x in arrays.values())
    )
    metadata = {"format": FORMAT, "version": str(VERSION), "graph": text}
    metadata[CHECKSUM_KEY] = checksum(text, arrays)
    write_whole(path, safetensors.numpy.save(arrays, metadata))


def _refuse_oversized(header: int, arrays: int) -> None:
    limits = [("header", header, MOST_HEADER_BYTES), ("file", header + arrays, MOST_BYTES)]
    for part, size, most in limits:
        if size > most:
            raise ValueError(f"the {part} is too large: {size:,} bytes, over the limit of {most:,}")


def _field(entry: Any, key: str, *kinds: type) -> Any:
    if key not in expect(entry, "an entry", dict):
        raise ValueError(f"the field {key!r} is missing")
    return expect(entry[key], key, *kinds)


def _decoded(entry: Any, key: str) -> Data:
    return {name: decode(value) for name, value in _field(entry, key, dict).items()}


def _port(graph: BaseGraph, pair: Any) -> Port:
    node, output = expect(pair, "an operand", list)
    if expect(node, "a node's id", *_NODE) not in graph:
        raise ValueError(f"node {node} is used before it is defined: it is missing, or on a cycle")
    return node, expect(output, "a result's number", int)


def _constant(arrays: Arrays, key: str, spec: Spec) -> Any:
    if (array := arrays.get(key)) is None:
        raise ValueError("the file does not contain its array")
    array = from_pairs(array) if spec.dtype == np.complex128 else array
    if (array.shape, array.dtype) != (spec.shape, spec.dtype):
        raise ValueError(f"its array is {array.dtype} of shape {array.shape}, not {spec}")
    array = with_plain_bools(array)
    return array.item() if spec.weak else array


def _held(entry: Any, bodies: list[BaseGraph]) -> Data:
    def body(place: Any) -> BaseGraph:
        if expect(place, "a body's number", int) not in range(len(bodies)):
            raise ValueError(f"the file does not contain its body {place}")
        return bodies[place]

    held = expect(entry.get("bodies", {}), "bodies", dict)
    if held and (entry["op"] in LEAVES or [] in held.values()):
        raise ValueError("its bodies do not suit it")
    return {key: mapped(body, x) for key, x in held.items()}


def _add_node(
    builder: Builder[Any], entry: Any, bodies: list[BaseGraph], arrays: Arrays, prefix: str
) -> list[Spec | None]:
    """Add one node, and give the specs that the file claims for its results."""
    graph = builder.graph
    node, op, notes = entry["id"], _field(entry, "op", str), _decoded(entry, "notes")
    if node in graph:
        raise ValueError("it is defined twice")
    specs = [None if x is None else spec_from(decode(x)) for x in _field(entry, "results", list)]
    ports = [None if x is None else _port(graph, x) for x in _field(entry, "operands", list)]
    # A program among the settings becomes a graph too, so that its shapes are worked out anew.
    data = _held(entry, bodies) | builder.settings(_decoded(entry, "attrs"), ports)
    data |= {**_checked_notes(notes), "op": op, **nodes.of_results(specs)}
    if op in LEAVES:
        if len(specs) != 1 or not (spec := specs[0]) or spec.hollow or (spec.weak and spec.shape):
            raise ValueError("an input or a constant has exactly one plain result")
        data["device"] = spec.device
        if op == INPUT:
            data["weak"] = spec.weak
        else:
            data["value"] = _constant(arrays, f"{prefix}{len(graph)}", spec)
    else:
        operator_from(op)
        data["absent"] = tuple([key for key, port in enumerate(ports) if port is None])
    graph.add_nodes_from([(node, data)])
    for position, port in enumerate(ports):
        if port:
            graph.add_edge(port[0], node, position, output=port[1])
    return specs


def _opened(file: Any) -> tuple[Any, Arrays]:
    """The document and the arrays, once the version and the checksum are found right."""
    metadata = file.metadata() or {}
    if metadata.get("format") != FORMAT:
        raise ValueError("it holds no graph; for plain arrays use nts.load")
    version, text = metadata.get("version", ""), metadata.get("graph", "")
    if version not in map(str, range(1, VERSION + 1)):
        age = "newer" if version.isdecimal() and version.strip("0") else "unknown"
        raise ValueError(
            f"its format has the {age} version {version[:20]!r}; this release reads up to {VERSION}"
        )
    arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    has_checksum = version != "1" or CHECKSUM_KEY in metadata
    if has_checksum and metadata.get(CHECKSUM_KEY) != checksum(text, arrays):
        raise ValueError("it is damaged: its contents do not match their checksum")
    return json.loads(text), arrays


def _read(graph: BaseGraph, document: Any, arrays: Arrays, prefix: str = "") -> None:
    claimed, builder, bodies = {}, Builder(graph), list[BaseGraph]()
    for place, inner in enumerate(expect(document.get("bodies", []), "bodies", list)):
        bodies.append(type(graph)())
        try:
            _read(bodies[-1], expect(inner, "a body", dict), arrays, f"{prefix}{place}/")
        except ValueError as error:
            raise ValueError(f"body {place}: {error}") from error
    for entry in _field(document, "nodes", list):
        node = _field(entry, "id", *_NODE)
        try:
            claimed[node] = _add_node(builder, entry, bodies, arrays, prefix)
        except Exception as error:
            raise ValueError(f"node {node}: {error}") from error
    graph.graph.update(_decoded(document, "notes"))
    for kernel in expect(graph.graph.get("kernels", []), "the note on kernels", list):
        for key, kind in {"kind": str, "flops": int, "bytes": int, "nodes": tuple}.items():
            _field(expect(kernel, "each of the kernels", dict), key, kind)
        for key in ("passes", "parts"):
            expect(kernel.get(key, ()), key, tuple)
        for node in kernel["nodes"]:
            expect(node, "a node's id", *_NODE)
    graph.inputs = [_port(graph, [node, 0])[0] for node in _field(document, "inputs", list)]
    ends = [_port(graph, pair) for pair in _field(document, "outputs", list)]
    graph.outputs = [*map(as_output, ends)]
    checked = checking.check_graph(graph)
    for node, specs in claimed.items():
        found = checked[node].results
        if len(specs) != len(found) or any(x and x is not found[i] for i, x in enumerate(specs)):
            problem = f"the file gives it the shapes {specs}, but it has {list(found)}"
            raise checking.fault(graph, node, problem)
    for node, data in checking.derived(graph, checked).items():
        graph.nodes[node].update(data)


def load(graph: BaseGraph, path: FilePath) -> None:
    """Fill an empty graph from a file."""
    using_file("reads")
    name = os.path.expanduser(path)
    status = os.stat(name)
    try:
        if not stat.S_ISREG(status.st_mode):
            raise ValueError("it is not a regular file")
        with open(name, "rb") as raw:
            start = raw.read(START)
        header = int.from_bytes(start[:8], "little")
        if not is_safetensors(start):
            raise ValueError(other_kind(start) or "it is truncated, or is not a graph file")
        _refuse_oversized(header, status.st_size - header)
        try:
            file = safetensors.safe_open(name, "numpy")
        except safetensors.SafetensorError as error:
            raise ValueError(f"it is truncated or malformed ({error})") from None
        with file:
            _read(graph, *_opened(file))
    except OSError:
        raise
    except Exception as error:  # whatever a malformed file provokes, callers catch one kind
        cause = error if type(error) is ValueError else f"it is malformed ({error!r})"
        raise ValueError(f"cannot load the graph {os.fspath(path)!r}: {cause}") from error
