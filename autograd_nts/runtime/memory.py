"""Who owns memory, and a pool for it.

Memory may be written in place only if nothing else can see it, which reference counts tell. What
count means "held in one place only" differs between Pythons, so it is measured here. Where counts
prove nothing, everything is taken to be shared, and is copied.
"""

from __future__ import annotations

import sys
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from math import prod
from operator import attrgetter
from types import SimpleNamespace
from typing import Any

import numpy as np

_count: Callable[[Any], int] = getattr(sys, "getrefcount", lambda _: 0)
_VALUE, _DATA, _GRAD = attrgetter("_value"), attrgetter("_value.data"), attrgetter("_grad")


def _references(get: Callable[[Any], Any], holders: Iterable[Any]) -> int:
    return sum(map(_count, map(get, holders)))


def _measure() -> int:
    """The count of an object with one holder, or −1 if a second holder does not show."""
    holder = SimpleNamespace(_value=np.empty(1))
    alone = _references(_VALUE, [holder])
    holder.again = holder._value
    return alone if _references(_VALUE, [holder]) == alone + 1 else -1


_ALONE = _measure()


def own_memory(tensors: Sequence[Any], rebinding: bool = False) -> bool:
    """Whether nothing but each tensor refers to its value and to that value's array.

    A view watches its base's value through a weak reference. That counts, unless the caller
    is `rebinding`: about to give the tensor a new value, which views notice.
    """
    counts = _references(_VALUE, tensors) + _references(_DATA, tensors)
    watched = not rebinding and any(map(weakref.getweakrefcount, map(_VALUE, tensors)))
    return counts == 2 * _ALONE * len(tensors) and not watched


def own_gradients(tensors: Sequence[Any]) -> bool:
    """Whether nothing but each tensor refers to its `.grad` and to that one's memory."""
    return _references(_GRAD, tensors) == _ALONE * len(tensors) and own_memory(
        [*map(_GRAD, tensors)]
    )


def is_spare(values: Sequence[Any], index: int) -> bool:
    """Whether nothing but the list refers to this value and to its array."""
    counts = _references(values.__getitem__, [index])
    return counts == _ALONE == _references(lambda n: values[n].data, [index])


# The C library hands large freed blocks back to the system, and the page faults of the next result
# can take as long as its kernel. So results of these sizes take their memory from a pool.
_POOLED = range(2**16, 2**25)
_MOST_POOLED = 2**27  # bytes, in use or free
_ALIGNMENT = 64


class _Block(np.ndarray):
    """Memory of the pool. As it is no plain array, views of a result refer to the result."""

    start: int
    lease: Lease | None


class Lease(weakref.ref):
    """Joins a list of free ones when its array dies. No Python runs, which could swallow Ctrl-C."""

    __slots__ = ("block",)
    block: Any


class _Pool:
    def __init__(self) -> None:
        self.free: defaultdict[int, list[Lease]] = defaultdict(list)  # by size
        self.size = 0

    def take(self, shape: tuple[int, ...], dtype: np.dtype, size: int) -> np.ndarray:
        free = self.free[size]
        try:
            block = free.pop().block
        except IndexError:
            if not self.make_room(size):
                return np.empty(shape, dtype)
            block = _Block(size + _ALIGNMENT, np.uint8)
            block.start = -block.ctypes.data % _ALIGNMENT
            self.size += size
        array: np.ndarray = np.ndarray(shape, dtype, block, block.start)
        block.lease = Lease(array, free.append)
        block.lease.block = block
        return array

    def make_room(self, wanted: float) -> bool:
        """Drop free blocks until so many more bytes fit, and tell whether they do."""
        for size, free in list(self.free.items()):
            with suppress(IndexError):
                while self.size + wanted > _MOST_POOLED:
                    free.pop().block.lease = None
                    self.size -= size
        return self.size + wanted <= _MOST_POOLED


pool = _Pool()


def allocator(shape: tuple[int, ...], dtype: np.dtype) -> Callable[[], np.ndarray]:
    """A function that makes such an array on the host."""
    size = prod(shape) * dtype.itemsize
    if size not in _POOLED:
        return partial(np.empty, shape, dtype)
    unit = 2 ** (size.bit_length() - 4)  # so that similar sizes share blocks
    return partial(pool.take, shape, dtype, -(-size // unit) * unit)
