"""Tests of single floats, and the functions that choose by them."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ...core.tensor import Tensor, as_tensor, as_value
from ...names.opcodes import OpCode as Op
from ..arguments import ArrayLike
from ..declaration import declare
from ..promotion import promoted
from ..publishing import delivered, public
from .arithmetic import absolute, maximum, minimum, sign, where

__all__ = [
    "allclose", "clip", "copysign", "fmax", "fmin", "heaviside", "isclose", "isfinite", "isinf",
    "isnan", "isneginf", "isposinf", "nan_to_num", "signbit",
]  # fmt: skip

isnan = public(declare("isnan", Op.MATH_ISNAN, like=np.isnan, body=lambda x: x != x))
isinf = public(
    declare("isinf", Op.MATH_ISINF, like=np.isinf, body=lambda x: absolute(x) == math.inf)
)
isfinite = public(
    declare("isfinite", Op.MATH_ISFINITE, like=np.isfinite, body=lambda x: absolute(x) < math.inf)
)


def _is_infinity(x: Tensor, which: float) -> Tensor:
    if x.spec.complex:
        raise TypeError("a complex infinity has no sign: use isinf")
    return x == which


@public
def isposinf(x: ArrayLike) -> Tensor:
    """Where `x` is +∞."""
    return _is_infinity(as_tensor(x), math.inf)


@public
def isneginf(x: ArrayLike) -> Tensor:
    """Where `x` is −∞."""
    return _is_infinity(as_tensor(x), -math.inf)


copysign: Any = public(
    declare(
        "copysign",
        Op.MATH_COPYSIGN,
        like=np.copysign,
        slopes=[lambda x, y: sign(x) * copysign(1, y), 0],
    )
)
signbit = public(
    declare("signbit", Op.MATH_SIGNBIT, like=np.signbit, body=lambda x: copysign(1, x) < 0)
)
heaviside = public(
    declare(
        "heaviside",
        Op.MATH_HEAVISIDE,
        like=np.heaviside,
        slopes=[0, lambda x, y: (x == 0).astype(x.dtype)],
        body=lambda x, y: where(x == 0, y, maximum(sign(x), 0)),
    )
)


def _ignoring_nan(like: np.ufunc, code: Op, extreme: Any) -> Any:
    def formula(x: Tensor, y: Tensor) -> Tensor:
        return where(y != y, x, where(x != x, y, extreme(x, y)))

    return public(declare(like.__name__, code, like=like, body=formula, rule=None, linear=False))


fmax = _ignoring_nan(np.fmax, Op.MATH_FMAX, maximum)
fmin = _ignoring_nan(np.fmin, Op.MATH_FMIN, minimum)


_LIMITS = {**dict.fromkeys("fc", (-math.inf, math.inf)), "b": (False, True)}
_clip = declare(
    "clip",
    Op.MATH_CLIP,
    like=promoted,
    slopes=[
        lambda x, low, high: (~((x < low) | (x > high))).astype(x.dtype),
        lambda x, low, high: ((x < low) & (low <= high)).astype(x.dtype),
        lambda x, low, high: (maximum(x, low) > high).astype(x.dtype),
    ],
    body=lambda x, low, high: minimum(maximum(x, low), high),
)


@public
def clip(
    x: ArrayLike,
    a_min: ArrayLike = None,
    a_max: ArrayLike = None,
    *,
    min: ArrayLike = None,
    max: ArrayLike = None,
) -> Tensor:
    """`x`, kept between the bounds that are given. On a bound, `x` gets the whole gradient."""
    if (a_min is not None and min is not None) or (a_max is not None and max is not None):
        raise TypeError("give each bound once")
    x, low, high = as_tensor(x), a_min if min is None else min, a_max if max is None else max
    given = [as_value(each).spec for each in (x, low, high) if each is not None]
    dtype = promoted(given, [spec.weak for spec in given])[0]
    least, most = _LIMITS.get(dtype.kind) or (np.iinfo(dtype).min, np.iinfo(dtype).max)
    # As in NumPy, a Python integer beyond the dtype is no bound.
    low = least if low is None or (type(low) is int and low < least) else low
    high = most if high is None or (type(high) is int and high > most) else high
    return _clip(x, low, high)


@declare("nan_to_num", Op.MATH_NANTONUM, elementwise=True)
def _nan_to_num(x: Tensor, nan: Tensor, high: Tensor, low: Tensor) -> Tensor:
    nan, high, low = (each.astype(x.dtype) for each in (nan, high, low))
    return where(x != x, nan, where(x == math.inf, high, where(x == -math.inf, low, x)))


@public
def nan_to_num(
    x: ArrayLike,
    copy: bool = True,
    nan: ArrayLike = 0.0,
    posinf: ArrayLike = None,
    neginf: ArrayLike = None,
) -> Tensor:
    """`x` with numbers in place of NaN and ±∞; by default 0 and the dtype's extremes."""
    result = x = as_tensor(x)
    if x.spec.floating:
        most = float(np.finfo(x.dtype).max)
        high, low = most if posinf is None else posinf, -most if neginf is None else neginf
        result = _nan_to_num(x, nan, high, low)
    return result.copy() if copy and result is x else delivered(result, None if copy else x)


@declare("isclose", Op.MATH_ISCLOSE, elementwise=True, differentiable=False)
def _isclose(x: Tensor, y: Tensor, rtol: Tensor, atol: Tensor, equal_nan: bool) -> Tensor:
    y = y * 1.0
    close = ((absolute(x - y) <= atol + rtol * absolute(y)) & isfinite(y)) | (x == y)
    return close | (isnan(x) & isnan(y)) if equal_nan else close


@public
def isclose(
    a: ArrayLike,
    b: ArrayLike,
    rtol: ArrayLike = 1e-5,
    atol: ArrayLike = 1e-8,
    equal_nan: bool = False,
) -> Tensor:
    """Where `abs(a - b) <= atol + rtol * abs(b)`."""
    return _isclose(a, b, rtol, atol, equal_nan=bool(equal_nan))


@public
def allclose(
    a: ArrayLike,
    b: ArrayLike,
    rtol: ArrayLike = 1e-5,
    atol: ArrayLike = 1e-8,
    equal_nan: bool = False,
) -> Tensor:
    """Whether `isclose` holds everywhere."""
    return isclose(a, b, rtol, atol, equal_nan).all()
