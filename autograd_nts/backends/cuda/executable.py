"""Turns a schedule into launches, and runs them."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import groupby
from math import prod

import numpy as np

from ...ir.steps import (
    COUNTER,
    Access,
    Buffer,
    Check,
    Contract,
    Host,
    Jump,
    Lapack,
    Loop,
    Routine,
    Schedule,
    Step,
    aligned,
    dense_strides,
    partners,
)
from .. import backend
from . import contract, loops, routines
from .launches import (
    ARENA,
    ARGUMENTS,
    CONSTANTS,
    FAILED,
    WITNESS,
    Call,
    Launch,
    NeedsHost,
    Workspace,
)
from .machines import Machine, lock, machine
from .memory import Array, pool_of, transfer, upload

BYTE = np.dtype(np.uint8)
SMALL = 64  # bytes; a host array up to this size travels in the same copy as the frame
FEW_CONSTANTS = 2**14  # bytes; and so do up to this many tables and constants
Operand = Array | np.ndarray


def _launches(step: Step, number: int, workspace: Workspace) -> list[Launch]:
    workspace.next_step()
    if isinstance(step, Lapack) or (isinstance(step, Loop) and step.calls_scipy):
        raise NeedsHost
    if isinstance(step, Loop):
        return loops.launches(step, workspace)
    if isinstance(step, Contract):
        return contract.launches(step, workspace)
    if isinstance(step, Routine):
        return routines.launches(step, workspace)
    assert isinstance(step, Check)
    return routines.check(step, number, workspace)


def _hosted(step: Loop | Lapack) -> Host:
    """A step that has the CPU's back end run this one on copies of its buffers."""
    copies: dict[Buffer, Buffer] = {}

    def copied(access: Access) -> Access:
        if (buffer := access.buffer) is COUNTER or buffer.constant is not None:
            return access
        copy = Buffer(buffer.dtype, buffer.size, argument=len(copies))
        return access._replace(buffer=copies.setdefault(buffer, copy))

    run = backend("cpu").prepare(Schedule([step.with_accesses(copied)], 0, len(copies)))
    operands = tuple((Access(buffer, 0, ()), (buffer.size,)) for buffer in copies)
    written = [i for i, buffer in enumerate(copies) if any(x.buffer is buffer for x in step.writes)]

    def function(*arrays: np.ndarray) -> list[np.ndarray]:
        run(*arrays)
        return [arrays[i] for i in written]

    return Host(function, operands, tuple(operands[i] for i in written), origins=step.origins)


@cache
def _warn_once() -> None:
    message = (
        "some operators run on the CPU, and their CUDA operands are copied: LAPACK's, SciPy's, "
        "callbacks, and extern functions that numba-cuda cannot compile"
    )
    warnings.warn(message, RuntimeWarning, stacklevel=2)


class _Queued:
    """A run of kernels. From its second time on it is a CUDA graph."""

    def __init__(self, device: Machine, calls: list[Call], checks: bool) -> None:
        """The calls' tables count from the start of the constants, and they have no frame yet."""
        self.device, self.calls, self.checks = device, calls, checks
        self.frame = 0
        self.graph: Callable[[], object] | None = None

    def __call__(self, frame: int, constants: int) -> None:
        if frame == self.frame and self.graph:
            self.graph()
            return
        calls = [Call(x.function, x.blocks, constants + x.table, frame) for x in self.calls]
        repeats = frame == self.frame and len(calls) > 1
        self.frame, self.graph = frame, self.device.record(calls) if repeats else None
        (self.graph or partial(self.device.launch, calls))()


