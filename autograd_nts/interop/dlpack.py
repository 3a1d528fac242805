"""DLPack. Both ways it copies, since a value that the tape has saved must never change."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..core.tensor import Tensor
from ..ops.creation import asarray
from ..ops.publishing import public

__all__ = ["from_dlpack"]

CUDA = 2  # DLPack's number for that kind of device


@public
def from_dlpack(x: Any, /, *, device: str | None = None, copy: bool | None = None) -> Tensor:
    """A tensor with the elements of another library's array, by default on the same device."""
    if hasattr(x, "copy_to_host"):  # Numba's device arrays do not speak DLPack
        x, device = x.copy_to_host(), device or "cuda"
    elif not isinstance(x, Tensor):
        if not hasattr(x, "__dlpack__"):
            raise TypeError(f"a {type(x).__name__} does not speak DLPack: pass the array itself")
        on_gpu = x.__dlpack_device__()[0] == CUDA
        x = np.from_dlpack(x, device="cpu" if on_gpu else None)
        device = device or ("cuda" if on_gpu else "cpu")
    return asarray(x, device=device, copy=copy is not False)
