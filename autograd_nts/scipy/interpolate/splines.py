"""Piecewise polynomials, and the cubic spline through points."""

from __future__ import annotations

from dataclasses import dataclass
from math import inf, nan, perm
from typing import Any

import numpy as np

from ... import ops
from ...core.tensor import Tensor
from ...ops.arguments import ArrayLike, axis_of
from ...ops.checks import require
from ..closures import floats
from ..linalg import solve_banded
from ..options import named_in_errors, one_of
from .grids import cell_of


def _knots(x: ArrayLike) -> Tensor:
    if (x := floats(x)).ndim != 1 or len(x) < 2:
        raise ValueError(f"x must be a vector of at least two knots, not of shape {x.shape}")
    gaps = ops.diff(x)
    return require(x, (gaps > 0) & (gaps < inf), message="x must be finite and strictly increasing")


def _down(x: ArrayLike, like: Tensor) -> Tensor:
    """A vector, along the first axis of `like`."""
    return ops.reshape(x, (-1, *[1] * (like.ndim - 1)))


@dataclass(eq=False, init=False)
class PPoly:
    """From `x[i]` to `x[i + 1]`, the polynomial `c[:, i]` of the distance from `x[i]`."""

    c: Tensor
    x: Tensor
    extrapolate: bool | str
    axis: int

    @named_in_errors
    def __init__(
        self, c: ArrayLike, x: ArrayLike, extrapolate: bool | str | None = None, axis: int = 0
    ) -> None:
        self.x, self.axis = _knots(x), axis_of(axis, (c := floats(c)).ndim - 1)
        self.c = ops.moveaxis(c, (self.axis, self.axis + 1), (0, 1)).copy()
        self.extrapolate = True if extrapolate is None else extrapolate
        if self.c.shape[1] != len(self.x) - 1 or not len(self.c):
            raise ValueError(f"the coefficients {c.shape} do not fit {len(self.x)} knots")

    def _with(self, c: Tensor, extrapolate: bool | str) -> PPoly:
        other = object.__new__(PPoly)
        other.c, other.x, other.extrapolate, other.axis = c, self.x, extrapolate, self.axis
        return other

    @named_in_errors
    def __call__(self, x: ArrayLike, nu: int = 0, extrapolate: bool | str | None = None) -> Tensor:
        """The values at `x`, or their derivatives of order `nu`."""
        if nu < 0:
            raise ValueError(f"the order of a derivative cannot be negative, as {nu} is")
        extrapolate = self.extrapolate if extrapolate is None else extrapolate
        shape, x, first, last = np.shape(x := floats(x)), x.reshape(-1), self.x[0], self.x[-1]
        if extrapolate == "periodic":
            x = x - ops.floor((x - first) / (last - first)) * (last - first)
        cell = cell_of(self.x, x)
        found, *rest = (c[cell] for c in self.derivative(nu).c)
        distance = _down(x - self.x[cell], found)
        for coefficient in rest:
            found = found * distance + coefficient
        known = x == x if extrapolate else (x >= first) & (x <= last)
        found = (found * _down(ops.where(known, 1.0, nan), found)).reshape(shape + found.shape[1:])
        own = range(len(shape))
        return ops.moveaxis(found, own, [n + self.axis for n in own])

    def derivative(self, nu: int = 1) -> PPoly:
        """The piecewise polynomial that is this one's derivative."""
        if nu < 0:
            return self.antiderivative(-nu)
        factors = [float(perm(degree, nu)) for degree in range(len(self.c) - 1, nu - 1, -1)]
        c = self.c[: len(factors)] * _down(factors, self.c) if factors else 0 * self.c[:1]
        return self._with(c if nu else self.c, self.extrapolate)

    def antiderivative(self, nu: int = 1) -> PPoly:
        """Its integral from the first knot, taken `nu` times."""
        if nu <= 0:
            return self.derivative(-nu)
        c = self.c / _down(np.arange(len(self.c), 0.0, -1), self.c)
        gaps = _down(ops.diff(self.x), c[0])
        starts = ops.cumulative_sum(
            (ops.polyval(c, gaps) * gaps)[:-1], axis=0, include_initial=True
        )
        extrapolate = self.extrapolate != "periodic" and self.extrapolate
        return self._with(ops.concatenate([c, starts[None]]), extrapolate).antiderivative(nu - 1)

    def integrate(
        self, a: ArrayLike, b: ArrayLike, extrapolate: bool | str | None = None
    ) -> Tensor:
        """Its integral from `a` to `b`."""
        extrapolate = self.extrapolate if extrapolate is None else extrapolate
        area, period = self.antiderivative(), self.x[-1] - self.x[0]

        def up_to(x: Tensor) -> Tensor:
            if extrapolate != "periodic":
                return area(x, 0, extrapolate)
            turns = ops.floor((x - self.x[0]) / period)
            return area(x - turns * period, 0, True) + turns * area(self.x[-1])

        return up_to(floats(b)) - up_to(floats(a))


