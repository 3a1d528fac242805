"""How SciPy's functions report a fault in their arguments."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from ..core.errors import located
from ..ops.publishing import F, explained


def named_in_errors(function: F) -> F:
    """Adds the function's name and the user's line to its errors."""
    return explained(function, function.__qualname__.removesuffix(".__init__"))


def refuse(**options: Any) -> None:
    """Raise for the first of these options that is neither `None` nor `False`."""
    for name, value in options.items():
        if value is not None and value is not False:
            raise located(NotImplementedError(f"the option {name} is not supported on tensors"))


def one_of(name: str, value: Any, supported: Collection[Any]) -> Any:
    """The option's value, if it is supported."""
    if not any(value == each for each in supported):
        listed = ", ".join(map(repr, supported))
        raise located(NotImplementedError(f"{name}={value!r} is not supported: use {listed}"))
    return value


def known_options(options: Mapping[str, Any] | None, supported: Collection[str]) -> dict[str, Any]:
    """A solver's dictionary of options, if it has only supported ones."""
    options = dict(options or {})
    refuse(**dict.fromkeys(options.keys() - supported, True))
    return options
