"""Traces a user's function, state and all. `jit`, `vmap`, `checkpoint` and graphs start here."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..names.opcodes import OpCode
from .dispatch import replay
from .levels import REQUIRES_GRAD, Level
from .mode import current, entering
from .operator import Operator, register
from .program import Program, Variable
from .tape import history
from .tensor import Tensor, as_value, rebind, wrap
from .trace import Cell, Trace, is_leaf
from .trees import Tree, flatten
from .value import Record, Value


def run_program(*inputs: Tensor, program: Program) -> list[Tensor | None]:
    return [x and Tensor(x) for x in replay(program, [as_value(each) for each in inputs])]


def count_outputs(program: Program) -> int:
    return len(program.outputs)


# A whole program as one operator: it compiles as one, and so does its gradient.
call_program = register(Operator("call", OpCode.FUNC_CALL, run_program, results=count_outputs))


@dataclass
class Staged:
    """A traced call.

    The program's inputs are the arguments, then the `captures`. Its outputs are the new values of
    the `written` tensors, then the new `.grad` of each of `graded`, then the tensors of the result.
    """

    program: Program
    captures: list[tuple[str, Any, Value]]  # kind, origin and outer value; see `Trace`
    written: list[Tensor]
    in_place: list[bool]  # whether each of `written` keeps its place on the tape
    flagged: list[tuple[Tensor, bool]]  # whose `requires_grad` changes, and to what
    graded: list[Tensor]
    cleared: list[Tensor]  # whose `.grad` ends as `None`
    found_clear: list[Tensor]  # whose `.grad` was read, and was `None`
    differentiable: list[bool]  # of each output
    structure: Tree
    leaves: list[Any]  # of the result, with the class `Tensor` in place of each tensor
    labels: dict[int, str]
    guards: dict[Any, Callable[[], Any]]
    apart: set[tuple[int, int]]  # see `Trace`
    afterwards: list[Callable[[], Any]]

    @property
    def captured(self) -> list[Value]:
        return [value for *_, value in self.captures]

    @property
    def changes(self) -> int:
        """How many of the outputs are state."""
        return len(self.written) + len(self.graded)

    def result(self, tensors: Iterable[Tensor]) -> Any:
        """What the function returned, around these tensors."""
        each = iter(tensors)
        return self.structure.build(
            [
                next(each) if x is Tensor else x.copy() if isinstance(x, np.ndarray) else x
                for x in self.leaves
            ]
        )

    def finish(
        self, outputs: Sequence[Any], place: Callable[[Tensor], Tensor] = lambda x: x
    ) -> Any:
        """Make the function's changes to state, and give its result. `place` redirects them."""
        pairs = zip(outputs, self.differentiable, strict=True)
        values = iter([x if differentiable else x.without(-1) for x, differentiable in pairs])
        for tensor, in_place in zip(map(place, self.written), self.in_place, strict=True):
            new = next(values)
            rebind(tensor, in_place_of(as_value(tensor), new) if in_place else new)
        for tensor, flag in self.flagged:
            place(tensor).requires_grad_(flag)
        for tensor in self.graded:
            place(tensor).grad = wrap(next(values))
        for tensor in self.cleared:
            place(tensor).grad = None
        for action in self.afterwards:
            action()
        return self.result(map(wrap, values))


def in_place_of(old: Value, new: Value) -> Value:
    """The elements of `new`, at the place that `old` has in the derivatives."""
    value = old.without(0)
    value.data, value.spec = new.data, new.spec
    return value


def _differentiable(values: Sequence[Value]) -> list[bool]:
    """Whether a derivative could still be taken of each value: `backward` releases its paths."""
    whole: set[Record | None] = set()
    for record in history(values, REQUIRES_GRAD):
        parents = [x.record for x in record.inputs if x and x.mask & REQUIRES_GRAD]
        if not record.released and not (parents and whole.isdisjoint(parents)):
            whole.add(record)
    return [bool(x.mask & Level.live & ~REQUIRES_GRAD) or x.record in whole for x in values]


