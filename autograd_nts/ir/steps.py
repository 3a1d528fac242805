"""What a back end is asked to run: a list of steps over buffers.

Shapes, strides and offsets count elements. A step never has an axis of length 0.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

Shape = tuple[int, ...]
Ranks = Shape | range
ALIGNMENT = 64  # bytes, of each buffer in the arena
SCIPY = "scipy_special_"
SIMPLE = {  # the lines of a loop that take an instruction or two
    *("add", "sub", "mul", "neg", "fabs", "cast", "select", "maximum", "minimum", "copysign"),
    *("and", "or", "xor", "not", "equal", "not_equal", "less", "less_equal"),
}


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

    @property
    def is_temporary(self) -> bool:
        return self.argument is None and self.constant is None and self is not COUNTER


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
    calls the Python function `detail`. `SCIPY` before a name calls that function of `scipy.special`
    in float64. Any other name is an arithmetic instruction or a function of C's maths library.
    float16 is computed in float32 and rounded by `cast` and by stores.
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

    @property
    def is_copy(self) -> bool:
        single = len(self.body) == len(self.loads) == len(self.stores) == 1
        return single and not self.stores[0].combine

    @property
    def calls_scipy(self) -> bool:
        return any(line.name.startswith(SCIPY) for line in self.body)

    def with_accesses(self, change: Callable[[Access], Access]) -> Loop:
        stores = tuple(store._replace(access=change(store.access)) for store in self.stores)
        return replace(self, loads=tuple(map(change, self.loads)), stores=stores)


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
    def out_shape(self) -> Shape:
        """`shape`, with length 1 on the axes that are summed."""
        return tuple(1 if x == "k" else n for n, x in zip(self.shape, self.roles, strict=True))

    def along(self, access: Access, role: str) -> tuple[Shape, Shape]:
        """The lengths and strides of an operand's axes in one role, joined where they can be."""
        axes = [axis for axis, each in enumerate(self.roles) if each == role]
        lengths, strides = (tuple(x[axis] for axis in axes) for x in (self.shape, access.strides))
        lengths, (strides,) = merge_axes(lengths, [strides])
        return lengths, strides

    def with_accesses(self, change: Callable[[Access], Access]) -> Contract:
        left, right, out = map(change, (self.left, self.right, self.out))
        addend = self.addend and change(self.addend)
        return replace(self, left=left, right=right, out=out, addend=addend)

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
    With `sizes` (b, r, n, w), in any dtype but bool and float16:
    mix          out[b, n, w] = Σ weights[i] · table[b, r, w] at rows index[i], for i from starts[n]
                 up to starts[n + 1]; its operands are table, weights, index and starts
    With `sizes` (r, n), along each row, in any dtype but bool and float16:
    cumsum       running sums, which keep their digits in float32 too
    cumprod      running products
    argsort      a stable ascending order, as int64, with NaN last
    sort         the elements in that order
    These two may do less if they have `ranks`. With a tuple, they need only partition the row at
    those places. With a range, which ends where the row does, `argsort` need only fill that.
    """

    name: str
    sizes: Shape
    operands: tuple[Access, ...]
    out: Access
    ranks: Ranks = field(default=(), kw_only=True)

    @property
    def sorts(self) -> bool:
        return self.name in ("sort", "argsort")

    @property
    def reads(self) -> Sequence[Access]:
        return [*self.operands, *([self.out] if self.name.startswith("scatter") else [])]

    @property
    def writes(self) -> Sequence[Access]:
        return [self.out]


@dataclass(eq=False)
class Lapack(Routine):
    """Calls `name` of LAPACK or BLAS `sizes[0]` times, with the addresses of its `operands`.

    Each has one stride, from a call to the next. Those in `results`, of which `out` is the first,
    are written. The step never fails: a `Check` on its `info` does.
    """

    results: tuple[Access, ...]

    @property
    def writes(self) -> Sequence[Access]:
        return self.results

    def with_accesses(self, change: Callable[[Access], Access]) -> Lapack:
        operands, results = (tuple(map(change, x)) for x in (self.operands, self.results))
        return replace(self, operands=operands, out=results[0], results=results)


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

    def failure(self, witness: object) -> Failed:
        """The message may come from a graph file, so it is never used as a format string."""
        return Failed(self, self.error(self.message.replace("{}", str(witness))))

    @property
    def writes(self) -> Sequence[Access]:
        return []


@dataclass(eq=False)
class Jump(Step):
    """Two of these enclose a loop's steps, which run for as long as the bool `condition` holds.

    The first skips them if it does not. The second goes `back` if it does.
    """

    condition: Access
    counter: Access  # the number of the pass
    length: int | None  # of the loop, if it is known
    independent: bool  # whether passes hand nothing on but these two
    back: bool = False
    carries: tuple[tuple[Buffer, Buffer], ...] = ()  # the second is copied to the first, at the end

    @property
    def reads(self) -> Sequence[Access]:
        return [self.condition]

    @property
    def writes(self) -> Sequence[Access]:
        return []


def partners(steps: Sequence[object]) -> dict[int, int]:
    """For the place of each `Jump`, that of the other one of its loop."""
    found: dict[int, int] = {}
    begun: list[int] = []
    for n, step in enumerate(steps):
        if isinstance(step, Jump) and step.back:
            found[n] = begun.pop()
            found[found[n]] = n
        elif isinstance(step, Jump):
            begun.append(n)
    return found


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

    def run(self, operands: Iterable[np.ndarray]) -> Sequence[np.ndarray]:
        try:
            with np.errstate(all="ignore"):
                return self.function(*operands)
        except (ValueError, ArithmeticError) as error:
            raise Failed(self, error) from None


@dataclass(eq=False)
class Strips(Step):
    """Runs a schedule of loops and products `count` times, in even shares among `threads`.

    The last of the `schedules` is for the last time. Their arguments are the `operands`, whose two
    strides lead from one time to the next and from one thread to the next. Only the CPU gets these.
    """

    schedules: tuple[Schedule, ...]
    count: int
    threads: int
    operands: tuple[Access, ...]
    written: Container[Buffer]

    @property
    def reads(self) -> Sequence[Access]:
        return self.operands

    @property
    def writes(self) -> Sequence[Access]:
        return [access for access in self.operands if access.buffer in self.written]


class Failed(Exception):
    """A step refused its data. `error` is what the user should see."""

    def __init__(self, step: Step, error: Exception) -> None:
        self.step, self.error = step, error


class Unsettled(ArithmeticError):
    """A NaN or an infinity came up that the quick way of computing cannot handle."""


class Schedule(NamedTuple):
    """Steps in running order, the bytes of arena that they use, and how many arrays a call has."""

    steps: list[Step]
    arena: int
    arguments: int


def pieces(length: int, size: int) -> int:
    return -(-length // size)


def aligned(size: int) -> int:
    return pieces(size, ALIGNMENT) * ALIGNMENT


def copy_loop(source: Access, target: Access, shape: Shape, order: Sequence[int] = (0,)) -> Loop:
    """The loop that copies, with its axes in `order`."""
    loop = sum_loop([source], tuple(shape[axis] for axis in order), target)
    return loop.with_accesses(lambda x: x._replace(strides=tuple(x.strides[i] for i in order)))


def sum_loop(terms: Sequence[Access], shape: Shape, out: Access) -> Loop:
    """The loop that adds arrays. The sum of none is 0."""
    dtype = (terms[0] if terms else out).buffer.dtype
    body = [Scalar("load", dtype, detail=i) for i in range(len(terms))]
    for i in range(1, len(terms)):
        body.append(Scalar("add", dtype, (len(body) - 1 if i > 1 else 0, i)))
    body = body or [Scalar("literal", dtype, detail=0)]
    return Loop(shape, tuple(terms), tuple(body), (Store(out, len(body) - 1),))


def total_loop(parts: Access, shape: Shape, out: Access, combine: str) -> Loop:
    """The loop that reduces the first axis of `parts` into `out`."""
    body = (Scalar("load", parts.buffer.dtype, detail=0),)
    store = Store(out._replace(strides=(0, *out.strides)), 0, combine)
    return Loop(shape, (parts,), body, (store,), (0,))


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
