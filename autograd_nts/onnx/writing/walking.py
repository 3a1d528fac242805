"""Writes array expressions in running order. A loop becomes a `Scan`, or else a `Loop`."""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping, Sequence
from typing import Any

import numpy as np

from ...core.errors import located
from ...ir.nodes import Node
from ...ir.steps import SCIPY
from ...lowering.bodies import Body, with_bodies
from .arrays import KINDS
from .wires import Sheet, Wire


def _needed(ends: Sequence[Node], known: Container[Node] = ()) -> list[Node]:
    """In running order. Nothing is needed for what is `known`."""
    found, pending = set(ends), list(ends)
    while pending:
        if (node := pending.pop()) not in known:
            pending += (new := {*node.args} - found)
            found |= new
    return sorted(found, key=lambda node: node.number)


def _refusal(node: Node) -> Exception:
    """The error that names the user's operator behind a node."""
    operator, _, _, _, source, _ = node.origin.instruction
    line = node.detail[0] if node.kind == "map" else "user"
    foreign = line == "user" or line.startswith(SCIPY)
    cause = "it calls a routine that ONNX lacks" if foreign else f"ONNX has no {line}"
    return located(NotImplementedError(f"cannot export {operator.name}: {cause}"), source=source)


def _written(
    sheet: Sheet, ends: Sequence[Node], known: Mapping[Node, Wire], labels: Mapping[Node, str] = {}
) -> list[Wire]:
    wires: dict[Node, Any] = {node: wire.on(sheet) for node, wire in known.items()}
    for node in _needed(ends, known):
        if node in known:
            continue
        source = node.origin and node.origin.instruction.source
        sheet.path = "".join(f"/{name}" for name in source[2]) if source else ""
        kind: Any = _repeat if node.kind == "repeat" else KINDS.get(node.kind)
        if (wire := kind and kind(sheet, node, *map(wires.get, node.args))) is None:
            raise _refusal(node)
        wires[node] = sheet.rename(wire, sheet.names.new(labels[node])) if node in labels else wire
    sheet.path = ""
    return [wires[node] for node in ends]


def _runs_back(row: Node, index: Node) -> bool | None:
    """Whether a row counts the passes from the end; `None` if it does not count them."""
    back = False
    while row.kind == "map" and row.detail[0] == "sub":
        row, back = row.args[1], not back
    return back if row is index else None


def _repeat(sheet: Sheet, node: Node, *args: Wire) -> list[Wire | None]:
    """A body's first two carries are whether to go on, and the number of the pass."""
    body: Body = node.detail
    count, index, inner = len(body.nexts), body.variables[1], Sheet(sheet)
    known = dict(zip(body.variables[count:], args[count:], strict=True))
    stacked = [x for x, _, _ in body.stacks]
    stacked_back = [bool(_runs_back(row, index)) for _, row, _ in body.stacks]
    slices = {
        x: back
        for x in _needed([*body.nexts, *stacked])
        if x.kind == "gather" and x.args[0] in known and x.args[0].shape[0] == body.length
        if (back := _runs_back(x.args[1], index)) is not None
    }
    counts = body.length is None or index in _needed([*body.nexts[2:], *stacked], slices)
    carried = slice(1 if counts else 2, count)
    tables = [known[x.args[0]] for x in slices]
    if not slices:
        inner.input("pass", np.int64, ())
        known[body.variables[0]] = inner.input("go_on", bool, ())
    known |= {x: inner.input("carry", x.dtype, x.shape) for x in body.variables[carried]}
    known |= {x: inner.input("slice", x.dtype, x.shape) for x in slices}
    again = [] if slices else [body.nexts[0] if body.length is None else body.variables[0]]
    ends = [*again, *body.nexts[carried], *stacked]
    graph = inner.graph("body", _written(inner, ends, known), [x.shape for x in ends])
    dtypes, skipped = [x.dtype for x in ends[len(again) :]], [None] * carried.start
    if slices:
        settings = {"num_scan_inputs": len(slices), "scan_input_directions": [*slices.values()]}
        settings |= {"scan_output_directions": stacked_back} if stacked else {}
        return [
            *skipped,
            *sheet.node("Scan", [*args[carried], *tables], dtypes, body=graph, **settings),
        ]
    limits = [None, args[0]] if body.length is None else [*map(sheet.constant, (body.length, True))]
    results = sheet.node("Loop", [*limits, *args[carried]], dtypes, body=graph)
    backs = [False] * (len(results) - len(stacked)) + stacked_back
    pairs = zip(results, backs, strict=True)
    return [
        *skipped,
        *(x.op("Slice", [-1], [-(2**62)], [0], [-1]) if back else x for x, back in pairs),
    ]


def write(
    sheet: Sheet,
    ends: Sequence[Node],
    given: Callable[[int], Wire],
    labels: Mapping[Node, str] = {},
) -> list[Wire]:
    """Write what the `ends` need. `given` has the inputs, and some nodes have `labels` as names."""
    copies = with_bodies([*ends, *labels])
    ends, labelled = copies[: len(ends)], copies[len(ends) :]
    inputs = {x: given(x.detail) for x in _needed(ends) if x.kind == "input"}
    return _written(sheet, ends, inputs, dict(zip(labelled, labels.values(), strict=True)))
