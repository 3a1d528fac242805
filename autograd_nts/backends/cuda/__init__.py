"""The CUDA back end: kernels written as numba-cuda source, and replayed as CUDA graphs."""

from .executable import prepare
from .machines import machine as connect
from .memory import download, empty, upload

__all__ = ["connect", "download", "empty", "prepare", "upload"]
