"""`t[key]` and `t[key] = value`, with all of NumPy's kinds of index.

A key becomes a setting with one entry per axis: `None` for a new axis, an int, a slice's
`(start, length, step)`, or the word "array" for an operand. An eager call passes its ints as
operands too, under the word "int", so that a loop over `t[i]` compiles once.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import partial
from math import prod
from sys import getrefcount
from typing import Any

import numpy as np

from ..core.dispatch import apply
from ..core.errors import located
from ..core.mode import current
from ..core.program import Attrs
from ..core.tensor import Tensor, View, as_tensor, as_value, overwrite, refuse_leaf
from ..core.trace import TracingError
from ..lowering.nodes import broadcast_shapes
from ..lowering.windows import Move, Window
from ..names.opcodes import OpCode
from .arithmetic import where
from .declaring import ArrayLike, also, composite, public
from .primitives import (
    Shape,
    broadcast,
    cast,
    gather,
    in_range,
    iota,
    regroup,
    relabel,
    scatter,
    update,
    view,
)

__all__ = ["copyto"]

Key = tuple[Any, ...]


def _window(key: Key) -> Window:
    """The view that a key's slices take. An axis that an operand indexes stays at 0."""
    starts: list[int] = []
    axes: list[tuple[int, Move]] = []
    for entry in key:
        if entry is None:
            axes.append((1, ()))
        elif isinstance(entry, tuple):
            axes.append((entry[1], ((len(starts), entry[2]),)))
            starts.append(entry[0])
        else:
            starts.append(0 if isinstance(entry, str) else entry)
    return Window.of([length for length, _ in axes], starts, [move for _, move in axes])


def wrapped(index: Tensor, length: int, axis: int) -> Tensor:
    """Indices along an axis, checked, and with the negative ones counted from its end."""
    message = f"index {{}} is out of range for axis {axis}, of length {length}"
    index = in_range(index, low=-length, high=length, message=message)
    return where(index < 0, index + length, index)


def _rows(shape: Shape, key: Key, indices: Sequence[Tensor], place: int) -> tuple[Shape, Tensor]:
    """The tensor's shape as a table whose rows the key takes whole, and the rows that it takes.

    The axes of the indices, broadcast together, come after `place` other axes of the result.
    """
    lead = len(shape)
    while key[-1] == (0, shape[lead - 1], 1):
        key, lead = key[:-1], lead - 1
    together = broadcast_shapes(*(index.shape for index in indices))
    window = _window(key)
    after = (1,) * (len(window.shape) - place)
    entries = [entry for entry in key if entry is not None]
    picked = [axis for axis, entry in enumerate(entries) if isinstance(entry, str)]
    result = (*window.shape[:place], *together, *window.shape[place:])
    terms = []
    for axis, index in zip(picked, indices, strict=True):
        if entries[axis] == "array":
            index = wrapped(index, shape[axis], axis)
        terms.append(regroup(index * prod(shape[axis + 1 : lead]), shape=index.shape + after))
    if len(picked) < lead and 0 not in shape[:lead]:
        numbers = view(
            regroup(iota(length=prod(shape[:lead])), shape=shape[:lead]), **window._asdict()
        )
        spaced = (*window.shape[:place], *[1] * len(together), *window.shape[place:])
        terms.append(regroup(numbers, shape=spaced))
    if 0 in [shape[axis] for axis in picked] and 0 not in together:
        raise IndexError("cannot take an element of an empty axis")
    return (prod(shape[:lead]), *shape[lead:]), broadcast(sum(terms[1:], terms[0]), result)


def _code(*specs: Any, key: Key, **_: Any) -> OpCode:
    return OpCode.MOVEMENT_GATHER if "array" in key else OpCode.GETANDSET_SELECT


@composite("index", _code, linear=True, touches_part="reads")
def _index(x: Tensor, *indices: Tensor, key: Key, place: int = 0) -> Tensor:
    if not indices:
        return view(x, **_window(key)._asdict())
    table, rows = _rows(x.shape, key, indices, place)
    return gather(regroup(x, shape=table), rows)


