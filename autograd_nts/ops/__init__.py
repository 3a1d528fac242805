"""The operators, by family. What each module lists in `__all__` is `nts.<name>`."""

from ..core import derive as derive
from . import (
    arithmetic,
    arrays,
    convolution,
    creation,
    devices,
    elementary,
    generator,
    indexing,
    network,
    products,
    reductions,
    shapes,
    sparse,
    transcendental,
)
from .arithmetic import *
from .arrays import *
from .convolution import *
from .creation import *
from .devices import *
from .elementary import *
from .generator import *
from .indexing import *
from .network import *
from .products import *
from .reductions import *
from .shapes import *
from .sparse import *
from .transcendental import *

__all__: list[str] = []
__all__ += arithmetic.__all__
__all__ += arrays.__all__
__all__ += convolution.__all__
__all__ += creation.__all__
__all__ += devices.__all__
__all__ += elementary.__all__
__all__ += generator.__all__
__all__ += indexing.__all__
__all__ += network.__all__
__all__ += products.__all__
__all__ += reductions.__all__
__all__ += shapes.__all__
__all__ += sparse.__all__
__all__ += transcendental.__all__
