"""What is being differentiated and traced right now."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from .levels import Level
from .trace import Mode

P = ParamSpec("P")
R = TypeVar("R")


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
