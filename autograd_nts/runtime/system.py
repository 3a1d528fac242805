"""What differs between Linux, macOS and Windows, beside files."""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Callable
from functools import cache
from typing import Any

WINDOWS = sys.platform == "win32"


def at_fork(**hooks: Callable[[], Any]) -> None:
    """`os.register_at_fork`. Windows never forks."""
    if not WINDOWS:
        os.register_at_fork(**hooks)


# The library and name of the functions that Windows has under another name.
_ON_WINDOWS = {"sched_yield": ("kernel32", "SwitchToThread"), "hypotf": ("ucrtbase", "_hypotf")}


@cache
def c_function(name: str) -> Any:
    """A function of CPython or of the C library, maths included, or an `AttributeError`."""
    if not WINDOWS or name.startswith("Py"):
        return ctypes.pythonapi[name]  # elsewhere than on Windows, this is the whole process
    library, name = _ON_WINDOWS.get(name, ("ucrtbase", name))
    return ctypes.CDLL(library)[name]
