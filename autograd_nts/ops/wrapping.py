"""For families of functions that one factory makes."""

from __future__ import annotations

from collections.abc import Mapping
from inspect import Signature
from typing import Any

from ..core.errors import located
from .publishing import F


def renamed(function: F, name: str, doc: str | None) -> F:
    """An inner function, under the name and docstring that users are to see."""
    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return function


def bound(signature: Signature, args: Any, kwargs: Mapping[str, Any], subject: str) -> Any:
    """A call's arguments by name and in order, defaults included. `subject` starts an error."""
    try:
        given = signature.bind(*args, **kwargs).arguments
    except TypeError as error:
        raise located(error, subject) from None
    return {name: given.get(name, each.default) for name, each in signature.parameters.items()}
