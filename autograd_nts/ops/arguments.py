"""Shapes and axes, however users write them."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from typing import Any

from ..core.errors import AxisError

Axes = int | Sequence[int] | None
ArrayLike = Any  # a tensor, or anything that `nts.tensor` takes


def integers(value: int | Iterable[int]) -> tuple[int, ...]:
    """A shape or a list of axes, however it was written."""
    try:
        return (operator.index(value),)  # type: ignore[arg-type]
    except TypeError:
        if not isinstance(value, Iterable) or getattr(value, "ndim", 1) == 0:
            raise
    return tuple(map(operator.index, value))


def axis_of(axis: int, ndim: int) -> int:
    """The axis, counted from 0."""
    if not -ndim <= operator.index(axis) < ndim:
        raise AxisError(f"axis {axis} is out of range for a tensor with {ndim} axes")
    return int(axis) % ndim


def axes_of(axes: Axes, ndim: int) -> tuple[int, ...]:
    """The axes, counted from 0. `None` is all of them."""
    found = tuple(range(ndim)) if axes is None else tuple(axis_of(n, ndim) for n in integers(axes))
    if len(set(found)) < len(found):
        raise ValueError(f"an axis is repeated in {axes}")
    return found
