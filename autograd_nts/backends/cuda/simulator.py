"""Runs the kernels' own source on the CPU, one Python thread for each of the GPU's.

It is numba's simulator, with memory that refuses any access outside an allocation.
"""

from __future__ import annotations

import ctypes
import ctypes.util
import sys
import threading
from bisect import bisect, insort
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numba
import numpy as np
from numba import cuda
from numba.cuda.simulator.kernel import FakeCUDAKernel

from .launches import Geometry, Kernel
from .machines import Call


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
        function = ctypes.CDLL(ctypes.util.find_library("m"))[name]

        def call(*args: Any) -> Any:
            kind = type(args[0])
            function.restype = np.ctypeslib.as_ctypes_type(kind)
            return kind(function(*map(function.restype, args)))

        setattr(self, name, call)
        return call


class _Shared:
    """A block's shared arrays. Two threads can race to make one of numba's, and get one each."""

    def __init__(self) -> None:
        self.arrays: dict[object, np.ndarray] = {}  # by block and line

    def array(self, shape: Any, dtype: Any) -> np.ndarray:
        unwritten = np.empty(shape, dtype)
        unwritten.view(np.uint8)[...] = 255
        return self.arrays.setdefault((cuda.blockIdx.x, sys._getframe(1).f_lineno), unwritten)


class _Cuda:
    """What kernels call `cuda`. During a launch, numba swaps this file's for its simulated one."""

    shared = _Shared()

    def __getattr__(self, name: str) -> Any:
        return getattr(cuda, name)


_atomic, _launching = threading.Lock(), threading.Lock()


def _atomic_add(array: _Pointer, index: int, value: Any) -> None:
    with _atomic:
        array[index] += value


def _divide(a: Any, b: Any) -> Any:
    return type(a)(abs(int(a)) // abs(int(b)) * (-1 if (a < 0) != (b < 0) else 1))


_NAMES = {
    "cuda": _Cuda(),
    "libdevice": _Library(),
    "device": lambda function: function,
    "select": lambda condition, yes, no: yes if condition else no,
    "divide": _divide,
    "from_half": lambda bits: np.float32(bits.view(np.float16)),
    "to_half": lambda x: np.float16(x).view(np.uint16),
    "atomic_add": _atomic_add,
}
_compiled = cache(numba.njit(error_model="numpy"))  # Python itself would raise on log(0) or 1 / 0


class Simulator:
    """A `Machine` with `capacity` bytes. Its grid is small by default, as threads are dear."""

    def __init__(self, geometry: Geometry | None = None, capacity: int = 2**32) -> None:
        self.geometry, self.capacity = geometry or Geometry(4, 2), capacity
        self._blocks: dict[int, np.ndarray] = {}
        self._starts: list[int] = []
        self._functions: dict[Kernel, Any] = {}

    def allocate(self, size: int) -> int:
        if size > self.capacity:
            raise MemoryError("the GPU is out of memory")
        block = np.full(size, 255, np.uint8)  # what is read before it is written shows as NaN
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
            function = kernel.define({**_NAMES, "pointer": self._operand}, _compiled)
            self._functions[kernel] = function, kernel.threads
        return self._functions[kernel]

    def launch(self, calls: Sequence[Call]) -> None:
        with _launching:
            # The simulator spins while it waits, and would hold up its own threads for 5 ms each.
            interval = sys.getswitchinterval()
            sys.setswitchinterval(1e-5)
            try:
                for (function, threads), blocks, *addresses in calls:
                    _Cuda.shared.arrays.clear()
                    arguments = [self._pointer(address, np.int64) for address in addresses]
                    FakeCUDAKernel(_thread, device=False)[blocks, threads](function, *arguments)
            finally:
                sys.setswitchinterval(interval)

    def record(self, calls: Sequence[Call]) -> Callable[[], object]:
        return partial(self.launch, calls)

    def wait(self) -> None:
        """Everything has already happened."""


def _thread(function: Callable[..., None], table: _Pointer, frame: _Pointer) -> None:
    with np.errstate(all="ignore"):
        function(table, frame)
