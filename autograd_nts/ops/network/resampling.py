"""Images at another size, and images read at given points.

Resizing an axis multiplies it by a sparse matrix that the settings fix, and its gradient by the
transpose. No dense product is used: one NaN would spoil a whole row.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache, partial, reduce
from itertools import product
from math import ceil, prod
from operator import add, and_, mul
from typing import Any, NamedTuple

import numpy as np

from ...core.tensor import Tensor
from ...ir.nodes import Builder, Node
from ...names.opcodes import OpCode
from ..creation import astype
from ..declaration import declare
from ..elementwise.arithmetic import absolute, maximum, minimum, where
from ..elementwise.rounding import floor, rint
from ..primitives import Shape, gather, iota, mixed, regroup
from .activations import bounded_relu
from .images import channels_last, in_layout, on_images
from .normalisation import widened


def _cubic_parts(distance: Any, a: float) -> tuple[Any, Any]:
    """Keys' cubic, for distances up to 1 and for those from 1 to 2."""
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    return near, a * (distance - 1) * (distance - 2) * (distance - 2)


def _cubic(distance: np.ndarray, a: float) -> np.ndarray:
    return np.select([distance < 1, distance < 2], _cubic_parts(distance, a))


def _lanczos(distance: np.ndarray) -> np.ndarray:
    return np.where(distance < 3, np.sinc(distance) * np.sinc(distance / 3), 0)


# Each filter's radius, and its weight at a distance. Those that antialias are Pillow's.
_FILTERS: dict[str, tuple[int, Callable[[np.ndarray], np.ndarray]]] = {
    "linear": (1, lambda distance: np.maximum(1 - distance, 0)),
    "cubic": (2, partial(_cubic, a=-0.75)),
    "antialiased linear": (1, lambda distance: np.maximum(1 - distance, 0)),
    "antialiased cubic": (2, partial(_cubic, a=-0.5)),
    "antialiased lanczos": (3, _lanczos),
}


