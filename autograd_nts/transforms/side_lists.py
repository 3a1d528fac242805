"""The lists that a function may fill beside giving its result."""

from __future__ import annotations

import gc
from collections.abc import Iterable
from types import FunctionType, MethodType, ModuleType
from typing import Any

_LIBRARIES = (__name__.partition(".")[0], "numpy", "scipy")
FARTHEST = 3  # steps from a function, as in its closure, an object there, and that one's attribute


def _held_by(value: Any) -> Iterable[Any]:
    if isinstance(value, MethodType):
        return value.__self__, value.__func__
    is_function = isinstance(value, FunctionType)
    if str((value if is_function else type(value)).__module__).partition(".")[0] in _LIBRARIES:
        return ()
    if is_function:
        cells = gc.get_referents(*value.__closure__ or ())
        return *cells, *map(value.__globals__.get, value.__code__.co_names)
    has_dict = type(value).__dictoffset__ and not isinstance(value, (type, ModuleType))
    return [*vars(value).values()] if has_dict else ()


def lists_near(roots: Iterable[Any]) -> list[tuple[list[Any], int]]:
    """Each list that these hold or name, with its length."""
    found = nearest = {id(x): x for x in roots}
    for _ in range(FARTHEST):
        nearest = {id(x): x for y in nearest.values() for x in _held_by(y) if id(x) not in found}
        found = found | nearest
    return [(x, len(x)) for x in found.values() if isinstance(x, list)]
