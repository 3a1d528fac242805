"""Ways to tell that a Python variable, or the contents of an object, are as they were."""

from __future__ import annotations

import random
from collections import OrderedDict, deque
from collections.abc import Callable, Collection, Iterable
from functools import partial
from operator import is_, le
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from ..core.tensor import Tensor
from ..core.trees import flatten
from ..core.value import Symbol

SCALARS = (int, float, complex, str, bytes, type(None), np.generic)
NUMBERS = (int, float, np.number)
CONTAINERS = (list, tuple, dict, set, frozenset, deque, MappingProxyType)
MISSING = object()
SMALL = 8192  # bytes; copying fewer is quicker than lending them
FEW = 32  # keys; a dict with no more is watched key by key


def _same(a: Any, b: Any) -> bool:
    # Unlike ==, repr tells 0.0 from −0.0, and finds NaN equal to itself.
    return a is b or (type(a) is type(b) and isinstance(a, SCALARS) and _text(a) == _text(b))


def _text(scalar: Any) -> Any:
    return scalar if isinstance(scalar, (int, str, bytes)) else repr(scalar)


class Watch(NamedTuple):
    """`getter()` gave `value`. For contents, it tells whether they are as they were."""

    name: str
    getter: Callable[[], Any]
    value: Any
    contents: tuple[Collection[Any], list[Any]] | None = None  # the items, and what they were
    narrowed: Callable[[], list[Watch]] = list  # for the parts that the function has not changed
    numeric: bool = False  # whether it is on a number, or on a list or an array of them

    def holds(self) -> bool:
        return _same(self.getter(), self.value)

    def seen(self) -> Collection[Any]:
        """What is there now."""
        return self.contents[0] if self.contents else [self.getter()]

    def remains(self, varying: Callable[[], set[int]]) -> list[Watch]:
        """What is left to watch, given that the function itself made a change as it was traced.

        `varying()` gives the trace's variables that are not constants.
        """
        now, before = self.seen(), self.contents[1] if self.contents else [self.value]
        kept = _traced(now)
        if not kept and (self.value is None or self.value is MISSING):
            return [variable(self.name, self.getter)]  # a cache that was filled on first use
        # State that is rebound would silently stand still. Tracing again raises if it is read.
        rebound = kept and len(now) == len(before) and not _traced(before)
        is_state = rebound and (self.value is not None or not kept.isdisjoint(varying()))
        return [self] if is_state else self.narrowed()


def members(value: Any) -> Collection[Any]:
    """What a container holds, or else the value itself."""
    if isinstance(value, (dict, MappingProxyType)):
        return value.values()
    return value if isinstance(value, CONTAINERS) else [value]


def _traced(values: Iterable[Any]) -> set[int]:
    """The variables of the traced tensors among the values, or in containers among them."""
    inner = (x for value in values for part in members(value) for x in members(part))
    found = (x._value.data for x in inner if isinstance(x, Tensor))
    return {each.number for each in found if type(each) is Symbol}


def variable(name: str, getter: Callable[[], Any]) -> Watch:
    value = getter()
    return Watch(name, getter, value, numeric=isinstance(value, NUMBERS))


def _same_items(items: Collection[Any], before: list[Any]) -> bool:
    return len(items) == len(before) and (
        all(map(is_, items, before)) or all(map(_same, items, before))
    )


def _same_places(items: Collection[Any], kept: list[tuple[int, Any]], size: int | None) -> bool:
    """With no `size` the list is the function's log, which its owner may empty."""
    now = list(items)
    return size in (None, len(now)) and all(_same(now[n], x) for n, x in kept if n < len(now))


def _other_items(name: str, items: Collection[Any], before: list[Any]) -> list[Watch]:
    if isinstance(items, set):
        return [] if _traced(items) else [Watch(name, partial(le, {*items}, items), True)]
    pairs = enumerate(zip(items, before, strict=False))
    kept = [(n, x) for n, (x, old) in pairs if _same(x, old)]
    size = len(items) if len(items) == len(before) else None
    return [Watch(name, partial(_same_places, items, kept, size), True)] if kept else []


