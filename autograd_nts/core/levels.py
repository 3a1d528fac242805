"""The differentiations that are in progress.

Each is a level, and has one bit. Bit 0 is `requires_grad`; a transform takes a bit above all those
in use. A value's `mask` has the bits of the levels that it depends on, which is what keeps nested
derivatives apart.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

from ..runtime.system import at_fork

REQUIRES_GRAD = 1


class Level:
    """One running transform. The class knows all of them, in every thread.

    So work that a differentiated function hands to another thread is still differentiated.
    """

    live = REQUIRES_GRAD
    reverse = REQUIRES_GRAD
    forward: tuple[Any, ...] = ()  # each has a method `carry`, which hears of every operator
    lock = threading.RLock()
    bit = 0
    running = False

    def begin(self) -> None:
        _locked(self._take_bit)

    def end(self) -> None:
        """It may be called again, if it was interrupted."""
        _locked(self._free_bit)

    def _take_bit(self) -> None:
        carries = hasattr(self, "carry")
        self.bit, self.running = 1 << Level.live.bit_length(), True
        Level.live |= self.bit
        if carries:
            Level.forward += (self,)
        else:
            Level.reverse |= self.bit

    def _free_bit(self) -> None:
        Level.forward = tuple([each for each in Level.forward if each is not self])
        if self.running:
            Level.live &= ~self.bit
            Level.reverse &= ~self.bit
            self.running = False


def _locked(action: Callable[[], None]) -> None:
    """In Python 3.14, Ctrl-C at the start of `with lock` can leave the lock held."""
    try:
        Level.lock.acquire()
        action()
    finally:
        try:  # noqa: SIM105  (`suppress` could be interrupted too)
            Level.lock.release()
        except RuntimeError:
            pass


at_fork(after_in_child=lambda: setattr(Level, "lock", threading.RLock()))
