"""What stands between the brackets of `t[key]`.

A key becomes a setting with one entry per axis: `None` for a new axis, an int, a slice's
`(start, length, step)`, or the word "array" for an operand. An eager call passes its ints as
operands too, under the word "int", so that a loop over `t[i]` compiles once.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from ...core.errors import located
from ...core.mode import current
from ...core.program import Attrs
from ...core.tensor import Number, Tensor, as_tensor, as_value
from ...core.value import Value
from ..creation import known
from ..primitives import Shape, cast
from .views import Place

Key = tuple[Any, ...]
_BOUNDS = frozenset({int, type(None)})


def _item(item: Any) -> Any:
    """An item of a key, as a Python index, a tensor of integers, or a NumPy array of bools."""
    if item is None or item is ... or type(item) in (int, slice):
        return item
    if hasattr(item, "__index__") and not isinstance(item, (Tensor, np.ndarray, bool, np.bool_)):
        return operator.index(item)
    if isinstance(item, (str, bytes)):
        raise IndexError(f"an index must be integer or bool, not {item!r}")
    index = as_tensor(list(item) if isinstance(item, range) else item)
    if index.dtype == bool:
        return known(index, "choose with nts.where in place of a mask")
    if index.spec.floating and (index.size or isinstance(item, (Tensor, np.ndarray))):
        raise IndexError(f"an index must be integer or bool, not {index.dtype}")
    return index if index.size else cast(index, dtype="int64")


def _spare_axes(items: Sequence[Any], shape: Shape) -> int:
    """How many axes an ellipsis stands for."""
    used = sum(
        x.ndim if isinstance(x, np.ndarray) else x is not None and x is not ... for x in items
    )
    if used > len(shape):
        raise IndexError(f"too many indices for shape {shape}")
    if sum(item is ... for item in items) > 1:
        raise IndexError("only one ... may stand in an index")
    return len(shape) - used


def _parsed(shape: Shape, key: Any) -> tuple[list[Any], dict[str, Any]]:
    items = [_item(item) for item in (key if isinstance(key, tuple) else (key,))]
    spare = _spare_axes(items, shape)
    fancy = [n for n, item in enumerate(items) if isinstance(item, (int, Tensor, np.ndarray))]
    arrays = any(not isinstance(items[n], int) for n in fancy)
    # Indices that stand side by side keep their place among the result's axes.
    anchor = fancy[0] if arrays and fancy[-1] - fancy[0] < len(fancy) else None
    entries: list[Any] = []
    operands: list[Any] = []
    flags: list[np.ndarray] = []
    axis = place = 0
    for n, item in enumerate(items):
        if n == anchor:
            place = len(entries)
        if item is None:
            entries.append(None)
        elif item is ...:
            entries += [(0, length, 1) for length in shape[axis : axis + spare]]
            axis += spare
        elif isinstance(item, np.ndarray):
            if item.shape != shape[axis : axis + item.ndim]:
                message = f"a mask of shape {item.shape} does not fit {shape} at axis {axis}"
                raise IndexError(message)
            (operands if item.ndim else flags).extend(np.atleast_1d(item).nonzero())
            entries += ["array"] * item.ndim
            axis += item.ndim
        else:
            entry, operand = _entry(item, axis, shape[axis], arrays or current().trace is not None)
            entries.append(entry)
            operands += operand
            axis += 1
    entries += [(0, length, 1) for length in shape[axis:]]
    return operands + flags, {"key": tuple(entries), **({"place": place} if place else {})}


def _entry(item: Any, axis: int, length: int, static: bool) -> tuple[Any, list[Any]]:
    if isinstance(item, slice):
        taken = range(*item.indices(length))
        return (taken.start if taken else 0, len(taken), taken.step if len(taken) > 1 else 1), []
    if isinstance(item, Tensor):
        return "array", [item]
    if not -length <= operator.index(item) < length:
        raise IndexError(f"index {item} is out of range for axis {axis}, of length {length}")
    return (item % length, []) if static else ("int", [item % length])


def parse_key(shape: Shape, key: Any) -> tuple[list[Any], dict[str, Any]]:
    """The operands and settings with which `index` and `assign` do what NumPy does for `key`."""
    try:
        return _parsed(shape, key)
    except (IndexError, TypeError, ValueError) as error:
        raise located(error, f"G_SELECT of {shape}") from None


def plain_key(key: Any) -> Key | None:
    """A key that takes a view or one element, with its slices as tuples so that it hashes."""
    items = []
    for item in key if isinstance(key, tuple) else (key,):
        if type(item) is slice:
            item = item.start, item.stop, item.step
            if not _BOUNDS.issuperset(map(type, item)):
                item = tuple(map(_bound, item))
        elif isinstance(item, np.integer) or _is_known_integer(item):
            item = int(item)
        elif not (type(item) is int or item is None or item is ...):
            return None
        items.append(item)
    return tuple(items)


def _is_known_integer(item: Any) -> bool:
    is_integer = type(item) is Number and item.dtype.kind in "iu"
    return is_integer and item.device == "cpu" and current().trace is None


def _bound(bound: Any) -> int | None:
    try:
        return None if bound is None else operator.index(bound)
    except TypeError as error:
        raise located(error, "a slice") from None


@lru_cache(4096)
def slicing(whole: Place, plain: Key, tracing: bool) -> tuple[list[Value], Attrs, Place]:
    """The operands and settings for a `plain_key`, and where its part of `whole` lies."""
    key = tuple(slice(*item) if type(item) is tuple else item for item in plain)
    operands, settings = parse_key(whole.twin.shape, key)
    part = whole.twin[key if ... in key else (*key, ...)]
    return [*map(as_value, operands)], Attrs(settings), Place(part)
