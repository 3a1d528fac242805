"""How a kernel is called: `kernel(table, frame)`, both pointers to int64 on the device.

The table has the launch's sizes and strides, and never changes. The frame has what differs from
run to run: whether a check has failed, and the addresses of the arena and of the call's arrays. A
pointer in a table is a place in the frame and an offset in bytes. So a recorded CUDA graph serves
any arrays, once the frame has been written. Programs share frames, and a small program's tables and
constants travel in its frame: it keeps no memory on the device.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from textwrap import dedent, indent
from typing import Any, NamedTuple

import numpy as np

from ...ir.steps import Access, aligned, pieces
from ..scratch import Scratch

FAILED, WITNESS, ARENA, CONSTANTS, ARGUMENTS = range(5)  # places in the frame
_TYPES = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
_NUMPY = {name: getattr(np, name) for name in (*_TYPES, "float32", "float64", "inf", "nan")}


class NeedsHost(Exception):
    """A step calls something that does not exist on the device."""


class Geometry(NamedTuple):
    """The threads of a block, a power of 4, and how many blocks fill the machine."""

    threads: int
    blocks: int

    def blocks_for(self, items: int) -> int:
        """The grid for one item a thread. Kernels loop over what is left."""
        return min(self.blocks, pieces(items, self.threads))


class Kernel(NamedTuple):
    """Source that defines `kernel`. `user0` and so on call the user's `functions` on a tuple."""

    source: str
    threads: int
    functions: tuple[Callable[..., Any], ...] = ()

    def define(self, names: Mapping[str, Any], prepare: Callable[..., Any]) -> Callable[..., None]:
        """The function, with these global names and the user's functions put through `prepare`."""
        scope = {f"user{i}": prepare(function) for i, function in enumerate(self.functions)}
        scope |= {"__name__": __name__, **_NUMPY, **names}
        exec(compile(self.source, "<CUDA kernel>", "exec"), scope)
        return scope["kernel"]


class Launch(NamedTuple):
    kernel: Kernel
    blocks: int
    table: list[int]


class Call(NamedTuple):
    """A loaded kernel, its grid, and the addresses that are its two arguments."""

    function: Any
    blocks: int
    table: int
    frame: int


class Writer:
    """A kernel being written. It reads its table in order, and idles after a failed check."""

    def __init__(self, threads: int) -> None:
        self.threads, self.read = threads, 0
        self.functions: list[Callable[..., Any]] = []
        self.helpers: dict[str, None] = {}  # the source of device functions, in order
        self._lines = [
            f"if frame[{FAILED}] != 0:",
            "    return",
            "thread = int64(cuda.threadIdx.x)",
        ]

    def add(self, text: str | Iterable[str], depth: int = 0) -> None:
        text = dedent(text).strip("\n") if isinstance(text, str) else "\n".join(text)
        self._lines.append(indent(text.rstrip(), "    " * depth))

    def numbers(self, *names: str) -> None:
        for name in names:
            self.add(f"{name} = table[{self.read}]")
            self.read += 1

    def pointer(self, name: str, element: str) -> None:
        self.add(f"{name} = pointer(table, frame, {self.read}, {element})")
        self.read += 2

    def for_each(self, count: str, body: str | Iterable[str]) -> None:
        """Shares the values of `item` in `range(count)` among all threads."""
        self.add(f"item = int64(cuda.blockIdx.x) * {self.threads} + thread")
        self.add(f"while item < {count}:")
        self.add(body, 1)
        self.add(f"item += int64(cuda.gridDim.x) * {self.threads}", 1)

    def kernel(self) -> Kernel:
        body = indent("\n".join(self._lines), "    ")
        source = "\n".join([*self.helpers, "def kernel(table, frame):", body, ""])
        return Kernel(source, self.threads, tuple(self.functions))


class Workspace(Scratch):
    """The memory that one schedule needs beside its arguments."""

    def __init__(self, arena: int, geometry: Geometry) -> None:
        super().__init__(arena)
        self.geometry = geometry
        self.constants = bytearray()  # the tables too
        self._kept: dict[bytes, int] = {}

    def keep(self, array: np.ndarray) -> int:
        """Where the array lies among the constants."""
        data = array.tobytes()
        if data not in self._kept:
            self._kept[data] = len(self.constants)
            self.constants += data.ljust(aligned(len(data)), b"\0")
        return self._kept[data]

    def pointers(self, *accesses: Access) -> list[int]:
        """The two entries of a table for each access."""
        entries = []
        for buffer, offset, _ in accesses:
            if buffer.constant is not None:
                base, start = CONSTANTS, self.keep(buffer.constant)
            elif buffer.argument is not None:
                base, start = ARGUMENTS + buffer.argument, 0
            else:
                base, start = ARENA, buffer.start
            entries += [base, start + offset * buffer.dtype.itemsize]
        return entries
