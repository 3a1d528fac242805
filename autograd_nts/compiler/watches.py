"""Pieces of Python's state as they once were: has one changed, and how is it put back?"""

from __future__ import annotations

import gc
import random
import threading
from collections import OrderedDict
from collections.abc import Callable, Sequence
from contextlib import suppress
from operator import is_
from typing import Any, NamedTuple

import numpy as np

from ..core.trees import flatten

SCALARS = (int, float, complex, str, bytes, type(None), np.number, np.bool_, np.datetime64)
GENERATORS = (np.random.Generator, np.random.BitGenerator, np.random.RandomState, random.Random)
MISSING: Any = object()
SMALL = 8192  # bytes; copying fewer is quicker than lending them
FEW = 32  # items; a container with no more is watched item by item
Namer = Callable[[Any], str]  # gives the name that an object has in generated code


class Path(NamedTuple):
    """How the user knows something: as `text`, in which `word` is the last name from the code."""

    text: str
    word: str = ""
    key: str = ""  # of an item, if it is a string

    def attribute(self, name: str) -> Path:
        return Path(f"{self.text}.{name}", name)

    def item(self, key: Any) -> Path:
        text = f"{self.text}[{repr(key) if isinstance(key, SCALARS) else '...'}]"
        return Path(text, self.word, key if type(key) is str else "")


def same(a: Any, b: Any) -> bool:
    # Unlike ==, repr tells 0.0 from −0.0, and finds NaN equal to itself.
    return a is b or (type(a) is type(b) and isinstance(a, SCALARS) and _text(a) == _text(b))


def _text(scalar: Any) -> Any:
    return scalar if isinstance(scalar, (int, str, bytes)) else repr(scalar)


def _all_same(now: Any, before: Sequence[Any]) -> bool:
    return len(now) == len(before) and (all(map(is_, now, before)) or all(map(same, now, before)))


class Watch:
    """A part of `owner`, and what it was `before`."""

    def __init__(self, path: Path, owner: Any) -> None:
        self.path, self.owner, self.before = path, owner, self.read(owner)

    def read(self, owner: Any) -> Any:
        raise NotImplementedError

    def holds(self) -> bool:
        return same(self.read(self.owner), self.before)

    def undo(self) -> None:
        """Put back what was there, if that can be done."""

    def is_first_use(self) -> bool:
        """Whether its change looks like a cache being filled, or a flag being set."""
        return False

    def parts(self) -> list[Watch]:
        """Watches that together do the same, and say more exactly what has changed."""
        return [self]

    def test(self, name: Namer) -> str:
        """`holds()`, as quick source code. It may raise a `LookupError` in place of being false."""
        return f"{name(self.holds)}()"


class Reading(Watch):
    """What a function gives."""

    def read(self, owner: Any) -> Any:
        return owner()

    def test(self, name: Namer) -> str:
        function = getattr(self.owner, "func", self.owner)
        args: Any = getattr(self.owner, "args", ())
        mapping: Any = getattr(function, "__self__", None)
        is_dict = isinstance(mapping, dict) and not hasattr(mapping, "__missing__")
        is_item = is_dict and function == mapping.get and args[0] in mapping
        now = f"{name(mapping)}[{name(args[0])}]" if is_item else f"{name(self.owner)}()"
        return f"({now} is {name(self.before)} or {super().test(name)})"


class Variable(Watch):
    """A place that holds one object: an item of `space`, which is `owner` or its attributes."""

    def __init__(self, path: Path, owner: Any, key: Any, space: Any = None) -> None:
        self.key, self.space = key, owner if space is None else space
        super().__init__(path, owner)

    def read(self, owner: Any) -> Any:
        if isinstance(self.space, list):
            return self.space[self.key] if self.key < len(self.space) else MISSING
        get = dict.get if isinstance(self.space, dict) else type(self.space).get
        return get(self.space, self.key, MISSING)

    def now(self) -> Any:
        return self.read(self.owner)

    def write(self, value: Any) -> None:
        if isinstance(self.owner, type):
            _assign(type, self.owner, self.key, value)
        elif value is MISSING:
            self.space.pop(self.key, None)
        else:
            self.space[self.key] = value

    def undo(self) -> None:
        self.write(self.before)

    def is_first_use(self) -> bool:
        return self.before is None or self.before is MISSING or type(self.before) is bool

    def expression(self, name: Namer) -> str:
        """`now()`, as source code, if the place is not empty."""
        is_plain = type(self.space) in (dict, list) or isinstance(self.owner, type)
        return f"{name(self.space)}[{name(self.key)}]" if is_plain else f"{name(self.now)}()"

    def test(self, name: Namer) -> str:
        if self.before is MISSING:
            is_dict = type(self.space) is dict
            return f"{name(self.key)} not in {name(self.space)}" if is_dict else super().test(name)
        quick = f"{self.expression(name)} is {name(self.before)}"
        return f"({quick} or {super().test(name)})" if isinstance(self.before, SCALARS) else quick


