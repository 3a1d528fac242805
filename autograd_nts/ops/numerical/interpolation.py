"""Lines and polynomials through points."""

from __future__ import annotations

import numpy as np

from ...core.tensor import Tensor, as_tensor
from ...names.opcodes import OpCode
from ..arguments import ArrayLike
from ..complex.parts import paired, parts
from ..creation import asarray, zeros_like
from ..declaration import declare
from ..elementwise.arithmetic import maximum, minimum, where
from ..primitives import gather, surrogate
from ..publishing import public
from ..reduce.basic import argsort
from ..reduce.sort import searchsorted
from ..shape.rearrange import pad
from ..shape.reshape import concatenate

__all__ = ["interp", "polyval", "vander"]


@declare("interp", OpCode.MATH_INTERP)
def _interp(x: Tensor, xp: Tensor, fp: Tensor, left: Tensor, right: Tensor) -> Tensor:
    stop = minimum(maximum(searchsorted(xp, x, "right"), 1), len(xp) - 1)
    (x0, x1), (f0, f1) = ([gather(z, i) for i in (maximum(stop - 1, 0), stop)] for z in (xp, fp))
    slope = (f1 - f0) / (x1 - x0)
    line = where(x0 == x1, f1, slope * (x - x0) + f0)
    # Rounding, or an infinite sample, must not spoil a knot or a level stretch.
    mended = where(line == line, line, where((f0 == f1) & (x == x), f0, slope * (x - x1) + f1))
    exact = surrogate(where(x == x1, f1, where(x == x0, f0, mended)), line)
    return where(x < xp[0], left, where(x > xp[-1], right, exact))


@public
def interp(
    x: ArrayLike,
    xp: ArrayLike,
    fp: ArrayLike,
    left: ArrayLike = None,
    right: ArrayLike = None,
    period: ArrayLike = None,
) -> Tensor:
    """At `x`, the lines through the points (`xp`, `fp`). At a knot the slope is the next line's."""
    if (fp := as_tensor(fp)).spec.complex:
        ends = ((None, None) if end is None else parts(end + 0j) for end in (left, right))
        return paired(
            *(interp(x, xp, f, a, b, period) for f, a, b in zip(parts(fp), *ends, strict=True))
        )
    x, xp, fp = (asarray(each, float) for each in (x, xp, fp))
    if xp.ndim != 1 or xp.shape != fp.shape or not xp.size:
        raise ValueError(f"the points need two vectors of one length, not {xp.shape}, {fp.shape}")
    if period is not None:
        period = abs(period)
        order = argsort(xp := xp % period)
        x, xp, fp = x % period, xp[order], pad(fp[order], 1, "wrap")
        xp = concatenate([xp[-1:] - period, xp, xp[:1] + period])
    return _interp(x, xp, fp, fp[0] if left is None else left, fp[-1] if right is None else right)


@public
def polyval(coefficients: ArrayLike, x: ArrayLike) -> Tensor:
    """A polynomial at `x`, by Horner's rule. The highest power's coefficient comes first."""
    x = asarray(x)
    y = zeros_like(x)
    for coefficient in as_tensor(coefficients):
        y = y * x + coefficient
    return y


@public
def vander(x: ArrayLike, N: int | None = None, increasing: bool = False) -> Tensor:
    """A row of the powers below `N` for each element of the vector `x`."""
    if (x := as_tensor(x)).ndim != 1:
        raise ValueError(f"needs a vector, not shape {x.shape}")
    powers = np.arange(len(x) if N is None else N)
    return x[:, None] ** (powers if increasing else powers[::-1])
