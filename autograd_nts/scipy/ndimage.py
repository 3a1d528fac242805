"""`scipy.ndimage`, on tensors. Results are floats, also for an image of integers."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from math import comb, factorial
from typing import Any

import numpy as np

from .. import ops
from ..core.tensor import Tensor, as_tensor
from ..core.trace import TracingError
from ..ops.arguments import ArrayLike, Axes, axes_of, axis_of, integers
from ..ops.checks import require
from ..ops.creation import inexact, precise
from .closures import floats
from .filtering import correlated, extended, folded
from .linalg import solve_banded
from .options import named_in_errors, one_of, refuse

__all__ = ["gaussian_filter", "gaussian_filter1d", "map_coordinates"]

_SAME = {"grid-mirror": "reflect", "grid-wrap": "wrap", "grid-constant": "constant"}
_MODES = ("reflect", "constant", "nearest", "mirror", "wrap", *_SAME)
MARGIN = 12  # that SciPy puts around an image, if a spline's filter has no rule for the mode


def _gaussian(sigma: Tensor, order: int, radius: int) -> Tensor:
    """Its derivative of this order is a Hermite polynomial times itself."""
    sigma = require(sigma, sigma > 0, message="sigma must be positive")
    x = ops.arange(-radius, radius + 1.0) / sigma
    bell = ops.exp(-(x**2) / 2)
    before, hermite = 0, 1
    for n in range(order):
        before, hermite = hermite, x * hermite - n * before
    return bell / bell.sum() * hermite / sigma**order


@named_in_errors
def gaussian_filter1d(
    input: ArrayLike,
    sigma: ArrayLike,
    axis: int = -1,
    order: int = 0,
    output: None = None,
    mode: str = "reflect",
    cval: ArrayLike = 0.0,
    truncate: float = 4.0,
    *,
    radius: int | None = None,
) -> Tensor:
    """A Gaussian blur along one axis, or its derivative. A traced `sigma` needs a `radius`."""
    refuse(output=output)
    x, mode = inexact(as_tensor(input)), _SAME.get(one_of("mode", mode, _MODES), mode)
    try:
        width = sigma.item() if isinstance(sigma, Tensor) and radius is None else sigma
    except TracingError:
        raise TracingError(
            "the filter's size depends on sigma, which is traced: give radius="
        ) from None
    (radius,), axis = (
        integers(int(truncate * width + 0.5) if radius is None else radius),
        axis_of(axis, x.ndim),
    )
    if min(radius, order) < 0:
        raise ValueError("sigma, radius and order cannot be negative")
    if not x.size:
        return x
    weights = _gaussian(floats(sigma), order, radius).astype(precise(x.real).dtype)
    weights = weights.reshape([-1 if n == axis else 1 for n in range(x.ndim)])
    return correlated(extended(x, axis, radius, radius, mode, cval), weights, [axis]).astype(
        x.dtype
    )


@named_in_errors
def gaussian_filter(
    input: ArrayLike,
    sigma: ArrayLike,
    order: int | Sequence[int] = 0,
    output: None = None,
    mode: str | Sequence[str] = "reflect",
    cval: ArrayLike = 0.0,
    truncate: float = 4.0,
    *,
    radius: Any = None,
    axes: Axes = None,
) -> Tensor:
    """`gaussian_filter1d` along each of `axes`. Its options may be given for each."""
    refuse(output=output)
    x = inexact(as_tensor(input)).copy()
    chosen = axes_of(axes, x.ndim)

    def for_each(option: Any) -> list[Any]:
        several = isinstance(option, (list, tuple)) or getattr(option, "ndim", 0) > 0
        if several and len(option) != len(chosen):
            raise ValueError(f"{len(option)} values of an option do not fit {len(chosen)} axes")
        return [*option] if several else [option] * len(chosen)

    for axis, s, n, way, r in zip(
        chosen, *map(for_each, (sigma, order, mode, radius)), strict=True
    ):
        if isinstance(s, Tensor):  # as in SciPy, a sigma of 0 leaves an axis alone
            blurred = gaussian_filter1d(
                x, ops.where(s == 0, 1, s), axis, n, None, way, cval, truncate, radius=r
            )
            x = ops.where(s == 0, x, blurred)
        elif s:
            x = gaussian_filter1d(x, s, axis, n, None, way, cval, truncate, radius=r)
    return x


def _pieces(order: int) -> np.ndarray:
    """Row k is a polynomial: the weight of the k-th sample, by how far a point is into its cell."""
    shifts = range(order + 1)
    truncated = [np.atleast_1d(np.poly([-k] * order)) / factorial(order) for k in shifts]
    signs = [(-1) ** j * comb(order + 1, j) for j in shifts]
    return np.array(
        [sum(signs[j] * truncated[order - k - j] for j in shifts[: order - k + 1]) for k in shifts]
    )


def _coefficients(x: Tensor, axis: int, order: int, mode: str) -> Tensor:
    """Those of the B-splines whose sum goes through the samples along an axis."""
    n, half = x.shape[axis], order // 2
    weights = [np.polyval(row, 0.5 * (order % 2 == 0)) for row in _pieces(order)][: 2 * half + 1]
    if mode == "wrap":  # the effect of a far edge falls below rounding
        x, mode, margin = extended(x, axis, 48, 48, mode, 0), "mirror", 48
    else:
        margin = 0
    rows, bands = np.arange(length := x.shape[axis]), np.zeros((2 * half + 1, length))
    for shift, weight in enumerate(weights, -half):
        columns = folded(rows + shift, length, mode)
        np.add.at(bands, (half + rows - columns, columns), weight)
    x = ops.moveaxis(x, axis, 0)
    solved = solve_banded((half, half), bands, x.reshape(length, -1)).reshape(x.shape)
    return ops.moveaxis(solved[margin : margin + n], 0, axis)


@named_in_errors
def map_coordinates(
    input: ArrayLike,
    coordinates: ArrayLike,
    output: None = None,
    order: int = 3,
    mode: str = "constant",
    cval: ArrayLike = 0.0,
    prefilter: bool = True,
) -> Tensor:
    """A spline through the image, at points. `coordinates[i]` has their places along axis i."""
    refuse(output=output)
    one_of("order", order, range(6))
    dtype, image, points = inexact(as_tensor(input)).dtype, floats(input), floats(coordinates)
    if points.shape[:1] != (image.ndim,) or not image.size:
        raise ValueError(
            f"an image {image.shape} needs a row of coordinates for each axis: {points.shape}"
        )
    shape, points = points.shape[1:], points.reshape(image.ndim, -1)
    # How the samples go on beyond the edges. "constant" and "wrap" keep the points within those.
    way = (
        "mirror" if one_of("mode", mode, _MODES) in ("constant", "wrap") else _SAME.get(mode, mode)
    )
    filtered = prefilter and order > 1
    if filtered and way in ("nearest", "constant"):
        for axis in range(image.ndim):
            image = extended(image, axis, MARGIN, MARGIN, way, cval)
        points = points + MARGIN
    for axis in range(image.ndim * filtered):
        image = _coefficients(
            image, axis, order, {"nearest": "reflect", "constant": "mirror"}.get(way, way)
        )
    places, weights, inside, within = 0, [], True, True
    for axis, (x, n) in enumerate(zip(points, image.shape, strict=True)):
        if mode == "constant":
            within = within & ~((x < 0) | (x > n - 1))
        elif mode == "wrap":
            x = ops.where((x < 0) | (x > n - 1), x % (n - 1) if n > 1 else 0, x)
        start = ops.floor(x + 0.5 * (order % 2 == 0))
        # At the last sample, the slope is that of the cell before it.
        start = start - (x == n - 1) * (order % 2) * (mode in ("constant", "wrap", "nearest"))
        along = [order + 1 if i == axis else 1 for i in range(image.ndim)] + [len(x)]
        part = x + 0.5 * (order % 2 == 0) - start
        weights.append(ops.polyval(_pieces(order).T[..., None], part).reshape(along))
        index = ops.nan_to_num(start).clip(-(2**52), 2**52).astype(int) - order // 2
        index = (index + ops.arange(order + 1)[:, None]).reshape(along)
        places, inside = places * n + folded(index, n, way), inside & (index >= 0) & (index < n)
    samples = image.reshape(-1)[places]
    samples = ops.where(inside, samples, cval) if way == "constant" else samples
    found = reduce(
        lambda total, w: (total * w).sum(0),
        (w.reshape(w.shape[i:]) for i, w in enumerate(weights)),
        samples,
    )
    return ops.where(within, found, cval).reshape(shape).astype(dtype)