class Executable:
    """A schedule on the device. A NumPy array among a call's is copied there and back."""

    def __init__(self, schedule: Schedule) -> None:
        self.device = device = machine()
        self.steps, self.arguments = list(schedule.steps), schedule.arguments
        self.workspace = workspace = Workspace(schedule.arena, device.geometry)
        planned: dict[Step, list[Call]] = {}
        for n, step in enumerate(schedule.steps):
            if not isinstance(step, (Host, Jump)):
                try:
                    planned[step] = [*map(self._call, _launches(step, n + 1, workspace))]
                except NeedsHost:
                    assert isinstance(step, (Loop, Lapack))
                    self.steps[n] = _hosted(step)
            workspace.pointers(
                *self.steps[n].reads
            )  # all constants are uploaded, a host step's too
        self.written = {x.buffer.argument for step in self.steps for x in step.writes}
        self.used = self.written | {x.buffer.argument for step in self.steps for x in step.reads}
        self.header = aligned(8 * (ARGUMENTS + self.arguments))
        self.carried, self.resident = bytes(workspace.constants), None
        if len(self.carried) > FEW_CONSTANTS:
            self.carried, self.resident = b"", upload(np.frombuffer(self.carried, BYTE))
        size = self.header + FEW_CONSTANTS + SMALL * self.arguments
        self.frame_size = 1 << size.bit_length()
        self.parts: list[_Queued | Step] = []
        for queued, group in groupby(self.steps, planned.__contains__):
            steps = list(group)
            calls = [call for step in steps for call in planned.get(step, ())]
            checks = any(isinstance(x, Check) for x in steps)
            self.parts += [_Queued(device, calls, checks)] if queued else steps
        self.jumps = partners(self.parts)

    def _call(self, launch: Launch) -> Call:
        table = self.workspace.keep(np.array(launch.table, np.int64))
        return Call(self.device.load(launch.kernel), launch.blocks, table, 0)

    def __call__(self, *arrays: Operand) -> None:
        if len(arrays) != self.arguments:
            raise TypeError("a compiled program was given the wrong number of arrays")
        with lock:
            # A host step may run a program of its own, which must get other memory.
            pool = pool_of(self.device)
            frames = pool.frames[self.frame_size]
            frame = frames.pop() if frames else Array(self.device, self.frame_size, BYTE)
            arena, pool.arena = pool.arena, None
            try:
                if arena is None or arena.size < self.workspace.arena:
                    arena = None
                    arena = Array(self.device, self.workspace.arena, BYTE)
                self._run(frame.address, arena, arrays)
            finally:
                pool.arena = arena
                frames.append(frame)

    def _run(self, start: int, arena: Array, arrays: Sequence[Operand]) -> None:
        frame = [0] * ARGUMENTS
        frame[ARENA] = arena.address
        frame[CONSTANTS] = self.resident.address if self.resident else start + self.header
        # State is passed twice, to be read and to be written, and must be one array here too.
        guests: dict[int, int] = {}
        small, large, returning = bytearray(self.carried), [], []
        for i, array in enumerate(arrays):
            if isinstance(array, Array):
                frame.append(array.address)
                continue
            if id(array) not in guests and i in self.used:
                if array.nbytes <= SMALL:
                    guests[id(array)] = start + self.header + len(small)
                    small += array.tobytes().ljust(SMALL, b"\0")
                else:
                    large.append(upload(array))
                    guests[id(array)] = large[-1].address
            frame.append(guests.get(id(array), 0))
            if i in self.written:
                returning.append(array)
        header = np.array(frame, np.int64).tobytes().ljust(self.header, b"\0")
        self.device.write(start, np.frombuffer(header + small, BYTE))
        number = 0
        while number < len(self.parts):
            part = self.parts[number]
            if isinstance(part, Jump):
                base, offset = self.workspace.pointers(part.condition)
                self.device.read(frame[base] + offset, holds := np.empty(1, bool))
                number = self.jumps[number] if holds[0] == part.back else number
            number += 1
            if isinstance(part, Host):
                self._on_host(part, frame)
            elif isinstance(part, _Queued):
                part(start, frame[CONSTANTS])
                if part.checks:
                    self._raise_if_failed(start)
        for array in returning:
            self.device.read(guests[id(array)], array)

    def _raise_if_failed(self, frame: int) -> None:
        status = np.empty(WITNESS + 1, np.int64)
        self.device.read(frame, status)
        if status[FAILED]:
            step = self.steps[status[FAILED] - 1]
            assert isinstance(step, Check)
            witness = status[WITNESS:].view(step.witness.buffer.dtype)[0].item()
            raise step.failure(witness)

    def _on_host(self, step: Host, frame: list[int]) -> None:
        def address(access: Access) -> int:
            base, offset = self.workspace.pointers(access)
            return frame[base] + offset

        self.device.wait()
        if step.operands and step.results:  # the profiler's and the debugger's steps only look
            _warn_once()
        operands = [np.empty(shape, access.buffer.dtype) for access, shape in step.operands]
        for access, array in zip(step.reads, operands, strict=True):
            if array.size:
                self.device.read(address(access), array)
        for (access, shape), result in zip(step.results, step.run(operands), strict=True):
            array = np.empty(shape, access.buffer.dtype)
            array[...] = result
            if array.size:
                self.device.write(address(access), array)


def _is_transfer(schedule: Schedule) -> bool:
    """Whether all that the schedule does is to copy the first of two arrays to the second."""
    if schedule.arguments != 2 or len(schedule.steps) != 1:
        return False
    (step,) = schedule.steps
    if not isinstance(step, Loop) or step.reduced or len(step.body) != 1:
        return False
    found = [(x.buffer.argument, x.buffer.size, *x[1:]) for x in (*step.reads, *step.writes)]
    return found == [(i, prod(step.shape), 0, dense_strides(step.shape)) for i in range(2)]


def prepare(schedule: Schedule) -> Callable[..., object]:
    """A function that runs the steps on the call's arrays, or raises `Failed`."""
    return transfer if _is_transfer(schedule) else Executable(schedule)
