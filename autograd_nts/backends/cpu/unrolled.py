"""The kernel of small steps that were written out as code on single numbers.

Independent passes take the lanes of vectors, and are shared among threads. A number that is the
same in all lanes stays a vector of one.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np

from ...ir.scalars import Line, Repeat, Term, Unrolled, every_term
from ...ir.steps import Access, Scalar
from .calls import Call, Kernel, Workspace, shares
from .code import F64, I64, POINTER, Type, Value, Variable
from .driver import FUEL, INTERRUPTED, is_interrupted, poll_record
from .loader import load
from .machine import host
from .scalars import compute, register_type

WORK_PER_THREAD = 40_000
_COMPILED_IN = (0, 1, -1, 2, 0.5)  # other constants are parameters, so the kernel serves them all


def _varying(step: Unrolled) -> set[Term]:
    """The numbers that differ between lanes."""
    found, count = {step.index} if step.index else set(), 0
    while len(found) > count:
        count = len(found)
        for x in every_term(step.lines):
            if not found.isdisjoint(x.args) or (x.name == "read" and x.detail in step.private):
                found.add(x)
    return found


def _loops(lines: Iterable[Line]) -> Iterator[Repeat]:
    for line in lines:
        if isinstance(line, Repeat):
            yield line
            yield from _loops(line.lines)


class _Writer:
    """Writes the kernel, and lists what its parameters are to hold."""

    def __init__(self, step: Unrolled) -> None:
        self.step, self.kernel = step, (kernel := Kernel())
        self.varying, self.lanes = _varying(step), 1
        if step.index and not any(x.going in self.varying for x in _loops(step.lines)):
            widest = max((x.dtype.itemsize for x in self.varying if x.dtype.kind == "f"), default=8)
            self.lanes = min(host().vector_bytes // widest, 1 << (step.count - 1).bit_length())
        numbers = [*every_term(step.lines)]
        self.buffers = [*dict.fromkeys(x.detail for x in numbers if x.name in ("read", "write"))]
        literals = dict.fromkeys(x for each in numbers for x in each.args if x.name == "literal")
        self.constants = [
            x for x in literals if x.dtype.kind == "f" and x.detail not in _COMPILED_IN
        ]
        self.values: dict[Term, Value] = {}
        start, stop, self.poll = (kernel.number() for _ in range(3))
        self.witnesses = kernel.pointer()
        self.pointers = {buffer: kernel.pointer() for buffer in self.buffers}
        for x in self.constants:
            self.values[x] = kernel.number().view(F64).to(Type.of(x.dtype)).splat(1)
        self.fuel = Variable(kernel.integer(FUEL))
        if step.index is None:
            self._lines(step.lines)
            return
        with kernel.loop(start, stop, self.lanes) as first:  # spare lanes repeat the last pass
            self.values[step.index] = (kernel.lane_numbers(I64, self.lanes) + first).min(stop - 1)
            self._lines(step.lines)
            self._spend(step.work)

    def _value(self, x: Term, lanes: int) -> Value:
        if x not in self.values:
            return self.kernel.literal(register_type(x.dtype).times(lanes), x.detail)
        value = self.values[x]
        return value if value.type.lanes == lanes else value.shuffle(value, [0] * lanes)

    def _lanes(self, x: Term) -> int:
        return self.lanes if x in self.varying else 1

    def _lines(self, lines: Iterable[Line]) -> None:
        for x in lines:
            if isinstance(x, Repeat):
                self._repeat(x)
            elif x.name == "read":
                self.values[x] = self._read(x).to(register_type(x.dtype))
            elif x.name == "write":
                self._write(x)
            elif x.name == "check":
                self._check(x)
            else:
                args = [self._value(each, self._lanes(x)) for each in x.args]
                fused = x.name == "fma"
                self.values[x] = (
                    args[0].intrinsic("fmuladd", *args[1:])
                    if fused
                    else compute(Scalar(x.name, x.dtype, (), x.detail), args)
                )

    def _place(self, x: Term) -> tuple[Value, int]:
        """Where a line reads or writes, and how many elements. Private buffers have all lanes'."""
        pointer, offset, element = self.pointers[x.detail], x.args[0], Type.of(x.dtype)
        lanes = self.lanes if x.detail in self.step.private else 1
        if self._lanes(offset) == 1:
            return pointer.at(self._value(offset, 1).lane(0) * lanes, element), lanes
        offsets = self._value(offset, self.lanes) * lanes
        return pointer.at(
            offsets + self.kernel.lane_numbers(I64, lanes) if lanes > 1 else offsets, element
        ), self.lanes

    def _read(self, x: Term) -> Value:
        place, lanes = self._place(x)
        return place.load(Type.of(x.dtype).times(lanes))

    def _write(self, x: Term) -> None:
        (place, lanes), (_, value, valid) = self._place(x), x.args
        stored = self._value(value, lanes).to(Type.of(x.dtype))
        if valid.known:
            place.store(stored)
        elif self._lanes(valid) > 1:
            place.store(stored, self._value(valid, lanes))
        else:
            with self.kernel.when(self._value(valid, 1).lane(0), likely=True):
                place.store(stored)

    def _check(self, x: Term) -> None:
        number, lanes = self.step.checks.index(x.detail), self._lanes(x)
        failed, witness = (self._value(each, lanes) for each in x.args)
        with self.kernel.when(failed.any(), likely=False):
            for lane in reversed(range(lanes)):
                with self.kernel.when(failed.lane(lane)):
                    self.witnesses.at(number, I64).store(
                        witness.lane(lane).to(Type.of(x.args[1].dtype))
                    )
            self.kernel.leave(number + 1)

    def _repeat(self, loop: Repeat) -> None:
        carried = {x: Variable(self._value(x.args[0], self._lanes(x))) for x in loop.carried}
        with self.kernel.repeat(lambda: carried[loop.going].get().lane(0)):
            self.values.update({x: variable.get() for x, variable in carried.items()})
            self._lines(loop.lines)
            for x, variable in carried.items():
                variable.set(self._value(x.args[1], self._lanes(x)))
            ends = loop.going.args[1].known is not None
            if not ends and (loop.length is None or self.step.work > FUEL):
                self._spend(len(loop.lines))
        self.values.update({x: variable.get() for x, variable in carried.items()})

    def _spend(self, work: int) -> None:
        """Now and then, look whether Ctrl-C was pressed."""
        self.fuel.set(self.fuel.get() - (work + 1))
        with self.kernel.when(self.fuel.get() < 0, likely=False):
            self.fuel.set(self.kernel.integer(FUEL))
            with self.kernel.when(is_interrupted(self.poll.view(POINTER))):
                self.kernel.leave(INTERRUPTED)


def calls(step: Unrolled, workspace: Workspace) -> list[Call]:
    """A failed check leaves its witness at its own place in `workspace.witnesses`."""
    writer = _Writer(step)
    threads = min(workspace.threads, step.count * step.work // (WORK_PER_THREAD * writer.lanes))
    witnesses = workspace.witnesses[step] = workspace.scratch(np.dtype(np.int64), len(step.checks))
    constants = np.array([x.detail for x in writer.constants], float).view(np.int64).tolist()
    poll = poll_record() if step.loops else 0
    tasks = []
    for start, length in shares(step.count, threads, writer.lanes):
        places = (
            workspace.scratch(x.dtype, x.size * writer.lanes)
            if x in step.private
            else Access(x, 0, ())
            for x in writer.buffers
        )
        pointers = [n for x in (witnesses, *places) for n in workspace.pointer(x)]
        tasks.append([start, start + length, poll, *pointers, *constants])
    return [Call(load(writer.kernel.source()), tasks)]
