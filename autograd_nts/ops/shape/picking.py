"""More of NumPy's ways to pick and place elements, over `take` and indexing."""

from __future__ import annotations

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from ...core.tensor import Tensor, as_tensor
from ..arguments import ArrayLike, Axes, axes_of, axis_of, integers
from ..checks import in_range
from ..creation import asarray, astype, common_dtype, known, zeros
from ..elementwise.arithmetic import where
from ..primitives import iota
from ..publishing import public
from .join import broadcast_arrays
from .rearrange import tile
from .reshape import expand_dims, flatten, stack
from .select import compress, take, take_along_axis, writable

__all__ = [
    "apply_over_axes", "choose", "extract", "place", "put", "putmask", "resize", "trim_zeros",
]  # fmt: skip


@public
def choose(index: ArrayLike, choices: Any, *, mode: str = "raise") -> Tensor:
    """In each place, the element of the choice that `index` names there."""
    if (index := as_tensor(index)).spec.floating:
        raise TypeError(f"the index must be integer or bool, not {index.dtype}")
    if mode == "raise":
        message = f"{{}} names none of the {len(choices)} choices"
        index = in_range(index, low=0, high=len(choices), message=message)
    index = take(iota(length=len(choices)), index, mode=mode)
    dtype = common_dtype(choices := [*map(as_tensor, choices)])
    index, *choices = broadcast_arrays(index, *(astype(x, dtype) for x in choices))
    return take_along_axis(stack(choices), index[None], 0)[0]


@public
def extract(condition: ArrayLike, x: ArrayLike) -> Tensor:
    """The elements of `x` where `condition` holds, in a row."""
    return compress(flatten(condition), x)


@public
def resize(x: ArrayLike, new_shape: int | tuple[int, ...]) -> Tensor:
    """The elements of `x`, repeated as often as it takes to fill the shape."""
    x, shape = flatten(x), integers(new_shape)
    if not x.size or min(shape, default=1) < 1:
        return zeros(shape, x.dtype)
    return tile(x, -(-prod(shape) // x.size))[: prod(shape)].reshape(shape)


@public
def put(x: Tensor, indices: ArrayLike, values: ArrayLike, mode: str = "raise") -> None:
    """Write `values`, repeated as needed, where `take` would read."""
    flat, places = flatten(writable(x)), take(iota(length=x.size), flatten(indices), mode=mode)
    if np.size(values):
        flat[places] = resize(values, places.shape)
        x[...] = flat.reshape(x.shape)


def _fitting(mask: ArrayLike, x: Tensor) -> Tensor:
    if (mask := asarray(mask, bool)).size != writable(x).size:
        raise ValueError(f"a mask of shape {mask.shape} does not fit {x.shape}")
    return mask.reshape(x.shape)


@public
def putmask(x: Tensor, mask: ArrayLike, values: ArrayLike) -> None:
    """Where `mask` holds, write what `resize(values, x.shape)` has there."""
    mask = _fitting(mask, x)
    if np.size(values):
        x[...] = where(mask, astype(resize(values, x.shape), x.dtype), x)


@public
def place(x: Tensor, mask: ArrayLike, values: ArrayLike) -> None:
    """Where `mask` holds, write one of `values` after the other, and start again at their end."""
    if not np.size(values) and known(mask, "give some values").any():
        raise ValueError("there are no values to write")
    if np.size(values):
        putmask(x, mask, take(values, flatten(_fitting(mask, x)).cumsum() - 1, mode="wrap"))


@public
def trim_zeros(x: ArrayLike, trim: str = "fb", axis: Axes = None) -> Tensor:
    """`x` without the zeros at its front, "f", and at its back, "b"."""
    if (trim := trim.lower()) not in ("f", "b", "fb", "bf"):
        raise ValueError(f"trim must be 'f', 'b' or 'fb', not {trim!r}")
    key = [slice(None)] * (x := as_tensor(x)).ndim
    places = np.argwhere(known(x, "slice it"))
    for n in axes_of(axis, x.ndim):
        start, stop = (
            (places[:, n].min(), places[:, n].max() + 1) if places.size else (x.shape[n], 0)
        )
        key[n] = slice(start if "f" in trim else None, stop if "b" in trim else None)
    return x[tuple(key)]


@public
def apply_over_axes(func: Callable[..., Any], x: ArrayLike, axes: Any) -> Tensor:
    """`func(x, axis)` for each of the axes in turn. One that it drops stays, with length 1."""
    x = as_tensor(x)
    for axis in [axis_of(n, x.ndim) for n in integers(axes)]:
        found = as_tensor(func(x, axis))
        if found.ndim not in (x.ndim, x.ndim - 1):
            raise ValueError(f"the function turns shape {x.shape} into {found.shape}")
        x = found if found.ndim == x.ndim else expand_dims(found, axis)
    return x
