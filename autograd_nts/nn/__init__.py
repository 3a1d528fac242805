"""Layers, with PyTorch's names, arguments, `state_dict` keys and weight shapes."""

from . import activations, convolution, init, linear, normalisation
from .activations import *
from .containers import ModuleDict, ModuleList, ParameterDict, ParameterList, Sequential
from .convolution import *
from .linear import *
from .module import Module, Parameter
from .normalisation import *

__all__ = [
    *("Module", "Parameter", "init"),
    *("ModuleDict", "ModuleList", "ParameterDict", "ParameterList", "Sequential"),
]
__all__ += activations.__all__
__all__ += convolution.__all__
__all__ += linear.__all__
__all__ += normalisation.__all__
