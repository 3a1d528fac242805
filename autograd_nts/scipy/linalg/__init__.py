"""`scipy.linalg`, on tensors. Leading axes are a batch.

`overwrite_*`, `check_finite`, `lwork` and the drivers choose only how SciPy works, and do nothing.
"""

from numpy.linalg import LinAlgError as LinAlgError

from .decompositions import *
from .decompositions import __all__ as _decompositions
from .matrix_functions import *
from .matrix_functions import __all__ as _matrix_functions
from .special_matrices import block_diag, toeplitz
from .systems import *
from .systems import __all__ as _systems

__all__ = ["block_diag", "toeplitz"]
__all__ += _decompositions
__all__ += _matrix_functions
__all__ += _systems
