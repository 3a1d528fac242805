"""Ways to tell that a Python variable, or the contents of an object, are as they were."""

from __future__ import annotations

import random
from collections import deque
from collections.abc import Callable, Collection, Iterable
from functools import partial
from operator import is_
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from ..core.tensor import Tensor
from ..core.trees import flatten
from ..core.value import Symbol

SCALARS = (int, float, complex, str, bytes, type(None), np.generic)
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
    contents: tuple[Collection[Any], list[Any]] | None = None  # the list, and what it held

    def holds(self) -> bool:
        return _same(self.getter(), self.value)

    def after_tracing(self, varying: Callable[[], set[int]]) -> Watch | None:
        """What is left to watch, now that the function has run and may have made changes itself.

        `varying()` gives the trace's variables that are not constants.
        """
        if self.holds():
            return self
        now, before = self.contents or ([self.getter()], [self.value])
        kept = _traced(now)
        if not kept and (self.value is None or self.value is MISSING):
            return variable(self.name, self.getter)  # a cache that was filled on first use
        # State that is rebound would silently stand still. Tracing again raises if it is read.
        rebound = kept and len(now) == len(before) and not _traced(before)
        is_state = rebound and (self.value is not None or not kept.isdisjoint(varying()))
        return self if is_state else None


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
    return Watch(name, getter, getter())


def _same_items(items: Collection[Any], before: list[Any]) -> bool:
    return len(items) == len(before) and (
        all(map(is_, items, before)) or all(map(_same, items, before))
    )


def items(name: str, container: Collection[Any]) -> list[Watch]:
    """For a list, a set or a dict."""
    if not isinstance(container, (dict, MappingProxyType)):
        before = list(container)
        return [Watch(name, partial(_same_items, container, before), True, (container, before))]
    if len(container) > FEW:
        return items(name, container.keys()) + items(name, container.values())
    # Apart, because a function that writes one key may still depend on the others.
    get = dict.get.__get__(container) if isinstance(container, dict) else container.get
    each = [variable(f"{name}[{key!r}]", partial(get, key, MISSING)) for key in container]
    return [variable(name, partial(len, container)), *each]


def _same_array(array: np.ndarray, form: tuple[Any, ...], before: bytearray) -> bool:
    in_place = array.nbytes > SMALL and array.flags.c_contiguous and array.dtype.kind in "biuf"
    return (array.shape, array.dtype) == form and before == (
        array.data if in_place else array.tobytes()
    )


def elements(name: str, array: np.ndarray) -> Watch:
    """For a NumPy array. It costs a copy, and a comparison at each call."""
    form = array.shape, array.dtype
    return Watch(name, partial(_same_array, array, form, bytearray(array.tobytes())), True)


def table(name: str, frame: Any) -> Watch:
    """For a pandas object."""
    return Watch(name, partial(frame.equals, frame.copy()), True)


def generator_state(generator: Any) -> Any:
    """Something that changes whenever the generator, or the module of one, is drawn from."""
    if generator is random or isinstance(generator, random.Random):
        return generator.getstate()
    if isinstance(generator, np.random.Generator):
        state = generator.bit_generator.state
    else:
        state = generator.get_state(legacy=False)
    return [x.tobytes() if isinstance(x, np.ndarray) else x for x in flatten(state)[0]]
