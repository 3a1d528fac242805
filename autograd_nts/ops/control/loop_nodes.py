"""A loop, and the loop that goes back through its passes, as array expressions."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import partial, reduce
from operator import or_
from typing import Any, NamedTuple

import numpy as np

from ...core.boundaries import Bounded
from ...core.expansion import Specs, Wanted
from ...core.lower import Lowered, Lowering, Nodes, Outgrown, Roles
from ...core.program import Attrs, Program, Variable
from ...core.staging import call_program
from ...ir.nodes import INDEX, Builder, Node
from ...ir.regions import Region
from ...ir.windows import Window
from ...ir.zeros import Care, Role

SMALL = 16  # elements; beyond that, a transcendental function costs less than the memory for it
MANY_PASSES = 50_000  # for fewer, a float64 total is not worth halving a batch's vector lanes
TAPE_BYTES = 2**20  # that are set aside at first for the passes of a `while_loop`
_CHEAP = frozenset(
    ("add", "sub", "mul", "div", "neg", "sqrt", "fabs", "cast", "select", "copysign")
)


class Loop(NamedTuple):
    """A loop's settings. Its operands are the carries, the arrays to slice, and the rest.

    `body` takes the same, with one slice of each of those arrays. It gives the next carries, and
    then what is to be stacked. Without a `length`, the first carry tells whether to go on.
    """

    body: Program
    carries: int
    sliced: int = 0
    length: int | None = None
    reverse: bool = False
    max_steps: int | None = None
    checkpoints: int | None = None
    derivatives: tuple[int, ...] = ()  # the results that are tangents

    def settings(self) -> dict[str, Any]:
        """Without the defaults."""
        fields = self._asdict().items()
        return {key: x for key, x in fields if x != self._field_defaults.get(key, ...)}

    @property
    def inputs(self) -> Specs:
        return self.body.specs_of(self.body.inputs)

    @property
    def outputs(self) -> Specs:
        return self.body.specs_of(self.body.outputs)

    def reads(self) -> list[set[int]]:
        """For each result, the float operands that it depends on, through any number of passes."""
        found: dict[Variable, int] = defaultdict(int)
        found.update(
            {
                x: 1 << n
                for n, (x, spec) in enumerate(zip(self.body.inputs, self.inputs, strict=True))
                if spec and spec.floating
            }
        )
        for operator, _, inputs, outputs, *_ in self.body.instructions:
            mask = (
                reduce(or_, [found[x] for x in inputs], 0)
                if operator and operator.differentiable
                else 0
            )
            found.update(
                {x: mask for x in outputs if x is not None and self.body.specs[x].floating}
            )
        masks, before = [found[x] for x in self.body.outputs], None
        while masks != before:
            before = masks
            masks = [
                reduce(or_, [masks[n] for n in range(self.carries) if x >> n & 1], x) for x in masks
            ]
        masks[: self.carries] = [
            x | found[self.body.inputs[n]] for n, x in enumerate(masks[: self.carries])
        ]
        return [{n for n in range(x.bit_length()) if x >> n & 1} for x in masks]


class _Forward(NamedTuple):
    region: Region
    inputs: list[Node]  # of the body
    roles: Roles
    outputs: Nodes
    output_roles: Roles
    row: Node


def _row(builder: Builder, loop: Loop, index: Node) -> Node:
    if not loop.reverse or loop.length is None:
        return index
    return builder.map("sub", builder.full((), loop.length - 1, INDEX), index)


def _forward(lowering: Lowering, loop: Loop, nodes: Sequence[Node], roles: Roles) -> _Forward:
    """The loop is built once, so its gradient saves values in the passes that give its results."""
    builder = lowering.builder
    key = (loop, builder.pinned, *nodes, *(role is Role.DERIVATIVE for role in roles))
    if key in lowering.loops:
        return lowering.loops[key]
    limit = loop.max_steps if loop.length is None else loop.length
    region = Region(builder, None if limit is None else builder.full((), limit, INDEX))
    row, stop = _row(builder, loop, region.index), loop.carries + loop.sliced
    inputs = [
        region.carry(lowering.zeros.derivative(x, role) if n in loop.derivatives else x)
        for n, (x, role) in enumerate(zip(nodes[: loop.carries], roles, strict=False))
    ]
    inputs += [*(builder.gather(x, row) for x in nodes[loop.carries : stop]), *nodes[stop:]]
    carried = (
        Role.DERIVATIVE if n in loop.derivatives else Role.VARYING if loop.derivatives else None
        for n in range(loop.carries)
    )
    with lowering.inside(region, pinned=not loop.length):
        if type(loop.body) is Bounded:  # a Python loop, which may lie in a backward pass
            outputs, kinds = lowering.program(loop.body, inputs, roles)
        else:
            plain = Role.VARYING if Role.VARYING in roles else None
            roles = (*carried, *roles[loop.carries :])
            outputs = lowering.body(loop.body, inputs, roles, loop.derivatives)
            places = range(len(outputs))
            kinds = tuple([Role.DERIVATIVE if n in loop.derivatives else plain for n in places])
    nexts = [*filter(None, outputs[: loop.carries])]
    region.close(nexts, nodes, (nodes[0], nexts[0]) if loop.length is None else None)
    return lowering.loops.setdefault(key, _Forward(region, inputs, roles, outputs, kinds, row))


def _within_limit(builder: Builder, loop: Loop, forward: _Forward, x: Node) -> Node:
    if loop.max_steps is None:
        return x
    message = f"the loop has not ended after max_steps={loop.max_steps} passes"
    going = forward.region.final(forward.inputs[0])
    return builder.check(x, going, going, TooManySteps, message)


class TooManySteps(RuntimeError, ValueError):
    """A `while_loop` would exceed its `max_steps`."""


def lower_loop(lowering: Lowering, loop: Loop, nodes: Sequence[Node], roles: Roles) -> Lowered:
    forward = _forward(lowering, loop, nodes, roles)
    results = [forward.region.final(x) for x in forward.inputs[: loop.carries]]
    results += [
        forward.region.stacked(x, forward.row, loop.length or 0)
        for x in filter(None, forward.outputs[loop.carries :])
    ]
    results = [_within_limit(lowering.builder, loop, forward, x) for x in results]
    return results, forward.output_roles


def _is_worth_saving(node: Node, scope: int) -> bool:
    """Whether reading it back costs less than computing it again."""
    if node.kind == "map":
        return node.dtype.kind == "f" and node.detail[0] not in _CHEAP and node.size <= SMALL
    if node.kind == "reduce" and node.detail[0] != "add":
        return False  # its gradient looks for the element that equals it, to the last bit
    largest = max((x.size for x in node.args if x.scope & scope), default=0)
    shrinks = node.kind in ("reduce", "gather") and 4 * node.size <= largest
    return shrinks or node.kind in ("contract", "result")


def _tape_rows(lowering: Lowering, loop: Loop, forward: _Forward) -> tuple[int, Node]:
    """The rows that saved values have, and the number of passes, which is checked against them."""
    builder = lowering.builder
    if loop.length is not None:
        return loop.length, builder.full((), loop.length, INDEX)
    carried = sum(x.size * x.dtype.itemsize for x in forward.inputs[: loop.carries])
    rows = min(max(lowering.tape_rows, TAPE_BYTES // carried), loop.max_steps or 2**62)
    passes = _within_limit(builder, loop, forward, forward.region.final(forward.region.index))
    too_many = builder.map("less", builder.full((), rows, INDEX), passes)
    return rows, builder.check(passes, too_many, passes, Outgrown, "{}")


def _outer_products(builder: Builder, x: Node) -> tuple[list[list[Node]], list[Node]]:
    """A matrix as a sum: the column and the row of each outer product, and the other terms."""
    products, others, pending = [], [], [x]
    while pending:
        term = pending.pop()
        turned = term.kind == "view" and term.detail == Window.arranging(x.shape[::-1], (1, 0))
        whole = term.args[0] if turned else term
        name = whole.detail[0] if whole.kind == "map" and whole.size == x.size else None
        args = sorted(whole.args, key=lambda each: each.shape[-1:])
        shapes = [(1, *each.shape)[-2:] for each in args]
        if name == "add" and not turned and shapes == [x.shape] * 2:
            pending += args
        elif name == "mul" and shapes == [(whole.shape[0], 1), (1, whole.shape[1])]:
            products.append([builder.reshape(z, (z.size,)) for z in args[:: -1 if turned else 1]])
        else:
            others.append(term)
    return products, others


def _total_dtype(loop: Loop, x: Node) -> np.dtype:
    """A sum over many passes would lose their small terms in its own type."""
    is_long = (loop.length or 0) > MANY_PASSES
    return np.promote_types(x.dtype, "f8" if is_long and x.size <= SMALL else "f4")


def lower_pullback(
    lowering: Lowering, loop: Loop, nodes: Nodes, roles: Roles, wanted: Wanted
) -> Lowered:
    """`nodes` are the loop's operands, and then a cotangent or `None` for each of its results."""
    builder, count = lowering.builder, len(loop.body.inputs)
    operands, given = [*filter(None, nodes[:count])], nodes[count:]
    forward = _forward(lowering, loop, operands, roles[:count])
    reads = loop.reads()
    useful = set().union(*(reads[n] for n, x in enumerate(given) if x))
    sought = {n for n in useful if wanted is None or wanted[n]}
    carried = [n for n in range(loop.carries) if n in useful and reads[n] & sought]
    rows, passes = _tape_rows(lowering, loop, forward)

    region = Region(builder, passes, within=forward.region)
    last = builder.map("sub", passes, builder.full((), 1, INDEX))
    index = region.bound[forward.region.index] = builder.map("sub", last, region.index)
    saved = forward.inputs[: loop.carries]
    if loop.carries and not loop.checkpoints:
        saved = saved + [x for x in forward.region.body if _is_worth_saving(x, forward.region.bit)]
    for x in saved:
        if x.size:
            region.bound[x] = builder.gather(
                forward.region.stacked(x, forward.region.index, rows), index
            )

    def zeros(like: Node) -> Node:
        return builder.full(like.shape, 0.0 if lowering.care is Care.PLAIN else -0.0, like.dtype)

    cotangents: list[Node | None] = [None] * loop.carries
    for n in carried:
        cotangents[n] = region.carry(given[n] or zeros(operands[n]))
    cotangents += [x and builder.gather(x, forward.row) for x in given[loop.carries :]]
    shared = [n for n in sorted(sought) if n >= loop.carries + loop.sliced]
    # Passes that carry nothing can run side by side, if they add to no common total.
    apart = not loop.carries and all(operands[n].size <= SMALL**2 for n in shared)
    totals = {
        n: region.carry(builder.cast(zeros(operands[n]), _total_dtype(loop, operands[n])))
        for n in ([] if apart else shared)
    }
    with lowering.inside(region, pinned=not loop.length, scope=forward.region.bit):
        found, _ = lowering.operator(
            call_program.gradient,
            Attrs({"program": loop.body}),
            (
                *loop.inputs,
                *(
                    x and spec and spec.replace()
                    for x, spec in zip(cotangents, loop.outputs, strict=True)
                ),
            ),
            [*forward.inputs, *cotangents],
            (*forward.roles, *[Role.DERIVATIVE] * len(cotangents)),
            tuple([n in sought or n in carried for n in range(count)]),
        )
        parts = {n: found[n] or zeros(forward.inputs[n]) for n in (*carried, *sought)}
        # A matrix that multiplies vectors gets its gradient from one product, after the loop.
        waits = lowering.care is Care.PLAIN and (loop.length or 0) > 1
        terms = {
            n: _outer_products(builder, parts[n])
            if waits and len(x.shape) == 2 and min(x.shape) >= SMALL
            else ([], [parts[n]])
            for n, x in totals.items()
        }
        add = partial(lowering.on_derivatives, "elementwise_add")
        sums = [
            reduce(add, [builder.cast(term, x.dtype) for term in terms[n][1]], x)
            for n, x in totals.items()
        ]
    region.close([*(parts[n] for n in carried), *sums], [*filter(None, nodes), forward.region.node])

    results: list[Node | None] = [None] * count
    for n in sought:
        if n < loop.carries or n in totals:
            total = region.final(totals.get(n) or cotangents[n])  # type: ignore[arg-type]
            total = builder.cast(total, operands[n].dtype)
            for factors in terms[n][0] if n in terms else ():
                a, b = (region.stacked(x, region.index, rows) for x in factors)
                total = add(total, builder.contract(a, b, ((0, 1), (0, 2), (1, 2))))
            results[n] = total
            continue
        results[n] = stack = region.stacked(parts[n], forward.row, rows)
        if n in shared:
            total = lowering.on_derivatives("reduce", stack, combine="add", axes=(0,))
            results[n] = builder.reshape(total, operands[n].shape)
    return results, (Role.DERIVATIVE,) * count
