"""Fused elementwise loops and reductions.

A kernel is vectorised along the last axis and walks the others like an odometer. Only the body and
the kind of each operand's last stride are compiled in: sizes, strides and rank are parameters.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, reduce
from math import prod
from operator import or_
from typing import Any, NamedTuple

import numpy as np

from ...ir.steps import COUNTER, SIMPLE, Access, Loop, Scalar, identity, merge_axes, total_loop
from .calls import Call, Kernel, Workspace, element_bytes, shares
from .code import BOOL, F64, I64, Type, Value, Variable
from .loader import load
from .machine import host
from .maths import FUNCTIONS
from .scalars import INSTRUCTIONS, compute, compute_widely, is_tiny, register_type

MOST_AXES = 64
ROWS_AT_A_TIME = 16
MANY_ROWS, LONG_ROW, FEW_LINES = 256, 2048, 8
NARROW = 4  # if such a row is gathered anyway, vectors may as well run down the columns
WORK_PER_THREAD = 40_000  # in simple instructions on single elements; less is not worth a hand-over
_COSTS = {
    **{f.__name__: 32 for f in FUNCTIONS},
    "exp": 16,
    "log": 24,
    "log1p": 32,
    "tanh": 24,
    "sech2": 24,
    "erf": 40,
    "div": 4,
    "sqrt": 4,
}


Adder = Callable[[int, Value, Value | None], None]  # takes a store's number, a value and its mask


class Operand(NamedTuple):
    dtype: np.dtype | None  # None for a counter
    stride: int | None  # along the last axis: from −1 to `NARROW`, or None for any other


class Form(NamedTuple):
    """All that is compiled into a loop's kernel."""

    operands: tuple[Operand, ...]  # loads, then stores
    body: tuple[Scalar, ...]
    stores: tuple[tuple[int, str], ...]
    across: bool  # whether the last axis is reduced
    lanes: int | None  # if the rows are too short for a whole vector
    long: bool  # whether a long row is reduced, with little else to do
    decaying: tuple[int, ...]  # the loads that may hold subnormal numbers


def _reversed(x: Any) -> Any:
    return None if x is None else x.shuffle(x, range(x.type.lanes)[::-1])


