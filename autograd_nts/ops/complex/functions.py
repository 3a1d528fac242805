"""The array functions that are about complex numbers."""

from __future__ import annotations

import numpy as np

from ...core.tensor import Number, Tensor, as_tensor, as_value
from ...names.opcodes import OpCode as Op
from ..arguments import ArrayLike
from ..creation import astype, known, zeros_like
from ..declaration import declare
from ..elementwise.trigonometry import arctan2, rad2deg
from ..publishing import public
from ..shape.views import component, place_of, view_at
from .parts import parts

__all__ = [
    "angle", "conj", "conjugate", "imag", "iscomplex", "isreal", "real", "real_if_close",
    "sort_complex",
]  # fmt: skip


conjugate = conj = public(
    declare("conjugate", Op.FUNC_IDENTITY, like=np.conjugate, slopes=[1], lower=lambda _, x: x)
)
_real, _imag = (
    declare(name, code, body=part, complex=True, elementwise=True, linear=True)
    for name, code, part in (
        ("real", Op.MATH_REAL, lambda z: parts(z)[0]),
        ("imag", Op.MATH_IMAG, lambda z: parts(z)[1]),
    )
)


def _part(z: Tensor, part: int) -> Tensor:
    """As in NumPy it is a view, unless `z` is a scalar."""
    found = (_imag if part else _real)(z)
    return found if type(z) is Number else view_at(component(place_of(z), part), z, as_value(found))


@public
def real(x: ArrayLike) -> Tensor:
    """The real parts."""
    return _part(x, 0) if (x := as_tensor(x)).spec.complex else x


@public
def imag(x: ArrayLike) -> Tensor:
    """The imaginary parts."""
    return _part(x, 1) if (x := as_tensor(x)).spec.complex else zeros_like(x)


@public
def real_if_close(x: ArrayLike, tol: float = 100) -> Tensor:
    """`x.real` if all of `x.imag` is below `tol`, which above 1 counts roundings; else `x`."""
    if not (x := as_tensor(x)).spec.complex:
        return x
    limit = tol * float(np.finfo(x.dtype).eps) if tol > 1 else tol
    return real(x) if known((abs(imag(x)) < limit).all(), "take .real") else x


@public
def isreal(x: ArrayLike) -> Tensor:
    """Where the imaginary part is 0."""
    return imag(x) == 0


@public
def iscomplex(x: ArrayLike) -> Tensor:
    """Where the imaginary part is not 0."""
    return imag(x) != 0


@public
def angle(x: ArrayLike, deg: bool = False) -> Tensor:
    """The angle from the positive real axis, between −π and π. Its slopes at 0 are 0."""
    x = as_tensor(x)
    turned = arctan2(imag(x), real(x)) if x.spec.complex else arctan2(0, x.detach())
    return rad2deg(turned) if deg else turned


@public
def sort_complex(x: ArrayLike) -> Tensor:
    """`x` as complex numbers, in order of their real parts, and then of their imaginary ones."""
    narrow = (x := as_tensor(x)).dtype.char in "bhBHF"
    (x := astype(x, np.complex64 if narrow else np.complex128)).sort()
    return x
