"""`jit`: picks the trace that fits a call, or makes one."""

from __future__ import annotations

import sys
import threading
import warnings
from collections.abc import Callable, Sequence
from functools import partial, update_wrapper
from itertools import count
from types import MethodType
from typing import Any
from weakref import WeakSet

import numpy as np

from ..backends import threads
from ..core.errors import located, user_line
from ..core.mode import Level, current
from ..core.tensor import FUNCTIONS, Tensor, as_tensor
from ..core.trees import Tree, flatten
from ..core.value import Symbol
from ..kernels import registry
from .entry import Entry
from .guards import Guards

MOST_TRACES = 64
TRACES_BEFORE_WARNING = 10
_clock = count()
_compiled: WeakSet[Compiled] = WeakSet()


def _forget_all() -> None:
    for each in list(_compiled):
        each._entries, each._traces = {}, 0


registry.on_change.append(_forget_all)


def set_num_threads(count: int) -> None:
    """Run the CPU's kernels on `count` threads. Results repeat bit for bit at a fixed count."""
    threads.choose(count)
    registry.changed()


class _Static:
    """An argument that selects a trace. One that cannot be hashed is known by its identity."""

    def __init__(self, value: Any) -> None:
        self.value = value
        leaves, structure = flatten(value)
        self.key = (structure, *map(_static_key, leaves))

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Static) and self.key == other.key

    def __repr__(self) -> str:
        return repr(self.value)


