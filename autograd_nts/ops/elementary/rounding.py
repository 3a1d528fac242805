"""Whole parts, remainders and neighbouring floats."""

from __future__ import annotations

import operator
from functools import partial
from typing import Any

import numpy as np

from ...core.tensor import Tensor, as_tensor
from ...lowering.nodes import Builder, Node
from ...names.opcodes import OpCode as Op
from ..arithmetic import where
from ..declaring import ArrayLike, also, elementwise, public, ufunc, universal
from .choices import copysign, isfinite

__all__ = [
    "around", "ceil", "divmod", "fix", "floor", "floor_divide", "fmod", "mod", "nextafter",
    "remainder", "rint", "round", "trunc",
]  # fmt: skip


def _whole(name: str, builder: Builder, x: Node) -> Node:
    return builder.map(name, x) if x.dtype.kind == "f" else x


floor = ufunc(np.floor, Op.MATH_FLOOR, scalar=partial(_whole, "floor"))
ceil = ufunc(np.ceil, Op.MATH_CEIL, scalar=partial(_whole, "ceil"))
trunc = fix = also(ufunc(np.trunc, Op.MATH_TRUNC, scalar=partial(_whole, "trunc")), "fix")
rint = ufunc(np.rint, Op.MATH_RINT)


def _rounded(x: Tensor, decimals: int) -> Tensor:
    if not x.spec.floating:
        scale = 10.0 ** min(-decimals, 308)
        return x if decimals >= 0 else (rint(x / scale) * scale).astype(x.dtype)
    if not decimals:
        return rint(x)
    scale = 10.0 ** min(abs(decimals), 308)
    if decimals < 0:
        return rint(x / scale) * scale
    return where(isfinite(x * scale), rint(x * scale) / scale, x)


_round = elementwise(
    "around", Op.MATH_ROUND, lambda xs, _: [np.round(xs[0].dtype.type(0)).dtype], formula=_rounded
)


@public
def round(x: ArrayLike, decimals: int = 0) -> Tensor:
    """`x` to that many decimal places. A tie goes to the even neighbour."""
    return _round(x, decimals=operator.index(decimals))


around = also(round, "around")

fmod: Any = ufunc(np.fmod, Op.MATH_FMOD, 1, lambda x, y: -rint((x - fmod(x, y)) / y))
_quotient = elementwise("quotient", Op.MATH_FLOORDIV, np.floor_divide, doc="C's integer division.")


def _overshoots(rest: Tensor, y: Tensor) -> Tensor:
    """Where dividing towards 0 has rounded up."""
    return (rest != 0) & ((rest < 0) != (y < 0))


def _remainder(x: Tensor, y: Tensor) -> Tensor:
    rest = fmod(x, y)
    rest = where(_overshoots(rest, y), rest + y, rest)
    return copysign(rest, y) if x.spec.floating else rest


def _floor_divide(x: Tensor, y: Tensor) -> Tensor:
    rest = fmod(x, y)
    if not x.spec.floating:
        return _quotient(x, y) - _overshoots(rest, y)
    # Not floor(x / y), which may round up to a whole number and so disagree with the remainder.
    near = (x - rest) / y - _overshoots(rest, y)
    whole = floor(near) + (near - floor(near) > 0.5)
    return where(y == 0, x / y, copysign(whole, x / y))


floor_divide = ufunc(np.floor_divide, Op.MATH_FLOORDIV, formula=_floor_divide)
remainder = mod = ufunc(
    np.remainder, Op.MATH_REMAINDER, 1, lambda x, y: -floor_divide(x, y), formula=_remainder
)


def _divmod(x: ArrayLike, y: ArrayLike) -> tuple[Tensor, Tensor]:
    """`(x // y, x % y)`."""
    x, y = as_tensor(x), as_tensor(y)
    return floor_divide(x, y), remainder(x, y)


divmod = universal(_divmod, "divmod", 2)


def _nextafter(builder: Builder, x: Node, y: Node) -> Node:
    if x.dtype != np.float16:
        return builder.map("nextafter", x, y)
    # C has no float16. A step of between half and one and a half places rounds to one place.
    x, y = builder.cast(x, "f4"), builder.cast(y, "f4")
    share, least, most = (builder.full((), n, "f4") for n in (0.625 * 2**-10, 2**-24, 2**16))
    size = builder.map("minimum", builder.map("fabs", x), most)
    step = builder.map("maximum", builder.map("mul", size, share), least)
    towards = builder.map("sub", y, x)
    moved = builder.map(
        "add", builder.map("copysign", size, x), builder.map("copysign", step, towards)
    )
    near = builder.map("nextafter", x, y)  # right in its sign, in a tie and for a NaN
    differ = builder.map("or", builder.map("less", x, y), builder.map("less", y, x))
    result = builder.map("select", differ, builder.map("copysign", moved, near), near)
    return builder.cast(result, "f2")


nextafter = ufunc(np.nextafter, Op.MATH_NEXTAFTER, 1, 0, scalar=_nextafter)