def _assign(base: Any, owner: Any, name: str, value: Any) -> None:
    if value is MISSING:
        with suppress(AttributeError):
            base.__delattr__(owner, name)
    else:
        base.__setattr__(owner, name, value)


class Slot(Variable):
    """An attribute that lies in no dict: a slot, a function's code, or a closure's variable."""

    def __init__(self, path: Path, owner: Any, key: str, base: Any = object) -> None:
        self.base = base  # whose methods reach it without running the user's
        super().__init__(path, owner, key, ())

    def read(self, owner: Any) -> Any:
        try:
            return self.base.__getattribute__(owner, self.key)
        except (AttributeError, ValueError):
            return MISSING

    def write(self, value: Any) -> None:
        _assign(self.base, self.owner, self.key, value)

    def expression(self, name: Namer) -> str:
        if self.key in ("cell_contents", "__code__", "__defaults__", "__kwdefaults__"):
            return f"{name(self.owner)}.{self.key}"
        return f"getattr({name(self.owner)}, {name(self.key)})"


class Keys(Watch):
    """Which items a dict has, and in what order; for a list, how many."""

    def read(self, owner: Any) -> Any:
        return len(owner) if isinstance(owner, list) else keys_of(owner)

    def holds(self) -> bool:
        now = self.read(self.owner)
        return now == self.before if type(now) is int else _all_same(now, self.before)

    def test(self, name: Namer) -> str:
        if type(self.owner) is list:
            return f"len({name(self.owner)}) == {self.before}"
        if type(self.owner) is dict and all(type(key) in (str, int) for key in self.before):
            return f"[*{name(self.owner)}] == {name(self.before)}"
        return super().test(name)


def keys_of(mapping: dict[Any, Any]) -> list[Any]:
    return [*(OrderedDict if isinstance(mapping, OrderedDict) else dict).keys(mapping)]


class Contents(Watch):
    """What a list, a dict, a set or a deque holds. Only the methods of `base` are called on it."""

    def __init__(self, path: Path, owner: Any, base: Any) -> None:
        self.base, self.keys = base, keys_of(owner) if issubclass(base, dict) else None
        super().__init__(path, owner)

    def read(self, owner: Any) -> Any:
        return [*(self.base.__iter__ if self.keys is None else self.base.values)(owner)]

    def holds(self) -> bool:
        same_keys = self.keys is None or _all_same(keys_of(self.owner), self.keys)
        return same_keys and _all_same(self.read(self.owner), self.before)

    def undo(self) -> None:
        self.base.clear(self.owner)
        items = self.before if self.keys is None else zip(self.keys, self.before, strict=True)
        getattr(self.base, "extend" if hasattr(self.base, "extend") else "update")(
            self.owner, items
        )

    def is_first_use(self) -> bool:
        return self.keys is not None and len(self.owner) > len(self.keys)

    def parts(self) -> list[Watch]:
        if self.base is list and len(self.owner) == len(self.before):
            old, new = range(len(self.before)), []
        elif self.keys is not None:
            old, now = self.keys, keys_of(self.owner)  # type: ignore[assignment]
            if not _all_same(now[: len(old)], old):
                return [self]
            new = now[len(old) :]
        else:
            return [self]
        if len(old) > FEW and self.holds():
            return [self]
        keys = Keys(self.path, self.owner)
        keys.before = len(old) if self.keys is None else old
        items = [Variable(self.path.item(key), self.owner, key) for key in (*old, *new)]
        for item, before in zip(items, [*self.before, *[MISSING] * len(new)], strict=True):
            item.before = before
        return [keys, *items]


class Attributes(Keys):
    """An object's class, and which attributes it has. A new one may be one that code asks for."""

    def __init__(self, path: Path, owner: Any, space: Any) -> None:
        self.space, self.kind = space, type(owner)
        super().__init__(path, owner)

    def read(self, owner: Any) -> Any:
        return {*self.space}

    def holds(self) -> bool:
        has_space = isinstance(self.owner, type) or attributes_of(self.owner) is self.space
        return has_space and type(self.owner) is self.kind and self.space.keys() == self.before

    def parts(self) -> list[Watch]:
        self.before |= {x for x in self.space if str(x).startswith("__")}  # as `__slotnames__`
        names = [x for x in self.space if x not in self.before]
        new = [Variable(self.path.attribute(x), self.owner, x, self.space) for x in names]
        for each in new:
            each.before = MISSING
        return [self, *new]

    def test(self, name: Namer) -> str:
        """A new name comes last."""
        owner, space = name(self.owner), name(self.space)
        quick = [f"len({space}) == {len(self.before)}"]
        if self.space:
            quick.append(f"next(reversed({space})) is {name(next(reversed(self.space)))}")
        if not isinstance(self.owner, type):
            quick += f"type({owner}) is {name(self.kind)}", f"{owner}.__dict__ is {space}"
        return f"({' and '.join(quick)} or {name(self.holds)}())"