def _static_key(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.shape, value.dtype, value.tobytes()
    if isinstance(value, Tensor) or type(value).__hash__ is None:
        return id(value)
    return type(value), repr(value) if isinstance(value, (float, np.floating)) else value


def _signature(leaf: Any) -> Any:
    """What a trace assumes of one leaf of the arguments."""
    if type(leaf) is np.ndarray:
        return leaf.shape, leaf.dtype
    if isinstance(leaf, Tensor):
        value = leaf._value
        if type(value.data) is Symbol:
            raise value.data.trace.unknown(value.spec)
        return value.spec, value.mask & Level.live, bool(value.record and value.record.owner)
    if type(leaf) is float:
        return float
    return leaf if isinstance(leaf, _Static) else _Static(leaf)


def _as_leaf(leaf: Any) -> Any:
    """NumPy scalars, pandas objects and other array-likes, as arrays."""
    if type(leaf) is np.ndarray or isinstance(leaf, Tensor) or not hasattr(type(leaf), "__array__"):
        return leaf
    return np.asarray(leaf) if isinstance(leaf, np.generic) else as_tensor(leaf)


_FLAT = {np.ndarray, Tensor, float}


class Compiled:
    """A function that `jit` has wrapped."""

    def __init__(self, f: Callable[..., Any], static_argnums: int | Sequence[int] = ()) -> None:
        update_wrapper(self, f, updated=())
        self._f = f
        self._static = (
            (static_argnums,) if isinstance(static_argnums, int) else tuple(static_argnums)
        )
        self._entries: dict[Any, list[Entry]] = {}
        self._lock = threading.RLock()
        self._traces, self._latest, self._warned = 0, (), False
        _compiled.add(self)

    def __get__(self, instance: Any, _: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> Any:
        name = getattr(self, "__qualname__", "")
        decorates = getattr(sys.modules.get(self.__module__), name, None) is self
        return name if decorates else (Compiled, (self._f, self._static))

    def _leaves(
        self, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> tuple[Sequence[Any], Tree | None]:
        if not kwargs and not self._static and _FLAT.issuperset(map(type, args)):
            return args, None
        static = {n % len(args) for n in self._static if -len(args) <= n < len(args)}
        leaves, structure = flatten(
            ([_Static(x) if n in static else x for n, x in enumerate(args)], kwargs)
        )
        return [*map(_as_leaf, leaves)], structure

    def _call(self, leaves: Sequence[Any], structure: Tree | None) -> Any:
        plain = [leaf.value if isinstance(leaf, _Static) else leaf for leaf in leaves]
        args, kwargs = (plain, {}) if structure is None else structure.build(plain)
        return self._f(*args, **kwargs)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        leaves, structure = self._leaves(args, kwargs)
        if current().trace is not None:  # the enclosing trace takes the function in
            return self._call([as_tensor(x) if type(x) in _FLAT else x for x in leaves], structure)
        with self._lock:
            entry = self._entry(leaves, structure)
            if entry.stateful:
                return (entry.direct or entry).run(leaves)
        return (entry.direct or entry).run(leaves)

    def _entry(self, leaves: Sequence[Any], structure: Tree | None) -> Entry:
        mode, change = current(), None
        key = (structure, mode.paused & Level.live, mode.nested, *map(_signature, leaves))
        for entry in self._entries.get(key, ()):
            if not (stale := entry.stale(leaves)):
                entry.used = next(_clock)
                return entry
            change = change or stale
        self._count_trace(key, change)
        varying = {n: leaves[n] for n, each in enumerate(key[3:]) if not isinstance(each, _Static)}
        roots = [("an argument", each.value) for each in key[3:] if isinstance(each, _Static)]

        def function(tensors: dict[int, Tensor]) -> Any:
            return self._call([tensors.get(n, leaf) for n, leaf in enumerate(leaves)], structure)

        entry = Entry(function, varying, Guards([("f", self._f), *roots]))
        entry.used = next(_clock)
        self._entries[key] = [entry, *self._entries.get(key, ())]
        kept = [
            (each.used, key, each) for key, entries in self._entries.items() for each in entries
        ]
        if len(kept) > MOST_TRACES:
            _, key, oldest = min(kept, key=lambda each: each[0])
            self._entries[key].remove(oldest)
            if not self._entries[key]:
                del self._entries[key]
        return entry

    def _count_trace(self, key: tuple[Any, ...], change: str | None) -> None:
        self._traces += 1
        before, self._latest = self._latest, key
        if self._traces < TRACES_BEFORE_WARNING or self._warned:
            return
        if change is None:
            pairs = zip(
                _leaf_names(self._f, key[0], len(key) - 3), before[3:], key[3:], strict=False
            )
            differing = (f"argument {name}, from {a} to {b}" for name, a, b in pairs if a != b)
            change = (
                next(differing, "the arguments' structure")
                if before[:1] == key[:1]
                else "the arguments' structure"
            )
        self._warned = True
        name = getattr(self, "__name__", "a function")
        message = (
            f"jit has traced {name} {self._traces} times. What changed last: {change}. Pass "
            "changing numbers as floats or arrays, and keep shapes to a few"
        )
        warnings.warn_explicit(message, RuntimeWarning, *user_line())

    def graph(self, *args: Any, **kwargs: Any) -> Any:
        """The graph that a call with these arguments runs, after optimisation."""
        leaves, structure = self._leaves(args, kwargs)
        with self._lock:
            return FUNCTIONS["compiled_graph"](self._entry(leaves, structure), leaves)


def _leaf_names(f: Callable[..., Any], structure: Tree | None, leaves: int) -> list[str]:
    """The name of the argument that each leaf is in."""
    code = getattr(f, "__code__", None)
    names = code.co_varnames[: code.co_argcount] if code else ()
    args, kwargs = (range(leaves), {}) if structure is None else structure.build(range(leaves))
    named = [(f"{n} ({names[n]})" if n < len(names) else str(n), x) for n, x in enumerate(args)]
    return [name for name, value in (*named, *kwargs.items()) for _ in flatten(value)[0]]


def jit(f: Callable[..., Any] | None = None, static_argnums: int | Sequence[int] = ()) -> Any:
    """`f`, traced once per signature and then run as native code. It may be a whole train step.

    Arrays, NumPy scalars and Python floats are run-time values. Ints, bools, strings, `None`, other
    objects and the arguments at `static_argnums` select a trace.
    """
    if f is not None and not callable(f):
        raise located(TypeError(f"jit takes a function, not {type(f).__name__}"))
    return (
        partial(Compiled, static_argnums=static_argnums)
        if f is None
        else Compiled(f, static_argnums)
    )
