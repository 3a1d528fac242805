"""NiuTensor's 72 operators, with its conventions. Each gives one node that carries its code."""

from . import data, functions, maths
from .data import *
from .functions import *
from .maths import *

__all__: list[str] = []
__all__ += data.__all__
__all__ += functions.__all__
__all__ += maths.__all__
