"""Fourier transforms of short lengths with small factors. Each lane of a vector takes one line.

A block of lines is copied to scratch memory, with a vector for each real and each imaginary part.
Stockham's passes then go to and fro between two such areas, and need no reordering afterwards.
"""

from __future__ import annotations

import cmath
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial, reduce
from math import pi, prod
from operator import add
from typing import NamedTuple

import numpy as np

from ...ir.fourier import Fourier, transform_in
from ...ir.steps import Access, Host, Shape, Step, pieces
from ...runtime.threads import get_num_threads
from .calls import Call, Kernel, Workspace, shares
from .code import Type, Value, Variable
from .loader import load
from .machine import host
from .transposing import transposed

LONGEST = 4096  # beyond it a block leaves the cache, and pocketfft is as quick
FEW_LINES = 4  # leave most lanes idle, which costs more than a call of Python unless they are short
RADICES = (8, 4, 2, 3, 5, 7)
ELEMENTS_PER_THREAD = 4096
CACHED_BYTES = 2**19  # for each thread
POCKET_PER_THREAD = 2**15  # pocketfft's threads take longer to wake

Pair = tuple[Value, Value]


def _turned(z: Pair, k: int, n: int) -> Pair:
    """`z` times the `k`th power of the `n`th root of 1 that the forward transform uses."""
    (x, y), root = z, cmath.exp(-2j * pi * k / n)
    if k == 0 or 4 * k == n:
        return (y, -x) if k else z
    return x * root.real - y * root.imag, x * root.imag + y * root.real


