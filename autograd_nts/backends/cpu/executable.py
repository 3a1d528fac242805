"""Turns a schedule into tables for the driver, and runs them."""

from __future__ import annotations

import sysconfig
import threading
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from math import prod

import numpy as np

from ...ir.scalars import Unrolled
from ...ir.steps import (
    ALIGNMENT,
    Access,
    Check,
    Contract,
    Host,
    Jump,
    Loop,
    Routine,
    Schedule,
    Shape,
    Step,
    Strips,
    partners,
)
from ...lowering.unrolling import across_batch
from ...runtime.threads import get_num_threads
from ..sorting import by_numpy
from . import contract, fourier, loops, routines, strips, transposing, unrolled
from .calls import Call, Workspace
from .driver import JUMPS, launcher, poll_record, workers

HUGE_PAGE = 2**21
BRIEF_STEP, BRIEF_PRODUCT = 2**15, 2**21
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
    if isinstance(step, Unrolled):
        return unrolled.calls(step, workspace)
    if isinstance(step, Host):  # its kernel only stops the driver
        return [Call(routines.status_kernel(1, 1), [[0, workspace.keep(np.ones(1, bool))]])]
    if isinstance(step, Jump):
        kernel = routines.status_kernel(*(JUMPS, 0) if step.back else (0, JUMPS))
        return [Call(kernel, [[*workspace.pointer(step.condition)]])]
    if isinstance(step, Strips):
        return strips.calls(step, workspace, _calls)
    if isinstance(step, fourier.Transform):
        return fourier.calls(step, workspace)
    if isinstance(step, Contract):
        return contract.calls(step, workspace)
    assert isinstance(step, (Routine, Check))
    return routines.calls(step, workspace)


def _array(
    access: Access, shape: Shape, arena: np.ndarray, arrays: Sequence[np.ndarray]
) -> np.ndarray:
    buffer = access.buffer
    if buffer.argument is not None:
        memory = arrays[buffer.argument].reshape(-1).view(buffer.dtype)  # it may be complex
    elif buffer.constant is not None:
        memory = buffer.constant
    else:
        memory = arena[buffer.start : buffer.start + buffer.nbytes].view(buffer.dtype)
    return memory.reshape(-1)[access.offset : access.offset + prod(shape)].reshape(shape)


def _work(step: Step) -> int:
    """Roughly, in instructions."""
    if isinstance(step, Unrolled):
        return step.work * step.count
    if isinstance(step, (Loop, Contract)):
        return prod(step.shape)
    return (
        sum(access.buffer.size for access in step.reads)
        if not isinstance(step, Routine)
        else prod(step.sizes[-2:])
    )


def _is_brief(step: Step) -> bool:
    """Whether in a loop, among steps on one core, moving its data would cost what threads save."""
    return _work(step) < (BRIEF_PRODUCT if isinstance(step, Contract) else BRIEF_STEP)


class _Table:
    """What the driver walks. It stops at a step that needs Python, and can go on after it."""

    def __init__(self, schedule: Schedule) -> None:
        steps = [fourier.in_kernels(by_numpy(across_batch(step))) for step in schedule.steps]
        self.workspace = workspace = Workspace(schedule, get_num_threads())
        found, threads, depth = [], workspace.threads, 0
        for step in steps:
            depth += isinstance(step, Jump) and (-1 if step.back else 1)
            workspace.threads = 1 if depth and _is_brief(step) else threads
            found.append(_calls(step, workspace))
        self.steps = [step for step, calls in zip(steps, found, strict=True) for _ in calls]
        ends, work = [*accumulate(map(len, found))], [*accumulate(100 + _work(x) for x in steps)]
        jumps, rows = partners(steps), []
        for n, calls in enumerate(found):
            jump = (ends[jumps[n]], max(work[n] - work[jumps[n]], 0)) if n in jumps else (0, 0)
            for kernel, each in calls:
                parameters = np.array(each, np.int64)
                rows.append(
                    [kernel, len(each), workspace.keep(parameters), parameters[0].nbytes, *jump]
                )
        tasks = max((row[1] for row in rows), default=0)
        self.loops = bool(jumps) or any(isinstance(x, Unrolled) and x.loops for x in steps)
        touched = sum(access.buffer.size for step in steps for access in step.reads)
        # SciPy's functions may be slow, and may warn, which lets other threads run.
        foreign = any(isinstance(step, Loop) and step.calls_scipy for step in steps)
        self.releases_gil = tasks > 1 or touched > LONG_RUN or foreign or self.loops
        head = [
            len(rows),
            self.releases_gil,
            workers.start(tasks) if tasks > 1 else 0,
            2 + schedule.arguments,
        ]
        tail = [poll_record() if self.loops else 0, workspace.keep(np.array(rows, np.int64))]
        starts = [0, *(n + 1 for n, step in enumerate(self.steps) if isinstance(step, Host))]
        self.from_call = {n: np.array([*head, n, *tail], np.int64) for n in starts}

    def failure(self, status: int, arena: np.ndarray, arrays: Sequence[np.ndarray]) -> Exception:
        if status < 0:
            return TypeError("a compiled program was given the wrong number of arrays")
        step, number = self.steps[status % 2**32 - 1], (status >> 32) - 1
        if isinstance(step, Unrolled):
            check, start = (
                step.checks[number],
                self.workspace.witnesses[step].buffer.start + 8 * number,
            )
            return check.failure(
                arena[start : start + 8].view(check.witness.buffer.dtype)[0].item()
            )
        assert isinstance(step, Check)
        return step.failure(_array(step.witness, (), arena, arrays).item())


def _run_on_host(step: Host, arena: np.ndarray, arrays: Sequence[np.ndarray]) -> None:
    results = step.run(_array(*each, arena, arrays) for each in step.operands)
    for (access, shape), result in zip(step.results, results, strict=True):
        _array(access, shape, arena, arrays)[...] = result


def prepare(schedule: Schedule) -> Callable[..., object]:
    """A function that runs the steps on the call's arrays, or raises `Failed`."""
    table, launch = _Table(schedule), launcher()
    size, first = table.workspace.arena, table.from_call[0]
    is_short = size <= len(_UNDER_GIL) and not table.releases_gil

    def run(*arrays: np.ndarray) -> None:
        arena = _UNDER_GIL if is_short else _arena.memory
        if len(arena) < size:
            arena = _arena.grow(size)
        if status := launch(first, arena, *arrays):
            raise table.failure(status, arena, arrays)

    def run_with_python(*arrays: np.ndarray) -> None:
        """A host step, or a signal's handler, may run kernels too: those get another arena."""
        arena = _arena.memory if len(_arena.memory) >= size else _arena.grow(size)
        _arena.memory, start = _Arena.memory, 0
        try:
            while status := launch(table.from_call[start], arena, *arrays):
                start = status % 2**32
                if status < 0 or not isinstance(step := table.steps[start - 1], Host):
                    raise table.failure(status, arena, arrays)
                _run_on_host(step, arena, arrays)
        finally:
            _arena.memory = arena

    if table.loops or len(table.from_call) > 1:
        return run_with_python
    can_fail = any(isinstance(x, Check) or getattr(x, "checks", ()) for x in schedule.steps)
    if can_fail or (size and not is_short):
        return run
    direct = partial(launch, first, _UNDER_GIL)  # no Python frame in between
    vars(direct)["keeps"] = table
    return direct
