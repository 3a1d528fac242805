"""Runs a loop or a branch in Python, pass by pass, so that a debugger sees every operator in it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import count
from typing import Any

from ..core.expansion import Wanted
from ..core.opdef import DECLARED, OpDef
from ..core.program import Attrs
from ..core.staging import call_program
from ..core.value import value_of
from ..ops.control.branches import switch
from ..ops.control.loop_nodes import Loop
from ..ops.control.loops import pullback

# Applies an operator, as `run(passes, operator, inputs, wanted, **settings)`.
Run = Callable[..., Sequence[Any]]


class _Interpreter:
    def __init__(self, loop: Loop, operands: Sequence[Any], run: Run) -> None:
        self.loop, self.run, stop = loop, run, loop.carries + loop.sliced
        self.carries, self.xs, self.rest = (
            operands[: loop.carries],
            operands[loop.carries : stop],
            operands[stop:],
        )

    def apply(self, name: str, *inputs: Any, **settings: Any) -> Any:
        return self.run((), DECLARED[name], inputs, **settings)[0]

    def row(self, x: Any, number: int) -> Any:
        place = (self.loop.length or 0) - 1 - number if self.loop.reverse else number
        return x and self.apply("gather_rows", x, value_of(place))

    def filled(self, spec: Any, *rows: int) -> Any:
        return self.apply(
            "fill_constant", value_of(-0.0), shape=(*rows, *spec.shape), dtype=spec.dtype.name
        )

    def stacked(self, rows: Sequence[Any], spec: Any) -> Any:
        if not rows:
            return self.filled(spec, 0)
        return self.apply("stack", *rows[:: -1 if self.loop.reverse else 1], axis=0)

    def passes(self) -> Iterator[tuple[list[Any], Sequence[Any]]]:
        """Each one's inputs, and what it stacks."""
        loop = self.loop
        for number in count() if loop.length is None else range(loop.length):
            if loop.length is None and (number == loop.max_steps or not self.carries[0].array()):
                return
            inputs = [*self.carries, *(self.row(x, number) for x in self.xs), *self.rest]
            outputs = self.run((number,), call_program, inputs, program=loop.body)
            self.carries = outputs[: loop.carries]
            yield inputs, outputs[loop.carries :]

    def forward(self) -> list[Any]:
        rows, specs = [ys for _, ys in self.passes()], self.loop.outputs[self.loop.carries :]
        return [
            *self.carries,
            *(self.stacked([ys[n] for ys in rows], x) for n, x in enumerate(specs)),
        ]

    def backward(self, cotangents: Sequence[Any], wanted: Wanted) -> list[Any]:
        loop, stop = self.loop, self.loop.carries + self.loop.sliced
        needed = tuple(
            [
                bool(x and x.floating) and (n < loop.carries or not wanted or wanted[n])
                for n, x in enumerate(loop.inputs)
            ]
        )
        carried, parts = cotangents[: loop.carries], list[Sequence[Any]]()
        for number, (inputs, _) in reversed([*enumerate(self.passes())]):
            given = [*carried, *(self.row(x, number) for x in cotangents[loop.carries :])]
            parts.append(
                self.run(
                    (number,), call_program.gradient, [*inputs, *given], needed, program=loop.body
                )
            )
            carried = parts[-1][: loop.carries]
        results = [
            x or (self.filled(spec) if is_needed else None)
            for x, spec, is_needed in zip(carried, loop.inputs, needed, strict=False)
        ]
        for n, spec in [*enumerate(loop.inputs)][loop.carries :]:
            rows = [each[n] or self.filled(spec) for each in parts[::-1]] if needed[n] else None
            stack = None if rows is None else self.stacked(rows, spec)
            results.append(
                stack and (stack if n < stop else self.apply("reduce_sum", stack, axis=0))
            )
        return results


def one_by_one(
    operator: OpDef, attrs: Attrs, inputs: Sequence[Any], wanted: Wanted, run: Run
) -> Sequence[Any]:
    """The results of an operator that holds programs."""
    if operator is switch:
        number = min(max(int(inputs[0].array()), 0), len(attrs["branches"]) - 1)
        return run((), call_program, inputs[1:], wanted, program=attrs["branches"][number])
    loop = Loop(**attrs)
    interpreter = _Interpreter(loop, inputs[: len(loop.inputs)], run)
    if operator is pullback:
        return interpreter.backward(inputs[len(loop.inputs) :], wanted)
    return interpreter.forward()
