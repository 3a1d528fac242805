"""Exponentials and logarithms."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ...core.hooks import FUNCTIONS
from ...core.tensor import Tensor
from ...ir.nodes import Builder, Node
from ...names.opcodes import OpCode
from ...names.opcodes import OpCode as Op
from ..creation import astype
from ..declaration import declare
from ..publishing import public
from .arithmetic import absolute, maximum, where

__all__ = ["exp", "exp2", "expm1", "log", "log1p", "log2", "log10", "logaddexp", "logaddexp2"]

LN2 = math.log(2)


def _log_slope(builder: Builder, x: Node) -> Node:
    one = builder.full((), 1, x.dtype)
    return builder.map("div", one, builder.map("add", x, builder.map("sub", x, x)))


log_slope: Any = declare(
    "log_slope",
    Op.MATH_RECIPROCAL,
    like=np.exp,
    slopes=[lambda x: (-log_slope(x), log_slope(x))],
    lower=_log_slope,
    doc="1 / x, but NaN at ∞. A zero there would hide the overflow in `log(1 + exp(x))`.",
)
log = public(declare("log", Op.MATH_LOG, like=np.log, slopes=[log_slope]))

exp: Any = public(
    declare("exp", Op.MATH_EXP, overflows=True, like=np.exp, slopes=[lambda x: exp(x)])
)
log1p = public(declare("log1p", Op.MATH_LOG1P, like=np.log1p, slopes=[lambda x: log_slope(1 + x)]))

exp2: Any = public(
    declare("exp2", Op.MATH_EXP2, overflows=True, like=np.exp2, slopes=[lambda x: LN2 * exp2(x)])
)
expm1 = public(declare("expm1", Op.MATH_EXPM1, overflows=True, like=np.expm1, slopes=[exp]))
log2 = public(
    declare("log2", Op.MATH_LOG2, like=np.log2, slopes=[lambda x: log_slope(x) * (1 / LN2)])
)
log10 = public(
    declare(
        "log10", Op.MATH_LOG10, like=np.log10, slopes=[lambda x: log_slope(x) * (1 / math.log(10))]
    )
)


def floating(x: Tensor) -> Tensor:
    """Integers as the floats that NumPy's `exp` would make of them."""
    return x if x.spec.floating else astype(x, np.promote_types(x.dtype, "f2"))


def _halves(x: Tensor) -> tuple[Tensor, Tensor]:
    """The sigmoid of `-abs(x)` and of `abs(x)`. Its slope shares them, so `exp` runs once."""
    small = exp(-absolute(floating(x)))
    large = 1 / (1 + small)
    return small * large, large


@declare(
    "sigmoid_slope",
    OpCode.MATH_SECH2,
    rule=lambda x, dy: dy * (-FUNCTIONS["tanh"](x * 0.5) * sigmoid_slope(x)),
    elementwise=True,
)
def sigmoid_slope(x: Tensor) -> Tensor:
    low, high = _halves(x)
    return low * high


@declare(
    "sigmoid",
    OpCode.FUNC_SIGMOID,
    rule=lambda x, dy: dy * sigmoid_slope(x),
    elementwise=True,
)
def sigmoid(x: Tensor) -> Tensor:
    """`1 / (1 + exp(-x))`, without overflow."""
    return where(x < 0, *_halves(x))


def _gap(x: Tensor, y: Tensor) -> Tensor:
    """`x - y`, and 0 between equal infinities."""
    return where((x == y) & (absolute(x) == math.inf), 0, x - y)


def _log_of_sum(like: np.ufunc, code: Op, exponential: Any, log_of_base: float) -> Any:
    def formula(x: Tensor, y: Tensor) -> Tensor:
        return maximum(x, y) + log1p(exponential(-absolute(_gap(x, y)))) / log_of_base

    def share(x: Tensor, y: Tensor) -> Tensor:
        return sigmoid(_gap(x, y) * log_of_base)

    return public(
        declare(
            like.__name__, code, like=like, slopes=[share, lambda x, y: share(y, x)], body=formula
        )
    )


logaddexp = _log_of_sum(np.logaddexp, Op.MATH_LOGADDEXP, exp, 1)
logaddexp2 = _log_of_sum(np.logaddexp2, Op.MATH_LOGADDEXP2, exp2, LN2)
