"""Shapes, slices, gathers and scatters."""

from __future__ import annotations

from itertools import accumulate
from math import prod
from typing import Any

import numpy as np

from ... import ops
from .rules import RULES, Array, dtype_of, indexable, ints, known, rule

RULES |= {
    "Shape": lambda x, *, start=0, end=None: np.array(x.shape[start:end], np.int64),
    "Size": lambda x: np.array(x.size, np.int64),
    "Flatten": lambda x, *, axis=1: np.reshape(x, (prod(x.shape[:axis]), prod(x.shape[axis:]))),
    "Squeeze": lambda x, axes=None: np.squeeze(x, None if axes is None else ints(axes)),
    "Unsqueeze": lambda x, axes: np.expand_dims(x, ints(axes)),
    "Transpose": lambda x, *, perm=None: np.transpose(x, perm),
    "Concat": lambda *xs, axis: np.concatenate(xs, axis),
    "Expand": lambda x, shape: np.broadcast_to(x, np.broadcast_shapes(x.shape, ints(shape))),
    "Tile": lambda x, repeats: np.tile(x, ints(repeats)),
    "Gather": lambda x, index, *, axis=0: np.take(indexable(x, index), index, axis),
    "Compress": lambda x, condition, *, axis=None: np.take(
        x, np.flatnonzero(known(condition)), axis
    ),
    "NonZero": lambda x: np.argwhere(known(x)).T,
}


@rule
def constant(
    *,
    value: Array = None,
    value_int: Any = None,
    value_ints: Any = None,
    value_float: Any = None,
    value_floats: Any = None,
) -> Array:
    numbers = zip(
        (value_int, value_ints, value_float, value_floats), ("i8", "i8", "f4", "f4"), strict=True
    )
    (found,) = (
        (np.array(x, dtype) for x, dtype in numbers if x is not None) if value is None else [value]
    )
    return found


@rule
def constant_of_shape(shape: Array, *, value: Array = None) -> Array:
    return np.broadcast_to(np.float32(0) if value is None else value.reshape(()), ints(shape))


@rule
def eye_like(x: Array, *, dtype: int = 0, k: int = 0) -> Array:
    return np.eye(x.shape[0], x.shape[1], k, dtype_of(dtype) if dtype else x.dtype)


