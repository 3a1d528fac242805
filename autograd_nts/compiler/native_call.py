"""A call as one native function, for when no gradient can be asked of its results.

State is updated in its own memory. Values never change for anyone who can see them, so memory
that something else still refers to, such as the tape or a detached copy, is copied first.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from ..core.plan import Plan
from ..core.program import Attrs, Instruction, Program, programs_among
from ..core.staging import Staged, in_place_of
from ..core.tensor import Tensor
from ..core.value import Value
from ..ir.spec import Spec
from ..ir.steps import Failed
from ..runtime.interrupts import uninterrupted
from ..runtime.memory import own_gradients, own_memory

NewGradients = list[tuple[Tensor, Tensor | None]]
_FLAG = Spec((), np.dtype(np.int64))


class Setting:
    """A Python number that is read at each call, and its array for as long as it stays the same."""

    def __init__(self, getter: Callable[[], Any]) -> None:
        self.getter = getter
        self.latest: tuple[Any, Any] = ..., None

    def read(self) -> np.ndarray:
        number, (latest, array) = self.getter(), self.latest
        if number is not latest:
            array = np.array(float(number))
            self.latest = (number if isinstance(number, (int, float)) else ...), array
        return array


def take_ownership(tensors: Sequence[Tensor]) -> None:
    """Give the tensors, which are about to be written, memory that nothing else refers to."""
    for tensor in tensors:
        if not own_memory([tensor]):
            copied = Value(tensor._value.data.copy(), tensor.spec)
            tensor._value = in_place_of(tensor._value, copied)


def _state(staged: Staged) -> list[tuple[str, int]]:
    """The kind and the tensor's `id` of each output that is state."""
    return [
        *(("tensor", id(x)) for x in staged.written),
        *(("gradient", id(x)) for x in staged.graded),
    ]


def _with_flag(program: Program) -> Program:
    """The program with one more output, the number 1."""
    flag = len(program.specs)
    one = Instruction(None, Attrs({"value": np.ones((), _FLAG.dtype).tobytes()}), (), (flag,))
    specs, outputs = (*program.specs, _FLAG), (*program.outputs, flag)
    return replace(program, specs=specs, instructions=(*program.instructions, one), outputs=outputs)


def _positions_first(program: Program) -> Program:
    """The program with its arithmetic on single integers at the start, where that can be.

    State is written in place only after the last check, and the checks of windows are among those.
    """
    early, first, rest = {None, *program.inputs}, list[Instruction](), list[Instruction]()
    for each in program.instructions:
        specs = filter(None, program.specs_of(each.outputs))
        is_position = all(spec.dtype.kind in "iub" and not spec.shape for spec in specs)
        if is_position and early.issuperset(each.inputs):
            early.update(each.outputs)
        (first if early.issuperset(each.outputs) else rest).append(each)
    return replace(program, instructions=(*first, *rest))


def _is_on_host(staged: Staged) -> bool:
    return all(spec.device == "cpu" for spec in staged.program.specs)


class NativeCall:
    """The plan takes the captures, then the state again, then the results, and last the flag.

    Ctrl-C can end a plan before its first write to state, or strike just after its last. Where
    Python has changes of its own to make, a flag that is written with the state tells which.
    """

    @staticmethod
    def serves(staged: Staged) -> bool:
        """Whether nothing is differentiable, and all new state fits the memory of the old."""
        before = {(kind, id(x)): value.spec for kind, x, value in staged.captures}
        specs = zip(_state(staged), staged.program.specs_of(staged.program.outputs), strict=False)
        fits = all(before.get(key, spec) is spec for key, spec in specs)
        # On a device Python launches the writes one by one, so Ctrl-C must wait for the whole plan.
        bodies = (x for each in staged.program.instructions for x in programs_among(each.attrs))
        may_last = not _is_on_host(staged) and any(bodies)
        plain = not (any(staged.differentiable) or staged.flagged or (may_last and staged.changes))
        return fits and plain and all(staged.in_place)

    def __init__(self, staged: Staged, binds: bool) -> None:
        self.staged = staged
        numbers = {(kind, id(x)): n for n, (kind, x, _) in enumerate(staged.captures)}
        overwrites = {i: numbers.get(key) for i, key in enumerate(_state(staged))}
        self.splits = bool(staged.changes) and not _is_on_host(staged)
        self.commits = bool(binds or staged.afterwards or self.splits)  # at every call
        may_commit = self.commits or staged.graded or staged.cleared
        self.flagged = bool(staged.changes and may_commit and not self.splits)
        program = _positions_first(staged.program) if staged.written else staged.program
        if self.flagged:
            program = _with_flag(program)
            overwrites[len(program.outputs) - 1] = None
        self.plan = Plan(program, overwrites)
        results = slice(staged.changes, len(staged.program.outputs))
        self.gradient_specs = self.plan.fresh[len(staged.written) : staged.changes]
        self.result_specs, self.allocators = self.plan.fresh[results], self.plan.allocators[results]

    def gradients(
        self, graded: Sequence[Any], cleared: Sequence[Any]
    ) -> tuple[list[Any], NewGradients]:
        """The memory for each new `.grad`, and those that must be assigned after the run."""
        arrays = []
        new: NewGradients = [(owner, None) for owner in cleared if owner._grad is not None]
        for n, (owner, spec) in enumerate(zip(graded, self.gradient_specs, strict=True)):
            adds = owner._grad is not None and owner._grad.spec is spec  # the step may add to it
            plain = adds and type(owner._grad) is Tensor and not owner._grad._value.mask
            if plain and own_gradients([owner]):
                arrays.append(owner._grad._value.data)
                continue
            place = len(self.staged.written) + n
            arrays.append(owner._grad._value.data.copy() if adds else self.plan.allocators[place]())
            new.append((owner, Tensor(Value(arrays[-1], spec))))
        return arrays, new

    def run(self, arrays: Sequence[Any], new: NewGradients, finish: Callable[[], Any]) -> Any:
        """Run the plan, and then make Python's changes: all of that, or nothing.

        `finish` assigns the variables and gives the result. It may be called again.
        """
        flag, actions = np.zeros((), _FLAG.dtype), self.staged.afterwards[::-1]

        def commit() -> Any:
            for owner, gradient in new:
                owner._grad = gradient
            result = finish()
            with uninterrupted() if actions else nullcontext():
                while actions:
                    actions.pop()()
            return result

        try:
            with uninterrupted() if self.splits else nullcontext():
                self.plan.execute(*((*arrays[:-1], flag) if self.flagged else arrays))
                flag[()] = 1
            return commit()
        except (Failed, MemoryError) as failure:
            raise self.plan.explain(failure) from None
        except BaseException as error:
            if flag and not isinstance(error, Exception):
                commit()
            raise