def _keeps_place(cell: Cell) -> bool:
    return cell.after.record is cell.before.record or is_leaf(cell.after)


def _new_flags(cells: Iterable[Cell]) -> list[tuple[Tensor, bool]]:
    return [
        (cell.tensor, is_leaf(cell.after))
        for cell in cells
        if (cell.before.mask ^ cell.after.mask) & REQUIRES_GRAD
        and (is_leaf(cell.after) or cell.before.mask & REQUIRES_GRAD)
    ]


class _OnDemand:
    """Computes the variables whose elements Python asks for, if no argument goes into them."""

    def __init__(self, trace: Trace) -> None:
        self.trace, self.indexed = trace, 0
        self.values: dict[Variable, Any] = {None: None}
        self.makers: dict[Variable, int] = {}  # the place of each variable's instruction

    def __call__(self, number: int) -> Value | None:
        trace, values, instructions = self.trace, self.values, self.trace.instructions
        values.update({x: value for x, _, _, value in trace.captures})
        for place in range(self.indexed, len(instructions)):
            self.makers.update(dict.fromkeys(instructions[place].outputs, place))
        self.indexed = len(instructions)
        places: set[int] = set()
        known, pending = set(), list[Variable]([number])
        while pending:
            if (x := pending.pop()) in values:
                known.add(x)
            elif x not in self.makers:
                return None
            elif (place := self.makers[x]) not in places:
                places.add(place)
                pending += instructions[place].inputs
        needed = tuple([instructions[place] for place in sorted(places)])
        made = tuple([x for each in needed for x in each.outputs])
        program = Program(tuple(trace.specs), tuple(known), needed, made)
        with entering(trace.outer, paused=-1):
            found = replay(program, [values[x] for x in program.inputs])
        values.update(zip(made, found, strict=True))
        return values[number]


def stage(
    purpose: str,
    function: Callable[..., Any],
    arguments: Sequence[Value] = (),
    live: bool = False,
    once: bool = False,
) -> Staged:
    """Trace `function`, which takes one tensor for each of `arguments`. Nothing outside changes.

    A program that runs only `once`, on the values that it captured, may depend on their elements.
    """
    trace = Trace(purpose, current(), live)
    trace.compute = _OnDemand(trace) if once else None
    try:
        with entering(trace=trace, stopped=False):
            inputs = [trace.stand_in(value) for value in arguments]
            leaves, structure = flatten(function(*map(Tensor, inputs)))
            results = [as_value(leaf) for leaf in leaves if isinstance(leaf, Tensor)]
            gradients = [
                (cell, None if cell.after is None else as_value(cell.after))
                for cell in trace.gradients.values()
            ]
        cells = [x for x in trace.cells.values() if x.after.data.number != x.before.data.number]
        # What keeps its place takes only its elements from the program.
        states = [
            trace.frozen(x.after.without(-1)) if x.after.mask and _keeps_place(x) else x.after
            for x in cells
        ]
        graded = [(cell.tensor, new) for cell, new in gradients if new and new is not cell.before]
        outputs = [*states, *(new for _, new in graded), *results]
        return Staged(
            program=trace.program(inputs, outputs),
            captures=[capture[1:] for capture in trace.captures],
            written=[cell.tensor for cell in cells],
            in_place=[*map(_keeps_place, cells)],
            flagged=_new_flags(trace.cells.values()),
            graded=[tensor for tensor, _ in graded],
            cleared=[cell.tensor for cell, new in gradients if new is None and cell.before],
            found_clear=[cell.tensor for cell, _ in gradients if cell.before is None],
            differentiable=_differentiable(outputs),
            structure=structure,
            leaves=[Tensor if isinstance(leaf, Tensor) else leaf for leaf in leaves],
            labels=trace.labels,
            guards=trace.guards,
            apart=trace.apart,
            afterwards=trace.afterwards,
        )
    finally:
        trace.close()
