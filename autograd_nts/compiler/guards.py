"""The Python state that a trace depends on, and whether that has changed."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterable
from typing import Any, Self

import numpy as np

from ..core.errors import located
from .reach import Reach
from .watches import generator_state, variable


class Guards:
    """Made before `f` is traced, and `settle`d after. `others` are its static arguments."""

    def __init__(self, f: Callable[..., Any], others: Iterable[Any]) -> None:
        reach = Reach(f, others)
        self.watches = reach.watches
        generators = [*reach.generators, ("np.random", np.random), ("random", random)]
        self._generators = [(name, x, generator_state(x)) for name, x in generators]

    def settle(self, declared: dict[Any, Callable[[], Any]]) -> Self:
        """Add the guards that layers `declared`. What tracing itself changed is a side effect."""
        for name, generator, state in self._generators:
            if generator_state(generator) != state:
                message = (
                    f"the function drew from {name}, so every call would reuse those numbers: "
                    "use nts.random, or draw outside and pass the numbers in"
                )
                raise located(RuntimeError(message), "jit")
        self._generators = []
        self.watches = [kept for watch in self.watches if (kept := watch.after_tracing())]
        self.watches += [variable(str(key[0]), getter) for key, getter in declared.items()]
        self._pairs = [(watch.getter, watch.value) for watch in self.watches]
        return self

    def changed(self) -> str | None:
        """The name of a variable that is no longer as it was."""
        for getter, value in self._pairs:
            if getter() is not value:  # it may yet be an equal number
                return next((watch.name for watch in self.watches if not watch.holds()), None)
        return None
