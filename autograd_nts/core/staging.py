"""Traces a user's function, state and all. `jit`, `vmap`, `checkpoint` and graphs start here."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from ..names.opcodes import OpCode
from .dispatch import replay
from .mode import Level, current, entering
from .operator import declare
from .program import Program
from .tensor import Tensor, as_value, rebind, wrap
from .trace import Trace
from .trees import Tree, flatten
from .value import Value


def run_program(*inputs: Tensor, program: Program) -> list[Tensor | None]:
    return [x and Tensor(x) for x in replay(program, [as_value(each) for each in inputs])]


def count_outputs(program: Program) -> int:
    return len(program.outputs)


# A whole program as one operator: it compiles as one, and so does its gradient.
call_program = declare("call", OpCode.FUNC_CALL, body=run_program, results=count_outputs)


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
    graded: list[Tensor]
    cleared: list[Tensor]  # whose `.grad` ends as `None`
    found_clear: list[Tensor]  # whose `.grad` was read, and was `None`
    differentiable: list[bool]  # of each output
    structure: Tree
    leaves: list[Any]  # of the result, with the class `Tensor` in place of each tensor
    labels: dict[int, str]
    guards: dict[Any, Callable[[], Any]]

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
        return self.structure.build([next(each) if x is Tensor else x for x in self.leaves])

    def finish(
        self, outputs: Sequence[Any], place: Callable[[Tensor], Tensor] = lambda x: x
    ) -> Any:
        """Make the function's changes to state, and give its result. `place` redirects them."""
        pairs = zip(outputs, self.differentiable, strict=True)
        values = iter([x if differentiable else x.without(-1) for x, differentiable in pairs])
        for tensor, in_place in zip(map(place, self.written), self.in_place, strict=True):
            old, new = as_value(tensor), next(values)
            rebind(
                tensor,
                Value(new.data, new.spec, old.mask, old.record, old.index) if in_place else new,
            )
        for tensor in self.graded:
            place(tensor).grad = wrap(next(values))
        for tensor in self.cleared:
            place(tensor).grad = None
        return self.result(map(wrap, values))


def _is_differentiable(value: Value) -> bool:
    return bool(value.mask & Level.live) and not (value.record and value.record.released)


def stage(
    purpose: str, function: Callable[..., Any], arguments: Sequence[Value] = (), live: bool = False
) -> Staged:
    """Trace `function`, which takes one tensor for each of `arguments`. Nothing outside changes."""
    trace = Trace(purpose, current(), live)
    try:
        with entering(trace=trace, stopped=False):
            inputs = [trace.stand_in(value) for value in arguments]
            leaves, structure = flatten(function(*map(Tensor, inputs)))
            results = [as_value(leaf) for leaf in leaves if isinstance(leaf, Tensor)]
            cells = [
                cell for cell in trace.cells.values() if cell.after.data is not cell.before.data
            ]
            gradients = [
                (x, None if x.after is None else as_value(x.after))
                for x in trace.gradients.values()
            ]
        graded = [(cell.tensor, new) for cell, new in gradients if new and new is not cell.before]
        outputs = [*(cell.after for cell in cells), *(new for _, new in graded), *results]
        program = trace.program(inputs, outputs)
        in_place = [cell.after.record is cell.before.record for cell in cells]
        differentiable = [*map(_is_differentiable, outputs)]
        differentiable[: len(cells)] = [
            a and not b for a, b in zip(differentiable, in_place, strict=False)
        ]
        return Staged(
            program,
            [capture[1:] for capture in trace.captures],
            [cell.tensor for cell in cells],
            in_place,
            [tensor for tensor, _ in graded],
            [cell.tensor for cell, new in gradients if new is None and cell.before is not None],
            [cell.tensor for cell, _ in gradients if cell.before is None],
            differentiable,
            structure,
            [Tensor if isinstance(leaf, Tensor) else leaf for leaf in leaves],
            trace.labels,
            trace.guards,
        )
    finally:
        trace.close()
