"""Convolution, pooling and the layouts of images.

All three layouts share one computation on windows, which are views. A convolution is a single
product with channels along the vectors, so inside a compiled step images stay channels-last.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import product
from math import inf, prod
from typing import Any

import numpy as np

from ...core.derive import transposed
from ...core.operator import Operator
from ...core.tensor import Tensor
from ...ir.windows import Window
from ...names.layouts import Layout
from ...names.opcodes import OpCode
from .. import primitives
from ..arguments import ArrayLike, integers
from ..declaration import declare
from ..elementwise.arithmetic import add, maximum, where
from ..primitives import Shape, arrange, broadcast, cast, contract, regroup, relabel, view
from ..publishing import public

__all__ = ["avg_pool2d", "conv2d", "max_pool2d"]

Pair = int | Sequence[int]
Padding = tuple[tuple[int, int], tuple[int, int]]
IMAGE_LAYOUTS = (Layout.NHWC, Layout.NCHW, Layout.MKLDNN)
SMALL_WINDOW = 16  # up to so many elements, a pooling window is unrolled into one loop's body


def _channels_last(x: Tensor, layout: Layout) -> Tensor:
    if x.ndim != 4:
        raise ValueError(f"images need 4 axes, not {x.ndim}: add the batch's with x[None]")
    return relabel(x, layout=Layout.ANY) if layout is Layout.NHWC else arrange(x, (0, 2, 3, 1))


def _in_layout(images: Tensor, layout: Layout) -> Tensor:
    """The inverse of `_channels_last`."""
    images = images if layout is Layout.NHWC else arrange(images, (0, 3, 1, 2))
    return relabel(images, layout=layout) if layout else images


@declare("transfer_layout", OpCode.GETANDSET_TOLAYOUT, linear=True)
def transfer_layout(x: Tensor, layout: Layout) -> Tensor:
    if x.layout == layout:
        return x
    return _in_layout(_channels_last(x, x.layout), Layout(layout))


def _on_images(name: str, code: OpCode, body: Callable[..., Tensor], **traits: Any) -> Operator:
    """Declare an operator on channels-last images, with a kernel for each layout."""

    def kernel(layout: Layout, x: Tensor, *operands: Any, **attrs: Any) -> Tensor:
        if layout is Layout.NHWC and x.layout is not layout:
            raise ValueError("cannot mix NHWC with other layouts: convert with to_layout()")
        return _in_layout(body(_channels_last(x, layout), *operands, **attrs), layout)

    layouts = {layout: partial(kernel, layout) for layout in IMAGE_LAYOUTS}
    return declare(name, code, body=partial(kernel, Layout.ANY), layouts=layouts, **traits)


def _padded(images: Tensor, padding: Padding, value: float) -> Tensor:
    if not any(map(any, padding)):
        return images
    (top, bottom), (left, right) = padding
    count, height, width, channels = images.shape
    shape = (count, top + height + bottom, left + width + right, channels)
    inside = Window.of(images.shape, (0, top, left, 0), [((axis, 1),) for axis in range(4)])
    border = broadcast(cast(value, dtype=images.dtype.name), shape)
    return primitives.update(border, images, add=False, **inside._asdict())


def _windows(images: Tensor, size: Shape, stride: Shape, dilation: Shape = (1, 1)) -> Tensor:
    """The view with axes (image, row, column, row in the window, column in it, channel)."""
    if min(*size, *stride, *dilation) < 1:
        raise ValueError("sizes, strides and dilations must be at least 1")
    count, *pixels, channels = images.shape
    spans = [gap * (length - 1) + 1 for length, gap in zip(size, dilation, strict=True)]
    places = [(n - span) // step + 1 for n, span, step in zip(pixels, spans, stride, strict=True)]
    if min(places) < 1:
        raise ValueError(f"a window of {tuple(spans)} does not fit an image of {tuple(pixels)}")
    steps = [(0, 1), *enumerate(stride, 1), *enumerate(dilation, 1), (3, 1)]
    window = Window.of((count, *places, *size, channels), (0,) * 4, [(step,) for step in steps])
    return view(images, **window._asdict())


def _convolve(
    images: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Shape,
    padding: Padding | str,
    dilation: Shape,
    groups: int,
) -> Tensor:
    if weight.ndim != 4:
        raise ValueError("the weight must be (out channels, in channels / groups, height, width)")
    filters = _channels_last(weight, weight.layout)
    outputs, *size, inputs = filters.shape
    if groups < 1 or outputs % groups or images.shape[3] != inputs * groups:
        raise ValueError(
            f"{images.shape[3]} channels do not fit a weight of {outputs} by {inputs} channels "
            f"in {groups} group(s)"
        )
    if bias is not None and bias.shape != (outputs,):
        raise ValueError(f"the bias must have shape {(outputs,)}, not {bias.shape}")
    if isinstance(padding, str):
        if padding != "same" or set(stride) != {1}:
            raise ValueError("padding must be numbers, 'valid', or with a stride of 1 'same'")
        rows, columns = (gap * (length - 1) for length, gap in zip(size, dilation, strict=True))
        padding = ((rows // 2, rows - rows // 2), (columns // 2, columns - columns // 2))
    windows = _windows(_padded(images, padding, 0), tuple(size), stride, dilation)
    image, row, column, down, across, group, channel, output = range(8)
    if groups == 1:
        grouped, split = (), arrange(filters, (1, 2, 3, 0))
    else:
        windows = regroup(windows, shape=(*windows.shape[:5], groups, inputs))
        split = regroup(filters, shape=(groups, outputs // groups, *size, inputs))
        grouped, split = (group,), arrange(split, (2, 3, 0, 4, 1))  # type: ignore[assignment]
    taps = (down, across, *grouped, channel)
    labels = ((image, row, column, *taps), (*taps, output), (image, row, column, *grouped, output))
    result = regroup(contract(windows, split, labels=labels), shape=(*windows.shape[:3], outputs))
    return result if bias is None else result + bias


_conv2d = _on_images("conv2d", OpCode.MATH_CONV2D, _convolve)


def _pair(value: Pair, what: str) -> Shape:
    numbers = integers(value)
    if len(numbers) not in (1, 2) or min(numbers) < 0:
        raise ValueError(f"{what} must be one or two numbers, none negative, not {value}")
    return (numbers * 2)[:2]


def _padding(padding: Pair) -> Padding:
    rows, columns = _pair(padding, "padding")
    return (rows, rows), (columns, columns)


@public
def conv2d(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: Pair = 1,
    padding: Pair | str = 0,
    dilation: Pair = 1,
    groups: int = 1,
) -> Tensor:
    """PyTorch's `conv2d`, on images in any layout. The result has the layout of `x`."""
    if isinstance(padding, str) and padding.lower() == "valid":
        padding = 0
    return _conv2d(
        *(x, weight, bias),
        stride=_pair(stride, "stride"),
        padding=padding.lower() if isinstance(padding, str) else _padding(padding),
        dilation=_pair(dilation, "dilation"),
        groups=groups,
    )


