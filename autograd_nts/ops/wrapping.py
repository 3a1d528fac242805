"""For families of functions that one factory makes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from inspect import Signature
from typing import Any

from ..core.errors import located
from .publishing import F


def renamed(function: F, name: str, doc: str | None) -> F:
    """An inner function, under the name and docstring that users are to see."""
    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return function


def binder(signature: Signature, subject: str) -> Callable[..., dict[str, Any]]:
    """Turns `(args, kwargs)` into all arguments by name and in order. `subject` starts an error."""
    defaults = {name: each.default for name, each in signature.parameters.items()}

    @cache  # `Signature.bind` takes longer than a small operator does
    def check(count: int, *keywords: str) -> None:
        try:
            signature.bind(*range(count), **dict.fromkeys(keywords))
        except TypeError as error:
            raise located(error, subject) from None

    def bind(args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
        check(len(args), *kwargs)
        return defaults | dict(zip(defaults, args)) | kwargs  # noqa: B905  (keywords are slow)

    return bind
