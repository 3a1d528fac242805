"""What `jit` gives for a layer, or for another object that has a `state_dict`."""

from __future__ import annotations

import inspect
from functools import update_wrapper
from typing import Any


class CompiledObject:
    """Calls go to the `compiled` function. All else is the object's."""

    __slots__ = ("__weakref__", "_compiled")

    def __init__(self, compiled: Any) -> None:
        object.__setattr__(self, "_compiled", compiled)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._compiled(*args, **kwargs)

    def graph(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._compiled.graph(*args, **kwargs)

    def __reduce_ex__(self, _: object) -> Any:
        return CompiledObject, (self._compiled,)

    def __getattr__(self, name: str) -> Any:
        inner = self._compiled._f
        found = inner if name == "__wrapped__" else getattr(inner, name)
        if not (inspect.ismethod(found) and found.__self__ is inner):
            return found

        def method(*args: Any, **kwargs: Any) -> Any:  # `model = model.eval()` stays compiled
            return self if (result := found(*args, **kwargs)) is inner else result

        return update_wrapper(method, found)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._compiled._f, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self._compiled._f, name)

    def __bool__(self) -> bool:
        return bool(self._compiled._f)

    def __len__(self) -> int:
        return len(self._compiled._f)

    def __getitem__(self, key: Any) -> Any:
        return self._compiled._f[key]

    def __repr__(self) -> str:
        return f"jit({self._compiled._f!r})"

    # With these it can be a layer of another model.
    __class__ = property(lambda self: type(self._compiled._f))
    __dict__ = property(lambda self: vars(self._compiled._f))
