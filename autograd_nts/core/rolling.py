"""Finds the Python loops that a trace has written out, and makes each a `scan` again.

A long program then costs little to compile, and its passes run as a loop's do. Passes that differ
from the rest, as the first and the last often do, stay as they are.
"""

from __future__ import annotations

from bisect import bisect
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import chain, takewhile
from operator import eq
from typing import Any, NamedTuple

import numpy as np

from ..ir.spec import Spec
from .boundaries import Bounded
from .opdef import DECLARED
from .program import NO_ATTRS, Attrs, Instruction, Program, Variable

LEAST_INSTRUCTIONS, LEAST_PASSES = 1500, 24
SMALL, VERY_LONG = 512, 8000  # elements of a result, on average; instructions
MOST_PERIODS = 40  # that are tried at one place
FARTHEST = 4  # passes back, that a pass may read
MOST_COPIED = 2**12  # elements of an operand that each pass has its own of, for these are stacked
INDEX = Spec((), np.dtype(np.int64), weak=True)
Slot = tuple[int, int]  # an instruction's place in a pass, and the number of its result


class _Item(NamedTuple):
    """An instruction whose integer settings have become operands."""

    instruction: Instruction
    numbers: tuple[int, ...] = ()


def _general(instruction: Instruction, known: dict[Any, Any]) -> _Item:
    operator, attrs = instruction[:2]
    if not (lift := operator and operator.order < 2 and operator.forward.lifts_indices):
        return _Item(instruction)
    if (key := (lift, attrs.key)) not in known:
        known[key] = (found := lift(attrs)) and (Attrs(found[0]), found[1])
    settings, numbers = known[key] or (attrs, ())
    return _Item(Instruction(operator, settings, *instruction[2:]), numbers)


@dataclass(eq=False)
class _Run:
    """The instructions from `start` on repeat every `period`, for `passes`."""

    start: int
    period: int
    passes: int
    lasts: dict[tuple[Slot, int], int] = field(default_factory=dict)  # carries, by slot and lag
    stacks: dict[Slot, int] = field(default_factory=dict)  # each with its variable outside

    @property
    def stop(self) -> int:
        return self.start + self.period * self.passes


