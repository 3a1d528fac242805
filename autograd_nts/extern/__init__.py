"""The scalar functions that kernels call: CINN's 34, and those that users register."""

from ..names.externs import Prototype
from .functions import call, lookup, names, register

__all__ = ["Prototype", "call", "lookup", "names", "register"]