class _Writer:
    """Writes the kernel of a form."""

    def __init__(self, form: Form) -> None:
        self.form, self.kernel = form, (kernel := Kernel())
        floats = [max(4, line.dtype.itemsize) for line in form.body if line.dtype.kind == "f"]
        self.lanes = host().vector_bytes // min(floats, default=4)
        # Long chains of instructions, or the additions to one total, overlap in the processor.
        costly = any(_COSTS.get(line.name, 0) >= _COSTS["exp"] for line in form.body)
        self.lanes *= 2 if costly else 4 if form.long else 1
        self.lanes = min(self.lanes, form.lanes or self.lanes)
        self.width, results, self.rows, self.rank = (kernel.number() for _ in range(4))
        self.pointers = [Variable(kernel.pointer()) for _ in form.operands]
        self.strides = [kernel.number() for _ in form.operands]
        self.first_store = len(form.operands) - len(form.stores)
        self.reductions = [i for i, (_, combine) in enumerate(form.stores) if combine]
        if self.reductions and not form.across:
            self.totals = {i: kernel.pointer() for i in self.reductions}
            self.height, self.downs = kernel.number(), [kernel.number() for _ in form.operands]
        self.axes, self.counters = kernel.rest(), kernel.stack(I64, MOST_AXES + 1)
        self.length, self.left = self.axes[0], Variable(self.axes[0])
        self.moves = [self.axes[1 + i] for i in range(len(form.operands))]
        with kernel.loop(0, self.rank + 1) as axis:
            self.counters[axis] = 0
        with kernel.loop(0, results):
            if not self.reductions:
                self._row(lambda *_: None)
            elif form.across:
                self._reduce_across()
            else:
                self._reduce_down()

    def _type(self, store: int) -> Type:
        return register_type(self.form.body[self.form.stores[store][0]].dtype)

    def _start(self, store: int, type: Type) -> Value:
        line, combine = self.form.stores[store]
        number = identity(combine, self.form.body[line].dtype)
        return self.kernel.literal(type.times(self.lanes), number)

    def _accumulator(self, store: int) -> tuple[Value, Callable[[Value, Value], Value]]:
        type, combine = self._type(store), self.form.stores[store][1]
        # Sums of any length stay accurate in float64.
        type = F64 if type.kind == "f" and combine == "add" else type
        return self._start(store, type), lambda a, b: INSTRUCTIONS[combine](a, b.to(type))

    def _reduce_across(self) -> None:
        accumulators = {i: self._accumulator(i) for i in self.reductions}
        totals = {i: Variable(start) for i, (start, _) in accumulators.items()}
        targets = {i: self.pointers[self.first_store + i].get() for i in totals}

        def add(store: int, value: Value, mask: Value | None) -> None:
            total = totals[store].get()
            combined = accumulators[store][1](total, value)
            totals[store].set(combined if mask is None else mask.select(combined, total))

        with self.kernel.loop(0, self.rows):
            self._row(add)
        for store, target in targets.items():
            total = totals[store].get()
            while (half := total.type.lanes // 2) > 0:
                low, high = (total.shuffle(total, range(n, n + half)) for n in (0, half))
                total = accumulators[store][1](low, high)
            target.store(self._stored(self.first_store + store, total).lane(0))

    def _reduce_down(self) -> None:
        """A few rows at a time are combined in registers, and then with the columns' totals."""
        kernel, accumulators = self.kernel, {i: self._accumulator(i) for i in self.reductions}
        targets = {i: self.pointers[self.first_store + i].get() for i in self.reductions}
        starts = {i: self._start(i, self._type(i)) for i in self.reductions}
        parts = {i: Variable(start) for i, start in starts.items()}

        def place(store: int, column: Value) -> Value:
            return self.totals[store].at(column, F64)

        def add(store: int, value: Value, _: Value | None) -> None:
            parts[store].set(INSTRUCTIONS[self.form.stores[store][1]](parts[store].get(), value))

        with kernel.loop(0, self.width, self.lanes) as column:
            for store, (start, _) in accumulators.items():
                place(store, column).store(start)
        with kernel.loop(0, self.rows):
            pointers = [pointer.get() for pointer in self.pointers]
            with kernel.loop(0, self.height, ROWS_AT_A_TIME) as top:
                for column, mask in self._vectors():
                    with kernel.loop(top, (top + ROWS_AT_A_TIME).min(self.height)) as row:
                        moved = [x.at(row * n) for x, n in zip(pointers, self.downs, strict=True)]
                        self._body(moved, {}, column, mask, add)
                    for store, (start, combine) in accumulators.items():
                        total = place(store, column)
                        total.store(combine(total.load(start.type), parts[store].get()))
                        parts[store].set(starts[store])
            self._advance()
        for column, mask in self._vectors():
            for store, (start, _) in accumulators.items():
                total = place(store, column).load(start.type)
                self._store(self.first_store + store, targets[store], total, column, mask)

    def _vectors(self) -> Iterator[tuple[Value, Value | None]]:
        """Writes its caller's block for whole vectors, and for what is left of a row."""
        whole = self.width & -self.lanes
        with self.kernel.loop(0, whole, self.lanes) as column:
            yield column, None
        with self.kernel.when(whole < self.width):
            self.kernel.lanes = self.width - whole
            yield whole, self.kernel.first_lanes(self.kernel.lanes, self.lanes)
            self.kernel.lanes = None

    def _row(self, add: Adder) -> None:
        pointers = [pointer.get() for pointer in self.pointers]
        fixed = {
            i: self._load(i, pointers[i], self.kernel.integer(0), None)
            for i, operand in enumerate(self.form.operands[: self.first_store])
            if operand.stride == 0
        }
        for column, mask in self._vectors():
            self._body(pointers, fixed, column, mask, add)
        self._advance()

    def _body(
        self,
        pointers: Sequence[Value],
        loaded: Mapping[int, Value],
        column: Value,
        mask: Value | None,
        add: Adder,
    ) -> None:
        operands = [
            loaded[i] if i in loaded else self._load(i, pointers[i], column, mask)
            for i in range(self.first_store)
        ]

        def finish(way: Callable[[Scalar, list[Value]], Value]) -> None:
            lines: list[Value] = []
            for line in self.form.body:
                if line.name == "literal":
                    type = register_type(line.dtype).times(self.lanes)
                    lines.append(self.kernel.literal(type, line.detail))
                elif line.name == "load":
                    lines.append(operands[line.detail])
                else:
                    lines.append(way(line, [lines[arg] for arg in line.args]))
            for store, (number, combine) in enumerate(self.form.stores):
                if combine:
                    add(store, lines[number], mask)
                else:
                    operand = self.first_store + store
                    self._store(operand, pointers[operand], lines[number], column, mask)

        if not self.form.decaying:
            return finish(compute)
        tiny = reduce(or_, [is_tiny(operands[i]) for i in self.form.decaying]).any()
        for condition, way in ((~tiny, compute), (tiny, compute_widely)):
            with self.kernel.when(condition):
                finish(way)

    def _advance(self) -> None:
        """Each axis, fastest first, lists its length and how far its tick moves each pointer."""
        kernel, entries = self.kernel, 1 + len(self.pointers)
        self.left.set(self.left.get() - 1)
        with kernel.when(self.left.get() == 0):  # the fastest is counted in a register
            self.left.set(self.length)
            axis = Variable(kernel.integer(1))
            with kernel.repeat(
                lambda: self.counters[axis.get()] + 1 == self.axes[axis.get() * entries]
            ):
                self.counters[axis.get()] = 0
                axis.set(axis.get() + 1)
            self.counters[axis.get()] += 1
            carries = self.axes.at(axis.get() * entries + 1, I64)
            for i, pointer in enumerate(self.pointers):
                pointer.set(pointer.get().at(carries[i] - self.moves[i]))
        for pointer, move in zip(self.pointers, self.moves, strict=True):
            pointer.set(pointer.get().at(move))

    def _offsets(self, operand: int, column: Value, clamp: bool) -> Value:
        columns = self.kernel.lane_numbers(I64, self.lanes) + column
        return (columns.min(self.width - 1) if clamp else columns) * self.strides[operand]

    def _spaced(self, mask: Value | None, stride: int) -> Value:
        """The mask for one in each `stride` elements, of as many vectors."""
        none, every = (self.kernel.literal(BOOL.times(self.lanes), n) for n in (0, 1))
        picks = [self.lanes if n % stride else n // stride for n in range(stride * self.lanes)]
        return (every if mask is None else mask).shuffle(none, picks)

    def _load(self, operand: int, pointer: Value, column: Value, mask: Value | None) -> Value:
        dtype, stride = self.form.operands[operand]
        if dtype is None:
            return self._offsets(operand, column, False) + pointer.view(I64)
        type = Type.of(dtype)
        if stride == 0:
            value = pointer.load(type).splat(self.lanes)
        elif stride == 1:
            value = pointer.at(column, type).load(type.times(self.lanes), mask)
        elif stride == -1:
            last = pointer.at(1 - self.lanes - column, type)
            value = _reversed(last.load(type.times(self.lanes), _reversed(mask)))
        elif stride:
            first, spaced = pointer.at(column * stride, type), self._spaced(mask, stride)
            whole = first.load(type.times(stride * self.lanes), spaced)
            value = whole.shuffle(whole, range(0, stride * self.lanes, stride))
        else:
            offsets = self._offsets(operand, column, mask is not None)
            value = pointer.at(offsets, type).load(type.times(self.lanes))
        return value.to(register_type(dtype))

    def _stored(self, operand: int, value: Value) -> Value:
        dtype = self.form.operands[operand].dtype
        assert dtype is not None
        return value.to(Type.of(dtype))

    def _store(
        self, operand: int, pointer: Value, value: Value, column: Value, mask: Value | None
    ) -> None:
        value = self._stored(operand, value)
        stride = self.form.operands[operand].stride
        offsets = column * stride if stride else self._offsets(operand, column, False)
        if stride and stride > 1:
            value = value.shuffle(value, [n // stride for n in range(stride * self.lanes)])
            mask = self._spaced(mask, stride)
        elif stride == -1:
            value, mask, offsets = _reversed(value), _reversed(mask), offsets + (1 - self.lanes)
        pointer.at(offsets, value.type).store(value, mask)


@cache
def _kernel(form: Form) -> int:
    return load(_Writer(form).kernel.source())


def _decaying(loop: Loop) -> tuple[int, ...]:
    """What a loop reads if it looks like an optimiser's: the caller's arrays, scaled and added to.

    Such moments decay into subnormal numbers, and stay there.
    """
    given = (x.buffer for x in (*loop.reads, *loop.writes) if x.strides[-1] == 1)
    names = {line.name for line in loop.body if line.dtype == np.float32}
    updates = {"mul", "add"} <= names <= {*SIMPLE, "load", "literal", "div", "sqrt"}
    if not (host().stalls_on_subnormals and updates and sum(not x.is_temporary for x in given) > 1):
        return ()
    loads = enumerate(loop.loads)
    return tuple(i for i, x in loads if x.buffer.dtype == np.float32 and x.strides[-1] == 1)


def _task(loop: Loop, workspace: Workspace) -> tuple[Form, list[int]]:
    """The form and the parameters that run a loop whose axes are merged."""
    accesses = [*loop.reads, *loop.writes]
    *outer, last = range(len(loop.shape))
    outer.sort(key=lambda axis: axis in loop.reduced)
    width, across = loop.shape[last], last in loop.reduced
    downwards = not across and any(store.combine for store in loop.stores)
    down = outer.pop() if downwards and loop.reduced else None
    rows = prod(loop.shape[axis] for axis in outer if axis in loop.reduced)
    parameters = [width, prod(loop.shape[axis] for axis in outer) // rows, rows, len(outer)]
    for access in accesses:
        parameters += workspace.pointer(access)
    parameters += [access.strides[last] for access in accesses]
    if downwards:
        for _ in (store for store in loop.stores if store.combine):
            totals = workspace.scratch(np.dtype(np.float64), width + 32)  # up to a whole vector
            parameters += workspace.pointer(totals)
        parameters.append(1 if down is None else loop.shape[down])
        parameters += [
            0 if down is None else x.strides[down] * element_bytes(x.buffer) for x in accesses
        ]
    rewinds = [0] * len(accesses)
    for axis in reversed(outer):
        parameters.append(loop.shape[axis])
        for i, access in enumerate(accesses):
            stride = access.strides[axis] * element_bytes(access.buffer)
            parameters.append(stride - rewinds[i])
            rewinds[i] += stride * (loop.shape[axis] - 1)
    parameters += [0] * (1 + len(accesses))  # an axis that never ends stops the last carry

    def operand(access: Access, written: bool) -> Operand:
        stride = 1 if written and width == 1 else access.strides[last]
        dtype = None if access.buffer is COUNTER else access.buffer.dtype
        return Operand(dtype, stride if -1 <= stride <= NARROW else None)

    operands = tuple(operand(access, i >= len(loop.loads)) for i, access in enumerate(accesses))
    stores = tuple((store.line, store.combine or "") for store in loop.stores)
    # A masked store that overlaps the next row would make the load of that row wait.
    short = width in (2, 4, 8) and prod(loop.shape[:-1]) >= MANY_ROWS
    long = across and width >= LONG_ROW and len(loop.body) < FEW_LINES
    lanes = width if short else None
    return Form(operands, loop.body, stores, across, lanes, long, _decaying(loop)), parameters


def _with_accesses(loop: Loop, accesses: Sequence[Access], **changes: Any) -> Loop:
    loads, writes = accesses[: len(loop.loads)], accesses[len(loop.loads) :]
    stores = tuple(each._replace(access=to) for each, to in zip(loop.stores, writes, strict=True))
    return replace(loop, loads=tuple(loads), stores=stores, **changes)


def _merged(loop: Loop) -> Loop:
    accesses = [*loop.reads, *loop.writes]
    shape, strides = merge_axes(loop.shape, [access.strides for access in accesses])
    if not shape:
        shape, strides = (1,), [(0,)] * len(accesses)
    strided = any(each[-1] not in (0, 1) for each in strides)
    if strided and len(shape) > 1 and shape[-1] <= NARROW < shape[-2] // 2:
        shape, *strides = ((*each[:-2], each[-1], each[-2]) for each in (shape, *strides))
    accesses = [each._replace(strides=to) for each, to in zip(accesses, strides, strict=True)]
    totals = [
        to for to, each in zip(strides[len(loop.loads) :], loop.stores, strict=True) if each.combine
    ]
    reduced = tuple(axis for axis, stride in enumerate(totals[0]) if not stride) if totals else ()
    return _with_accesses(loop, accesses, shape=shape, reduced=reduced)


def calls(loop: Loop, workspace: Workspace) -> list[Call]:
    """Cut the loop's slowest long axis among the threads."""
    loop = _merged(loop)
    shape, accesses = loop.shape, [*loop.reads, *loop.writes]
    cost = len(accesses) + sum(
        _COSTS.get(line.name, 1 if line.name in INSTRUCTIONS or not line.args else 60)
        for line in loop.body
        if line.name != "cast"
    )
    threads = min(workspace.threads, prod(shape) * cost // WORK_PER_THREAD)
    even = (  # but not the axis of the threads' own partial totals
        a
        for a, length in enumerate(shape)
        if length >= 8 * threads
        or (length % threads == 0 and (a not in loop.reduced or length > threads))
    )
    axis = next(even, shape.index(max(shape))) if threads > 1 else 0
    pieces = shares(shape[axis], threads, 16 if axis == len(shape) - 1 else 1)
    steps = [access.strides[axis] for access in accesses]  # per index along the axis
    apart = [0] * len(accesses)  # per task
    finish: list[Loop] = []
    if len(pieces) > 1 and axis in loop.reduced:
        kept = tuple(1 if a in loop.reduced else length for a, length in enumerate(shape))
        for i, store in enumerate(loop.stores, len(loop.loads)):
            if store.combine:
                out, apart[i] = store.access, prod(kept)
                dtype = np.dtype(np.float32) if out.buffer.dtype == np.float16 else out.buffer.dtype
                memory = workspace.scratch(dtype, len(pieces) * apart[i])
                accesses[i] = memory._replace(strides=out.strides)
                parts = accesses[i]._replace(strides=(apart[i], *out.strides))
                finish.append(total_loop(parts, (len(pieces), *kept), out, store.combine))
    tasks = []
    for number, (start, length) in enumerate(pieces):
        moved = [
            access._replace(offset=access.offset + start * step + number * gap)
            for access, step, gap in zip(accesses, steps, apart, strict=True)
        ]
        piece = _with_accesses(loop, moved, shape=(*shape[:axis], length, *shape[axis + 1 :]))
        tasks.append(_task(piece, workspace))
    first = Call(_kernel(tasks[0][0]), [parameters for _, parameters in tasks])
    return [first, *(call for each in finish for call in calls(each, workspace))]
