"""`scipy.linalg`, on tensors. Leading axes are a batch.

`overwrite_*`, `check_finite`, `lwork` and the drivers choose only how SciPy works, and do nothing.
"""

from numpy.linalg import LinAlgError as LinAlgError

from .decompositions import *
from .decompositions import __all__ as _decompositions
from .matrix_functions import expm, sqrtm
from .special_matrices import block_diag, toeplitz
from .systems import *
from .systems import __all__ as _systems

__all__ = ["block_diag", "expm", "sqrtm", "toeplitz"]
__all__ += _decompositions
__all__ += _systems