def parts_of(length: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The starts and stops of `count` parts of an axis. Uneven parts overlap."""
    parts = np.arange(count)
    return parts * length // count, -(-(parts + 1) * length // count)


def _sources(length: int, size: int, step: float, mode: str, corners: bool) -> tuple[Any, Any]:
    """For each new pixel, a row of old ones and a row of weights. New ones lie `step` apart."""
    new = np.arange(size)[:, None]
    if mode == "area":
        starts, stops = (each[:, None] for each in parts_of(length, size))
        old = starts + np.arange((stops - starts).max())
        return old, (old < stops) / (stops - starts)
    if mode.startswith("nearest"):  # PyTorch rounds these in float32
        places = np.float32(new + 0.5 * (mode == "nearest-exact")) * np.float32(step)
        return places.astype(int), np.ones((size, 1))
    (radius, weight), antialias = _FILTERS[mode], mode.startswith("antialiased")
    centres = new * step if corners and not antialias else (new + 0.5) * step - 0.5
    width = max(step, 1) if antialias else 1
    reach = ceil(radius * width)
    old = np.floor(centres).astype(int) + np.arange(1 - reach, reach + 1)
    weights = weight(abs(old - centres) / width)
    if antialias:  # elsewhere the edge's pixel is repeated
        weights *= (old >= 0) & (old < length)
        weights /= weights.sum(1, keepdims=True)
    return old, weights


class _Matrix(NamedTuple):
    """Its elements that are not 0."""

    rows: np.ndarray
    columns: np.ndarray
    weights: np.ndarray


@lru_cache(64)
def entries(matrix: tuple[Any, ...], back: bool) -> _Matrix:
    """The matrix for the settings of `_sources`, row by row; with `back`, its transpose."""
    old, weights = _sources(*matrix)
    new, old = np.arange(len(old))[:, None], old.clip(0, matrix[0] - 1)
    width = matrix[1] if back else matrix[0]
    places, each = np.unique(old * width + new if back else new * width + old, return_inverse=True)
    weights = np.bincount(each.ravel(), weights.ravel())
    rows, columns = np.divmod(places[weights != 0], width)
    return _Matrix(rows, columns, weights[weights != 0])


@declare(
    "mix_pixels",
    OpCode.MATH_INTERP,
    primitive=True,
    rule=lambda x, _, dy, back, **settings: _resize_axis(dy, back=not back, **settings),
    batch=mixed(lambda _, x, weights, axis, **how: _mix(x, weights, axis=axis + 1, **how)),
    linear=True,
)
def _mix(builder: Builder, x: Node, weights: Node, axis: int, matrix: Any, back: bool) -> Node:
    """The matrix's `weights` are an operand, so that sums of derivatives can count their terms."""
    rows, columns, _ = entries(matrix, back)
    starts = np.searchsorted(rows, np.arange(matrix[not back] + 1))
    return builder.mix(x, weights, columns, starts, axis)


@declare(
    "resize_axis",
    OpCode.MATH_INTERP,
    rule=lambda x, dy, back, **settings: _resize_axis(dy, back=not back, **settings),
    linear=True,
)
def _resize_axis(x: Tensor, axis: int, matrix: tuple[Any, ...], back: bool) -> Tensor:
    weights = entries(matrix, back).weights.astype(x.real.dtype)
    mix = partial(_mix, axis=axis, matrix=matrix, back=back)
    return mix(x.real, weights) + 1j * mix(x.imag, weights) if x.spec.complex else mix(x, weights)


def _resize(images: Tensor, size: Shape, steps: Any, mode: str, corners: bool) -> Tensor:
    if min(*size, *images.shape[1:-1]) < 1:
        raise ValueError(f"cannot resize {images.shape[1:-1]} pixels to {size}")
    x, copies = in_layout(images), mode.startswith("nearest")
    dtype = x.dtype if copies else (x * 1.0).dtype
    x = x if copies else widened(astype(x, dtype))
    # The last axis takes no vectors, so it is resized while the image is smallest.
    axes = sorted(range(2, x.ndim), reverse=prod(size) > prod(x.shape[2:]))
    for axis in axes:
        length, wanted, step = x.shape[axis], size[axis - 2], steps[axis - 2]
        if corners:
            step = (length - 1) / (wanted - 1) if wanted > 1 else 0.0
        if length != wanted or (step not in (None, 1) and (copies or mode == "cubic")):
            matrix = (length, wanted, length / wanted if step is None else step, mode, corners)
            x = _resize_axis(x, axis=axis, matrix=matrix, back=False)
    return channels_last(astype(x, dtype))


# By rank. `steps` has for each axis the old pixels between two new ones, or `None` to fill it.
RESIZES = on_images("resize{}d", OpCode.MATH_INTERP, _resize, linear=True)


def _inside(place: Tensor, length: int, padding: str, corners: bool) -> Tensor:
    """A coordinate that lies beyond an edge, moved to that of the pixel that stands for it."""
    if padding == "reflection":
        low, span = (0.0, length - 1) if corners else (-0.5, length)
        place = span - absolute(absolute(place - low) % max(2 * span, 1) - span) + low
    return place if padding == "zeros" else bounded_relu(place, low=0.0, high=length - 1.0)


def _neighbours(place: Tensor, mode: str, inside: Callable[[Tensor], Tensor]) -> list[Any]:
    """Along one axis, the coordinates of the pixels to mix, each with its weight."""
    if mode == "nearest":
        return [(at := rint(inside(place)), where(at == at, 1.0, at))]
    if mode == "bilinear":
        first = floor(place := inside(place))
        return [(first, 1 - (place - first)), (first + 1, place - first)]
    past = place - (first := floor(place))
    distances = {-1: 1 + past, 0: past, 1: 1 - past, 2: 2 - past}
    return [
        (inside(first + n), _cubic_parts(distance, -0.75)[n not in (0, 1)])
        for n, distance in distances.items()
    ]


@declare("grid_sampler", OpCode.MATH_INTERP)
def sample_at(x: Tensor, grid: Tensor, mode: str, padding: str, corners: bool) -> Tensor:
    """The last axis of `grid` has coordinates from −1 to 1, that of the last axis of `x` first."""
    if not 2 < x.ndim == grid.ndim or (len(grid), grid.shape[-1]) != (len(x), x.ndim - 2):
        raise ValueError(f"images of shape {x.shape} need a grid of (N, ..., {x.ndim - 2})")
    count, *pixels, channels = (images := widened(channels_last(x, x.layout))).shape
    table = regroup(images, shape=(count * prod(pixels), channels))
    axes: list[list[Any]] = []
    for axis, length in enumerate(pixels):
        unit = (widened(grid)[..., -1 - axis] + 1) / 2
        place = unit * (length - 1) if corners else unit * length - 0.5
        inside = partial(_inside, length=length, padding=padding, corners=corners)
        axes.append([])
        for at, weight in _neighbours(place, mode, inside):
            index = minimum(maximum(astype(at, np.int64), 0), length - 1)
            seen = ~((at < 0) | (at > length - 1))
            axes[-1].append((index * prod(pixels[axis + 1 :]), seen, weight))
    firsts = regroup(iota(length=count) * prod(pixels), shape=(count, *[1] * (grid.ndim - 2)))
    terms = []
    for corner in product(*axes):
        indices, seen, weights = zip(*corner, strict=True)
        term = gather(table, sum(indices, firsts)) * reduce(mul, weights)[..., None]
        terms.append(where(reduce(and_, seen)[..., None], term, 0))
    return astype(in_layout(reduce(add, terms), x.layout), (x * 1.0).dtype)
