"""Sums, extremes and orders along axes."""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ...core.tensor import Tensor, as_tensor
from ...ir.spec import Spec
from ...ir.windows import Window
from ...names.opcodes import OpCode
from ..arguments import ArrayLike, Axes, axes_of, axis_of
from ..creation import asarray, astype, full, inexact, precise
from ..declaration import declare
from ..elementwise.arithmetic import mask_for, maximum, minimum, only, where
from ..primitives import argsort_rows, arrange, cumsum_rows, iota, reduce, regroup, view
from ..publishing import public
from ..shape.reshape import concatenate, flatten, swapaxes
from ..shape.select import picked

__all__ = [
    "all", "amax", "amin", "any", "argmax", "argmin", "argsort", "cumsum", "max", "mean", "min",
    "sum",
]  # fmt: skip

BLOCK = 2048  # elements of a long row


def reduced(x: Tensor, combine: str, axis: Axes, keepdims: bool) -> Tensor:
    """The primitive `reduce`, with NumPy's arguments."""
    axes = () if not x.ndim and axis in (0, -1) else axes_of(axis, x.ndim)
    if combine in ("maximum", "minimum") and 0 in [x.shape[n] for n in axes]:
        raise ValueError(f"there is no {combine} along an empty axis")
    result = reduce(x, combine=combine, axes=axes)
    shape = tuple(length for n, length in enumerate(x.shape) if n not in axes)
    return result if keepdims else regroup(result, shape=shape)


def as_rows(x: Tensor, axis: Axes) -> Tensor:
    """`x` with the axes `axis` moved to the end, and joined there."""
    axes = axes_of(axis, x.ndim)
    kept = [n for n in range(x.ndim) if n not in axes]
    shape = (*(x.shape[n] for n in kept), prod(x.shape[n] for n in axes))
    return regroup(arrange(x, [*kept, *axes]), shape=shape)


def widened(x: Tensor) -> Tensor:
    """As in NumPy, small integers and bools are summed in 64 bits."""
    return x if x.spec.floating else astype(x, "u8" if x.dtype.kind == "u" else "i8")


def _sum_code(x: Spec, axis: Axes = None, reduce_all: bool = False, **_: Any) -> OpCode:
    return OpCode.REDUCE_REDUCESUMALL if axis is None or reduce_all else OpCode.REDUCE_REDUCESUM


@declare("reduce_sum", _sum_code, linear=True)
def reduce_sum(
    x: Tensor, axis: Axes = None, keepdims: bool = False, reduce_all: bool = False
) -> Tensor:
    return reduced(widened(x), "add", None if reduce_all else axis, keepdims)


@declare("reduce_mean", OpCode.REDUCE_REDUCEMEAN, linear=True)
def reduce_mean(
    x: Tensor, axis: Axes = None, keepdims: bool = False, reduce_all: bool = False
) -> Tensor:
    axes = axes_of(None if reduce_all else axis, x.ndim)
    total = reduced(precise(x), "add", axes, keepdims)
    return astype(total / prod(x.shape[n] for n in axes), inexact(x).dtype)


