"""`numpy.linalg`, on tensors. Leading axes are a batch, and `np.linalg.f(t)` calls `f` here."""

from numpy.linalg import LinAlgError

from . import complex as _complex
from .functions import *
from .functions import __all__ as _functions
from .norms import *
from .norms import __all__ as _norms
from .products import *
from .products import __all__ as _products

__all__ = ["LinAlgError"]
__all__ += _functions
__all__ += _norms
__all__ += _products
