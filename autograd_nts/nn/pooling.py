"""Pooling. A sequence is an image of one row; a batch is optional."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import ops
from ..core.errors import located
from ..core.tensor import Tensor
from ..names.layouts import Layout
from ..ops.arguments import ArrayLike
from .convolution import Size, for_one_row, on_images, pad, pad_image, per_axis
from .layer import Layer

__all__ = [
    "AdaptiveAvgPool1d", "AdaptiveAvgPool2d", "AvgPool1d", "AvgPool2d", "MaxPool1d", "MaxPool2d",
]  # fmt: skip

Window = tuple[int, int, int]  # along one axis: the size, the stride and the padding


def _windows(rank: int, kernel_size: Size, stride: Size | None, padding: Size) -> list[Window]:
    stride = kernel_size if stride is None else stride
    settings = {"kernel_size": kernel_size, "stride": stride, "padding": padding}
    windows: list[Any] = [
        *zip(*(per_axis(x, rank, name) for name, x in settings.items()), strict=True)
    ]
    if any(size < 1 or step < 1 for size, step, _ in windows):
        raise located(ValueError("kernel_size and stride must be at least 1"))
    return [(1, 1, 0), *windows][-2:]


def _pixels(x: Tensor) -> tuple[int, ...]:
    return x.shape[1:3] if x.layout is Layout.NHWC else x.shape[2:]


def _overhang(length: int, window: Window) -> int:
    """How far a partial last window juts out, unless it would begin in the padding."""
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


def _counted(length: int, count: int, window: Window, with_padding: bool) -> np.ndarray:
    """The share of each window along an axis that its mean is over."""
    size, stride, padding = window
    starts, margin = np.arange(count) * stride - padding, padding * with_padding
    return (np.minimum(starts + size, length + margin) - np.maximum(starts, -margin)) / size


def _mean(x: Tensor, windows: list[Window], ceil_mode: bool, with_padding: bool) -> Tensor:
    y = ops.avg_pool2d(_extended(x, windows, ceil_mode, 0), *zip(*windows, strict=True))
    if with_padding and not ceil_mode:
        return y
    shares = np.outer(*map(_counted, _pixels(x), _pixels(y), windows, [with_padding] * 2))
    shares = shares[..., None] if y.layout is Layout.NHWC else shares
    return y / ops.tensor(shares, y.dtype, device=y.device)


def max_pool1d(
    input: ArrayLike,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
) -> Tensor:
    """The largest element of each window of a sequence. `ceil_mode` keeps partial windows."""
    windows = _windows(1, kernel_size, stride, padding)
    return on_images(_largest, input, 1, windows, for_one_row(dilation, 1, "dilation"), ceil_mode)


def max_pool2d(
    input: ArrayLike,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
) -> Tensor:
    """The largest element of each window of an image. `ceil_mode` keeps partial windows."""
    windows = _windows(2, kernel_size, stride, padding)
    return on_images(_largest, input, 2, windows, per_axis(dilation, 2, "dilation"), ceil_mode)


def avg_pool1d(
    input: ArrayLike,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """The mean of each window of a sequence. `ceil_mode` keeps partial windows."""
    windows = _windows(1, kernel_size, stride, padding)
    return on_images(_mean, input, 1, windows, ceil_mode, bool(count_include_pad))


def avg_pool2d(
    input: ArrayLike,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """The mean of each window of an image. `ceil_mode` keeps partial windows."""
    windows = _windows(2, kernel_size, stride, padding)
    return on_images(_mean, input, 2, windows, ceil_mode, bool(count_include_pad))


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


class _MaxPool(Layer):
    _pool: Any

    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Size = 0,
        dilation: Size = 1,
        *,
        ceil_mode: bool = False,
    ) -> None:
        self.kernel_size, self.stride = kernel_size, kernel_size if stride is None else stride
        self.padding, self.dilation, self.ceil_mode = padding, dilation, ceil_mode

    def forward(self, input: ArrayLike) -> Tensor:
        window = self.kernel_size, self.stride, self.padding
        return self._pool(input, *window, self.dilation, self.ceil_mode)


class MaxPool1d(_MaxPool):
    """The largest element of each window of a sequence."""

    _pool = staticmethod(max_pool1d)


class MaxPool2d(_MaxPool):
    """The largest element of each window of an image."""

    _pool = staticmethod(max_pool2d)


class _AvgPool(Layer):
    _pool: Any

    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Size = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> None:
        self.kernel_size, self.stride = kernel_size, kernel_size if stride is None else stride
        self.padding, self.ceil_mode, self.count_include_pad = padding, ceil_mode, count_include_pad

    def forward(self, input: ArrayLike) -> Tensor:
        window = self.kernel_size, self.stride, self.padding
        return self._pool(input, *window, self.ceil_mode, self.count_include_pad)


class AvgPool1d(_AvgPool):
    """The mean of each window of a sequence."""

    _pool = staticmethod(avg_pool1d)


class AvgPool2d(_AvgPool):
    """The mean of each window of an image."""

    _pool = staticmethod(avg_pool2d)


class _AdaptivePool(Layer):
    def __init__(self, output_size: Any) -> None:
        self.output_size = output_size


class AdaptiveAvgPool1d(_AdaptivePool):
    """Averages sequences of any length down to `output_size`."""

    def forward(self, input: ArrayLike) -> Tensor:
        return adaptive_avg_pool1d(input, self.output_size)


class AdaptiveAvgPool2d(_AdaptivePool):
    """Averages images of any size down to `output_size`."""

    def forward(self, input: ArrayLike) -> Tensor:
        return adaptive_avg_pool2d(input, self.output_size)
