"""What is being differentiated and traced right now."""

from __future__ import annotations

from collections.abc import Callable, Generator
from contextvars import ContextVar
from functools import partial, wraps
from typing import Any, ParamSpec, TypeVar

from .blocks import Block, switching
from .levels import Level
from .trace import Mode

P = ParamSpec("P")
R = TypeVar("R")


_mode: ContextVar[Mode] = ContextVar("mode", default=Mode())  # noqa: B039  (it is immutable)
current = _mode.get


def entering(mode: Mode | None = None, **changes: Any) -> switching:
    """A block that runs in the current mode with some changes."""
    mode = mode or current()
    return switching(_mode, mode._replace(**changes) if changes else mode)


def _pausing() -> Generator[None]:
    with entering(paused=-1, stopped=True):
        yield


class no_grad(Block):
    """A block, or a decorated function, whose operators are not differentiated from outside."""

    def __new__(cls, function: Callable[..., Any] | None = None) -> Any:
        return super().__new__(cls) if function is None else cls()(function)

    def __init__(self) -> None:
        super().__init__(_pausing)

    def __call__(self, function: Callable[P, R]) -> Callable[P, R]:
        @wraps(function)
        def without_gradients(*args: P.args, **kwargs: P.kwargs) -> R:
            with no_grad():
                return function(*args, **kwargs)

        return without_gradients


def _running(level: Level) -> Generator[Level]:
    try:
        level.begin()
        with entering(paused=current().paused & ~level.bit, nested=True):
            yield level
    finally:
        try:
            level.end()
        except BaseException:  # Ctrl-C
            level.end()
            raise


def new_level(forward: Level | None = None) -> Block:
    """A block that is differentiated, even under `no_grad`: in reverse, or by `forward`."""
    return Block(partial(_running, forward or Level()))
