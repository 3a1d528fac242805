"""Views: where NumPy's would lie in their base, so that a change to either shows in the other.

NumPy itself keeps the books. Each view has a twin, an array with elements of no bytes, to which the
same was done. The twin's strides place the view in the tensor that owns the elements, however many
views lie between; and NumPy says when it would copy, or refuse a write.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from math import gcd, prod
from typing import Any, TypeGuard

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ...core.mode import current
from ...core.tensor import Tensor, View
from ...core.value import Value
from ...ir.windows import Window
from ...names.opcodes import OpCode
from ..complex.parts import paired, parts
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


def _rows(start: Tensor, shape: Shape, strides: Shape, row: int) -> Tensor:
    """The rows, of `row` elements each, that a view is made of. `start` is the first."""
    lead = len(shape)
    while prod(shape[lead:]) < row:
        lead -= 1
    steps = (positions(shape[n], lead - 1 - n) * (strides[n] // row) for n in range(lead))
    return sum(steps, start)


def _table(x: Tensor, row: int) -> Tensor:
    return regroup(x, shape=(x.size,) if row == 1 else (x.size // row, row))


@declare("strided", OpCode.MOVEMENT_VIEW, linear=True, touches_part="reads")
def _strided(
    x: Tensor,
    *start: Tensor,
    shape: Shape,
    strides: Shape,
    offset: int = 0,
    row: int = 1,
    part: int | None = None,
) -> Tensor:
    if part is not None:
        return parts(_strided(x, *start, shape=shape, strides=strides, offset=offset, row=row))[
            part
        ]
    if start:
        return regroup(gather(_table(x, row), _rows(start[0], shape, strides, row)), shape=shape)
    return view(_table(x, 1), **_window(shape, strides, offset))


@declare("assign_strided", OpCode.GETANDSET_ASSIGN, linear=True, touches_part="writes")
def assign_strided(
    x: Tensor,
    values: Tensor,
    *start: Tensor,
    shape: Shape,
    strides: Shape,
    offset: int = 0,
    row: int = 1,
    part: int | None = None,
) -> Tensor:
    """`x`, with `values` written at the places of a view; with `part`, over only that of each."""
    if part is not None:
        both = [*parts(_strided(x, *start, shape=shape, strides=strides, offset=offset, row=row))]
        both[part] = fitted(values, shape, both[part])
        values = paired(*both)
    table, values = _table(x, row), fitted(values, shape, x)
    if start:
        rows = _rows(start[0], shape, strides, row)
        values = regroup(values, shape=rows.shape + table.shape[1:])
        return shaped_like(x, scatter(table, rows, values, add=False, unique=True))
    return shaped_like(x, update(table, values, add=False, **_window(shape, strides, offset)))


@dataclass(eq=False)
class Place:
    """Where a view lies. Calling it takes the view of the base."""

    twin: np.ndarray

    @property
    def offset(self) -> int:
        return self.twin.ctypes.data - _ORIGIN.ctypes.data

    @property
    def fixed(self) -> Place:
        """The same, without what is known only when a program runs."""
        return self

    def moved(self, fixed: Place) -> Place:
        """The place of a view of this view, given where that lies for `self.fixed`."""
        return fixed

    def arguments(self, size: int) -> tuple[list[Any], dict[str, Any]]:
        """Operands and settings. Eagerly the offset is an operand, so that a loop compiles once."""
        settings = {"shape": self.twin.shape, "strides": self.twin.strides}
        if current().trace is None:
            return [self.offset], settings
        return [], {**settings, "offset": self.offset}

    def __call__(self, base: Tensor) -> Tensor:
        operands, settings = self.arguments(base.size)
        return _strided(base, *operands, **settings)


Shift = tuple[Callable[[], Tensor], int]  # gives a number of steps, and the size of one


class Shifted(Place):
    """A place that lies further on than its twin shows, by traced numbers."""

    def __init__(self, fixed: Place, shifts: tuple[Shift, ...]) -> None:
        self.twin, self.shifts, self._fixed = fixed.twin, shifts, fixed

    @property
    def fixed(self) -> Place:
        return self._fixed

    def moved(self, fixed: Place) -> Place:
        return Shifted(fixed, self.shifts)

    def arguments(self, size: int) -> tuple[list[Any], dict[str, Any]]:
        """It moves the longest rows that lie whole in the base, wherever the view is."""
        shape, strides, row = self.twin.shape, self.twin.strides, 1
        common = gcd(size, self.offset, *(step for _, step in self.shifts))
        for n in reversed(range(len(shape) if self.twin.size else 0)):
            whole = shape[n] == 1 or strides[n] == row
            if not whole or gcd(common, *strides[:n]) % (row * shape[n]):
                break
            row *= shape[n]
        start = sum((steps() * (step // row) for steps, step in self.shifts), self.offset // row)
        return [start], {"shape": shape, "strides": strides, "row": row}


class Component(Place):
    """The real parts of the complex numbers at a place, or with `part` 1 the imaginary ones."""

    def __init__(self, whole: Place, part: int) -> None:
        self.twin, self.whole, self.part = whole.twin, whole, part
        self.shifts = getattr(whole, "shifts", ())

    @property
    def fixed(self) -> Place:
        return self.whole.fixed

    def moved(self, fixed: Place) -> Place:
        return component(self.whole.moved(fixed), self.part)

    def arguments(self, size: int) -> tuple[list[Any], dict[str, Any]]:
        operands, settings = self.whole.arguments(size)
        return operands, {**settings, "part": self.part}


_fixed_component = lru_cache(1024)(Component)  # `jit` knows a place by its identity


def component(whole: Place, part: int) -> Place:
    return (Component if type(whole) is Shifted else _fixed_component)(whole, part)


def shifted(place: Place, fixed: Place, shifts: Mapping[int, Callable[[], Tensor]]) -> Place:
    """The part `fixed` of the view at `place`, moved along some of that view's axes."""
    if isinstance(place, Component):
        return Component(shifted(place.whole, fixed, shifts), place.part)
    new = ((steps, place.twin.strides[axis]) for axis, steps in shifts.items())
    return Shifted(fixed, (*getattr(place, "shifts", ()), *new))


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
    place = place_of(x)
    return view_at(place.moved(_moved(place.fixed, alike, *args)), x, result._value)


def _reshape_in_place(twin: np.ndarray, shape: Shape) -> np.ndarray:
    return twin.reshape(shape, copy=False)


def reshaped(result: Tensor, x: Any) -> Tensor:
    """`result`, which has the elements of `x` in their order, as a view if NumPy's would be one."""
    try:
        return viewed(result, x, _reshape_in_place, result.shape)
    except ValueError:
        return result
