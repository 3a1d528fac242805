"""Runs small steps on symbols, which writes them out as code on single numbers."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ..ir.scalars import BOOL, INDEX, Code, Line, Repeat, Term
from ..ir.steps import (
    COUNTER,
    Access,
    Buffer,
    Check,
    Contract,
    Jump,
    Lapack,
    Loop,
    Routine,
    Shape,
    Step,
)
from .memory import Home
from .small_matrices import ROUTINES

Cell = tuple[Buffer, int]
DOUBLE = np.dtype(np.float64)


class Block(NamedTuple):
    """A loop of steps, from its first `Jump` to its last."""

    start: Jump
    steps: list[Step | Block]
    end: Jump

    def flat(self) -> Iterator[Step]:
        return flattened([self.start, *self.steps, self.end])


def flattened(items: Iterable[Step | Block]) -> Iterator[Step]:
    for item in items:
        yield from item.flat() if isinstance(item, Block) else [item]


def nested(steps: Iterable[Step]) -> list[Step | Block]:
    stack: list[list[Any]] = [[]]
    for step in steps:
        if not isinstance(step, Jump):
            stack[-1].append(step)
        elif step.back:
            start, *inner = stack.pop()
            stack[-1].append(Block(start, inner, step))
        else:
            stack.append([step])
    return stack[0]


def _offsets(access: Access, shape: Shape) -> list[int]:
    offsets = [access.offset]
    for length, stride in zip(shape, access.strides, strict=True):
        offsets = [start + n * stride for start in offsets for n in range(length)]
    return offsets


class _Pointer:
    def __init__(self, machine: Machine, buffer: Buffer, offset: int) -> None:
        self.machine, self.buffer, self.offset = machine, buffer, offset

    def __getitem__(self, offset: int) -> Term:
        return self.machine.read(self.buffer, self.offset + offset)

    def __setitem__(self, offset: int, value: Term) -> None:
        self.machine.write(self.buffer, self.offset + offset, value)


class _Item(dict[int, Term]):
    """An argument's memory in the call of a batch whose number is `index`. It keeps what is set."""

    def __init__(self, code: Code, access: Access, index: Term) -> None:
        self.code, self.access, self.index = code, access, index

    def place(self, offset: int) -> Term:
        code, (_, start, (stride,)) = self.code, self.access
        first = code("mul", self.index, code.literal(stride, INDEX))
        return code("add", first, code.literal(start + offset, INDEX))

    def __missing__(self, offset: int) -> Term:
        buffer, start, (stride,) = self.access
        if buffer.constant is not None and not stride:
            return self.code.literal(buffer.constant[start + offset], buffer.dtype)
        return self.code("read", self.place(offset), dtype=buffer.dtype, detail=buffer)


def one_of_batch(step: Lapack, index: Term) -> list[Line]:
    """The lines of the routine's call number `index`."""
    code = Code(None)
    items = [_Item(code, x, index) for x in step.operands]
    ROUTINES[step.name](code, *items)
    for item in items:
        for offset, value in item.items():
            buffer, always = item.access.buffer, code.literal(True, BOOL)
            args = item.place(offset), code("cast", value, dtype=buffer.dtype), always
            code.line("write", buffer.dtype, args, buffer)
    return code.lines


