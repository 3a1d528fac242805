"""Elements mirrored, rolled, repeated and padded."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import product
from math import prod
from typing import Any

import numpy as np

from ...core.hooks import FUNCTIONS
from ...core.tensor import Tensor, as_tensor
from ...ir.windows import Window
from ...names.opcodes import OpCode
from ..arguments import ArrayLike, Axes, axes_of, axis_of, integers
from ..creation import astype, full, known
from ..declaration import declare
from ..primitives import Shape, barrier, broadcast, regroup, update, view
from ..publishing import public
from .ranges import linspace
from .reshape import flatten, moveaxis, swapaxes, transpose
from .select import take
from .views import viewed

__all__ = [
    "flip", "fliplr", "flipud", "matrix_transpose", "pad", "permute_dims", "repeat", "roll",
    "rollaxis", "rot90", "sliding_window_view", "tile",
]  # fmt: skip

Run = tuple[int, int, int, int]  # along an axis: its place, its length, its first source, its step
LEAST_UNFILLED = 2**16  # elements of an array whose margins are worth a step each

permute_dims = public(transpose, "permute_dims")


def part(x: Tensor, axis: int, start: int | None, stop: int | None) -> Tensor:
    """A slice along one axis."""
    return x[(slice(None),) * axis_of(axis, x.ndim) + (slice(start, stop),)]


@public
def matrix_transpose(x: ArrayLike, /) -> Tensor:
    """`x` with its last two axes exchanged."""
    return swapaxes(x, -2, -1)


@public
def rollaxis(x: ArrayLike, axis: int, start: int = 0) -> Tensor:
    """`x` with `axis` moved to just before the axis `start`."""
    x = as_tensor(x)
    axis, start = axis_of(axis, x.ndim), start if start == x.ndim else axis_of(start, x.ndim)
    return moveaxis(x, axis, start - (axis < start))


@declare("flip", OpCode.MOVEMENT_FLIP, linear=True)
def _flip(x: Tensor, axis: Axes) -> Tensor:
    axes = axes_of(axis, x.ndim)
    return x[tuple(slice(None, None, -1 if n in axes else 1) for n in range(x.ndim))]


@public
def flip(x: ArrayLike, axis: Axes = None) -> Tensor:
    """`x` in reverse order along `axis`; by default along all."""
    axis = None if axis is None else integers(axis)
    result = _flip(x, axis=axis)
    return viewed(result, x, np.flip, axis) if result.ndim else result


@public
def flipud(x: ArrayLike) -> Tensor:
    """`flip` along the first axis."""
    return flip(x, 0)


@public
def fliplr(x: ArrayLike) -> Tensor:
    """`flip` along the second axis."""
    return flip(x, 1)


@public
def rot90(x: ArrayLike, k: int = 1, axes: tuple[int, int] = (0, 1)) -> Tensor:
    """`x` turned `k` quarter turns, from the first of `axes` towards the second."""
    x = as_tensor(x)
    first, second = axes_of(axes, x.ndim)
    flipped = flip(x, ((), (second,), (first, second), (first,))[k % 4])
    return swapaxes(flipped, first, second) if k % 2 else flipped


def _blocks(runs: Iterable[Sequence[Run]]) -> Iterator[tuple[Any, Any]]:
    """For each choice of a run on every axis, the view that it copies and the one that it fills."""
    for block in product(*runs):
        places, counts, firsts, steps = zip(*block, strict=True)
        source = Window.of(counts, firsts, [((n, x),) if x else () for n, x in enumerate(steps)])
        target = Window.of(counts, places, [((n, 1),) for n in range(len(block))])
        yield source._asdict(), target._asdict()


def _copied(x: Tensor, runs: Sequence[Sequence[Run]]) -> Tensor:
    result = full([sum(run[1] for run in each) for each in runs], 0, x.dtype)
    for source, target in _blocks(runs):
        result = update(result, view(x, **source), add=False, **target)
    return result


@declare(
    "roll",
    OpCode.MOVEMENT_ROLL,
    rule=lambda x, dy, shifts, axes: _roll(dy, shifts=tuple(-n for n in shifts), axes=axes),
    linear=True,
)
def _roll(x: Tensor, shifts: Shape, axes: Shape) -> Tensor:
    totals = [0] * x.ndim
    for shift, axis in np.broadcast(shifts, axes):
        totals[axis_of(axis, x.ndim)] += int(shift)
    moving = [axis for axis, n in enumerate(x.shape) if totals[axis] % max(n, 1)]
    for first in range(0, len(moving), 3):  # 8 blocks at a time
        runs = [[(0, length, 0, 1)] for length in x.shape]
        for axis in moving[first : first + 3]:
            cut = -totals[axis] % (length := x.shape[axis])
            runs[axis] = [(0, length - cut, cut, 1), (length - cut, cut, 0, 1)]
        x = _copied(x, runs)
    return x


@public
def roll(x: ArrayLike, shift: int | Sequence[int], axis: Axes = None) -> Tensor:
    """`x` moved along `axis`. What leaves at one end comes in at the other."""
    x = as_tensor(x)
    if axis is None:
        return regroup(roll(flatten(x), shift, 0), shape=x.shape)
    if not isinstance(shift, Tensor):
        return _roll(x, shifts=integers(shift), axes=integers(axis))
    axes = integers(axis)  # a tensor of shifts may be traced, so these go by index
    for n, along in np.broadcast(range(shift.size), axes):
        places = np.arange(x.shape[axis_of(along, x.ndim)]) - flatten(shift)[n]
        x = take(x, places, along, mode="wrap")
    return x


def _repeated(x: Tensor, outer: Shape, inner: Shape) -> Tensor:
    """Along each axis, every element `inner` times, and all of that `outer` times."""
    if min(*outer, *inner, 0, 0) < 0:
        raise ValueError("cannot repeat a negative number of times")
    groups = [*zip(outer, x.shape, inner, strict=True)]
    # Axes of length 1 are left out, since there may be too many with them.
    axes = [(n, ((axis, 1),) if i == 1 else ()) for axis, group in enumerate(groups)
            for i, n in enumerate(group) if n != 1]  # fmt: skip
    window = Window.of([n for n, _ in axes], [0] * x.ndim, [move for _, move in axes])
    return regroup(view(x, **window._asdict()), shape=tuple(map(prod, groups)))


@declare("tile", OpCode.MOVEMENT_TILE, linear=True)
def _tile(x: Tensor, reps: Shape) -> Tensor:
    x = regroup(x, shape=(1,) * (len(reps) - x.ndim) + x.shape)
    return _repeated(x, (1,) * (x.ndim - len(reps)) + reps, (1,) * x.ndim)


@public
def tile(x: ArrayLike, reps: int | Sequence[int]) -> Tensor:
    """All of `x`, `reps` times along each of the last axes."""
    return _tile(x, reps=integers(reps))


@declare("repeat", OpCode.MOVEMENT_REPEAT, linear=True)
def _repeat(x: Tensor, times: int, axis: int) -> Tensor:
    return _repeated(x, (1,) * x.ndim, tuple(times if n == axis else 1 for n in range(x.ndim)))


@public
def repeat(x: ArrayLike, repeats: ArrayLike, axis: int | None = None) -> Tensor:
    """Each slice along `axis`, `repeats` times. That is one count, or one for each slice."""
    x = flatten(x) if axis is None else as_tensor(x)
    axis, counts = axis_of(axis or 0, x.ndim), known(repeats, "give the counts as ints")
    if counts.size == 1:
        return _repeat(x, times=integers(counts.item())[0], axis=axis)
    return take(x, np.repeat(np.arange(x.shape[axis]), integers(counts)), axis)


@public
def sliding_window_view(
    x: ArrayLike, window_shape: int | Sequence[int], axis: Axes = None
) -> Tensor:
    """Every window of `x`, with the windows' own axes last. Only eager mode stores them all."""
    x, sizes = as_tensor(x), integers(window_shape)
    axes = range(x.ndim) if axis is None else [axis_of(n, x.ndim) for n in integers(axis)]
    if len(axes) != len(sizes):
        raise ValueError(f"windows of shape {sizes} do not fit {len(axes)} axes")
    shape = list(x.shape)
    for n, size in zip(axes, sizes, strict=True):
        if not 0 < size <= shape[n]:
            raise ValueError(f"windows of shape {sizes} do not fit in shape {x.shape}")
        shape[n] -= size - 1
    moves = [((n, 1),) for n in (*range(x.ndim), *axes)]
    windows = view(x, **Window.of((*shape, *sizes), [0] * x.ndim, moves)._asdict())
    return viewed(windows, x, np.lib.stride_tricks.sliding_window_view, sizes, tuple(axes))


