"""`scan`, `while_loop` and `fori_loop`. A body is traced, and the whole loop is one operator.

What a body closes over becomes operands, and outer tensors that it changes become carries.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from ..core.errors import located
from ..core.expansion import traced
from ..core.program import Attrs, Instruction, Program, Variable
from ..core.staging import Staged, call_program
from ..core.tensor import Tensor, as_tensor, as_value, wrap
from ..core.trace import TracingError
from ..core.trees import Tree, flatten, leaves_like, map_leaves
from ..core.value import Value
from ..names.layouts import Layout
from ..ops.control import loops
from ..ops.control.loop_nodes import Loop
from ..ops.creation import astype, full, zeros_like
from ..ops.promotion import promoted
from .bodies import (
    as_argument,
    as_spec,
    finished,
    in_layout,
    leaf_names,
    one_number,
    stage_body,
    stand_in,
    state_of,
)
from .repeating import check_repeats, needs_check


class _Retrace(Exception):
    """The first pass has shown what the others need."""


def _leaves(purpose: str, structure: Tree, carry: Any) -> list[Any]:
    found, names = flatten(carry), [*leaf_names(structure, "")]
    with suppress(ValueError):
        if len(leaves := leaves_like(structure, carry)) == len(found[0]) == len(names):
            return leaves
    message = f"the carry goes in as {structure} and comes out as {found[1]}"
    raise located(TypeError(message), purpose)


def _holds(dtype: np.dtype, number: Value) -> bool:
    """Whether a Python number stays what it is in a dtype, but for the rounding of floats."""
    if np.can_cast(number.spec.dtype, dtype, "same_kind" if dtype.kind in "fc" else "safe"):
        return True
    try:
        with np.errstate(invalid="ignore"):
            return bool((x := number.array()).real.astype(dtype) == x)
    except TracingError:
        return number.spec.dtype.kind == "i" and dtype.kind in "iu"


class _Loop:
    """`step(carry, slices)` gives the next carry, and what is to be stacked. It calls `body`."""

    def __init__(
        self, purpose: str, body: Any, step: Callable[[Any, Any], Any], init: Any, xs: Any = None
    ) -> None:
        self.purpose, self.body, self.step = purpose, body, step
        (carries, self.carry), (sliced, self.xs) = flatten(init), flatten(xs)
        self.carries, self.sliced = [*map(as_value, carries)], [*map(as_value, sliced)]
        self.accumulating: list[Tensor] = []  # whose `.grad` starts as `None`, and is added to
        self.path = "the carry"

    def _pass(self, *tensors: Tensor) -> Any:
        given = iter(tensors)
        carry = self.carry.build(as_argument(next(given)) for _ in self.carries)
        for owner in self.accumulating:
            owner.grad = next(given)
        carry, ys = self.step(carry, self.xs.build(map(as_argument, given)))
        leaves = _leaves(self.purpose, self.carry, carry)
        return self._fitted([*map(as_tensor, leaves)]), map_leaves(as_tensor, ys)

    def _fitted(self, leaves: list[Tensor]) -> list[Tensor]:
        """The next carries. A Python number that started one takes the dtype that it has here."""
        widened = {}
        for n, (old, new) in enumerate(zip(self.carries, leaves, strict=True)):
            old_spec, dtype = old.spec, promoted([old.spec, new], [old.spec.weak, new.spec.weak])[0]
            dtype = dtype if new.spec.weak else new.dtype
            differs = dtype != old_spec.dtype
            adapts = old_spec.weak and not new.shape and (differs or not new.spec.weak)
            if adapts and _holds(dtype, old):
                widened[n] = dtype
            elif differs or new.shape != old_spec.shape:
                place = [*leaf_names(self.carry, "carry")][n].replace(self.path, "carry", 1)
                message = (
                    f"{place} goes in as {old_spec} and comes out as {new.spec}: a carry keeps its "
                    "shape and dtype, so start it with those"
                )
                raise located(CarryChanged(message), self.purpose)
        if widened:
            raise _Retrace(widened)
        return [as_spec(x, old.spec) for x, old in zip(leaves, self.carries, strict=True)]

    def _staged(self) -> tuple[Staged, list[Value]]:
        """The body, and the first values of its carries."""
        while True:
            first = [*self.carries, *(as_value(zeros_like(x)) for x in self.accumulating)]
            slices = [stand_in(x, shape=x.spec.shape[1:], layout=Layout.ANY) for x in self.sliced]
            trace = partial(stage_body, self.purpose, self._pass, [*map(stand_in, first), *slices])
            try:
                staged = trace()
            except _Retrace as retrace:
                for n, dtype in retrace.args[0].items():
                    self.carries[n] = as_value(astype(wrap(self.carries[n]), dtype))
                continue
            if not (new := [x for x in staged.graded if any(x is y for y in staged.found_clear)]):
                if needs_check(self.body):
                    check_repeats(self.purpose, staged, trace)
                return staged, first
            self.accumulating += new

    def run(self, **settings: Any) -> tuple[Any, Any]:
        staged, first = self._staged()
        program, count = staged.program, len(self.carries)
        specs, instructions = list(program.specs), list(program.instructions)
        given = dict(zip(program.inputs, [*first, *self.sliced, *staged.captured], strict=True))
        captured = program.inputs[len(first) + len(self.sliced) :]
        before = {
            (kind, id(x)): n for n, (kind, x, _) in zip(captured, staged.captures, strict=True)
        }
        before.update(
            {
                ("gradient", id(x)): n
                for x, n in zip(self.accumulating, program.inputs[count:], strict=False)
            }
        )
        carried: dict[Variable, Variable] = dict(
            zip(program.inputs[:count], program.outputs[staged.changes :], strict=False)
        )
        for key, new in zip(state_of(staged), program.outputs, strict=False):
            assert new is not None
            if key not in before:  # each pass sets this `.grad` without reading it
                specs.append(specs[new])
                before[key] = len(specs) - 1
                given[len(specs) - 1] = as_value(full(specs[new].shape, 0, specs[new].dtype))
            carried[before[key]] = new
        for owner in staged.cleared:  # later passes find no `.grad`, which adds up as zeros do
            if (old := before.get(("gradient", id(owner)))) is not None:
                zeros, _ = traced(zeros_like, [specs[old]])
                specs.append(specs[old])
                carried[old] = len(specs) - 1
                instructions.append(
                    Instruction(call_program, Attrs({"program": zeros}), (old,), (len(specs) - 1,))
                )
        inputs = (*carried, *(x for x in program.inputs if x not in carried))
        outputs = (*carried.values(), *program.outputs[staged.changes + count :])
        body = Program(tuple(specs), inputs, tuple(instructions), outputs).pruned()
        loop = Loop(body, len(carried), len(self.sliced), **settings)
        found = loops.run_loop(loop, [wrap(given[x]) for x in inputs])
        results = [
            as_value(in_layout(x, spec)) for x, spec in zip(found, loop.outputs, strict=True)
        ]
        state = results[count : count + staged.changes]
        carries, ys = finished(staged, [*state, *results[:count], *results[len(carried) :]])
        return self.carry.build(carries), ys


class CarryChanged(TypeError, ValueError):
    """A body gave a carry of another shape or dtype than it took."""


def _count(number: Any, name: str, purpose: str, least: int = 0) -> int | None:
    if number is not None and operator.index(number) < least:
        raise located(ValueError(f"{name} must be at least {least}, not {number}"), purpose)
    return None if number is None else operator.index(number)


def scan(
    f: Callable[[Any, Any], tuple[Any, Any]],
    init: Any,
    xs: Any = None,
    length: int | None = None,
    reverse: bool = False,
    checkpoints: int | None = None,
) -> tuple[Any, Any]:
    """`carry, y = f(carry, x)` for each `x` along the first axis of `xs`: `(carry, stacked ys)`.

    With `checkpoints=n` the gradient keeps about n carries, and computes those between them again.
    """

    def step(carry: Any, x: Any) -> Any:
        if not isinstance(pair := f(carry, x), (tuple, list)) or len(pair) != 2:
            raise located(
                TypeError("the body must return a pair (carry, y); y may be None"), "scan"
            )
        return pair

    loop = _Loop("scan", f, step, init, xs)
    shapes = [x.spec.shape for x in loop.sliced]
    lengths = {
        *(shape[:1] for shape in shapes),
        *([] if length is None else [(_count(length, "length", "scan"),)]),
    }
    if len(lengths) != 1 or () in lengths:
        found = f"xs has the shapes {shapes}" + f" and length is {length}" * (length is not None)
        found += ". To scan a list, make it an array" * (() in lengths and isinstance(xs, list))
        raise located(
            ValueError(f"give a length, or xs with first axes of one length: {found}"), "scan"
        )
    checkpoints = _count(checkpoints, "checkpoints", "scan", 1)
    return loop.run(length=lengths.pop()[0], reverse=bool(reverse), checkpoints=checkpoints)


def _while(
    purpose: str,
    cond: Callable[[Any], Any],
    body: Callable[[Any], Any],
    init: Any,
    path: str,
    max_steps: int | None,
    users: Any = None,
) -> Any:
    def truth(carry: Any) -> Tensor:
        return astype(one_number(cond(carry), "the condition must be one bool", purpose, "b"), bool)

    def step(state: Any, _: None) -> Any:
        _leaves(purpose, flatten(init)[1], carry := body(state[1]))
        return (truth(map_leaves(as_tensor, carry)), carry), None

    init = map_leaves(as_tensor, init)
    loop = _Loop(purpose, users or body, step, (truth(init), init))
    loop.path = path
    return loop.run(max_steps=max_steps)[0][1]


def while_loop(
    cond: Callable[[Any], Any], body: Callable[[Any], Any], init: Any, max_steps: int | None = None
) -> Any:
    """`carry = body(carry)` for as long as `cond(carry)` holds. Gives the last carry.

    Reverse mode costs the passes that were made. A loop that would exceed `max_steps` raises.
    """
    return _while(
        "while_loop", cond, body, init, "carry[1]", _count(max_steps, "max_steps", "while_loop")
    )


def fori_loop(lower: Any, upper: Any, body: Callable[[Tensor, Any], Any], init: Any) -> Any:
    """`carry = body(i, carry)` for each `i` in `range(lower, upper)`. The bounds may be traced."""

    def step(state: Any) -> Any:
        _leaves("fori_loop", flatten(init)[1], carry := body(*state))
        return state[0] + 1, carry

    if isinstance(lower, (int, np.integer)) and isinstance(upper, (int, np.integer)):
        loop = _Loop("fori_loop", body, lambda state, _: (step(state), None), (int(lower), init))
        loop.path = "carry[1]"
        return loop.run(length=max(int(upper) - int(lower), 0))[0][1]
    lower, upper = (
        one_number(x, "a bound must be one integer", "fori_loop", "iu") for x in (lower, upper)
    )
    if lower.dtype.itemsize < 4 and lower.dtype != upper.dtype:  # it might wrap before the end
        lower = astype(lower, np.int64)
    return _while(
        "fori_loop", lambda state: state[0] < upper, step, (lower, init), "carry[1][1]", None, body
    )[1]
