"""How a kernel is called: `kernel(parameters, bases)` gives 0 to go on, or else a status.

`parameters` is a table of int64. A pointer in it takes two entries, a base's number and an offset
in bytes. Base 0 is the null pointer, base 1 the arena, and the call's arrays follow.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...ir.steps import COUNTER, Access, Buffer, Schedule, Shape, pieces
from ..scratch import Scratch
from .code import POINTER, Function, Value


class Call(NamedTuple):
    """A kernel's address, and its parameters for each task. The tasks may run at the same time."""

    kernel: int
    tasks: list[list[int]]


class Kernel(Function):
    """A kernel being written. It reads its parameters in order."""

    def __init__(self) -> None:
        super().__init__(POINTER, POINTER)
        self._read = 0

    def number(self) -> Value:
        self._read += 1
        return self.args[0][self._read - 1]

    def pointer(self) -> Value:
        return self.args[1].at(self.number(), POINTER).load(POINTER).at(self.number())

    def rest(self) -> Value:
        """The parameters that have not been read, as a table."""
        return self.args[0].at(self._read, POINTER)


class Workspace(Scratch):
    """The memory that one schedule needs beside its arguments."""

    def __init__(self, schedule: Schedule, threads: int) -> None:
        super().__init__(schedule.arena)
        self.threads = threads
        self.witnesses: dict[Any, Access] = {}  # where the checks in a step leave theirs
        self._kept: dict[Hashable, tuple[np.ndarray, int]] = {}

    def nested(self, schedule: Schedule) -> Workspace:
        """The workspace of a schedule that runs on one thread, as a part of this one."""
        inner = Workspace(schedule, 1)
        inner._kept = self._kept
        return inner

    def keep(self, array: np.ndarray) -> int:
        """The address of a constant array that lives as long as this workspace."""
        key = array.tobytes()
        if key not in self._kept:
            self._kept[key] = array, array.ctypes.data
        return self._kept[key][1]

    def table(self, lengths: Shape, strides: Shape) -> int:
        """The address of the offset of each index of some axes, in C order."""
        if (lengths, strides) not in self._kept:
            offsets = np.zeros(1, np.int64)
            for length, stride in zip(lengths, strides, strict=True):
                offsets = (offsets[:, None] + np.arange(length, dtype=np.int64) * stride).ravel()
            self._kept[lengths, strides] = offsets, offsets.ctypes.data
        return self._kept[lengths, strides][1]

    def pointer(self, access: Access, shift: int = 0) -> tuple[int, int]:
        """The two parameters that point `shift` elements past the start of `access`."""
        buffer = access.buffer
        offset = (access.offset + shift) * element_bytes(buffer)
        if buffer is COUNTER:
            return 0, offset
        if buffer.constant is not None:
            return 0, self.keep(buffer.constant) + offset
        if buffer.argument is not None:
            return 2 + buffer.argument, offset
        return 1, buffer.start + offset


def element_bytes(buffer: Buffer) -> int:
    """A counter is a pointer that is never followed: its address is its value."""
    return 1 if buffer is COUNTER else buffer.dtype.itemsize


def shares(length: int, parts: int, unit: int = 1) -> Sequence[tuple[int, int]]:
    """The start and length of up to `parts` nearly equal pieces, cut at multiples of `unit`."""
    units = pieces(length, unit)
    parts = max(1, min(parts, units))
    cuts = [min(length, units * part // parts * unit) for part in range(parts + 1)]
    return [(cuts[part], cuts[part + 1] - cuts[part]) for part in range(parts)]
