"""Gives each loop a body of its own, with only the carries and results that are needed.

Afterwards a loop is a node of the kind `repeat`. Its arguments are the first values of its carries,
and then what its body reads from outside.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any

from ..ir.nodes import Node
from ..ir.regions import Region


@dataclass(eq=False)
class Body:
    """The loop's results are its carries' last values, and then its stacks."""

    variables: list[Node]  # one for each argument of the loop
    nexts: list[Node]
    stacks: list[tuple[Node, Node, int]]  # what is stacked, its row, and the number of rows
    checks: list[Node]
    length: int | None


class _Scope:
    """The nodes that are computed in one loop, or outside all loops."""

    def __init__(self, region: Region | None = None) -> None:
        self.region, self.bound = region, region.bound if region else {}
        self.places = {x: n for n, x in enumerate(region.variables)} if region else {}
        self.needed: set[Node] = set()
        self.loops: dict[Node, _Scope] = {}
        self.stacks: dict[tuple[Node, Node], int] = {}  # with their rows
        self.copies: dict[Node, Node] = {}
        self.outer: _Scope = self

    def is_outside(self, node: Node) -> bool:
        constant = node.literal is not None or node.kind in ("constant", "iota", "empty")
        return bool(self.region and not node.scope & self.region.scope and not constant)

    def needs(self, node: Node) -> Iterable[tuple[_Scope, Node]]:
        """What must be computed, and where, for `node` to be known here."""
        if self.is_outside(node):
            return [(self.outer, node)]
        if node in self.bound:
            return [(self, self.bound[node])]
        if self.region and (n := self.places.get(node)) is not None:
            return [(self.outer, self.region.inits[n]), (self, self.region.nexts[n])]
        if node.kind != "loop_result":
            return [(self, x) for x in node.args]
        (loop,) = node.args
        if loop not in self.loops:
            self.loops[loop] = _Scope(loop.detail)
            self.loops[loop].outer = self
        inner, wanted = self.loops[loop], node.detail
        if isinstance(wanted, tuple):
            inner.stacks[wanted] = node.shape[0]
        roots = (*loop.detail.variables[:2], *loop.detail.checks)
        return [(inner, x) for x in (*roots, *(wanted if isinstance(wanted, tuple) else [wanted]))]


class _Copier:
    """Copies are numbered anew, because what a loop binds was built after the nodes that use it."""

    def __init__(self) -> None:
        self.numbers = count()

    def new(self, like: Node, kind: str, args: Sequence[Node] = (), detail: Any = None) -> Node:
        node = Node()
        node.kind, node.args, node.detail, node.scope = kind, tuple(args), detail, 0
        node.shape, node.dtype, node.origin = like.shape, like.dtype, like.origin
        node.number = next(self.numbers)
        return node

    def copy_all(self, scope: _Scope) -> None:
        for node in sorted({*scope.needed, *scope.loops}, key=lambda x: x.number):
            if node not in scope.bound:  # each of those is read when it is first used
                self.copy(scope, node)

    def copy(self, scope: _Scope, node: Node) -> Node:
        if node not in scope.copies:
            scope.copies[node] = self._copy(scope, node)
        return scope.copies[node]

    def _copy(self, scope: _Scope, node: Node) -> Node:
        if node in scope.loops:
            return self._loop(scope, node)
        if scope.is_outside(node) or node in scope.places:
            return self.new(node, "variable")
        if node in scope.bound:
            return self.copy(scope, scope.bound[node])
        args = [self.copy(scope, x) for x in node.args]
        if node.kind != "loop_result":
            return self.new(node, node.kind, args, node.detail)
        inner = scope.loops[node.args[0]]
        results = [*(x for x in inner.places if x in inner.needed), *inner.stacks]
        return self.new(node, "result", args, results.index(node.detail))

    def _loop(self, scope: _Scope, node: Node) -> Node:
        inner, region = scope.loops[node], node.detail
        carries = [n for x, n in inner.places.items() if x in inner.needed]
        outside = sorted(filter(inner.is_outside, inner.needed), key=lambda x: x.number)
        args = [self.copy(scope, x) for x in (*(region.inits[n] for n in carries), *outside)]
        self.copy_all(inner)
        copy = partial(self.copy, inner)
        body = Body(
            [*map(copy, (*(region.variables[n] for n in carries), *outside))],
            [copy(region.nexts[n]) for n in carries],
            [(copy(x), copy(row), rows) for (x, row), rows in inner.stacks.items()],
            [*map(copy, region.checks)],
            region.length,
        )
        return self.new(node, "repeat", args, body)


def with_bodies(roots: Sequence[Node]) -> list[Node]:
    """Copies of the nodes, in which loops are of the kind `repeat`."""
    top = _Scope()
    pending = [(top, node) for node in roots]
    while pending:
        scope, node = pending.pop()
        if node not in scope.needed:
            scope.needed.add(node)
            pending += scope.needs(node)
    copier = _Copier()
    copier.copy_all(top)
    return [top.copies[node] for node in roots]
