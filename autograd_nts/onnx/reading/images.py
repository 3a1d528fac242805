"""Convolutions and pooling."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ... import ops
from ...nn import functional
from ...ops.network.pooling import AVERAGE_POOLS, MAX_POOL_INDICES, MAX_POOLS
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


_takes_geometry = partial(
    rule, attributes=("kernel_shape", "strides", "dilations", "pads", "auto_pad", "ceil_mode")
)


def _rank(x: Array) -> int:
    if x.ndim not in (3, 4, 5):
        raise NotImplementedError(f"images of shape {x.shape}: they may have 1 to 3 axes of pixels")
    return x.ndim - 2


def _pooled(pools: Mapping[int, Any], x: Array, at: _Windows, fill: float) -> Array:
    """The engine pads by at most half a window."""
    pool = {"size": ints(at.size), "stride": ints(at.strides), "dilation": ints(at.dilations)}
    padding = tuple(zip(ints(at.before), ints(at.after + at.extra), strict=True))
    if (2 * at.before > at.spans).any():
        x, padding = at.padded(x, fill), ((0, 0),) * len(padding)
    return pools[_rank(x)](x, **pool, padding=padding)


@_takes_geometry
def conv(x: Array, w: Array, b: Array = None, *, group: int = 1, **geometry: Any) -> Array:
    at = _windows(x.shape[2:], **{"kernel_shape": w.shape[2:], **geometry})
    even = np.array_equal(at.before, at.after)
    convolve = getattr(functional, f"conv{_rank(x)}d")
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
    mode, pixels = geometry.pop("auto_pad", "NOTSET"), np.array(x.shape[2:])
    at = _windows(x.shape[2:], **{"kernel_shape": w.shape[2:], **geometry})
    before, after, more = at.before, at.after, np.array(output_padding or 0)
    if output_shape or mode.startswith("SAME"):
        wanted = output_shape[-len(pixels) :] if output_shape else pixels * at.strides
        total = (pixels - 1) * at.strides + at.spans + more - wanted
        before = np.maximum(total // 2 if mode == "SAME_UPPER" else total - total // 2, 0)
        after = total - before
    convolve = getattr(functional, f"conv_transpose{_rank(x)}d")
    how = {"stride": ints(at.strides), "groups": group, "dilation": ints(at.dilations)}
    if (((spare := before - after + more) >= 0) & (spare < at.strides)).all():
        return convolve(x, w, b, padding=ints(before), output_padding=ints(spare), **how)
    y = pad(convolve(x, w, **how), [0, 0, *-before, 0, 0, *(more - after)])
    return y if b is None else y + per_channel(b, y)


@_takes_geometry
def max_pool(x: Array, *, outputs: int, storage_order: int = 0, **geometry: Any) -> Any:
    at, pixels = _windows(x.shape[2:], **geometry), x.shape[2:]
    y = _pooled(MAX_POOLS, x, at, -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min)
    if outputs == 1:
        return y
    if (2 * at.before > at.spans).any():
        raise NotImplementedError("indices, with more padding than half a window")
    places = _pooled(MAX_POOL_INDICES, x, at, 0)
    if storage_order:
        places = ops.asarray(np.arange(prod(pixels)).reshape(pixels, order="F").ravel())[places]
    return y, places + np.arange(0, x.size, prod(pixels)).reshape(*x.shape[:2], *[1] * len(pixels))


@_takes_geometry
def max_unpool(x: Array, places: Array, shape: Array = None, **geometry: Any) -> Array:
    at = _windows(x.shape[2:], **geometry)
    pixels = (np.array(x.shape[2:]) - 1) * at.strides + at.size - at.before - at.after
    shape = ints(shape) or (*x.shape[:2], *ints(pixels))
    y = scatter_elements(np.zeros(prod(shape), x.dtype), places.reshape(-1), x.reshape(-1))
    return y.reshape(shape)


@_takes_geometry
def average_pool(x: Array, *, count_include_pad: int = 0, **geometry: Any) -> Array:
    at = _windows(x.shape[2:], **geometry)
    if count_include_pad and at.extra.any() and at.dilations.max() > 1:
        raise NotImplementedError("count_include_pad with ceil_mode and dilations: runtimes differ")
    counted = at.of(at.padded(np.ones((1, 1, *x.shape[2:])), count_include_pad, 0))
    y, shares = _pooled(AVERAGE_POOLS, x, at, 0), counted.mean(tuple(range(2 - x.ndim, 0)))
    return y if shares.min() == 1 else y / shares.astype(x.dtype)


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
