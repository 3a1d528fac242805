"""What is being differentiated and traced right now.

Each differentiation in progress is a level, and has one bit. Bit 0 is `requires_grad`; a transform
takes a bit above all those in use. A value's `mask` has the bits of the levels that it depends on,
which is what keeps nested derivatives apart.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import TYPE_CHECKING, Any, NamedTuple, ParamSpec, TypeVar

if TYPE_CHECKING:
    from .trace import Trace

P = ParamSpec("P")
R = TypeVar("R")
REQUIRES_GRAD = 1


class Mode(NamedTuple):
    trace: Trace | None = None
    paused: int = 0  # the levels that take no notice of operators
    nested: bool = False  # whether a transform encloses this code
    stopped: bool = False  # whether `no_grad` began inside the trace


_mode: ContextVar[Mode] = ContextVar("mode", default=Mode())  # noqa: B039  (it is immutable)
current = _mode.get


class entering:
    """A block that runs in the current mode with some changes."""

    def __init__(self, mode: Mode | None = None, **changes: Any) -> None:
        self.mode = (mode or current())._replace(**changes) if changes else mode or current()

    def __enter__(self) -> None:
        self.token = _mode.set(self.mode)

    def __exit__(self, *_: object) -> None:
        _mode.reset(self.token)


class no_grad:
    """A block, or a decorated function, whose operators are not differentiated from outside."""

    def __new__(cls, function: Callable[..., Any] | None = None) -> Any:
        return super().__new__(cls) if function is None else cls()(function)

    def __init__(self) -> None:
        self._blocks: list[entering] = []

    def __enter__(self) -> None:
        self._blocks.append(entering(paused=-1, stopped=True))
        self._blocks[-1].__enter__()

    def __exit__(self, *_: object) -> None:
        self._blocks.pop().__exit__()

    def __call__(self, function: Callable[P, R]) -> Callable[P, R]:
        @wraps(function)
        def without_gradients(*args: P.args, **kwargs: P.kwargs) -> R:
            with no_grad():
                return function(*args, **kwargs)

        return without_gradients


class Level:
    """One running transform. The class knows all of them, in every thread.

    So work that a differentiated function hands to another thread is still differentiated.
    """

    live = REQUIRES_GRAD
    reverse = REQUIRES_GRAD
    forward: tuple[Any, ...] = ()  # each has a method `carry`, which hears of every operator
    lock = threading.Lock()
    bit: int


os.register_at_fork(after_in_child=lambda: setattr(Level, "lock", threading.Lock()))


@contextmanager
def new_level(forward: Level | None = None) -> Iterator[Level]:
    """A block that is differentiated, even under `no_grad`: in reverse, or by `forward`."""
    level = forward or Level()
    with Level.lock:
        level.bit = 1 << Level.live.bit_length()
        Level.live |= level.bit
        if forward:
            Level.forward += (level,)
        else:
            Level.reverse |= level.bit
    try:
        with entering(paused=current().paused & ~level.bit, nested=True):
            yield level
    finally:
        with Level.lock:
            Level.live &= ~level.bit
            Level.reverse &= ~level.bit
            Level.forward = tuple(each for each in Level.forward if each is not level)
