"""`t[key]` and `t[key] = value`, with all of NumPy's kinds of index."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from ...core.dispatch import apply
from ...core.errors import located
from ...core.hooks import hooks
from ...core.locks import exclusively
from ...core.mode import current
from ...core.operator import Operator
from ...core.program import Attrs
from ...core.roots import mark_root
from ...core.tensor import Number, Tensor, View, as_tensor, as_value, overwrite, refuse_leaf
from ...core.value import Value
from ...ir.nodes import broadcast_shapes
from ...ir.windows import Move, Window
from ...names.opcodes import OpCode
from ...runtime.memory import own_memory
from ..arguments import ArrayLike
from ..creation import common_dtype, copy, narrowing
from ..declaration import declare
from ..elementwise.arithmetic import only, where
from ..primitives import Shape, broadcast, cast, gather, iota, regroup, scatter, update, view
from ..publishing import explained, public
from .bounds import TracedKey, traced_key, wrapped
from .keys import Key, parse_key, plain_key, slicing
from .views import (
    Component,
    Place,
    Shifted,
    assign_strided,
    fitted,
    is_view,
    place_of,
    shaped_like,
    shifted,
    view_at,
)

__all__ = ["copyto"]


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


def _rows(shape: Shape, key: Key, indices: Sequence[Tensor], place: int) -> tuple[Shape, Tensor]:
    """The tensor's shape as a table whose rows the key takes whole, and the rows that it takes.

    The axes of the indices, broadcast together, come after `place` other axes of the result.
    An index beyond those that the key names stands for a 0-d mask, and only broadcasts.
    """
    lead = len(shape)
    while len(key) > place and lead and key[-1] == (0, shape[lead - 1], 1):
        key, lead = key[:-1], lead - 1
    try:
        together = broadcast_shapes(*(index.shape for index in indices))
    except ValueError as error:
        raise IndexError(f"the indices do not fit each other: {error}") from None
    window = _window(key)
    after = (1,) * (len(window.shape) - place)
    entries = [entry for entry in key if entry is not None]
    picked = [axis for axis, entry in enumerate(entries) if isinstance(entry, str)]
    result = (*window.shape[:place], *together, *window.shape[place:])
    terms = [as_tensor(np.int64(0))]
    for axis, index in zip(picked, indices, strict=False):
        if entries[axis] == "array" and 0 not in together:
            if not shape[axis]:
                raise IndexError(f"cannot take an element of axis {axis}, which is empty")
            index = wrapped(index, shape[axis], axis)
        rows = cast(index, dtype="int64") * prod(shape[axis + 1 : lead])
        terms.append(regroup(rows, shape=index.shape + after))
    if len(picked) < lead and 0 not in shape[:lead]:
        numbers = view(
            regroup(iota(length=prod(shape[:lead])), shape=shape[:lead]), **window._asdict()
        )
        spaced = (*window.shape[:place], *[1] * len(together), *window.shape[place:])
        terms.append(regroup(numbers, shape=spaced))
    return (prod(shape[:lead]), *shape[lead:]), broadcast(sum(terms[1:], terms[0]), result)


def _code(*specs: Any, key: Key, **_: Any) -> OpCode:
    return OpCode.MOVEMENT_GATHER if "array" in key else OpCode.GETANDSET_SELECT


@declare("index", _code, linear=True, touches_part="reads")
def _index(x: Tensor, *indices: Tensor, key: Key, place: int = 0) -> Tensor:
    if not indices:
        return view(x, **_window(key)._asdict())
    table, rows = _rows(x.shape, key, indices, place)
    return gather(regroup(x, shape=table), rows)


@declare("assign", OpCode.GETANDSET_ASSIGN, linear=True, touches_part="writes")
def assign(
    x: Tensor, values: Tensor, *indices: Tensor, key: Key, place: int = 0, add: bool = False
) -> Tensor:
    """`x`, with `values` written, or added, at a key."""
    if indices:
        table, rows = _rows(x.shape, key, indices, place)
        values = fitted(values, rows.shape + table[1:], x)
        unique = "array" not in key
        return shaped_like(
            x, scatter(regroup(x, shape=table), rows, values, add=add, unique=unique)
        )
    window = _window(key)
    changed = update(x, fitted(values, window.shape, x), add=add, **window._asdict())
    return shaped_like(x, changed)


def _lags(x: View) -> bool:
    """Whether the view's base has changed, so that reading it takes all of it anew."""
    eager = x._mode == current() and x._mode.trace is None
    return eager and x._seen() is not x._base._value


def _is_narrower(place: Place, x: View) -> bool:
    """Whether it is a part of a view at a traced place, which need not be gathered whole."""
    return type(place) is Shifted and place.twin.size < x.size and x._mode == current()


def _part(x: Tensor, plain: Key) -> tuple[list[Value], Attrs, Place]:
    """`slicing`, for a tensor or a view."""
    whole = place_of(x)
    operands, attrs, place = slicing(whole.fixed, plain, current().trace is not None)
    return operands, attrs, whole.moved(place)


def _at_traced_place(x: Tensor, key: TracedKey) -> Tensor:
    """The view that `key.first` takes. Unless it is read, it costs nothing."""
    *_, first = _part(x, plain_key(key.first) or ())
    place = shifted(place_of(x), first.fixed, key.shifts)
    value = as_value(place(x._base if is_view(x) else x))
    value.squares = as_value(x).squares
    return view_at(place, x, value)


