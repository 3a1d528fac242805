"""The hyperbolic functions and their inverses."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...names.opcodes import OpCode as Op
from ..declaration import declare
from ..publishing import public
from .exponentials import log_slope
from .powers import sqrt
from .trigonometry import hypot, one_minus_square

__all__ = ["acosh", "arccosh", "arcsinh", "arctanh", "asinh", "atanh", "cosh", "sinh", "tanh"]

sinh: Any = public(
    declare("sinh", Op.MATH_SINH, overflows=True, like=np.sinh, slopes=[lambda x: cosh(x)])
)
cosh = public(declare("cosh", Op.MATH_COSH, overflows=True, like=np.cosh, slopes=[sinh]))
tanh: Any = public(declare("tanh", Op.MATH_TANH, like=np.tanh, slopes=[lambda x: sech2(x)]))
sech2: Any = declare(
    "sech2",
    Op.MATH_SECH2,
    like=np.exp,
    slopes=[lambda x: -2 * tanh(x) * sech2(x)],
    doc="The slope of tanh. Unlike 1 − tanh², it keeps its digits far from 0.",
)
arcsinh = public(
    declare("asinh", Op.MATH_ASINH, like=np.arcsinh, slopes=[lambda x: log_slope(hypot(x, 1))])
)
arccosh = public(
    declare(
        "acosh",
        Op.MATH_ACOSH,
        like=np.arccosh,
        slopes=[lambda x: log_slope(sqrt(x - 1) * sqrt(x + 1))],
    )
)
arctanh = public(
    declare(
        "atanh", Op.MATH_ATANH, like=np.arctanh, slopes=[lambda x: log_slope(one_minus_square(x))]
    )
)
acosh, asinh, atanh = arccosh, arcsinh, arctanh
