"""More powers, exponentials and logarithms, and the hyperbolic functions."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ...core.tensor import FUNCTIONS, Tensor, as_tensor
from ...lowering.nodes import Builder, Node
from ...names.opcodes import OpCode as Op
from ..arithmetic import absolute, maximum, square, where
from ..declaring import ArrayLike, ufunc, universal
from ..transcendental import exp, log1p, log_slope, power, sqrt
from .trigonometry import hypot, one_minus_square

__all__ = [
    "arccosh", "arcsinh", "arctanh", "cbrt", "cosh", "exp2", "expm1", "float_power", "log2",
    "log10", "logaddexp", "logaddexp2", "reciprocal", "sinh",
]  # fmt: skip

LN2 = math.log(2)


def _reciprocal(builder: Builder, x: Node) -> Node:
    return builder.map(
        "div" if x.dtype.kind == "f" else "quotient", builder.full((), 1, x.dtype), x
    )


reciprocal: Any = ufunc(
    np.reciprocal, Op.MATH_RECIPROCAL, lambda x: -square(reciprocal(x)), scalar=_reciprocal
)
cbrt: Any = ufunc(np.cbrt, Op.MATH_CBRT, lambda x: log_slope(3 * square(cbrt(x))))
exp2: Any = ufunc(np.exp2, Op.MATH_EXP2, lambda x: LN2 * exp2(x))
expm1 = ufunc(np.expm1, Op.MATH_EXPM1, exp)
log2 = ufunc(np.log2, Op.MATH_LOG2, lambda x: log_slope(x) * (1 / LN2))
log10 = ufunc(np.log10, Op.MATH_LOG10, lambda x: log_slope(x) * (1 / math.log(10)))

sinh: Any = ufunc(np.sinh, Op.MATH_SINH, lambda x: cosh(x))
cosh = ufunc(np.cosh, Op.MATH_COSH, sinh)
arcsinh = ufunc(np.arcsinh, Op.MATH_ASINH, lambda x: log_slope(hypot(x, 1)), name="asinh")
arccosh = ufunc(
    np.arccosh, Op.MATH_ACOSH, lambda x: log_slope(sqrt(x - 1) * sqrt(x + 1)), name="acosh"
)
arctanh = ufunc(np.arctanh, Op.MATH_ATANH, lambda x: log_slope(one_minus_square(x)), name="atanh")


def _float_power(x: ArrayLike, y: ArrayLike) -> Tensor:
    """`x ** y`, in float64."""
    x = as_tensor(x)
    return power(x if x.dtype == float and not x.spec.weak else x.astype(float), y)


float_power = universal(_float_power, "float_power", 2)


def _gap(x: Tensor, y: Tensor) -> Tensor:
    """`x - y`, and 0 between equal infinities."""
    return where((x == y) & (absolute(x) == math.inf), 0, x - y)


def _log_of_sum(like: np.ufunc, code: Op, exponential: Any, log_of_base: float) -> Any:
    def formula(x: Tensor, y: Tensor) -> Tensor:
        return maximum(x, y) + log1p(exponential(-absolute(_gap(x, y)))) / log_of_base

    def share(x: Tensor, y: Tensor) -> Tensor:
        return FUNCTIONS["sigmoid"](_gap(x, y) * log_of_base)

    return ufunc(like, code, share, lambda x, y: share(y, x), formula=formula)


logaddexp = _log_of_sum(np.logaddexp, Op.MATH_LOGADDEXP, exp, 1)
logaddexp2 = _log_of_sum(np.logaddexp2, Op.MATH_LOGADDEXP2, exp2, LN2)
