"""Images resized, warped, shuffled, and cut into patches."""

from __future__ import annotations

from collections.abc import Sequence
from math import floor, prod
from typing import Any

import numpy as np

from .. import ops
from ..core.tensor import Tensor, as_tensor
from ..ops.arguments import ArrayLike, integers
from ..ops.network.images import Size, both_sides, per_axis
from ..ops.network.patches import from_patches, patches
from ..ops.network.resampling import RESIZES, sample_at
from .layer import batched, locating, one_of, pixels_of, planar
from .pooling import adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d

__all__ = [
    "affine_grid", "channel_shuffle", "fold", "grid_sample", "interpolate",
    "native_channel_shuffle", "pixel_shuffle", "pixel_unshuffle", "unfold",
]  # fmt: skip

# The modes that mix pixels: the filter of each, and the number of axes that it is for.
_MIXING = {
    **{"linear": ("linear", 1), "bilinear": ("linear", 2), "trilinear": ("linear", 3)},
    **{"bicubic": ("cubic", 2), "lanczos": ("lanczos", 2)},
}


@locating
def interpolate(
    input: ArrayLike,
    size: Size | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resize (N, C, ...) to `size` pixels, or by `scale_factor`.

    `mode` is nearest, nearest-exact, area, linear, bilinear, trilinear, bicubic or lanczos.
    """
    x, mode = as_tensor(input), one_of(mode, ("nearest", "nearest-exact", "area", *_MIXING), "mode")
    kind, rank = _MIXING.get(mode, (mode, min(max(x.ndim - 2, 1), 3)))
    if x.ndim != rank + 2:
        raise ValueError(f"mode {mode!r} takes (N, C) and {rank} more axes, not shape {x.shape}")
    if (size is None) == (scale_factor is None):
        raise ValueError("give either size or scale_factor")
    if align_corners is not None and mode not in _MIXING:
        raise ValueError(f"align_corners is only for the modes {', '.join(_MIXING)}")
    if (antialias and mode not in _MIXING) or (mode == "lanczos" and not antialias):
        raise ValueError(f"mode {mode!r} needs antialias={not antialias}")
    steps: Any = (None,) * rank
    if size is None:
        factors = np.broadcast_to(np.asarray(scale_factor, float), rank).tolist()
        size = [floor(n * by) for n, by in zip(pixels_of(x), factors, strict=True)]
        if min(size) > 0 and not recompute_scale_factor:
            steps = tuple(1 / by for by in factors)
    size = per_axis(size, rank, "size")
    if mode == "area":
        return (adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d)[rank - 1](x, size)
    kind = f"antialiased {kind}" if antialias else kind
    return RESIZES[rank](x, size=size, steps=steps, mode=kind, corners=bool(align_corners))


@locating
def grid_sample(
    input: ArrayLike,
    grid: ArrayLike,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Tensor:
    """Read images at the points (x, y), or volumes at (x, y, z), of `grid`. Edges are at ±1."""
    mode = one_of(mode, ("bilinear", "nearest", "bicubic"), "mode")
    padding = one_of(padding_mode, ("zeros", "border", "reflection"), "padding_mode")
    return sample_at(input, grid, mode=mode, padding=padding, corners=bool(align_corners))


@locating
def affine_grid(theta: ArrayLike, size: Sequence[int], align_corners: bool | None = None) -> Tensor:
    """The grid on which `grid_sample` gives images of shape `size`, moved by (N, 2, 3) matrices."""
    theta, (count, _, *pixels) = as_tensor(theta) * 1.0, integers(size)
    if theta.shape != (wanted := (count, len(pixels), len(pixels) + 1)):
        raise ValueError(
            f"theta must have shape {wanted} for size {tuple(size)}, not {theta.shape}"
        )
    grid = theta[..., -1].reshape(count, *[1] * len(pixels), len(pixels))
    for axis, n in enumerate(reversed(pixels)):
        centres = (2 * np.arange(n) + 1 - n) / max(n - bool(align_corners), 1)
        centres = ops.tensor(
            centres.reshape(n, *[1] * (axis + 1)), theta.dtype, device=theta.device
        )
        grid = grid + centres * theta[..., axis].reshape(count, *[1] * len(pixels), len(pixels))
    return grid


def _shuffled(
    x: Tensor, split: Sequence[int], order: Sequence[int], joined: Sequence[int]
) -> Tensor:
    """The last three axes split into five, put in this order, and joined into three again."""
    batch = x.shape[:-3]
    moved = ops.moveaxis(x.reshape(*batch, *split), [n - 5 for n in order], range(-5, 0))
    return moved.reshape(*batch, *joined)


@locating
def pixel_shuffle(input: ArrayLike, upscale_factor: int) -> Tensor:
    """(..., C r², H, W) as (..., C, H r, W r)."""

    def shuffle(x: Tensor, r: int) -> Tensor:
        if x.ndim < 3 or r < 1 or x.shape[-3] % r**2:
            raise ValueError(f"the channels of shape {x.shape} do not make squares of {r} by {r}")
        c, h, w = x.shape[-3] // r**2, *x.shape[-2:]
        return _shuffled(x, (c, r, r, h, w), (0, 3, 1, 4, 2), (c, h * r, w * r))

    return planar(shuffle, as_tensor(input), upscale_factor)


@locating
def pixel_unshuffle(input: ArrayLike, downscale_factor: int) -> Tensor:
    """(..., C, H r, W r) as (..., C r², H, W)."""

    def shuffle(x: Tensor, r: int) -> Tensor:
        if x.ndim < 3 or r < 1 or x.shape[-2] % r or x.shape[-1] % r:
            raise ValueError(f"the pixels of shape {x.shape} do not make squares of {r} by {r}")
        c, h, w = x.shape[-3], x.shape[-2] // r, x.shape[-1] // r
        return _shuffled(x, (c, h, r, w, r), (0, 2, 4, 1, 3), (c * r * r, h, w))

    return planar(shuffle, as_tensor(input), downscale_factor)


@locating
def channel_shuffle(input: ArrayLike, groups: int) -> Tensor:
    """Cut the channels into groups, and take one from each group in turn."""

    def shuffle(x: Tensor) -> Tensor:
        if x.ndim < 3 or groups < 1 or x.shape[1] % groups:
            raise ValueError(f"the channels of shape {x.shape} do not make {groups} equal groups")
        split = x.reshape(len(x), groups, x.shape[1] // groups, prod(x.shape[2:]))
        return split.swapaxes(1, 2).reshape(x.shape)

    return planar(shuffle, as_tensor(input))


native_channel_shuffle = channel_shuffle


def _sliding(kernel_size: Size, dilation: Size, padding: Size, stride: Size) -> dict[str, Any]:
    sizes = {"size": kernel_size, "stride": stride, "dilation": dilation}
    return {"padding": both_sides(padding, 2), **{x: per_axis(n, 2, x) for x, n in sizes.items()}}


@locating
def unfold(
    input: ArrayLike, kernel_size: Size, dilation: Size = 1, padding: Size = 0, stride: Size = 1
) -> Tensor:
    """The windows of images as the columns of (N, C times the window's pixels, windows)."""
    return batched(patches, 2, input, **_sliding(kernel_size, dilation, padding, stride))


@locating
def fold(
    input: ArrayLike,
    output_size: Size,
    kernel_size: Size,
    dilation: Size = 1,
    padding: Size = 0,
    stride: Size = 1,
) -> Tensor:
    """The transpose of `unfold`: the columns are added into images of `output_size` pixels."""
    settings = _sliding(kernel_size, dilation, padding, stride)
    return batched(
        from_patches, 1, input, pixels=per_axis(output_size, 2, "output_size"), **settings
    )
