"""Probability distributions, as in `torch.distributions`."""

from typing import TYPE_CHECKING

from . import constraints, continuous, discrete, multivariate, transforms, wrappers
from .continuous import *
from .discrete import *
from .distribution import Distribution
from .kl import kl_divergence, register_kl
from .multivariate import *
from .registry import biject_to, transform_to
from .transforms import *
from .wrappers import *

if not TYPE_CHECKING:  # mypy cannot follow a computed list, and sees every name without one
    __all__ = [
        "Distribution",
        "biject_to",
        "constraints",
        "kl_divergence",
        "register_kl",
        "transform_to",
        *continuous.__all__,
        *discrete.__all__,
        *multivariate.__all__,
        *transforms.__all__,
        *wrappers.__all__,
    ]
