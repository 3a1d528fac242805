"""Products along axes. Their gradients never divide, so they are exact at zeros, to every order."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ...core.tensor import Tensor, as_tensor
from ...ir.nodes import Builder, Node
from ...names.opcodes import OpCode
from ..arguments import ArrayLike, Axes, axes_of
from ..creation import asarray, astype, copy
from ..declaration import declare
from ..elementwise.arithmetic import only
from ..primitives import Shape, arrange, regroup
from ..publishing import public
from ..shape.rearrange import pad
from .basic import along, as_rows, cumsum, reduced, widened

__all__ = ["cumprod", "cumulative_prod", "cumulative_sum", "prod"]


def _after(first: int, x: Tensor, axis: int = -1) -> Tensor:
    """`x` with `first` before each line along `axis`."""
    return pad(x, {axis: (1, 0)}, constant_values=first)


def _recurrence(a: Tensor, b: Tensor) -> Tensor:
    """`y[i] = a[i] * y[i - 1] + b[i]` along the last axis. Each round solves every second step."""
    if b.shape[-1] < 2:
        return b
    odd, before = np.s_[..., 1::2], np.s_[..., :-1:2]
    y = copy(b)
    y[odd] = half = _recurrence(a[odd] * a[before], a[odd] * b[before] + b[odd])
    y[..., 2::2] = a[..., 2::2] * half[..., : (b.shape[-1] - 1) // 2] + b[..., 2::2]
    return y


def _products_before(x: Tensor) -> Tensor:
    return _after(1, cumprod_rows(x))[..., :-1]


def _cumprod_rule(x: Tensor, dy: Tensor) -> Tensor:
    later = _recurrence(_after(1, x[..., ::-1])[..., :-1], dy[..., ::-1])
    return _products_before(x) * later[..., ::-1]


@declare(
    "cumprod_rows",
    OpCode.REDUCE_CUMPROD,
    primitive=True,
    rule=_cumprod_rule,
    batch=lambda x: cumprod_rows(x),
)
def cumprod_rows(builder: Builder, x: Node) -> Node:
    """Running products along the last axis."""
    return builder.along_rows("cumprod", x)


def _product_of_others(x: Tensor, axes: Shape) -> Tensor:
    """For each element, the product of all the others along `axes`."""
    order, rows = sorted(range(x.ndim), key=axes.__contains__), as_rows(x, sorted(axes))
    others = _products_before(rows) * _products_before(rows[..., ::-1])[..., ::-1]
    others = regroup(others, shape=tuple(x.shape[axis] for axis in order))
    return arrange(others, [*map(order.index, range(x.ndim))])


def _prod_rule(x: Tensor, dy: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
    axes = axes_of(axis, x.ndim) if x.ndim else ()
    kept = tuple(1 if n in axes else length for n, length in enumerate(x.shape))
    return regroup(dy, shape=kept) * _product_of_others(x, axes)


@declare("reduce_prod", OpCode.REDUCE_REDUCEPROD, rule=_prod_rule)
def reduce_prod(x: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
    return reduced(widened(x), "mul", axis, keepdims)


@public
def prod(
    x: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
    initial: ArrayLike = None,
    where: ArrayLike = True,
) -> Tensor:
    """The product over `axis`, by default over all."""
    factors = only(asarray(x, dtype), where, 1)
    result = asarray(reduce_prod(factors, axis=axis, keepdims=keepdims), dtype)
    return result if initial is None else result * astype(initial, result.dtype)


@declare("cumprod", OpCode.REDUCE_CUMPROD)
def _cumprod(x: Tensor, axis: int | None) -> Tensor:
    return along(cumprod_rows, widened(x), axis)


@public
def cumprod(x: ArrayLike, axis: int | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """Running products along `axis`."""
    return asarray(_cumprod(asarray(x, dtype), axis=axis), dtype)


def _cumulative(scan: Any, x: Tensor, axis: int | None, dtype: Any, first: int | None) -> Tensor:
    if axis is None and x.ndim > 1:
        raise ValueError(f"a tensor of shape {x.shape} needs an axis")
    result = scan(x, axis, dtype)
    return result if first is None else _after(first, result, axis or 0)


@public
def cumulative_sum(
    x: ArrayLike,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
) -> Tensor:
    """`cumsum`, which with `include_initial` starts at 0."""
    return _cumulative(cumsum, as_tensor(x), axis, dtype, 0 if include_initial else None)


@public
def cumulative_prod(
    x: ArrayLike,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
) -> Tensor:
    """`cumprod`, which with `include_initial` starts at 1."""
    return _cumulative(cumprod, as_tensor(x), axis, dtype, 1 if include_initial else None)