@rule
def range_(start: Array, limit: Array, delta: Array, *, stash_type: int = 1) -> Array:
    first, last, step = (known(x).item() for x in (start, limit, delta))
    return (first + step * np.arange(max(-((first - last) // step), 0))).astype(start.dtype)


@rule
def reshape(x: Array, shape: Array, *, allowzero: int = 0) -> Array:
    """A length of 0 stands for that of the same axis of `x`."""
    return np.reshape(x, [n if n or allowzero else x.shape[i] for i, n in enumerate(ints(shape))])


@rule
def slice_(x: Array, starts: Array, ends: Array, axes: Array = None, steps: Array = None) -> Array:
    index, starts = [slice(None)] * x.ndim, ints(starts)
    axes, steps = ints(axes) or range(len(starts)), ints(steps) or [1] * len(starts)
    for axis, start, end, step in zip(axes, starts, ints(ends), steps, strict=True):
        index[axis] = slice(max(start, -x.shape[axis]), end, step)  # it never starts before 0
    return x[tuple(index)]


@rule
def split(
    x: Array, lengths: Array = None, *, outputs: int, axis: int = 0, num_outputs: int = 0
) -> Any:
    lengths = ints(lengths) or [-(-x.shape[axis] // outputs)] * outputs
    return np.split(x, [*accumulate(lengths[:-1])], axis)


@rule
def pad(
    x: Array, pads: Array, value: Array = None, axes: Array = None, *, mode: str = "constant"
) -> Array:
    """A negative width cuts."""
    pads, axes, widths = ints(pads), ints(axes) or range(x.ndim), [(0, 0)] * x.ndim
    for axis, before, after in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
        widths[axis] = before, after
    cut = tuple(slice(max(-a, 0), min(b, 0) or None) for a, b in widths)
    grown = np.maximum(widths, 0).tolist()
    if max(pads, default=0) <= 0:
        return x[cut] if any(pads) else x
    if mode != "constant":
        return np.pad(x[cut], grown, mode)  # type: ignore[call-overload]
    filling = 0 if value is None or not value.size else value.reshape(())
    y = np.pad(indexable(x, value), grown, constant_values=filling)
    return y[cut] if min(pads) < 0 else y


@rule
def trilu(x: Array, k: Array = 0, *, upper: int = 1) -> Array:
    return (np.triu if upper else np.tril)(x, *ints(k))


@rule
def one_hot(index: Array, depth: Array, values: Array, *, axis: int = -1) -> Array:
    index, (depth,) = index.astype(np.int64), ints(depth)
    hot = np.where(index < 0, index + depth, index)[..., None] == np.arange(depth)
    return np.moveaxis(np.where(hot, values[1], values[0]), -1, axis)


def _elements(index: Array, axis: int) -> tuple[Array, ...]:
    """An index for each axis: `index` along `axis`, and along the others an element's own place."""
    places: list[Array] = [*np.indices(index.shape, sparse=True)]
    places[axis] = index
    return tuple(places)


def _parts(index: Array, batch: int = 0) -> tuple[Array, ...]:
    """The same for an `index` whose last axis holds coordinates."""
    own = np.indices(index.shape[:-1], sparse=True)[:batch]
    return (*own, *(index[..., n] for n in range(index.shape[-1])))


def _combined(f: np.ufunc, flat: Array, index: Array, values: Array) -> None:
    """`f.at`. Equal indices are sorted together, and each round doubles the combined run."""
    order = np.argsort(index, kind="stable")
    index, values = index[order], indexable(values, order)[order]
    for shift in (2**n for n in range((len(index) - 1).bit_length())):
        same, later = index[shift:] == index[:-shift], values[shift:]
        values = np.concatenate([values[:shift], np.where(same, f(values[:-shift], later), later)])
    flat[index] = f(flat[index], values)  # the last write counts


def _scattered(x: Array, places: tuple[Array, ...], updates: Array, reduction: str) -> Array:
    y = ops.array(x)
    if not places:  # each update is of the whole
        y, places = y[None], (np.zeros(updates.shape[: updates.ndim - x.ndim], int),)
    if reduction == "none":
        y[places] = updates
    elif reduction in ("add", "mean"):
        y = y if reduction == "add" or x.dtype.kind == "f" else y.astype(np.int64)
        np.add.at(y, places, updates)
        if reduction == "mean":
            np.add.at(counts := np.ones_like(y), places, 1)
            y = y / counts if x.dtype.kind == "f" else (y // counts).astype(x.dtype)
    else:
        f = {"mul": np.multiply, "max": np.maximum, "min": np.minimum}[reduction]
        index, y = ops.arange(y.size).reshape(y.shape)[places], y.flatten()
        _combined(f, y, index.reshape(-1), updates.reshape(-1))
    return y.reshape(x.shape)


@rule
def gather_elements(x: Array, index: Array, *, axis: int = 0) -> Array:
    return indexable(x, index)[_elements(index, axis)]


@rule
def gather_n_d(x: Array, index: Array, *, batch_dims: int = 0) -> Array:
    if not (places := _parts(index, batch_dims)):
        return np.broadcast_to(x, index.shape[:-1] + x.shape)
    return indexable(x, index)[places]


@rule
def scatter_elements(
    x: Array, index: Array, updates: Array, *, axis: int = 0, reduction: str = "none"
) -> Array:
    return _scattered(x, _elements(index, axis), updates, reduction)


@rule
def scatter_n_d(x: Array, index: Array, updates: Array, *, reduction: str = "none") -> Array:
    return _scattered(x, _parts(index), updates, reduction)


@rule
def tensor_scatter(
    cache: Array, update: Array, starts: Array = None, *, axis: int = -2, mode: str = "linear"
) -> Array:
    *before, steps = np.indices(update.shape[: axis % cache.ndim + 1], sparse=True)
    steps = steps if starts is None else steps + np.reshape(starts, before[0].shape)
    steps = steps % cache.shape[axis] if mode == "circular" else steps
    return _scattered(cache, (*before, steps), update, "none")


@rule
def reverse_sequence(x: Array, lengths: Array, *, batch_axis: int = 1, time_axis: int = 0) -> Array:
    places = np.indices(x.shape[:2], sparse=True)
    steps, ends = places[time_axis], np.reshape(lengths, places[batch_axis].shape)
    return gather_elements(x, np.where(steps < ends, ends - 1 - steps, steps), axis=time_axis)


@rule
def depth_to_space(x: Array, *, blocksize: int, mode: str = "DCR") -> Array:
    count, _, height, width = x.shape
    parts, order = (blocksize, blocksize, -1), (0, 3, 4, 1, 5, 2)
    if mode != "DCR":
        parts, order = (-1, blocksize, blocksize), (0, 1, 4, 2, 5, 3)
    blocks = np.transpose(np.reshape(x, (count, *parts, height, width)), order)
    return np.reshape(blocks, (count, -1, height * blocksize, width * blocksize))
