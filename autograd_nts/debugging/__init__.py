"""Finding where a NaN comes from, and where the time goes."""

from .nans import detect_nan
from .profiling import profile

__all__ = ["detect_nan", "profile"]
