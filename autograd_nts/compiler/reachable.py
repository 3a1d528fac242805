"""Finds the Python variables that a function may read.

They follow from the names in its code: its globals and closure, the functions that those hold, the
attributes that any of this code names, and the contents of containers and arrays.
"""

from __future__ import annotations

import array
import inspect
import os
import random
import re
import site
import sys
import sysconfig
import weakref
from collections import ChainMap, UserDict, UserList
from collections.abc import Callable, Iterable
from contextlib import suppress
from contextvars import ContextVar
from functools import cache, partial
from importlib.util import resolve_name
from types import CellType, FunctionType, MemberDescriptorType, ModuleType
from typing import Any

import numpy as np

from ..core.operator import Operator
from ..core.tensor import Tensor
from . import watches
from .bytecode import Reads, reads_of
from .watches import CONTAINERS, MISSING, SCALARS, Watch, members

_PACKAGE = __name__.partition(".")[0]
_WRAPPERS = (UserDict, UserList, ChainMap)
_WRAPPED = ("data", "maps", "indices", "indptr", "coords")  # what these and sparse matrices hold
_GENERATORS = (np.random.Generator, np.random.BitGenerator, np.random.RandomState, random.Random)
_NOT_CALLED = ("__init__", "__post_init__", "__new__", "__repr__", "__str__")


