"""The differentiations that are in progress.

Each is a level, and has one bit. Bit 0 is `requires_grad`; a transform takes a bit above all those
in use. A value's `mask` has the bits of the levels that it depends on, which is what keeps nested
derivatives apart.
"""

from __future__ import annotations

import os
import threading
from typing import Any

REQUIRES_GRAD = 1


class Level:
    """One running transform. The class knows all of them, in every thread.

    So work that a differentiated function hands to another thread is still differentiated.
    """

    live = REQUIRES_GRAD
    reverse = REQUIRES_GRAD
    forward: tuple[Any, ...] = ()  # each has a method `carry`, which hears of every operator
    lock = threading.Lock()
    bit: int


os.register_at_fork(after_in_child=lambda: setattr(Level, "lock", threading.Lock()))
