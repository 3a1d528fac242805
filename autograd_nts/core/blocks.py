"""`with` blocks that Ctrl-C cannot leave half done.

Python may raise `KeyboardInterrupt` as any function written in Python begins, and so before the
first line of an `__exit__` method. These blocks are left through C functions alone.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Generator
from contextvars import ContextVar
from functools import partial
from types import GeneratorType
from typing import Any

# It ignores further arguments, looks up an item, and gives "", which swallows no exception.
_LOOK_UP = "{0[item]!s:.0}".format


def _exit_by(undoing: defaultdict[str, None]) -> Callable[..., Any]:
    """An `__exit__` that calls the function with which a dict makes its missing items."""
    return partial(_LOOK_UP, undoing)


class switching:
    """A block, for one use, in which a context variable has another value."""

    __slots__ = ("__exit__", "undoing", "value", "variable")
    undoing: defaultdict[str, None]

    def __init__(self, variable: ContextVar[Any], value: Any) -> None:
        self.variable, self.value, self.undoing = variable, value, defaultdict(None)
        self.__exit__ = _exit_by(self.undoing)

    def __enter__(self) -> None:
        variable, before = self.variable, self.variable.get()
        try:
            self.undoing.default_factory = partial(variable.reset, variable.set(self.value))
        except BaseException:
            variable.set(before)
            raise


class _Method(property):
    """A property that `ExitStack` can also call through the class."""

    def __call__(self, block: Any, *args: Any) -> Any:
        return self.__get__(block)(*args)


class Block:
    """A block that lasts while `steps()` waits at its `yield`, and ends by closing that generator.

    It may be entered again.
    """

    def __init__(self, steps: Callable[[], Generator[Any]]) -> None:
        self._steps, self._open = steps, list[Any]()

    def __enter__(self) -> Any:
        steps = self._steps()
        try:
            self._open += [steps]
            return next(steps)
        except BaseException:
            self._open.pop().close()
            raise

    def _exit(self) -> Callable[..., Any]:
        return _exit_by(defaultdict(map(GeneratorType.close, iter(self._open.pop, None)).__next__))

    __exit__: Any = _Method(_exit)
