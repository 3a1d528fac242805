"""The common distributions of `scipy.stats`, on tensors. Results are float64, as SciPy's are."""

from typing import TYPE_CHECKING

from . import continuous, discrete, multivariate
from .continuous import *
from .discrete import *
from .multivariate import *

if not TYPE_CHECKING:  # mypy cannot follow a computed list, and sees every name without one
    __all__ = [*continuous.__all__, *discrete.__all__, *multivariate.__all__]

    def __getattr__(name: str) -> object:
        cure = "write its formula with NumPy's functions and nts.scipy.special"
        raise AttributeError(f"nts.scipy.stats has no {name}: {cure}")
