"""Lets a debugger or a profiler stand between callers and compiled code.

While one is in use, every plan's `execute` is swapped. Otherwise no call does anything extra.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, Protocol

from ..ir.steps import Failed
from ..ir.weak import WeakTable
from .value import Value


class Runnable(Protocol):
    """A plan. Callers call `execute`, which is `native` unless an instrument is in use."""

    native: Callable[..., object]
    execute: Callable[..., object]
    after: Callable[[Failed], Any] | None


class Instrument:
    """Those of lower `rank` come first, and pass each call on to the `rest`."""

    rank = 0

    def execute(self, plan: Any, arrays: Sequence[Any], rest: Sequence[Instrument]) -> None:
        raise NotImplementedError

    def receive(self, values: Sequence[Value | None]) -> None:
        """See values that are about to be handed to the user."""


_active: ContextVar[tuple[Instrument, ...]] = ContextVar("instruments", default=())
_plans: WeakTable[Runnable] = WeakTable()
_lock = threading.RLock()
_blocks = 0  # that use an instrument, in all threads


def proceed(plan: Runnable, arrays: Sequence[Any], instruments: Sequence[Instrument]) -> None:
    if instruments:
        instruments[0].execute(plan, arrays, instruments[1:])
    else:
        plan.native(*arrays)


def _intercepted(plan: Runnable, *arrays: Any) -> None:
    instruments, token = _active.get(), _active.set(())  # what they run themselves goes unseen
    try:
        proceed(plan, arrays, instruments)
        return
    except Failed as failure:
        if plan.after is None:
            raise
        other = plan.after(failure)
    finally:
        _active.reset(token)
    other.execute(*arrays)


def connect(plan: Runnable) -> None:
    """Set a plan's `execute`, now and whenever instruments come and go."""
    with _lock:
        _plans.keep(id(plan), plan)
        plan.execute = partial(_intercepted, plan) if _blocks else plan.native


def _count(change: int) -> None:
    global _blocks
    with _lock:
        _blocks += change
        if _blocks == max(change, 0):  # the first has begun, or the last has ended
            for plan in _plans.alive():
                connect(plan)


@contextmanager
def using(instrument: Instrument) -> Iterator[None]:
    """A block whose kernels, in this thread, run through the instrument."""
    token = _active.set(tuple(sorted((instrument, *_active.get()), key=lambda each: each.rank)))
    _count(1)
    try:
        yield
    finally:
        _count(-1)
        _active.reset(token)


@contextmanager
def unobserved() -> Iterator[None]:
    """A block of the engine's own bookkeeping, which no instrument sees."""
    token = _active.set(())
    try:
        yield
    finally:
        _active.reset(token)


def deliver(values: Iterable[Value | None]) -> None:
    """Show the instruments a transform's results and derivatives, before the user gets them."""
    if _blocks and (instruments := _active.get()):
        listed = list(values)
        for instrument in instruments:
            instrument.receive(listed)
