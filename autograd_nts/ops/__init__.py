"""The array functions, grouped as in NumPy's manual. A name in an `__all__` is `nts.<name>`."""

from inspect import ismodule as _ismodule
from math import e, inf, nan, pi
from typing import TYPE_CHECKING as _TYPE_CHECKING

from numpy import bool, bool_, euler_gamma, float16, float32, float64, newaxis  # isort: skip
from numpy import complex64, complex128, int8, int16, int32, int64, uint8, uint16, uint32, uint64  # isort: skip

from . import derivatives
from .complex.functions import *
from .conversion import *
from .creation import *
from .elementwise import square_roots
from .elementwise.arithmetic import *
from .elementwise.comparisons import *
from .elementwise.exponentials import *
from .elementwise.floats import *
from .elementwise.hyperbolic import *
from .elementwise.mantissas import *
from .elementwise.powers import *
from .elementwise.rounding import *
from .elementwise.scipy_special import *
from .elementwise.special import *
from .elementwise.trigonometry import *
from .network import *
from .network.convolution import *
from .network.pooling import *
from .numerical.differences import *
from .numerical.histograms import *
from .numerical.interpolation import *
from .numerical.piecewise import *
from .numerical.polynomials import *
from .products.convolve import *
from .products.einsum import *
from .products.matmul import *
from .random_state import *
from .reduce.basic import *
from .reduce.nan import *
from .reduce.prod import *
from .reduce.sets import *
from .reduce.sort import *
from .reduce.statistics import *
from .shape.indexing import *
from .shape.inspection import *
from .shape.join import *
from .shape.picking import *
from .shape.ranges import *
from .shape.rearrange import *
from .shape.reshape import *
from .shape.select import *
from .sparse import *

from . import ufunc_methods  # isort: skip  (it needs every ufunc)
from .complex import forms as _forms  # isort: skip  (it needs every operator)

if not _TYPE_CHECKING:  # mypy cannot follow a computed list, and sees every name without one
    __all__ = [name for name, x in globals().items() if name[0] != "_" and not _ismodule(x)]
