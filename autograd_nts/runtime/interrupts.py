"""Holds Ctrl-C back where it would do harm: in a change to state, and in LLVM."""

from __future__ import annotations

import gc
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def uninterrupted() -> Iterator[None]:
    """A block at whose end a SIGINT that came during it is handled."""
    in_main = threading.current_thread() is threading.main_thread()  # only there do handlers run
    if not in_main or not callable(handler := signal.getsignal(signal.SIGINT)):
        yield
        return
    caught: list[int] = []  # without the frame, which would put off its variables' destructors
    signal.signal(signal.SIGINT, lambda number, _: caught.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if caught:
            handler(caught[0], sys._getframe())


@contextmanager
def numba_at_work() -> Iterator[None]:
    """A block that imports numba or has it compile.

    An exception in one of llvmlite's callbacks can crash LLVM, and one in a destructor is lost.
    numba leaves such objects in cycles, so they are collected before Ctrl-C is let through again.
    """
    with uninterrupted():
        try:
            yield
        finally:
            gc.collect()
