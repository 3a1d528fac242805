"""More of `scipy.special`. Loops call SciPy's C functions for the values; the slopes are ours."""

from typing import TYPE_CHECKING

from . import bessel, errors, gammas, incomplete, integrals
from .bessel import *
from .errors import *
from .gammas import *
from .incomplete import *
from .integrals import *

if not TYPE_CHECKING:  # mypy cannot follow a computed list, and sees every name without one
    __all__ = [
        *bessel.__all__,
        *errors.__all__,
        *gammas.__all__,
        *incomplete.__all__,
        *integrals.__all__,
    ]
