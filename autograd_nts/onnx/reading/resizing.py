"""`Resize`. Along each axis, a new pixel is a weighted sum of a few old ones."""

from __future__ import annotations

from math import ceil
from typing import Any

import numpy as np

from ...ops.network.resampling import RESIZES
from ..conventions import RESIZING, resizes_alike
from .rules import Array, ints, known, rule

_ROUNDINGS = {
    **{"floor": np.floor, "ceil": np.ceil},
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
}


def _sources(how: str, old: int, new: int, scale: float, start: float, end: float) -> np.ndarray:
    """Where each new pixel lies among the old."""
    x, exact = np.arange(new), old * scale
    centred = (x + 0.5) / scale - 0.5
    fraction = x / (new - 1) if new > 1 else x + 0.5
    return {
        "half_pixel": centred,
        "half_pixel_symmetric": centred + old / 2 * (1 - new / exact),
        "pytorch_half_pixel": centred * (new > 1),
        "asymmetric": x / scale,
        "align_corners": fraction * (old - 1) * (new > 1),
        "tf_crop_and_resize": (start + fraction * (end - start)) * (old - 1),
    }[how]


def _weights(mode: str, d: np.ndarray, a: float) -> np.ndarray:
    """For pixels at the distances `d`."""
    if mode == "linear":
        return np.maximum(1 - d, 0)
    return np.where(
        d < 1, ((a + 2) * d - (a + 3)) * d * d + 1, a * (d - 1) * (d - 2) ** 2 * (d < 2)
    )


def _targets(old: np.ndarray, scales: Array, sizes: Array, policy: str) -> tuple[Any, Any]:
    """The new lengths, and the scales."""
    if sizes is None or not sizes.size:
        return (old * known(scales)).astype(int), known(scales).astype(float)
    if policy == "stretch":
        return known(sizes), known(sizes) / old
    scale = {"not_larger": np.min, "not_smaller": np.max}[policy](known(sizes) / old)
    return (old * scale + 0.5).astype(int), np.full(len(old), scale)


def _by_the_engine(x: Array, axes: Any, new: Any, scales: Any, attrs: dict[str, Any]) -> Array:
    """`interpolate`'s operator is faster, but has only PyTorch's ways. For others, `None`."""
    shape, how = np.array(x.shape), attrs["coordinate_transformation_mode"]
    fills = (shape[axes] * scales == new).all()
    shape[axes] = new
    if not (
        fills and x.ndim in (3, 4, 5) and ints(shape[:2]) == x.shape[:2] and x.size and shape.all()
    ):
        return None
    corners = how == "align_corners" and attrs["mode"] != "nearest" and not attrs["antialias"]
    if corners or how == "pytorch_half_pixel":
        attrs = attrs | {"coordinate_transformation_mode": "half_pixel"}
    usual = {
        "mode": "nearest",
        "coordinate_transformation_mode": "half_pixel",
        "cubic_coeff_a": -0.75,
    }
    for mode, own in RESIZING.items():
        same = all((usual | own).get(key, 0) == value for key, value in attrs.items())
        if same and resizes_alike(mode, x.shape[2:], size := ints(shape[2:])):
            steps = (None,) * len(size)
            return RESIZES[len(size)](x, size=size, steps=steps, mode=mode, corners=corners)
    return None


@rule
def resize(
    x: Array,
    roi: Array = None,
    scales: Array = None,
    sizes: Array = None,
    *,
    mode: str = "nearest",
    axes: Any = (),
    antialias: int = 0,
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0,
    keep_aspect_ratio_policy: str = "stretch",
    nearest_mode: str = "round_prefer_floor",
) -> Array:
    axes, dtype = [n % x.ndim for n in axes] or [*range(x.ndim)], x.dtype
    crops = coordinate_transformation_mode == "tf_crop_and_resize"
    regions: Any = known(roi).reshape(2, -1).T if crops else [(0, 1)] * len(axes)
    targets = _targets(np.take(x.shape, axes), scales, sizes, keep_aspect_ratio_policy)
    if mode != "nearest" and dtype.kind != "f":
        raise NotImplementedError(f"the mode {mode} needs floats, not {dtype}")
    attrs: dict[str, Any] = {
        "mode": mode,
        "coordinate_transformation_mode": coordinate_transformation_mode,
    }
    attrs |= {"nearest_mode": nearest_mode} if mode == "nearest" else {}
    attrs |= {"cubic_coeff_a": cubic_coeff_a} if mode == "cubic" else {}
    attrs |= {"antialias": antialias, "exclude_outside": exclude_outside}
    if (y := _by_the_engine(x, axes, *targets, attrs)) is not None:
        return y
    for axis, new, scale, region in zip(axes, *targets, regions, strict=True):
        old, after = x.shape[axis], [1] * (x.ndim - axis - 1)
        at = _sources(coordinate_transformation_mode, old, new, scale, *region)
        if np.array_equal(at, np.arange(old)):
            continue
        if mode == "nearest":
            x = np.take(x, np.clip(_ROUNDINGS[nearest_mode](at), 0, old - 1).astype(int), axis)  # type: ignore[operator]
        else:
            narrowing = min(scale, 1) if antialias else 1
            reach = ceil({"linear": 1, "cubic": 2}[mode] / narrowing)
            taps = np.floor(at).astype(int)[:, None] + np.arange(1 - reach, reach + 1)
            weights = _weights(mode, abs(taps - at[:, None]) * narrowing, cubic_coeff_a)
            weights *= ((taps >= 0) & (taps < old)) | (not exclude_outside)
            weights = np.nan_to_num(weights / weights.sum(1, keepdims=True)).astype(dtype)
            parts = np.take(x, np.clip(taps, 0, old - 1), axis)
            x = np.sum(parts * weights.reshape(*taps.shape, *after), axis + 1)
        if crops:
            outside = ((at < 0) | (at > old - 1)).reshape(-1, *after)
            x = np.where(outside, np.array(extrapolation_value, dtype), x)
    return x
