"""Convolutions of sequences, images and volumes, and their transposes. A batch is optional."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from numpy.typing import DTypeLike

from ..core.errors import located
from ..core.tensor import Tensor, as_tensor
from ..ops.arguments import ArrayLike, integers
from ..ops.network.convolution import convolve, convolve_transposed, same_padding
from ..ops.network.images import Size, both_sides, per_axis, spans_of
from .layer import batched, by_rank, cast_input, locating, one_of, pixels_of, planar
from .linear import AffineLayer
from .padding import pad

__all__ = [
    "conv1d", "conv2d", "conv3d", "conv_tbc", "conv_transpose1d", "conv_transpose2d",
    "conv_transpose3d",
]  # fmt: skip


def _conv(
    rank: int,
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike = None,
    stride: Size = 1,
    padding: Size | str = 0,
    dilation: Size = 1,
    groups: int = 1,
) -> Tensor:
    """Cross-correlates (N, C, ...) with a weight of (out, C / groups, ...)."""
    how = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    return batched(partial(convolve, rank), rank, input, weight, bias, **how)


def _conv_transpose(
    rank: int,
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike = None,
    stride: Size = 1,
    padding: Size = 0,
    output_padding: Size = 0,
    groups: int = 1,
    dilation: Size = 1,
) -> Tensor:
    """The transpose of a convolution, which enlarges. The weight is (C, out / groups, ...)."""
    how = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    function = partial(convolve_transposed, rank, output_padding=output_padding)
    return batched(function, rank, input, weight, bias, **how)


conv1d, conv2d, conv3d = by_rank(_conv, "conv{}d")
conv_transpose1d, conv_transpose2d, conv_transpose3d = by_rank(_conv_transpose, "conv_transpose{}d")


def conv_tbc(input: ArrayLike, weight: ArrayLike, bias: ArrayLike, pad: int = 0) -> Tensor:
    """`conv1d` of (time, batch, channels), with a weight of (taps, in, out)."""
    x, w = as_tensor(input).transpose(1, 2, 0), as_tensor(weight).transpose(2, 1, 0)
    return conv1d(x, w, bias, padding=pad).transpose(2, 0, 1)


class _Filters(AffineLayer):
    _rank: int
    transposed: bool
    stride: tuple[int, ...]
    dilation: tuple[int, ...]
    kernel_size: tuple[int, ...]

    def _add_filters(
        self, inputs: int, outputs: int, groups: int, bias: bool, *where: Any, **sizes: Size
    ) -> None:
        if groups < 1 or inputs % groups or outputs % groups:
            message = f"{inputs} and {outputs} channels do not make {groups} equal groups"
            raise located(ValueError(message))
        self.in_channels, self.out_channels, self.groups = inputs, outputs, groups
        for name, value in sizes.items():
            setattr(self, name, locating(per_axis, type(self).__name__)(value, self._rank, name))
        whole, split = (inputs, outputs) if self.transposed else (outputs, inputs)
        shape = (whole, split // groups, *self.kernel_size)
        self._add_parameters(shape, bias, *where, outputs=outputs)


class _Convolution(_Filters):
    transposed = False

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
        modes = ("zeros", "reflect", "replicate", "circular")
        self.padding_mode = one_of(padding_mode, modes, "padding_mode")
        sizes = {"kernel_size": kernel_size, "stride": stride, "dilation": dilation}
        if isinstance(padding, str):
            self.padding: Any = one_of(padding, ("same", "valid"), "a padding that is no number")
        else:
            sizes["padding"] = padding
        self._add_filters(in_channels, out_channels, groups, bias, device, dtype, **sizes)

    def forward(self, input: ArrayLike) -> Tensor:
        x, padding = cast_input(input, self.weight), self.padding
        if self.padding_mode != "zeros" and padding != "valid":
            same = padding == "same" and same_padding(self.kernel_size, self.dilation)
            amounts = sum(reversed(same or both_sides(padding, self._rank)), ())
            x, padding = planar(pad, x, amounts, self.padding_mode), 0
        function = (conv1d, conv2d, conv3d)[self._rank - 1]
        return function(x, self.weight, self.bias, self.stride, padding, self.dilation, self.groups)


class _Transposed(_Filters):
    transposed = True
    padding: tuple[int, ...]
    output_padding: tuple[int, ...]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size = 0,
        output_padding: Size = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Size = 1,
        padding_mode: str = "zeros",
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.padding_mode = one_of(padding_mode, ("zeros",), "padding_mode")
        sizes = {"kernel_size": kernel_size, "stride": stride, "dilation": dilation}
        sizes |= {"padding": padding, "output_padding": output_padding}
        self._add_filters(in_channels, out_channels, groups, bias, device, dtype, **sizes)

    def forward(self, input: ArrayLike, output_size: Sequence[int] | None = None) -> Tensor:
        x = cast_input(input, self.weight)
        extra = self.output_padding if output_size is None else self._extra(x, output_size)
        function = (conv_transpose1d, conv_transpose2d, conv_transpose3d)[self._rank - 1]
        settings = self.stride, self.padding, extra, self.groups, self.dilation
        return function(x, self.weight, self.bias, *settings)

    def _extra(self, x: Tensor, output_size: Sequence[int]) -> list[int]:
        """The `output_padding` that gives this size."""
        pixels = pixels_of(x) if x.layout else x.shape[-self._rank :]
        spans, wanted = spans_of(self.kernel_size, self.dilation), integers(output_size)
        axes = zip(pixels, self.stride, spans, self.padding, strict=True)
        least = [(n - 1) * by + span - 2 * cut for n, by, span, cut in axes]
        extra = [a - b for a, b in zip(wanted[-self._rank :], least, strict=False)]
        if [n % by for n, by in zip(extra, self.stride, strict=False)] != extra or len(
            extra
        ) < self._rank:
            message = f"output_size {wanted} must exceed {tuple(least)} by less than the stride"
            raise located(ValueError(message), type(self).__name__)
        return extra


class Conv1d(_Convolution):
    """A convolution of sequences, (N, C, L)."""

    _rank = 1


class Conv2d(_Convolution):
    """A convolution of images, (N, C, H, W) or in any other layout that they declare."""

    _rank = 2


class Conv3d(_Convolution):
    """A convolution of volumes, (N, C, D, H, W)."""

    _rank = 3


class ConvTranspose1d(_Transposed):
    """The transpose of `Conv1d`. The weight is (in, out / groups, length)."""

    _rank = 1


class ConvTranspose2d(_Transposed):
    """The transpose of `Conv2d`, which enlarges images by its stride."""

    _rank = 2


class ConvTranspose3d(_Transposed):
    """The transpose of `Conv3d`."""

    _rank = 3
