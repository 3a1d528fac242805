"""What the functions of complex numbers do to real ones."""

from __future__ import annotations

import numpy as np

from ...core.tensor import Tensor, as_tensor
from ...names.opcodes import OpCode as Op
from ..arguments import ArrayLike
from ..creation import zeros_like
from ..declaration import declare
from ..publishing import public
from .trigonometry import arctan2, rad2deg

__all__ = ["angle", "conj", "conjugate", "imag", "iscomplex", "isreal", "real", "real_if_close"]


conjugate = conj = public(
    declare("conjugate", Op.FUNC_IDENTITY, like=np.conjugate, slopes=[1], lower=lambda _, x: x)
)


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
    return zeros_like(x)


@public
def isreal(x: ArrayLike) -> Tensor:
    """True everywhere: every tensor is real."""
    return imag(x) == 0


@public
def iscomplex(x: ArrayLike) -> Tensor:
    """False everywhere: every tensor is real."""
    return imag(x) != 0


@public
def angle(x: ArrayLike, deg: bool = False) -> Tensor:
    """0 where `x` is positive, and half a turn where it is negative."""
    turned = arctan2(0, as_tensor(x).detach())
    return rad2deg(turned) if deg else turned
