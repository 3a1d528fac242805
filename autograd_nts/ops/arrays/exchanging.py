"""DLPack. Both ways it copies, since a value that the tape has saved must never change."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...core.tensor import Tensor
from ..creation import asarray
from ..declaring import also, public

__all__ = ["from_dlpack"]

CPU, CUDA = 1, 2  # DLPack's kinds of device


def _export(x: Tensor, *, copy: bool | None = None, **options: Any) -> Any:
    if copy is False:
        raise BufferError("a tensor's memory is never shared: allow a copy")
    return x._detached("DLPack").copy().__dlpack__(copy=copy, **options)


also(_export, "Tensor.dlpack")
also(lambda x: (CPU, 0), "Tensor.dlpack_device")


@public
def from_dlpack(x: Any, /, *, device: str | None = None, copy: bool | None = None) -> Tensor:
    """A tensor with the elements of another library's array, by default on the same device."""
    if not isinstance(x, Tensor):
        if not hasattr(x, "__dlpack__"):
            raise TypeError(f"a {type(x).__name__} does not speak DLPack: pass the array itself")
        on_gpu = x.__dlpack_device__()[0] == CUDA
        x = np.from_dlpack(x, device="cpu" if on_gpu else None)
        device = device or ("cuda" if on_gpu else "cpu")
    return asarray(x, device=device, copy=copy is not False)
