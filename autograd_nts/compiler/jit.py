"""`jit`: picks the trace that fits a call, or makes one."""

from __future__ import annotations

import os
import sys
import threading
import warnings
from collections.abc import Callable, Sequence
from functools import partial, update_wrapper
from itertools import count
from types import MethodType
from typing import Any
from weakref import WeakSet

from ..backends import threads
from ..core.errors import located, user_line
from ..core.mode import REQUIRES_GRAD, current
from ..core.tensor import FUNCTIONS, as_tensor
from ..core.trees import Tree, flatten
from ..kernels import registry
from ..ops.declaring import integers
from .entry import Entry
from .guards import Guards
from .signature import RUN_TIME, Static, as_leaf, difference, signature

MOST_TRACES = 64
TRACES_BEFORE_WARNING = 10
_FLAT = frozenset((*RUN_TIME, int, bool, str))  # arguments that are leaves as they stand
_clock = count()
_compiled: WeakSet[Compiled] = WeakSet()


def _forget_all() -> None:
    for each in list(_compiled):
        each._entries, each._traces = {}, 0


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


class Compiled:
    """A function that `jit` has wrapped."""

    def __init__(self, f: Callable[..., Any], static_argnums: int | Sequence[int] = ()) -> None:
        update_wrapper(self, f, updated=())
        self._f = f
        self._static = integers(static_argnums)
        self._entries: dict[Any, list[Entry]] = {}
        self._lock = threading.RLock()
        self._latest: tuple[Any, ...] = ()  # the key of the last trace
        self._traces, self._warned = 0, False
        _compiled.add(self)

    def __get__(self, instance: Any, _: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> Any:
        name = getattr(self, "__qualname__", "")
        decorates = getattr(sys.modules.get(self.__module__), name, None) is self
        return name if decorates else (Compiled, (self._f, self._static))

    def _flatten(self, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[list[Any], Tree]:
        static = {n % len(args) for n in self._static if -len(args) <= n < len(args)}
        marked = [Static(x) if n in static else x for n, x in enumerate(args)]
        leaves, structure = flatten((marked, kwargs))
        return [*map(as_leaf, leaves)], structure

    def _call(self, structure: Tree | None, leaves: Sequence[Any]) -> Any:
        plain = [leaf.value if isinstance(leaf, Static) else leaf for leaf in leaves]
        args, kwargs = (plain, {}) if structure is None else structure.build(plain)
        return self._f(*args, **kwargs)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        leaves: Sequence[Any]
        if kwargs or self._static or not _FLAT.issuperset(map(type, args)):
            leaves, structure = self._flatten(args, kwargs)
        else:
            leaves, structure = args, None
        if current().trace is not None:  # the enclosing trace takes the function in
            tensors = [as_tensor(x) if isinstance(x, RUN_TIME) else x for x in leaves]
            return self._call(structure, tensors)
        with self._lock:
            entry = self._entry(structure, leaves)
            if entry.stateful:
                return entry.run(leaves)
        return entry.run(leaves)

    def _entry(self, structure: Tree | None, leaves: Sequence[Any]) -> Entry:
        mode, change = current(), None
        key = (structure, mode.paused & REQUIRES_GRAD, mode.nested, *map(signature, leaves))
        for entry in self._entries.get(key, ()):
            if not (stale := entry.stale(leaves)):
                break
            change = change or stale
        else:
            self._count_trace(key, change)
            entry = self._trace(structure, leaves)
            self._keep(key, entry)
        entry.used = next(_clock)
        return entry

    def _trace(self, structure: Tree | None, leaves: Sequence[Any]) -> Entry:
        roots = [leaf.value for leaf in leaves if isinstance(leaf, Static)]
        roots += structure.kinds() if structure else ()  # their methods may name variables
        pinned: set[int] = set()
        while True:
            entry = Entry(partial(self._call, structure), leaves, Guards(self._f, roots), pinned)
            if not (aliases := entry.aliases(leaves)):
                return entry
            pinned |= aliases

    def _keep(self, key: tuple[Any, ...], entry: Entry) -> None:
        kept = [(key, each) for key, entries in self._entries.items() for each in entries]
        kept.sort(key=lambda pair: -pair[1].used)
        self._entries = {key: [entry]}
        for key, each in kept[: MOST_TRACES - 1]:
            self._entries.setdefault(key, []).append(each)

    def _count_trace(self, key: tuple[Any, ...], change: str | None) -> None:
        self._traces += 1
        before, self._latest = self._latest, key
        if self._traces < TRACES_BEFORE_WARNING or self._warned:
            return
        if change is None and (before[0], len(before)) == (key[0], len(key)):
            change = difference(self._f, key[0], before[3:], key[3:]) or "no_grad or a transform"
        self._warned = True
        message = (
            f"jit has traced {getattr(self, '__name__', 'a function')} {self._traces} times. What "
            f"changed last: {change or 'the structure of the arguments'}. Pass changing numbers as "
            "floats or arrays, and keep shapes to a few"
        )
        warnings.warn_explicit(message, RuntimeWarning, *user_line()[:2])

    def graph(self, /, *args: Any, **kwargs: Any) -> Any:
        """The graph that a call with these arguments runs, after optimisation."""
        flat = not kwargs and not self._static and _FLAT.issuperset(map(type, args))
        leaves, structure = (args, None) if flat else self._flatten(args, kwargs)
        with self._lock:
            return FUNCTIONS["compiled_graph"](self._entry(structure, leaves), leaves)


def jit(f: Callable[..., Any] | None = None, static_argnums: int | Sequence[int] = ()) -> Any:
    """`f`, traced once per signature and then run as native code. It may be a whole train step.

    Arrays, NumPy scalars and Python floats are run-time values. Ints, bools, strings, `None`, other
    objects and the arguments at `static_argnums` select a trace.
    """
    if f is None:
        return partial(jit, static_argnums=static_argnums)
    if not callable(f):
        raise located(TypeError(f"jit takes a function, not {type(f).__name__}"))
    return Compiled(f, static_argnums)
