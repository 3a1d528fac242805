"""`jit`: picks the trace that fits a call, or makes one."""

from __future__ import annotations

import inspect
import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial, update_wrapper
from itertools import count
from operator import attrgetter
from types import MethodType
from typing import Any
from weakref import WeakSet

from ..core.errors import located, user_line
from ..core.hooks import hooks
from ..core.levels import REQUIRES_GRAD
from ..core.mode import current
from ..core.numbers import standing_for
from ..core.tensor import Tensor, as_tensor, as_value
from ..core.trees import Tree, flatten
from ..kernels import registry
from ..ops.arguments import integers
from ..runtime import threads
from .entry import Aliased, Entry
from .fast_path import MISS, FastPath, fast_path, missing
from .guards import Guards
from .signature import RUN_TIME, Static, describe, difference, scan, take_apart

Arguments = tuple[Any, ...]
Keywords = dict[str, Any]
MOST_TRACES = 64
TRACES_BEFORE_WARNING = 10
CALLS_BEFORE_FAST_PATH = 3  # writing one takes milliseconds
_clock = count()
_compiled: WeakSet[Compiled] = WeakSet()


class Retracing(RuntimeWarning, UserWarning):
    """A compiled function is traced again and again."""


def _forget_all() -> None:
    for each in list(_compiled):
        each._entries, each._fast_path, each._traces = {}, missing, 0


def _unlock_all() -> None:
    """A thread that held a lock does not exist in the child of a fork."""
    for each in list(_compiled):
        each._lock = threading.RLock()


registry.on_change.append(_forget_all)
os.register_at_fork(after_in_child=_unlock_all)


def set_num_threads(count: int) -> None:
    """Run the CPU's kernels on `count` threads. Results repeat bit for bit at a fixed count."""
    threads.choose(count)
    registry.changed()


def _as_traced(leaf: Any) -> Any:
    is_data = isinstance(leaf, RUN_TIME) and not isinstance(leaf, Tensor)
    return standing_for(leaf, as_value(as_tensor(leaf))) if is_data else leaf


def _tensors_in(tree: Any) -> dict[int, Tensor]:
    return {id(leaf): leaf for leaf in flatten(tree)[0] if isinstance(leaf, Tensor)}


def _static_arguments(
    f: Callable[..., Any], numbers: Sequence[int], names: Sequence[str]
) -> tuple[set[int], set[str]]:
    """Positions and names: an argument is static whichever way it is passed."""
    positional: list[str] = []
    if numbers or names:
        with suppress(ValueError):  # a built-in function may have no signature
            parameters = inspect.signature(f).parameters.values()
            positional = [x.name for x in parameters if x.kind <= x.POSITIONAL_OR_KEYWORD]
    both = [(n, name) for n, name in enumerate(positional) if n in numbers or name in names]
    return {*numbers, *(n for n, _ in both)}, {*names, *(name for _, name in both)}


