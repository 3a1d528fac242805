"""Memory that a single step needs while it runs."""

from __future__ import annotations

import numpy as np

from ..ir.steps import Access, Buffer, aligned


class Scratch:
    """Hands out the memory that single steps need, past the planned part of the arena."""

    def __init__(self, planned: int) -> None:
        self.arena = self._planned = self._top = planned

    def scratch(self, dtype: np.dtype, size: int) -> Access:
        """Memory that lasts until `next_step`."""
        buffer = Buffer(dtype, size, start=self._top)
        self._top += aligned(buffer.nbytes)
        self.arena = max(self.arena, self._top)
        return Access(buffer, 0, ())

    def next_step(self) -> None:
        self._top = self._planned
