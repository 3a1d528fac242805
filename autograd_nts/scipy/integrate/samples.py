"""Integrals of samples."""

from __future__ import annotations

from ... import ops
from ...core.tensor import Tensor, as_tensor
from ...ops.arguments import ArrayLike
from ...ops.creation import inexact
from ..options import named_in_errors

trapezoid = ops.trapezoid


def _along(y: ArrayLike, x: ArrayLike, dx: ArrayLike, axis: int) -> tuple[Tensor, Tensor]:
    """The samples and the gaps between them, along the last axis."""
    y = ops.moveaxis(inexact(as_tensor(y)), axis, -1)
    if not (count := y.shape[-1]):
        raise ValueError("at least one sample is needed")
    if x is None:
        return y, ops.full(count - 1, dx, y.dtype)
    x = x if (x := as_tensor(x)).ndim == 1 else ops.moveaxis(x, axis, -1)
    if x.ndim not in (1, y.ndim) or x.shape[-1] != count:
        raise ValueError(f"x must be a vector of {count} coordinates, or have the shape of y")
    return y, ops.diff(x)


@named_in_errors
def cumulative_trapezoid(
    y: ArrayLike,
    x: ArrayLike = None,
    dx: ArrayLike = 1.0,
    axis: int = -1,
    initial: int | None = None,
) -> Tensor:
    """The running integral of the lines between samples. With `initial=0` it starts with that."""
    if initial not in (None, 0):
        raise ValueError(f"initial must be None or 0, not {initial}")
    y, gaps = _along(y, x, dx, axis)
    areas = gaps * (y[..., 1:] + y[..., :-1]) / 2
    return ops.moveaxis(ops.cumulative_sum(areas, axis=-1, include_initial=initial == 0), -1, axis)


def _ratio(a: Tensor, b: Tensor) -> Tensor:
    """Coordinates may repeat."""
    return ops.where(b == 0, 0, a / ops.where(b == 0, 1, b))


@named_in_errors
def simpson(y: ArrayLike, x: ArrayLike = None, *, dx: ArrayLike = 1.0, axis: int = -1) -> Tensor:
    """The integral of the parabolas through each three samples."""
    y, gaps = _along(y, x, dx, axis)
    if (count := y.shape[-1]) < 3:
        return (gaps * (y[..., 1:] + y[..., :-1]) / 2).sum(-1)
    a, b = gaps[..., : count - 2 : 2], gaps[..., 1::2]
    left, middle, right = (y[..., n : count - 2 + n : 2] for n in range(3))
    heights = (
        left * (2 - _ratio(b, a))
        + middle * _ratio((a + b) ** 2, a * b)
        + right * (2 - _ratio(a, b))
    )
    total = ((a + b) / 6 * heights).sum(-1)
    if count % 2:
        return total
    # One gap is left over. It lies under the parabola through the last three samples.
    a, b = gaps[..., -2], gaps[..., -1]
    rest = y[..., -1] * _ratio(2 * b + 3 * a, a + b) + y[..., -2] * _ratio(b + 3 * a, a)
    return total + b / 6 * (rest - y[..., -3] * _ratio(b * b, a * (a + b)))
