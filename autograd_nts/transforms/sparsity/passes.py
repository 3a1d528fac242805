"""Follows dependencies through the passes of a loop, in one of three ways."""

from __future__ import annotations

from collections.abc import Sequence
from math import inf, prod
from operator import itemgetter
from typing import Any, cast

import numpy as np

from ...core.dispatch import replay
from ...core.expansion import traced
from ...core.opdef import OpDef
from ...core.program import Instruction, Program
from ...core.tensor import Tensor, as_value
from ...core.value import Value
from ...ir.spec import Spec
from ...ops.control.loop_nodes import Loop
from ...ops.control.loops import run_loop
from .flattening import ANY_NUMBER, all_passes
from .following import Array, Follower, constant, unknown
from .patches import Carry, Patched, TooLarge, patched_result

FEW = 8  # passes, which are quickest to follow in turn
MOST_ELEMENTS = 2**23  # of an array for all passes at once
MOST_EDGES = 2**24  # that a loop adds in turn, before its other passes are taken as any number


def _spread(loop: Loop, marks: Sequence[bool], loops_mark: bool = False) -> list[bool]:
    """Which operands a marked one enters, in any pass. With `loops_mark`, inner loops count too."""
    body, marks = loop.body, [*marks]
    while True:
        found = {x for x, mark in zip(body.inputs, marks, strict=True) if mark}
        for operator, _, inputs, outputs, *_ in body.instructions:
            if not found.isdisjoint(inputs) or (loops_mark and operator and operator.control):
                found.update(x for x in outputs if x is not None)
        if not (
            new := [n for n in range(loop.carries) if body.outputs[n] in found and not marks[n]]
        ):
            return marks
        for n in new:
            marks[n] = True


def _counters(loop: Loop, operands: Sequence[Array], most: float) -> dict[int, Array]:
    """The values in each pass, of the carries of at `most` elements that only constants enter."""
    marks = [
        not x.known or (n < loop.carries and x.values.size > most) for n, x in enumerate(operands)
    ]
    varies = _spread(loop, marks, loops_mark=True)
    known = [n for n, flag in enumerate(varies) if not flag]
    if not (carries := [n for n in known if n < loop.carries]):
        return {}
    body = loop.body.pruned([n in carries for n in range(len(loop.body.outputs))])

    def one_pass(*args: Tensor) -> list[Tensor]:
        given = dict(zip(known, map(as_value, args), strict=True))
        nexts = replay(body, [*map(given.get, range(len(operands)))])
        return [*map(Tensor, filter(None, nexts)), *args[: len(carries)]]

    specs: Any = [loop.inputs[n] for n in known]
    program, _ = traced(one_pass, [Spec(x.shape, x.dtype, weak=x.weak) for x in specs])
    sliced = sum(n < loop.carries + loop.sliced for n in known) - len(carries)
    values = [Tensor(operands[n].value(loop.inputs[n])) for n in known]
    results = run_loop(loop._replace(body=program, carries=len(carries), sliced=sliced), values)
    return {n: constant(as_value(x)) for n, x in zip(carries, results[len(carries) :], strict=True)}


