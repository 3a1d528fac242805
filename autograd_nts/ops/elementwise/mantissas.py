"""A float's parts: whole and fraction, or mantissa and exponent."""

from __future__ import annotations

import numpy as np

from ...core.tensor import Tensor, as_tensor
from ..arguments import ArrayLike
from ..creation import astype
from ..primitives import stop_gradient, surrogate
from ..publishing import public
from .arithmetic import where
from .exponentials import exp2, log2
from .floats import clip, copysign, isfinite, isinf
from .rounding import floor, trunc

__all__ = ["frexp", "ldexp", "modf"]


def _float(x: ArrayLike) -> Tensor:
    return astype(x := as_tensor(x), np.promote_types(x.dtype, np.float16))


def _modf(x: ArrayLike) -> tuple[Tensor, Tensor]:
    """The fraction and the whole part, both with the sign of `x`."""
    whole = trunc(x := _float(x))
    fraction = where(isinf(x), 0, x - whole)
    return surrogate(copysign(fraction, x), fraction), whole


def _ldexp(x: ArrayLike, exponent: ArrayLike) -> Tensor:
    """`x * 2**exponent`, also where the power alone would overflow."""
    if not np.can_cast((exponent := as_tensor(exponent)).dtype, np.int64):
        raise TypeError(f"the exponent must be an integer that int64 holds, not {exponent.dtype}")
    most = -np.finfo((x := _float(x)).dtype).minexp
    rest, factors = clip(astype(exponent, float), -3 * most, 3 * most), []
    for _ in range(3):  # the largest step comes last, so that a subnormal result is rounded once
        factors.append(astype(exp2(step := clip(rest, -most, most)), x.dtype))
        rest = rest - step
    return x * factors[2] * factors[1] * factors[0]


def _frexp(x: ArrayLike) -> tuple[Tensor, Tensor]:
    """The mantissa, whose size is from 0.5 up to 1, and the exponent of 2."""
    size = abs(stop_gradient(x := _float(x)))
    size = where(isfinite(size) & (size != 0), size, 0.5)
    guess = astype(floor(log2(astype(size, float))), np.int32)  # rounding may leave it 1 too high
    exponent = guess + (_ldexp(size, -guess) >= 1)
    return _ldexp(x, -exponent), exponent


modf, frexp = public(_modf, "modf", operands=1), public(_frexp, "frexp", operands=1)
ldexp = public(_ldexp, "ldexp", operands=2)
