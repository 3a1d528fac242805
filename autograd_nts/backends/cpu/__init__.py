"""The CPU back end: vector kernels that LLVM compiles, walked by a native driver."""

import numpy as np

from ...runtime.memory import allocator
from .executable import prepare

upload = download = np.asarray

__all__ = ["allocator", "download", "prepare", "upload"]