@cache
def _installed() -> tuple[str, ...]:
    """The folders of Python's own modules and of installed packages."""
    own = (sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
    folders = (*own, *site.getsitepackages(), site.getusersitepackages())
    return tuple(os.path.join(folder, "") for folder in folders)


def _top(module: Any) -> str:
    return str(module).partition(".")[0]


def _contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


class Reachable:
    """The `watches` on what `f` and the `others` can read, and the random `generators` among it."""

    def __init__(self, f: Callable[..., Any], others: Iterable[Any]) -> None:
        self.watches: list[Watch] = []
        self.generators: list[tuple[str, Any]] = []
        self.arrays: list[np.ndarray] = []
        self._home = _top(getattr(getattr(f, "func", f), "__module__", None))
        self._codes = [Reads(methods=frozenset({"forward"}))]
        self._strings: set[str] = set()  # that variables hold: each may be an attribute's name
        self._pending = [("f", f), *(("an argument", each) for each in others)]
        self._owners: list[tuple[str, Any, set[str]]] = []  # with the attributes not yet watched
        self._instances: list[tuple[Any, set[str], set[str]]] = []  # and those that it had
        self._seen: dict[int, Any] = {}
        self._walk()

    def further(self, watches: Iterable[Watch]) -> list[Watch]:
        """The watches on what has been put, since the first walk, where these ones look."""
        known = len(self.watches)
        for watch in watches:
            self._follow(watch.name, watch.seen())
        for owner, unwatched, had in self._instances:
            unwatched |= vars(owner).keys() - had
        self._watch_named_attributes()
        self._walk()
        return self.watches[known:]

    def is_state(self, watch: Watch) -> bool:
        """Whether these are numbers, or a flag, that the code uses as well as changes."""
        last = re.search(r"(\.?\w+|\['[^']*'\])$", watch.name)
        if last is None or not watch.numeric:
            return False
        reads = Reads.joined(self._codes)
        is_flag = type(watch.value) is bool and watch.narrowed is list
        return last[0] in reads.used and (is_flag or last[0] in reads.updated)

    def _walk(self) -> None:
        seen = self._seen
        while self._pending:  # new code brings new names, and those bring new attributes
            while self._pending:
                name, value = self._pending.pop()
                if type(value) is str:
                    self._strings.add(value)
                elif id(value) not in seen and not isinstance(value, (*SCALARS, Tensor, Operator)):
                    seen[id(value)] = value
                    self._visit(name, value)
            self._watch_named_attributes()

    def _is_library(self, module: Any) -> bool:
        """Whether a module's variables are taken to stay put. `f`'s own package's are not."""
        if (top := _top(module)) in (_PACKAGE, "numpy", *sys.builtin_module_names):
            return True
        file = getattr(sys.modules.get(str(module)), "__file__", None) or ""
        return top != self._home and file.startswith(_installed())

    def _is_open(self, kind: type) -> bool:
        """Whether users give its instances new attributes. A layer reports those by itself."""
        ours = any(_top(base.__module__) == _PACKAGE for base in kind.__mro__)
        return not ours and ("Namespace" in kind.__name__ or not self._is_library(kind.__module__))

    def _watch(self, name: str, getter: Callable[[], Any]) -> None:
        self.watches.append(watch := watches.variable(name, getter))
        self._pending.append((name, watch.value))

    def _follow(self, name: str, values: Iterable[Any]) -> None:
        self._pending += [(name, x) for x in values if type(x) is str or not isinstance(x, SCALARS)]

    def _visit(self, name: str, value: Any) -> None:
        kind = type(value)
        if isinstance(value, np.ndarray):
            self.arrays.append(value)
            self.watches.append(watches.elements(name, value))
            self._follow(name, value.flat if value.dtype == object else ())
        elif isinstance(value, (array.array, bytearray, memoryview)):
            self._watch(name, partial(bytes, value))
        elif isinstance(value, ContextVar):
            self._watch(name, partial(value.get, MISSING))  # its default never changes
        elif isinstance(value, weakref.ref):
            self._follow(name, [value()])
        elif isinstance(value, _GENERATORS):
            self.generators += [] if kind is random.SystemRandom else [(name, value)]
        elif isinstance(value, FunctionType):
            self._visit_function(value)
        elif isinstance(value, partial):
            self._follow(name, (value.func, *value.args, value.keywords or None))
        elif inspect.isroutine(value) or isinstance(value, property):
            parts = ("__func__", "__self__", "__wrapped__", "fget", "fset", "func")
            self._follow(name, (getattr(value, part, None) for part in parts))
        elif isinstance(value, ModuleType):
            if not self._is_library(value.__name__):
                self._owners.append((value.__name__, value, set(vars(value))))
        elif isinstance(value, type):
            self._visit_class(value)
        elif _top(kind.__module__) == "pandas" and hasattr(kind, "equals"):
            self.watches.append(watches.table(name, value))
        else:
            self._visit_object(name, value)

    def _visit_function(self, function: FunctionType) -> None:
        code, variables = function.__code__, function.__globals__
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        if self._is_library(variables.get("__name__")):  # it may wrap the user's, as `grad` does
            held = (x for cell in cells.values() for x in members(_contents(cell)))
            self._follow(function.__name__, filter(callable, held))
            return
        self._codes.append(reads := reads_of(code))
        self._owners.append((function.__name__, function, set(vars(function))))
        for name in variables.keys() & reads.globals:
            self._watch(name, partial(variables.get, name, MISSING))
        for name in cells.keys() & reads.cells:
            self._watch(name, partial(_contents, cells[name]))
        for module in reads.imports:
            with suppress(ImportError):
                name = resolve_name(module, variables.get("__package__"))
                self._follow(name, map(sys.modules.get, (name, _top(name))))
        defaults = (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
        self._follow(f"a default of {function.__name__}", defaults)

    def _visit_class(self, kind: type) -> None:
        if not self._is_library(kind.__module__):
            special = {name for name in vars(kind) if name.startswith("__")}
            self._owners.append((kind.__name__, kind, {*vars(kind)} - special))
            methods = (vars(kind)[name] for name in special.difference(_NOT_CALLED))
            self._follow(kind.__name__, [*filter(inspect.isfunction, methods), *kind.__bases__])

    def _visit_object(self, name: str, value: Any) -> None:
        kind, own = type(value), getattr(value, "__dict__", {})
        if isinstance(value, CONTAINERS):
            if not isinstance(value, (tuple, frozenset)):
                self.watches += watches.items(name, value)
            self._follow(name, (*members(value), *(value if isinstance(value, dict) else ())))
        # An attribute that the class has now may be given to the instance later.
        inherited = [(key, x) for base in kind.__mro__ for key, x in vars(base).items()]
        data = (k for k, x in inherited if isinstance(x, MemberDescriptorType) or _is_data(k, x))
        unwatched = {*own, *data}
        self._owners.append((name, value, unwatched))
        self._follow(name, [kind])
        if type(own) is dict and hasattr(value, "__dict__") and self._is_open(kind):
            self.watches.append(watches.attribute_count(name, value))
            self._instances.append((value, unwatched, {*own}))
        if hasattr(kind, "tocoo") or isinstance(value, _WRAPPERS):
            self._watch_attributes(name, value, unwatched, _WRAPPED)
        elif callable(value):  # a layer, or a library's wrapper: it runs the functions in it
            forwards = (x for key, x in inherited if key == "forward" and inspect.isfunction(x))
            named = set().union(*(reads_of(each.__code__).attributes for each in forwards))
            named.update(*(x for key, x in inherited if key == "_forward_settings"))
            inner = (key for key, x in own.items() if any(map(callable, members(x))))
            self._watch_attributes(name, value, unwatched, {*named, *inner})

    def _watch_named_attributes(self) -> None:
        reads = Reads.joined(self._codes)
        named = reads.attributes | (self._strings | reads.strings if reads.by_string else set())
        # A name may be computed, as in `getattr(self, f"scale{n}")`.
        stems = tuple(filter(str.isidentifier, reads.strings)) if reads.by_string else ()
        for name, owner, unwatched in self._owners:
            own = getattr(owner, "__dict__", {})
            # `self.optimizer.step()` does not read a number that is called `self.step`.
            methods = {x for x in unwatched & reads.methods if _may_call(own.get(x, len))}
            built = {x for x in unwatched if x.startswith(stems) or x.endswith(stems)}
            self._watch_attributes(name, owner, unwatched, methods | built | (unwatched & named))
            if reads.wholly and not isinstance(owner, (type, ModuleType)):
                self._watch_attributes(name, owner, unwatched, [x for x in own if x[:1] != "_"])

    def _watch_attributes(
        self, name: str, owner: Any, unwatched: set[str], names: Iterable[str]
    ) -> None:
        for attribute in unwatched.intersection(names):
            unwatched.remove(attribute)
            if isinstance(getattr(type(owner), attribute, None), MemberDescriptorType):
                self._watch(f"{name}.{attribute}", partial(getattr, owner, attribute, MISSING))
            elif hasattr(owner, "__dict__"):
                self._watch(f"{name}.{attribute}", partial(vars(owner).get, attribute, MISSING))


def _may_call(value: Any) -> bool:
    return callable(value) or hasattr(value, "__get__")


def _is_data(name: str, value: Any) -> bool:
    return not name.startswith("__") and not hasattr(value, "__get__")