@declare("pad", OpCode.MOVEMENT_PAD, linear=True)
def _pad(x: Tensor, value: Tensor, widths: tuple[Shape, ...]) -> Tensor:
    shape = tuple(length + sum(pair) for length, pair in zip(x.shape, widths, strict=True))
    starts, moves = [before for before, _ in widths], [((n, 1),) for n in range(x.ndim)]
    result = full(shape, value, x.dtype)
    if x.size >= LEAST_UNFILLED:  # blocks that cover an array of zeros save filling it
        result = full(shape, 0, x.dtype)
        for axis, side in np.argwhere(widths).tolist():
            own = (*x.shape[:axis], widths[axis][side], *shape[axis + 1 :])
            first = (*starts[:axis], side * (shape[axis] - own[axis]), *[0] * (x.ndim - axis - 1))
            margin = Window.of(own, first, moves)._asdict()
            result = update(result, full(own, value, x.dtype), add=False, **margin)
    return update(result, x, add=False, **Window.of(x.shape, starts, moves)._asdict())


def _runs(length: int, widths: Shape, mode: str) -> list[Run]:
    """An axis, and then its margins."""
    (before, after), last = widths, length - 1
    first, second, step = {
        "edge": (0, last, 0),
        "reflect": (before, last - 1, -1),
        "symmetric": (before - 1, last, -1),
        "wrap": (length - before, 0, 1),
    }[mode]
    runs = (before, length, 0, 1), (0, before, first, step), (before + length, after, second, step)
    return [run for run in runs if run[1]]