def attributes_of(value: Any) -> Any:
    """Its `__dict__`, without running any code of the user's."""
    base: Any = next(x for x in (type, threading.local, object) if issubclass(type(value), x))
    try:
        return base.__getattribute__(value, "__dict__")
    except AttributeError:
        return {}


class Elements(Watch):
    """A NumPy array. It costs a copy, and a comparison at each call."""

    def read(self, owner: Any) -> Any:
        return owner.shape, owner.dtype, bytearray(np.ndarray.tobytes(owner))

    def holds(self) -> bool:
        array, (shape, dtype, before) = self.owner, self.before
        in_place = array.nbytes > SMALL and array.flags.c_contiguous and dtype.kind in "biufc"
        same_form = array.shape == shape and array.dtype == dtype
        return same_form and before == (array.data if in_place else np.ndarray.tobytes(array))

    def test(self, name: Namer) -> str:
        if type(self.owner) is not np.ndarray or self.owner.nbytes > SMALL:
            return super().test(name)
        x, shape, dtype, before = map(name, (self.owner, *self.before[:2], bytes(self.before[2])))
        return f"{x}.tobytes() == {before} and {x}.shape == {shape} and {x}.dtype == {dtype}"

    def undo(self) -> None:
        shape, dtype, before = self.before
        if (self.owner.shape, self.owner.dtype) == (shape, dtype) and not dtype.hasobject:
            np.asarray(self.owner)[...] = np.frombuffer(before, dtype).reshape(shape)


class Buffer(Watch):
    """A `bytearray`, an `array.array` or a `memoryview`."""

    def read(self, owner: Any) -> Any:
        return bytes(owner)

    def undo(self) -> None:
        if len(bytes(self.owner)) == len(self.before):
            memoryview(self.owner).cast("B")[:] = self.before


class Table(Watch):
    """A pandas object."""

    def read(self, owner: Any) -> Any:
        return owner.copy()

    def holds(self) -> bool:
        names = (getattr(x, "_name", None) for x in (self.owner, self.before))
        return self.owner.equals(self.before) and same(*names)


class Draws(Watch):
    """The state of a random generator."""

    def read(self, owner: Any) -> Any:
        if isinstance(owner, random.Random):
            return owner.getstate(), 0
        if isinstance(owner, np.random.RandomState):
            return owner.get_state(legacy=False), 0
        source = getattr(owner, "bit_generator", owner)
        return source.state, getattr(source.seed_seq, "n_children_spawned", 0)

    def holds(self) -> bool:
        now, before = (flatten(x)[0] for x in (self.read(self.owner), self.before))
        return (
            now == before
            if isinstance(self.owner, random.Random)
            else all(map(np.array_equal, now, before))
        )

    def undo(self) -> None:
        if isinstance(self.owner, (random.Random, np.random.RandomState)):
            setter = "setstate" if isinstance(self.owner, random.Random) else "set_state"
            getattr(self.owner, setter)(self.before[0])
        else:
            getattr(self.owner, "bit_generator", self.owner).state = self.before[0]


class Remembered(Watch):
    """The results that a `functools.cache` held. More may come later, but not while tracing."""

    def __init__(self, path: Path, owner: Any) -> None:
        dicts = (x for x in gc.get_referents(owner) if type(x) is dict and x is not vars(owner))
        self.table, self.grows = [*dicts][-1], False
        super().__init__(path, owner)

    def read(self, owner: Any) -> Any:
        return [*self.table.values()]

    def results(self) -> tuple[Any, ...]:
        """With the keys. A cache of limited size holds them beside its table."""
        others = (x for x in gc.get_referents(self.owner) if x is not self.table)
        return (*self.table, *self.before, *(x for x in others if x is not vars(self.owner)))

    def holds(self) -> bool:
        enough = (
            len(self.table) >= len(self.before)
            if self.grows
            else len(self.table) == len(self.before)
        )
        return enough and all(map(is_, self.table.values(), self.before))

    def undo(self) -> None:
        self.owner.cache_clear()

    def is_first_use(self) -> bool:
        return True

    def parts(self) -> list[Watch]:
        self.grows = self.holds()
        return [self]
