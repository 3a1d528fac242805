"""Arithmetic, comparisons and choices on complex numbers, as NumPy computes them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ...core.operator import operator_named
from ...core.tensor import Tensor
from ..elementwise.arithmetic import absolute, where
from ..elementwise.floats import isfinite, isinf
from ..elementwise.paddle_axis import placed_shapes
from ..elementwise.trigonometry import hypot
from ..primitives import regroup, select
from .parts import all_parts, holomorphic, paired, parts, partwise, takes_complex

Pair = tuple[Tensor, Tensor]


def from_parts(formula: Callable[..., Any]) -> Callable[..., Tensor]:
    """The kernel for a formula, which takes both parts of each operand. It may give two parts."""

    def body(*operands: Tensor, axis: int = -1) -> Tensor:
        if axis != -1:
            shapes = placed_shapes([x.shape for x in operands], axis)
            pairs = zip(operands, shapes, strict=True)
            operands = tuple([regroup(x, shape=shape) if x.shape else x for x, shape in pairs])
        found = formula(*all_parts(*operands))
        return paired(*found) if isinstance(found, tuple) else found

    return body


def times(a: Tensor, b: Tensor, c: Tensor, d: Tensor) -> Pair:
    return a * c - b * d, a * d + b * c


def over(a: Tensor, b: Tensor, c: Tensor, d: Tensor) -> Pair:
    """Smith's way, in which nothing is squared, and so nothing overflows before the result does."""
    wide, zero = absolute(c) >= absolute(d), (c == 0) & (d == 0)
    long, short = where(wide, c, d), where(wide, d, c)
    ratio = short / long
    scale = 1 / where(zero, 0, long + short * ratio)
    real = where(zero, a, where(wide, a + b * ratio, a * ratio + b))
    imaginary = where(zero, b, where(wide, b - a * ratio, b * ratio - a))
    return real * scale, imaginary * scale


def _less(a: Tensor, b: Tensor, c: Tensor, d: Tensor) -> Tensor:
    """The real parts decide, and if they are equal, the imaginary ones."""
    return ((a < c) & (b == b) & (d == d)) | ((a == c) & (b < d))


def _equal(a: Tensor, b: Tensor, c: Tensor, d: Tensor) -> Tensor:
    return (a == c) & (b == d)


def _sign(x: Tensor, y: Tensor) -> Pair:
    direction, zero = operator_named("direction"), (x == 0) & (y == 0)
    return where(zero, 0, direction(x, y)), where(zero, 0, direction(y, x))


def _size_rule(z: Tensor, dy: Tensor) -> Tensor:
    """Quicker than that of `hypot`, as it divides by the size. Where that overflows, it is NaN."""
    size = hypot(*(both := parts(z)))
    divisor = where(size == 0, 1, size + (size - size))
    return paired(*(dy * where(size == 0, 0, part / divisor) for part in both))


def _where(condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return partwise(lambda *branches: select(condition.astype(bool), *branches))(x, y)


def _on_truths(operator: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda *operands: operator(*(x.astype(bool) for x in operands))


def _nan_to_num(z: Tensor, *fillings: Tensor) -> Tensor:
    return paired(*(operator_named("nan_to_num")(part, *fillings) for part in parts(z)))


_FORMULAS: dict[str, Callable[..., Any]] = {
    "conjugate": lambda x, y: (x, -y),
    "sign": _sign,
    "equal": _equal,
    "not_equal": lambda *xs: ~_equal(*xs),
    "less": _less,
    "less_equal": lambda *xs: _less(*xs) | _equal(*xs),
    "greater": lambda a, b, c, d: _less(c, d, a, b),
    "greater_equal": lambda a, b, c, d: _less(c, d, a, b) | _equal(a, b, c, d),
    "isinf": lambda x, y: isinf(x) | isinf(y),
    "isfinite": lambda x, y: isfinite(x) & isfinite(y),
}
for _name, _formula in _FORMULAS.items():
    takes_complex(operator_named(_name), from_parts(_formula))
for _name in ("logical_and", "logical_or", "logical_xor", "logical_not"):
    takes_complex(_operator := operator_named(_name), _on_truths(_operator))
for _name in ("elementwise_add", "elementwise_sub", "negative", "rint", "around"):
    takes_complex(_operator := operator_named(_name), partwise(_operator), rule=_operator.rule)
takes_complex(operator_named("absolute"), from_parts(hypot), rule=_size_rule)
takes_complex(select, _where, rule=select.rule)
takes_complex(operator_named("nan_to_num"), _nan_to_num)

_HOLOMORPHIC: dict[str, Callable[..., Tensor] | None] = {
    "elementwise_mul": from_parts(times),
    "elementwise_div": from_parts(over),
    "square": lambda z: z * z,
    "chain": lambda z, w: where((z == 0) | (w == 0), 0, z * w),
    "reciprocal": lambda z: 1 / z,
    "maximum": lambda z, w: where((z >= w) | (z != z), z, w),
    "minimum": lambda z, w: where((z <= w) | (z != z), z, w),
    "clip": None,
}
for _name, _body in _HOLOMORPHIC.items():
    takes_complex(_operator := operator_named(_name), _body, rule=holomorphic(_operator.rule))
