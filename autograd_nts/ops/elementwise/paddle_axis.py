"""Paddle's setting `axis`: where the operand of lower rank lies among the axes of the other."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ...core.operator import Operator, operator_named
from ...core.tensor import Tensor
from ...ir.nodes import Builder, Node
from ...ir.steps import Shape
from ..primitives import mixed, regroup


def placed_shapes(shapes: Sequence[Shape], axis: int) -> Sequence[Shape]:
    """The shapes, with axes of length 1 added so that NumPy's broadcasting does the rest."""
    rank = max(map(len, shapes))
    spare = rank - min(map(len, shapes))
    if not -1 <= axis <= spare:
        listed = " and ".join(map(str, shapes))
        raise ValueError(f"for the shapes {listed}, axis must be from -1 to {spare}, not {axis}")
    before = spare if axis == -1 else axis
    return [s if len(s) == rank else (1,) * before + s + (1,) * (spare - before) for s in shapes]


def accept_axis(operator: Operator) -> None:
    """Let a binary elementwise operator take `axis`. Without it, nothing changes."""
    plain_lower, plain_rule = operator.lower, operator.rule
    assert plain_lower and plain_rule

    def lower(builder: Builder, *nodes: Node, weak: Sequence[bool], axis: int = -1) -> Node:
        if axis != -1:
            nodes = tuple(
                map(builder.reshape, nodes, placed_shapes([x.shape for x in nodes], axis))
            )
        return plain_lower(builder, *nodes, weak=weak)

    def rule(x: Tensor, y: Tensor, dy: Tensor, axis: int = -1) -> Any:
        if axis == -1:
            return plain_rule(x, y, dy)
        shapes, sum_to = placed_shapes([x.shape, y.shape], axis), operator_named("sum_to")
        found = plain_rule(*map(_reshaped, (x, y), shapes), dy)
        return [
            None if gradient is None else _reshaped(sum_to(gradient, shape=shape), own.shape)
            for gradient, shape, own in zip(found, shapes, (x, y), strict=True)
        ]

    @mixed
    def batch(batched: Sequence[bool], *operands: Tensor, axis: int = -1) -> Tensor:
        pairs = list(zip(operands, batched, strict=True))
        shapes = placed_shapes([x.shape[has:] for x, has in pairs], axis)
        whole = [x.shape[:has] + shape for (x, has), shape in zip(pairs, shapes, strict=True)]
        return operator(*map(_reshaped, operands, whole))

    operator.lower, operator.rule, operator.batch = lower, rule, batch


def _reshaped(x: Tensor, shape: Shape) -> Tensor:
    """A scalar is left alone, so that a Python one stays weak."""
    return x if x.shape == shape or x.spec.weak else regroup(x, shape=shape)
