"""Arrays on the device. Their memory is pooled, as the driver's allocation waits for the GPU.

There is one queue, so memory may be handed out again while kernels that use it are still in it.
"""

from __future__ import annotations

import gc
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from math import prod

import numpy as np

from ...ir.steps import Shape
from ...runtime.memory import Lease
from .machines import Machine, machine

SMALLEST_BLOCK = 512


class Pool:
    """The spare blocks of one machine, by size."""

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.spare: defaultdict[int, list[Lease]] = defaultdict(list)
        self.leases: dict[int, Lease] = {}  # by address
        self.arena: Array | None = None  # shared by all programs, and as large as any has needed
        self.frames: defaultdict[int, list[Array]] = defaultdict(list)  # those not in use, by size

    def take(self, size: int) -> int:
        with suppress(IndexError):
            return self.spare[size].pop().block
        with suppress(MemoryError):
            return self.machine.allocate(size)
        self.release()
        return self.machine.allocate(size)

    def release(self) -> None:
        """Give the driver all that no array is using."""
        self.arena = None
        gc.collect()
        for leases in list(self.spare.values()):
            with suppress(IndexError):
                while True:
                    self.machine.free(self.leases.pop(leases.pop().block).block)


pool_of = cache(Pool)


class Array:
    """`size` contiguous elements at `address`."""

    __slots__ = ("__weakref__", "address", "dtype", "machine", "nbytes", "size")

    def __init__(self, machine: Machine, size: int, dtype: np.dtype) -> None:
        self.machine, self.size, self.dtype = machine, size, dtype
        self.nbytes = size * dtype.itemsize
        # Eight sizes to each doubling: similar arrays share blocks, and at most an eighth is lost.
        unit = max(SMALLEST_BLOCK, 1 << self.nbytes.bit_length() >> 4)
        block, pool = max(1, -(-self.nbytes // unit)) * unit, pool_of(machine)
        self.address = pool.take(block)
        lease = pool.leases[self.address] = Lease(self, pool.spare[block].append)
        lease.block = self.address

    def copy(self) -> Array:
        twin = Array(self.machine, self.size, self.dtype)
        if self.size:
            self.machine.copy(twin.address, self.address, self.nbytes)
        return twin

    __copy__ = copy  # two owners of one block would both return it

    def __deepcopy__(self, _: object) -> Array:
        return self.copy()


def allocator(shape: Shape, dtype: np.dtype) -> Callable[[], Array]:
    """A function that gives new memory."""
    return lambda: Array(machine(), prod(shape), dtype)


def upload(array: np.ndarray) -> Array:
    """A copy of the elements on the device."""
    result = Array(machine(), array.size, array.dtype)
    if array.size:
        result.machine.write(result.address, np.ascontiguousarray(array))
    return result


def download(array: Array | np.ndarray) -> np.ndarray:
    """The elements on the host. A program's constants are there already."""
    if isinstance(array, np.ndarray):
        return array
    result = np.empty(array.size, array.dtype)
    if array.size:
        array.machine.read(array.address, result)
    return result


def transfer(source: Array | np.ndarray, target: Array | np.ndarray) -> None:
    """Copy the elements, wherever the two lie."""
    if isinstance(target, np.ndarray):
        if isinstance(source, np.ndarray):
            target[...] = source.reshape(target.shape)
        else:
            source.machine.read(source.address, target)
    elif isinstance(source, np.ndarray):
        target.machine.write(target.address, np.ascontiguousarray(source))
    else:
        target.machine.copy(target.address, source.address, source.nbytes)
