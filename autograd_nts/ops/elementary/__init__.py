"""NumPy's and SciPy's other elementwise functions."""

from typing import TYPE_CHECKING

from . import calling as calling
from . import choices, exponentials, hosted, rounding, special, synonyms, trigonometry
from . import methods as methods
from .choices import *
from .exponentials import *
from .hosted import *
from .rounding import *
from .special import *
from .synonyms import *
from .trigonometry import *

if not TYPE_CHECKING:  # mypy cannot follow a computed list, and sees every name without one
    _FAMILIES = (
        choices, exponentials, hosted, rounding, special, synonyms, trigonometry,
    )  # fmt: skip
    __all__ = [name for family in _FAMILIES for name in family.__all__]