class LoopFollower(Follower):
    limit = inf  # of an array's size, while all passes are followed at once

    def step(self, program: Program, each: Instruction, operands: Sequence[Any]) -> list[Any]:
        name, spec = (
            cast(OpDef, each.operator).name,
            next(filter(None, program.specs_of(each.outputs))),
        )
        large = spec.size > self.limit
        sizes = (x.size for x in program.specs_of(each.inputs) if x)
        if max(sizes, default=0) > self.limit or any(type(x) is Patched for x in operands):
            return [patched_result(self, name, operands, each.attrs, spec.shape, self.limit)]
        if name == "scan":
            return self._scan(Loop(**each.attrs), operands)
        if large and name != "view":
            raise TooLarge
        return super().step(program, each, operands)

    def _scan(self, loop: Loop, operands: Sequence[Array]) -> list[Array]:
        if loop.length == ANY_NUMBER:
            return self._any_number(loop, operands)
        if (length := loop.length or 0) > FEW:
            passes, outer = all_passes(loop), self.limit
            given = max((x.size for x in loop.inputs if x), default=0)
            for limit in (FEW * 8 * length, MOST_ELEMENTS):
                try:
                    self.limit = max(limit, 2 * given)
                    return self._at_once(loop, *passes, operands)
                except TooLarge:
                    pass
                finally:
                    self.limit = outer
        return self._in_turn(loop, operands)

    def _any_number(self, loop: Loop, operands: Sequence[Array]) -> list[Array]:
        """A carry depends on its first value and on its next. A slice may be any."""
        stop, active = loop.carries + loop.sliced, _spread(loop, [x.active for x in operands])
        shapes = enumerate(x.shape for x in loop.inputs[: loop.carries] if x)
        carries = [Array(self.new(x)) if active[n] else unknown(x) for n, x in shapes]
        slices = [Array(self.reduced(x.vertices, [0])[0]) for x in operands[loop.carries : stop]]
        results = self.program(loop.body, [*carries, *slices, *operands[stop:]])
        for carry, *sources in zip(carries, operands, results, strict=False):
            for source in sources if carry.active else ():
                self.link(carry.vertices, source.vertices)
        return [*carries, *results[loop.carries :]]

    def _at_once(
        self, loop: Loop, body: Program, constants: Sequence[Value], operands: Sequence[Array]
    ) -> list[Array]:
        """Each pass has carries of its own, which depend on the results of the pass before."""
        length, order = loop.length or 0, slice(None, None, -1 if loop.reverse else 1)
        counters = _counters(loop, operands, self.limit // length)
        active, carries = _spread(loop, [x.active for x in operands]), list[Any]()
        for n, x in enumerate(operands[: loop.carries]):
            shape = (length, *x.vertices.shape)
            if prod(shape) > self.limit:
                carries.append(Patched(shape, Carry(self, x.vertices, active[n])))
            else:
                carries.append(
                    counters.get(n) or (Array(self.new(shape)) if active[n] else unknown(shape))
                )
        results = self.program(
            body, [*carries, *operands[loop.carries :], *map(constant, constants)]
        )
        for n, result in enumerate(results):
            before = carries[n] if n < loop.carries else None
            if getattr(before, "carry", None) is not getattr(result, "carry", None):
                raise TooLarge
            if type(before) is Patched:
                results[n] = Array(before.carry.closed(result, loop.reverse))
            elif type(result) is Patched:
                raise TooLarge
            elif before:
                if before.active:
                    sources = [operands[n].vertices[None], result.vertices[order][:-1]]
                    self.link(before.vertices[order], np.concatenate(sources))
                results[n] = result.moved(lambda x: x[order][-1])
        return results

    def _in_turn(self, loop: Loop, operands: Sequence[Array]) -> list[Array]:
        stop, length, limit = loop.carries + loop.sliced, loop.length or 0, self.edges + MOST_EDGES
        carries, others = operands[: loop.carries], operands[stop:]
        rows: list[Sequence[Array]] = []
        for row in range(length)[:: -1 if loop.reverse else 1]:
            if self.edges > limit:
                results = self._any_number(loop, [*carries, *operands[loop.carries :]])
                rows += [results[loop.carries :]] * (length - len(rows))
            else:
                slices = [x.moved(itemgetter(row)) for x in operands[loop.carries : stop]]
                results = self.program(loop.body, [*carries, *slices, *others])
                rows.append(results[loop.carries :])
            carries = results[: loop.carries]
            if len(rows) == length:
                break
        if not rows:
            return [*carries, *(unknown((0, *x.shape)) for x in loop.outputs[loop.carries :] if x)]
        return [*carries, *map(_stacked, zip(*rows[:: -1 if loop.reverse else 1], strict=True))]


def _stacked(rows: Sequence[Array]) -> Array:
    if all(x.known for x in rows):
        return Array(values=np.stack([x.values for x in rows]))
    return Array(np.stack([x.vertices for x in rows]))
