"""Pooling. A sequence is an image of one row; a batch is optional."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import ops
from ..core.errors import located
from ..core.tensor import Tensor
from ..names.layouts import Layout
from ..ops.arguments import ArrayLike
from ..ops.wrapping import renamed
from .convolution import Size, for_one_row, on_images, pad, pad_image, per_axis

__all__ = [
    "adaptive_avg_pool1d", "adaptive_avg_pool2d", "avg_pool1d", "avg_pool2d", "max_pool1d",
    "max_pool2d",
]  # fmt: skip


Window = tuple[int, int, int]  # along one axis: the size, the stride and the padding


def _windows(rank: int, kernel_size: Size, stride: Size | None, padding: Size) -> list[Window]:
    stride = kernel_size if stride is None else stride
    settings = {"kernel_size": kernel_size, "stride": stride, "padding": padding}
    columns = (per_axis(x, rank, name) for name, x in settings.items())
    windows: list[Any] = [*zip(*columns, strict=True)]
    if any(size < 1 or step < 1 for size, step, _ in windows):
        raise located(ValueError("kernel_size and stride must be at least 1"))
    return [(1, 1, 0), *windows][-2:]


def _pixels(x: Tensor) -> tuple[int, ...]:
    return x.shape[1:3] if x.layout is Layout.NHWC else x.shape[2:]


def _overhang(length: int, window: Window) -> int:
    """How far a partial last window reaches past the end; 0 if it would begin in the padding."""
    size, stride, padding = window
    extra = (size - length - 2 * padding) % stride
    return extra if padding + extra < size else 0


def _extended(x: Tensor, windows: list[Window], ceil_mode: bool, fill: float) -> Tensor:
    rows, columns = map(_overhang, _pixels(x), windows) if ceil_mode else (0, 0)
    return pad_image(x, (0, columns, 0, rows), value=fill) if rows or columns else x


def _largest(x: Tensor, windows: list[Window], gaps: Sequence[int], ceil_mode: bool) -> Tensor:
    if min(gaps) < 1:
        raise located(ValueError("dilation must be at least 1"))
    lowest = -np.inf if x.spec.floating else np.iinfo(x.dtype).min
    sizes, strides, padding = zip(*windows, strict=True)
    spans = [gap * (size - 1) + 1 for gap, size in zip(gaps, sizes, strict=True)]
    x = _extended(x, [*zip(spans, strides, padding, strict=True)], ceil_mode, lowest)
    if max(gaps) == 1:
        return ops.max_pool2d(x, spans, strides, padding)
    rows, columns = padding
    plain = pad(ops.to_layout(x, Layout.ANY), (columns, columns, rows, rows), value=lowest)
    steps = (slice(None, None, step) for step in (*strides, *gaps))
    seen = ops.sliding_window_view(plain, spans, (2, 3))[..., *steps]
    return ops.to_layout(seen.max((4, 5)), x.layout)


def _coverage(length: int, count: int, window: Window, with_padding: bool) -> np.ndarray:
    """For each window along an axis, the fraction of it that counts towards its mean."""
    size, stride, padding = window
    starts, margin = np.arange(count) * stride - padding, padding * with_padding
    return (np.minimum(starts + size, length + margin) - np.maximum(starts, -margin)) / size


def _mean(x: Tensor, windows: list[Window], ceil_mode: bool, with_padding: bool) -> Tensor:
    y = ops.avg_pool2d(_extended(x, windows, ceil_mode, 0), *zip(*windows, strict=True))
    if with_padding and not ceil_mode:
        return y
    shares = np.outer(*map(_coverage, _pixels(x), _pixels(y), windows, [with_padding] * 2))
    shares = shares[..., None] if y.layout is Layout.NHWC else shares
    return y / ops.tensor(shares, y.dtype, device=y.device)


def _max_pool(rank: int, what: str) -> Callable[..., Tensor]:
    def pool(
        input: ArrayLike,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Size = 0,
        dilation: Size = 1,
        ceil_mode: bool = False,
    ) -> Tensor:
        windows = _windows(rank, kernel_size, stride, padding)
        gaps = (1, *per_axis(dilation, rank, "dilation"))[-2:]
        return on_images(_largest, input, rank, windows, gaps, ceil_mode)

    doc = f"The largest element of each window of {what}. `ceil_mode` keeps partial windows."
    return renamed(pool, f"max_pool{rank}d", doc)


def _avg_pool(rank: int, what: str) -> Callable[..., Tensor]:
    def pool(
        input: ArrayLike,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Size = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> Tensor:
        windows = _windows(rank, kernel_size, stride, padding)
        return on_images(_mean, input, rank, windows, ceil_mode, bool(count_include_pad))

    doc = f"The mean of each window of {what}. `ceil_mode` keeps partial windows."
    return renamed(pool, f"avg_pool{rank}d", doc)


max_pool1d, max_pool2d = _max_pool(1, "a sequence"), _max_pool(2, "an image")
avg_pool1d, avg_pool2d = _avg_pool(1, "a sequence"), _avg_pool(2, "an image")


def _averaging(length: int, parts: int, like: Tensor) -> Tensor:
    """The matrix whose rows average the parts of an axis. Uneven parts overlap."""
    part, place = np.ogrid[:parts, :length]
    inside = (part * length // parts <= place) & (place * parts < (part + 1) * length)
    return ops.tensor(inside / inside.sum(1, keepdims=True), like.dtype, device=like.device)


def _adaptive_average(x: Tensor, wanted: Sequence[int | None]) -> Tensor:
    pixels = _pixels(x)
    sizes = [n if size is None else size for n, size in zip(pixels, wanted, strict=True)]
    if min(*sizes, *pixels) < 1:
        raise located(ValueError(f"cannot average {pixels} pixels to {tuple(sizes)}"))
    if not any(n % size for n, size in zip(pixels, sizes, strict=True)):
        return ops.avg_pool2d(x, [n // size for n, size in zip(pixels, sizes, strict=True)])
    plain = ops.to_layout(x * 1.0, Layout.ANY)
    rows, columns = (_averaging(*pair, plain) for pair in zip(pixels, sizes, strict=True))
    return ops.to_layout(rows @ plain @ columns.T, x.layout)


def adaptive_avg_pool1d(input: ArrayLike, output_size: Size) -> Tensor:
    """The means of `output_size` parts of each sequence."""
    return on_images(_adaptive_average, input, 1, for_one_row(output_size, 1, "output_size"))


def adaptive_avg_pool2d(input: ArrayLike, output_size: Any) -> Tensor:
    """The means of parts of each image, `output_size` along each axis. `None` keeps an axis."""
    sizes = output_size if isinstance(output_size, Sequence) else (output_size,) * 2
    return on_images(_adaptive_average, input, 2, sizes)
