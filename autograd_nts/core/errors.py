"""Errors that name the operator, the shapes and the user's line."""

from __future__ import annotations

import linecache
import os
import sys
from contextvars import ContextVar
from types import CodeType, FrameType
from typing import TypeVar

import numpy as np

# The user's line is in neither this package nor NumPy, which calls it from `np.r_` and the like.
_LIBRARIES = (os.path.dirname(os.path.dirname(__file__)) + os.sep, np.__path__[0] + os.sep)
_AT = "\n  at "
E = TypeVar("E", bound=BaseException)

# A file's name, a line's number, and the path of the layer that was running.
Source = tuple[str, int, tuple[str, ...]]
# The same with a code object and an offset into it, which are quicker to take.
Site = tuple[CodeType, int, tuple[str, ...]]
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


def _user_frame(depth: int) -> FrameType:
    frame = sys._getframe(depth)
    while frame.f_code.co_filename.startswith(_LIBRARIES) and (caller := frame.f_back):
        frame = caller
    return frame


def user_site() -> Site:
    """Where `user_line` would point."""
    frame = _user_frame(3)
    return frame.f_code, frame.f_lasti, _scope.get()


def line_of(site: Site) -> Source:
    code, offset, path = site
    lines = (line for start, stop, line in code.co_lines() if start <= offset < stop)
    return code.co_filename, next(lines, None) or code.co_firstlineno, path


def user_line() -> Source:
    """The innermost line outside this package and NumPy that is running."""
    frame = _user_frame(2)
    return frame.f_code.co_filename, frame.f_lineno, _scope.get()


def located(error: E, subject: str = "", source: Source | None = None) -> E:
    """`error`, with `subject` before its message and the user's line after it, once."""
    if _AT not in (message := str(error)) and not isinstance(error, (OSError, SyntaxError)):
        file, number = (source or user_line())[:2]
        text = linecache.getline(file, number).strip()
        place = f"{os.path.basename(file)}:{number}" + (f": {text}" if text else "")
        error.args = (f"{subject}{': ' if subject else ''}{message}{_AT}{place}",)
    return error
