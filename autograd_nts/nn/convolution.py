"""Convolution and pooling layers. A sequence is an image of one row; a batch is optional."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .. import ops
from ..core.errors import located
from ..core.tensor import Tensor, as_tensor
from ..names.layouts import Layout
from ..ops.declaring import ArrayLike, integers
from .layer import Layer, like, parameter
from .linear import reset_by_fan_in
from .module import Parameter

__all__ = [
    "AdaptiveAvgPool1d", "AdaptiveAvgPool2d", "AvgPool1d", "AvgPool2d", "Conv1d", "Conv2d",
    "MaxPool1d", "MaxPool2d",
]  # fmt: skip

Size = int | Sequence[int]
_PADDINGS = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def _sizes(value: Size, rank: int, what: str) -> tuple[int, ...]:
    if len(numbers := integers(value)) not in (1, rank):
        raise located(ValueError(f"{what} must be one number or {rank}, not {value}"))
    return (numbers * rank)[:rank]


def _row(value: Any, across: int, what: str) -> Any:
    """A setting for sequences, as one for images of one row."""
    return value if value is None or isinstance(value, str) else (across, *_sizes(value, 1, what))


def _on_images(function: Callable[..., Tensor], input: ArrayLike, rank: int, *args: Any) -> Tensor:
    x = as_tensor(input)
    if x.ndim - rank not in (1, 2):
        axes = "L" if rank == 1 else "H, W"
        raise located(ValueError(f"the input must be (N, C, {axes}) or (C, {axes}), not {x.shape}"))
    added = (*[0] * (x.ndim - rank == 1), *[2] * (rank == 1))
    if not added:
        return function(x, *args)
    return ops.squeeze(function(ops.expand_dims(x, added), *args), added)


def pad(
    input: ArrayLike, pad: Sequence[int], mode: str = "constant", value: float | None = None
) -> Tensor:
    """Lengthen the last axes. `pad` has two numbers for each, last axis first; negative ones cut."""
    x, amounts = as_tensor(input), integers(pad)
    if mode.lower() not in _PADDINGS:
        raise located(ValueError(f"mode must be one of {', '.join(_PADDINGS)}, not {mode!r}"))
    if len(amounts) % 2 or len(amounts) > 2 * x.ndim:
        raise located(ValueError(f"{pad} is not two numbers for each last axis of {x.shape}"))
    pairs = [(0, 0)] * (x.ndim - len(amounts) // 2)
    pairs += reversed([*zip(amounts[::2], amounts[1::2], strict=True)])
    filling = {"constant_values": value} if value else {}
    y = ops.pad(x, np.maximum(pairs, 0).tolist(), _PADDINGS[mode.lower()], **filling)
    if min(amounts, default=0) >= 0:
        return y
    return y[tuple(slice(max(-before, 0), min(after, 0) or None) for before, after in pairs)]


def conv1d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike = None,
    stride: Size = 1,
    padding: Size | str = 0,
    dilation: Size = 1,
    groups: int = 1,
) -> Tensor:
    """The cross-correlation of (N, C, L) with a weight of (out channels, C / groups, length)."""
    steps = _row(stride, 1, "stride"), _row(padding, 0, "padding"), _row(dilation, 1, "dilation")
    return _on_images(ops.conv2d, input, 1, ops.expand_dims(weight, 2), bias, *steps, groups)


def conv2d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike = None,
    stride: Size = 1,
    padding: Size | str = 0,
    dilation: Size = 1,
    groups: int = 1,
) -> Tensor:
    """`nts.conv2d`, also on a single image."""
    return _on_images(ops.conv2d, input, 2, weight, bias, stride, padding, dilation, groups)


def _pooling(pool: Callable[..., Tensor], rank: int, name: str) -> Callable[..., Tensor]:
    def function(
        input: ArrayLike, kernel_size: Size, stride: Size | None = None, padding: Size = 0
    ) -> Tensor:
        if rank == 1:
            kernel_size, stride = _row(kernel_size, 1, "kernel_size"), _row(stride, 1, "stride")
            padding = _row(padding, 0, "padding")
        return _on_images(pool, input, rank, kernel_size, stride, padding)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = pool.__doc__
    return function


max_pool1d = _pooling(ops.max_pool2d, 1, "max_pool1d")
max_pool2d = _pooling(ops.max_pool2d, 2, "max_pool2d")
avg_pool1d = _pooling(ops.avg_pool2d, 1, "avg_pool1d")
avg_pool2d = _pooling(ops.avg_pool2d, 2, "avg_pool2d")


def _averaging(length: int, parts: int, like: Tensor) -> Tensor:
    """The matrix whose rows average the parts of an axis. Uneven parts overlap."""
    part, place = np.ogrid[:parts, :length]
    inside = (part * length // parts <= place) & (place * parts < (part + 1) * length)
    return ops.tensor(inside / inside.sum(1, keepdims=True), like.dtype, device=like.device)


def _adaptive_average(x: Tensor, wanted: Sequence[int | None]) -> Tensor:
    pixels = x.shape[1:3] if x.layout is Layout.NHWC else x.shape[2:]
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
    return _on_images(_adaptive_average, input, 1, _row(output_size, 1, "output_size"))


def adaptive_avg_pool2d(input: ArrayLike, output_size: Any) -> Tensor:
    """The means of parts of each image, `output_size` along each axis. `None` keeps an axis."""
    sizes = output_size if isinstance(output_size, Sequence) else (output_size,) * 2
    return _on_images(_adaptive_average, input, 2, sizes)


class _Convolution(Layer):
    _rank: int
    bias: Parameter | None

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size | str = 0,
        dilation: Size = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        if groups < 1 or in_channels % groups or out_channels % groups:
            message = f"{in_channels} and {out_channels} channels do not make {groups} equal groups"
            raise located(ValueError(message))
        if padding_mode.lower() != "zeros":
            message = f"padding_mode {padding_mode!r} is not supported: pad the input with np.pad"
            raise located(ValueError(message))
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size = _sizes(kernel_size, self._rank, "kernel_size")
        self.stride, self.padding, self.dilation = stride, padding, dilation
        shape = (out_channels, in_channels // groups, *self.kernel_size)
        self.weight = parameter(shape, device, dtype)
        self.register_parameter("bias", parameter(shape[:1], device, dtype) if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        reset_by_fan_in(self.weight, self.bias)

    def forward(self, input: ArrayLike) -> Tensor:
        convolve, x = conv1d if self._rank == 1 else conv2d, like(input, self.weight)
        settings = self.stride, self.padding, self.dilation, self.groups
        return convolve(x, self.weight, self.bias, *settings)


class Conv1d(_Convolution):
    """A convolution of sequences, (N, C, L)."""

    _rank = 1


class Conv2d(_Convolution):
    """A convolution of images, (N, C, H, W) or in any other layout that they declare."""

    _rank = 2


class _Pool(Layer):
    _pool: Any

    def __init__(self, kernel_size: Size, stride: Size | None = None, padding: Size = 0) -> None:
        self.kernel_size, self.padding = kernel_size, padding
        self.stride = kernel_size if stride is None else stride

    def forward(self, input: ArrayLike) -> Tensor:
        return self._pool(input, self.kernel_size, self.stride, self.padding)


class MaxPool1d(_Pool):
    """The largest element of each window of a sequence."""

    _pool = staticmethod(max_pool1d)


class MaxPool2d(_Pool):
    """The largest element of each window of an image."""

    _pool = staticmethod(max_pool2d)


class AvgPool1d(_Pool):
    """The mean of each window of a sequence."""

    _pool = staticmethod(avg_pool1d)


class AvgPool2d(_Pool):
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
