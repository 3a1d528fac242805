"""NumPy's and SciPy's other elementwise functions."""

from . import calling as calling
from . import choices, exponentials, hosted, rounding, special, synonyms, trigonometry
from . import methods as methods
from .choices import *
from .exponentials import *
from .hosted import *
from .rounding import *
from .special import *
from .synonyms import *
from .trigonometry import *

__all__: list[str] = []
__all__ += choices.__all__
__all__ += exponentials.__all__
__all__ += hosted.__all__
__all__ += rounding.__all__
__all__ += special.__all__
__all__ += synonyms.__all__
__all__ += trigonometry.__all__
