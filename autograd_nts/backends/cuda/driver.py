"""The GPU, through NVIDIA's driver. All work goes to the default stream of the primary context."""

from __future__ import annotations

import ctypes
import threading
import weakref
from collections.abc import Callable, Sequence
from importlib.metadata import version
from typing import Any

import numpy as np
from cuda.bindings import driver

from ...ir.steps import aligned
from .binaries import binary
from .launches import Call, Geometry, Kernel

THREADS = 256
BLOCKS_PER_PROCESSOR = 8
STAGE = 2**22  # bytes
_DEFAULT_STREAM = 0
_TWO_POINTERS = (ctypes.c_void_p, ctypes.c_void_p)


def _checked(result: tuple[Any, ...]) -> Any:
    """The value from a driver function, which returns a status and at most one value."""
    status = result[0]
    if status == driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
        raise MemoryError("the GPU is out of memory")
    if status != driver.CUresult.CUDA_SUCCESS:
        raise RuntimeError(f"the CUDA driver reports {status.name}")
    return result[-1]


class _Stages:
    """Two buffers of pinned memory, filled in turn, through which all copies to the GPU go.

    The GPU reads pinned memory only when it gets to the copy, and a user's array may be pinned and
    refilled by then. From pageable memory, the driver may wait for the whole queue.
    """

    def __init__(self) -> None:
        self.buffers = [int(_checked(driver.cuMemAllocHost(STAGE))) for _ in range(2)]
        untimed = driver.CUevent_flags.CU_EVENT_DISABLE_TIMING.value
        self.emptied = [_checked(driver.cuEventCreate(untimed)) for _ in range(2)]
        self.turn = self.used = 0
        self.lock = threading.RLock()

    def send(self, target: int, source: int, size: int) -> None:
        with self.lock:
            if self.used + size > STAGE:
                _checked(driver.cuEventRecord(self.emptied[self.turn], _DEFAULT_STREAM))
                _checked(driver.cuEventSynchronize(self.emptied[1 - self.turn]))
                self.turn, self.used = 1 - self.turn, 0
            place = self.buffers[self.turn] + self.used
            self.used += aligned(size)
            ctypes.memmove(place, source, size)
            _checked(driver.cuMemcpyHtoDAsync(target, place, size, _DEFAULT_STREAM))


class Gpu:
    """The first visible GPU, as a `Machine`."""

    def __init__(self) -> None:
        version("numba-cuda")  # an ImportError now, rather than at the first kernel
        _checked(driver.cuInit(0))
        if (found := _checked(driver.cuDriverGetVersion())) < 13000:
            raise RuntimeError(f"the driver is for CUDA {found // 1000}, and 13 is needed")
        device = _checked(driver.cuDeviceGet(0))
        self._context = _checked(driver.cuDevicePrimaryCtxRetain(device))
        attributes = (
            getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
            for name in (
                "COMPUTE_CAPABILITY_MAJOR",
                "COMPUTE_CAPABILITY_MINOR",
                "MULTIPROCESSOR_COUNT",
            )
        )
        major, minor, processors = (
            _checked(driver.cuDeviceGetAttribute(each, device)) for each in attributes
        )
        self.architecture = 10 * major + minor
        self.geometry = Geometry(THREADS, BLOCKS_PER_PROCESSOR * processors)
        self._functions: dict[Kernel, Any] = {}
        self._enter()
        self._stages = _Stages()

    def _enter(self) -> None:
        """The current context belongs to the thread, and other libraries may change it."""
        _checked(driver.cuCtxSetCurrent(self._context))

    def allocate(self, size: int) -> int:
        self._enter()
        return int(_checked(driver.cuMemAlloc(size)))

    def free(self, address: int) -> None:
        self.wait()
        _checked(driver.cuMemFree(address))

    def write(self, address: int, array: np.ndarray) -> None:
        self._enter()
        source = array.ctypes.data
        for at in range(0, array.nbytes, STAGE):
            self._stages.send(address + at, source + at, min(STAGE, array.nbytes - at))

    def read(self, address: int, array: np.ndarray) -> None:
        self._enter()
        _checked(driver.cuMemcpyDtoH(array.ctypes.data, address, array.nbytes))

    def copy(self, target: int, source: int, size: int) -> None:
        self._enter()
        _checked(driver.cuMemcpyDtoDAsync(target, source, size, _DEFAULT_STREAM))

    def load(self, kernel: Kernel) -> Any:
        if kernel not in self._functions:
            name, code = binary(kernel, self.architecture)
            self._enter()
            module = _checked(driver.cuModuleLoadData(code))
            self._functions[kernel] = _checked(driver.cuModuleGetFunction(module, name.encode()))
        return self._functions[kernel]

    def launch(self, calls: Sequence[Call], stream: Any = _DEFAULT_STREAM) -> None:
        self._enter()
        for function, blocks, table, frame in calls:
            grid, arguments = (blocks, 1, 1, THREADS, 1, 1), ((table, frame), _TWO_POINTERS)
            _checked(driver.cuLaunchKernel(function, *grid, 0, stream, arguments, 0))

    def record(self, calls: Sequence[Call]) -> Callable[[], object]:
        # The default stream cannot be captured, but a graph from another may be launched in it.
        self._enter()
        stream = _checked(driver.cuStreamCreate(driver.CUstream_flags.CU_STREAM_NON_BLOCKING.value))
        try:
            mode = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
            _checked(driver.cuStreamBeginCapture(stream, mode))
            try:
                self.launch(calls, stream)
            finally:
                captured = driver.cuStreamEndCapture(stream)
        finally:
            driver.cuStreamDestroy(stream)
        graph = _checked(captured)
        try:
            executable = _checked(driver.cuGraphInstantiate(graph, 0))
        finally:
            driver.cuGraphDestroy(graph)

        def replay() -> None:
            self._enter()
            _checked(driver.cuGraphLaunch(executable, _DEFAULT_STREAM))

        weakref.finalize(replay, driver.cuGraphExecDestroy, executable).atexit = False
        return replay

    def wait(self) -> None:
        self._enter()
        _checked(driver.cuStreamSynchronize(_DEFAULT_STREAM))
