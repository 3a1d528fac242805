"""Keeps the engine's own work from the profile hook with which `jit` follows the user's code.

The hook would hear a hundred calls for each operator, and tracing would take three times as long.
Given only plain data, the engine comes to no code of the user's but kernels, which count as
constant, and gradient rules and hooks, which it calls `aloud`.
"""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np

R = TypeVar("R")
_PACKAGE = __name__.partition(".")[0] + "."
_DATA = frozenset((float, int, bool, complex, str, type(None), type(...), np.ndarray))

# From Python 3.12 on, `sys.setprofile` rewrites all running code. These only count up and down.
_thread = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThreadState_Get", ctypes.pythonapi))
_pause, _resume = (
    ctypes.PYFUNCTYPE(None, ctypes.c_void_p)((f"PyThreadState_{name}Tracing", ctypes.pythonapi))
    for name in ("Enter", "Leave")
)


class _Ears(threading.local):
    open = False  # whether the hook hears this thread, and may be paused
    paused = False


ears = _Ears()


@lru_cache(256)
def _is_data(kind: type) -> bool:
    is_tensor = hasattr(kind, "_ordinary") and kind.__module__.startswith(_PACKAGE)
    return kind in _DATA or is_tensor or issubclass(kind, (np.generic, np.dtype))


def are_plain(values: Iterable[Any]) -> bool:
    """Whether using them runs none of the user's code."""
    kind: Any
    for x in values:
        if (kind := type(x)) is tuple or kind is list or kind is slice:
            if not are_plain((x.start, x.stop, x.step) if kind is slice else x):
                return False
        elif kind not in _DATA and not _is_data(x if kind is type else kind):
            return False
    return True


def unheard(function: Callable[..., R], /, *args: Any, **kwargs: Any) -> R:
    """The call, with the hook paused. The `ears` must be open."""
    thread = _thread()
    ears.open, ears.paused = False, True
    try:  # Ctrl-C strikes only after a call
        _pause(thread)
        return function(*args, **kwargs)
    finally:
        ears.open, ears.paused = True, False
        _resume(thread)


def aloud(function: Callable[..., R], /, *args: Any) -> R:
    """The call, heard even if it comes from `unheard` code."""
    if not ears.paused:
        return function(*args)
    thread = _thread()
    ears.open, ears.paused = True, False
    try:
        _resume(thread)
        return function(*args)
    finally:
        ears.open, ears.paused = False, True
        _pause(thread)
