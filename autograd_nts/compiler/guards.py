"""The Python variables that a traced function depends on.

They are found from the names in its code: its globals and closure, the functions that those hold,
the attributes of objects that any of this code names, and the contents of containers and arrays.
"""

from __future__ import annotations

import random
import sys
from collections.abc import Callable, Iterable
from functools import partial
from operator import call, is_
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from ..core.errors import located
from ..core.tensor import Tensor

_SCALARS = (int, float, bool, str, bytes, type(None), np.generic)
_MISSING = object()
_PACKAGE = __name__.partition(".")[0]


class Watch(NamedTuple):
    """A variable: `getter()` gave `value`. For a mutable object it tells whether that is as it was."""

    name: str
    getter: Callable[[], Any]
    value: Any

    def holds(self) -> bool:
        now = self.getter()
        if now is self.value:
            return True
        plain = type(now) is type(self.value) and isinstance(now, _SCALARS)
        return plain and repr(now) == repr(self.value)  # unlike ==, this tells 0.0 from −0.0


def _contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return _MISSING


def _same_items(items: Callable[[], Iterable[Any]], before: list[Any], container: Any) -> bool:
    return len(container) == len(before) and all(map(is_, items(), before))


def _same_array(array: np.ndarray, shape: tuple[int, ...], before: bytearray) -> bool:
    return array.shape == shape and before == (
        array.data if array.flags.c_contiguous else array.tobytes()
    )


def _is_library(module: str | None) -> bool:
    """Whether a module is this package, NumPy, SciPy or Python's own, whose variables stay put."""
    return (top := str(module).partition(".")[0]) in (
        _PACKAGE,
        "numpy",
        "scipy",
        "pandas",
        "numba",
    ) or (top in sys.stdlib_module_names)


def _names(code: CodeType) -> set[str]:
    inner = (_names(each) for each in code.co_consts if isinstance(each, CodeType))
    return set(code.co_names).union(*inner)


