"""Convolution and its transpose, each of which is the other's gradient.

Both are products of windows, which are views, with channels along the vectors. So inside a compiled
step images stay channels-last. Filters are (output, *taps, input of the output's group).
"""

from __future__ import annotations

from functools import reduce
from itertools import product
from math import gcd, prod
from operator import add
from typing import Any, NamedTuple

import numpy as np

from ...core.tensor import Tensor
from ...ir.steps import dense_strides
from ...ir.windows import Window
from ...names.opcodes import OpCode
from ..arguments import ArrayLike
from ..declaration import declare
from ..primitives import Shape, arrange, broadcast, cast, contract, regroup, update, view
from ..publishing import public
from .images import (
    Padding,
    Size,
    both_sides,
    box,
    channels_last,
    on_images,
    overlaid,
    padded,
    per_axis,
    spans_of,
    windows,
)

__all__ = ["conv2d"]

LANES = 16  # channels that fill a vector
FEW_CHANNELS = 4  # for so few, vectors run along the pixels
MOST_TAPS = 64  # that are unrolled into one loop's body
MOST_WASTE = 1.5  # times the needed products, that a transpose by phases may take


def _labels(rank: int) -> tuple[Shape, Shape, Shape]:
    """Those of the windows, of the filters by group, and of the result by group."""
    places, taps = range(rank + 1), range(rank + 1, 2 * rank + 1)
    group, channel, output = range(2 * rank + 1, 2 * rank + 4)
    return (
        (*places, *taps, group, channel),
        (group, output, *taps, channel),
        (*places, group, output),
    )


