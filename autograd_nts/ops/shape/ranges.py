"""Ranges, grids and constant matrices."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ...core.tensor import Tensor, as_tensor
from ...names.opcodes import OpCode
from ..arguments import ArrayLike, integers
from ..checks import require
from ..creation import asarray, astype, inexact, known, placed
from ..declaration import declare
from ..elementwise.arithmetic import where
from ..primitives import broadcast, iota, regroup
from ..publishing import public
from .reshape import moveaxis
from .views import positions

__all__ = ["arange", "eye", "geomspace", "identity", "linspace", "logspace", "meshgrid", "tri"]


@public
def arange(
    start: Any = 0,
    stop: Any = None,
    step: Any = 1,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
) -> Tensor:
    """Numbers from `start` up to `stop`, which is left out. For gradients, see `linspace`."""
    limits = [*((0, start) if stop is None else (start, stop)), 1 if step is None else step]
    for n, limit in enumerate(limits):
        if isinstance(limit, Tensor):
            known(limit, "pass ints, or use linspace")
            limits[n] = np.asarray(limit)[()]  # this raises if a gradient would be lost
    if limits[2] == 0:
        raise ValueError("the step cannot be 0")
    if dtype is None and all(type(n) is int for n in limits) and limits[::2] == [0, 1]:
        return placed(iota(length=max(limits[1], 0)), device)  # it fuses, and takes no memory
    return asarray(np.arange(*limits, dtype=dtype), device=device)


@declare("linspace", OpCode.GETANDSET_IOTA, linear=True)
def _linspace(start: Tensor, stop: Tensor, num: int, endpoint: bool) -> Tensor:
    dtype = inexact(start + stop).dtype
    start, stop = (astype(x, np.promote_types(dtype, float)) for x in (start, stop))
    counts = positions(num, max(start.ndim, stop.ndim))
    points = counts * ((stop - start) / max(num - endpoint, 1)) + start
    return astype(where(counts == num - 1, stop, points) if endpoint and num > 1 else points, dtype)


@public
def linspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike | None = None,
    axis: int = 0,
    *,
    device: str | None = None,
) -> Any:
    """`num` evenly spaced points from `start` to `stop`, differentiable in both."""
    start, stop, (num,) = placed(as_tensor(start), device), as_tensor(stop), integers(num)
    points = _linspace(start, stop, num=num, endpoint=bool(endpoint))
    if dtype is not None and np.dtype(dtype).kind in "iu":  # rounded down, as NumPy does
        whole = astype(points, dtype)
        points = whole - (whole > points)
    points = asarray(moveaxis(points, 0, axis) if axis else points, dtype)
    return (
        (points, (inexact(stop) - start) / (max(num - endpoint, 0) or np.nan))
        if retstep
        else points
    )


@public
def logspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    base: ArrayLike = 10.0,
    dtype: DTypeLike | None = None,
    axis: int = 0,
    *,
    device: str | None = None,
) -> Tensor:
    """`base ** linspace(start, stop, ...)`."""
    start, base = as_tensor(start), as_tensor(base)
    if base.ndim > start.ndim:
        start = regroup(start, shape=(1,) * (base.ndim - start.ndim) + start.shape)
    powers = base ** linspace(start, stop, num, endpoint, device=device)
    return asarray(moveaxis(powers, 0, axis) if axis else powers, dtype)


@public
def geomspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    dtype: DTypeLike | None = None,
    axis: int = 0,
) -> Tensor:
    """`num` points from `start` to `stop` at equal ratios, differentiable in both."""
    start, stop = asarray(start) + 0.0, asarray(stop) + 0.0
    unit = require(start, (start != 0) & (stop != 0), message="an end cannot be 0") / abs(start)
    points = unit * logspace(np.log10(abs(start)), np.log10(stop / unit), num, endpoint)
    counts = positions(len(points), points.ndim - 1)
    points = where(counts == 0, start, where((counts == num - 1) & endpoint, stop, points))
    return asarray(moveaxis(points, 0, axis) if axis else points, dtype)


def offsets(rows: int, columns: int | None) -> Tensor:
    """For each place of a matrix, the number of its diagonal: the column less the row."""
    rows, columns = integers((rows, rows if columns is None else columns))
    return positions(columns) - positions(rows, 1)


@declare("eye", OpCode.GETANDSET_FULL, differentiable=False)
def _eye(rows: int, columns: int | None, k: int, dtype: str) -> Tensor:
    return astype(offsets(rows, columns) == k, dtype)


@public
def eye(
    N: int,
    M: int | None = None,
    k: int = 0,
    dtype: DTypeLike | None = float,
    *,
    device: str | None = None,
) -> Tensor:
    """An `N` × `M` matrix with ones on diagonal `k`."""
    rows, columns, k = integers((N, N if M is None else M, k))
    return placed(_eye(rows=rows, columns=columns, k=k, dtype=np.dtype(dtype).name), device)


@public
def identity(n: int, dtype: DTypeLike | None = float, *, device: str | None = None) -> Tensor:
    """The `n` × `n` identity matrix."""
    return eye(n, dtype=dtype, device=device)


@public
def tri(
    N: int,
    M: int | None = None,
    k: int = 0,
    dtype: DTypeLike | None = float,
    *,
    device: str | None = None,
) -> Tensor:
    """An `N` × `M` matrix with ones on and below diagonal `k`."""
    return placed(astype(offsets(N, M) <= k, np.dtype(dtype)), device)


@public
def meshgrid(
    *arrays: ArrayLike, copy: bool = True, sparse: bool = False, indexing: str = "xy"
) -> tuple[Tensor, ...]:
    """The coordinates of every point of a grid, given those along each axis."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f"indexing must be 'xy' or 'ij', not {indexing!r}")
    lines, axes = [as_tensor(x) for x in arrays], [*range(len(arrays))]
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    grids = [
        regroup(x, shape=tuple(x.size if n == axis else 1 for n in range(len(axes))))
        for x, axis in zip(lines, axes, strict=True)
    ]
    shape = tuple(lines[axis].size for axis in axes)
    return tuple(grid if sparse else broadcast(grid, shape) for grid in grids)
