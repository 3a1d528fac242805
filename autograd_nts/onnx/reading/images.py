"""Convolutions, pooling and resizing, on any number of axes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ... import ops
from ...nn import functional
from .rules import RULES, Array, ints, per_channel, rule
from .shapes import pad, scatter_elements

Ints = Sequence[int]


class _Windows(NamedTuple):
    """Where the windows lie in an image. `extra` is the padding that only `ceil_mode` adds."""

    size: np.ndarray
    strides: np.ndarray
    dilations: np.ndarray
    before: np.ndarray
    after: np.ndarray
    extra: np.ndarray

    @property
    def spans(self) -> np.ndarray:
        return (self.size - 1) * self.dilations + 1

    def padded(self, x: Array, value: float = 0, beyond: float | None = None) -> Array:
        for ends, filling in (
            ((self.before, self.after), value),
            ((0 * self.extra, self.extra), beyond),
        ):
            widths = [0, 0, *ends[0], 0, 0, *ends[1]]
            x = pad(x, widths, np.array(value if filling is None else filling, x.dtype))
        return x

    def of(self, padded: Array) -> Array:
        """The view (image, channel, *places, *pixels of a window)."""
        view = sliding_window_view(padded, ints(self.spans), tuple(range(2, padded.ndim)))
        return view[:, :, *(slice(None, None, n) for n in ints([self.strides, self.dilations]))]


def _windows(
    pixels: Ints,
    kernel_shape: Ints,
    strides: Ints = (),
    dilations: Ints = (),
    pads: Ints = (),
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
) -> _Windows:
    ones = [1] * len(pixels)
    lengths, size, steps, gaps = map(
        np.array, (pixels, kernel_shape, strides or ones, dilations or ones)
    )
    spans = (size - 1) * gaps + 1
    before, after = np.reshape(
        pads if pads and auto_pad == "NOTSET" else [0] * 2 * len(ones), (2, -1)
    )
    if auto_pad.startswith("SAME"):
        total = np.maximum((lengths - 1) // steps * steps + spans - lengths, 0)
        before, after = (total // 2, total - total // 2)[:: 1 if auto_pad == "SAME_UPPER" else -1]
    room = lengths + before + after - spans
    extra = -room % steps * (ceil_mode and auto_pad == "NOTSET")
    return _Windows(size, steps, gaps, before, after, extra * (room + extra < lengths + before))


_GEOMETRY = ("kernel_shape", "strides", "dilations", "pads", "auto_pad", "ceil_mode")


def _takes_geometry(f: Callable[..., Any]) -> Callable[..., Any]:
    """Tells the loader which attributes the `**geometry` of a rule stands for."""
    f.attributes = _GEOMETRY  # type: ignore[attr-defined]
    return rule(f)


@_takes_geometry
def conv(x: Array, w: Array, b: Array = None, *, group: int = 1, **geometry: Any) -> Array:
    at = _windows(x.shape[2:], **{"kernel_shape": w.shape[2:], **geometry})
    even = np.array_equal(at.before, at.after)
    convolve = getattr(functional, f"conv{x.ndim - 2}d")
    x, padding = (x, ints(at.before)) if even else (at.padded(x), 0)
    return convolve(x, w, b, ints(at.strides), padding, ints(at.dilations), group)


@_takes_geometry
def conv_integer(
    x: Array,
    w: Array,
    x_zero: Array = None,
    w_zero: Array = None,
    *,
    group: int = 1,
    **geometry: Any,
) -> Array:
    x = x.astype(np.float64) - (0 if x_zero is None else x_zero)
    w = w.astype(np.float64) - (0 if w_zero is None else per_channel(w_zero, w)[..., None])
    return conv(x, w, group=group, **geometry).astype(np.int32)


@_takes_geometry
def conv_transpose(
    x: Array,
    w: Array,
    b: Array = None,
    *,
    group: int = 1,
    output_padding: Ints = (),
    output_shape: Ints = (),
    **geometry: Any,
) -> Array:
    """The whole result is computed, and then cut to size."""
    mode, pixels = geometry.pop("auto_pad", "NOTSET"), np.array(x.shape[2:])
    at = _windows(x.shape[2:], **{"kernel_shape": w.shape[2:], **geometry})
    before, after, more = at.before, at.after, np.array(output_padding or 0)
    if output_shape or mode.startswith("SAME"):
        wanted = output_shape[-len(pixels) :] if output_shape else pixels * at.strides
        total = (pixels - 1) * at.strides + at.spans + more - wanted
        before = np.maximum(total // 2 if mode == "SAME_UPPER" else total - total // 2, 0)
        after = total - before
    convolve = getattr(functional, f"conv_transpose{len(pixels)}d")
    y = convolve(x, w, stride=ints(at.strides), groups=group, dilation=ints(at.dilations))
    y = pad(y, [0, 0, *-before, 0, 0, *(more - after)])
    return y if b is None else y + per_channel(b, y)


@_takes_geometry
def max_pool(x: Array, *, outputs: int, storage_order: int = 0, **geometry: Any) -> Any:
    at, rank = _windows(x.shape[2:], **geometry), x.ndim - 2
    padded = at.padded(x, -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min)
    if rank == 2 and outputs == 1 and at.dilations.max() == 1:
        return ops.max_pool2d(padded, ints(at.size), ints(at.strides))
    if outputs == 1:
        return np.max(at.of(padded), tuple(range(-rank, 0)))
    places = np.arange(x.size).reshape(x.shape)
    if storage_order:
        places = places.reshape(*x.shape[:2], *x.shape[:1:-1]).transpose(
            0, 1, *range(rank + 1, 1, -1)
        )
    values, places = (
        z.reshape(*z.shape[:-rank], -1) for z in map(at.of, (padded, at.padded(places, -1)))
    )
    best = np.argmax(
        (values == np.max(values, -1, keepdims=True)) & (places >= 0), -1, keepdims=True
    )
    return [ops.take_along_axis(z, best, -1)[..., 0] for z in (values, places)]


@_takes_geometry
def average_pool(x: Array, *, count_include_pad: int = 0, **geometry: Any) -> Array:
    at, axes = _windows(x.shape[2:], **geometry), tuple(range(2 - x.ndim, 0))
    if count_include_pad and at.extra.any() and at.dilations.max() > 1:
        raise NotImplementedError(
            "runtimes differ on count_include_pad with ceil_mode and dilations"
        )
    counts = at.of(at.padded(np.ones((1, 1, *x.shape[2:]), x.dtype), count_include_pad, 0)).sum(
        axes
    )
    if x.ndim == 4 and at.dilations.max() == 1 and (counts == at.size.prod()).all():
        return ops.avg_pool2d(at.padded(x), ints(at.size), ints(at.strides))
    return np.sum(at.of(at.padded(x)), axes) / counts


@_takes_geometry
def lp_pool(x: Array, *, p: int = 2, **geometry: Any) -> Array:
    at = _windows(x.shape[2:], **geometry)
    return np.linalg.vector_norm(at.of(at.padded(x)), axis=tuple(range(2 - x.ndim, 0)), ord=p)


def _globally(f: Callable[..., Any], x: Array, **settings: Any) -> Array:
    return f(x, axis=tuple(range(2, x.ndim)), keepdims=True, **settings)


RULES |= {
    "GlobalAveragePool": lambda x: _globally(np.mean, x),
    "GlobalMaxPool": lambda x: _globally(np.max, x),
}


@rule
def global_lp_pool(x: Array, *, p: int = 2) -> Array:
    return _globally(np.linalg.vector_norm, x, ord=p)


@_takes_geometry
def col2_im(x: Array, image: Array, block: Array, **geometry: Any) -> Array:
    at, pixels = _windows(ints(image), ints(block), **geometry), ints(image)
    places = at.of(at.padded(np.arange(prod(pixels)).reshape(1, 1, *pixels), prod(pixels)))
    columns = np.reshape(x, (-1, places.size))
    index = np.broadcast_to(places.reshape(-1, prod(at.size)).T.reshape(-1), columns.shape)
    blank = np.zeros((len(columns), prod(pixels) + 1), x.dtype)  # the last takes the padding
    total = scatter_elements(blank, index, columns, axis=1, reduction="add")
    return np.reshape(total[:, :-1], (len(x), -1, *pixels))


@rule
def grid_sample(
    x: Array,
    grid: Array,
    *,
    align_corners: int = 0,
    mode: str = "linear",
    padding_mode: str = "zeros",
) -> Array:
    mode = {"linear": "bilinear", "cubic": "bicubic"}.get(mode, mode)
    return functional.grid_sample(x, grid, mode, padding_mode, bool(align_corners))