def _copying_rule(x: Tensor, dy: Tensor, widths: tuple[Shape, ...], mode: str) -> Tensor:
    total = full(x.shape, 0, dy.dtype)
    for source, target in _blocks(map(partial(_runs, mode=mode), x.shape, widths)):
        total = update(total, view(dy, **target), add=True, **source)
    return total


@declare("pad_by_copying", OpCode.MOVEMENT_PAD, rule=_copying_rule, linear=True)
def _pad_by_copying(x: Tensor, widths: tuple[Shape, ...], mode: str) -> Tensor:
    return _copied(x, [*map(partial(_runs, mode=mode), x.shape, widths)])


_COPYING = ("edge", "reflect", "symmetric", "wrap")
_STATISTICS = {"maximum": "max", "minimum": "min", "mean": "mean", "median": "median"}
_PAD_OPTIONS = {
    **dict.fromkeys(("empty", *_COPYING)),
    **dict.fromkeys(("reflect", "symmetric"), "reflect_type"),
    **dict.fromkeys(_STATISTICS, "stat_length"),
    "constant": "constant_values",
    "linear_ramp": "end_values",
}


def _margin(x: Tensor, axis: int, side: int, width: int, mode: str, option: Any) -> Tensor:
    """What `mode` puts before `x` along `axis`, or on `side` 1 after it."""
    if mode == "linear_ramp":
        edge = x[(slice(None),) * axis + (-side,)]
        ramp = linspace(option, edge, width, False, dtype=x.dtype, axis=axis)
        return barrier(flip(ramp, axis) if side else ramp)  # it must not read while it is written
    if mode in _STATISTICS:
        count = x.shape[axis] if option is None else min(option, x.shape[axis])
        near = part(x, axis, start := side * (x.shape[axis] - count), start + count)
        option = FUNCTIONS[_STATISTICS[mode]](near, axis, keepdims=True)
        option = option.round() if option.spec.floating and not x.spec.floating else option
    return broadcast(astype(option, x.dtype), (*x.shape[:axis], width, *x.shape[axis + 1 :]))


