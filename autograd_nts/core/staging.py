"""Traces a user's function, state and all. `jit`, `vmap`, `checkpoint` and graphs start here."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from operator import call
from typing import Any

import numpy as np

from ..names.opcodes import OpCode
from .dispatch import replay
from .errors import located, user_line
from .levels import REQUIRES_GRAD, Level
from .mode import current, entering
from .numbers import maker_like
from .operator import Operator, register
from .program import Program, Variable
from .tape import history
from .tensor import Tensor, View, as_value, blank, rebind, wrap
from .trace import Cell, Trace, is_leaf
from .trees import Tree, flatten
from .value import Record, Value


def run_program(*inputs: Tensor, program: Program) -> list[Tensor | None]:
    return [x and Tensor(x) for x in replay(program, [as_value(each) for each in inputs])]


def count_outputs(program: Program) -> int:
    return len(program.outputs)


# A whole program as one operator: it compiles as one, and so does its gradient.
call_program = register(
    Operator("call", OpCode.FUNC_CALL, run_program, results=count_outputs, complex=True)
)


@dataclass
class Staged:
    """A traced call.

    The program's inputs are the arguments, then the `captures`. Its outputs are the new values of
    the `written` tensors, then the new `.grad` of each of `graded`, then the tensors of the result,
    then those that are `kept`.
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
    guards: dict[Any, tuple[Callable[[], Any], Any]]
    apart: set[tuple[int, int]]  # see `Trace`
    afterwards: list[Callable[[], Any]]
    makers: list[Callable[[Value], Tensor]] = field(default_factory=list)  # of the result's tensors
    squares: Collection[int] = ()  # which of those are sums of squares
    new_leaves: Sequence[Tensor] = ()  # those of `flagged` that require gradients before any use
    kept: Sequence[Tensor] = ()  # that were made while tracing, and are held somewhere outside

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
        results = [as_value(wrap(x)) for x in values]
        for n in self.squares:
            results[n].squares = ()
        for tensor in reversed(self.kept):
            _fill(tensor, results.pop())
        return self.result(map(call, self.makers, results))


def _fill(tensor: Tensor, value: Value) -> None:
    """Give a tensor that was made while tracing the value that it stood for."""
    mode, was_leaf = current(), is_leaf(traced(tensor))
    if mode.trace:
        mode.trace.tensors.append(weakref.ref(tensor))
    if type(tensor) is View and tensor._base is not None:
        tensor._current, tensor._seen = value, weakref.ref(value)  # it will take its part anew
        tensor._mode = tensor._mode._replace(trace=mode.trace)
    else:
        tensor._value = value.without(REQUIRES_GRAD) if was_leaf else value
        if was_leaf:
            tensor.requires_grad_()


def traced(tensor: Tensor) -> Value:
    """The value that a tensor holds, even if its trace has ended."""
    return tensor._current if type(tensor) is View else tensor._value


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


def only_this_call(action: str) -> None:
    """Declare that what happens now is not in the program. `jit` then runs the function plainly.

    The trace in progress serves one call, and from here on Python may read its values.
    """
    if (trace := current().trace) is None:
        return
    if not trace.live:
        message = f"the function {action}, which under {trace.purpose} would happen only once"
        raise located(RuntimeError(f"{message}: do it outside"))
    trace.unrepeatable.append((action, user_line()))
    trace.compute = trace.compute or _OnDemand(trace)


def kept_trace() -> Trace | None:
    """The trace that `jit` will keep, if what runs now goes into one."""
    trace = current().trace
    while trace and not trace.live:
        trace = trace.outer.trace
    return trace


def using_file(action: str) -> None:
    """`only_this_call`, but other transforms do not mind: they trace anew at each call."""
    with entering(trace=kept_trace()):
        only_this_call(f"{action} a file")


def outliving(trace: Trace) -> list[Tensor]:
    """The trace's tensors that something still holds."""
    alive = {id(x): x for reference in trace.tensors if (x := reference()) is not None}
    return [x for x in alive.values() if trace.owns(traced(x))]


def _run(trace: Trace, function: Callable[..., Any], inputs: Sequence[Value]) -> tuple[Any, ...]:
    """The parts of the function's result. It holds on to none of the tensors."""
    leaves, structure = flatten(function(*map(Tensor, inputs)))
    tensors = [leaf for leaf in leaves if isinstance(leaf, Tensor)]
    template = [Tensor if isinstance(leaf, Tensor) else leaf for leaf in leaves]
    makers, values = [*map(maker_like, tensors)], [*map(as_value, tensors)]
    for n, value in enumerate(values):
        if is_leaf(value) and value.record not in trace.origins and not trace.outer.nested:
            makers[n] = partial(_new_leaf, type(tensors[n]))
            values[n] = trace.frozen(value.without(REQUIRES_GRAD))
    return structure, template, makers, values


def _new_leaf(kind: type[Tensor], value: Value) -> Tensor:
    return blank(kind, value).requires_grad_()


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
            structure, leaves, makers, results = _run(trace, function, inputs)
            gradients = [
                (cell, None if cell.after is None else as_value(cell.after))
                for cell in trace.gradients.values()
            ]
            for cell, _ in gradients:
                cell.after = None
            kept = outliving(trace) if trace.keeps else []
            squares = [n for n, value in enumerate(results) if value.squares == ()]
            results += map(as_value, kept)
        cells = [x for x in trace.cells.values() if x.after.data.number != x.before.data.number]
        # What keeps its place takes only its elements from the program.
        states = [
            trace.frozen(x.after.without(-1)) if x.after.mask and _keeps_place(x) else x.after
            for x in cells
        ]
        graded = [(cell.tensor, new) for cell, new in gradients if new and new is not cell.before]
        outputs = [*states, *(new for _, new in graded), *results]
        program, differentiable = trace.program(inputs, outputs), _differentiable(outputs)
        for rewrite in trace.rewrites if any(differentiable) else ():
            program = rewrite(program)
        return Staged(
            program=program,
            captures=[capture[1:] for capture in trace.captures],
            written=[cell.tensor for cell in cells],
            in_place=[*map(_keeps_place, cells)],
            flagged=_new_flags(trace.cells.values()),
            graded=[tensor for tensor, _ in graded],
            cleared=[cell.tensor for cell, new in gradients if new is None and cell.before],
            found_clear=[cell.tensor for cell, _ in gradients if cell.before is None],
            differentiable=differentiable,
            structure=structure,
            leaves=leaves,
            labels=trace.labels,
            guards=trace.guards,
            apart=trace.apart,
            afterwards=trace.afterwards,
            makers=makers,
            squares=squares,
            new_leaves=[
                x.tensor for x in trace.cells.values() if x.starts_as_leaf and is_leaf(x.after)
            ],
            kept=kept,
        )
    finally:
        trace.close()
