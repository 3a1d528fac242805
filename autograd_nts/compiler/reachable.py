"""The Python state that the code which has run so far could reach, as it was before that code ran.

It grows as functions begin: their globals and closures, the attributes that they name, and the
contents of containers. So each part is recorded before anything can read or write it.
"""

from __future__ import annotations

import array
import builtins
import gc
import operator
import os
import random
import sys
import threading
import weakref
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from contextvars import ContextVar
from functools import _lru_cache_wrapper, partial
from importlib.util import resolve_name
from types import (
    BuiltinFunctionType,
    CodeType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any, NamedTuple

import numpy as np

from ..core.labels import is_pandas
from ..core.opdef import OpDef
from ..core.tensor import Tensor, View
from ..core.trees import parts
from .bytecode import Names
from .libraries import (
    Trust,
    has_constants,
    hides_state,
    is_pure,
    is_written_in_c,
    trust_in,
    trust_in_class,
)
from .watches import (
    GENERATORS,
    MISSING,
    SCALARS,
    Attributes,
    Buffer,
    Contents,
    Draws,
    Elements,
    Path,
    Reading,
    Remembered,
    Slot,
    Table,
    Variable,
    Watch,
    attributes_of,
)

_MUTABLE = (list, OrderedDict, dict, set, deque)
_CONTAINERS = (*_MUTABLE, tuple, frozenset)
_INTERNAL = tuple(f"{__name__.partition('.')[0]}.{x}." for x in ("core", "ir", "compiler"))
_GLOBAL_GENERATORS = {np.random: np.random.mtrand._rand, random: vars(random)["_inst"]}
_BUILT_IN = {name for name, x in vars(builtins).items() if getattr(x, "__name__", None) == name}
SEEDING = {"seed", "set_state", "setstate", "get_state", "getstate"}


class Owner(NamedTuple):
    """An object, a class or a module. `names` are the attributes that are not watched yet."""

    path: Path
    value: Any
    space: Any
    names: set[str]
    trust: Trust
    first: dict[str, Any]  # the attributes that it had, if the engine may swap them unobserved


def members(value: Any) -> Iterable[tuple[Any, Any]]:
    """A container's items with their keys. A dict's keys come as items, without a key."""
    if isinstance(value, dict):
        return [*dict.items(value), *((MISSING, key) for key in dict.keys(value))]
    base = next(kind for kind in _CONTAINERS if isinstance(value, kind))
    return enumerate(base.__iter__(value))


def parts_of(path: Path, container: Any) -> list[Watch]:
    """Watches on a list, a dict or a dataclass, that lead no further."""
    if isinstance(container, (list, dict)):
        return [Contents(path, container, next(x for x in _MUTABLE if isinstance(container, x)))]
    space, (fields, _) = attributes_of(container), parts(container) or ((), ())
    slots = [Slot(path.attribute(name), container, name) for name in fields if name not in space]
    named = [Variable(path.attribute(name), container, name, space) for name in space]
    has_dict = space is attributes_of(container)
    return [*[Attributes(path, container, space)] * has_dict, *slots, *named]


def _trust(kind: type) -> Trust:
    """In the code that gives a class's instances their attributes."""
    if any(trust_in(base.__module__) is Trust.ENGINE for base in kind.__mro__):
        return Trust.ENGINE
    return Trust.USER if "Namespace" in kind.__name__ else trust_in_class(kind)


class Reachable:
    """`constant` are the objects that the user has promised not to change."""

    def __init__(self, constant: Iterable[Any] = ()) -> None:
        self.watches: dict[Hashable, Watch] = {}
        self.hidden: list[tuple[Path, Any]] = []  # objects whose changes no watch can see
        self.constant = {id(x): x for x in constant}
        self.seen: dict[int, Any] = {}
        # The places that hold each tensor and container, as their owner's `id` and a key.
        self.holders: defaultdict[int, set[tuple[int, Any]]] = defaultdict(set)
        self.owners: dict[int, Owner] = {}
        self.named = {Trust.USER: {"__call__", "forward"}, Trust.LIBRARY: set[str]()}
        self.called: set[str] = set()  # by the user's code, which does nothing else with these
        self.waiting: defaultdict[int, list[Callable[[], None]]] = defaultdict(list)  # by code
        self.has_tensor_keys = False
        self.begun: dict[int, CodeType] = {}
        self._glanced: dict[int, Any] = {}
        self._pending: list[tuple[Callable[[Path, Any], None], Path, Any]] = []
        for module, generator in _GLOBAL_GENERATORS.items():
            if id(module) not in self.constant:
                self.watches[id(generator)] = Draws(Path(module.__name__, "random"), generator)

    # What the observer tells it

    def add(self, path: Path, value: Any) -> None:
        self._follow(path, value)
        self._walk()

    def begin(self, code: CodeType) -> None:
        """Code runs for the first time."""
        self.begun[id(code)] = code
        for watch in self.waiting.pop(id(code), ()):
            watch()
        self._walk()

    def use_globals(self, names: Names, variables: dict[str, Any]) -> None:
        module = sys.modules.get(variables.get("__name__"))  # type: ignore[arg-type]
        owner = module if getattr(module, "__dict__", None) is variables else variables
        for name in names.globals:
            self._watch(Variable(Path(name, name), owner, name, variables))
            if name not in variables and name not in _BUILT_IN:
                self._watch(Variable(Path(name, name), builtins, name, vars(builtins)))
        for name in names.imports:
            with suppress(ImportError):
                name = resolve_name(name, variables.get("__package__"))
                for each in {name, name.partition(".")[0]}:
                    self._watch(Variable(Path(each, each), sys.modules, each))
        self._walk()

    def use_attributes(self, names: Names, trust: Trust) -> None:
        """The user's code may use them on any object, and a library's on that library's."""
        known = len(self.named[trust]), len(self.called)
        self.named[trust] |= names.attributes
        (self.called if trust is Trust.USER else self.named[trust]).update(names.methods)
        if known != (len(self.named[trust]), len(self.called)):
            for owner in [*self.owners.values()]:
                self._watch_named(owner)
        self._walk()

    def use_on(self, value: Any, names: Iterable[str] | None) -> None:
        """Code uses these attributes of one object. `None` stands for any."""
        if owner := self.owners.get(id(value)):
            if names is None:
                is_code = isinstance(value, (type, ModuleType, FunctionType))
                hidden = "_" if owner.trust is Trust.ENGINE else "__"
                fixed = is_code and owner.trust is not Trust.USER
                names = () if fixed else [x for x in owner.names if not x.startswith(hidden)]
            self._watch_attributes(owner, names)
            self._walk()

    def use_any_attribute(self, values: Iterable[Any], names: set[str]) -> None:
        """Code may do so on the values, and on what it gets from them by `names` or as items."""
        pending, done = list(values), set()
        while pending:
            if not isinstance(value := pending.pop(), SCALARS) and id(value) not in done:
                done.add(id(value))
                self.use_on(value, None)
                space = attributes_of(value)
                pending += [space[name] for name in names if name in space]
                pending += [x for _, x in members(value)] if isinstance(value, _CONTAINERS) else ()

    def use_environment(self, key: Any) -> None:
        """Code reads one variable of the environment, or with no `key` all."""
        environment: Any = os.environ
        if id(environment) not in self.constant:
            path = Path("os.environ", "environ")
            if isinstance(key, str):
                self._watch(Variable(path.item(key), environment._data, environment.encodekey(key)))
            else:
                self.add(path, environment._data)

    # The walk

    def _walk(self) -> None:
        while self._pending:
            visit, path, value = self._pending.pop()
            visit(path, value)

    def _is_new(self, value: Any, among: dict[int, Any], place: tuple[Any, Any] | None) -> bool:
        if issubclass(type(value), (*SCALARS, OpDef)) or value is MISSING:
            return False
        if place:
            self.holders[id(value)].add((id(place[0]), place[1]))
            self.has_tensor_keys |= (
                place[1] is MISSING and among is self.seen and isinstance(value, Tensor)
            )
        is_new, among[id(value)] = id(value) not in among, value
        return is_new

    def _follow(self, path: Path, value: Any, place: tuple[Any, Any] | None = None) -> None:
        if id(value) in self.constant:
            self._glance(path, value, place)
        elif self._is_new(value, self.seen, place):
            self._pending.append((self._visit, path, value))

    def _glance(self, path: Path, value: Any, place: tuple[Any, Any] | None = None) -> None:
        """For what only the engine reads: find the tensors and the user's functions in it."""
        if self._is_new(value, self._glanced, place):
            self._pending.append((self._look_into, path, value))

    def _look_into(self, path: Path, value: Any) -> None:
        kind = type(value)
        if issubclass(kind, _CONTAINERS):
            for key, item in members(value):
                self._glance(path, item, (value, key))
        elif id(value) in self.constant:
            for key, item in [] if callable(value) else [*attributes_of(value).items()]:
                self._glance(path, item, (value, key))
        elif _trust(kind) is Trust.ENGINE or (callable(value) and not hides_state(kind)):
            self._follow(path, value)

    def _watch(self, watch: Variable) -> None:
        if self.watches.setdefault((id(watch.owner), watch.key), watch) is watch:
            self._follow(watch.path, watch.before, (watch.owner, watch.key))

    def _visit(self, path: Path, value: Any) -> None:
        kind = type(value)
        if issubclass(kind, Tensor):
            self._follow(path, value._base if kind is View else None, (value, None))
            self._glance(path, value._hooks or None)
        elif kind is FunctionType:
            self._visit_function(path, value)
        elif issubclass(kind, ModuleType):
            self._own(Path(value.__name__, path.word), value, trust_in(value.__name__))
        elif issubclass(kind, type):
            self._visit_class(value)
        elif kind is BuiltinFunctionType or "cython_function" in kind.__name__:
            self._visit_compiled(path, value)
        elif value is os.environ or value is sys.stdout or value is sys.stderr:
            pass  # the observer sees how they are used
        elif trust_in(kind.__module__) is not Trust.SILENT:
            self._visit_object(path, value)

    def _visit_compiled(self, path: Path, function: Any) -> None:
        """The observer hears only the calls of built-in functions, and only those from Python."""
        owner, name = getattr(function, "__self__", None), function.__name__
        unheard = type(function) is not BuiltinFunctionType
        if (unheard and not is_pure(function)) or (
            name in SEEDING and "random" in str(function.__module__)
        ):
            self.hidden.append((path, function))
        elif not isinstance(owner, ModuleType):
            self._follow(path, owner)

    def _visit_function(self, path: Path, function: FunctionType) -> None:
        code, trust = function.__code__, trust_in(function.__globals__.get("__name__"))
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        if trust is not Trust.USER:  # it may wrap the user's, as `grad` does
            self._glance(path, (*gc.get_referents(*cells.values()), *vars(function).values()))
            if trust is Trust.LIBRARY:
                self.waiting[id(code)] += []
            return
        own = Path(function.__name__, path.word)
        self._own(own, function, trust)

        def watch() -> None:
            for name, cell in cells.items():
                if name != "__class__":
                    self._watch(Slot(Path(name, name), cell, "cell_contents"))
            for name in ("__code__", "__defaults__", "__kwdefaults__"):
                if getattr(function, name):
                    self._watch(Slot(Path(f"{own.text}.{name}", own.word), function, name))

        self._when_run(code, watch)

    def _when_run(self, code: CodeType, watch: Callable[[], None]) -> None:
        watch() if id(code) in self.begun else self.waiting[id(code)].append(watch)

    def _visit_class(self, kind: type) -> None:
        path = Path(kind.__name__, kind.__name__)
        if trust_in_class(kind) is Trust.USER and not is_written_in_c(kind):
            owner = self._own(path, kind, Trust.USER)
            for name, member in owner.space.items():  # Python calls some without naming them
                function = (
                    member.__func__ if type(member) in (staticmethod, classmethod) else member
                )
                if type(function) is FunctionType:
                    self._when_run(
                        function.__code__, partial(self._watch_attributes, owner, [name])
                    )
            for base in (*kind.__bases__, type(kind)):
                self._follow(path, base)
        elif "now" in vars(kind):  # the observer does not hear pandas' clock
            self._own(path, kind, Trust.LIBRARY)

    def _visit_object(self, path: Path, value: Any) -> None:
        kind: Any = type(value)
        if issubclass(kind, _CONTAINERS):
            if base := next((x for x in _MUTABLE if issubclass(kind, x)), None):
                self.watches[id(value)] = Contents(path, value, base)
            for key, item in members(value):
                if not issubclass(type(item), SCALARS):
                    self._follow(path.item(key), item, (value, key))
            self._follow(path, value.default_factory if issubclass(kind, defaultdict) else None)
        elif issubclass(kind, np.ndarray):
            self.watches[id(value)] = Elements(path, value)
            self._follow(path, tuple(value.flat) if value.dtype == object else None)
        elif issubclass(kind, np.void):  # a record, which is a view
            self._follow(path, value.base)
        elif issubclass(kind, (array.array, bytearray, memoryview)):
            self.watches[id(value)] = Buffer(path, value)
        elif issubclass(kind, GENERATORS) and kind is not random.SystemRandom:
            self.watches.setdefault(id(value), Draws(path, value))
        elif is_pandas(value) or (hasattr(kind, "__pandas_priority__") and hasattr(kind, "equals")):
            self.watches[id(value)] = Table(path, value)
            self._follow(path.attribute("attrs"), getattr(value, "attrs", None))
            return
        elif kind is ContextVar:
            self.watches[id(value)] = watch = Reading(path, partial(value.get, MISSING))
            self._follow(path, watch.before)
        elif kind is _lru_cache_wrapper:
            self.watches[id(value)] = cache = Remembered(path, value)
            self._follow(path, cache.results())
        elif hides_state(kind):
            self.hidden.append((path, value))
            return
        elif is_written_in_c(kind) and kind not in (SimpleNamespace, threading.local, CodeType):
            self._visit_wrapper(path, value)
        if not is_written_in_c(kind) or kind.__dictoffset__ or kind is threading.local:
            self._visit_instance(path, value, _trust(kind))

    def _visit_wrapper(self, path: Path, value: Any) -> None:
        """An object of C that only holds others: a bound method, a `partial`, a property ..."""
        kind, space = type(value), attributes_of(value)
        held = [value()] if issubclass(kind, weakref.ref) else gc.get_referents(value)
        if kind in (operator.attrgetter, operator.methodcaller):
            texts = (x for x in value.__reduce__()[1] if type(x) is str)
            self.use_attributes(Names(attributes={*".".join(texts).split(".")}), Trust.USER)
        elif kind is MethodType and isinstance(value.__self__, GENERATORS):
            self.hidden += [(path, value)] if value.__name__ in SEEDING else []
        elif kind is partial and type(value.func) is BuiltinFunctionType:
            self.hidden += [] if is_pure(value.func) else [(path, value.func)]
        for each in held:
            if each is not space and each is not kind:
                self._follow(path, each, (value, None))

    def _visit_instance(self, path: Path, value: Any, trust: Trust) -> None:
        kind = type(value)
        self._follow(path, kind)
        owner = self._own(path, value, trust)
        if trust is not Trust.ENGINE:
            return
        if kind.__module__.startswith(_INTERNAL):
            for each in owner.space.get("_assumed", ()):  # `jit` inside `jit`
                self.constant[id(each)] = each
            self._follow(path, owner.space.get("__wrapped__"))
        else:
            for name, item in [*owner.space.items()]:
                self._glance(path.attribute(name), item, (value, name))

    # Attributes

    def _own(self, path: Path, value: Any, trust: Trust) -> Owner:
        space = attributes_of(value)
        inherited = (x for base in type(value).__mro__ for x in vars(base).items())
        is_instance = not isinstance(value, (type, ModuleType, FunctionType))
        slots = {name for name, x in inherited if is_instance and type(x) is MemberDescriptorType}
        names = {x for x in (*space, *slots) if type(x) is str}
        first = dict(space) if is_instance and trust is Trust.ENGINE else {}
        owner = self.owners[id(value)] = Owner(path, value, space, names, trust, first)
        has_dict = isinstance(value, type) or space is attributes_of(value)
        if has_dict and (trust is Trust.USER or is_instance):
            self.watches["attributes", id(value)] = Attributes(path, value, space)
        self._watch_named(owner)
        return owner

    def _watch_named(self, owner: Owner) -> None:
        # `self.optimizer.step()` does not read a number that is called `self.step`.
        methods = (x for x in owner.names & self.called if _may_call(owner.space.get(x, len)))
        self._watch_attributes(owner, [*methods, *owner.names & self.named[Trust.USER]])
        if owner.trust is Trust.LIBRARY and not isinstance(owner.value, ModuleType):
            self._watch_attributes(owner, self.named[Trust.LIBRARY])

    def _watch_attributes(self, owner: Owner, names: Iterable[str]) -> None:
        path, value, space, unwatched, trust, first = owner
        for name in unwatched.intersection(names):
            unwatched.remove(name)
            if isinstance(value, threading.local):
                self._watch(Slot(path.attribute(name), value, name, threading.local))
            elif name not in space and not isinstance(value, (type, ModuleType)):
                self._watch(Slot(path.attribute(name), value, name))
            elif isinstance(value, ModuleType) and trust is not Trust.USER and _stays(value, name):
                self._follow(path.attribute(name), space.get(name), (value, name))
            else:
                variable = Variable(path.attribute(name), value, name, space)
                variable.before = first.get(name, variable.before)
                self._watch(variable)


def _may_call(value: Any) -> bool:
    return callable(value) or hasattr(type(value), "__get__")


def _stays(module: ModuleType, name: str) -> bool:
    """Whether a variable of a library can be taken to keep its value."""
    value = vars(module).get(name)
    return callable(value) or isinstance(value, ModuleType) or has_constants(module.__name__)
