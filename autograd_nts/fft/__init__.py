"""`numpy.fft`, on tensors. `np.fft.f(t)` calls `f` here."""

from .functions import *
from .functions import __all__ as __all__