def _end(condition: Any, gaps: Tensor, chords: Tensor, sign: int) -> tuple[Any, Any, Any]:
    """The equation for the slope at one end: its factor, its neighbour's, and the right side.

    The gaps and the chords' slopes run from that end, and `sign` tells in which direction.
    """
    if isinstance(condition, str):
        one_of("bc_type", condition, ("not-a-knot", "natural", "clamped"))
        if condition == "not-a-knot" and len(gaps) == 1:
            return 1, 0, chords[0]
        if condition == "not-a-knot":
            (a, b), (near, far) = gaps[:2], chords[:2]
            return b, a + b, ((3 * a + 2 * b) * b * near + a * a * far) / (a + b)
        condition = 1 if condition == "clamped" else 2, 0.0
    order, value = condition
    value = ops.broadcast_to(floats(value), chords.shape[1:])
    if one_of("the order in bc_type", order, (1, 2)) == 1:
        return 1, 0, value
    return 2, 1, 3 * chords[0] - sign * value * gaps[0] / 2


def _solved(gaps: Tensor, first: Any, inner: Tensor, last: Any) -> Tensor:
    """The slopes at the knots. The `inner` right sides make the second derivative continuous."""
    above = ops.hstack([0.0, first[1], gaps[:-1]])
    diagonal = ops.hstack([first[0], 2 * (gaps[:-1] + gaps[1:]), last[0]])
    below = ops.hstack([gaps[1:], last[1], 0.0])
    right = ops.concatenate([first[2][None], inner, last[2][None]])
    bands = ops.stack([above, diagonal, below])
    return solve_banded((1, 1), bands, right.reshape(len(right), right[0].size)).reshape(
        right.shape
    )


def _slopes(gaps: Tensor, chords: Tensor, bc_type: Any) -> Tensor:
    widths = _down(gaps, chords)
    inner = 3 * (widths[1:] * chords[:-1] + widths[:-1] * chords[1:])
    if isinstance(bc_type, str) and bc_type == "periodic":
        # A clamped spline, and the one that turns both ends so that they join smoothly.
        level, unit = (1, 0, ops.zeros_like(chords[0])), (1, 0, ops.ones(()))
        clamped = _solved(gaps, level, inner, level)
        turning = _solved(gaps, unit, ops.zeros(len(inner)), unit)

        def join(s: Tensor) -> Tensor:
            return gaps[0] * (s[-2] + 2 * s[-1]) + gaps[-1] * (2 * s[0] + s[1])

        wanted = 3 * (gaps[0] * chords[-1] + gaps[-1] * chords[0])
        return clamped + _down(turning, clamped) * (wanted - join(clamped)) / join(turning)
    start, stop = (bc_type, bc_type) if isinstance(bc_type, str) else bc_type
    if len(gaps) == 2 and all(isinstance(x, str) and x == "not-a-knot" for x in (start, stop)):
        return _solved(gaps, (1, 1, 2 * chords[0]), inner, (1, 1, 2 * chords[1]))  # a parabola
    return _solved(
        gaps, _end(start, gaps, chords, 1), inner, _end(stop, gaps[::-1], chords[::-1], -1)
    )


class CubicSpline(PPoly):
    """The piecewise cubic through the points, with a continuous second derivative."""

    @named_in_errors
    def __init__(
        self,
        x: ArrayLike,
        y: ArrayLike,
        axis: int = 0,
        bc_type: Any = "not-a-knot",
        extrapolate: bool | str | None = None,
    ) -> None:
        self.x, self.axis = _knots(x), axis_of(axis, (y := floats(y)).ndim)
        if len(y := ops.moveaxis(y, axis, 0)) != len(self.x):
            raise ValueError(f"{len(y)} values along axis {axis} do not fit {len(self.x)} knots")
        y = require(y, ops.isfinite(y), message="y must be finite")
        if periodic := isinstance(bc_type, str) and bc_type == "periodic":
            joined = ops.isclose(y[0], y[-1], 1e-15, 1e-15)
            y = require(
                y, joined, message="a periodic spline's first and last values must be equal"
            )
        self.extrapolate = (
            ("periodic" if periodic else True) if extrapolate is None else extrapolate
        )
        widths = _down(gaps := ops.diff(self.x), y)
        slopes = _slopes(gaps, chords := ops.diff(y, axis=0) / widths, bc_type)
        excess = (slopes[:-1] + slopes[1:] - 2 * chords) / widths
        self.c = ops.stack(
            [excess / widths, (chords - slopes[:-1]) / widths - excess, slopes[:-1], y[:-1]]
        )
