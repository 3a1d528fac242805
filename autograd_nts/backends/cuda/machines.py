"""What runs the kernels: the GPU, or a simulator if `NUMBA_ENABLE_CUDASIM=1`."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Protocol

import numpy as np

from ...runtime.interrupts import uninterrupted
from .launches import Call, Geometry, Kernel


class Machine(Hashable, Protocol):
    """Memory by address, and one queue. Copies and kernels take effect in the order of asking."""

    geometry: Geometry

    def allocate(self, size: int) -> int:
        """The address of `size` new bytes, or a `MemoryError`."""

    def free(self, address: int) -> None:
        """Give memory back, once the queue is done with it."""

    def write(self, address: int, array: np.ndarray) -> None:
        """Copy from a contiguous array, which may change as soon as this returns."""

    def read(self, address: int, array: np.ndarray) -> None:
        """Wait for the queue, and fill a contiguous array."""

    def copy(self, target: int, source: int, size: int) -> None:
        """Copy within the device."""

    def load(self, kernel: Kernel) -> Any:
        """The compiled kernel, for a `Call`, or `NeedsHost`."""

    def launch(self, calls: Sequence[Call]) -> None:
        """Queue the calls."""

    def record(self, calls: Sequence[Call]) -> Callable[[], object]:
        """A function that queues all the calls at the cost of one."""

    def wait(self) -> None:
        """Return when the queue is empty."""


lock = threading.RLock()  # held while anything is queued that needs the arena or a frame
chosen: Machine | None = None


def machine() -> Machine:
    """The process's machine, or a `RuntimeError` that says why there is none."""
    global chosen
    if chosen is None:
        with lock:
            chosen = chosen or _open()
    return chosen


@uninterrupted()
def _open() -> Machine:
    if os.environ.get("NUMBA_ENABLE_CUDASIM", "0") not in ("", "0"):
        from .simulator import Simulator

        return Simulator()
    try:
        from .driver import Gpu

        return Gpu()
    except ImportError as error:
        reason = f"{error}: install the extra with pip install 'autograd_nts[cuda]'"
    except RuntimeError as error:
        reason = f"no usable NVIDIA GPU was found ({error})"
    raise RuntimeError(f"CUDA is not available, so use device='cpu'. The cause: {reason}")
