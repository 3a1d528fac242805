"""`torch.nn.utils`: clipping, weights that are computed from others, and packed sequences."""

from . import fusion, gradients, parametrizations, parametrize, rnn, weight_norms
from .fusion import *
from .gradients import *
from .weight_norms import *

__all__ = ["parametrizations", "parametrize", "rnn"]
__all__ += fusion.__all__
__all__ += gradients.__all__
__all__ += weight_norms.__all__
