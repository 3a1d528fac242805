"""Affine views. Transposing, slicing, broadcasting, diagonals and sliding windows are all one."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from .steps import Access, Shape

Move = tuple[tuple[int, int], ...]


class Window(NamedTuple):
    """A view of some `source` array, which starts at the index `starts` of the source.

    One step along axis `i` of the view adds `step` to the source's index on `axis`, for each
    `(axis, step)` of `moves[i]`. An axis with no move is broadcast.
    """

    shape: Shape
    starts: Shape
    moves: tuple[Move, ...]

    @staticmethod
    def of(shape: Sequence[int], starts: Sequence[int], moves: Sequence[Move]) -> Window:
        """The window in its one spelling: an axis of length 1 has no move."""
        kept = tuple(tuple(m) if n > 1 else () for n, m in zip(shape, moves, strict=True))
        return Window(tuple(shape), tuple(starts), kept)

    @staticmethod
    def arranging(source: Shape, axes: Sequence[int | None], shape: Shape | None = None) -> Window:
        """The view whose axes are these of the source. `None` is a new axis."""
        if shape is None:
            shape = tuple(1 if axis is None else source[axis] for axis in axes)
        moves = [() if axis is None or source[axis] == 1 else ((axis, 1),) for axis in axes]
        return Window.of(shape, [0] * len(source), moves)

    @staticmethod
    def broadcasting(source: Shape, shape: Shape) -> Window:
        axes = [None] * (len(shape) - len(source)) + [*range(len(source))]
        return Window.arranging(source, axes, shape)

    def within(self, outer: Window) -> Window:
        """This view of the view `outer`, as a view of `outer`'s source."""
        starts = list(outer.starts)
        for start, move in zip(self.starts, outer.moves, strict=True):
            for axis, step in move:
                starts[axis] += start * step
        moves = []
        for move in self.moves:
            total: dict[int, int] = {}
            for middle, times in move:
                for axis, step in outer.moves[middle]:
                    total[axis] = total.get(axis, 0) + times * step
            moves.append(tuple(sorted(each for each in total.items() if each[1])))
        return Window.of(self.shape, starts, moves)

    def _bounds(self) -> list[tuple[int, int]]:
        """The lowest and the highest index that the view reaches on each axis of the source."""
        low, high = list(self.starts), list(self.starts)
        for length, move in zip(self.shape, self.moves, strict=True):
            for axis, step in move:
                (high if step > 0 else low)[axis] += (length - 1) * step
        return list(zip(low, high, strict=True))

    def fits(self, source: Shape) -> bool:
        """Whether every element of the view lies in the source."""
        if len(self.starts) != len(source) or min(self.shape, default=0) < 0:
            return False
        if not all(0 <= axis < len(source) for move in self.moves for axis, _ in move):
            return False
        bounds = zip(self._bounds(), source, strict=True)
        return 0 in self.shape or all(low >= 0 and high < length for (low, high), length in bounds)

    def avoids(self, other: Window) -> bool:
        """Whether the two views of one source surely have no element in common."""
        pairs = zip(self._bounds(), other._bounds(), strict=True)
        return any(a[1] < b[0] or b[1] < a[0] for a, b in pairs)

    def inverse(self, source: Shape) -> Window | None:
        """The view that undoes this one, if this only permutes and flips the source's axes."""
        starts = [0] * len(self.shape)
        moves: list[Move] = [()] * len(source)
        for i, move in enumerate(self.moves):
            if self.shape[i] > 1:
                if len(move) != 1 or self.shape[i] != source[move[0][0]] or moves[move[0][0]]:
                    return None
                ((axis, step),) = move
                starts[i], moves[axis] = self.starts[axis], ((i, step),)
        return Window.of(source, starts, moves) if prod(self.shape) == prod(source) > 0 else None

    def repeats(self) -> list[int]:
        """Axes of the view that may visit an element again. Fixing them leaves no repeats."""
        repeating: list[int] = []
        reach: dict[int, int] = {}
        moving = [i for i, length in enumerate(self.shape) if length > 1]
        # Of two axes that overlap, the shorter is the one to name.
        for i in sorted(moving, key=lambda i: -self.shape[i]):
            others = [
                j for j in reach if {a for a, _ in self.moves[j]} & dict(self.moves[i]).keys()
            ]
            if self.moves[i] and (not others or self._nest([*others, i])):
                reach[i] = self.shape[i]
            else:
                repeating.append(i)
        return repeating

    def _nest(self, axes: list[int]) -> bool:
        """Whether each of these axes steps past all that the finer ones cover."""
        if any(len(self.moves[i]) != 1 for i in axes):
            return False
        covered = 0
        for step, length in sorted((abs(self.moves[i][0][1]), self.shape[i]) for i in axes):
            if step <= covered:
                return False
            covered += step * (length - 1)
        return True

    def apply(self, access: Access) -> Access:
        """Where the view lies, given where its source does."""
        buffer, offset, strides = access
        offset += sum(start * stride for start, stride in zip(self.starts, strides, strict=True))
        return Access(buffer, offset, tuple(sum(strides[a] * s for a, s in m) for m in self.moves))
