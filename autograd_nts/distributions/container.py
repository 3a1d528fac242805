"""What lets `jit`, `vmap` and `grad` take and return distributions and transforms."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

from ..core.tensor import Tensor


def _is_part(value: Any) -> bool:
    if isinstance(value, (list, tuple)):
        return any(map(_is_part, value))
    return isinstance(value, (Tensor, Container))


@dataclass(init=False, repr=False, eq=False)
class Container:
    """Attributes that hold tensors lie in its one field. All others are settings."""

    _parts: dict[str, Any]

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        vars(instance := super().__new__(cls))["_parts"] = {}
        return instance

    def __setattr__(self, name: str, value: Any) -> None:
        self._parts.pop(name, None)
        vars(self).pop(name, None)
        if _is_part(value):
            self._parts[name] = value
        else:
            super().__setattr__(name, value)

    def __getattr__(self, name: str) -> Any:
        parts = vars(self).get("_parts", {})
        return parts[name] if name in parts else object.__getattribute__(self, name)

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _parts=dict(self._parts))
        return twin