def _by_group(x: Tensor, axis: int, groups: int) -> Tensor:
    split = (groups, x.shape[axis] // groups)
    return regroup(x, shape=(*x.shape[:axis], *split, *x.shape[axis:][1:]))


def _dense(x: Tensor) -> Tensor:
    """`x`, lying in the order of its axes. That costs a copy unless it lies so already."""
    moves = [((0, stride),) for stride in dense_strides(x.shape)]
    return view(regroup(x, shape=(x.size,)), **Window.of(x.shape, [0], moves)._asdict())


def _readable(images: Tensor, padding: Padding, groups: int) -> Tensor:
    """The padded images. A product reads each pixel's channels together, so they should lie so."""
    images = padded(images, padding)
    return _dense(images) if images.shape[-1] >= LANES * groups else images


def _product(seen: Tensor, split: Tensor, bias: Tensor | None) -> Tensor:
    """Windows times filters, both by group. The bias comes first, so that the product adds it."""
    size, depthwise = split.shape[2:-1], split.shape[1] == split.shape[-1] == 1
    if depthwise and prod(size) <= MOST_TAPS and split.dtype != np.float16:  # sums need float32
        weights = _dense(arrange(split, (*range(2, split.ndim), 0, 1)))
        taps = product(*map(range, size))
        y = reduce(add, (seen[..., *tap, :, 0] * weights[*tap, 0, :, 0] for tap in taps))
        return y if bias is None else y + bias
    y = contract(seen, split, labels=_labels(len(size)))
    y = y if bias is None else y + regroup(bias, shape=y.shape[-2:])
    return regroup(y, shape=(*y.shape[:-2], prod(y.shape[-2:])))


def _filter_gradient(
    images: Tensor,
    filters: Tensor,
    dy: Tensor,
    stride: Shape,
    dilation: Shape,
    padding: Padding,
    groups: int,
) -> Tensor:
    seen = windows(
        _readable(images, padding, groups), filters.shape[1:-1], stride, dilation, groups
    )
    left, right, out = _labels(len(stride))
    order = (right[0], *right[2:], right[1])  # vectors run along the outputs, as they do in `dy`
    found = contract(seen, _by_group(dy, -1, groups), labels=(left, out, order))
    return regroup(arrange(found, [*map(order.index, right)]), shape=filters.shape)


def _bias_gradient(bias: Tensor | None, dy: Tensor) -> Tensor | None:
    return None if bias is None else dy.sum(tuple(range(dy.ndim - 1)))


def _correlate_rule(images: Tensor, filters: Tensor, bias: Any, dy: Tensor, **how: Any) -> Any:
    return (
        _spread(dy, filters, None, pixels=images.shape[1:-1], **how),
        _filter_gradient(images, filters, dy, **how),
        _bias_gradient(bias, dy),
    )


@declare("correlate_images", OpCode.MATH_CONV2D, rule=_correlate_rule)
def _correlate(
    images: Tensor,
    filters: Tensor,
    bias: Tensor | None,
    stride: Shape,
    dilation: Shape,
    padding: Padding,
    groups: int,
) -> Tensor:
    seen = windows(
        _readable(images, padding, groups), filters.shape[1:-1], stride, dilation, groups
    )
    return _product(seen, _by_group(filters, 0, groups), bias)


class _Phase(NamedTuple):
    """Along one axis: every `stride`th pixel of a transposed convolution, from the pixel `start`.

    These are a plain convolution with some of the taps, in reverse order.
    """

    start: int
    taps: slice
    first: int  # the first pixel that it reads, and the one after its last
    stop: int


def _phases(length: int, size: int, stride: int, gap: int, before: int) -> list[_Phase]:
    found = []
    for start in range(min(stride, length)):
        if taps := [n for n in range(size) if (start + before - gap * n) % stride == 0]:
            first, last = ((start + before - gap * n) // stride for n in (taps[-1], taps[0]))
            backwards = slice(taps[-1], None, -stride // gcd(stride, gap))
            found.append(_Phase(start, backwards, first, last + len(range(start, length, stride))))
    return found


def _by_phases(
    y: Tensor,
    split: Tensor,
    bias: Any,
    shape: Shape,
    stride: Shape,
    dilation: Shape,
    padding: Padding,
) -> Tensor:
    """Each pixel of the result collects its terms in one product. No zero is put between pixels."""
    befores = (before for before, _ in padding)
    axes = [*map(_phases, shape[1:-1], split.shape[2:-1], stride, dilation, befores)]
    margins = tuple(
        (max([0, *(-x.first for x in axis)]), max([0, *(x.stop - n for x in axis)]))
        for axis, n in zip(axes, y.shape[1:-1], strict=True)
    )
    source, turned = _readable(y, margins, len(split)), split.swapaxes(1, -1)
    gaps = tuple(gap // gcd(gap, by) for gap, by in zip(dilation, stride, strict=True))
    dtype = np.result_type(*(x.dtype for x in (y, split, bias) if x is not None))
    total = broadcast(cast(0 if bias is None else bias, dtype=dtype.name), shape)
    for phases in product(*axes):
        starts, slices, firsts, stops = zip(*phases, strict=True)
        reach = [stop - first for first, stop in zip(firsts, stops, strict=True)]
        corner = [first + before for first, (before, _) in zip(firsts, margins, strict=True)]
        read = view(source, **box((len(y), *reach, y.shape[-1]), (0, *corner, 0)))
        chosen = turned[:, :, *slices]
        seen = windows(read, chosen.shape[2:-1], (1,) * len(gaps), gaps, len(split))
        part = _product(seen, chosen, bias)
        total = update(total, part, add=False, **box(part.shape, (0, *starts, 0), (1, *stride, 1)))
    return _dense(total) if prod(stride) > 1 else total


def _by_windows(
    y: Tensor,
    split: Tensor,
    bias: Any,
    shape: Shape,
    stride: Shape,
    dilation: Shape,
    padding: Padding,
) -> Tensor:
    """Each pixel of `y` gives a whole window, and the windows are added where they overlap."""
    left, right, out = _labels(len(stride))
    places, few = len(stride) + 1, split.shape[-1] <= FEW_CHANNELS
    order = (*left[places:], *left[:places]) if few else left
    parts = contract(_by_group(y, -1, len(split)), split, labels=(out, right, order))
    parts = arrange(parts, [*map(order.index, left)])
    total = overlaid(parts, shape, padding, split.shape[2:-1], stride, dilation, len(split))
    total = total if bias is None else total + bias
    return total if few or any(map(any, padding)) else _dense(total)


def _spread_rule(
    y: Tensor, filters: Tensor, bias: Any, dz: Tensor, pixels: Shape, **how: Any
) -> Any:
    dy = _correlate(dz, filters, None, **how)
    return dy, _filter_gradient(dz, filters, y, **how), _bias_gradient(bias, dz)


@declare("spread_images", OpCode.MATH_CONV2D, rule=_spread_rule)
def _spread(
    y: Tensor, filters: Tensor, bias: Any, pixels: Shape, groups: int, **how: Any
) -> Tensor:
    """The transpose of `_correlate` on images of so many `pixels`, and then the bias."""
    shape, step = (len(y), *pixels, groups * filters.shape[-1]), prod(how["stride"])
    # Phases save passes over memory where windows overlap. But they multiply the margins too, and
    # need enough channels for a vector.
    channels = shape[-1] if len(filters) == groups else filters.shape[-1]
    work, needed = prod(pixels) * max(channels, LANES), prod(y.shape[1:-1]) * step * channels
    overlap = prod(filters.shape[1:-1]) > step
    spread = _by_phases if overlap and work <= MOST_WASTE * needed else _by_windows
    return spread(y, _by_group(filters, 0, groups), bias, shape, **how)


def _filters(weight: Tensor, images: Tensor, order: str) -> Tensor:
    if weight.ndim != images.ndim:
        raise ValueError(f"the weight must be ({order} / groups, and {images.ndim - 2} of taps)")
    return channels_last(weight, weight.layout)


def _check_channels(
    images: Tensor, weight: Tensor, bias: Tensor | None, inputs: int, outputs: int, groups: int
) -> None:
    if groups < 1 or inputs % groups or outputs % groups or images.shape[-1] != inputs:
        raise ValueError(
            f"{images.shape[-1]} channels do not fit a weight of shape {weight.shape} "
            f"in {groups} group(s)"
        )
    if bias is not None and bias.shape != (outputs,):
        raise ValueError(f"the bias must have shape {(outputs,)}, not {bias.shape}")


def same_padding(size: Shape, dilation: Shape) -> Padding:
    return tuple(((span - 1) // 2, span // 2) for span in spans_of(size, dilation))


def _convolve(
    images: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Shape,
    padding: Padding | str,
    dilation: Shape,
    groups: int,
) -> Tensor:
    filters = _filters(weight, images, "out channels, in channels")
    _check_channels(images, weight, bias, filters.shape[-1] * groups, len(filters), groups)
    if isinstance(padding, str):
        if padding != "same" or set(stride) != {1}:
            raise ValueError("padding must be numbers, 'valid', or with a stride of 1 'same'")
        padding = same_padding(filters.shape[1:-1], dilation)
    how = {"stride": stride, "dilation": dilation, "padding": padding, "groups": groups}
    return _correlate(images, filters, bias, **how)


def _convolve_transposed(
    images: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Shape,
    padding: Padding,
    output_padding: Shape,
    dilation: Shape,
    groups: int,
) -> Tensor:
    filters = _filters(weight, images, "in channels, out channels")
    _check_channels(images, weight, bias, len(filters), filters.shape[-1] * groups, groups)
    spans = spans_of(filters.shape[1:-1], dilation)
    axes = zip(images.shape[1:-1], stride, spans, padding, output_padding, strict=True)
    pixels = tuple((n - 1) * by + span - sum(cut) + extra for n, by, span, cut, extra in axes)
    if any(n >= max(pair) for n, *pair in zip(output_padding, stride, dilation, strict=True)):
        raise ValueError("output_padding must be smaller than the stride or the dilation")
    if min(*pixels, *stride, *dilation, *spans) < 1:
        raise ValueError(f"strides, dilations and the result's {pixels} pixels must be at least 1")
    how = {"stride": stride, "dilation": dilation, "padding": padding, "groups": groups}
    # With so much output_padding that another window fits, that one is of zeros.
    images = padded(
        images, tuple((0, n // by) for n, by in zip(output_padding, stride, strict=True))
    )
    return _spread(images, filters, bias, pixels=pixels, **how)


_CONVOLUTIONS = on_images("conv{}d", OpCode.MATH_CONV2D, _convolve)
_TRANSPOSED = on_images("conv{}d_transpose", OpCode.MATH_CONV2D, _convolve_transposed)


def convolve(
    rank: int,
    *operands: ArrayLike,
    stride: Size,
    padding: Size | str,
    dilation: Size,
    groups: int,
) -> Tensor:
    if isinstance(padding, str) and padding.lower() == "valid":
        padding = 0
    return _CONVOLUTIONS[rank](
        *operands,
        stride=per_axis(stride, rank, "stride"),
        padding=padding.lower() if isinstance(padding, str) else both_sides(padding, rank),
        dilation=per_axis(dilation, rank, "dilation"),
        groups=groups,
    )


def convolve_transposed(
    rank: int, *operands: ArrayLike, padding: Size, groups: int, **sizes: Size
) -> Tensor:
    settings = {name: per_axis(value, rank, name) for name, value in sizes.items()}
    return _TRANSPOSED[rank](
        *operands, padding=both_sides(padding, rank), groups=groups, **settings
    )


@public
def conv2d(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: Size = 1,
    padding: Size | str = 0,
    dilation: Size = 1,
    groups: int = 1,
) -> Tensor:
    """PyTorch's `conv2d`, on images in any layout. The result has the layout of `x`."""
    operands = x, weight, bias
    return convolve(2, *operands, stride=stride, padding=padding, dilation=dilation, groups=groups)
