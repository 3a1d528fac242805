"""Arithmetic on derivatives that tells two kinds of zero apart.

A *structural* zero stands for an element that nothing depends on. It is stored as −0.0, and beats
an infinity or a NaN. Any other zero was *computed*: it is +0.0, and against ∞ it gives NaN.

An infinite slope that comes of an overflow, or of an operand that is infinite already, is no
singularity, and loses against any zero. It is stored as the largest float of its sign; or, if its
size is unknown and it is to end as NaN, as the float before that.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from enum import Enum, IntEnum, auto
from functools import partial, reduce
from math import inf, nan

import numpy as np

from .nodes import BOOL, SINGLE, Builder, Node, broadcast_shapes
from .windows import Window


class Care(IntEnum):
    """How derivatives are computed. Each way gives the true number or NaN; later ones, fewer NaNs.

    So a computation starts with the cheapest, and is done again only if a NaN comes out.
    """

    PLAIN = auto()  # the processor's own arithmetic
    SIGNED = auto()  # structural zeros count, though not through matrix products
    WARY = auto()  # overflows count too, and a product that needs `EXACT` raises an alarm
    EXACT = auto()  # a matrix product costs three


class Role(Enum):
    """What a zero in an array means to the derivative that is being computed."""

    DERIVATIVE = auto()  # its sign says
    CONSTANT = auto()  # it is structural
    VARYING = auto()  # it was computed


Operand = tuple[Node, Role | None]
_SPOILED = 2.0**40  # counts a term that is not finite; no sum has so many terms


def _unknown(x: Node) -> float:
    return float(np.nextafter(np.finfo(x.dtype).max, 0, dtype=x.dtype))


class Zeros:
    """Builds that arithmetic. The run must be repeated with more care if one of `alarms` is set."""

    def __init__(self, builder: Builder, care: Care) -> None:
        self.builder, self._map, self.care = builder, builder.map, care
        self.alarms: list[Node] = []

    def _all(self, *conditions: Node) -> Node:
        return reduce(partial(self._map, "and"), conditions)

    def _any(self, *conditions: Node) -> Node:
        return reduce(partial(self._map, "or"), conditions)

    def _has_size(self, x: Node, size: float) -> Node:
        return self._map("equal", self._map("fabs", x), size)

    def _is_finite(self, x: Node) -> Node:
        return self._map("less", self._map("fabs", x), inf)

    def _overflowed(self, x: Node) -> Node:
        return self._all(
            self._is_finite(x), self._map("less_equal", _unknown(x), self._map("fabs", x))
        )

    def _as_overflow(self, where: Node, x: Node) -> Node:
        return self._map("select", where, self._map("copysign", np.finfo(x.dtype).max, x), x)

    def _as_infinity(self, x: Node) -> Node:
        if self.care < Care.WARY:
            return x
        infinite = self._map(
            "select", self._has_size(x, _unknown(x)), nan, self._map("copysign", inf, x)
        )
        return self._map("select", self._overflowed(x), infinite, x)

    def is_structural(self, x: Node, role: Role | None) -> Node:
        if role is Role.DERIVATIVE:
            negative = self._map("less", self._map("copysign", 1, x), 0)
            return self._all(self._map("equal", x, 0), negative)
        return self._map("equal", x, 0) if role is Role.CONSTANT else self.builder.full((), 0, BOOL)

    def marked(self, structural: Node, x: Node) -> Node:
        """`x`, whose zeros are computed ones, with structural ones written over it."""
        return self._map("select", structural, -0.0, self._map("add", x, 0))

    def derivative(self, x: Node, role: Role | None) -> Node:
        """`x`, with its zeros stored as a derivative's are."""
        if role is Role.DERIVATIVE or x.dtype.kind != "f" or self.care is Care.PLAIN:
            return x
        if x.literal is not None:
            return self.builder.full(x.shape, x.literal or -0.0, x.dtype)
        return self.marked(self.is_structural(x, role), x)

    def settled(self, x: Node) -> Node:
        """A derivative as users see it. A NaN in it raises an alarm."""
        if self.care < Care.EXACT and x.literal is None:
            self.alarm(*(self._map("not_equal", part, part) for part in self._telling_parts(x)))
        return x if self.care is Care.PLAIN else self._map("add", self._as_infinity(x), 0)

    def _telling_parts(self, x: Node) -> list[Node]:
        """A NaN or an infinity in a factor spoils a whole row or column of a product."""
        whole = x
        while whole.kind in ("view", "reshape") and whole.args[0].size == x.size:
            whole = whole.args[0]
        if whole.kind != "contract" or whole.size < 2**12 or self.care is not Care.PLAIN:
            return [x]
        *factors, out = whole.detail
        parts = []
        for own in factors:
            shape = [n if label in own else 1 for n, label in zip(whole.shape, out, strict=True)]
            part = self.builder.view(
                whole, Window.arranging(whole.shape, range(len(out)), tuple(shape))
            )
            parts.append(self._map("sub", part, part))
        return parts

    def alarm(self, *conditions: Node) -> None:
        for each in conditions:
            found = self.builder.reduce("add", each, range(len(each.shape)))
            self.alarms.append(self.builder.reshape(found, ()))

    def expect_ordinary(self, derivatives: Sequence[Node], results: Sequence[Node]) -> None:
        """Raise an alarm unless plain arithmetic has given what any other `Care` would."""
        self.alarm(*map(self._overflowed, derivatives))
        sizes = (self._map("fabs", x) for x in results)
        ordinary = (
            self._all(self._map("less", 0, x), self._map("less", x, _unknown(x))) for x in sizes
        )
        self.alarm(*(self._map("not", x) for x in ordinary))

    def times(self, a: Operand, b: Operand, tame: Node | None, divide: bool = False) -> Node:
        """`a * b`, or `a / b`. Where `tame` holds, an infinite slope is no singularity."""
        (x, y), structural = (a[0], b[0]), self.is_structural(*a)
        if not divide:
            structural = self._map("or", structural, self.is_structural(*b))
        if self.care < Care.WARY:
            return self.marked(structural, self._map("div" if divide else "mul", x, y))
        shape = broadcast_shapes(x.shape, y.shape)
        if tame and (
            len(tame.shape) > len(shape)
            or any(m not in (1, n) for m, n in zip(tame.shape[::-1], shape[::-1], strict=False))
        ):
            tame = None  # the product is of single numbers that many elements share
        x, y = self._factor(*a, tame), y if divide else self._factor(*b, tame)
        result = self._map("div" if divide else "mul", x, y)
        sizes = [self._map("fabs", z) for z in (x, y)]
        small, large = (self._map(name, *sizes) for name in ("minimum", "maximum"))
        overflowed = self._all(self._overflowed(large), self._map("less", 0, small))
        size = self._map("select", self._map("less", small, _unknown(x)), large, small)
        kept = self._map("select", overflowed, self._map("copysign", size, result), result)
        return self.marked(structural, kept)

    def _factor(self, x: Node, role: Role | None, tame: Node | None) -> Node:
        if role is Role.DERIVATIVE or (tame is None and role is not Role.CONSTANT):
            return x
        if x.literal is not None and np.isfinite(x.literal):
            return x
        most = float(np.finfo(x.dtype).max)
        bounded = self._map("maximum", self._map("minimum", x, most), -most)
        if tame is None:
            return bounded
        known = self._map("select", self._map("equal", x, x), bounded, _unknown(x))
        return self._map("select", tame, known, bounded if role is Role.CONSTANT else x)

    def is_tame(self, operands: Sequence[Node], overflows: bool) -> Node:
        """Where an elementwise operator has no singularity, though its slopes may not be finite."""
        infinite = (self._has_size(x, inf) for x in operands)
        numbers = (self._map("equal", x, x) for x in operands)
        return self._all(self._any(self.builder.full((), overflows, BOOL), *infinite), *numbers)

    def cast(self, x: Node, dtype: np.dtype) -> Node:
        if x.dtype == dtype:
            return x
        result = self.builder.cast(x, dtype)
        if self.care >= Care.WARY:
            result = self._as_overflow(self._overflowed(x), result)
        return self.marked(self.is_structural(x, Role.DERIVATIVE), result)

    def summed(self, add_up: Callable[..., Node], terms: Sequence[Node]) -> Node:
        """`add_up(*terms)`, of which each element is a sum of some of theirs."""
        floats = [x.dtype.kind == "f" for x in terms]

        def of(change: Callable[[Node], Node]) -> Node:
            return add_up(
                *(change(x) if is_float else x for x, is_float in zip(terms, floats, strict=True))
            )

        def count(x: Node) -> Node:
            live = self._map("select", self._is_finite(x), self.builder.full((), 1, x.dtype), nan)
            return self._map("select", self.is_structural(x, Role.DERIVATIVE), 0, live)

        total, counts = of(self._as_infinity), of(count)
        if self.care >= Care.WARY:
            finite_terms = self._map("equal", counts, counts)
            total = self._as_overflow(self._all(self._has_size(total, inf), finite_terms), total)
        return self.marked(self._map("equal", counts, 0), total)

    def contracted(self, multiply: Callable[[Node, Node], Node], a: Operand, b: Operand) -> Node:
        """The matrix product `multiply(a, b)`."""
        x, y = (self._as_infinity(z) if role is Role.DERIVATIVE else z for z, role in (a, b))
        plain = multiply(x, y)
        if self.care is Care.WARY:
            self.alarm(self._map("not", self._map("less", 0, self._map("fabs", plain))))
        if self.care < Care.EXACT:
            return self._map("add", plain, 0)

        def count(z: Node, role: Role | None) -> Node:
            live = self._map(
                "select", self._is_finite(z), self.builder.full((), 1, SINGLE), _SPOILED
            )
            return self._map("select", self.is_structural(z, role), 0, live)

        counts = multiply(count(x, a[1]), count(y, b[1]))
        clean = multiply(*(self._map("select", self._is_finite(z), z, 0) for z in (x, y)))
        result = self._map("select", self._map("less", counts, _SPOILED), clean, plain)
        return self.marked(self._map("equal", counts, 0), result)

    def passed(self, result: Node, derivatives: Sequence[Node], elementwise: bool) -> Node:
        """The result of any other function: of single elements, or of whole matrices."""
        found = [self.is_structural(x, Role.DERIVATIVE) for x in derivatives]
        if not elementwise:
            if not all(
                len(x.shape) >= 2 and x.shape[:-2] == result.shape[:-2] for x in (result, *found)
            ):
                return self._map("add", result, 0)
            found = [self.builder.reduce("mul", x, range(len(x.shape))[-2:]) for x in found]
        vanishes = self._map("not", self._map("less", 0, self._map("fabs", result)))
        return self.marked(self._all(vanishes, *found), result)