class _Search:
    def __init__(self, roots: Iterable[tuple[str, Any]]) -> None:
        self.watches: list[Watch] = []
        self.generators: dict[str, Callable[[], Any]] = {}
        self.names = {"__call__", "forward"}
        self.pending = list(roots)
        self.owners: list[tuple[str, Any, set[str]]] = []  # with the attributes already followed
        seen: dict[int, Any] = {}
        while self.pending:
            while self.pending:
                name, value = self.pending.pop()
                if id(value) not in seen and not isinstance(value, (*_SCALARS, Tensor)):
                    seen[id(value)] = value
                    self.visit(name, value)
            for owner in self.owners:
                self.follow_attributes(*owner)

    def watch(self, name: str, getter: Callable[[], Any]) -> None:
        self.watches.append(Watch(name, getter, value := getter()))
        self.pending.append((name, value))

    def visit(self, name: str, value: Any) -> None:
        if isinstance(value, np.ndarray):
            if value.dtype.kind in "biuf":
                same = partial(_same_array, value, value.shape, bytearray(value.tobytes()))
                self.watches.append(Watch(name, same, True))
        elif isinstance(value, (np.random.Generator, np.random.RandomState, random.Random)):
            self.generators[name] = partial(_generator_state, value)
        elif isinstance(value, (list, tuple, dict, set)):
            views = [value.keys, value.values] if isinstance(value, dict) else [value.__iter__]
            if not isinstance(value, tuple):
                self.watches += [
                    Watch(name, partial(_same_items, x, list(x()), value), True) for x in views
                ]
            self.pending += [(name, item) for item in views[-1]() if not isinstance(item, _SCALARS)]
        elif isinstance(value, FunctionType):
            self.visit_function(value)
        elif isinstance(value, partial):
            self.pending += [(name, x) for x in (value.func, *value.args, *value.keywords.values())]
        elif isinstance(value, (MethodType, property, staticmethod, classmethod)):
            self.pending += [
                (name, getattr(value, x, None)) for x in ("__func__", "__self__", "fget")
            ]
        elif isinstance(value, (ModuleType, type)):
            if not _is_library(
                value.__name__ if isinstance(value, ModuleType) else value.__module__
            ):
                self.owners.append((value.__name__, value, set()))
                self.pending += [(name, base) for base in getattr(value, "__bases__", ())]
        else:
            self.visit_object(name, value)

    def visit_function(self, function: FunctionType) -> None:
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        if _is_library(function.__globals__.get("__name__")):  # such as what `grad` returns
            self.pending += [
                (name, _contents(cell)) for name, cell in cells if callable(_contents(cell))
            ]
            return
        self.names |= (names := _names(function.__code__))
        for name in names & function.__globals__.keys():
            self.watch(name, partial(function.__globals__.get, name, _MISSING))
        for name, cell in cells:
            self.watch(name, partial(_contents, cell))
        defaults = (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
        self.pending += [(f"a default of {function.__name__}", each) for each in defaults]

    def visit_object(self, name: str, value: Any) -> None:
        if hasattr(value, "to_numpy") and hasattr(value, "index"):  # pandas
            elements = partial(lambda frame: np.asarray(frame).tobytes(), value)
            self.watches.append(
                Watch(name, partial(lambda before: elements() == before, elements()), True)
            )
            return
        self.owners.append((name, value, set()))
        self.pending.append((name, type(value)))
        if callable(value):  # a model calls its layers without naming them
            for part in getattr(value, "__dict__", {}).values():
                items = (
                    part.values()
                    if isinstance(part, dict)
                    else part
                    if isinstance(part, (list, tuple))
                    else [part]
                )
                self.pending += [(name, item) for item in items if callable(item)]

    def follow_attributes(self, name: str, owner: Any, followed: set[str]) -> None:
        own = getattr(owner, "__dict__", {})
        slots = getattr(type(owner), "__slots__", ())
        for attribute in (self.names - followed) & {*own, *slots}:
            followed.add(attribute)
            getter = partial(own.get, attribute, _MISSING)
            slot = partial(getattr, owner, attribute, _MISSING)
            self.watch(f"{name}.{attribute}", getter if attribute in own else slot)


def _generator_state(generator: Any) -> str:
    if isinstance(generator, np.random.Generator):
        return repr(generator.bit_generator.state)
    if generator is random or isinstance(generator, random.Random):
        return repr(generator.getstate())
    state = generator.get_state(legacy=False)
    return repr([np.asarray(x).tobytes() for x in state.pop("state").values()]) + repr(state)


class Guards:
    """Made before a function is traced, and `settle`d after."""

    def __init__(self, roots: Iterable[tuple[str, Any]]) -> None:
        search = _Search(roots)
        self.watches = search.watches
        shared = {"np.random": np.random, "random": random}
        self._generators = {name: partial(_generator_state, x) for name, x in shared.items()}
        self._generators.update(search.generators)
        self._states = {name: state() for name, state in self._generators.items()}

    def settle(self, declared: dict[Any, Callable[[], Any]]) -> None:
        """Add the guards that layers `declared`. What tracing itself changed is a side effect."""
        for name, state in self._generators.items():
            if state() != self._states[name]:
                message = (
                    f"the function drew from {name}, so every call would reuse those numbers: "
                    "use nts.random, or draw outside and pass the numbers in"
                )
                raise located(RuntimeError(message), "jit")
        self._generators, self._states = {}, {}
        self.watches = [watch for watch in self.watches if watch.holds()]
        self.watches += [Watch(str(key[0]), getter, getter()) for key, getter in declared.items()]
        self._getters = [watch.getter for watch in self.watches]
        self._values = [watch.value for watch in self.watches]

    def changed(self) -> str | None:
        """The name of a variable that is no longer as it was."""
        if all(map(is_, map(call, self._getters), self._values)):
            return None
        return next((watch.name for watch in self.watches if not watch.holds()), None)
