"""`scipy.sparse.linalg`, on tensors. The matrices are `nts.SparseTensor`s, or SciPy's own."""

from . import linalg

__all__ = ["linalg"]
