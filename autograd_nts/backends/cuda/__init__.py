"""The CUDA back end: kernels written as numba-cuda source, and replayed as CUDA graphs."""

from .executable import prepare
from .machines import machine as connect
from .memory import allocator, download, transfer, upload

__all__ = ["allocator", "connect", "download", "prepare", "transfer", "upload"]
