"""The native function that walks a table of kernel calls, and the threads that help it.

Share `n` of a call's tasks is offered to worker `n`, so that the same rows stay in the same core's
cache. The caller runs share 0, and then any that its worker has not taken up. So a worker that is
asleep delays nothing, and results do not depend on who ran what. There are never more workers than
cores, however many tasks there are.
"""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Callable
from functools import cache

import numpy as np

from ...runtime.cores import usable_cores
from ...runtime.system import at_fork
from ...runtime.threads import MOST
from .code import BOOL, I32, I64, POINTER, Function, Value, Variable
from .loader import load, python_api
from .machine import host

# Each worker has 128 bytes of its own: these int64 fields. In the caller's place, 0, the state says
# whether some Python thread is using the workers, and the count how many of them may be used.
STATE, CALL, FIRST, COUNT, BASES, ASLEEP, LOCK, STATUS = range(8)
FIELDS = 16
IDLE, OFFERED, TAKEN = range(3)
# A kernel's statuses beside 0. Those from 1 up are the number of the check that failed.
JUMPS, INTERRUPTED = -1, 2**30
FUEL = 2**25  # roughly, the instructions between two looks at Ctrl-C
CALL_FIELDS = 6
SPINS, YIELD_EVERY = 2**14, 2**8  # a worker sleeps after some hundred microseconds without work


def _exchange(place: Value, expected: int, new: int) -> Value:
    """Atomically replace `expected` by `new`, and tell whether it was there."""
    text = f"cmpxchg {place}, i64 {expected}, i64 {new} seq_cst seq_cst"
    pair = place.function.emit(I64, text)
    return place.function.emit(BOOL, f"extractvalue {{i64, i1}} {pair.name}, 1")


def _peek(place: Value) -> Value:
    return place.function.emit(I64, f"load atomic i64, {place} seq_cst, align 8")


def _publish(place: Value, value: int, order: str = "seq_cst") -> None:
    place.function.line(f"store atomic i64 {value}, {place} {order}, align 8")


def _relax(spins: Variable) -> None:
    function = spins.place.function
    spins.set(spins.get() + 1)
    if host().triple.startswith("x86"):
        function.call(None, "llvm.x86.sse2.pause")
    elif host().triple.startswith(("aarch64", "arm64")):  # its `yield` takes no time
        function.call(None, "llvm.aarch64.isb", function.literal(I32, 15))
    with function.when((spins.get() & (YIELD_EVERY - 1)) == 0):
        function.call(I32, "sched_yield")  # the thread that we wait for may need this core


def _run(call: Value, first: Value | int, count: Value, bases: Value) -> Value:
    """Runs tasks until one fails, and gives its status."""
    function, status = call.function, Variable(call.function.integer(0))
    with function.loop(first, count + first) as task, function.when(status.get() == 0):
        parameters = (call[2] + task * call[3]).view(POINTER)
        status.set(function.call(I64, call[0].view(POINTER), parameters, bases))
    return status.get()


def _run_offered(worker: Value) -> None:
    with worker.function.when(_exchange(worker, OFFERED, TAKEN)):
        call, bases = worker[CALL].view(POINTER), worker[BASES].view(POINTER)
        worker[STATUS] = _run(call, worker[FIRST], worker[COUNT], bases)
        _publish(worker, IDLE, "release")


def _worker_source() -> str:
    function = Function(POINTER)
    (worker,) = function.args
    asleep = worker.at(ASLEEP, I64)
    with function.repeat(lambda: function.literal(BOOL, 1)):
        spins = Variable(function.integer(0))
        with function.repeat(lambda: (_peek(worker) != OFFERED) & (spins.get() < SPINS)):
            _relax(spins)
        with function.when(spins.get() == SPINS):
            _publish(asleep, 1)
            wait = function.literal(I32, 1)
            function.call(I32, "PyThread_acquire_lock", worker[LOCK].view(POINTER), wait)
        _run_offered(worker)
    return function.source()


def _poll_source() -> str:
    """`poll(record)` tells whether to stop. A worker, which has no Python, reads `record[1]`."""
    function = Function(POINTER)
    state = function.call(POINTER, "PyGILState_GetThisThreadState")
    with function.when(state.view(I64) == 0):
        function.leave(_peek(function.args[0].at(1, I64)))
    held, stops = function.call(I32, "PyGILState_Ensure"), Variable(function.integer(1))
    with function.when(function.call(POINTER, "PyErr_Occurred").view(I64) == 0):
        stops.set(function.call(I32, "PyErr_CheckSignals").to(I64))
    function.call(None, "PyGILState_Release", held)
    function.leave(stops.get())
    return function.source()


@cache
def poll_record() -> int:
    """The address of that record, which begins with the function's own."""
    record = _for_ever(2)
    record[0] = load(_poll_source())
    return record.ctypes.data


def is_interrupted(record: Value) -> Value:
    return record.function.call(I64, record[0].view(POINTER), record) != 0


def _start(share: Value | int, tasks: Value, shares: Value) -> Value:
    return (tasks * share + shares - 1) // shares


