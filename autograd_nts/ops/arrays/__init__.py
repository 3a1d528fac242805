"""NumPy's array functions that are made of the core operators."""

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

__all__: list[str] = []
__all__ += contracting.__all__
__all__ += exchanging.__all__
__all__ += inspecting.__all__
__all__ += joining.__all__
__all__ += missing.__all__
__all__ += multiplying.__all__
__all__ += ranges.__all__
__all__ += rearranging.__all__
__all__ += sampled.__all__
__all__ += selecting.__all__
__all__ += sorting.__all__
__all__ += statistics.__all__
