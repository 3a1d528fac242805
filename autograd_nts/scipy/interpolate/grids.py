"""Linear interpolation on a grid."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import nan
from typing import Any

from ... import ops
from ...core.tensor import Tensor, as_tensor
from ...ops.arguments import ArrayLike
from ...ops.checks import require
from ...ops.creation import inexact
from ..closures import floats
from ..options import named_in_errors, one_of, refuse

_METHODS = ("linear", "nearest")


def cell_of(knots: Tensor, x: Tensor) -> Tensor:
    """The interval that holds each point, or the nearest one."""
    return (ops.searchsorted(knots, x, "right") - 1).clip(0, max(len(knots) - 2, 0))


@dataclass(eq=False, init=False)
class RegularGridInterpolator:
    """`values` at the corners of a grid. `points` has each axis's knots, in either order."""

    grid: tuple[Tensor, ...]
    values: Tensor
    method: str
    bounds_error: bool
    fill_value: Any

    @named_in_errors
    def __init__(
        self,
        points: Sequence[ArrayLike],
        values: ArrayLike,
        method: str = "linear",
        bounds_error: bool = True,
        fill_value: ArrayLike = nan,
        **options: Any,
    ) -> None:
        refuse(**options)
        self.method, self.bounds_error = one_of("method", method, _METHODS), bounds_error
        self.values, self.fill_value, grid = inexact(as_tensor(values)).copy(), fill_value, []
        for axis, knots in enumerate(map(floats, points)):
            if knots.shape != self.values.shape[axis : axis + 1] or not knots.size:
                raise ValueError(
                    f"the knots {knots.shape} do not fit axis {axis} of {self.values.shape}"
                )
            falling = knots[0] > knots[-1]
            knots = ops.where(falling, knots[::-1], knots)
            self.values = ops.where(falling, ops.flip(self.values, axis), self.values)
            message = f"the knots of axis {axis} must be strictly ascending or descending"
            grid.append(require(knots, ops.diff(knots) > 0, message=message))
        self.grid = tuple(grid)

    @named_in_errors
    def __call__(self, xi: ArrayLike, method: str | None = None, *, nu: None = None) -> Tensor:
        """The values at points, whose coordinates lie along the last axis or come as a tuple."""
        refuse(nu=nu)
        method, count = one_of("method", method or self.method, _METHODS), len(self.grid)
        if isinstance(xi, tuple) and len(xi) > 1:
            xi = ops.stack(ops.broadcast_arrays(*xi), -1)
        xi = floats(xi[0] if isinstance(xi, tuple) else xi)
        if (xi := xi.reshape(-1, count) if xi.ndim == 1 else xi).shape[-1:] != (count,):
            raise ValueError(f"points of shape {xi.shape} do not fit a grid with {count} axes")
        trailing = self.values.shape[count:]
        points, spread = xi.reshape(-1, count), (-1, *[1] * len(trailing))
        corners, parts, outside = [], [], ops.zeros_like(points[:, 0], bool)
        for axis, (knots, x) in enumerate(zip(self.grid, points.T, strict=True)):
            outside = outside | (x < knots[0]) | (x > knots[-1])
            ends = ops.stack([cell := cell_of(knots, x), ops.minimum(cell + 1, len(knots) - 1)])
            low, high = knots[ends]
            parts.append(((x - low) / (high - low) if len(knots) > 1 else 0 * x).reshape(spread))
            corners.append(ends.reshape(2, *[1] * (count - 1 - axis), len(x)))
        found = self.values[tuple(corners)]
        for part in parts:
            nearest = method == "nearest"
            found = (
                ops.where(part <= 0.5, *found)
                if nearest
                else found[0] * (1 - part) + found[1] * part
            )
        unknown = ops.isnan(points).any(1)
        if self.bounds_error:
            message = "a point is outside the grid: to allow that, give bounds_error=False"
            found = require(found, ~(outside | unknown), message=message)
        elif self.fill_value is not None:
            found = ops.where(outside.reshape(spread), self.fill_value, found)
        return (found * ops.where(unknown, nan, 1.0).reshape(spread)).reshape(
            xi.shape[:-1] + trailing
        )
