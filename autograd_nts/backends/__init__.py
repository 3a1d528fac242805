"""Memory, and machine code for the steps of `ir/steps.py`. A package per device, loaded on use."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any, Protocol

import numpy as np

from ..ir.steps import Schedule, Shape
from ..runtime.interrupts import uninterrupted


class Backend(Protocol):
    """What the package of a device offers. Its arrays are contiguous, and have `copy()`."""

    def allocator(self, shape: Shape, dtype: np.dtype) -> Callable[[], Any]:
        """A function that gives new memory."""

    def upload(self, array: np.ndarray) -> Any:
        """The device's array for a contiguous host array that nothing else will change."""

    def download(self, array: Any) -> np.ndarray:
        """The elements on the host. They may share the array's memory."""

    def prepare(self, schedule: Schedule) -> Callable[..., object]:
        """A function that runs the steps on the call's arrays, or raises `Failed`."""


@cache
@uninterrupted()  # LLVM must not be left half imported
def backend(device: str) -> Backend:
    """The back end of `device`."""
    return import_module(f"{__name__}.{device}")