def _spread(values: Tensor, shape: Shape, like: Tensor) -> Tensor:
    spare = max(0, values.ndim - len(shape))
    if spare and prod(values.shape[:spare]) == 1:
        values = regroup(values, shape=values.shape[spare:])
    return broadcast(cast(values, dtype=like.dtype.name), shape)


@composite("assign", OpCode.GETANDSET_ASSIGN, linear=True, touches_part="writes")
def assign(
    x: Tensor, values: Tensor, *indices: Tensor, key: Key, place: int = 0, add: bool = False
) -> Tensor:
    """`x`, with `values` written, or added, at a key."""
    if indices:
        table, rows = _rows(x.shape, key, indices, place)
        values = _spread(values, rows.shape + table[1:], x)
        changed = scatter(regroup(x, shape=table), rows, values, add=add, unique="array" not in key)
        result = regroup(changed, shape=x.shape)
    else:
        window = _window(key)
        result = update(x, _spread(values, window.shape, x), add=add, **window._asdict())
    return relabel(result, layout=x.layout) if x.layout else result


def _item(item: Any) -> Any:
    """An item of a key, as a Python index, a tensor of integers, or a NumPy array of bools."""
    if item is None or item is ... or type(item) in (int, slice):
        return item
    if isinstance(item, np.integer):
        return int(item)
    index = as_tensor(list(item) if isinstance(item, range) else item)
    if index.dtype == bool:
        try:
            return index.numpy()
        except TracingError:
            message = "a traced mask would give a shape that depends on the data: use nts.where"
            raise TracingError(message) from None
    if index.spec.floating and (index.size or isinstance(item, (Tensor, np.ndarray))):
        raise IndexError(f"an index must be integer or bool, not {index.dtype}")
    return index if index.size else cast(index, dtype="int64")


def parse_key(shape: Shape, key: Any) -> tuple[list[Any], dict[str, Any]]:
    """The operands and settings with which `index` and `assign` do what NumPy does for `key`."""
    items = [_item(item) for item in (key if isinstance(key, tuple) else (key,))]
    used = sum(
        x.ndim if isinstance(x, np.ndarray) else x is not None and x is not ... for x in items
    )
    ellipses = sum(item is ... for item in items)
    if used > len(shape) or ellipses > 1:
        raise IndexError(
            f"too many indices for shape {shape}"
            if ellipses < 2
            else "only one ... may stand in an index"
        )
    fancy = [n for n, item in enumerate(items) if isinstance(item, (int, Tensor, np.ndarray))]
    arrays = any(not isinstance(items[n], int) for n in fancy)
    entries: list[Any] = []
    operands: list[Any] = []
    axis = place = 0
    for n, item in enumerate([*items, *[...] * (not ellipses)]):
        if (
            fancy and n == fancy[0] and fancy[-1] - n < len(fancy)
        ):  # side by side, they stay in place
            place = len(entries)
        if item is None:
            entries.append(None)
        elif item is ...:
            entries += [(0, length, 1) for length in shape[axis : axis + len(shape) - used]]
            axis += len(shape) - used
        elif isinstance(item, np.ndarray):
            if item.shape != shape[axis : axis + item.ndim] or not item.ndim:
                raise IndexError(
                    f"a mask of shape {item.shape} does not fit {shape} at axis {axis}"
                )
            entries += ["array"] * item.ndim
            operands += item.nonzero()
            axis += item.ndim
        else:
            entry, operand = _entry(item, axis, shape[axis], arrays or current().trace is not None)
            entries.append(entry)
            operands += operand
            axis += 1
    return operands, {"key": tuple(entries), **({"place": place} if place and arrays else {})}


def _entry(item: Any, axis: int, length: int, static: bool) -> tuple[Any, list[Any]]:
    if isinstance(item, slice):
        taken = range(*item.indices(length))
        return (taken.start if taken else 0, len(taken), taken.step if len(taken) > 1 else 1), []
    if isinstance(item, Tensor):
        return "array", [item]
    if not -length <= operator.index(item) < length:
        raise IndexError(f"index {item} is out of range for axis {axis}, of length {length}")
    return (item % length, []) if static else ("int", [item % length])


