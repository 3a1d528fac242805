"""A complex eigenvector or singular vector has a free phase, which one real element fixes.

LAPACK takes that element from a fixed row, its home. Where it is tiny, the phase would swing wildly
with the matrix and drown the derivatives in rounding, so there the largest element is made real.
"""

from __future__ import annotations

import numpy as np

from ..core.tensor import Tensor
from ..ops.complex.parts import paired
from ..ops.elementwise.arithmetic import where
from ..ops.shape.views import positions

FIRM = 2.0**-10


def with_firm_phases(v: np.ndarray, home: int, *others: np.ndarray) -> list[np.ndarray]:
    """The columns of `v`, turned where that is needed, and those of `others` turned with them."""
    if not v.size:
        return [v, *others]
    rows = np.where(abs(v[..., [home], :]) > FIRM, home, abs(v).argmax(-2, keepdims=True))
    held = np.take_along_axis(v, rows, -2)
    turn = held.conj() / np.copysign(abs(held), held.real)
    np.put_along_axis(v := v * turn, rows, (held * turn).real, -2)
    return [v, *(each * turn for each in others)]


def spin(v: Tensor, dv: Tensor) -> Tensor:
    """The slope of the loss in the phase of each column."""
    return (v.conj() * dv).imag.sum(-2, keepdims=True)


def without_spin(v: Tensor, dv: Tensor, slope: Tensor, home: int | None) -> Tensor:
    """A cotangent that is as good as `dv`, and takes back `slope`, so that phases do not matter.

    It differs in the imaginary parts of the elements that stay real, which never move.
    """
    if not v.size:
        return dv
    rows, sizes = positions(v.shape[-2], 1), where(v.imag == 0, abs(v.real), 0)
    if home is not None:
        sizes = where((rows == home % v.shape[-2]) & (sizes > FIRM), 2, sizes)
    held = rows == sizes.argmax(-2, keepdims=True)
    return dv - paired(0.0, where(held, slope / where(held, v.real, 0).sum(-2, keepdims=True), 0))
