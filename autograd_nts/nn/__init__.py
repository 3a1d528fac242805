"""Layers, with PyTorch's names, arguments, `state_dict` keys and weight shapes."""

from . import (
    activations,
    convolution,
    functional,
    init,
    linear,
    losses,
    normalisation,
    pooling,
    recurrent,
    transformer,
    utils,
)
from .activations import *
from .attention import MultiheadAttention
from .containers import ModuleDict, ModuleList, ParameterDict, ParameterList, Sequential
from .convolution import *
from .linear import *
from .losses import *
from .module import Module, Parameter
from .normalisation import *
from .pooling import *
from .recurrent import *
from .stateless import functional_call
from .transformer import *

__all__ = [
    *(
        "Module",
        "MultiheadAttention",
        "Parameter",
        "functional",
        "functional_call",
        "init",
        "utils",
    ),
    *("ModuleDict", "ModuleList", "ParameterDict", "ParameterList", "Sequential"),
]
__all__ += activations.__all__
__all__ += convolution.__all__
__all__ += linear.__all__
__all__ += losses.__all__
__all__ += normalisation.__all__
__all__ += pooling.__all__
__all__ += recurrent.__all__
__all__ += transformer.__all__
