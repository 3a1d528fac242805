"""Modules that hold other modules, or parameters, in order or by name."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

from .module import Module, Parameter

Named = Mapping[str, Any] | Iterable[tuple[str, Any]]


class _Container(Module):
    _holds = "module"

    def _put(self, name: str, item: Any) -> None:
        if self._holds == "module":
            self.add_module(name, item)
        else:
            self.register_parameter(name, item if isinstance(item, Parameter) else Parameter(item))

    def _items(self) -> dict[str, Any]:
        return dict(self._members(self._holds))

    def __len__(self) -> int:
        return len(self._items())

    def extra_repr(self) -> str:
        return "\n".join(f"({name}): {x.spec}" for name, x in self._members("parameter"))


class _List(_Container):
    def __init__(self, modules: Iterable[Any] | None = None) -> None:
        self.extend(() if modules is None else modules)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items().values())

    def __getitem__(self, index: int | slice) -> Any:
        if not isinstance(index, slice):
            return list(self)[index]
        # A slice is made without registering, which would rename its members after it.
        part, items = Module.__new__(type(self)), list(self._items().items())[index]
        vars(part).update(items, training=self.training)
        part._kinds.update({name: self._holds for name, _ in items})
        return part

    def __setitem__(self, index: int, item: Any) -> None:
        self._put(list(self._items())[index], item)

    def __delitem__(self, index: int | slice) -> None:
        items = list(self)
        del items[index]
        self._renumber(items)

    def _renumber(self, items: list[Any]) -> None:
        for name in self._items():
            delattr(self, name)
        self.extend(items)

    def append(self, item: Any) -> Self:
        return self.extend([item])

    def extend(self, items: Iterable[Any]) -> Self:
        number = len(self)
        for item in list(items):
            while str(number) in self._kinds:
                number += 1
            self._put(str(number), item)
        return self

    __iadd__ = extend

    def __add__(self, others: Iterable[Any]) -> Self:
        return self[:].extend(others)

    def insert(self, index: int, item: Any) -> Self:
        *items, last = self.append(item)
        self._renumber([*items[:index], last, *items[index:]])
        return self

    def pop(self, index: int = -1) -> Any:
        item = self[index]
        del self[index]
        return item


class _Dict(_Container):
    def __init__(self, modules: Named | None = None) -> None:
        self.update(modules or {})

    def __iter__(self) -> Iterator[str]:
        return iter(self._items())

    def __getitem__(self, name: str) -> Any:
        return self._items()[name]

    def __setitem__(self, name: str, item: Any) -> None:
        self._put(name, item)

    def __delitem__(self, name: str) -> None:
        self.pop(name)

    def get(self, name: str, default: Any = None) -> Any:
        return self._items().get(name, default)

    def keys(self) -> Iterable[str]:
        return self._items().keys()

    def values(self) -> Iterable[Any]:
        return self._items().values()

    def items(self) -> Iterable[tuple[str, Any]]:
        return self._items().items()

    def update(self, items: Named) -> None:
        for name, item in dict(items).items():
            self._put(name, item)

    def pop(self, name: str) -> Any:
        item = self[name]
        delattr(self, name)
        return item


class Sequential(_List):
    """Calls its modules in turn. They are given one by one, or in a dict that names them."""

    def __init__(self, *modules: Any) -> None:
        named = len(modules) == 1 and isinstance(modules[0], Mapping)
        for name, module in modules[0].items() if named else enumerate(modules):
            self._put(str(name), module)

    def forward(self, x: Any) -> Any:
        for module in self:
            x = module(x)
        return x


class ModuleList(_List):
    """A list of modules. Unlike a plain list, it makes their parameters part of the model."""


class ModuleDict(_Dict):
    """A dict of modules whose parameters the model sees."""


class ParameterList(_List):
    """A list of parameters that the model sees."""

    _holds = "parameter"

    def __init__(self, values: Iterable[Any] | None = None) -> None:
        super().__init__(values)


class ParameterDict(_Dict):
    """A dict of parameters that the model sees."""

    _holds = "parameter"

    def __init__(self, parameters: Named | None = None) -> None:
        super().__init__(parameters)
