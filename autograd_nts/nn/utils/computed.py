"""Attributes of a module that are computed from its other members each time they are read."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, Protocol

from ...core.errors import located
from ...core.tensor import Tensor
from ..module import Module, Parameter

Kept = dict[tuple[Module, str], Tensor]
_shared: ContextVar[Kept | None] = ContextVar("shared", default=None)
_in_call: ContextVar[tuple[Module | None, Kept]] = ContextVar("in_call", default=(None, {}))


class Formula(Protocol):
    def __call__(self, module: Any) -> Tensor: ...

    def assign(self, module: Any, value: Tensor) -> None:
        """Change the module's members so that the formula gives this value."""


@contextmanager
def cached() -> Iterator[None]:
    """A block in which each parametrised tensor is computed only once."""
    token = _shared.set({} if (outer := _shared.get()) is None else outer)
    try:
        yield
    finally:
        _shared.reset(token)


class _Computing:
    """Comes before a module's own class while it has such attributes, so others pay nothing."""

    _formulas: dict[str, Formula]

    def __getattr__(self: Any, name: str) -> Tensor:
        if name not in vars(self).get("_formulas", ()):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        running, own = _in_call.get()
        if (kept := _shared.get()) is None:
            kept = own if running is self else {}
        if (self, name) not in kept:
            kept[self, name] = self._formulas[name](self)
        return kept[self, name]

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self).get("_formulas", ()):
            self._formulas[name].assign(self, value)
        else:
            super().__setattr__(name, value)

    def __call__(self: Any, *args: Any, **kwargs: Any) -> Any:
        token = _in_call.set((self, {}))  # a layer may read its weight several times
        try:
            return super().__call__(*args, **kwargs)  # type: ignore[misc]
        finally:
            _in_call.reset(token)

    def __reduce__(self: Any) -> tuple[Any, ...]:
        return _new, (own_class(self),), vars(self)


@cache
def _computing(kind: type) -> Any:
    return type(kind.__name__, (_Computing, kind), {"__module__": kind.__module__})


def _new(kind: type) -> Any:
    return Module.__new__(_computing(kind))


def own_class(module: Module) -> type:
    """The class that the module had before any of its tensors was parametrised."""
    return type(module).__bases__[1] if isinstance(module, _Computing) else type(module)


def formulas(module: Module) -> dict[str, Any]:
    return vars(module).get("_formulas", {})


def member(module: Module, name: str) -> Any:
    """The parameter or buffer that is about to be replaced."""
    if module._kinds.get(name, "module") == "module" or getattr(module, name) is None:
        reason = "computes it already" if name in formulas(module) else "has no such tensor"
        raise located(ValueError(f"cannot replace {name!r}: {type(module).__name__} {reason}"))
    return getattr(module, name)


def compute(module: Module, name: str, formula: Formula) -> None:
    """Put a formula in the place of a member."""
    delattr(module, name)
    module.__class__ = _computing(own_class(module))
    module._formulas = {**formulas(module), name: formula}


def settle(module: Module, name: str, tensor: Tensor) -> None:
    """Put a member in the place of a formula."""
    module._formulas = {x: each for x, each in formulas(module).items() if x != name}
    if not formulas(module):
        module.__class__ = own_class(module)
    hold(module, name, tensor)


def hold(module: Module, name: str, tensor: Any) -> None:
    is_trained = isinstance(tensor, Parameter)
    (module.register_parameter if is_trained else module.register_buffer)(name, tensor)
