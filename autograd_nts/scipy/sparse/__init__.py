"""`scipy.sparse`, on tensors. Its matrices are `nts.SparseTensor`s."""

from . import linalg as linalg
from .building import *
from .building import __all__ as __all__