def _share(workers: Value, call: Value, bases: Value, status: Variable, record: Value) -> None:
    function, tasks = call.function, call[1]
    shares = tasks.min(workers[COUNT])
    with function.loop(1, shares) as n:
        worker, first = workers.at(n * FIELDS, I64), _start(n, tasks, shares)
        worker[CALL], worker[BASES] = call.view(I64), bases.view(I64)
        worker[FIRST], worker[COUNT] = first, _start(n + 1, tasks, shares) - first
        _publish(worker, OFFERED, "release")
        asleep = worker.at(ASLEEP, I64)
        with function.when(_peek(asleep) == 1), function.when(_exchange(asleep, 1, 0)):
            function.call(None, "PyThread_release_lock", worker[LOCK].view(POINTER))
    status.set(_run(call, 0, _start(1, tasks, shares), bases))
    with function.loop(1, shares) as n:
        worker = workers.at(n * FIELDS, I64)
        with function.when(_peek(worker) == OFFERED):
            _run_offered(worker)
    polls = record.view(I64) != 0
    with function.loop(1, shares) as n:
        worker, spins = workers.at(n * FIELDS, I64), Variable(function.integer(0))
        with function.repeat(lambda: _peek(worker) != IDLE):
            _relax(spins)
            with (
                function.when(polls & (spins.get() % SPINS == 0)),
                function.when(is_interrupted(record)),
            ):
                _publish(record.at(1, I64), 1)
        status.set(status.get().max(worker[STATUS]))
    with function.when(polls):
        _publish(record.at(1, I64), 0)


def _launch_source() -> str:
    """`launch(table, arena, *arrays)`, as a built-in function of CPython.

    The table holds the number of calls, whether to release the GIL, the workers' address or 0, the
    number of arguments, the call to begin with, the `poll_record` or 0, and the calls' address.
    A call has its kernel, its number of tasks, its parameters, their size per task, and for a jump
    the call to go to and the work since it last jumped. The result is 0; or else, times 2³², a
    kernel's status, plus the number of the call after that one.
    """
    function = Function(POINTER, POINTER, I64)
    _, objects, count = function.args
    bases = function.emit(POINTER, f"alloca i64, {count}")
    with function.loop(0, count) as i:  # an array's first field is the address of its data
        bases[i] = objects[i].view(POINTER).at(object.__basicsize__).load(I64)
    table = bases[0].view(POINTER)
    bases[0] = 0
    with function.when(table[3] != count):
        function.leave(
            function.call(POINTER, "PyLong_FromLongLong", function.integer(-1)).view(I64)
        )
    thread, failed = Variable(table), Variable(function.integer(0))
    workers, helped = table[2].view(POINTER), Variable(function.literal(BOOL, 0))
    with function.when(table[1] != 0):
        thread.set(function.call(POINTER, "PyEval_SaveThread"))
    with function.when(table[2] != 0):
        helped.set(_exchange(workers, IDLE, TAKEN))
    number, fuel, record = (
        Variable(table[4]),
        Variable(function.integer(FUEL)),
        table[5].view(POINTER),
    )
    with function.repeat(lambda: (number.get() < table[0]) & (failed.get() == 0)):
        call = table[6].view(POINTER).at(number.get() * CALL_FIELDS, I64)
        number.set(number.get() + 1)
        shared = helped.get() & (call[1] > 1)
        with function.when(shared):
            _share(workers, call, bases, failed, record)
        with function.when(~shared):
            failed.set(_run(call, 0, call[1], bases))
        with function.when(failed.get() == JUMPS):
            failed.set(function.integer(0))
            number.set(call[4])
            fuel.set(fuel.get() - call[5])
            with function.when(fuel.get() < 0):
                fuel.set(function.integer(FUEL))
                failed.set(is_interrupted(record).to(I64) * INTERRUPTED)
    failed.set((failed.get() != 0).select(failed.get() << 32 | number.get(), 0))
    with function.when(helped.get()):
        _publish(workers, IDLE, "release")
    with function.when(table[1] != 0):
        function.call(None, "PyEval_RestoreThread", thread.get())
    # A few of SciPy's functions raise, as under `special.errstate`.
    with function.when(function.call(POINTER, "PyErr_Occurred").view(I64) != 0):
        function.leave(0)
    function.leave(function.call(POINTER, "PyLong_FromLongLong", failed.get()).view(I64))
    return function.source()


def _for_ever(words: int) -> np.ndarray:
    """Zeros that are never freed: threads and built-in functions outlive the modules."""
    address = python_api("PyMem_RawCalloc", ctypes.c_void_p, words + FIELDS, 8)
    return np.ctypeslib.as_array((ctypes.c_int64 * words).from_address(address + -address % 128))


@cache
def launcher() -> Callable[..., int]:
    """The driver. As a built-in function it costs a tenth of a call through ctypes."""
    fast_call = 0x80
    method = _for_ever(5)
    method[4] = int.from_bytes(b"launch\0\0", "little")
    method[:3] = method[4:].ctypes.data, load(_launch_source()), fast_call
    return python_api("PyCFunction_NewEx", ctypes.py_object, method.ctypes.data, 0, 0)


class _Workers:
    def __init__(self) -> None:
        self.fields = _for_ever(MOST * FIELDS).reshape(MOST, FIELDS)
        self.count, self.lock = 1, threading.Lock()
        at_fork(after_in_child=self._restart)

    def start(self, tasks: int) -> int:
        """See that there are threads for so many tasks, and give the workers' address."""
        cores = usable_cores()
        count = min(tasks, cores)
        with self.lock:
            for worker in self.fields[self.count : count]:
                self.entry = load(_worker_source())
                self._start(worker)
            self.count = max(self.count, count)  # with the caller
            self.fields[0, COUNT] = min(self.count, cores)
        return self.fields.ctypes.data

    def _start(self, worker: np.ndarray) -> None:
        lock = worker[LOCK] = python_api("PyThread_allocate_lock", ctypes.c_void_p)
        python_api("PyThread_acquire_lock", ctypes.c_int, lock, 1)
        python_api("PyThread_start_new_thread", ctypes.c_ulong, self.entry, worker.ctypes.data)

    def _restart(self) -> None:
        self.fields[0, STATE], self.fields[1:], self.lock = IDLE, 0, threading.Lock()
        for worker in self.fields[1 : self.count]:
            self._start(worker)


workers = _Workers()
