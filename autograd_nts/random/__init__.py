"""The common methods of `numpy.random.Generator`, as functions that give tensors.

Each call takes a fresh key from the generator, and its numbers are a function of that key alone.
"""

from ..ops.random_state import get_state, seed, set_state
from .continuous import *
from .continuous import __all__ as _continuous
from .discrete import *
from .discrete import __all__ as _discrete

__all__ = ["get_state", "seed", "set_state"]
__all__ += _continuous
__all__ += _discrete
