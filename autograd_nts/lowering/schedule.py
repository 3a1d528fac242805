"""Turns groups of nodes into steps, and decides how each array lies in memory.

A view is only a change of strides. A loop runs, and lays its results out, in the order in which
most of its operands lie. So a layout that suits one product carries through the layers after it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, groupby
from math import prod

import numpy as np

from ..ir.fourier import transform_in
from ..ir.nodes import Node
from ..ir.steps import (
    COUNTER,
    Access,
    Buffer,
    Check,
    Contract,
    Host,
    Jump,
    Lapack,
    Loop,
    Routine,
    Scalar,
    Schedule,
    Shape,
    Step,
    Store,
    copy_loop,
    dense_strides,
)
from ..ir.windows import Window
from .bodies import Body, with_bodies
from .fusion import ALIASES, Group, fuse
from .layouts import (
    VECTOR,
    Factor,
    best_order,
    home_of,
    is_repeated,
    loop_order,
    reshaped,
    rows_and_columns,
)
from .memory import Unroll, plan_memory
from .packing import with_invariants_packed, with_lefts_packed, with_rights_packed
from .strips import in_strips

# Other numbers are run-time data, so that a new batch size or learning rate compiles nothing.
_COMPILED_IN = (0, 1, -1, 2, 0.5)


class _Scheduler:
    """Makes the steps that write `outputs` to the buffers `wanted`."""

    def __init__(
        self, inputs: Sequence[Buffer], outputs: Sequence[Node], wanted: Sequence[Buffer]
    ) -> None:
        self.inputs, self.outputs, self.wanted = inputs, outputs, wanted
        self.homes = homes = dict[Node, Access]()
        for node, buffer in zip(outputs, wanted, strict=True):
            source, strides = home_of(node)
            homes.setdefault(source, Access(buffer, 0, strides))
        self.wishes = {node: access.strides for node, access in homes.items()}
        self.steps: list[Step] = []
        self.places: dict[Node, Access] = {}
        self.copies: dict[tuple[Node, Shape], Access] = {}
        self.turned: dict[tuple[Access, Shape], Access] = {}
        self.results: dict[Node, list[Access]] = {}
        self.origins: tuple[object, ...] = ()
        self.outside: dict[Node, Callable[..., Access]] = {}  # `dense` of what a body only reads

    def add(self, step: Step) -> None:
        step.origins = self.origins
        self.steps.append(step)

    def new(self, node: Node, order: Sequence[int] | None = None) -> Access:
        """Memory for a node. A result of the program has its own."""
        own = Access(Buffer(node.dtype, node.size), 0, dense_strides(node.shape, order))
        self.places[node] = self.homes.get(node, own)
        return self.places[node]

    def laid_out(self, node: Node, order: Sequence[int] | None = None) -> Access:
        """Memory in just this order. If a result has another, it is copied there afterwards."""
        strides = dense_strides(node.shape, order)
        if self.new(node, order).strides != strides:
            self.places[node] = Access(Buffer(node.dtype, node.size), 0, strides)
        return self.places[node]

    def place(self, node: Node) -> Access:
        """Where a node lies. Views are worked out when they are first needed."""
        chain = [node]
        while chain[-1] not in self.places and chain[-1].kind in ALIASES:
            chain.append(chain[-1].args[0])
        for each in reversed(chain):
            if each not in self.places:
                self.places[each] = self._locate(each)
        return self.places[node]

    def _locate(self, node: Node) -> Access:
        dense = dense_strides(node.shape)
        match node.kind:
            case "input":
                return Access(self.inputs[node.detail], 0, dense)
            case "constant":
                data = np.frombuffer(node.detail, node.dtype)
                return Access(Buffer(node.dtype, node.size, constant=data), 0, dense)
            case "iota":
                return Access(COUNTER, 0, dense)
            case "empty":
                return Access(Buffer(node.dtype, node.size), 0, dense)
            case "result":
                return self.results[node.args[0]][node.detail]
            case "view":
                return node.detail.apply(self.places[node.args[0]])
            case "barrier":
                return self.places[node.args[0]]
        (source,) = node.args
        same = reshaped(self.places[source], source.shape, node.shape)
        return same or self.dense(source)._replace(strides=dense)

    def copy(self, source: Access, target: Access, shape: Shape) -> Access:
        self.add(copy_loop(source, target, shape, best_order(shape, [target])))
        return target

    def dense(self, node: Node, order: Sequence[int] | None = None) -> Access:
        """The node in gapless memory, in this order of axes. It is copied if need be, once."""
        if node in self.outside:
            return self.outside[node](order)
        access, strides = self.place(node), dense_strides(node.shape, order)
        if not node.size or (access.strides == strides and access.buffer is not COUNTER):
            return access
        if (node, strides) not in self.copies:
            target = Access(Buffer(node.dtype, node.size), 0, strides)
            self.copies[node, strides] = self.copy(access, target, node.shape)
        return self.copies[node, strides]

    def spread(self, node: Node, shape: Shape) -> Access:
        """Where a node lies when it is broadcast to `shape`."""
        access = self.place(node)
        return (
            access if node.shape == shape else Window.broadcasting(node.shape, shape).apply(access)
        )

    def run_all(self, others: Sequence[Node]) -> None:
        """`others` are computed too."""
        groups = fuse([*self.outputs, *others])
        for group in reversed(groups):  # the terms of a sum of products should lie as the sum does
            if group.product and group.root in self.wishes:
                terms = (x for x in group.root.args if x.shape == group.root.shape)
                self.wishes.update(dict.fromkeys(terms, self.wishes[group.root]))
        self.deliver(early=True)  # a slice of an input is taken before the input may be overwritten
        for group in groups:
            self.run(group)
        self.deliver(early=False)

    def deliver(self, early: bool) -> None:
        for node, buffer in zip(self.outputs, self.wanted, strict=True):
            if node.size and early == (node.kind == "view" and node.args[0].kind == "input"):
                self.origins = (node.origin,)
                source, target = self.place(node), Access(buffer, 0, dense_strides(node.shape))
                if source != target:
                    self.copy(source, target, node.shape)

    def repeat(self, node: Node) -> None:
        """Carries' next values get memory of their own, which is merged later if it can be."""
        body: Body = node.detail
        firsts = node.args[: len(body.nexts)]
        carries, nexts = ([Buffer(x.dtype, x.size) for x in firsts] for _ in range(2))
        places = [
            Access(buffer, 0, dense_strides(x.shape))
            for buffer, x in zip(carries, firsts, strict=True)
        ]
        for first, place in zip(firsts, places, strict=True):
            if first.kind != "empty":
                self.copy(self.place(first), place, first.shape)
        inner = _Scheduler((), body.nexts, nexts)
        inner.origins = self.origins
        read = zip(body.variables[len(firsts) :], node.args[len(firsts) :], strict=True)
        inner.outside = {variable: partial(self.dense, x) for variable, x in read}
        inner.places.update(
            zip(body.variables, [*places, *map(self.place, node.args[len(firsts) :])], strict=True)
        )
        stacks = [
            Access(Buffer(x.dtype, rows * x.size), 0, dense_strides((rows, *x.shape)))
            for x, _, rows in body.stacks
        ]

        def push(early: bool) -> None:
            for (x, row, rows), stack in zip(body.stacks, stacks, strict=True):
                if early == (x.kind == row.kind == "variable"):  # before a carry is written over
                    inner.add(
                        Routine(
                            "scatter", (rows, 1, x.size), (inner.dense(row), inner.dense(x)), stack
                        )
                    )

        push(early=True)
        inner.run_all([*body.checks, *(x for stack in body.stacks for x in stack[:2])])
        inner.origins = self.origins
        push(early=False)
        for carry, following in sorted(
            zip(carries, nexts, strict=True), key=lambda pair: -pair[0].size
        ):
            inner.copy(Access(following, 0, (1,)), Access(carry, 0, (1,)), (carry.size,))
        start = Jump(places[0], places[1], body.length, independent=len(carries) == 2)
        self.add(start)
        self.steps += inner.steps
        self.add(replace(start, back=True, carries=tuple(zip(carries, nexts, strict=True))))
        self.results[node] = [*places, *stacks]

    def run(self, group: Group) -> None:
        root = group.root
        members = (*filter(None, [group.product]), *(x for x in group.maps if x is not root), root)
        self.origins = tuple({id(node.origin): node.origin for node in members}.values())
        if group.domain is not None:
            self.loop(group, group.domain)
        elif group.product or root.kind == "contract":
            self.product(root, group.product or root)
        elif root.kind == "check":
            failed, witness = map(self.dense, root.args[1:])
            self.add(Check(failed, witness, *root.detail))
            self.places[root] = self.place(root.args[0])
        elif root.kind == "host":
            function, types = root.detail
            self.results[root] = [Access(Buffer(t, prod(s)), 0, dense_strides(s)) for s, t in types]
            results = zip(self.results[root], (shape for shape, _ in types), strict=True)
            operands = tuple((self.dense(arg), arg.shape) for arg in root.args)
            self.add(Host(function, operands, tuple(results)))
        elif root.kind == "repeat":
            self.repeat(root)
        elif root.kind == "lapack":
            self.lapack(root)
        else:
            self.routine(root)
        if root in self.homes and self.places.get(root, self.homes[root]) != self.homes[root]:
            self.places[root] = self.copy(self.places[root], self.homes[root], root.shape)

    def lapack(self, node: Node) -> None:
        """A routine writes to copies of its arguments. Those go if the original is not needed."""
        name, batch, written = node.detail
        own, operands = {}, []
        for i, x in enumerate(node.args):
            if i in written:
                own[i] = Access(Buffer(x.dtype, x.size), 0, dense_strides(x.shape))
                if x.kind != "empty":
                    self.copy(self.place(x), own[i], x.shape)
            shared = prod(x.shape[: len(batch)]) == 1
            stride = 0 if shared else prod(x.shape[len(batch) :])
            operands.append((own.get(i) or self.dense(x))._replace(strides=(stride,)))
        self.results[node] = [own[i] for i in written]
        results = tuple(operands[i] for i in written)
        self.add(Lapack(name, (prod(batch),), tuple(operands), results[0], results))

    def routine(self, node: Node) -> None:
        first, *rest = node.args
        if node.kind == "rows":
            sizes, (name, ranks) = (prod(node.shape[:-1]), node.shape[-1]), node.detail
            self.add(Routine(name, sizes, (self.dense(first),), self.laid_out(node), ranks=ranks))
            return
        if node.kind == "mix":  # the result lies as the operand does
            order = best_order(first.shape, [self.place(first)])
            lengths, n = [node.shape[axis] for axis in order], order.index(node.detail)
            counts = prod(lengths[:n]), first.shape[node.detail], lengths[n], prod(lengths[n + 1 :])
            operands = self.dense(first, order), *map(self.dense, rest)
            self.add(Routine("mix", counts, operands, self.laid_out(node, order)))
            return
        rows = (first.shape[0], rest[0].size, prod(first.shape[1:]))
        if node.kind == "gather":
            self.add(
                Routine("gather", rows, tuple(map(self.dense, node.args)), self.laid_out(node))
            )
        else:
            operands = tuple(map(self.dense, rest))
            out = self.copy(self.place(first), self.laid_out(node), node.shape)
            self.add(Routine("scatter_add" if node.detail else "scatter", rows, operands, out))

    def loop(self, group: Group, shape: Shape) -> None:
        root = group.root
        body: list[Scalar] = []
        loads: dict[Access, int] = {}
        lines: dict[Node | Access, int] = {}

        def append(key: Node | Access, line: Scalar) -> int:
            if key not in lines:
                lines[key] = len(body)
                body.append(line)
            return lines[key]

        def load(access: Access) -> int:
            number = loads.setdefault(access, len(loads))
            return append(access, Scalar("load", access.buffer.dtype, detail=number))

        def line(node: Node) -> int:
            if node in lines:
                return lines[node]
            if node.literal in _COMPILED_IN and not (
                node.literal == 0 and np.signbit(node.literal)
            ):
                return append(node, Scalar("literal", node.dtype, detail=node.literal.item()))
            return load(self.spread(node, shape))

        for node in (maps := group.maps):
            name, detail = node.detail
            append(node, Scalar(name, node.dtype, tuple(map(line, node.args)), detail))
        last = line(root if root.kind == "map" else root.args[-1])
        reals = group.reals and line(group.reals.args[1])
        kept = [node for node in maps if node in group.stored or node is root]
        fixed = [self.homes[node] for node in kept if node in self.homes]
        if root.kind == "update":
            window, add = root.detail
            target = window.apply(whole := self.updated(root, group.reals or root, list(loads)))
            fixed.append(target)
        combine, reduced = root.detail if root.kind == "reduce" else (None, ())
        order = loop_order(shape, [*loads, *fixed], reduced)
        stores = [Store(self.new(node, order), lines[node]) for node in kept]
        if root.kind == "reduce":
            stores.append(Store(self.new(root, order), last, combine))
        elif root.kind == "update":
            total = append(root, Scalar("add", root.dtype, (last, load(target)))) if add else last
            stores.append(Store(target, total))
            if group.reals and reals is not None:
                stores.append(Store(group.reals.detail[0].apply(whole), reals))

        def ordered(access: Access) -> Access:
            return access._replace(strides=tuple(access.strides[axis] for axis in order))

        lengths = tuple(shape[axis] for axis in order)
        self.add(
            Loop(
                lengths,
                tuple(self.along_rows(ordered(x), lengths) for x in loads),
                tuple(body),
                tuple(store._replace(access=ordered(store.access)) for store in stores),
                tuple(order.index(axis) for axis in reduced),
            )
        )

    def along_rows(self, access: Access, shape: Shape) -> Access:
        """An operand that a large loop would gather again and again is copied to suit it."""
        gathered = shape and access.strides[-1] not in (0, 1) and access.buffer is not COUNTER
        if not (gathered and shape[-1] >= VECTOR and is_repeated(access, shape)):
            return access
        own = tuple(n if step else 1 for n, step in zip(shape, access.strides, strict=True))
        if (access, own) not in self.turned:
            target = Access(Buffer(access.buffer.dtype, prod(own)), 0, dense_strides(own))
            self.add(copy_loop(access, target, own, range(len(own))))
            self.turned[access, own] = target
        return self.turned[access, own]

    def updated(self, node: Node, first: Node, sources: Sequence[Access]) -> Access:
        """Memory for an update, holding the base of the `first` one in its loop.

        The copy goes if the base is not needed again.
        """
        base, window = first.args[0], node.detail[0]
        order = best_order(node.shape, [self.place(base)])
        if base.kind == "empty" or base.literal is not None:  # free to lie as the values do
            inner = best_order(window.shape, sources)
            ranks = {axis: rank for rank, i in enumerate(inner) for axis, _ in window.moves[i]}
            moving = iter(sorted(ranks, key=ranks.__getitem__))
            order = [next(moving) if axis in ranks else axis for axis in range(len(node.shape))]
        whole = self.new(node, order)
        return whole if base.kind == "empty" else self.copy(self.place(base), whole, node.shape)

    def product(self, root: Node, product: Node) -> None:
        (a, b), (left, right, out) = product.args, product.detail
        sizes = dict(zip(left + right, a.shape + b.shape, strict=True))
        factors = Factor(left, self.place(a).strides), Factor(right, self.place(b).strides)
        rows, columns = rows_and_columns(*factors, out, sizes, self.wishes.get(root))
        if columns[0] in left:
            a, b, left, right = b, a, right, left
        labels = [*rows, *columns, *(label for label in left if label not in out)]
        roles = "".join("b" if label in right else "m" for label in rows) + "n" * len(columns)
        roles = roles.ljust(len(labels), "k")
        order = [out.index(label) for label in (*rows, *columns)]

        def over_labels(access: Access, own: Shape) -> Access:
            strides = dict(zip(own, access.strides, strict=True))
            return access._replace(strides=tuple(strides.get(label, 0) for label in labels))

        operands = [
            over_labels(self.dense(x) if self.place(x).buffer is COUNTER else self.place(x), own)
            for x, own in ((a, left), (b, right))
        ]
        strides, addend = dense_strides(root.shape, order), None
        if root is not product:
            (other,) = (arg for arg in root.args if arg is not product)
            addend = self.spread(other, root.shape)
            if any(addend.strides[axis] != strides[axis] for axis in order[len(rows) :]):
                addend = self.copy(
                    addend, Access(Buffer(root.dtype, root.size), 0, strides), root.shape
                )
        target = self.laid_out(root, order)
        shape = tuple(sizes[label] for label in labels)
        ends = (over_labels(target, out), addend and over_labels(addend, out))
        self.add(Contract(shape, roles, operands[0], operands[1], *ends))


