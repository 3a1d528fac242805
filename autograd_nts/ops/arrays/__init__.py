"""NumPy's array functions that are made of the core operators."""

from typing import TYPE_CHECKING

from . import (
    contracting,
    exchanging,
    inspecting,
    joining,
    missing,
    multiplying,
    ranges,
    rearranging,
    sampled,
    selecting,
    sorting,
    statistics,
)
from .contracting import *
from .exchanging import *
from .inspecting import *
from .joining import *
from .missing import *
from .multiplying import *
from .ranges import *
from .rearranging import *
from .sampled import *
from .selecting import *
from .sorting import *
from .statistics import *

if not TYPE_CHECKING:  # mypy cannot follow a computed list, and sees every name without one
    _FAMILIES = (
        contracting, exchanging, inspecting, joining, missing, multiplying, ranges, rearranging,
        sampled, selecting, sorting, statistics,
    )  # fmt: skip
    __all__ = [name for family in _FAMILIES for name in family.__all__]
