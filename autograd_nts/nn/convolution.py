"""Convolutions. A sequence is an image of one row; a batch is optional."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .. import ops
from ..core.errors import located
from ..core.tensor import Tensor, as_tensor
from ..names.layouts import Layout
from ..ops.arguments import ArrayLike, integers
from ..ops.wrapping import renamed
from .layer import cast_input
from .linear import AffineLayer

Size = int | Sequence[int]
_PADDINGS = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def per_axis(value: Size, rank: int, what: str) -> tuple[int, ...]:
    if len(numbers := integers(value)) not in (1, rank):
        raise located(ValueError(f"{what} must be one number or {rank}, not {value}"))
    return (numbers * rank)[:rank]


def for_one_row(value: Any, across: int, what: str) -> Any:
    """A setting for sequences, as one for images of one row."""
    return value if value is None or isinstance(value, str) else (across, *per_axis(value, 1, what))


def on_images(function: Callable[..., Tensor], input: ArrayLike, rank: int, *args: Any) -> Tensor:
    """Apply a function of (N, C, H, W) to an input that may lack N, or with `rank` 1 also H."""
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
    """Lengthen the last axes by two numbers each, last axis first. Negative numbers cut."""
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


def pad_image(x: Tensor, amounts: Sequence[int], **how: Any) -> Tensor:
    """`pad` of the width and then the height, in any layout."""
    if not x.layout:
        return pad(x, amounts, **how)
    return ops.to_layout(pad(ops.to_layout(x, Layout.ANY), amounts, **how), x.layout)


def _convolution(rank: int, doc: str) -> Callable[..., Tensor]:
    def convolve(
        input: ArrayLike,
        weight: ArrayLike,
        bias: ArrayLike = None,
        stride: Size = 1,
        padding: Size | str = 0,
        dilation: Size = 1,
        groups: int = 1,
    ) -> Tensor:
        if rank == 1:
            weight, stride = ops.expand_dims(weight, 2), for_one_row(stride, 1, "stride")
            padding = for_one_row(padding, 0, "padding")
            dilation = for_one_row(dilation, 1, "dilation")
        return on_images(ops.conv2d, input, rank, weight, bias, stride, padding, dilation, groups)

    return renamed(convolve, f"conv{rank}d", doc)


conv1d = _convolution(1, "Cross-correlates (N, C, L) with a weight of (out, C / groups, length).")
conv2d = _convolution(2, "`nts.conv2d`, also on a single image.")


class _Convolution(AffineLayer):
    _rank: int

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
        if padding_mode.lower() not in (modes := ("zeros", "reflect", "replicate", "circular")):
            raise located(ValueError(f"padding_mode is one of {modes}, not {padding_mode!r}"))
        if isinstance(padding, str) and padding.lower() not in ("same", "valid"):
            raise located(ValueError(f"padding is numbers, 'same' or 'valid', not {padding!r}"))
        self.padding_mode = padding_mode.lower()
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size = per_axis(kernel_size, self._rank, "kernel_size")
        self.stride, self.padding, self.dilation = stride, padding, dilation
        shape = (out_channels, in_channels // groups, *self.kernel_size)
        self._add_parameters(shape, bias, device, dtype)

    def forward(self, input: ArrayLike) -> Tensor:
        convolve, x = conv1d if self._rank == 1 else conv2d, cast_input(input, self.weight)
        padding = self.padding
        if self.padding_mode != "zeros":
            x, padding = pad_image(x, self._margins(), mode=self.padding_mode), 0
        return convolve(x, self.weight, self.bias, self.stride, padding, self.dilation, self.groups)

    def _margins(self) -> list[int]:
        """The padding, as `pad` takes it."""
        if not isinstance(self.padding, str):
            totals = [2 * n for n in per_axis(self.padding, self._rank, "padding")]
        elif self.padding.lower() == "same":
            gaps = per_axis(self.dilation, self._rank, "dilation")
            totals = [gap * (n - 1) for gap, n in zip(gaps, self.kernel_size, strict=True)]
        else:
            totals = []
        return [side for total in reversed(totals) for side in (total // 2, total - total // 2)]


class Conv1d(_Convolution):
    """A convolution of sequences, (N, C, L)."""

    _rank = 1


class Conv2d(_Convolution):
    """A convolution of images, (N, C, H, W) or in any other layout that they declare."""

    _rank = 2