@declare("reduce_max", OpCode.REDUCE_REDUCEMAX)
def reduce_max(x: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
    return reduced(x, "maximum", axis, keepdims)


@declare("reduce_min", OpCode.REDUCE_REDUCEMIN)
def reduce_min(x: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
    return reduced(x, "minimum", axis, keepdims)


@public
def sum(
    x: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
    initial: ArrayLike = None,
    where: ArrayLike = True,
) -> Tensor:
    """The sum over `axis`, by default over all. Floats are added up in float64."""
    x = only(x, where, 0)
    if dtype is None:
        total = reduce_sum(x, axis=axis, keepdims=keepdims)
    else:
        total = astype(reduce_sum(astype(x, dtype), axis=axis, keepdims=keepdims), dtype)
    return total if initial is None else total + astype(initial, total.dtype)


@public
def mean(
    x: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
    where: ArrayLike = True,
) -> Tensor:
    """The mean over `axis`, by default over all."""
    x = x if dtype is None else astype(x, dtype)
    if where is True:
        return reduce_mean(x, axis=axis, keepdims=keepdims)
    x = inexact(as_tensor(x))
    total = sum(precise(x), axis, keepdims=keepdims, where=where)
    return astype(total / sum(mask_for(x, where), axis, keepdims=keepdims), x.dtype)


def _limits(dtype: np.dtype) -> tuple[Any, Any]:
    """The least and the largest element of a dtype."""
    if dtype.kind in "iu":
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    return (-np.inf, np.inf) if dtype.kind in "fc" else (False, True)


def _extreme(
    over: Any, of_two: Any, x: ArrayLike, axis: Axes, keepdims: bool, initial: Any, mask: Any
) -> Tensor:
    if initial is None:
        if mask is not True:
            raise ValueError("where= may leave no element: give initial= too")
        return over(x, axis=axis, keepdims=keepdims)
    x = as_tensor(x)
    if not x.size:
        return full(reduce_sum(x, axis=axis, keepdims=keepdims).shape, initial, x.dtype)
    x = only(x, mask, _limits(x.dtype)[of_two is minimum])
    return of_two(over(x, axis=axis, keepdims=keepdims), astype(initial, x.dtype))


@public
def max(
    x: ArrayLike,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    initial: ArrayLike = None,
    where: ArrayLike = True,
) -> Tensor:
    """The largest element over `axis`, or `initial` if larger. Ties share the gradient equally."""
    return _extreme(reduce_max, maximum, x, axis, keepdims, initial, where)


@public
def min(
    x: ArrayLike,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    initial: ArrayLike = None,
    where: ArrayLike = True,
) -> Tensor:
    """The least element over `axis`, or `initial` if less. Ties share the gradient equally."""
    return _extreme(reduce_min, minimum, x, axis, keepdims, initial, where)


amax, amin = public(max, "amax"), public(min, "amin")


@declare("reduce_any", OpCode.REDUCE_ANY, differentiable=False)
def _any(x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    return reduced(astype(x, bool), "add", axis, keepdims)


@declare("reduce_all", OpCode.REDUCE_ALL, differentiable=False)
def _all(x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    return reduced(astype(x, bool), "mul", axis, keepdims)


@public
def any(
    x: ArrayLike, axis: Axes = None, *, keepdims: bool = False, where: ArrayLike = True
) -> Tensor:
    """Whether any element over `axis` is not 0."""
    return _any(only(x, where, False), axis=axis, keepdims=keepdims)


@public
def all(
    x: ArrayLike, axis: Axes = None, *, keepdims: bool = False, where: ArrayLike = True
) -> Tensor:
    """Whether no element over `axis` is 0."""
    return _all(only(x, where, True), axis=axis, keepdims=keepdims)


def _in_blocks(x: Tensor, combine: str, axis: int) -> Tensor:
    """`_first_extreme` of long lines in one pass, as only the block that holds it is searched."""
    outer, length, inner = prod(x.shape[:axis]), x.shape[axis], prod(x.shape[axis + 1 :])
    lines, count = regroup(x, shape=(outer, length, inner)), (length - 1) // BLOCK
    moves = [((0, 1),), ((1, BLOCK),), ((1, 1),), ((2, 1),)]
    blocks = view(lines, **Window.of((outer, count, BLOCK, inner), (0, 0, 0), moves)._asdict())
    rest = reduced(lines[:, count * BLOCK :], combine, 1, True)
    extremes = concatenate([reduced(blocks, combine, 2, False), rest], 1)
    start = minimum(_first_extreme(extremes, combine, 1, True) * BLOCK, length - BLOCK)
    block = picked(lines, start + iota(length=BLOCK)[:, None], 1)
    return start + _first_extreme(block, combine, 1, True)


def _first_extreme(x: Tensor, combine: str, axis: int | None, keepdims: bool) -> Tensor:
    if axis is None or (not x.ndim and axis in (0, -1)):
        return regroup(
            _first_extreme(flatten(x), combine, 0, False), shape=(1,) * (x.ndim * keepdims)
        )
    axis = axis_of(axis, x.ndim)
    if x.shape[axis] >= 16 * BLOCK and x.size:
        shape = x.shape[:axis] + (1,) * keepdims + x.shape[axis + 1 :]
        return regroup(_in_blocks(x, combine, axis), shape=shape)
    places = regroup(iota(length=x.shape[axis]), shape=(x.shape[axis], *[1] * (x.ndim - axis - 1)))
    wins = (x == reduced(x, combine, axis, True)) | (x != x)
    return reduced(where(wins, places, x.shape[axis]), "minimum", axis, keepdims)


@declare("argmax", OpCode.REDUCE_ARGMAX, differentiable=False)
def _argmax(x: Tensor, axis: int | None, keepdims: bool) -> Tensor:
    return _first_extreme(x, "maximum", axis, keepdims)


@declare("argmin", OpCode.REDUCE_ARGMIN, differentiable=False)
def _argmin(x: Tensor, axis: int | None, keepdims: bool) -> Tensor:
    return _first_extreme(x, "minimum", axis, keepdims)


@public
def argmax(x: ArrayLike, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
    """The index of the first largest element along `axis`."""
    return _argmax(x, axis=axis, keepdims=keepdims)


@public
def argmin(x: ArrayLike, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
    """The index of the first smallest element along `axis`."""
    return _argmin(x, axis=axis, keepdims=keepdims)


def along(rows: Any, x: Tensor, axis: int | None) -> Tensor:
    """An operator on the last axis, applied along `axis`; with `None`, to all elements in a row."""
    if axis is None or (x.ndim == 0 and axis in (0, -1)):
        return rows(flatten(x))
    return swapaxes(rows(swapaxes(x, axis, -1)), axis, -1)


@declare("cumsum", OpCode.REDUCE_CUMSUM, linear=True)
def _cumsum(x: Tensor, axis: int | None) -> Tensor:
    return along(cumsum_rows, widened(x), axis)


@public
def cumsum(x: ArrayLike, axis: int | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """Running sums along `axis`."""
    return asarray(_cumsum(asarray(x, dtype), axis=axis), dtype)


def _descending_rows(x: Tensor) -> Tensor:
    """Reversed before and after, so that equal elements still keep their order."""
    return x.shape[-1] - 1 - argsort_rows(x[..., ::-1])[..., ::-1]


@declare("argsort", OpCode.SORT_ARGSORT, differentiable=False)
def _argsort(x: Tensor, axis: int | None, descending: bool = False) -> Tensor:
    return along(_descending_rows if descending else argsort_rows, x, axis)


@public
def argsort(
    x: ArrayLike,
    axis: int | None = -1,
    kind: str | None = None,
    *,
    stable: bool | None = None,
    descending: bool = False,
) -> Tensor:
    """The indices that sort `x` along `axis`. The sort is always stable, and NaN is the largest."""
    return _argsort(x, axis=axis, descending=descending)
