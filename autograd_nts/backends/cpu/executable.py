"""Turns a schedule into tables for the driver, and runs them."""

from __future__ import annotations

import sysconfig
import threading
from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby
from math import prod

import numpy as np

from ...ir.steps import (
    ALIGNMENT,
    Access,
    Check,
    Contract,
    Host,
    Loop,
    Routine,
    Schedule,
    Shape,
    Step,
    Strips,
)
from ...runtime.threads import get_num_threads
from . import contract, loops, routines, strips, transposing
from .calls import Call, Workspace
from .driver import launcher, workers

HUGE_PAGE = 2**21
LONG_RUN = 20_000  # elements; a shorter run is over before another Python thread could start


class _Arena(threading.local):
    """One per Python thread, shared by all that it runs. No result ever points into it."""

    memory = np.empty(0, np.uint8)

    def grow(self, size: int) -> np.ndarray:
        self.memory = _Arena.memory
        # NumPy asks for huge pages from 4 MiB on. What is never touched takes no memory.
        alignment = HUGE_PAGE if size > HUGE_PAGE // 8 else ALIGNMENT
        memory = np.empty(size + 2 * alignment, np.uint8)
        self.memory = memory[-memory.ctypes.data % alignment :]
        return self.memory


_arena = _Arena()
# Short runs keep the GIL, so no other thread interrupts them, and they can all have one arena.
_UNDER_GIL = np.empty(0 if sysconfig.get_config_var("Py_GIL_DISABLED") else 2**16, np.uint8)


def _calls(step: Step, workspace: Workspace) -> list[Call]:
    workspace.next_step()
    if isinstance(step, Loop):
        return transposing.calls(step, workspace) or loops.calls(step, workspace)
    if isinstance(step, Strips):
        return strips.calls(step, workspace, _calls)
    if isinstance(step, Contract):
        return contract.calls(step, workspace)
    assert isinstance(step, (Routine, Check))
    return routines.calls(step, workspace)


def _array(
    access: Access, shape: Shape, arena: np.ndarray, arrays: Sequence[np.ndarray]
) -> np.ndarray:
    buffer = access.buffer
    if buffer.argument is not None:
        memory = arrays[buffer.argument]
    elif buffer.constant is not None:
        memory = buffer.constant
    else:
        memory = arena[buffer.start : buffer.start + buffer.nbytes].view(buffer.dtype)
    return memory.reshape(-1)[access.offset : access.offset + prod(shape)].reshape(shape)


class _Native:
    """A run of steps that need no Python."""

    def __init__(self, steps: list[Step], workspace: Workspace, arguments: int) -> None:
        calls = [(step, call) for step in steps for call in _calls(step, workspace)]
        self.steps, self.workspace = [step for step, _ in calls], workspace
        tasks = max(len(call.tasks) for _, call in calls)
        touched = sum(access.buffer.size for step in steps for access in step.reads)
        helpers = workers.start(tasks) if tasks > 1 else 0
        # SciPy's functions may be slow, and may warn, which lets other threads run.
        foreign = any(isinstance(step, Loop) and step.calls_scipy for step in steps)
        self.releases_gil = tasks > 1 or touched > LONG_RUN or foreign
        table = [len(calls), self.releases_gil, helpers, 2 + arguments]
        for _, call in calls:
            parameters = np.array(call.tasks, np.int64)
            table += [
                call.kernel,
                len(parameters),
                workspace.keep(parameters),
                parameters[0].nbytes,
            ]
        self.table = np.array(table, np.int64)

    def failure(self, status: int, arena: np.ndarray, arrays: Sequence[np.ndarray]) -> Exception:
        if status < 0:
            return TypeError("a compiled program was given the wrong number of arrays")
        step = self.steps[status - 1]
        assert isinstance(step, Check)
        witness = _array(step.witness, (), arena, arrays).item()
        return step.failure(witness)


def _run_on_host(step: Host, arena: np.ndarray, arrays: Sequence[np.ndarray]) -> None:
    _arena.memory = _Arena.memory  # the function may run kernels of its own
    try:
        results = step.run(_array(*each, arena, arrays) for each in step.operands)
    finally:
        _arena.memory = arena
    for (access, shape), result in zip(step.results, results, strict=True):
        _array(access, shape, arena, arrays)[...] = result


def prepare(schedule: Schedule) -> Callable[..., object]:
    """A function that runs the steps on the call's arrays, or raises `Failed`."""
    workspace, launch = Workspace(schedule, get_num_threads()), launcher()
    parts: list[_Native | Host] = []
    for _, group in groupby(schedule.steps, lambda step: isinstance(step, Host)):
        steps = list(group)
        hosts = [step for step in steps if isinstance(step, Host)]
        parts += hosts or [_Native(steps, workspace, schedule.arguments)]
    size = workspace.arena

    def run(*arrays: np.ndarray) -> None:
        arena = _arena.memory
        if len(arena) < size:
            arena = _arena.grow(size)
        for part in parts:
            if isinstance(part, Host):
                _run_on_host(part, arena, arrays)
            elif status := launch(part.table, arena, *arrays):
                raise part.failure(status, arena, arrays)

    if len(parts) != 1 or any(isinstance(step, Check | Host) for step in schedule.steps):
        return run
    (only,) = parts
    assert isinstance(only, _Native)
    if size > (0 if only.releases_gil else len(_UNDER_GIL)):
        return run
    direct = partial(launch, only.table, _UNDER_GIL)  # no Python frame in between
    vars(direct)["keeps"] = only
    return direct
