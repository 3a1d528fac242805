"""Follows the elements of one input through a flat program. A constant's values are computed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from math import prod
from typing import Any, cast

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ...core.dispatch import apply
from ...core.opdef import OpDef
from ...core.program import Attrs, Instruction, Program
from ...core.value import Value
from ...ir.spec import Spec
from ...ir.steps import Access, Shape
from ...ir.windows import Window
from ...ops.network.resampling import entries
from .dependence import OTHER, ZERO, Dependence, Vertices, filled, is_active
from .flattening import interpret

MOST_TERMS = 2**26  # of a matrix product, that are followed one by one
COPYING = {
    *("cast", "negative", "positive", "relabel", "barrier", "stop_gradient", "surrogate"),
    *("to_device", "seed_derivative", "settle_derivative"),
}
_COMPUTED = {
    *("iota", "update", "reduce", "contract", "gather_rows", "scatter_rows", "cumsum_rows"),
    *("cumprod_rows", "argsort_rows", "sort_rows", "mix_pixels"),
}


class Array:
    """The `vertices` of its elements; or its `values`, if it is a constant."""

    def __init__(self, vertices: Vertices | None = None, values: np.ndarray | None = None) -> None:
        self.values: Any = values
        if vertices is not None:
            self.vertices = np.asarray(vertices)

    @cached_property
    def vertices(self) -> Vertices:
        return np.asarray(self.values != 0).astype(np.int32)

    @property
    def known(self) -> bool:
        return self.values is not None

    @property
    def active(self) -> bool:
        return not self.known and is_active(self.vertices)

    def moved(self, move: Callable[[np.ndarray], Any]) -> Array:
        if self.known:
            return Array(values=np.asarray(move(self.values)))
        return Array(move(self.vertices))

    def value(self, spec: Any) -> Value:
        spec = Spec(self.values.shape, spec.dtype, weak=spec.weak)
        return Value(np.ascontiguousarray(self.values), spec)


def constant(value: Value | None) -> Any:
    return value and Array(values=value.array())


def unknown(shape: Shape) -> Array:
    return Array(filled(shape, OTHER))


def _seen(x: np.ndarray, window: Window) -> np.ndarray:
    if 0 in window.shape:
        return np.zeros(window.shape, x.dtype)
    key: Any = (*(slice(n, None) for n in window.starts), ...)
    return as_strided(x[key], window.shape, window.apply(Access(None, 0, x.strides)).strides)  # type: ignore[arg-type]


class Follower(Dependence):
    """A method named after a primitive gives the vertices of its result, or `None` for any."""

    is_linear = True  # whether all that has happened to the input surely is

    def program(self, program: Program, inputs: Sequence[Any]) -> list[Any]:
        return interpret(program, inputs, partial(self.step, program), constant)

    def step(self, program: Program, each: Instruction, operands: Sequence[Any]) -> list[Any]:
        operator, attrs = cast(OpDef, each.operator), each.attrs
        if operator.name == "view":
            return [operands[0].moved(lambda x: _seen(x, Window.of(**attrs)))]
        if operator.name == "regroup":
            return [operands[0].moved(lambda x: x.reshape(attrs["shape"]))]
        if all(x is None or x.known for x in operands) and _is_harmless(operator):
            specs = program.specs_of(each.inputs)
            values = [x and x.value(spec) for x, spec in zip(operands, specs, strict=True)]
            return [*map(constant, apply(operator, values, attrs))]
        found = self._result(operator, attrs, operands)
        return [
            x and Array(np.broadcast_to(found, x.shape)) for x in program.specs_of(each.outputs)
        ]

    def _result(self, operator: OpDef, attrs: Attrs, operands: Sequence[Array]) -> Vertices:
        name, aligned = operator.name, operator.elementwise and attrs.get("axis", -1) == -1
        if name in COPYING:
            return operands[0].vertices
        rule = getattr(self, f"_{name}", None) if aligned or not operator.elementwise else None
        if rule and (found := rule(*operands, **attrs)) is not None:
            return found
        active = [x.vertices for x in operands if x and x.active]
        self.is_linear &= not active
        if not aligned:
            active = [self.reduced(x, range(x.ndim)).reshape(()) for x in active]
        return self.union(filled((), OTHER), *active)

    def _elementwise_add(self, x: Array, y: Array, **_: Any) -> Vertices:
        return self.union(x.vertices, y.vertices)

    def _elementwise_mul(self, x: Array, y: Array, **_: Any) -> Vertices:
        self.is_linear &= not (x.active and y.active)
        a, b = x.vertices, y.vertices
        return self.union(np.where(b, a, ZERO), np.where(a, b, ZERO))

    _elementwise_sub, _chain = _elementwise_add, _elementwise_mul

    def _elementwise_div(self, x: Array, y: Array, **_: Any) -> Vertices | None:
        return None if y.active else x.vertices

    def _where(self, condition: Array, x: Array, y: Array) -> Vertices | None:
        if condition.known:
            return np.where(condition.values, x.vertices, y.vertices)
        return None if condition.active else self.union(x.vertices, y.vertices)

    def _reduce(self, x: Array, combine: str, axes: Shape) -> Vertices:
        self.is_linear &= combine == "add" or not x.active
        total = self.reduced(x.vertices, axes)
        return total if combine == "add" else np.maximum(total, OTHER)

    def _update(self, base: Array, values: Array, add: bool, **settings: Any) -> Vertices:
        window, result = Window.of(**settings), base.vertices.copy()
        if window.repeats():
            places = _seen(np.arange(result.size).reshape(result.shape), window)
            return self.union(result, self.collected(result.shape, places, values.vertices))
        part = _seen(result, window)
        part[...] = self.union(part, values.vertices) if add else values.vertices
        return result

    def _gather_rows(self, table: Array, index: Array) -> Vertices | None:
        if index.known and len(table.vertices):
            return table.vertices[index.values.clip(0, len(table.vertices) - 1)]
        return None if index.active else self.reduced(table.vertices, [0])[0]

    def _scatter_rows(
        self, base: Array, index: Array, values: Array, add: bool, **_: Any
    ) -> Vertices | None:
        result, given = base.vertices.copy(), values.vertices
        if not index.known or not result.size:
            any_row = self.reduced(given, range(index.vertices.ndim)).reshape(result.shape[1:])
            return None if index.active else self.union(result, any_row)
        rows = index.values.astype(np.int64).clip(0, len(result) - 1)
        if add and rows.size > 1:
            width = result[0].size
            places = (rows.reshape(-1, 1) * width + np.arange(width)).reshape(given.shape)
            return self.union(result, self.collected(result.shape, places, given))
        result[rows] = self.union(result[rows], given) if add else given
        return result

    def _mix_pixels(self, x: Array, _: Array, axis: int, matrix: Any, back: bool) -> Vertices:
        rows, columns, _weights = entries(matrix, back)
        shape = (*x.vertices.shape[:axis], matrix[not back], *x.vertices.shape[axis + 1 :])
        places = np.arange(prod(shape)).reshape(shape).take(rows, axis)
        return self.collected(shape, places, x.vertices.take(columns, axis))

    def _cumsum_rows(self, x: Array) -> Vertices:
        if not x.active:
            return np.maximum.accumulate(x.vertices, -1)
        self.link(sums := self.new(x.vertices.shape), x.vertices)
        self.link(sums[..., 1:], sums[..., :-1])
        return sums

    def _solve(self, a: Array, b: Array, **_: Any) -> Vertices | None:
        return None if a.active else self.reduced(b.vertices, [b.vertices.ndim - 2])

    _triangular_solve = _solve

    def _contract(self, a: Array, b: Array, labels: tuple[Shape, Shape, Shape]) -> Vertices:
        self.is_linear &= not (a.active and b.active)
        left, right, out = labels
        sizes = dict(zip(left + right, a.vertices.shape + b.vertices.shape, strict=True))
        batch, rows, columns, inner = (
            [n for n in sizes if (n in left, n in right, n in out) == places]
            for places in ((1, 1, 1), (1, 0, 1), (0, 1, 1), (1, 1, 0))
        )

        def stack(x: Array, own: Shape, *groups: list[int]) -> Vertices:
            order = [own.index(n) for group in groups for n in group]
            return x.vertices.transpose(order).reshape([prod(sizes[n] for n in x) for x in groups])

        x, y = stack(a, left, batch, rows, inner), stack(b, right, batch, inner, columns)
        nonzero = np.sign(x, dtype="f4") @ np.sign(y, dtype="f4") > 0
        halves = self._through(x, y), self._through(y.swapaxes(1, 2), x.swapaxes(1, 2))
        result = self.union(nonzero.astype(np.int32), halves[0], halves[1].swapaxes(1, 2))
        order = [*batch, *rows, *columns]
        return result.reshape([sizes[n] for n in order]).transpose([*map(order.index, out)])

    def _through(self, x: Vertices, factor: Vertices) -> Vertices:
        """What a stack of products `x @ factor` has of `x`."""
        if not is_active(x):
            return filled((1, 1, 1), ZERO)
        shape = (*x.shape[:2], factor.shape[2])
        if factor.all() or np.count_nonzero(factor) * shape[1] > MOST_TERMS:
            return self.reduced(x, [2])
        batch, inner, columns = factor.nonzero()
        places = np.arange(prod(shape)).reshape(shape)[batch, :, columns]
        return self.collected(shape, places, x[batch, :, inner])


def _is_harmless(operator: OpDef) -> bool:
    """Whether running it on constants cannot fail, and involves no other process or device."""
    return operator.name != "to_device" if operator.elementwise else operator.name in _COMPUTED
