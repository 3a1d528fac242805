"""Pooling of sequences, images and volumes. A batch is optional.

An index counts the pixels of one channel of one image, in C order.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from math import inf, prod
from typing import Any

import numpy as np

from .. import ops, random
from ..core.tensor import Tensor, as_tensor
from ..names.layouts import Layout
from ..ops.arguments import ArrayLike, integers
from ..ops.checks import in_range
from ..ops.network.images import Size, per_axis, spans_of
from ..ops.network.pooling import AVERAGE_POOLS, MAX_POOL_INDICES, MAX_POOLS, pool_settings
from ..ops.network.resampling import RESIZES, parts_of
from .layer import batched, by_rank, pixels_of, planar

__all__ = [
    "adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_avg_pool3d", "adaptive_max_pool1d",
    "adaptive_max_pool1d_with_indices", "adaptive_max_pool2d", "adaptive_max_pool2d_with_indices",
    "adaptive_max_pool3d", "adaptive_max_pool3d_with_indices", "avg_pool1d", "avg_pool2d",
    "avg_pool3d", "fractional_max_pool2d", "fractional_max_pool2d_with_indices",
    "fractional_max_pool3d", "fractional_max_pool3d_with_indices", "lp_pool1d", "lp_pool2d",
    "lp_pool3d", "max_pool1d", "max_pool1d_with_indices", "max_pool2d", "max_pool2d_with_indices",
    "max_pool3d", "max_pool3d_with_indices", "max_unpool1d", "max_unpool2d", "max_unpool3d",
]  # fmt: skip

Pool = dict[str, Any]  # the settings of a pooling operator


def _with_partial_windows(x: Tensor, pool: Pool) -> Pool:
    """More padding for a last window that reaches past the end, unless it begins in the padding."""
    spans, padding = spans_of(pool["size"], pool.get("dilation", (1,) * len(pool["size"]))), []
    for n, span, by, (side, _) in zip(
        pixels_of(x), spans, pool["stride"], pool["padding"], strict=True
    ):
        extra = (span - n - 2 * side) % max(by, 1)
        padding.append((side, side + extra * (side + extra < span)))
    return {**pool, "padding": tuple(padding)}


def _largest(x: Tensor, pool: Pool, ceil_mode: bool, indices: bool) -> Any:
    pool = _with_partial_windows(x, pool) if ceil_mode else pool
    y = MAX_POOLS[x.ndim - 2](x, **pool)
    return (y, MAX_POOL_INDICES[x.ndim - 2](x, **pool)) if indices else y


def _max_pool(
    rank: int,
    input: ArrayLike,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The largest element of each window. `ceil_mode` keeps partial windows."""
    pool = pool_settings(rank, kernel_size, stride, padding)
    if set(gaps := per_axis(dilation, rank, "dilation")) != {1}:
        pool["dilation"] = gaps
    return batched(_largest, rank, input, pool, ceil_mode, return_indices)


def _mean(x: Tensor, pool: Pool, ceil_mode: bool, with_padding: bool, divisor: Any) -> Tensor:
    y = AVERAGE_POOLS[x.ndim - 2](x, **(_with_partial_windows(x, pool) if ceil_mode else pool))
    if divisor is not None:
        return y * (prod(pool["size"]) / divisor)
    if with_padding and not ceil_mode:
        return y
    shares = np.ones(())  # of each window, that count towards its mean
    for n, count, size, by, (side, _) in zip(
        pixels_of(x), pixels_of(y), *pool.values(), strict=True
    ):
        starts, margin = np.arange(count) * by - side, side * with_padding
        counted = np.minimum(starts + size, n + margin) - np.maximum(starts, -margin)
        shares = np.multiply.outer(shares, counted / size)
    shares = shares[..., None] if y.layout is Layout.NHWC else shares
    return y / ops.tensor(shares, y.dtype, device=y.device)


