"""A table that keeps none of its values alive."""

from __future__ import annotations

from collections.abc import Hashable
from functools import partial
from typing import TypeVar
from weakref import ref

V = TypeVar("V")


class WeakTable(dict[Hashable, ref[V]]):
    """Those of `weakref` run Python when a value dies, and a Ctrl-C that strikes there is lost."""

    def keep(self, key: Hashable, value: V) -> V:
        """The key's value, which is this one unless it has one already."""
        new = ref(value, partial(self.pop, key))
        if (found := self.setdefault(key, new)()) is not None:
            return found
        self[key] = new
        return value

    def alive(self) -> list[V]:
        return [x for each in self.copy().values() if (x := each()) is not None]
