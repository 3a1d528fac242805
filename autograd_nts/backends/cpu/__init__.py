"""The CPU back end: vector kernels that numba compiles, walked by a native driver."""

import numpy as np

from .executable import prepare

empty = np.empty
upload = download = np.asarray

__all__ = ["download", "empty", "prepare", "upload"]
