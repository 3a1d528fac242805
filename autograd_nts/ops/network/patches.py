"""The windows of images as the columns of matrices, and back."""

from __future__ import annotations

from math import prod

from ...core.tensor import Tensor
from ...names.opcodes import OpCode
from ..declaration import declare
from ..primitives import Shape, arrange, regroup
from .images import (
    Padding,
    channels_last,
    in_layout,
    overlaid,
    padded,
    padded_shape,
    places_of,
    windows,
)


@declare("unfold", OpCode.MOVEMENT_VIEW, linear=True)
def patches(x: Tensor, size: Shape, stride: Shape, dilation: Shape, padding: Padding) -> Tensor:
    seen = windows(padded(channels_last(x, x.layout), padding), size, stride, dilation)
    shape = (len(x), prod(seen.shape[3:]), prod(seen.shape[1:3]))
    return regroup(arrange(seen, (0, 5, 3, 4, 1, 2)), shape=shape)


@declare("fold", OpCode.MOVEMENT_UPDATE, linear=True)
def from_patches(
    x: Tensor, pixels: Shape, size: Shape, stride: Shape, dilation: Shape, padding: Padding
) -> Tensor:
    places = places_of(padded_shape((1, *pixels, 1), padding)[1:-1], size, stride, dilation)
    channels, rest = divmod(x.shape[1], prod(size))
    if rest or x.shape[2] != prod(places):
        raise ValueError(f"shape {x.shape} is not (N, C * {prod(size)}, {prod(places)} windows)")
    parts = arrange(regroup(x, shape=(len(x), channels, *size, *places)), (0, 4, 5, 2, 3, 1))
    return in_layout(overlaid(parts, (len(x), *pixels, channels), padding, size, stride, dilation))
