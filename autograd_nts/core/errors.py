"""Errors that name the operator, the shapes and the user's line."""

from __future__ import annotations

import linecache
import os
import site
import sys
import sysconfig
from contextvars import ContextVar
from functools import cache
from types import CodeType, FrameType
from typing import TypeVar

import numpy as np

from .blocks import switching

# The user's line is in neither this package nor NumPy, which calls it from `np.r_` and the like.
_LIBRARIES = (os.path.dirname(os.path.dirname(__file__)) + os.sep, np.__path__[0] + os.sep)
_AT = "\n  at "
E = TypeVar("E", bound=BaseException)

# A file's name, a line's number, and the path of the layer that was running.
Source = tuple[str, int, tuple[str, ...]]
# The same with a code object and an offset into it, which are quicker to take.
Site = tuple[CodeType, int, tuple[str, ...]]
_scope: ContextVar[tuple[str, ...]] = ContextVar("scope", default=())


def scope(name: str) -> switching:
    """A block that runs inside the layer `name`."""
    return switching(_scope, (*_scope.get(), name))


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


@cache
def _installed() -> tuple[str, ...]:
    """The folders of Python's own modules and of installed packages."""
    own = (sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
    folders = (*own, *site.getsitepackages(), site.getusersitepackages())
    return (*_LIBRARIES, "<frozen ", *(os.path.join(folder, "") for folder in folders))


def user_call() -> tuple[Source, str]:
    """The user's line, and the function of another library that it has called, if any.

    In a program that is installed itself, the line is that of `user_line`.
    """
    frame: FrameType | None = sys._getframe(1)
    called = ""
    while frame and frame.f_code.co_filename.startswith(_installed()):
        ours = frame.f_code.co_filename.startswith(_LIBRARIES[0])
        called = "" if ours else f"{frame.f_globals.get('__name__')}.{frame.f_code.co_name}"
        frame = frame.f_back
    if frame is None or os.path.dirname(frame.f_code.co_filename) == sysconfig.get_path("scripts"):
        return user_line(), ""
    return (frame.f_code.co_filename, frame.f_lineno, _scope.get()), called


def text_of(source: Source) -> str:
    """A line as errors show it."""
    file, number = source[:2]
    text = linecache.getline(file, number).strip()
    return f"{os.path.basename(file)}:{number}" + (f": {text}" if text else "")


def located(error: E, subject: str = "", source: Source | None = None) -> E:
    """`error`, with `subject` before its message and the user's line after it, once."""
    if _AT not in (message := str(error)) and not isinstance(error, (OSError, SyntaxError)):
        if not source or (source[0].startswith(_installed()) and source == user_line()):
            source = user_call()[0]
        error.args = (f"{subject}{': ' if subject else ''}{message}{_AT}{text_of(source)}",)
    return error
