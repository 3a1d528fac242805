"""The same elements in other shapes and orders."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ...core.tensor import Tensor, as_tensor
from ...ir.windows import Window
from ...names.opcodes import OpCode
from ..arguments import ArrayLike, Axes, axes_of, axis_of, integers
from ..creation import asarray, common_dtype
from ..declaration import declare
from ..primitives import Shape, arrange, broadcast, cast, reduce, regroup, update, view
from ..publishing import public
from .views import is_view, place_of, reshaped, viewed

__all__ = [
    "broadcast_to", "concatenate", "expand_dims", "flatten", "moveaxis", "ravel", "reshape",
    "squeeze", "stack", "swapaxes", "transpose",
]  # fmt: skip


@declare("reshape2", OpCode.SHAPE_RESHAPE, linear=True)
def reshape2(x: Tensor, shape: Shape) -> Tensor:
    if shape.count(-1) == 1 and (known := -prod(shape)) > 0 and x.size % known == 0:
        shape = tuple(x.size // known if length == -1 else length for length in shape)
    return regroup(x, shape=shape)


def _is_fortran(order: str) -> bool:
    if str(order).upper() not in ("C", "F"):
        raise ValueError(f"order must be 'C' or 'F', not {order!r}")
    return order.upper() == "F"


@public
def reshape(
    x: ArrayLike, /, shape: int | Sequence[int], order: str = "C", *, copy: bool | None = None
) -> Tensor:
    """The same elements in another shape. One length may be −1."""
    if order != "C" and _is_fortran(order):
        return transpose(reshape(transpose(x), integers(shape)[::-1], copy=copy))
    result = reshape2(x, shape=integers(shape))
    if not copy and not is_view(result := reshaped(result, x)) and copy is False:
        raise ValueError(f"the shape {result.shape} needs a copy of these elements")
    return result


@declare("flatten_contiguous_range", OpCode.SHAPE_FLATTEN, linear=True)
def flatten_contiguous_range(x: Tensor, start_axis: int, stop_axis: int) -> Tensor:
    start, stop = (axis_of(axis, max(x.ndim, 1)) for axis in (start_axis, stop_axis))
    if start > stop:
        raise ValueError(f"start_axis {start_axis} comes after stop_axis {stop_axis}")
    return regroup(
        x, shape=(*x.shape[:start], prod(x.shape[start : stop + 1]), *x.shape[stop + 1 :])
    )


@public
def flatten(
    x: ArrayLike, start_axis: int | str = 0, stop_axis: int = -1, *, order: str = "C"
) -> Tensor:
    """Joins the axes from `start_axis` to `stop_axis`, both included; by default all."""
    if isinstance(start_axis, str):  # NumPy's `x.flatten("F")`
        return flatten(x, order=start_axis)
    if _is_fortran(order):
        return transpose(flatten(transpose(x), ~stop_axis, ~start_axis))
    return flatten_contiguous_range(x, start_axis=start_axis, stop_axis=stop_axis)


@public
def ravel(x: ArrayLike, order: str = "C") -> Tensor:
    """All elements along one axis. It is a view if they lie side by side."""
    flat = reshape(x, -1, order)
    return flat if flat.size < 2 or place_of(flat).twin.strides == (1,) else flatten(flat)


def _transpose_code(*_: Any, axes: Shape | None) -> OpCode:
    moved = sum(i != axis % len(axes) for i, axis in enumerate(axes)) if axes else 2
    return OpCode.SHAPE_TRANSPOSE if moved <= 2 else OpCode.SHAPE_PERMUTE


@declare("transpose", _transpose_code, linear=True)
def _transpose(x: Tensor, axes: Shape | None) -> Tensor:
    order = range(x.ndim)[::-1] if axes is None else axes_of(axes, x.ndim)
    if len(order) != x.ndim:
        raise ValueError(f"the axes {axes} are not an order of all {x.ndim} axes")
    return arrange(x, order)


@public
def transpose(x: ArrayLike, axes: Sequence[int] | None = None) -> Tensor:
    """`x` with its axes in the order `axes`; by default reversed."""
    axes = None if axes is None else integers(axes)
    return viewed(_transpose(x, axes=axes), x, np.ndarray.transpose, axes)


@public
def swapaxes(x: ArrayLike, axis1: int, axis2: int) -> Tensor:
    """`x` with two axes exchanged."""
    x = x if hasattr(x, "tocoo") else as_tensor(x)
    first, second = axis_of(axis1, x.ndim), axis_of(axis2, x.ndim)
    return transpose(x, [{first: second, second: first}.get(n, n) for n in range(x.ndim)])


@public
def moveaxis(x: ArrayLike, source: int | Sequence[int], destination: int | Sequence[int]) -> Tensor:
    """`x` with some axes moved to other places, and the rest in their order."""
    x = as_tensor(x)
    moved = dict(zip(axes_of(destination, x.ndim), axes_of(source, x.ndim), strict=True))
    rest = (axis for axis in range(x.ndim) if axis not in moved.values())
    return transpose(x, [moved[n] if n in moved else next(rest) for n in range(x.ndim)])


@declare("squeeze", OpCode.SHAPE_SQUEEZE, linear=True)
def _squeeze(x: Tensor, axis: Axes) -> Tensor:
    axes = [n for n in axes_of(axis, x.ndim) if axis is not None or x.shape[n] == 1]
    if any(x.shape[n] != 1 for n in axes):
        raise ValueError(f"cannot remove axis {axis}, whose length is not 1")
    return regroup(x, shape=tuple(length for n, length in enumerate(x.shape) if n not in axes))


@public
def squeeze(x: ArrayLike, axis: Axes = None) -> Tensor:
    """`x` without these axes of length 1; by default without all such."""
    return reshaped(_squeeze(x, axis=axis), x)


@declare("unsqueeze", OpCode.SHAPE_UNSQUEEZE, linear=True)
def _unsqueeze(x: Tensor, axis: Shape) -> Tensor:
    new, old = axes_of(axis, ndim := x.ndim + len(axis)), iter(range(x.ndim))
    return arrange(x, [None if n in new else next(old) for n in range(ndim)])


@public
def expand_dims(x: ArrayLike, axis: int | Sequence[int]) -> Tensor:
    """`x` with new axes of length 1 at these places."""
    return reshaped(_unsqueeze(x, axis=integers(axis)), x)


_broadcast = declare("broadcast_to", OpCode.SHAPE_BROADCAST, linear=True)(broadcast)


@public
def broadcast_to(x: ArrayLike, shape: int | Sequence[int]) -> Tensor:
    """`x`, repeated to `shape`, as a read-only view."""
    result = _broadcast(x, shape=integers(shape))
    return viewed(result, x, np.broadcast_to, result.shape)


@declare("sum_to", OpCode.REDUCE_REDUCESUM, linear=True)
def sum_to(x: Tensor, shape: Shape) -> Tensor:
    """Sums over the axes along which `shape` would be broadcast to that of `x`."""
    padded = (1,) * (x.ndim - len(shape)) + shape
    if len(shape) > x.ndim or any(n not in (1, m) for n, m in zip(padded, x.shape, strict=True)):
        raise ValueError(f"a gradient of shape {x.shape} does not fit an input of shape {shape}")
    axes = tuple(axis for axis, length in enumerate(padded) if length != x.shape[axis])
    return regroup(reduce(x, combine="add", axes=axes), shape=shape)


def _places(parts: Sequence[Tensor], axis: int) -> tuple[Shape, list[dict[str, Any]]]:
    """The shape of joined tensors, and the view that each has in it."""
    axis, first = axis_of(axis, parts[0].ndim), parts[0].shape
    for part in parts:
        if part.ndim != len(first) or any(
            part.shape[n] != first[n] for n in range(len(first)) if n != axis
        ):
            raise ValueError(f"cannot join {first} and {part.shape} along axis {axis}")
    windows, start = [], 0
    for part in parts:
        starts = [start * (n == axis) for n in range(part.ndim)]
        windows.append(
            Window.of(part.shape, starts, [((n, 1),) for n in range(part.ndim)])._asdict()
        )
        start += part.shape[axis]
    return (*first[:axis], start, *first[axis + 1 :]), windows


def _join(*parts: Tensor, axis: int) -> Tensor:
    shape, windows = _places(parts, axis)
    whole = broadcast(cast(0, dtype=common_dtype(parts).name), shape)
    for part, window in zip(parts, windows, strict=True):
        whole = update(whole, part, add=False, **window)
    return whole


def _split(*args: Tensor, axis: int) -> list[Tensor]:
    return [view(args[-1], **window) for window in _places(args[:-1], axis)[1]]


_concatenate = declare(
    "concatenate",
    OpCode.SHAPE_CONCATENATE,
    rule=_split,
    batch=lambda *parts, axis: _concatenate(*parts, axis=axis_of(axis, parts[0].ndim - 1) + 1),
    linear=True,
)(_join)


@public
def concatenate(
    arrays: Sequence[ArrayLike], axis: int | None = 0, *, dtype: DTypeLike | None = None
) -> Tensor:
    """Tensors joined along an existing axis."""
    parts = [flatten(each) for each in arrays] if axis is None else list(arrays)
    if not parts:
        raise ValueError("there is nothing to join")
    return asarray(_concatenate(*parts, axis=axis or 0), dtype)


@declare("stack", OpCode.SHAPE_STACK, linear=True)
def _stack(*parts: Tensor, axis: int) -> Tensor:
    if len(shapes := {part.shape for part in parts}) > 1:
        raise ValueError(f"cannot stack different shapes: {', '.join(map(str, sorted(shapes)))}")
    dtype = common_dtype(parts)
    rows = (
        _unsqueeze(cast(x, dtype=dtype.name) if x.spec.weak else x, axis=(axis,)) for x in parts
    )
    return _concatenate(*rows, axis=axis)


@public
def stack(arrays: Sequence[ArrayLike], axis: int = 0, *, dtype: DTypeLike | None = None) -> Tensor:
    """Tensors of one shape joined along a new axis."""
    if not (parts := list(arrays)):
        raise ValueError("there is nothing to stack")
    return asarray(_stack(*parts, axis=axis), dtype)
