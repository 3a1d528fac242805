"""The common methods of `numpy.random.Generator`, as functions that give tensors.

Each call takes a fresh key from the generator, and its numbers are a function of that key alone.
"""

from ..ops.random_state import get_state, seed, set_state
from . import continuous, discrete
from .continuous import *
from .discrete import *

__all__ = ["get_state", "seed", "set_state"]
__all__ += continuous.__all__
__all__ += discrete.__all__