def _at_traced_index(x: Tensor, key: TracedKey, part: Tensor) -> Tensor:
    """`part`, which is `x[i]`, as the view that NumPy gives for an integer."""
    if not part.shape or (rest := plain_key(key.rest)) is None:
        return part
    *_, first = _part(x, plain_key(key.first) or ())
    place = shifted(place_of(x), slicing(first.fixed, rest, True)[2], key.shifts)
    return view_at(place, x, as_value(part))


def getitem(x: Any, key: Any) -> Tensor:
    traced = current().trace and isinstance(x, Tensor) and traced_key(x.shape, key)
    if traced and traced.has_window:
        return getitem(_at_traced_place(x, traced), traced.rest)
    if not isinstance(x, Tensor) or (plain := plain_key(key)) is None:
        operands, settings = parse_key(x.shape, key)
        part = _index(x, *operands, **settings)
        return _at_traced_index(x, traced, part) if traced else part
    operands, attrs, place = _part(x, plain)
    if is_view(x) and (_lags(x) or _is_narrower(place, x)):
        value = as_value(place(x._base))
    else:
        (value,) = apply(_index, inputs := [as_value(x), *operands], attrs)
        value.squares = inputs[0].squares
        if inputs[0].root_of:
            mark_root(value, _index, inputs, attrs)
    return view_at(place, x, value) if value.spec.shape or ... in plain else Number(value)


def _write(
    writer: Operator,
    x: Tensor,
    values: Any,
    operands: Sequence[Any],
    settings: dict[str, Any],
) -> None:
    """Change a tensor that owns its elements: in place, unless something else can see them."""
    inputs = [as_value(each) for each in (values, *operands)]
    alone = current().trace is None and own_memory([x], rebinding=True)
    refuse_leaf(whole := as_value(x))
    # The tape and tangents keep all but intermediate values, and would see the change.
    kept = whole.mask and (whole.record is None or whole.record.operator is None or whole.tangents)
    seen = not whole.mask and any(each.mask for each in inputs)
    donated = 0 if alone and not kept and not seen else None
    overwrite(x, apply(writer, [whole, *inputs], Attrs(settings), donated=donated)[0])


def _write_through(x: View, place: Place, values: Any) -> None:
    """Write to the view `x`, or to a part of it, at `place`."""
    if not place.twin.flags.writeable:
        raise located(ValueError("this view is read-only, as NumPy's is: write to a .copy()"))
    _write(assign_strided, x._base, values, *place.arguments(x._base.size))


def _accepted(x: Any, values: ArrayLike) -> ArrayLike:
    """`values`, unless the dtype of `x` would lose their gradient or cannot hold a number."""
    dtype = (x._base if is_view(x) else x).dtype
    if type(values) is not float:
        narrowing(
            values, x.dtype if dtype.kind == "c" and type(place_of(x)) is Component else dtype
        )
    if (
        dtype.kind not in "fc"
        and not isinstance(values, (int, float))
        and as_tensor(values).requires_grad
    ):
        message = f"writing into a tensor of {dtype} would drop the gradient: make it a float one"
        raise located(TypeError(message))
    return (
        np.asarray(values, dtype) if dtype.kind in "iu" and type(values) in (int, float) else values
    )


def setitem(x: Tensor, key: Any, values: ArrayLike, add: bool = False) -> None:
    """`x[key] = values`; with `add`, `np.add.at`, in which a repeated index counts each time."""
    exclusively([x._base if is_view(x) else x], _set, x, key, _accepted(x, values), add)


def _set(x: Tensor, key: Any, values: ArrayLike, add: bool) -> None:
    if (traced := current().trace and traced_key(x.shape, key)) and traced.has_window:
        x, key = _at_traced_place(x, traced), traced.rest
    masked = isinstance(key, (Tensor, np.ndarray)) and key.dtype == bool
    if masked and not add and key.shape == x.shape[: key.ndim]:
        values, rest = as_tensor(values), x.shape[key.ndim :]
        if values.shape[: -len(rest) or None] in ((), (1,)):
            # All places get the same, so their number does not matter, and the mask may be traced.
            mask = regroup(key, shape=key.shape + (1,) * len(rest))
            _store(x, where(mask, fitted(values, rest, x), x))
            return
    if is_view(x) and not add and (plain := plain_key(key)) is not None:
        *_, place = _part(x, plain)
        _write_through(x, place, values)
        return
    operands, settings = parse_key(x.shape, key)
    if add:
        settings["add"] = True
    if is_view(x):
        _write_through(x, place_of(x), assign(x, values, *operands, **settings))
    else:
        _write(assign, x, values, operands, settings)


def _store(x: Tensor, result: Tensor, casting: Any = "same_kind") -> Tensor:
    """`copyto`, for a result that nothing else holds: `x` may take its place on the tape."""
    result = as_tensor(result)
    if result.spec is x.spec and not is_view(x):
        overwrite(x, as_value(result))
        return x
    dtype = common_dtype([x, result]) if result.spec.weak else result.dtype
    if not np.can_cast(dtype, x.dtype, casting):
        raise TypeError(f"cannot write {dtype} into a tensor of {x.dtype} in place")
    setitem(x, ..., result)
    return x


@public
def copyto(
    x: Tensor, values: ArrayLike, casting: Any = "same_kind", where: ArrayLike = True
) -> Tensor:
    """Write `values` over `x`, and through it if it is a view. Gives `x`."""
    if not isinstance(x, Tensor):
        np.copyto(x, np.asarray(values), casting, np.asarray(where))
        return x
    values = as_tensor(values)
    if where is not True:
        values = only(copyto(copy(x), values, casting), where, x)
    return _store(x, copy(values) if values.spec is x.spec else values, casting)


hooks.getitem, hooks.setitem, hooks.store = getitem, setitem, explained(_store, "copyto")
