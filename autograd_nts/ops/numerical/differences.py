"""Finite differences and integrals of samples."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...core.tensor import Tensor, as_tensor
from ...names.opcodes import OpCode
from ..arguments import ArrayLike, Axes, axes_of, axis_of, integers
from ..creation import asarray, full, inexact, precise
from ..declaration import declare
from ..elementwise.arithmetic import where
from ..primitives import broadcast
from ..publishing import public
from ..shape.rearrange import part
from ..shape.reshape import concatenate, flatten, moveaxis

__all__ = ["diff", "ediff1d", "gradient", "trapezoid", "unwrap"]


@declare("diff", OpCode.MATH_DIFF, linear=True)
def _diff(x: Tensor, n: int, axis: int) -> Tensor:
    if n < 0:
        raise ValueError(f"the order cannot be negative, as {n} is")
    for _ in range(min(n, x.shape[axis_of(axis, x.ndim)])):
        later, earlier = part(x, axis, 1, None), part(x, axis, None, -1)
        x = later != earlier if x.dtype == bool else later - earlier
    return x


@public
def diff(
    x: ArrayLike, n: int = 1, axis: int = -1, prepend: ArrayLike = None, append: ArrayLike = None
) -> Tensor:
    """The differences of neighbours along `axis`, taken `n` times."""
    x = as_tensor(x)
    if n and (prepend is not None or append is not None):
        axis = axis_of(axis, x.ndim)
        end = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
        parts = [asarray(each) for each in (prepend, x, append) if each is not None]
        x = concatenate([each if each.ndim else broadcast(each, end) for each in parts], axis)
    return _diff(x, n=integers(n)[0], axis=axis)


@public
def ediff1d(x: ArrayLike, to_end: ArrayLike = None, to_begin: ArrayLike = None) -> Tensor:
    """`diff` of all elements in a row, between `to_begin` and `to_end`."""
    parts = (to_begin, steps := diff(flatten(x)), to_end)
    return concatenate([flatten(each) for each in parts if each is not None], dtype=steps.dtype)


@public
def unwrap(
    x: ArrayLike, discont: ArrayLike = None, axis: int = -1, *, period: ArrayLike = 2 * np.pi
) -> Tensor:
    """`x`, with whole periods added where a step is `discont` or more: by default, half of one."""
    x = as_tensor(x)
    steps, whole = diff(x, axis=axis), not (x.spec.floating or as_tensor(period).spec.floating)
    half = period // 2 if whole else period / 2
    wrapped = (steps + half) % period - half
    wrapped = where((wrapped == -half) & (steps > 0) & (2 * half == period), half, wrapped)
    turns = where(abs(steps) < (period / 2 if discont is None else discont), 0, wrapped - steps)
    return concatenate([part(x, axis, None, 1), part(x, axis, 1, None) + turns.cumsum(axis)], axis)


@declare("central_differences", OpCode.MATH_DIFF)
def _slopes(y: Tensor, spacing: Tensor, axis: int, edge_order: int) -> Tensor:
    dtype, y = inexact(y).dtype, moveaxis(precise(y), axis, -1)
    length = y.shape[-1]
    if edge_order not in (1, 2) or length <= edge_order:
        raise ValueError(f"edge_order must be 1 or 2, and less than the {length} samples")
    if spacing.shape not in ((), (length,)):
        raise ValueError(f"a spacing is a number or {length} coordinates, not {spacing.shape}")
    steps = diff(inexact(spacing)) if spacing.ndim else full(length - 1, spacing, y.dtype)
    slopes, spans = diff(y) / steps, steps[:-1] + steps[1:]
    first, last = slopes[..., :1], slopes[..., -1:]
    if edge_order == 2:
        bends = diff(slopes) / spans
        first, last = first - steps[0] * bends[..., :1], last + steps[-1] * bends[..., -1:]
    if spacing.ndim:
        inside = (slopes[..., :-1] * steps[1:] + slopes[..., 1:] * steps[:-1]) / spans
    else:
        inside = (y[..., 2:] - y[..., :-2]) / spans
    return moveaxis(concatenate([first, inside, last], -1, dtype=dtype), -1, axis)


@public
def gradient(y: ArrayLike, *spacings: ArrayLike, axis: Axes = None, edge_order: int = 1) -> Any:
    """NumPy's finite differences of samples, along each axis. For derivatives, see `grad`."""
    y = as_tensor(y)
    axes, spacings = axes_of(axis, y.ndim), spacings or (1.0,)
    if len(spacings) == 1 and not np.ndim(spacings[0]):
        spacings *= len(axes)
    if len(spacings) != len(axes):
        raise TypeError(f"{len(spacings)} spacings do not fit {len(axes)} axes")
    pairs = zip(spacings, axes, strict=True)
    found = tuple(_slopes(y, step, axis=n, edge_order=edge_order) for step, n in pairs)
    return found[0] if len(found) == 1 else found


@public
def trapezoid(y: ArrayLike, x: ArrayLike = None, dx: ArrayLike = 1.0, axis: int = -1) -> Tensor:
    """The integral along `axis` of the lines between samples, at `x` or `dx` apart."""
    y = as_tensor(y)
    if x is not None and (x := as_tensor(x)).ndim == 1:
        dx = diff(x).reshape(-1, *[1] * (y.ndim - 1 - axis_of(axis, y.ndim)))
    elif x is not None:
        dx = diff(x, axis=axis)
    return ((part(y, axis, 1, None) + part(y, axis, None, -1)) * dx / 2.0).sum(axis)
