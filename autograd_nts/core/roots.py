"""Remembers how a square root was made, so that its square can be differentiated without it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .levels import Level
from .opdef import OpDef
from .program import Attrs
from .value import Symbol, Value

FARTHEST = 4  # operators between a root and its square; each keeps its operands alive

# The operators that pass on a root, by fluid name: their square, from their operands' squares.
PASSING: dict[str, Callable[..., Any]] = {}

# The operators that may give a sum of squares: its `Value.squares`, from their inputs.
SQUARES: dict[str, Callable[..., Any]] = {}


class Root(NamedTuple):
    """`squared(*inputs, **attrs)` is the square of the value that has this as its `root_of`."""

    squared: Callable[..., Any]
    inputs: list[Value | None]
    attrs: Attrs
    distance: int


def mark_root(result: Value, operator: OpDef, inputs: Sequence[Value | None], attrs: Attrs) -> None:
    """Note that `result` is a root, if the operator takes one or passes one on."""
    differentiable = result.mask or (type(result.data) is Symbol and not result.data.frozen)
    if not differentiable or result.spec.complex:
        return
    unseen = Level.live & ~result.mask
    kept, distance = [], 0
    for x in inputs:
        if x and x.root_of and x.root_of.distance < FARTHEST and not x.mask & unseen:
            kept.append(x)
            distance = max(distance, x.root_of.distance + 1)
        else:
            kept.append(x and x.without(unseen))  # type: ignore[arg-type]
    if squared := operator.squared or (distance and PASSING.get(operator.name)):
        result.root_of = Root(squared, kept, attrs, distance)  # type: ignore[arg-type]