class _Roller:
    def __init__(self, program: Program) -> None:
        self.program, self.specs = program, list(program.specs)
        self.literals = {x.outputs[0]: x for x in program.instructions if x.operator is None}
        self.originals = [x for x in program.instructions if x.operator]
        known: dict[Any, Any] = {}
        self.items = [_general(x, known) for x in self.originals]
        self.makers = {
            x: (n, k) for n, each in enumerate(self.originals) for k, x in enumerate(each.outputs)
        }
        self.makers.pop(None, None)
        self.run_at: dict[int, _Run] = {}  # by the place of each instruction in one
        self.arrays: dict[int, np.ndarray] = {}  # new inputs
        self.stacked: dict[int, tuple[int, dict[int, int]]] = {}  # an array, and its rows' numbers

    def new(self, spec: Spec) -> int:
        self.specs.append(spec)
        return len(self.specs) - 1

    def find_runs(self) -> list[_Run]:
        kinds: dict[Any, int] = {}
        spec = dict[Variable, Spec](enumerate(self.specs)).get
        forms = (
            (x.operator, x.attrs.key, x.source, len(x.inputs), *map(spec, x.inputs + x.outputs))
            for x, _ in self.items
        )
        signs = [kinds.setdefault(form, len(kinds)) for form in forms]
        places = defaultdict(list)
        for n, sign in enumerate(signs):
            places[sign].append(n)
        runs, start = [], 0
        while start < len(signs):
            later = places[signs[start]]
            first = bisect(later, start)
            periods = (
                [n - start for n in later[first : first + MOST_PERIODS]]
                if len(later) - first >= LEAST_PASSES
                else []
            )
            found = (_Run(start, n, _repeats(signs, start, n)) for n in periods)
            best = max(
                (x for x in found if x.passes >= LEAST_PASSES),
                key=lambda x: x.stop - x.period,
                default=None,
            )
            if best is None:
                start += 1
                continue
            start = best.stop
            if self._gains(best) and (run := self._regular_part(best)):
                runs.append(run)
                self.run_at.update(dict.fromkeys(range(run.start, run.stop), run))
        return runs

    def _gains(self, run: _Run) -> bool:
        """Passes on large arrays run faster written out, in strips, if that compiles in time."""
        results = (x.outputs for x in self.originals[run.start : run.start + run.period])
        size = sum(self.specs[x].size for x in chain.from_iterable(results) if x is not None)
        return size < SMALL * run.period or len(self.originals) > VERY_LONG

    def source(self, x: Variable, run: _Run, number: int) -> tuple[Any, ...]:
        """Where the pass `number` of a run gets an operand, in words that all passes may share."""
        if x is None or x in self.literals:
            return ("literal", x is None)
        place, result = self.makers.get(x, (-1, 0))
        if place >= run.start and (lag := number - (place - run.start) // run.period) <= FARTHEST:
            return "pass", ((place - run.start) % run.period, result), lag
        if earlier := self.run_at.get(place):
            return "stack", earlier, ((place - earlier.start) % earlier.period, result)
        return "outer", None if place < run.start and self.specs[x].size <= MOST_COPIED else x

    def operands(self, run: _Run, place: int, n: int) -> list[Variable]:
        return [x.inputs[n] for x in self.originals[run.start + place : run.stop : run.period]]

    def _alike(self, operands: list[Variable], run: _Run, usual: tuple[Any, ...]) -> list[bool]:
        """Which passes get their operand from the `usual` source."""
        if usual[0] != "pass":
            return [self.source(x, run, t) == usual for t, x in enumerate(operands)]
        _, (place, result), lag = usual
        made = [
            x.outputs[result] for x in self.originals[run.start + place : run.stop : run.period]
        ]
        return [False] * lag + [*map(eq, operands[lag:], made)]

    def _regular_part(self, run: _Run) -> _Run | None:
        """The passes around the middle one that get their operands as it does."""
        middle, regular = run.passes // 2, [True] * run.passes
        for place in range(run.period):
            for n in range(len(self.originals[run.start + place].inputs)):
                operands = self.operands(run, place, n)
                if operands[middle] != operands[middle - 1]:
                    fits = self._alike(operands, run, self.source(operands[middle], run, middle))
                elif operands[middle] in self.literals:
                    fits = [x in self.literals for x in operands]
                else:
                    early = self.makers.get(operands[middle], (-1,))[0] - run.start
                    fits = [
                        x == operands[middle] and t * run.period > early
                        for t, x in enumerate(operands)
                    ]
                regular = [*map(bool.__and__, regular, fits)]
        before, after = (
            len([*takewhile(bool, x)]) for x in (regular[:middle][::-1], regular[middle:])
        )
        if before + after < LEAST_PASSES or not after:
            return None
        return _Run(run.start + (middle - before) * run.period, run.period, before + after)

    def output(self, run: _Run, slot: Slot, number: int) -> int:
        """The variable that a pass made. The passes before the run have negative numbers."""
        return self.originals[run.start + number * run.period + slot[0]].outputs[slot[1]]  # type: ignore[return-value]

    def stack(self, run: _Run, slot: Slot) -> int:
        if slot not in run.stacks:
            spec = self.specs[self.output(run, slot, 0)]
            run.stacks[slot] = self.new(Spec((run.passes, *spec.shape), spec.dtype))
        return run.stacks[slot]

    def last(self, run: _Run, slot: Slot, lag: int) -> int:
        """The variable for what the pass `lag` before the end made. A carry holds it."""
        for n in range(1, lag + 1):
            run.lasts.setdefault((slot, n), self.output(run, slot, run.passes - n))
        return run.lasts[slot, lag]

    def fetch(self, x: Variable, out: list[Any], fetched: set[Variable]) -> None:
        """See that an instruction outside its run can read `x`."""
        place, result = self.makers.get(x, (-1, 0))
        if (run := self.run_at.get(place)) is None or x in fetched:
            return
        fetched.add(x)
        number, slot = (place - run.start) // run.period, ((place - run.start) % run.period, result)
        if run.passes - number <= FARTHEST:
            self.last(run, slot, run.passes - number)
        else:
            self.arrays[row := self.new(INDEX)] = np.array(number)
            out.append(
                Instruction(DECLARED["gather_rows"], NO_ATTRS, (self.stack(run, slot), row), (x,))
            )


def _repeats(signs: list[int], start: int, period: int) -> int:
    first, count = signs[start : start + period], 1
    if (far := start + period * (LEAST_PASSES - 1)) >= len(signs) or signs[far] != first[0]:
        return 1
    while signs[start + count * period : start + (count + 1) * period] == first:
        count += 1
    return count


class _Body:
    """A run's first pass, as the body of a `scan`."""

    def __init__(self, roller: _Roller, run: _Run) -> None:
        self.roller, self.run = roller, run
        self.sliced: dict[int, int] = {}  # the array for each variable of the body
        self.shared: dict[Variable, None] = {}
        self.carries: dict[tuple[Slot, int], int] = {}
        self.instructions: list[Instruction] = []
        self.before: list[Instruction] = []  # the loop
        self.rows: dict[Any, int] = {}
        for place in range(run.period):
            instruction, numbers = roller.items[run.start + place]
            operator, _, inputs, outputs, *_ = instruction
            assert operator is not None
            inputs = tuple(self._operand(place, n) for n in range(len(inputs)))
            if numbers:
                items = roller.items[run.start + place : run.stop : run.period]
                indices = [
                    self._slice(np.array(x), INDEX)
                    for x in zip(*(x.numbers for x in items), strict=True)
                ]
                count = len(inputs) - operator.order
                inputs = (*inputs[:count], *indices, *inputs[count:])
                outputs += (None,) * len(indices) * operator.order
            self.instructions.append(instruction._replace(inputs=inputs, outputs=outputs))

    def _slice(self, array: np.ndarray, spec: Spec) -> int:
        if (key := (spec, array.tobytes())) not in self.rows:
            self.rows[key] = self.roller.new(spec)
            whole = self.sliced[self.rows[key]] = self.roller.new(Spec(array.shape, array.dtype))
            self.roller.arrays[whole] = array
        return self.rows[key]

    def _stacked(self, parts: list[Any]) -> tuple[int, list[int]]:
        """An array that has these among its rows, and which. An earlier loop's may do."""
        roller, spec = self.roller, self.roller.specs[parts[0]]
        whole, rows = roller.stacked.get(parts[len(parts) // 2], (0, {}))
        if not all(x in rows for x in parts):
            rows = {x: n for n, x in enumerate(dict.fromkeys(parts))}
            whole = roller.new(Spec((len(rows), *spec.shape), spec.dtype))
            roller.stacked.update(dict.fromkeys(rows, (whole, rows)))
            stack = Instruction(DECLARED["stack"], Attrs({"axis": 0}), tuple(rows), (whole,))
            self.before.append(stack)
        return whole, [rows[x] for x in parts]

    def _row(self, whole: int, rows: list[int], spec: Spec) -> int:
        self.shared[whole], taken = None, self.roller.new(spec)
        operands = (whole, self._slice(np.array(rows), INDEX))
        self.instructions.append(Instruction(DECLARED["gather_rows"], NO_ATTRS, operands, (taken,)))
        return taken

    def _carry(self, slot: Slot, lag: int) -> int:
        for n in range(1, lag + 1):
            if (slot, n) not in self.carries:
                self.carries[slot, n] = self.roller.new(
                    self.roller.specs[self.roller.output(self.run, slot, 0)]
                )
        return self.carries[slot, lag]

    def _operand(self, place: int, n: int) -> Variable:
        roller, run = self.roller, self.run
        operands = roller.operands(run, place, n)
        first, last = operands[0], operands[-1]
        if first is None or operands.count(first) == len(operands):
            if first in roller.literals:
                self.instructions.append(roller.literals[first])
            elif first is not None:
                self.shared[first] = None
            return first
        kind, *where = roller.source(last, run, run.passes - 1)
        if kind == "literal":
            spec = roller.specs[first]
            joined = b"".join([roller.literals[x].attrs["value"] for x in operands])
            return self._slice(np.frombuffer(joined, spec.dtype), spec)
        if kind == "outer":
            return self._row(*self._stacked(operands), roller.specs[first])
        if kind == "pass":
            return self._carry(*where) if where[1] else first
        earlier, slot = where
        rows = [(roller.makers[x][0] - earlier.start) // earlier.period for x in operands]
        return self._row(roller.stack(earlier, slot), rows, roller.specs[first])

    def inits(self) -> list[int]:
        return [self.roller.output(self.run, slot, -lag) for slot, lag in self.carries]

    def scan(self) -> list[Instruction]:
        """Last, when it is known which of its results the rest of the program reads."""
        roller, run, inits = self.roller, self.run, self.inits()
        for key in run.lasts:
            if key not in self.carries:  # the loop itself never reads this one
                spec = roller.specs[self._carry(*key)]
                roller.arrays[zero := roller.new(Spec((), spec.dtype))] = np.zeros((), spec.dtype)
                inits.append(roller.new(spec))
                settings = Attrs({"shape": spec.shape, "dtype": spec.dtype.name})
                self.before.append(
                    Instruction(DECLARED["fill_constant"], settings, (zero,), (inits[-1],))
                )
        nexts = [
            self.carries.get((slot, lag - 1), roller.output(run, slot, 0))
            for slot, lag in self.carries
        ]
        outputs = (*nexts, *(roller.output(run, slot, 0) for slot in run.stacks))
        inputs = (*self.carries.values(), *self.sliced, *self.shared)
        body = Bounded(tuple(roller.specs), inputs, tuple(self.instructions), outputs)
        counts = {"carries": len(nexts), "sliced": len(self.sliced), "length": run.passes}
        settings = Attrs({"body": body, **counts})
        results = (*map(run.lasts.get, self.carries), *run.stacks.values())
        operands = (*inits, *self.sliced.values(), *self.shared)
        source = self.instructions[-1].source
        return [*self.before, Instruction(DECLARED["scan"], settings, operands, results, source)]


def rolled(program: Program) -> tuple[Program, list[np.ndarray]]:
    """The same program with loops, and the arrays that it takes after its own inputs."""
    long = len(program.instructions) >= LEAST_INSTRUCTIONS
    if not long or not any(x.source for x in program.instructions):  # a kernel's have none
        return program, []
    roller = _Roller(program)
    bodies = {run.start: _Body(roller, run) for run in roller.find_runs()}
    parts: list[Instruction | _Body] = [*roller.literals.values()]
    fetched: set[Variable] = set()
    for place, instruction in enumerate(roller.originals):
        if body := bodies.get(place):
            for x in chain(body.inits(), body.shared, *(each.inputs for each in body.before)):
                roller.fetch(x, parts, fetched)
            parts.append(body)
        elif place not in roller.run_at:
            for x in instruction.inputs:
                roller.fetch(x, parts, fetched)
            parts.append(instruction)
    for x in program.outputs:
        roller.fetch(x, parts, fetched)
    instructions = [
        x for part in parts for x in (part.scan() if isinstance(part, _Body) else [part])
    ]
    inputs = (*program.inputs, *roller.arrays)
    return Program(tuple(roller.specs), inputs, tuple(instructions), program.outputs), [
        *roller.arrays.values()
    ]