class Compiled:
    """A function that `jit` has wrapped."""

    def __init__(self, f: Callable[..., Any], numbers: Sequence[int], names: Sequence[str]) -> None:
        update_wrapper(self, f, updated=())
        self._f = f
        self._numbers, self._names = _static_arguments(f, numbers, names)
        self._entries: dict[Any, list[Entry]] = {}
        self._fast_path: FastPath = missing  # of the trace that ran last
        self._lock = threading.RLock()
        self._latest: dict[str, list[str]] = {}  # the arguments of the last trace, in words
        self._traces, self._warned = 0, False
        _compiled.add(self)

    def __get__(self, instance: Any, _: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> Any:
        name = getattr(self, "__qualname__", "")
        with suppress(AttributeError):
            if attrgetter(name)(sys.modules.get(self.__module__)) is self:  # it decorates
                return name
        return Compiled, (self._f, [*self._numbers], [*self._names])

    def _marked(self, args: Arguments, kwargs: Keywords) -> tuple[Arguments, Keywords]:
        static = {n % len(args) for n in self._numbers if -len(args) <= n < len(args)}
        return (
            tuple([Static(x) if n in static else x for n, x in enumerate(args)]),
            {name: Static(x) if name in self._names else x for name, x in kwargs.items()},
        )

    def _call(self, structure: Tree, leaves: Iterable[Any]) -> Any:
        args, kwargs = structure.build(x.value if isinstance(x, Static) else x for x in leaves)
        given = _tensors_in((args, kwargs))
        result = self._f(*args, **kwargs)
        if (new := _tensors_in((args, kwargs)).keys() - given) and new - {*_tensors_in(result)}:
            message = (
                "a compiled function put a tensor into a container among its arguments, which the "
                "caller will not see: return the container, or change its tensors in place"
            )
            warnings.warn_explicit(message, RuntimeWarning, *user_line()[:2])
        return result

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self._numbers or self._names:
            args, kwargs = self._marked(args, kwargs)
        if (result := self._fast_path(args, kwargs, self._lock)) is not MISS:
            return result
        if current().trace is not None:  # the enclosing trace takes the function in
            leaves, structure = take_apart(args, kwargs)
            return self._call(structure, map(_as_traced, leaves))
        with self._lock:
            entry, leaves = self._entry(args, kwargs)
            entry.calls += 1
            if entry.calls == CALLS_BEFORE_FAST_PATH:
                entry.fast_path = fast_path(entry, flatten((args, kwargs))[1], leaves)
            self._fast_path = entry.fast_path or missing
            if entry.stateful:
                return entry.run(leaves)
        return entry.run(leaves)

    def _entry(self, args: Arguments, kwargs: Keywords) -> tuple[Entry, list[Any]]:
        """The trace for a call, and the call's leaves."""
        mode, change = current(), None
        leaves: list[Any] = []
        parts: list[Any] = [mode.paused & REQUIRES_GRAD, mode.nested, len(args)]
        scan((*args, kwargs) if kwargs else args, leaves, parts)
        for entry in self._entries.get(key := tuple(parts), ()):
            if not (stale := entry.stale(leaves)):
                break
            change = change or stale
        else:
            structure = flatten((args, kwargs))[1]
            self._count_trace(structure, leaves, change)
            entry = self._trace(structure, leaves)
            self._keep(key, entry)
        entry.used = next(_clock)
        return entry, leaves

    def _trace(self, structure: Tree, leaves: Sequence[Any]) -> Entry:
        roots = [leaf.value for leaf in leaves if isinstance(leaf, Static)]
        roots += structure.kinds()  # their methods may name variables
        call, pinned = partial(self._call, structure), set[int]()
        while True:
            try:
                return Entry(call, leaves, Guards(self._f, roots), pinned)
            except Aliased as aliased:
                pinned |= aliased.positions

    def _keep(self, key: tuple[Any, ...], entry: Entry) -> None:
        kept = [(key, each) for key, entries in self._entries.items() for each in entries]
        kept.sort(key=lambda pair: -pair[1].used)
        self._entries, self._fast_path = {key: [entry]}, missing
        for key, each in kept[: MOST_TRACES - 1]:
            self._entries.setdefault(key, []).append(each)

    def _count_trace(self, structure: Tree, leaves: Sequence[Any], change: str | None) -> None:
        self._traces += 1
        if self._traces < TRACES_BEFORE_WARNING - 1 or self._warned:
            return
        before, self._latest = self._latest, describe(self._f, structure, leaves)
        if self._traces < TRACES_BEFORE_WARNING:
            return
        self._warned = True
        change = change or difference(before, self._latest) or "no_grad or a transform around it"
        message = (
            f"jit has traced {getattr(self, '__name__', 'a function')} {self._traces} times. What "
            f"changed last: {change}. Pass changing numbers as float or array arguments, and keep "
            "shapes to a few"
        )
        warnings.warn_explicit(message, Retracing, *user_line()[:2])

    def graph(self, /, *args: Any, **kwargs: Any) -> Any:
        """The graph that a call with these arguments runs, after optimisation."""
        args, kwargs = self._marked(args, kwargs)
        with self._lock:
            entry, leaves = self._entry(args, kwargs)
            return hooks.graph_module().compiled_graph(
                entry, leaves, self._f, flatten((args, kwargs))[1]
            )


def jit(
    f: Callable[..., Any] | None = None,
    static_argnums: int | Sequence[int] = (),
    static_argnames: str | Sequence[str] = (),
) -> Any:
    """`f`, traced once per signature and then run as native code. It may be a whole train step.

    Arrays, NumPy scalars and Python floats are run-time values. Ints, bools, strings, `None`, other
    objects and the static arguments select a trace.
    """
    if f is None:
        return partial(jit, static_argnums=static_argnums, static_argnames=static_argnames)
    if not callable(f):
        raise located(TypeError(f"jit takes a function, not {type(f).__name__}"))
    names = [static_argnames] if isinstance(static_argnames, str) else [*static_argnames]
    return Compiled(f, integers(static_argnums), names)
