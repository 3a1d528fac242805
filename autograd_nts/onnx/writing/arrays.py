"""Array expressions as ONNX operators. Every operator comes down to these few kinds of node."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import inf, nan, prod
from string import ascii_letters
from typing import Any, NamedTuple

import numpy as np
from onnx import numpy_helper

from ...core.lower import Outgrown
from ...ir.nodes import Node
from ...ir.steps import Shape
from ...ir.windows import Window
from .scalars import computed, widened
from .wires import Sheet, Wire

_REDUCTIONS = {"add": "Sum", "mul": "Prod", "maximum": "Max", "minimum": "Min"}


class Form(NamedTuple):
    """Stands in a `host` node for ONNX operators: `write(sheet, *wires)` gives their results."""

    write: Callable[..., Sequence[Wire]]


def _filled(sheet: Sheet, shape: Shape, dtype: np.dtype) -> Wire:
    zero = numpy_helper.from_array(np.zeros(1, dtype))
    return sheet.node("ConstantOfShape", [sheet.constant(shape, np.int64)], [dtype], value=zero)[0]


def _steps(sheet: Sheet, start: int, length: int, step: int) -> Wire:
    ends = (sheet.constant(n, np.int64) for n in (start, start + length * step, step))
    return sheet.node("Range", [*ends], [np.int64])[0]


def _places(sheet: Sheet, window: Window, source: Shape) -> Wire:
    """Where each element of a view lies in the flattened source."""
    strides = [prod(source[axis + 1 :]) for axis in range(len(source))]
    total = sheet.constant(np.dot(window.starts, strides), np.int64)
    for axis, (length, move) in enumerate(zip(window.shape, window.moves, strict=True)):
        if step := sum(strides[n] * times for n, times in move):
            after = len(window.shape) - axis - 1
            total += _steps(sheet, 0, length, step).reshape((length, *[1] * after))
    return total.op("Expand", window.shape)


def _slices(window: Window) -> dict[int, tuple[int, int]] | None:
    """For the source's axes that move, in the view's order: the length and the step of a slice."""
    moving = [(n, move) for n, move in zip(window.shape, window.moves, strict=True) if move]
    found = {axis: (length, step) for length, move in moving for axis, step in move}
    return found if len(found) == len(moving) == sum(len(move) for _, move in moving) else None


def _view(sheet: Sheet, node: Node, x: Wire) -> Wire:
    window, source = node.detail, node.args[0].shape
    if (slices := _slices(window)) is None:
        return x.reshape([-1]).op("Gather", _places(sheet, window, source))
    parts = [(start, *slices.get(axis, (1, 1))) for axis, start in enumerate(window.starts)]
    cuts = [
        (start, stop if (stop := start + length * step) >= 0 else -(2**62), axis, step)
        for axis, (start, length, step) in enumerate(parts)
        if (start, length, step) != (0, source[axis], 1)
    ]
    if cuts:
        x = x.op("Slice", *zip(*cuts, strict=True))
    order = [*range(len(source))]
    if [*slices] != sorted(slices):
        moved = iter(slices)
        x = x.op("Transpose", perm=(order := [next(moved) if n in slices else n for n in order]))
    small = tuple(n if move else 1 for n, move in zip(node.shape, window.moves, strict=True))
    shape = tuple(parts[axis][1] for axis in order)
    if shape != small and (
        small == node.shape or (1,) * (len(small) - len(shape)) + shape != small
    ):
        x = x.reshape(small)
    return x if small == node.shape else x.op("Expand", node.shape)


def _put(base: Wire, index: Wire, values: Wire, add: bool) -> Wire:
    if not add:
        return base.op("ScatterElements", index, values)
    return (
        widened(base).op("ScatterElements", index, widened(values), reduction="add").to(base.dtype)
    )


def _update(sheet: Sheet, node: Node, base: Wire, values: Wire) -> Wire:
    (window, add), slices = node.detail, _slices(node.detail[0])
    blank = node.args[0].kind == "empty" or (node.args[0].literal == 0 and not sheet.signed)
    solid = (
        slices is not None
        and [*slices] == sorted(slices)
        and all(x[1] == 1 for x in slices.values())
    )
    if slices and solid and (blank or add) and node.dtype.name in ("float32", "float64"):
        box = [slices.get(axis, (1,))[0] for axis in range(len(node.shape))]
        after = [n - start - m for n, start, m in zip(node.shape, window.starts, box, strict=True)]
        padded = values.reshape(box).op("Pad", [*window.starts, *after])
        return padded if blank else base + padded
    index = _places(sheet, window, node.shape).reshape([-1])
    return _put(base.reshape([-1]), index, values.reshape([-1]), add).reshape(node.shape)


def _scatter(sheet: Sheet, node: Node, base: Wire, index: Wire, values: Wire) -> Wire:
    shape = (node.args[1].size, *node.shape[1:])
    index = index.reshape([-1, *[1] * (len(shape) - 1)]).op("Expand", shape)
    return _put(base, index, values.reshape(shape), node.detail)


def _mix(sheet: Sheet, node: Node, x: Wire, weights: Wire, index: Wire, _: Wire) -> Wire:
    """The terms are gathered, and added to their places."""
    axis, counts = node.detail, np.diff(np.frombuffer(node.args[3].detail, np.int64).tolist())
    along = [-1, *[1] * (len(node.shape) - axis - 1)]
    terms = widened(x).op("Gather", index, axis=axis) * widened(weights).reshape(along)
    places = sheet.constant(np.repeat(np.arange(len(counts)), counts).reshape(along))
    places = places.op("Expand", (*node.shape[:axis], counts.sum(), *node.shape[axis + 1 :]))
    base = _filled(sheet, node.shape, terms.dtype)
    return base.op("ScatterElements", places, terms, axis=axis, reduction="add").to(x.dtype)


def _with_signed_zeros(node: Node, args: Sequence[Wire]) -> Wire | None:
    """Runtimes drop a `+ 0`, which clears a −0, and keep a −0 only in the last place of `Where`."""
    name, literals = node.detail[0], [x.literal for x in node.args]
    zeros = [n for n, x in enumerate(literals) if x == 0 and not np.signbit(x)]
    if name == "add" and zeros:
        return args[1 - zeros[0]].equals(0).pick(0, args[1 - zeros[0]])
    if name == "select" and not (literals[1] or 1 in zeros):
        return (~args[0]).pick(1, args[1]) * args[0].pick(1, args[2])
    return None


def _map(sheet: Sheet, node: Node, *args: Wire) -> Wire | None:
    result = _with_signed_zeros(node, args) if sheet.signed and node.dtype.kind == "f" else None
    result = result or computed(node.detail[0], args, node.dtype)
    fits = np.broadcast_shapes(*(x.shape for x in node.args)) == node.shape
    return result if fits else result and result.reshape(node.shape)


def _reduce(sheet: Sheet, node: Node, x: Wire) -> Wire:
    combine, axes = node.detail
    kind = f"Reduce{_REDUCTIONS[combine]}"
    if x.dtype.kind == "f":
        result = widened(x).op(kind, axes)
        if combine in ("maximum", "minimum"):  # runtimes may pass over a NaN
            result += x.op("IsNaN").pick(nan, result.like(0)).op("ReduceSum", axes)
        return result.to(x.dtype)
    if x.dtype == np.uint64 and combine in ("maximum", "minimum"):  # the shift keeps the order
        return (x + 2**63).to(np.int64).op(kind, axes).to(x.dtype) + 2**63
    total = x.to(np.int64)
    if combine != "add" or x.dtype == bool:
        return total.op(kind, axes).to(x.dtype)
    for axis in axes:  # ONNX Runtime's `ReduceSum` rounds large integers
        total = total.op("CumSum", sheet.constant(axis), reverse=1).op("Slice", [0], [1], [axis])
    return total.to(x.dtype)


def _contract(sheet: Sheet, node: Node, a: Wire, b: Wire) -> Wire:
    letters = dict(zip(dict.fromkeys(sum(node.detail, ())), ascii_letters, strict=False))
    left, right, out = ("".join(map(letters.__getitem__, each)) for each in node.detail)
    return a.op("Einsum", b, equation=f"{left},{right}->{out}")


def _order(keys: Wire, length: int) -> Wire:
    inputs = [keys, keys.like([length])]
    return keys.sheet.node("TopK", inputs, [keys.dtype, np.int64], largest=0)[1]


def _rows(sheet: Sheet, node: Node, x: Wire) -> Wire | None:
    length, wide, name = node.shape[-1], widened(x), node.detail[0]
    if x.dtype == np.uint64:
        wide = (x + 2**63 if name.endswith("sort") else x).to(np.int64)
    if name == "cumsum":
        return wide.op("CumSum", sheet.constant(-1)).to(x.dtype)
    if name == "cumprod":  # each round doubles the run of factors
        for shift in (2**n for n in range((length - 1).bit_length())):
            wide *= wide.op("Pad", [shift, 0], 1, [-1]).op("Slice", [0], [length], [-1])
        return wide.to(x.dtype)
    if x.dtype.kind == "f":
        missing = x.op("IsNaN")  # a second stable sort puts these last
        order = _order(missing.pick(inf, wide), length)
        last = _order(missing.to(np.int32).op("GatherElements", order, axis=-1), length)
        order = order.op("GatherElements", last, axis=-1)
    else:
        order = _order(wide, length)
    return order if name == "argsort" else x.op("GatherElements", order, axis=-1)


def _check(sheet: Sheet, node: Node, x: Wire, failed: Wire, _: Wire) -> Wire:
    """ONNX has no assertion, but an index out of range is an error. It shows the node's name."""
    if node.detail[0] is Outgrown:
        return x
    result = x.op("Unsqueeze", [0]).op("Gather", failed.to(np.int64))
    sheet.nodes[-1].name += f": {node.detail[1].replace('{}', '?')}"
    return result


def _constant(sheet: Sheet, node: Node) -> Wire:
    array = np.frombuffer(node.detail, node.dtype).reshape(node.shape)
    return sheet.constant(array)


KINDS: dict[str, Callable[..., Any]] = {
    **{f.__name__[1:]: f for f in (_view, _update, _scatter, _map, _reduce, _contract, _rows)},
    **{"mix": _mix, "check": _check, "constant": _constant},
    "empty": lambda sheet, node: _filled(sheet, node.shape, node.dtype),
    "iota": lambda sheet, node: _steps(sheet, 0, node.size, 1),
    "reshape": lambda _, node, x: x.reshape(node.shape),
    "gather": lambda _, __, table, index: table.op("Gather", index),
    "barrier": lambda _, __, x: x,
    "result": lambda _, node, results: results[node.detail],
    "host": lambda sheet, node, *args: (
        node.detail[0].write(sheet, *args) if isinstance(node.detail[0], Form) else None
    ),
}
