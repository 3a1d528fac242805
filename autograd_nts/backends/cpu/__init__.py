"""The CPU back end: vector kernels that numba compiles, walked by a native driver."""

import ctypes

import numpy as np

from .executable import prepare


def _keep_freed_memory() -> None:
    """Spare eager results their page faults, which can take as long as their kernels.

    glibc gives freed memory back to the system once there is twice as much as the largest block
    that it has mapped and freed, up to 32 MiB. This block is never touched, and so costs nothing.
    """
    library = ctypes.CDLL(None)
    library.malloc.restype = ctypes.c_void_p
    library.free(ctypes.c_void_p(library.malloc(2**25 - 2**16)))


_keep_freed_memory()
empty = np.empty
upload = download = np.asarray

__all__ = ["download", "empty", "prepare", "upload"]