def _sequence(name: str, items: Collection[Any]) -> Watch:
    before = list(items)
    others = partial(_other_items, name, items, before)
    same = partial(_same_items, items, before)
    numeric = type(items) is list and bool(items) and isinstance(items[0], NUMBERS)
    return Watch(name, same, True, (items, before), others, numeric)


def _keys(name: str, mapping: Any, keys: Iterable[Any]) -> list[Watch]:
    get = dict.get.__get__(mapping) if isinstance(mapping, dict) else mapping.get
    return [variable(f"{name}[{key!r}]", partial(get, key, MISSING)) for key in keys]


def _new_keys(name: str, mapping: Any, before: Collection[Any]) -> list[Watch]:
    """The size is left out: each trace that adds to a cache would put an end to all the others."""
    new = (key for key, x in mapping.items() if key not in before and not _traced([x]))
    return _keys(name, mapping, new)


def items(name: str, container: Collection[Any]) -> list[Watch]:
    """For a list, a set or a dict."""
    if not isinstance(container, (dict, MappingProxyType)):
        return [_sequence(name, container)]
    added = partial(_new_keys, name, container, {*container})
    if len(container) > FEW or isinstance(container, OrderedDict):
        keys = _sequence(name, container.keys())._replace(narrowed=added)
        return [keys, _sequence(name, container.values())]
    size = Watch(name, partial(len, container), len(container), narrowed=added)
    return [size, *_keys(name, container, container)]


def attribute_count(name: str, owner: Any) -> Watch:
    """An attribute that an object is given later may be one that the code asks for."""
    return Watch(f"the attributes of {name}", partial(len, vars(owner)), len(vars(owner)))


def _same_array(array: np.ndarray, form: tuple[Any, ...], before: bytearray) -> bool:
    in_place = array.nbytes > SMALL and array.flags.c_contiguous and array.dtype.kind in "biuf"
    return (array.shape, array.dtype) == form and before == (
        array.data if in_place else array.tobytes()
    )


def _bytes_of(array: np.ndarray) -> np.ndarray:
    return np.frombuffer(array.tobytes(), np.uint8).reshape(array.size, array.itemsize)


def _other_elements(name: str, array: np.ndarray, before: bytearray) -> list[Watch]:
    if array.nbytes != len(before):
        return []
    now = _bytes_of(array)
    same = (now == np.frombuffer(before, np.uint8).reshape(now.shape)).all(axis=1)

    def untouched() -> bytes | None:
        return _bytes_of(array)[same].tobytes() if array.size == same.size else None

    return [variable(name, untouched)] if same.any() else []


def elements(name: str, array: np.ndarray) -> Watch:
    """For a NumPy array. It costs a copy, and a comparison at each call."""
    form, before = (array.shape, array.dtype), bytearray(array.tobytes())
    others = partial(_other_elements, name, array, before)
    return Watch(name, partial(_same_array, array, form, before), True, None, others, numeric=True)


def table(name: str, frame: Any) -> Watch:
    """For a pandas object."""
    return Watch(name, partial(frame.equals, frame.copy()), True)


def generator_state(generator: Any) -> Any:
    """Something that changes whenever the generator, or the module of one, is drawn from."""
    if generator is random or isinstance(generator, random.Random):
        return generator.getstate()
    if isinstance(generator, (np.random.Generator, np.random.BitGenerator)):
        source: Any = getattr(generator, "bit_generator", generator)
        state = [source.state, getattr(source.seed_seq, "n_children_spawned", 0)]
    else:
        state = generator.get_state(legacy=False)
    return [x.tobytes() if isinstance(x, np.ndarray) else x for x in flatten(state)[0]]
