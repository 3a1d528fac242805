"""Loops among array expressions. A branch is a loop of at most one pass.

A body's nodes are built like any others, from its `variable`s. Each node's `scope` has a bit for
every loop whose variables it depends on, so what does not change between passes lies outside
without being moved there.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .nodes import BOOL, INDEX, Builder, Node


class Region:
    """One loop. Its first carries are whether to go on, and the number of the pass, from 0.

    Make it, add its carries, build the body, and `close` it. Ask for results at any time after.
    """

    def __init__(self, builder: Builder, limit: Node | None, within: Region | None = None) -> None:
        """It makes at most `limit` passes. It may use nodes of the earlier loop that it is
        `within`: each that `bound` does not replace is computed again.
        """
        self.builder, self.limit = builder, limit
        self.bit = builder.new_scope()
        self.scope = self.bit | (within.bit if within else 0)
        self.variables: list[Node] = []
        self.inits: list[Node] = []
        self.nexts: list[Node] = []
        self.bound: dict[Node, Node] = {}  # what stands for each of these inside the loop
        self.checks: list[Node] = []  # that each pass must run
        self.carry(builder.full((), True, BOOL))
        self.index = self.carry(builder.full((), 0, INDEX))
        self.start = builder.count

    @property
    def length(self) -> int | None:
        """The number of passes, if it is known."""
        known = self.limit is not None and self.limit.literal is not None and not self.conditional
        return int(self.limit.literal) if self.limit and known else None

    def carry(self, init: Node) -> Node:
        """A new variable, which starts as `init`."""
        self.inits.append(init)
        self.variables.append(
            self.builder.variable(self.bit, len(self.inits), init.shape, init.dtype)
        )
        return self.variables[-1]

    def inside(self, node: Node) -> Node:
        """`node`, such that what is computed from it is computed only if a pass runs."""
        if node.literal is not None or not node.size:
            return node
        twin = self.builder.variable(self.bit, node, node.shape, node.dtype)
        self.bound[twin] = node
        return twin

    def close(
        self,
        nexts: Sequence[Node],
        operands: Sequence[Node],
        condition: tuple[Node, Node] | None = None,
    ) -> None:
        """`operands` are what the body reads from outside. `condition` is whether to make the first
        pass, and whether to make the next.
        """
        builder, self.conditional = self.builder, condition is not None
        following = builder.map("add", self.index, builder.full((), 1, INDEX))
        first, again = condition or (self.inits[0],) * 2
        if self.limit is not None:
            tests = (builder.map("less", x, self.limit) for x in (self.inits[1], following))
            pairs = zip(tests, (first, again), strict=True)
            first, again = (builder.map("and", *x) if condition else x[0] for x in pairs)
        self.inits[0], self.nexts = first, [again, following, *nexts]
        self.body = [x for x in builder.since(self.start) if x.scope & self.bit]
        self.node = builder.loop(self, [*self.inits, *operands])

    def final(self, variable: Node) -> Node:
        """What a variable holds after the last pass."""
        return self.builder.loop_result(self.node, variable, variable.shape, variable.dtype)

    def stacked(self, node: Node, row: Node, rows: int) -> Node:
        """What `node` was in each pass, in that pass's `row`. Other rows hold anything."""
        return self.builder.loop_result(self.node, (node, row), (rows, *node.shape), node.dtype)

    def summed(self, result: Node) -> Node | None:
        """The sum of a stack's rows, as one more carry; unless that would tie passes together."""
        if not isinstance(result.detail, tuple) or len(self.variables) == 2 or self.length is None:
            return None
        builder, (term, _) = self.builder, result.detail
        wide = np.dtype(float) if term.dtype.kind == "f" else term.dtype
        total = self.carry(builder.full(term.shape, 0, wide))
        self.nexts.append(builder.map("add", total, builder.cast(term, wide)))
        return builder.cast(self.final(total), term.dtype)
