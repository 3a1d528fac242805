"""Images of any rank: their layouts, and windows that slide over them.

All layouts share one computation on channels-last views, (image, *pixels, channel).
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from ...core.operator import Operator
from ...core.tensor import Tensor
from ...ir.windows import Window
from ...names.layouts import Layout
from ...names.opcodes import OpCode
from ..arguments import integers
from ..declaration import declare
from ..primitives import Shape, arrange, broadcast, cast, relabel, update, view

Size = int | Sequence[int]  # one number for all axes of pixels, or one for each
Padding = tuple[tuple[int, int], ...]  # before and after each axis of pixels
IMAGE_LAYOUTS = (Layout.NHWC, Layout.NCHW, Layout.MKLDNN)


def per_axis(value: Size, rank: int, what: str) -> Shape:
    numbers = integers(value)
    if len(numbers) not in (1, rank) or min(numbers) < 0:
        raise ValueError(f"{what} must be one number or {rank}, none negative, not {value}")
    return (numbers * rank)[:rank]


def both_sides(padding: Size, rank: int) -> Padding:
    return tuple((n, n) for n in per_axis(padding, rank, "padding"))


def channels_last(x: Tensor, layout: Layout = Layout.ANY) -> Tensor:
    if layout is Layout.NHWC:
        return relabel(x, layout=Layout.ANY)
    return arrange(x, (0, *range(2, x.ndim), 1))


def in_layout(images: Tensor, layout: Layout = Layout.ANY) -> Tensor:
    """The inverse of `channels_last`."""
    if layout is not Layout.NHWC:
        images = arrange(images, (0, images.ndim - 1, *range(1, images.ndim - 1)))
    return relabel(images, layout=layout) if layout else images


def _check_rank(x: Tensor, rank: int) -> None:
    if x.ndim != rank + 2:
        raise ValueError(f"images need {rank + 2} axes, not {x.ndim}: add the batch's with x[None]")


@declare("transfer_layout", OpCode.GETANDSET_TOLAYOUT, linear=True)
def transfer_layout(x: Tensor, layout: Layout) -> Tensor:
    if x.layout == layout:
        return x
    _check_rank(x, 2)
    return in_layout(channels_last(x, x.layout), Layout(layout))


def on_images(
    name: str, code: OpCode, body: Callable[..., Tensor], **traits: Any
) -> dict[int, Operator]:
    """The operators on sequences, images and volumes, by rank, whose `body` is channels-last.

    `name` has `{}` for the rank. That on images has a kernel for each layout.
    """

    def kernel(rank: int, layout: Layout, x: Tensor, *operands: Any, **attrs: Any) -> Tensor:
        if layout is Layout.NHWC and x.layout is not layout:
            raise ValueError("cannot mix NHWC with other layouts: convert with to_layout()")
        _check_rank(x, rank)
        return in_layout(body(channels_last(x, layout), *operands, **attrs), layout)

    def operator(rank: int, layouts: Sequence[Layout]) -> Operator:
        plain, own = (
            partial(kernel, rank, Layout.ANY),
            {x: partial(kernel, rank, x) for x in layouts},
        )
        return declare(name.format(rank), code, body=plain, layouts=own, **traits)

    return {1: operator(1, ()), 2: operator(2, IMAGE_LAYOUTS), 3: operator(3, ())}


def filled(shape: Shape, value: float, like: Tensor) -> Tensor:
    return broadcast(cast(value, dtype=like.dtype.name), shape)


def box(shape: Shape, starts: Sequence[int], steps: Sequence[int] = ()) -> dict[str, Any]:
    """The settings of the view that is a slice along each axis."""
    moves = [(move,) for move in enumerate(steps or [1] * len(shape))]
    return Window.of(shape, starts, moves)._asdict()


def padded_shape(shape: Shape, padding: Padding) -> Shape:
    pixels = (n + sum(pair) for n, pair in zip(shape[1:-1], padding, strict=True))
    return (shape[0], *pixels, shape[-1])


def padded(images: Tensor, padding: Padding, value: float = 0) -> Tensor:
    if not any(map(any, padding)):
        return images
    # Channels first, as the user's tensor is: the loop that computes that can then write here.
    x, (count, *pixels, channels) = in_layout(images), padded_shape(images.shape, padding)
    inside = box(x.shape, (0, 0, *(before for before, _ in padding)))
    return channels_last(
        update(filled((count, channels, *pixels), value, x), x, add=False, **inside)
    )


def spans_of(size: Shape, dilation: Shape) -> Shape:
    """The pixels from a window's first to its last."""
    return tuple(gap * (length - 1) + 1 for length, gap in zip(size, dilation, strict=True))


def places_of(pixels: Shape, size: Shape, stride: Shape, dilation: Shape) -> Shape:
    """How many windows fit along each axis."""
    if min(*size, *stride, *dilation) < 1:
        raise ValueError("sizes, strides and dilations must be at least 1")
    spans = spans_of(size, dilation)
    places = tuple((n - span) // by + 1 for n, span, by in zip(pixels, spans, stride, strict=True))
    if min(places) < 1:
        raise ValueError(f"a window of {spans} does not fit an image of {pixels}")
    return places


def sliding(
    shape: Shape, size: Shape, stride: Shape, dilation: Shape, groups: int | None = None
) -> dict[str, Any]:
    """The settings of the view (image, *places, *pixels of a window, [group,] channel)."""
    count, channels, last = shape[0], shape[-1], len(shape) - 1
    places = places_of(shape[1:-1], size, stride, dilation)
    ends, steps = (channels,), [(0, 1), *enumerate(stride, 1), *enumerate(dilation, 1), (last, 1)]
    if groups is not None:
        ends = (groups, channels // groups)  # type: ignore[assignment]
        steps.insert(-1, (last, channels // groups))
    moves = [(step,) for step in steps]
    return Window.of((count, *places, *size, *ends), (0,) * len(shape), moves)._asdict()


def windows(images: Tensor, *settings: Any) -> Tensor:
    return view(images, **sliding(images.shape, *settings))


def overlaid(parts: Tensor, shape: Shape, padding: Padding, *settings: Any) -> Tensor:
    """The transpose of padding images of `shape` and taking their `windows`."""
    whole = padded_shape(shape, padding)
    total = update(filled(whole, 0, parts), parts, add=True, **sliding(whole, *settings))
    return view(total, **box(shape, (0, *(before for before, _ in padding), 0)))
