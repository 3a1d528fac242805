"""The methods of ufuncs: `reduce`, `accumulate`, `outer` and `at`."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..core.expansion import traced
from ..core.hooks import FUNCTIONS
from ..core.tensor import Tensor, as_tensor
from ..names.opcodes import OpCode
from .arguments import ArrayLike, Axes, axes_of, axis_of
from .control.loop_nodes import Loop
from .control.loops import run_loop
from .creation import asarray, full_like
from .declaration import declare
from .elementwise.arithmetic import only
from .primitives import (
    argsort_rows,
    arrange,
    broadcast,
    gather,
    regroup,
    scatter,
    select,
    zeros_for,
)
from .publishing import delivered, public
from .shape import indexing
from .shape.keys import Key, parse_key
from .shape.reshape import concatenate
from .shape.views import shaped_like

# The ufuncs whose operands may be grouped at will, and the functions that already reduce by them.
_ASSOCIATIVE = {
    **{"add": "sum", "multiply": "prod", "maximum": "max", "minimum": "min"},
    **{"logical_and": "all", "logical_or": "any"},
    **dict.fromkeys(("logical_xor", "bitwise_and", "bitwise_or", "bitwise_xor"), ""),
    **dict.fromkeys(("fmax", "fmin", "hypot", "logaddexp", "logaddexp2"), ""),
}
_RUNNING = {"add": "cumsum", "multiply": "cumprod"}


def _prepared(name: str, array: ArrayLike, dtype: DTypeLike | None) -> Tensor:
    """The elements, in the dtype that NumPy combines them in."""
    x = as_tensor(array)
    dtype = getattr(np, name).reduce(np.zeros(1, x.dtype), dtype=dtype).dtype
    return x if x.dtype == dtype else x.astype(dtype)


def _by_halves(name: str, x: Tensor, axes: tuple[int, ...], keepdims: bool) -> Tensor:
    kept = [n for n in range(x.ndim) if n not in axes]
    shape = tuple(x.shape[n] for n in kept)
    rows = regroup(arrange(x, [*axes, *kept]), shape=(math.prod(x.shape[n] for n in axes), *shape))
    if (identity := getattr(np, name).identity) is not None:
        first = as_tensor(np.array(identity).astype(x.dtype))
        rows = concatenate([broadcast(first, (1, *shape)), rows])
    elif not len(rows):
        raise ValueError("there is no result along an empty axis: give initial=")
    while len(rows) > 1:
        half = len(rows) // 2
        pairs = FUNCTIONS[name](rows[:half], rows[half : 2 * half])
        rows = concatenate([pairs, rows[-1:]]) if len(rows) % 2 else pairs
    spaced = tuple(1 if n in axes else length for n, length in enumerate(x.shape))
    return regroup(rows, shape=spaced if keepdims else shape)


def _neutral(name: str, initial: ArrayLike) -> ArrayLike:
    """What stands for the elements that `where` leaves out."""
    if (identity := getattr(np, name).identity) is not None:
        return identity
    if initial is None:
        raise ValueError("where= may leave no element: give initial= too")
    return initial  # of an extreme, which a repeat does not change


def _reduce(name: str) -> Callable[..., Any]:
    def reduce(
        array: ArrayLike,
        axis: Axes = 0,
        dtype: DTypeLike | None = None,
        out: Any = None,
        keepdims: bool = False,
        initial: ArrayLike = None,
        where: ArrayLike = True,
    ) -> Tensor:
        """The elements along `axis`, combined into one."""
        x = _prepared(name, array, dtype)
        if where is not True:
            x = only(x, where, _neutral(name, initial))
        axes = axes_of(None if not x.ndim and axis in (0, -1) else axis, x.ndim)
        if initial is not None and 0 in [x.shape[n] for n in axes]:
            result = full_like(x.sum(axes, keepdims=keepdims), initial, x.dtype)
            return delivered(result, out)
        if _ASSOCIATIVE[name]:
            result = FUNCTIONS[_ASSOCIATIVE[name]](x, axes, keepdims=keepdims)
        else:
            result = _by_halves(name, x, axes, keepdims)
        if initial is not None:
            result = FUNCTIONS[name](result, as_tensor(initial).astype(x.dtype))
        return delivered(result if result.dtype == x.dtype else result.astype(x.dtype), out)

    return reduce


def _running(function: Callable[..., Tensor], rows: Tensor) -> Tensor:
    """Neighbours are combined, and the running results of those pairs give every second one."""
    if len(rows) < 2:
        return rows
    odd = _running(function, function(rows[:-1:2], rows[1::2]))
    result = zeros_for(rows)
    parts = ((0, rows[:1]), (1, odd), (2, function(odd[: (len(rows) - 1) // 2], rows[2::2])))
    for start, part in parts:
        result[start : start + 2 * len(part) : 2] = part
    return result


@declare("ufunc_accumulate", OpCode.REDUCE_CUMSUM)
def _accumulated(x: Tensor, ufunc: str, axis: int) -> Tensor:
    return _running(FUNCTIONS[ufunc], x.swapaxes(0, axis)).swapaxes(0, axis)


def _accumulate(name: str) -> Callable[..., Any]:
    def accumulate(
        array: ArrayLike, axis: int = 0, dtype: DTypeLike | None = None, out: Any = None
    ) -> Tensor:
        """Along `axis`, each element combined with those before it."""
        x = _prepared(name, array, dtype)
        axis = axis_of(axis, x.ndim)
        if name in _RUNNING:
            return delivered(FUNCTIONS[_RUNNING[name]](x, axis, x.dtype), out)
        return delivered(_accumulated(x, ufunc=name, axis=axis), out)

    return accumulate


def _outer(name: str) -> Callable[..., Any]:
    def outer(x: ArrayLike, y: ArrayLike, /, **options: Any) -> Tensor:
        """The function of each element of `x` with each of `y`."""
        x, y = asarray(x), asarray(y)
        return FUNCTIONS[name](regroup(x, shape=x.shape + (1,) * y.ndim), y, **options)

    return outer


@declare("ufunc_at", OpCode.GETANDSET_ASSIGN)
def _applied_at(x: Tensor, *args: Tensor, ufunc: str, key: Key, place: int = 0) -> Tensor:
    """`args` are the second operand if there is one, and the key's indices.

    Sorting brings the repeats of an index together, and one loop takes them in their order.
    """
    function: Any = FUNCTIONS[ufunc]
    shape, rows = indexing._rows(x.shape, key, args[function.nin - 1 :], place)
    if not rows.size:
        return x
    table, order = regroup(x, shape=shape), argsort_rows(rows.ravel())
    spread = (broadcast(each, rows.shape + shape[1:]) for each in args[: function.nin - 1])
    values = [gather(regroup(each, shape=(rows.size, *shape[1:])), order) for each in spread]
    rows = gather(rows.ravel(), order)
    sliced = [rows != concatenate([[-1], rows])[:-1], gather(table, rows), *values]

    def step(last: Tensor, is_first: Tensor, start: Tensor, *value: Tensor) -> list[Tensor]:
        result = function(select(is_first, start, last), *value)
        if result.spec.floating and not x.spec.floating:
            raise TypeError(f"cannot {ufunc} in a tensor of {x.dtype}: make it a float one")
        return [result.astype(x.dtype)] * 2

    start = zeros_for(table[0])
    specs = [start.spec, *(each.spec.replace(shape=each.shape[1:]) for each in sliced)]
    body, constants = traced(step, specs)
    loop = Loop(body, carries=1, sliced=len(sliced), length=rows.size)
    _, results = run_loop(loop, [start, *sliced, *map(Tensor, constants)])
    return shaped_like(x, scatter(table, rows, results, add=False))  # the last write stays


def _at(name: str, operands: int) -> Callable[..., Any]:
    def at(x: Any, key: Any, /, *others: ArrayLike) -> None:
        """Change `x[key]` in place, once for each time that an index is repeated."""
        if len(others) != operands - 1:
            raise TypeError("needs a second operand" if not others else "takes one operand only")
        whole, values = as_tensor(x), [*map(as_tensor, others)]
        if values and values[0].spec.floating and not whole.spec.floating:
            raise TypeError(f"cannot {name} {values[0].dtype} in a tensor of {whole.dtype}")
        if name in ("add", "subtract"):
            terms = values[0] if name == "add" else -values[0].astype(whole.dtype)
            indexing.setitem(whole, key, terms, add=True)
        else:
            indices, settings = parse_key(whole.shape, key)
            delivered(_applied_at(whole, *values, *indices, ufunc=name, **settings), whole)
        if whole is not x:
            delivered(whole, x)

    return at


def _attach(name: str, method: Callable[..., Any]) -> None:
    own = method.__name__
    method.__name__ = method.__qualname__ = f"{name}.{own}"
    method.__module__ = "autograd_nts"
    setattr(FUNCTIONS[name], own, public(method))


for _name, _function in list(FUNCTIONS.items()):
    if (_operands := getattr(_function, "nin", 0)) and hasattr(np, _name):
        if _operands == 2:
            _attach(_name, _outer(_name))
        if _name != "divmod":
            _attach(_name, _at(_name, _operands))
for _name in _ASSOCIATIVE:
    _attach(_name, _reduce(_name))
    _attach(_name, _accumulate(_name))
