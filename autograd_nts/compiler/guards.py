"""The Python state that a trace depends on, and whether that has changed."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import Any, Self

import numpy as np

from ..core.errors import located
from ..core.staging import Staged
from .reachable import Reachable
from .watches import Watch, generator_state, variable


def _varying(staged: Staged) -> set[Any]:
    """The variables whose values may differ from call to call."""
    inputs = zip(staged.program.inputs, staged.captures, strict=True)
    found = {number for number, (kind, *_) in inputs if kind != "value"}
    for instruction in staged.program.instructions:
        if not found.isdisjoint(instruction.inputs):
            found.update(x for x in instruction.outputs if x is not None)
    return found


class Guards:
    """Made before `f` is traced, and `settle`d after. `others` are its static arguments."""

    def __init__(self, f: Callable[..., Any], others: Iterable[Any]) -> None:
        reach = Reachable(f, others)
        self._reach: Any = reach
        self.arrays = reach.arrays  # those that `f` closes over
        generators = [*reach.generators, ("np.random", np.random), ("random", random)]
        self._generators = [(name, x, generator_state(x)) for name, x in generators]

    def settle(self, staged: Staged) -> Self:
        """Add the guards that layers declared. What tracing itself changed is a side effect."""
        for name, generator, state in self._generators:
            if generator_state(generator) != state:
                message = (
                    f"the function drew from {name}, so every call would reuse those numbers: "
                    "use nts.random, or draw outside and pass the numbers in"
                )
                raise located(RuntimeError(message), "jit")
        reach, self._reach, self._generators = self._reach, None, []
        self.watches: list[Watch] = []
        changed: list[Watch] = []
        for watch in reach.watches:
            (self.watches if watch.holds() else changed).append(watch)
        varying = cache(partial(_varying, staged))
        # Only tracing moves Python's own state on, so a trace that did so serves just its own call.
        self.watches += [Watch(x.name, bool, True) for x in changed if reach.is_state(x)]
        left = [kept for watch in changed for kept in watch.remains(varying)]
        self.watches += left + reach.further(changed + left)
        self.watches += [variable(str(key[0]), getter) for key, getter in staged.guards.items()]
        self._pairs = [(watch.getter, watch.value) for watch in self.watches]
        return self

    def changed(self) -> str | None:
        """The name of a variable that is no longer as it was."""
        for getter, value in self._pairs:
            if getter() is not value:  # it may yet be an equal number
                return next((watch.name for watch in self.watches if not watch.holds()), None)
        return None