def _pooled(images: Tensor, fill: float, size: Shape, stride: Shape, padding: Padding) -> Tensor:
    if any(2 * before > length for (before, _), length in zip(padding, size, strict=True)):
        raise ValueError("padding must be at most half of the window")
    return _windows(_padded(images, padding, fill), size, stride)


def _over_window(combine: str, windows: Tensor) -> Tensor:
    total = primitives.reduce(windows, combine=combine, axes=(3, 4))
    return regroup(total, shape=(*windows.shape[:3], windows.shape[5]))


def _elements(windows: Tensor) -> list[Tensor]:
    return [windows[:, :, :, i, j] for i, j in product(*map(range, windows.shape[3:5]))]


def _largest(windows: Tensor) -> Tensor:
    small = prod(windows.shape[3:5]) <= SMALL_WINDOW
    return reduce(maximum, _elements(windows)) if small else _over_window("maximum", windows)


def _max_pool(images: Tensor, **pool: Any) -> Tensor:
    lowest = -inf if images.spec.floating else np.iinfo(images.dtype).min
    return _largest(_pooled(images, lowest, **pool))


def _max_pool_rule(x: Tensor, dy: Tensor, **pool: Any) -> Any:
    """Equal elements share the gradient, as they do in `max`."""

    def windows_of(x: Tensor) -> Tensor:
        return _pooled(_channels_last(x, x.layout), -inf, **pool)

    def spread(images: Tensor) -> Tensor:
        return arrange(images, (0, 1, 2, None, None, 3))

    def wins(elements: Tensor, largest: Tensor) -> Tensor:
        return (elements == largest) | (elements != elements)

    windows, counting = windows_of(x), np.promote_types(dy.dtype, "f4").name
    largest = _largest(windows)
    winners = wins(windows, spread(largest))
    if prod(pool["size"]) <= SMALL_WINDOW:
        ties = reduce(add, (cast(wins(x, largest), dtype=counting) for x in _elements(windows)))
    else:
        ties = _over_window("add", cast(winners, dtype=counting))
    chosen = where(winners, spread(_channels_last(dy, x.layout) / ties), 0)
    return transposed(windows_of, [x], [chosen])


def _average_pool(images: Tensor, **pool: Any) -> Tensor:
    return _over_window("add", _pooled(images * 1.0, 0, **pool)) / prod(pool["size"])


_max_pool2d = _on_images("max_pool2d", OpCode.REDUCE_MAXPOOL, _max_pool, rule=_max_pool_rule)
_avg_pool2d = _on_images("avg_pool2d", OpCode.REDUCE_AVGPOOL, _average_pool, linear=True)


def _pool_settings(size: Pair, stride: Pair | None, padding: Pair) -> dict[str, Any]:
    stride = _pair(size if stride is None else stride, "stride")
    return {"size": _pair(size, "size"), "stride": stride, "padding": _padding(padding)}


@public
def max_pool2d(x: ArrayLike, size: Pair, stride: Pair | None = None, padding: Pair = 0) -> Tensor:
    """The largest element of each window. By default the windows do not overlap."""
    return _max_pool2d(x, **_pool_settings(size, stride, padding))


@public
def avg_pool2d(x: ArrayLike, size: Pair, stride: Pair | None = None, padding: Pair = 0) -> Tensor:
    """The mean of each window. Padding counts as zeros."""
    return _avg_pool2d(x, **_pool_settings(size, stride, padding))