@declare("pad_by_axes", OpCode.MOVEMENT_PAD)
def _pad_by_axes(
    x: Tensor, *values: Tensor, widths: tuple[Shape, ...], mode: str, lengths: Any = None
) -> Tensor:
    """Each axis's margins are made from `x` and the margins of the axes before it."""
    result = _pad(x, 1, widths=widths)  # over zeros, the blocks would be joined a second time
    starts, shape = [before for before, _ in widths], [*x.shape]

    def block(start: int, length: int) -> dict[str, Any]:
        lengths, firsts = (
            [*z[:axis], n, *z[axis + 1 :]] for z, n in ((shape, length), (starts, start))
        )
        return Window.of(lengths, firsts, [((n, 1),) for n in range(x.ndim)])._asdict()

    for axis, pair in enumerate(widths):
        inside, margins = view(result, **block(pair[0], x.shape[axis])), []
        for side in np.flatnonzero(pair).tolist():
            option = values[0][axis, side] if values else lengths[axis][side]
            place = block(side * (pair[0] + x.shape[axis]), pair[side])
            margins.append((_margin(inside, axis, side, pair[side], mode, option), place))
        for margin, place in margins:
            result = update(result, margin, add=False, **place)
        starts[axis], shape[axis] = 0, result.shape[axis]
    return result


@public
def pad(x: ArrayLike, pad_width: Any, mode: str = "constant", **options: Any) -> Tensor:
    """`x` with a margin before and after each axis. The modes and options are NumPy's."""
    x = as_tensor(x)
    if mode not in _PAD_OPTIONS:
        raise ValueError(f"mode must be one of {', '.join(_PAD_OPTIONS)}, not {mode!r}")
    option = options.pop(_PAD_OPTIONS[mode] or "", None)
    if options or (mode in _COPYING and option not in (None, "even")):
        raise ValueError(f"mode {mode!r} does not support {', '.join(options) or repr(option)}")
    if isinstance(pad_width, dict):
        given = {axis_of(axis, x.ndim): width for axis, width in pad_width.items()}
        pad_width = [np.broadcast_to(given.get(axis, 0), 2) for axis in range(x.ndim)]
    pairs = np.broadcast_to(known(pad_width, "give the widths as ints"), (x.ndim, 2))
    widths = tuple(map(integers, pairs))
    if (pairs < 0).any():
        raise ValueError("a width cannot be negative: to crop, take a slice")
    if mode in _STATISTICS:
        lengths = tuple(map(tuple, np.broadcast_to(option, (x.ndim, 2)).tolist()))
        return _pad_by_axes(x, widths=widths, mode=mode, lengths=lengths)
    if mode not in _COPYING:
        option = as_tensor(0 if option is None else option)
        if mode != "linear_ramp" and not option.ndim:
            return _pad(x, option, widths=widths)
        return _pad_by_axes(x, broadcast(option, (x.ndim, 2)), widths=widths, mode=mode)
    axes = np.flatnonzero(pairs.any(1)).tolist()
    # Each margin is then one run, and there are no more than 27 blocks.
    if 0 < len(axes) <= 3 and (pairs.max(1) < x.shape).all():
        return _pad_by_copying(x, widths=widths, mode=mode)
    for axis in axes:
        x = take(x, np.pad(np.arange(x.shape[axis]), widths[axis], mode), axis)  # type: ignore[call-overload]
    return x
