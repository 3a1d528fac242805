"""The largest element, or the mean, of each window of a sequence, an image or a volume."""

from __future__ import annotations

from functools import reduce
from itertools import product
from math import inf, prod
from typing import Any

import numpy as np

from ...core.derive import transposed
from ...core.tensor import Tensor
from ...names.opcodes import OpCode
from .. import primitives
from ..arguments import ArrayLike
from ..elementwise.arithmetic import add, maximum, where
from ..primitives import Shape, arrange, cast, iota, regroup
from ..publishing import public
from .images import (
    Padding,
    Size,
    both_sides,
    channels_last,
    on_images,
    padded,
    per_axis,
    spans_of,
    windows,
)

__all__ = ["avg_pool2d", "max_pool2d"]

SMALL_WINDOW = 16  # up to so many elements, a pooling window is unrolled into one loop's body


def _pooled(
    images: Tensor, fill: float, size: Shape, stride: Shape, padding: Padding, dilation: Shape = ()
) -> Tensor:
    spans = spans_of(size, dilation := dilation or (1,) * len(size))
    if any(2 * before > span > 0 for (before, _), span in zip(padding, spans, strict=True)):
        raise ValueError("padding must be at most half of the window")
    return windows(padded(images, padding, fill), size, stride, dilation)


def _taps(seen: Tensor) -> Shape:
    """The axes within a window."""
    return tuple(range(seen.ndim // 2, seen.ndim - 1))


def _over_window(combine: str, seen: Tensor) -> Tensor:
    total = primitives.reduce(seen, combine=combine, axes=_taps(seen))
    return regroup(total, shape=(*seen.shape[: seen.ndim // 2], seen.shape[-1]))


def _elements(seen: Tensor) -> list[Tensor] | None:
    """Each pixel of all windows, if they are small."""
    size = seen.shape[seen.ndim // 2 : -1]
    pixels = (seen[..., *pixel, :] for pixel in product(*map(range, size)))
    return [*pixels] if prod(size) <= SMALL_WINDOW else None


def _largest(seen: Tensor) -> Tensor:
    return reduce(maximum, each) if (each := _elements(seen)) else _over_window("maximum", seen)


def _for_each_tap(images: Tensor) -> Tensor:
    rank = images.ndim - 2
    return arrange(images, (*range(rank + 1), *[None] * rank, rank + 1))


def _wins(elements: Tensor, largest: Tensor) -> Tensor:
    return (elements == largest) | (elements != elements)


def _lowest(x: Tensor) -> float:
    return -inf if x.spec.floating else np.iinfo(x.dtype).min


def _max_pool(images: Tensor, **pool: Any) -> Tensor:
    return _largest(_pooled(images, _lowest(images), **pool))


def _max_pool_rule(x: Tensor, dy: Tensor, **pool: Any) -> Any:
    """Equal elements share the gradient, as they do in `max`."""

    def windows_of(x: Tensor) -> Tensor:
        return _pooled(channels_last(x, x.layout), -inf, **pool)

    seen, counting = windows_of(x), np.promote_types(dy.dtype, "f4").name
    largest = _largest(seen)
    winners = _wins(seen, _for_each_tap(largest))
    if elements := _elements(seen):
        ties = reduce(add, (cast(_wins(each, largest), dtype=counting) for each in elements))
    else:
        ties = _over_window("add", cast(winners, dtype=counting))
    chosen = where(winners, _for_each_tap(channels_last(dy, x.layout) / ties), 0)
    return transposed(windows_of, [x], [chosen])


def _max_pool_index(images: Tensor, **pool: Any) -> Tensor:
    """The number of each window's first largest pixel, counted through the whole image."""
    seen, count = _pooled(images, _lowest(images), **pool), prod(images.shape[1:-1])
    numbers = _pooled(regroup(iota(length=count), shape=(1, *images.shape[1:-1], 1)), count, **pool)
    return _over_window(
        "minimum", where(_wins(seen, _for_each_tap(_largest(seen))), numbers, count)
    )


def _average_pool(images: Tensor, **pool: Any) -> Tensor:
    return _over_window("add", _pooled(images * 1.0, 0, **pool)) / prod(pool["size"])


# Each by rank. Their settings are `size`, `stride`, `padding`, and if need be `dilation`.
MAX_POOLS = on_images("max_pool{}d", OpCode.REDUCE_MAXPOOL, _max_pool, rule=_max_pool_rule)
MAX_POOL_INDICES = on_images(
    "max_pool{}d_index", OpCode.REDUCE_MAXPOOL, _max_pool_index, differentiable=False
)
AVERAGE_POOLS = on_images("avg_pool{}d", OpCode.REDUCE_AVGPOOL, _average_pool, linear=True)


def pool_settings(rank: int, size: Size, stride: Size | None, padding: Size) -> dict[str, Any]:
    return {
        "size": per_axis(size, rank, "the window's size"),
        "stride": per_axis(size if stride is None else stride, rank, "stride"),
        "padding": both_sides(padding, rank),
    }


@public
def max_pool2d(x: ArrayLike, size: Size, stride: Size | None = None, padding: Size = 0) -> Tensor:
    """The largest element of each window. By default the windows do not overlap."""
    return MAX_POOLS[2](x, **pool_settings(2, size, stride, padding))


@public
def avg_pool2d(x: ArrayLike, size: Size, stride: Size | None = None, padding: Size = 0) -> Tensor:
    """The mean of each window. Padding counts as zeros."""
    return AVERAGE_POOLS[2](x, **pool_settings(2, size, stride, padding))