class Machine:
    """Buffers that are `in_memory` are read and written there. The others lie in `cells`.

    `home` gives the one buffer for all that share memory. Only those that are `shared` with other
    steps hold anything at the start, or need to at the end.
    """

    def __init__(
        self,
        code: Code,
        home: Home,
        in_memory: set[Buffer],
        shared: Container[Buffer],
        changing: set[Buffer],
    ) -> None:
        self.code, self.home, self.in_memory, self.shared, self.changing = (
            code,
            home,
            in_memory,
            shared,
            changing,
        )
        self.cells: dict[Cell, Term] = {}

    def _index(self, number: int) -> Term:
        return self.code.literal(number, INDEX)

    def read(self, buffer: Buffer, offset: int) -> Term:
        buffer = self.home(buffer)
        if buffer is COUNTER or buffer.constant is not None:
            return self.code.literal(
                offset if buffer.constant is None else buffer.constant[offset], buffer.dtype
            )
        if buffer in self.in_memory:
            return self._load(buffer, self._index(offset))
        if (buffer, offset) in self.cells:
            return self.cells[buffer, offset]
        if buffer not in self.shared:
            return self.code.literal(0, buffer.dtype)
        return self.code("read", self._index(offset), dtype=buffer.dtype, detail=buffer)

    def _load(self, buffer: Buffer, offset: Term) -> Term:
        if buffer in self.changing:
            return self.code.line("read", buffer.dtype, [offset], buffer)
        return self.code("read", offset, dtype=buffer.dtype, detail=buffer)

    def write(self, buffer: Buffer, offset: int, value: Term) -> None:
        buffer, value = self.home(buffer), self.code("cast", value, dtype=buffer.dtype)
        if buffer in self.in_memory:
            self._store(buffer, self._index(offset), value, self.code.literal(True, BOOL))
        else:
            self.cells[buffer, offset] = value

    def _store(self, buffer: Buffer, offset: Term, value: Term, valid: Term) -> None:
        self.code.line("write", buffer.dtype, (offset, value, valid), buffer)

    def finish(self) -> None:
        """Cells reach memory last, so a step may write state over what it has read."""
        self.code.check_dropped()
        for (buffer, offset), value in self.cells.items():
            if buffer in self.shared:
                self._store(buffer, self._index(offset), value, self.code.literal(True, BOOL))

    def run(self, items: Iterable[Step | Block]) -> None:
        for step in items:
            if isinstance(step, Block):
                self._repeat(step)
            elif isinstance(step, Loop):
                self._loop(step)
            elif isinstance(step, Contract):
                self._contract(step)
            elif isinstance(step, Check):
                self.code.check_dropped()
                self.code.check(step, *(self.read(*x[:2]) for x in step.reads))
            elif isinstance(step, Lapack):
                for n in range(step.sizes[0]):
                    pointers = (
                        _Pointer(self, x.buffer, x.offset + n * x.strides[0]) for x in step.operands
                    )
                    ROUTINES[step.name](self.code, *pointers)
            else:
                assert isinstance(step, Routine)
                (self._running if step.name.startswith("cum") else self._rows)(step)

    def _repeat(self, block: Block) -> None:
        written = dict.fromkeys(self.home(x.buffer) for step in block.flat() for x in step.writes)
        cells = [(x, n) for x in written if x not in self.in_memory for n in range(x.size)]
        carried = {cell: Term("carried", cell[0].dtype, [self.read(*cell)]) for cell in cells}
        self.cells.update(carried)
        going = self.read(*block.start.condition[:2])
        with self.code.block(Repeat([*carried.values()], going, [], block.start.length)):
            self.run(block.steps)
        for cell, term in carried.items():
            term.args += (self.cells[cell],)
        self.cells.update(carried)

    def _loop(self, step: Loop) -> None:
        code, totals = self.code, defaultdict[tuple[int, int], list[Term]](list)
        sources, targets = (
            [_offsets(x, step.shape) for x in each] for each in (step.reads, step.writes)
        )
        for element in range(prod(step.shape)):
            values: list[Term] = []
            for name, dtype, args, detail in step.body:
                if name == "load":
                    values.append(self.read(step.loads[detail].buffer, sources[detail][element]))
                elif name == "literal":
                    values.append(code.literal(detail, dtype))
                else:
                    values.append(
                        code(name, *[values[n] for n in args], dtype=dtype, detail=detail)
                    )
            for n, (access, line, combine) in enumerate(step.stores):
                if combine:
                    totals[n, targets[n][element]].append(values[line])
                else:
                    self.write(access.buffer, targets[n][element], values[line])
        for (n, offset), terms in totals.items():
            access, _, combine = step.stores[n]
            if combine == "add" and terms[0].dtype.kind == "f":
                terms = [code("cast", x, dtype=DOUBLE) for x in terms]
            self.write(access.buffer, offset, code.combined(str(combine), terms))

    def _contract(self, step: Contract) -> None:
        totals: dict[int, Term] = {}
        addend = step.addend or step.out
        for left, right, out, start in zip(
            *(_offsets(x, step.shape) for x in (step.left, step.right, step.out, addend)),
            strict=True,
        ):
            factors = self.read(step.left.buffer, left), self.read(step.right.buffer, right)
            if out not in totals and step.addend:
                totals[out] = self.read(addend.buffer, start)
            totals[out] = (
                self.code("fma", *factors, totals[out])
                if out in totals
                else self.code("mul", *factors)
            )
        for offset, total in totals.items():
            self.write(step.out.buffer, offset, total)

    def _running(self, step: Routine) -> None:
        (rows, length), (source,) = step.sizes, step.operands
        name, wide = "add" if step.name == "cumsum" else "mul", source.buffer.dtype.kind == "f"
        for row in range(rows):
            total = None
            for n in range(row * length, (row + 1) * length):
                x = self.read(source.buffer, source.offset + n)
                x = self.code("cast", x, dtype=DOUBLE) if wide else x
                total = x if total is None else self.code(name, total, x)
                self.write(step.out.buffer, step.out.offset + n, total)

    def _rows(self, step: Routine) -> None:
        """A gather or a scatter. Among cells, each row that might be meant is selected in turn."""
        code, (rows, count, width), gathers = self.code, step.sizes, step.name == "gather"
        table, index, values = (*step.operands, step.out) if gathers else (step.out, *step.operands)
        whole = self.home(table.buffer)
        for n in range(count):
            given = self.read(index.buffer, index.offset + n)
            row = code("minimum", code("maximum", given, self._index(0)), self._index(rows - 1))
            start, valid = code("mul", row, self._index(width)), code("equal", row, given)
            if count == 1 and {whole, self.home(values.buffer)} <= self.in_memory and width > 16:
                self._long_row(step, table, values, start, valid)
                continue
            for column in range(width):
                own = values.buffer, values.offset + n * width + column
                if whole in self.in_memory:
                    place = code("add", start, self._index(table.offset + column))
                    if gathers:
                        self.write(*own, self._load(whole, place))
                        continue
                    new = self.read(*own)
                    new = (
                        code("add", self._load(whole, place), new)
                        if step.name == "scatter_add"
                        else new
                    )
                    self._store(whole, place, new, valid)
                    continue
                found = None
                for candidate in range(rows) if row.known is None else [int(row.known)]:
                    cell = whole, table.offset + candidate * width + column
                    old, meant = (
                        self.read(*cell),
                        code("equal", row if gathers else given, self._index(candidate)),
                    )
                    if gathers:
                        found = old if found is None else code("select", meant, old, found)
                    else:
                        new = (
                            code("add", old, self.read(*own))
                            if step.name == "scatter_add"
                            else self.read(*own)
                        )
                        self.write(*cell, code("select", meant, new, old))
                if found:
                    self.write(*own, found)

    def _long_row(
        self, step: Routine, table: Access, row: Access, start: Term, valid: Term
    ) -> None:
        code, true = self.code, self.code.literal(True, BOOL)
        column, going = Term("carried", INDEX, [self._index(0)]), Term("carried", BOOL, [true])
        with code.block(Repeat([column, going], going, [], step.sizes[2])):
            own = self.home(row.buffer), code("add", column, self._index(row.offset))
            other = (
                self.home(table.buffer),
                code("add", code("add", column, start), self._index(table.offset)),
            )
            if step.name == "gather":
                self._store(*own, self._load(*other), true)
            else:
                new = self._load(*own)
                self._store(
                    *other,
                    code("add", self._load(*other), new) if step.name == "scatter_add" else new,
                    valid,
                )
            column.args += (code("add", column, self._index(1)),)
            going.args += (code("less", column.args[1], self._index(step.sizes[2])),)
