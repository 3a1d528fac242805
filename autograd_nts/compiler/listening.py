"""Python's profile hook, for a block: it hears each call and return in this thread."""

from __future__ import annotations

import gc
import inspect
import signal
import sys
import threading
from collections.abc import Callable, Generator
from functools import partial
from traceback import walk_stack
from types import FrameType
from typing import Any

from ..core.blocks import Block
from ..core.hearing import ears

_RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


class Listener:
    """A subclass defines `hear`."""

    def __init__(self) -> None:
        self.was_displaced = False  # by another hook, so that it may have missed something
        self._silence: tuple[FrameType | None, tuple[str, ...]] | None = None
        self._earlier_silences: list[Any] = []
        self._interrupt: Callable[[FrameType], Any] | None = None

    def hear(self, frame: FrameType, event: str, arg: Any) -> None:
        raise NotImplementedError

    def ignore_until(self, frame: FrameType, *events: str) -> None:
        self._silence = frame, events

    def listening(self) -> Block:
        return Block(self._listen)

    def _hook(self, frame: FrameType, event: str, arg: Any) -> None:
        if self._interrupt and event == "call" and not frame.f_code.co_flags & _RESUMABLE:
            self._pass_on_interrupt(frame)
        if not self._silence:
            self.hear(frame, event, arg)
        elif frame is self._silence[0] and event in self._silence[1]:
            self._silence = None

    def _on_interrupt(self, handler: Any, number: int, frame: FrameType | None) -> None:
        """An exception from the hook skips the call that it heard, which may release a lock.

        One from the collector's callback is dropped. So Ctrl-C in those waits until a function
        begins, where it could have struck anyway.
        """
        if frame and any(each.f_code in _DELICATE for each, _ in walk_stack(frame)):
            self._interrupt = partial(handler, number)
        else:
            handler(number, frame)

    def _pass_on_interrupt(self, frame: FrameType) -> None:
        interrupt, self._interrupt = self._interrupt, None
        if interrupt:
            interrupt(frame)

    def _on_collection(self, thread: int, wanted: str, phase: str, _: object) -> None:
        """The garbage collector runs anyone's callbacks and finalisers."""
        if threading.get_ident() == thread and phase == wanted == "start":
            self._earlier_silences.append(self._silence)
            self._silence = None, ()
        elif phase == wanted == "stop" and self._earlier_silences:
            self._silence = self._earlier_silences.pop()

    def _listen(self) -> Generator[None]:
        earlier, handler, were_open = sys.getprofile(), signal.getsignal(signal.SIGINT), ears.open
        has_signals = callable(handler) and threading.current_thread() is threading.main_thread()
        own, on_interrupt = self._hook, partial(self._on_interrupt, handler)
        first, last = (partial(self._on_collection, threading.get_ident(), x) for x in _PHASES)
        try:
            if has_signals:  # first and last, so that Ctrl-C waits for the rest
                signal.signal(signal.SIGINT, on_interrupt)
            gc.callbacks[:] = first, *gc.callbacks, last
            ears.open = sys.gettrace() is None  # a pause would blind a debugger too
            sys.setprofile(own)
            yield
        finally:
            ears.open = were_open
            try:
                self.was_displaced = sys.getprofile() is not own
            finally:
                sys.setprofile(earlier if callable(earlier) else None)
            if enable := getattr(earlier, "enable", None):  # cProfile, which is no function
                enable()
            gc.callbacks[:] = [x for x in gc.callbacks if x is not first and x is not last]
            self._silence = None
            if signal.getsignal(signal.SIGINT) is on_interrupt:
                signal.signal(signal.SIGINT, handler)
            self._pass_on_interrupt(sys._getframe())


_PHASES = ("start", "stop")
_DELICATE = {x.__code__ for x in (Listener._hook, Listener._on_collection, Listener._listen)}
