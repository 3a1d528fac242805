"""Errors that name the operator, the shapes and the user's line."""

from __future__ import annotations

import linecache
import os
import sys
from contextvars import ContextVar
from types import FrameType
from typing import TypeVar

import numpy as np

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_AT = "\n  at "
E = TypeVar("E", bound=BaseException)

# A file's name, a line's number, and the path of the layer that was running.
Source = tuple[str, int, tuple[str, ...]]
_scope: ContextVar[tuple[str, ...]] = ContextVar("scope", default=())


class scope:
    """A block that runs inside the layer `name`."""

    __slots__ = ("name", "token")

    def __init__(self, name: str) -> None:
        self.name = name

    def __enter__(self) -> None:
        self.token = _scope.set((*_scope.get(), self.name))

    def __exit__(self, *_: object) -> None:
        _scope.reset(self.token)


class AxisError(np.exceptions.AxisError):
    """NumPy's error for a bad axis, with a message that `located` can extend."""

    def __str__(self) -> str:
        return str(self.args[0])


def user_line(depth: int = 1) -> Source:
    """The innermost line outside this package that is running, `depth` calls up or more."""
    frame: FrameType = sys._getframe(depth)
    while frame.f_code.co_filename.startswith(_PACKAGE) and frame.f_back:
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno, _scope.get()


def located(error: E, subject: str = "", source: Source | None = None) -> E:
    """`error`, with `subject` before its message and the user's line after it, once."""
    if _AT not in (message := str(error)) and not isinstance(error, (OSError, SyntaxError)):
        file, number = (source or user_line())[:2]
        text = linecache.getline(file, number).strip()
        place = f"{os.path.basename(file)}:{number}" + (f": {text}" if text else "")
        error.args = (f"{subject}{': ' if subject else ''}{message}{_AT}{place}",)
    return error
