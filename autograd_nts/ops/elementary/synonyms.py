"""Other names for the same things: the array API's, and what complex functions do to reals."""

from __future__ import annotations

import builtins
from math import e, inf, nan, pi

import numpy as np
from numpy import (
    bool,
    bool_,
    euler_gamma,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    newaxis,
    uint8,
    uint16,
    uint32,
    uint64,
)

from ...core.tensor import FUNCTIONS, Tensor, as_tensor
from ...names.opcodes import OpCode as Op
from ..arithmetic import absolute, divide, invert, left_shift, right_shift, sign, square
from ..declaring import ArrayLike, public, ufunc
from ..transcendental import power
from .exponentials import arccosh, arcsinh, arctanh
from .trigonometry import arccos, arcsin, arctan, arctan2, rad2deg

__all__ = [
    "abs", "acos", "acosh", "angle", "asin", "asinh", "atan", "atan2", "atanh", "bitwise_invert",
    "bitwise_left_shift", "bitwise_not", "bitwise_right_shift", "bool", "bool_", "conj",
    "conjugate", "e", "euler_gamma", "fabs", "float16", "float32", "float64", "imag", "inf", "int8",
    "int16", "int32", "int64", "iscomplex", "isreal", "nan", "newaxis", "pi", "pow", "real",
    "real_if_close", "true_divide", "uint8", "uint16", "uint32", "uint64",
]  # fmt: skip

abs, pow, true_divide = absolute, power, divide
acos, asin, atan, atan2 = arccos, arcsin, arctan, arctan2
acosh, asinh, atanh = arccosh, arcsinh, arctanh
bitwise_invert = bitwise_not = invert
bitwise_left_shift, bitwise_right_shift = left_shift, right_shift

fabs = ufunc(np.fabs, Op.MATH_ABSOLUTE, sign, squared=lambda x: square(x * 1.0))
conjugate = conj = ufunc(np.conjugate, Op.FUNC_IDENTITY, 1, scalar=lambda _, x: x)


@public
def real(x: ArrayLike) -> Tensor:
    """`x` itself: every tensor is real."""
    return as_tensor(x)


@public
def real_if_close(x: ArrayLike, tol: float = 100) -> Tensor:
    """`x` itself: every tensor is real."""
    return as_tensor(x)


@public
def imag(x: ArrayLike) -> Tensor:
    """Zeros: every tensor is real."""
    return FUNCTIONS["zeros_like"](x)


@public
def isreal(x: ArrayLike) -> Tensor:
    """True everywhere: every tensor is real."""
    return imag(x) == 0


@public
def iscomplex(x: ArrayLike) -> Tensor:
    """False everywhere: every tensor is real."""
    return imag(x) != 0


@public
def angle(x: ArrayLike, deg: builtins.bool = False) -> Tensor:
    """0 where `x` is positive, and half a turn where it is negative."""
    turned = arctan2(0, as_tensor(x).detach())
    return rad2deg(turned) if deg else turned
