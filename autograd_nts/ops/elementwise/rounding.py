"""Whole parts, remainders and neighbouring floats."""

from __future__ import annotations

import operator
from functools import partial
from typing import Any

import numpy as np

from ...core.tensor import Tensor, as_tensor
from ...ir.nodes import Builder, Node
from ...names.opcodes import OpCode as Op
from ..arguments import ArrayLike
from ..declaration import declare
from ..publishing import public
from .arithmetic import where
from .floats import copysign, isfinite

__all__ = [
    "around", "ceil", "divmod", "fix", "floor", "floor_divide", "fmod", "mod", "nextafter",
    "remainder", "rint", "round", "trunc",
]  # fmt: skip


def _whole(name: str, builder: Builder, x: Node) -> Node:
    return builder.map(name, x) if x.dtype.kind == "f" else x


floor = public(declare("floor", Op.MATH_FLOOR, like=np.floor, lower=partial(_whole, "floor")))
ceil = public(declare("ceil", Op.MATH_CEIL, like=np.ceil, lower=partial(_whole, "ceil")))
trunc = fix = public(
    public(declare("trunc", Op.MATH_TRUNC, like=np.trunc, lower=partial(_whole, "trunc"))), "fix"
)
rint = public(declare("rint", Op.MATH_RINT, like=np.rint))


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


_round = declare(
    "around", Op.MATH_ROUND, like=lambda xs, _: [np.round(xs[0].dtype.type(0)).dtype], body=_rounded
)


@public
def round(x: ArrayLike, decimals: int = 0) -> Tensor:
    """`x` to that many decimal places. A tie goes to the even neighbour."""
    return _round(x, decimals=operator.index(decimals))


around = public(round, "around")

fmod: Any = public(
    declare(
        "fmod", Op.MATH_FMOD, like=np.fmod, slopes=[1, lambda x, y: -rint((x - fmod(x, y)) / y)]
    )
)
_quotient = declare("quotient", Op.MATH_FLOORDIV, like=np.floor_divide, doc="C's integer division.")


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


floor_divide = public(
    declare("floor_divide", Op.MATH_FLOORDIV, like=np.floor_divide, body=_floor_divide)
)
remainder = mod = public(
    declare(
        "remainder",
        Op.MATH_REMAINDER,
        like=np.remainder,
        slopes=[1, lambda x, y: -floor_divide(x, y)],
        body=_remainder,
    )
)


def _divmod(x: ArrayLike, y: ArrayLike) -> tuple[Tensor, Tensor]:
    """`(x // y, x % y)`."""
    x, y = as_tensor(x), as_tensor(y)
    return floor_divide(x, y), remainder(x, y)


divmod = public(_divmod, "divmod", operands=2)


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


nextafter = public(
    declare("nextafter", Op.MATH_NEXTAFTER, like=np.nextafter, slopes=[1, 0], lower=_nextafter)
)
