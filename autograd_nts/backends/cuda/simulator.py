"""Runs the kernels' own source on the CPU, with memory that refuses any access out of bounds.

Each of a block's threads is a generator that runs from one barrier to the next.
"""

from __future__ import annotations

import sys
from bisect import bisect, insort
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from random import Random
from types import SimpleNamespace
from typing import Any

import numpy as np

from ...runtime.interrupts import numba_at_work
from ...runtime.system import c_function
from .launches import Call, Geometry, Kernel


class _Pointer:
    def __init__(self, elements: np.ndarray, start: int) -> None:
        self.elements, self.start = elements, start

    def _place(self, index: int) -> int:
        if (place := self.start + int(index)) < 0:  # NumPy would count it from the end
            raise IndexError("a kernel reached before the start of an allocation")
        return place

    def __getitem__(self, index: int) -> Any:
        return self.elements[self._place(index)]

    def __setitem__(self, index: int, value: Any) -> None:
        self.elements[self._place(index)] = value


def _truncated(kind: Any, x: float) -> Any:
    """As the GPU converts: towards zero, and to the nearest end of the range if outside it."""
    limits = np.iinfo(kind)
    return kind(int(min(max(float(x), limits.min), limits.max)) if x == x else 0)


class _Library:
    """NVIDIA's libdevice, whose functions mostly have the names of those in C's maths library."""

    fmul_rn = dmul_rn = np.multiply
    float2ll_rz = double2ll_rz = staticmethod(partial(_truncated, np.int64))
    float2ull_rz = double2ull_rz = staticmethod(partial(_truncated, np.uint64))
    float_as_int = staticmethod(lambda x: x.view(np.int32))
    sinpif = staticmethod(lambda x: np.float32(np.sin(np.pi * float(x))))
    cospif = staticmethod(lambda x: np.float32(np.cos(np.pi * float(x))))

    def __getattr__(self, name: str) -> Callable[..., Any]:
        function = c_function(name)

        def call(*args: Any) -> Any:
            kind = type(args[0])
            function.restype = np.ctypeslib.as_ctypes_type(kind)
            return kind(function(*map(function.restype, args)))

        setattr(self, name, call)
        return call


def _unwritten(shape: Any, dtype: Any) -> np.ndarray:
    """What is read before it is written shows as NaN."""
    array = np.empty(shape, dtype)
    array.view(np.uint8)[...] = 255
    return array


def _atomic_add(array: _Pointer, index: int, value: Any) -> None:
    array[index] += value


def _divide(a: Any, b: Any) -> Any:
    return type(a)(abs(int(a)) // abs(int(b)) * (-1 if (a < 0) != (b < 0) else 1))


_NAMES = {
    "libdevice": _Library(),
    "device": lambda function: function,
    "select": lambda condition, yes, no: yes if condition else no,
    "divide": _divide,
    "from_half": lambda bits: np.float32(bits.view(np.float16)),
    "to_half": lambda x: np.float16(x).view(np.uint16),
    "atomic_add": _atomic_add,
}


@cache
@numba_at_work()
def _compiled(function: Callable[..., float]) -> Callable[..., float]:
    """A user's function. Python itself would raise on log(0) or 1 / 0."""
    import numba

    types = (numba.float64,) * function.__code__.co_argcount
    compiled = numba.njit(types, error_model="numpy")(function)
    return lambda floats: compiled(*floats)


class Simulator:
    """A `Machine` with `capacity` bytes. Its grid is small by default, as Python is slow."""

    def __init__(self, geometry: Geometry | None = None, capacity: int = 2**32) -> None:
        self.geometry, self.capacity = geometry or Geometry(4, 2), capacity
        self._blocks: dict[int, np.ndarray] = {}
        self._starts: list[int] = []
        self._functions: dict[Kernel, Any] = {}
        self._shared: dict[int, np.ndarray] = {}  # a block's arrays, by the line that makes each
        self._random = Random(0)
        self._cuda = SimpleNamespace(
            shared=SimpleNamespace(array=self._shared_array),
            local=SimpleNamespace(array=_unwritten),
        )

    def _shared_array(self, shape: Any, dtype: Any) -> np.ndarray:
        return self._shared.setdefault(sys._getframe(1).f_lineno, _unwritten(shape, dtype))

    def allocate(self, size: int) -> int:
        if size > self.capacity:
            raise MemoryError("the GPU is out of memory")
        block = _unwritten(size, np.uint8)
        self._blocks[address := block.ctypes.data] = block
        insort(self._starts, address)
        self.capacity -= size
        return address

    def free(self, address: int) -> None:
        self._starts.remove(address)
        self.capacity += len(self._blocks.pop(address))

    def _find(self, address: int) -> tuple[np.ndarray, int]:
        start = self._starts[bisect(self._starts, address) - 1]
        return self._blocks[start], int(address) - start

    def _bytes(self, address: int, size: int) -> np.ndarray:
        block, offset = self._find(address)
        return block[offset : offset + size].reshape(size)

    def _pointer(self, address: int, element: Any) -> _Pointer:
        block, offset = self._find(address)
        start, misalignment = divmod(offset, np.dtype(element).itemsize)
        if misalignment:
            raise IndexError("a kernel used a misaligned address")
        return _Pointer(block.view(element), start)

    def _operand(self, table: _Pointer, frame: _Pointer, at: int, element: Any) -> _Pointer:
        return self._pointer(frame[table[at]] + table[at + 1], element)

    def write(self, address: int, array: np.ndarray) -> None:
        self._bytes(address, array.nbytes)[:] = array.reshape(-1).view(np.uint8)

    def read(self, address: int, array: np.ndarray) -> None:
        array.reshape(-1).view(np.uint8)[:] = self._bytes(address, array.nbytes)

    def copy(self, target: int, source: int, size: int) -> None:
        self._bytes(target, size)[:] = self._bytes(source, size)

    def load(self, kernel: Kernel) -> Any:
        if kernel not in self._functions:
            source = kernel.source.replace("cuda.syncthreads()", "yield True") + "    yield False"
            names = {**_NAMES, "cuda": self._cuda, "pointer": self._operand}
            self._functions[kernel] = kernel._replace(source=source).define(names, _compiled)
        return self._functions[kernel]

    def _run_block(self, threads: list[tuple[int, Iterator[bool]]]) -> None:
        """The threads take turns in a random order, so that a missing barrier shows."""
        self._shared.clear()
        waiting = {True}
        while waiting == {True}:
            waiting = set()
            self._random.shuffle(threads)
            for number, thread in threads:
                self._cuda.threadIdx = SimpleNamespace(x=number)
                waiting.add(next(thread, False))
        if True in waiting:
            raise RuntimeError("only some threads of a block reached a barrier")

    @np.errstate(all="ignore")
    def launch(self, calls: Sequence[Call]) -> None:
        for function, blocks, *addresses in calls:
            args = [self._pointer(address, np.int64) for address in addresses]
            self._cuda.gridDim = SimpleNamespace(x=blocks)
            for block in self._random.sample(range(blocks), blocks):
                self._cuda.blockIdx = SimpleNamespace(x=block)
                self._run_block([(n, function(*args)) for n in range(self.geometry.threads)])

    def record(self, calls: Sequence[Call]) -> Callable[[], object]:
        return partial(self.launch, calls)

    def wait(self) -> None:
        """Everything has already happened."""
