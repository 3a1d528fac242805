"""What a back end is asked to run: a list of steps over buffers.

Shapes, strides and offsets count elements. A step never has an axis of length 0.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

Shape = tuple[int, ...]


@dataclass(eq=False)
class Buffer:
    """A run of elements. It is an argument of the call, a constant, or a part of the arena."""

    dtype: np.dtype
    size: int
    argument: int | None = None
    constant: np.ndarray | None = None
    start: int = 0  # in the arena, in bytes

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize


# Has no memory: its element at any offset is that offset. Only loops load from it.
COUNTER = Buffer(np.dtype(np.int64), 0)


class Access(NamedTuple):
    """Where the element for each index of a step lies."""

    buffer: Buffer
    offset: int
    strides: Shape


class Scalar(NamedTuple):
    """One line of a loop's body. `args` are the numbers of earlier lines.

    `load` reads `loads[detail]`, `literal` is the number `detail`, `cast` converts, and `user`
    calls the Python function `detail`. Any other name is an arithmetic instruction or a function
    of C's maths library. float16 is computed in float32 and rounded by `cast` and by stores.
    """

    name: str
    dtype: np.dtype
    args: tuple[int, ...] = ()
    detail: Any = None


class Store(NamedTuple):
    """Writes a line of a loop, or with `combine` (add, mul, maximum, minimum) its reduction."""

    access: Access
    line: int
    combine: str | None = None


@dataclass(eq=False)
class Step:
    """One kernel call. `origins` are the instructions of the program that it computes."""

    origins: tuple[Any, ...] = field(default=(), kw_only=True)

    @property
    def reads(self) -> Sequence[Access]:
        raise NotImplementedError

    @property
    def writes(self) -> Sequence[Access]:
        raise NotImplementedError


@dataclass(eq=False)
class Loop(Step):
    """Evaluates `body` at every index of `shape`. Axes are listed from slowest to fastest."""

    shape: Shape
    loads: tuple[Access, ...]
    body: tuple[Scalar, ...]
    stores: tuple[Store, ...]
    reduced: tuple[int, ...] = ()

    @property
    def reads(self) -> Sequence[Access]:
        return self.loads

    @property
    def writes(self) -> Sequence[Access]:
        return [store.access for store in self.stores]


@dataclass(eq=False)
class Contract(Step):
    """`out[b, m, n] = addend[b, m, n] + Σₖ left[b, m, k] · right[b, k, n]`, in float32 or float64.

    `roles` has one of these four letters per axis of `shape`, and any number of axes may share one.
    `out` and `addend` are contiguous along the `n` axes, and may be the same memory.
    """

    shape: Shape
    roles: str
    left: Access
    right: Access
    out: Access
    addend: Access | None = None

    @property
    def reads(self) -> Sequence[Access]:
        return [self.left, self.right, *([self.addend] if self.addend else [])]

    @property
    def writes(self) -> Sequence[Access]:
        return [self.out]


@dataclass(eq=False)
class Routine(Step):
    """A step on contiguous operands. With `sizes` (r, n, w), by `name`:

    gather       out[n, w] = table[r, w] at rows index[n]; indices are clamped
    scatter      out[r, w] at rows index[n] = values[n, w]; the last write wins
    scatter_add  the same, adding
    With `sizes` (r, n), along each row:
    cumsum       running sums; float32 is accumulated in float64
    cumprod      running products
    argsort      a stable ascending order, as int64, with NaN last
    """

    name: str
    sizes: Shape
    operands: tuple[Access, ...]
    out: Access

    @property
    def reads(self) -> Sequence[Access]:
        return [*self.operands, *([self.out] if self.name.startswith("scatter") else [])]

    @property
    def writes(self) -> Sequence[Access]:
        return [self.out]


@dataclass(eq=False)
class Check(Step):
    """Ends the run with `Failed` if the bool `failed` is set. `witness` is the value at fault."""

    failed: Access
    witness: Access
    error: type[Exception]
    message: str

    @property
    def reads(self) -> Sequence[Access]:
        return [self.failed, self.witness]

    @property
    def writes(self) -> Sequence[Access]:
        return []


@dataclass(eq=False)
class Host(Step):
    """Calls a Python function from contiguous NumPy arrays to a tuple of them."""

    function: Callable[..., Sequence[np.ndarray]]
    operands: tuple[tuple[Access, Shape], ...]
    results: tuple[tuple[Access, Shape], ...]

    @property
    def reads(self) -> Sequence[Access]:
        return [access for access, _ in self.operands]

    @property
    def writes(self) -> Sequence[Access]:
        return [access for access, _ in self.results]


class Failed(Exception):
    """A step refused its data. `error` is what the user should see."""

    def __init__(self, step: Step, error: Exception) -> None:
        self.step, self.error = step, error


class Schedule(NamedTuple):
    """Steps in running order, the bytes of arena that they use, and how many arrays a call has."""

    steps: list[Step]
    arena: int
    arguments: int


def dense_strides(shape: Shape, order: Sequence[int] | None = None) -> Shape:
    """The strides of a gapless array whose axes run, slowest first, in `order` (default: C's)."""
    strides, step = [0] * len(shape), 1
    for axis in reversed(range(len(shape)) if order is None else order):
        if shape[axis] != 1:
            strides[axis] = step
        step *= shape[axis]
    return tuple(strides)


def merge_axes(shape: Shape, strides: Sequence[Shape]) -> tuple[Shape, list[Shape]]:
    """The same walk over fewer axes: drops those of length 1, and joins those that all can join."""
    axes: list[tuple[int, list[int]]] = []
    for axis, length in enumerate(shape):
        if length == 1:
            continue
        steps = [each[axis] for each in strides]
        if axes and axes[-1][1] == [step * length for step in steps]:
            length *= axes.pop()[0]
        axes.append((length, steps))
    merged = [tuple(steps[i] for _, steps in axes) for i in range(len(strides))]
    return tuple(length for length, _ in axes), merged


def identity(combine: str, dtype: np.dtype) -> float:
    """The value that a reduction starts from."""
    if combine in ("add", "mul"):
        return int(combine == "mul")
    if dtype.kind == "f":
        low, high = -np.inf, np.inf
    else:
        low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return low if combine == "maximum" else high