def _for_cores(steps: list[Step], state: Container[Buffer], threads: int) -> list[Step]:
    """Packs factors and cuts chains into strips, between each two jumps."""
    carries = {old for step in steps if isinstance(step, Jump) for old, _ in step.carries}

    def is_edge(step: Step) -> bool:
        """Carries alone are written twice, so these steps must keep their places.

        No axis can be followed through a Fourier transform, so each side finds its own batch.
        """
        if transform_in(step):
            return True
        return isinstance(step, Jump) or any(x.buffer in carries for x in step.writes)

    runs = [
        x
        for edge, run in groupby(steps, is_edge)
        for x in ([[step] for step in run] if edge else [[*run]])
    ]
    runs = [with_lefts_packed(run) for run in runs]
    users: dict[Buffer, list[Step]] = defaultdict(list)
    for step in chain.from_iterable(runs):
        for access in (*step.reads, *step.writes):
            users[access.buffer].append(step)
    steps = [x for run in runs for x in with_rights_packed(in_strips(run, users, state, threads))]
    return steps if len(runs) == 1 else with_invariants_packed(steps)


def schedule(
    inputs: Sequence[tuple[int, np.dtype]],
    outputs: Sequence[Node],
    overwrites: Mapping[int, int | None],
    checks: Sequence[Node],
    has_loops: bool,
    threads: int = 0,
    unroll: Unroll | None = None,
) -> Schedule:
    """The steps of a call that passes arrays for `inputs` (size, dtype), then for `outputs`.

    `overwrites` has the outputs whose memory holds something that must survive a failed run. It
    maps each to the input that is the same memory, if one is. With `threads`, the steps are
    arranged for that many cores and their caches. `checks` run though no output needs them.
    """
    given = [Buffer(dtype, size, argument=i) for i, (size, dtype) in enumerate(inputs)]
    wanted = [Buffer(x.dtype, x.size, argument=i) for i, x in enumerate(outputs, len(given))]
    roots = [*outputs, *checks]
    roots = with_bodies(roots) if has_loops else roots
    scheduler = _Scheduler(given, roots[: len(outputs)], wanted)
    scheduler.run_all(roots[len(outputs) :])
    shared = {wanted[out]: None if i is None else given[i] for out, i in overwrites.items()}
    steps = scheduler.steps
    if threads:
        state = {new for new, old in shared.items() if old}
        steps = _for_cores(steps, state, threads)
    return Schedule(*plan_memory(steps, shared, unroll), len(given) + len(wanted))
