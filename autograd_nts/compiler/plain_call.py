"""A call without a trace of its own: the function itself, on tensor arguments."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from ..core.lending import Lent
from ..core.mode import current
from ..core.tensor import Number, Tensor, View
from ..core.value import Value, value_of
from .entry import check_writable
from .signature import as_argument

_READY = frozenset((Tensor, Number, View, int, bool, str, type(None)))


def _is_ready(x: Any, as_given: bool = False) -> bool:
    """Whether it holds nothing to convert. It may say no where that is so."""
    if type(x) in (dict, list, tuple):
        if as_given and type(x) is not tuple:
            return True
        items = x.values() if type(x) is dict else x
        return _READY.issuperset(map(type, items)) or all(map(_is_ready, items))
    return type(x) in _READY or isinstance(x, Tensor)


def call_plainly(
    f: Callable[..., Any], as_given: Collection[int | str], args: Any, kwargs: dict[str, Any]
) -> Any:
    """The lists and dicts at `as_given` may keep growing, so they are not searched for arrays."""
    if not kwargs and _READY.issuperset(map(type, args)):
        return f(*args)
    given: list[Any] = []
    for x in () if kwargs else args:
        if type(x) is float and current().trace is None:
            x = Number(value_of(x))
        elif not (type(x) in _READY or _is_ready(x, len(given) in as_given)):
            break
        given.append(x)
    if not kwargs and len(given) == len(args):
        return f(*given)
    return _with_loans(f, as_given, args, kwargs)


def _with_loans(
    f: Callable[..., Any], as_given: Collection[int | str], args: Any, kwargs: dict[str, Any]
) -> Any:
    """The call with tensors in place of arrays. Changes to those go back to the caller."""
    arrays: list[tuple[np.ndarray, Tensor, Value]] = []  # with the value that the tensor had
    loans: dict[int, Lent] = {}

    def convert(leaf: Any) -> Any:
        if type(leaf) is not np.ndarray or current().trace is not None:
            return as_argument(leaf)
        arrays.append((leaf, Tensor(value := value_of(leaf)), value))
        return arrays[-1][1]

    def given(key: int | str, x: Any) -> Any:
        if type(x) is np.ndarray or type(x) is float:
            return convert(x)
        if _is_ready(x, key in as_given):
            return x
        if id(x) not in loans:
            loans[id(x)] = Lent(x, convert)
        return loans[id(x)].copy

    try:
        named = {key: given(key, x) for key, x in kwargs.items()} if kwargs else kwargs
        return f(*map(given, range(len(args)), args), **named)
    finally:
        for loan in loans.values():
            loan.give_back()
        for array, tensor, value in arrays:
            if tensor._value.data is not value.data:
                check_writable(array, [each for each, *_ in arrays])
                array[...] = tensor._value.array()
