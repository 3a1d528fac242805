"""Layers, with PyTorch's names, arguments, `state_dict` keys and weight shapes."""

from . import activations, convolution, functional, init, linear, losses, normalisation, utils
from .activations import *
from .containers import ModuleDict, ModuleList, ParameterDict, ParameterList, Sequential
from .convolution import *
from .linear import *
from .losses import *
from .module import Module, Parameter
from .normalisation import *
from .stateless import functional_call

__all__ = [
    *("Module", "Parameter", "functional", "functional_call", "init", "utils"),
    *("ModuleDict", "ModuleList", "ParameterDict", "ParameterList", "Sequential"),
]
__all__ += activations.__all__
__all__ += convolution.__all__
__all__ += linear.__all__
__all__ += losses.__all__
__all__ += normalisation.__all__
