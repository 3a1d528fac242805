"""Transcendental functions on vectors, within 4 ulp over their whole range."""

from .angles import acos, asin, atan, atan2, cos, sin, tan
from .exponentials import (
    acosh,
    asinh,
    atanh,
    cosh,
    erf,
    exp,
    exp2,
    expm1,
    log,
    log1p,
    log2,
    sech2,
    sinh,
    tanh,
)
from .floats import c_library, fmod, nextafter, per_lane
from .powers import cbrt, hypot, log10, pow

__all__ = ["FUNCTIONS", "c_library", "fmod", "per_lane"]

FUNCTIONS = (
    *(exp, exp2, expm1, log, log2, log10, log1p, pow, cbrt, hypot, nextafter, erf),
    *(sin, cos, tan, asin, acos, atan, atan2, sinh, cosh, tanh, sech2, asinh, acosh, atanh),
)