def _avg_pool(
    rank: int,
    input: ArrayLike,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """The mean of each window. `ceil_mode` keeps partial windows."""
    if divisor_override == 0:
        raise ValueError("divisor_override must not be 0")
    pool = pool_settings(rank, kernel_size, stride, padding)
    return batched(_mean, rank, input, pool, ceil_mode, bool(count_include_pad), divisor_override)


def _lp_pool(
    rank: int,
    input: ArrayLike,
    norm_type: float,
    kernel_size: Size,
    stride: Size | None = None,
    ceil_mode: bool = False,
) -> Tensor:
    """`sum(window ** p) ** (1 / p)`, with slope 0 where that is 0."""
    x, p = as_tensor(input), float(norm_type)
    if p == 0:
        raise ValueError("norm_type must not be 0")
    if abs(p) == inf:
        sign = 1 if p > 0 else -1
        return sign * _max_pool(rank, sign * abs(x), kernel_size, stride, ceil_mode=ceil_mode)
    powers = x.astype(np.float64) ** p  # they would soon overflow a narrower dtype
    means = _avg_pool(rank, powers, kernel_size, stride, ceil_mode=ceil_mode)
    sums = means * prod(per_axis(kernel_size, rank, "kernel_size"))
    roots = ops.where(sums == 0, 0, ops.where(sums == 0, 1, sums) ** (1 / p))
    return roots.astype(np.result_type(x.dtype, 1.0))


def _sizes(x: Tensor, output_size: Any) -> tuple[int, ...]:
    pixels = pixels_of(x)
    wanted = output_size if isinstance(output_size, Sequence) else [output_size]
    wanted = [*wanted] * (len(pixels) if len(wanted) == 1 else 1)
    sizes = integers(n if size is None else size for n, size in zip(pixels, wanted, strict=False))
    if len(wanted) != len(pixels) or min(*sizes, *pixels) < 1:
        raise ValueError(f"cannot pool {pixels} pixels to {output_size}")
    return sizes


def _equal_parts(x: Tensor, sizes: Sequence[int]) -> Pool | None:
    lengths, rests = zip(*map(divmod, pixels_of(x), sizes), strict=True)
    return None if any(rests) else pool_settings(len(sizes), lengths, None, 0)


def _adaptive_avg_pool(rank: int, input: ArrayLike, output_size: Any) -> Tensor:
    """The means of `output_size` parts of each axis. `None` keeps an axis."""

    def pool(x: Tensor) -> Tensor:
        if equal := _equal_parts(x, sizes := _sizes(x, output_size)):
            return AVERAGE_POOLS[rank](x, **equal)
        return RESIZES[rank](x, size=sizes, steps=(None,) * rank, mode="area", corners=False)

    return batched(pool, rank, input)


def _largest_among(x: Tensor, axes: Sequence[Any], indices: bool) -> Any:
    """Each of `axes` has the pixels of the windows along one axis, as (N, C, window, tap)."""
    rank, places = len(axes), as_tensor(0)
    for n, each in enumerate(axes):
        others = [2 + m for m in range(2 * rank) if m % rank != n]
        places = places * x.shape[2 + n] + ops.expand_dims(each, others)
    sizes, taps = places.shape[2 : 2 + rank], prod(places.shape[2 + rank :])
    places = places.reshape(*places.shape[:2], prod(sizes) * taps)
    seen = ops.take_along_axis(x.flatten(2), places).reshape(*x.shape[:2], *sizes, taps)
    if not indices:
        return seen.max(-1)
    places = places.reshape(*places.shape[:2], *sizes, taps)
    return seen.max(-1), ops.take_along_axis(places, seen.argmax(-1)[..., None])[..., 0]


def _adaptive_max_pool(
    rank: int, input: ArrayLike, output_size: Any, return_indices: bool = False
) -> Any:
    """The largest elements of `output_size` parts of each axis. `None` keeps an axis."""

    def pool(x: Tensor) -> Any:
        if equal := _equal_parts(x, sizes := _sizes(x, output_size)):
            return _largest(x, equal, False, return_indices)
        axes = [
            np.minimum(starts[:, None] + np.arange((stops - starts).max()), stops[:, None] - 1)
            for starts, stops in map(parts_of, pixels_of(x), sizes)
        ]
        return planar(_largest_among, x, [each[None, None] for each in axes], return_indices)

    return batched(pool, rank, input)


def _fractional_max_pool(
    rank: int,
    input: ArrayLike,
    kernel_size: Size,
    output_size: Size | None = None,
    output_ratio: float | Sequence[float] | None = None,
    return_indices: bool = False,
    _random_samples: ArrayLike = None,
) -> Any:
    """The largest elements of windows that lie a random whole number of pixels apart."""
    if (output_size is None) == (output_ratio is None):
        raise ValueError("give either output_size or output_ratio")

    def pool(x: Tensor) -> Any:
        wanted: Any = output_size or np.multiply(x.shape[2:], output_ratio).astype(int)  # type: ignore[arg-type]
        shape = (*x.shape[:2], rank)
        draws = random.random(shape) if _random_samples is None else as_tensor(_random_samples)
        draws = draws.reshape(shape)[..., :: -1 if rank == 2 else 1]  # PyTorch's order
        sizes, axes = per_axis(kernel_size, rank, "kernel_size"), []
        for n, count in enumerate(per_axis(wanted, rank, "output_size")):
            last, u, numbers = x.shape[2 + n] - sizes[n], draws[..., n, None], np.arange(count)
            if not 0 < count <= last + 1 or not sizes[n]:
                raise ValueError(f"{count} windows of {sizes[n]} do not fit shape {x.shape}")
            step = last / max(count - 1, 1)
            starts = ((numbers + u) * step).astype(int) - (u * step).astype(int)
            starts = ops.where(numbers == count - 1, last, starts)
            axes.append(starts[..., None] + np.arange(sizes[n]))
        return _largest_among(x, axes, return_indices)

    return batched(partial(planar, pool), rank, input)


def _max_unpool(
    rank: int,
    input: ArrayLike,
    indices: ArrayLike,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    output_size: Sequence[int] | None = None,
) -> Tensor:
    """Zeros, with each element of `input` at the index that max pooling gave for it."""

    def unpool(x: Tensor) -> Tensor:
        pool = pool_settings(rank, kernel_size, stride, padding)
        axes = zip(x.shape[2:], *pool.values(), strict=True)
        pixels = tuple((n - 1) * by + size - sum(cut) for n, size, by, cut in axes)
        pixels = pixels if output_size is None else integers(output_size)[-rank:]
        message = f"the index {{}} is out of range for {pixels} pixels"
        at = in_range(places.reshape(*x.shape[:2], -1), low=0, high=prod(pixels), message=message)
        result = ops.zeros((*x.shape[:2], prod(pixels)), x.dtype, device=x.device)
        ops.put_along_axis(result, at, x.flatten(2), 2)
        return result.reshape(*x.shape[:2], *pixels)

    places = as_tensor(indices)
    if places.shape != np.shape(input) or places.dtype.kind not in "iu":
        raise ValueError(f"the indices must be integers of shape {np.shape(input)}")
    places = places.to_layout(Layout.ANY) if places.layout else places
    return batched(partial(planar, unpool), rank, input)


def _with_indices(function: Callable[..., Any], name: str, *ranks: Sequence[int]) -> Any:
    def pool(rank: int, *args: Any, return_indices: bool = True, **settings: Any) -> Any:
        """The same as without `_with_indices`, with `return_indices=True`."""
        return function(rank, *args, return_indices=True, **settings)

    return by_rank(pool, f"{name}_with_indices", *ranks)


max_pool1d, max_pool2d, max_pool3d = by_rank(_max_pool, "max_pool{}d")
avg_pool1d, avg_pool2d, avg_pool3d = by_rank(_avg_pool, "avg_pool{}d")
lp_pool1d, lp_pool2d, lp_pool3d = by_rank(_lp_pool, "lp_pool{}d")
max_unpool1d, max_unpool2d, max_unpool3d = by_rank(_max_unpool, "max_unpool{}d")
adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d = by_rank(
    _adaptive_avg_pool, "adaptive_avg_pool{}d"
)
adaptive_max_pool1d, adaptive_max_pool2d, adaptive_max_pool3d = by_rank(
    _adaptive_max_pool, "adaptive_max_pool{}d"
)
fractional_max_pool2d, fractional_max_pool3d = by_rank(
    _fractional_max_pool, "fractional_max_pool{}d", (2, 3)
)
max_pool1d_with_indices, max_pool2d_with_indices, max_pool3d_with_indices = _with_indices(
    _max_pool, "max_pool{}d"
)
(
    adaptive_max_pool1d_with_indices,
    adaptive_max_pool2d_with_indices,
    adaptive_max_pool3d_with_indices,
) = _with_indices(_adaptive_max_pool, "adaptive_max_pool{}d")
fractional_max_pool2d_with_indices, fractional_max_pool3d_with_indices = _with_indices(
    _fractional_max_pool, "fractional_max_pool{}d", (2, 3)
)