def _parsed(x: Tensor, key: Any) -> tuple[list[Any], dict[str, Any]]:
    try:
        return parse_key(x.shape, key)
    except (IndexError, TypeError, ValueError) as error:
        raise located(error, f"G_SELECT of {x.shape}") from None


def _take(operands: Sequence[Any], settings: dict[str, Any], x: Tensor) -> Tensor:
    return _index(x, *operands, **settings)


def getitem(x: Tensor, key: Any) -> Tensor:
    operands, settings = _parsed(x, key)
    result = _index(x, *operands, **settings)
    whole_key = key if isinstance(key, tuple) else (key,)
    if "array" in settings["key"] or not (result.ndim or ... in whole_key):
        return result
    return View(result._value, x, partial(_take, operands, settings))


def _write(x: Tensor, values: Any, operands: Sequence[Any], settings: dict[str, Any]) -> None:
    if type(x) is View and x._base is not None:
        copyto(x, assign(x, values, *operands, **settings))
        return
    inputs = [as_value(each) for each in (values, *operands)]
    if type(values) is View:
        values._seen = None  # it may be what keeps `x` from being written in place
    alone = current().trace is None and getrefcount(x._value) == getrefcount(x._value.data) == 2
    refuse_leaf(whole := as_value(x))
    # The tape and tangents keep all but intermediate values, and would see the change.
    kept = whole.mask and (whole.record is None or whole.record.operator is None or whole.tangents)
    seen = not whole.mask and any(each.mask for each in inputs)
    donated = 0 if alone and not kept and not seen else None
    overwrite(x, apply(assign, [whole, *inputs], Attrs(settings), donated=donated)[0])


def setitem(x: Tensor, key: Any, values: ArrayLike) -> None:
    if (
        isinstance(key, (Tensor, np.ndarray))
        and key.dtype == bool
        and key.shape == x.shape[: key.ndim]
    ):
        values = as_tensor(values)
        if (
            values.ndim <= x.ndim - key.ndim
        ):  # the same for each place, so the count does not matter
            mask = regroup(key, shape=key.shape + (1,) * (x.ndim - key.ndim))
            copyto(x, where(mask, cast(values, dtype=x.dtype.name), x))
            return
    _refuse_lost_gradient(x, values)
    _write(x, values, *_parsed(x, key))


def _refuse_lost_gradient(x: Tensor, values: Any) -> None:
    if isinstance(values, Tensor) and not x.spec.floating and values.requires_grad:
        message = (
            f"writing into a tensor of {x.dtype} would drop the gradient: make it a float tensor"
        )
        raise located(TypeError(message))


@public
def copyto(x: Tensor, values: ArrayLike, casting: Any = "same_kind") -> Tensor:
    """Write `values` over all of `x`, and through it if it is a view. Gives `x`."""
    if not isinstance(x, Tensor):
        np.copyto(x, np.asarray(values), casting)
        return x
    values = as_tensor(values)
    if values.spec is not x.spec:
        if not values.spec.weak and not np.can_cast(values.dtype, x.dtype, casting):
            raise TypeError(f"cannot write {values.dtype} into a tensor of {x.dtype} in place")
        values = assign(x, values, key=tuple((0, length, 1) for length in x.shape))
    if type(x) is not View or x._base is None:
        overwrite(x, as_value(values))
    elif isinstance(take := x._take, partial) and take.func is _take:
        x._seen = None
        _write(x._base, values, *take.args)
    else:
        base = x._base
        places = take(regroup(iota(length=base.size), shape=base.shape))
        flat = assign(regroup(base, shape=(base.size,)), values, places, key=("array",))
        copyto(base, regroup(flat, shape=base.shape))
    return x


also(getitem, "getitem")
also(setitem, "setitem")
