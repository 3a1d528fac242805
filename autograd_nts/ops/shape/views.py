"""Views: where NumPy's would lie in their base, so that a change to either shows in the other.

NumPy itself keeps the books. Each view has a twin, an array with elements of no bytes, to which the
same was done. The twin's strides place the view in the tensor that owns the elements, however many
views lie between; and NumPy says when it would copy, or refuse a write.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import lru_cache
from math import prod
from typing import Any, TypeGuard

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ...core.mode import current
from ...core.tensor import Tensor, View
from ...core.value import Value
from ...ir.windows import Window
from ...names.opcodes import OpCode
from ..declaration import declare
from ..primitives import (
    Shape,
    broadcast,
    cast,
    gather,
    iota,
    regroup,
    relabel,
    scatter,
    update,
    view,
)

_ORIGIN = np.empty(0, "V0")


def positions(length: int, after: int = 0) -> Tensor:
    """0, 1, 2 ... along an axis that `after` axes of length 1 follow."""
    if length < 0:
        raise ValueError(f"a length cannot be negative, as {length} is")
    return regroup(iota(length=length), shape=(length, *[1] * after))


def fitted(values: Tensor, shape: Shape, like: Tensor) -> Tensor:
    """`values` as an assignment to a part of this shape takes them."""
    spare = max(0, values.ndim - len(shape))
    if spare and prod(values.shape[:spare]) == 1:
        values = regroup(values, shape=values.shape[spare:])
    return broadcast(cast(values, dtype=like.dtype.name), shape)


def shaped_like(x: Tensor, elements: Tensor) -> Tensor:
    """`elements` in the shape and layout of `x`."""
    elements = regroup(elements, shape=x.shape)
    return relabel(elements, layout=x.layout) if x.layout else elements


def _window(shape: Shape, strides: Shape, offset: int) -> dict[str, Any]:
    return Window.of(shape, [offset], [((0, n),) if n else () for n in strides])._asdict()


def _places(start: Tensor, shape: Shape, strides: Shape) -> Tensor:
    steps = (positions(shape[-1 - n], n) * stride for n, stride in enumerate(strides[::-1]))
    return sum(steps, start)


@declare("strided", OpCode.MOVEMENT_VIEW, linear=True, touches_part="reads")
def _strided(x: Tensor, *start: Tensor, shape: Shape, strides: Shape, offset: int = 0) -> Tensor:
    flat = regroup(x, shape=(x.size,))
    if start:
        return gather(flat, _places(start[0], shape, strides))
    return view(flat, **_window(shape, strides, offset))


@declare("assign_strided", OpCode.GETANDSET_ASSIGN, linear=True, touches_part="writes")
def assign_strided(
    x: Tensor, values: Tensor, *start: Tensor, shape: Shape, strides: Shape, offset: int = 0
) -> Tensor:
    """`x`, with `values` written at the places of a view."""
    flat, values = regroup(x, shape=(x.size,)), fitted(values, shape, x)
    if start:
        places = _places(start[0], shape, strides)
        return shaped_like(x, scatter(flat, places, values, add=False, unique=True))
    return shaped_like(x, update(flat, values, add=False, **_window(shape, strides, offset)))


@dataclass(eq=False)
class Place:
    """Where a view lies. Calling it takes the view of the base."""

    twin: np.ndarray

    def arguments(self) -> tuple[list[int], dict[str, Any]]:
        """Operands and settings. Eagerly the offset is an operand, so that a loop compiles once."""
        offset = self.twin.ctypes.data - _ORIGIN.ctypes.data
        settings = {"shape": self.twin.shape, "strides": self.twin.strides}
        if current().trace is None:
            return [offset], settings
        return [], {**settings, "offset": offset}

    def __call__(self, base: Tensor) -> Tensor:
        operands, settings = self.arguments()
        return _strided(base, *operands, **settings)


def is_view(x: Any) -> TypeGuard[View]:
    return type(x) is View and x._base is not None


@lru_cache(1024)
def _whole(shape: Shape) -> Place:
    return Place(as_strided(_ORIGIN, shape, [prod(shape[n + 1 :]) for n in range(len(shape))]))


def place_of(x: Any) -> Any:
    """The `Place` of a view, or of a tensor that owns its elements."""
    return x._take if is_view(x) else _whole(x.shape)


@lru_cache(4096)
def _moved(place: Place, alike: Callable[..., np.ndarray], *args: Any) -> Place:
    return Place(alike(place.twin, *args))


def view_at(place: Place, x: Tensor, value: Value) -> Tensor:
    """The view at `place` of the tensor that owns the elements of `x`. It now has this value."""
    if not is_view(x):
        return View(value, x, place)
    part = View(value, x._base, place)
    if paused := x._mode.paused & ~part._mode.paused:  # what `no_grad` cut off stays cut off
        part._mode = part._mode._replace(paused=part._mode.paused | paused)
    return part


def viewed(result: Tensor, x: Any, alike: Callable[..., np.ndarray], *args: Hashable) -> Tensor:
    """`result` as a view of `x`. NumPy's `alike(x, *args)` takes the same view."""
    if not isinstance(x, Tensor):
        return result
    return view_at(_moved(place_of(x), alike, *args), x, result._value)


def _reshape_in_place(twin: np.ndarray, shape: Shape) -> np.ndarray:
    return twin.reshape(shape, copy=False)


def reshaped(result: Tensor, x: Any) -> Tensor:
    """`result`, which has the elements of `x` in their order, as a view if NumPy's would be one."""
    try:
        return viewed(result, x, _reshape_in_place, result.shape)
    except ValueError:
        return result