def _butterfly(zs: Sequence[Pair]) -> list[Pair]:
    """The transform of a few vectors, in registers."""
    n = len(zs)
    if n % 2 == 0:
        odds = (_turned(z, k, n) for k, z in enumerate(_butterfly(zs[1::2])))
        pairs = [*zip(_butterfly(zs[::2]), odds, strict=True)]
        return [(a + c, b + d) for (a, b), (c, d) in pairs] + [
            (a - c, b - d) for (a, b), (c, d) in pairs
        ]
    # The terms j and n − j have conjugate factors, and so have the results k and n − k.
    half = range(1, n // 2 + 1)
    sums = [[zs[j][part] + zs[n - j][part] for j in half] for part in range(2)]
    gaps = [[zs[j][part] - zs[n - j][part] for j in half] for part in range(2)]
    found = [(reduce(add, sums[0], zs[0][0]), reduce(add, sums[1], zs[0][1]))] * n
    for k in half:
        roots = np.exp(2j * pi * k * np.array(half) / n)
        a, b = (reduce(add, map(Value.__mul__, sums[p], roots.real), zs[0][p]) for p in range(2))
        c, d = (reduce(add, map(Value.__mul__, gaps[p], roots.imag)) for p in range(2))
        found[k], found[n - k] = (a + d, b - c), (a - d, b + c)
    return found


class _Form(NamedTuple):
    """All that is compiled into a kernel. A width is the number of floats in an element."""

    dtype: np.dtype
    radices: frozenset[int]
    along_rows: bool
    source_width: int
    target_width: int


class _Writer:
    """The inverse transform is the forward one with the two parts exchanged, before and after."""

    def __init__(self, form: _Form) -> None:
        self.form, self.kernel = form, (kernel := Kernel())
        self.lanes = host().vector_bytes // form.dtype.itemsize
        self.element = Type.of(form.dtype)
        self.vector = self.element.times(self.lanes)
        first, stop, self.lines, self.length, self.exchange = (kernel.number() for _ in range(5))
        read, written, passes = (kernel.number() for _ in range(3))
        source, target, one, other, self.roots = (kernel.pointer() for _ in range(5))
        self.scale = self.roots.at(2 * self.length, self.element).load(self.element)
        move = self._rows if form.along_rows else self._columns
        with kernel.loop(first, stop) as block:
            self.here, self.there = Variable(one), Variable(other)
            move(block, source, read, form.source_width, self._fetch)
            if form.target_width == 1:
                self._mirror()
            stride = Variable(kernel.integer(1))
            with kernel.loop(0, passes) as number:
                radix = kernel.rest()[number]
                for each in sorted(form.radices):
                    with kernel.when(radix == each):
                        self._pass(each, stride.get())
                stride.set(stride.get() * radix)
                here, there = self.here.get(), self.there.get()
                self.here.set(there)
                self.there.set(here)
            move(block, target, written, form.target_width, self._deliver)

    def _at(self, pointer: Value, vectors: Value | int) -> Value:
        return pointer.at(vectors * self.lanes, self.element)

    def _slot(self, index: Value | int, part: int) -> Value:
        """Where the real parts of element `index` lie, or with `part` 1 the imaginary ones."""
        return self._at(self.here.get(), 2 * index + (self.exchange ^ part))

    def _masks(self, floats: Value, vectors: int) -> Iterator[list[Value | None]]:
        """Writes the loop's body twice: for whole vectors, and for the first `floats` lanes."""
        kernel, lanes = self.kernel, self.lanes
        with kernel.when(floats >= vectors * lanes):
            yield [None] * vectors
        with kernel.when(floats < vectors * lanes):
            yield [kernel.first_lanes(floats - n * lanes, lanes) for n in range(vectors)]

    def _rows(self, block: Value, array: Value, count: Value, width: int, move: _Move) -> None:
        """Lines lie one after another. A block with too few takes the last one again."""
        floats, lanes = count * width, self.lanes
        starts = [(block * lanes + n).min(self.lines - 1) * floats for n in range(lanes)]
        with self.kernel.loop(0, count, lanes // width) as index:
            places = [array.at(start + index * width, self.element) for start in starts]
            for masks in self._masks(floats - index * width, 1):
                move(places, masks * lanes, index, width, transposed)

    def _columns(self, block: Value, array: Value, count: Value, width: int, move: _Move) -> None:
        """Lines lie side by side, in planes of `self.lines`."""
        lanes, in_a_plane = self.lanes, (self.lines + self.lanes - 1) // self.lanes
        column, first_row = block % in_a_plane * lanes, block // in_a_plane * count
        evens_first = [*range(0, 2 * lanes, 2), *range(1, 2 * lanes, 2)]
        order = evens_first if move == self._fetch else np.argsort(evens_first).tolist()

        def shuffled(vectors: list[Value]) -> list[Value]:
            a, b = vectors[0], vectors[-1]
            return [a.shuffle(b, order[:lanes]), a.shuffle(b, order[lanes:])] if width > 1 else [a]

        for masks in self._masks((self.lines - column) * width, width):
            with self.kernel.loop(0, count) as index:
                start = array.at(((first_row + index) * self.lines + column) * width, self.element)
                for n in range(width * (move == self._fetch)):  # the processor sees no pattern
                    self._at(start, width + n).prefetch()
                move([self._at(start, n) for n in range(width)], masks, index, width, shuffled)

    def _fetch(
        self, places: list[Value], masks: list[Value | None], index: Value, width: int, turn: _Turn
    ) -> None:
        vectors = [x.load(self.vector, mask) for x, mask in zip(places, masks, strict=True)]
        for n, vector in enumerate(turn(vectors)):
            self._slot(index + n // width, n % width).store(vector)
            if width == 1:
                self._slot(index + n, 1).store(vector.like(0))

    def _deliver(
        self, places: list[Value], masks: list[Value | None], index: Value, width: int, turn: _Turn
    ) -> None:
        slots = (self._slot(index + n // width, n % width) for n in range(len(places)))
        vectors = turn([slot.load(self.vector) * self.scale for slot in slots])
        for place, vector, mask in zip(places, vectors, masks, strict=True):
            place.store(vector, mask)

    def _mirror(self) -> None:
        """From half the spectrum of a real signal, all of it."""
        kernel, zero = self.kernel, self.kernel.literal(self.vector, 0)
        for end in (0, (self.length % 2 == 0).select(self.length // 2, 0)):
            self._slot(end, 1).store(zero)
        with kernel.loop(1, (self.length + 1) // 2) as index:
            x, y = (self._slot(index, part).load(self.vector) for part in range(2))
            self._slot(self.length - index, 0).store(x)
            self._slot(self.length - index, 1).store(-y)

    def _pass(self, radix: int, stride: Value) -> None:
        """`stride` is the product of the radices so far."""
        kernel, vector, apart = self.kernel, self.vector, self.length // radix
        here, there = self.here.get(), self.there.get()
        with kernel.loop(0, apart, stride) as start:
            places = (self.roots.at(2 * k * start, self.element) for k in range(1, radix))
            roots = [[x.at(n, self.element).load(self.element) for n in range(2)] for x in places]
            with kernel.loop(0, stride) as offset:
                sources = (self._at(here, 2 * (start + offset + k * apart)) for k in range(radix))
                found = _butterfly([(x.load(vector), self._at(x, 1).load(vector)) for x in sources])
                for k, (x, y) in enumerate(found):
                    if k:
                        c, s = roots[k - 1]
                        x, y = x.intrinsic("fmuladd", c, -(y * s)), y.intrinsic("fmuladd", c, x * s)
                    target = self._at(there, 2 * (start * radix + offset + k * stride))
                    target.store(x)
                    self._at(target, 1).store(y)


_Turn = Callable[[list[Value]], list[Value]]  # between vectors as they lie, and vectors of parts
_Move = Callable[[list[Value], list[Value | None], Value, int, _Turn], None]


@cache
def _kernel(form: _Form) -> int:
    return load(_Writer(form).kernel.source())


def _radices(length: int) -> list[int] | None:
    """Factors that have a butterfly, if there are such."""
    found = []
    for radix in RADICES:
        while length % radix == 0:
            found.append(radix)
            length //= radix
    return found if length == 1 else None


@dataclass(eq=False)
class Transform(Step):
    """A `Host` step of a `Fourier`, that the kernels here can run. `shape` is the spectrum's."""

    how: Fourier
    source: Access
    target: Access
    shape: Shape
    floats: Shape  # of the source and of the target

    @property
    def reads(self) -> Sequence[Access]:
        return [self.source]

    @property
    def writes(self) -> Sequence[Access]:
        return [self.target]


def in_kernels(step: Step) -> Step:
    """A `Transform` in place of a step, if it can be one. Otherwise pocketfft gets its threads."""
    if not (isinstance(step, Host) and (how := transform_in(step))):
        return step
    ((source, before),), ((target, after),) = step.operands, step.results
    shape = (before if how.to_real else after)[:-1]
    longest = LONGEST if prod(shape) >= FEW_LINES * max(how.lengths) else LONGEST // FEW_LINES
    if all(length <= longest and _radices(length) is not None for length in how.lengths):
        return Transform(
            how, source, target, shape, (prod(before), prod(after)), origins=step.origins
        )
    workers = max(1, min(get_num_threads(), prod(shape) // POCKET_PER_THREAD))
    return replace(step, function=partial(how, workers=workers))


def calls(step: Transform, workspace: Workspace) -> list[Call]:
    """A large batch goes through all the axes a part at a time, so that each stays in the cache."""
    how, dtype, leading = step.how, step.source.buffer.dtype, min(step.how.axes)
    batch, size = prod(step.shape[:leading]), prod(step.shape[leading:])
    threads = max(1, min(workspace.threads, batch * size // ELEMENTS_PER_THREAD))
    most = threads * max(1, CACHED_BYTES // (2 * size * dtype.itemsize)) if how.axes[1:] else batch
    lanes, found = host().vector_bytes // dtype.itemsize, []
    area = 2 * (max(how.lengths) + lanes) * lanes  # a row's last vector may reach past its end
    areas = [[workspace.scratch(dtype, area) for _ in range(2)] for _ in range(threads)]
    spare = (
        workspace.scratch(dtype, 2 * min(most, batch) * size)
        if how.to_real and how.axes[1:]
        else None
    )
    for start, count in shares(batch, pieces(batch, most)):
        source, target = (
            x._replace(offset=x.offset + start * floats // batch)
            for x, floats in zip((step.source, step.target), step.floats, strict=True)
        )
        # The axis of a real signal comes first, or last if the signal is the result.
        order = [*zip(how.axes, how.lengths, strict=True)][:: 1 if how.to_real else -1]
        for number, (axis, length) in enumerate(order):
            is_last = number == len(order) - 1
            shape = (count * prod(step.shape[leading:axis]), *step.shape[axis:])
            ends = source, target if is_last or spare is None else spare
            reals = how.from_real and not number, how.to_real and is_last
            scale = how.scale if is_last else 1
            found.append(_call(shape, length, how.inverse, scale, ends, reals, areas, workspace))
            source = ends[1]
    return found


def _call(
    shape: Shape,
    length: int,
    inverse: bool,
    scale: float,
    ends: Sequence[Access],
    reals: Sequence[bool],
    areas: Sequence[Sequence[Access]],
    workspace: Workspace,
) -> Call:
    """Along the second axis of the spectrum's `shape`. `reals` tells which of the `ends` are so."""
    dtype, radices = ends[0].buffer.dtype, _radices(length) or []
    planes, inner, lanes = shape[0], prod(shape[2:]), host().vector_bytes // dtype.itemsize
    blocks = pieces(planes, lanes) if inner == 1 else planes * pieces(inner, lanes)
    counts = (length if real else shape[1] for real in reals)
    numbers = [planes if inner == 1 else inner, length, inverse, *counts, len(radices)]
    roots = np.exp(-2j * pi * np.fft.fftfreq(length)).view(float)
    table = workspace.keep(np.append(roots, scale).astype(dtype))
    tasks = [
        [
            *(start, start + count, *numbers),
            *(n for access in (*ends, *own) for n in workspace.pointer(access)),
            *(0, table, *radices),
        ]
        for (start, count), own in zip(shares(blocks, len(areas)), areas, strict=False)
    ]
    form = _Form(dtype, frozenset(radices), inner == 1, 2 - reals[0], 2 - reals[1])
    return Call(_kernel(form), tasks)
