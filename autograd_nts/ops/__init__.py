"""The operators, by family. What each module lists in `__all__` is `nts.<name>`."""

from typing import TYPE_CHECKING

from ..core import derive as derive
from . import (
    arithmetic,
    arrays,
    convolution,
    creation,
    devices,
    elementary,
    generator,
    indexing,
    network,
    products,
    reductions,
    shapes,
    sparse,
    transcendental,
)
from . import roots as roots
from .arithmetic import *
from .arrays import *
from .convolution import *
from .creation import *
from .devices import *
from .elementary import *
from .generator import *
from .indexing import *
from .network import *
from .products import *
from .reductions import *
from .shapes import *
from .sparse import *
from .transcendental import *

if not TYPE_CHECKING:  # mypy cannot follow a computed list, and sees every name without one
    _FAMILIES = (
        arithmetic, arrays, convolution, creation, devices, elementary, generator, indexing,
        network, products, reductions, shapes, sparse, transcendental,
    )  # fmt: skip
    __all__ = [name for family in _FAMILIES for name in family.__all__]
