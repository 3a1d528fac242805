"""`scipy.signal`, on tensors: convolutions and linear filters."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.fft import next_fast_len

from .. import fft, ops
from ..core.tensor import Tensor, as_tensor
from ..ir.nodes import broadcast_shapes
from ..ops.arguments import ArrayLike, Axes, axes_of, axis_of
from ..ops.checks import require
from ..ops.complex.parts import conjugated
from ..ops.creation import common_dtype, inexact
from ..transforms.loops import scan
from .filtering import correlated, extended
from .options import named_in_errors, one_of

__all__ = ["convolve", "convolve2d", "correlate", "fftconvolve", "lfilter"]


FFT_COST = 20  # of each element at each level of a transform, in terms of a direct sum


def _by_fft(x: Tensor, y: Tensor, axes: Sequence[int], window: Sequence[slice]) -> Tensor:
    """The window of the full convolution."""
    real = not (x.spec.complex or y.spec.complex)
    there, back = (fft.rfftn, fft.irfftn) if real else (fft.fftn, fft.ifftn)
    lengths = [next_fast_len(x.shape[n] + y.shape[n] - 1, real) for n in axes]
    found = back(there(x, lengths, axes) * there(y, lengths, axes), lengths, axes)[tuple(window)]
    dtype = common_dtype([x, y])
    return (found if dtype.kind in "fc" else ops.rint(found)).astype(dtype)


def _convolved(x: Tensor, y: Tensor, mode: str, axes: Sequence[int], method: str) -> Tensor:
    """Along the other axes, the operands broadcast."""
    one_of("mode", mode, ("full", "same", "valid"))
    if x.ndim != y.ndim or not (x.size and y.size):
        raise ValueError(f"needs arrays with as many axes, not empty: {x.shape} and {y.shape}")
    wanted, lengths = x.shape, np.array([(x.shape[n], y.shape[n]) for n in axes]).reshape(-1, 2)
    spare = lengths[:, 0] - lengths[:, 1]
    if mode == "valid" and (spare < 0).any() and (spare > 0).any():
        raise ValueError(f"for 'valid', one of {x.shape} and {y.shape} must hold the other")
    if (spare < 0).any() if mode == "valid" else x.size < y.size:
        x, y = y, x
    window, widths, terms, full = [slice(None)] * x.ndim, [(0, 0)] * x.ndim, 1, 1
    for n in axes:
        reach, whole = y.shape[n] - 1, x.shape[n] + y.shape[n] - 1
        kept = {"full": whole, "same": wanted[n], "valid": x.shape[n] - reach}[mode]
        start = (whole - kept) // 2
        window[n] = slice(start, start + kept)
        widths[n] = reach - start, start + kept - x.shape[n]
        terms, full = terms * kept * y.shape[n], full * whole
    quicker = terms > FFT_COST * (full + 500) * full.bit_length()
    floating = x.spec.floating or y.spec.floating  # of integers, only direct sums are exact
    if axes and (method == "fft" or (method == "auto" and quicker and floating)):
        return _by_fft(x, y, axes, window)
    x = ops.pad(x, np.maximum(widths, 0)) if x.ndim else x
    x = x[tuple(slice(max(-a, 0), min(b, 0) or None) for a, b in widths)]
    return correlated(x, ops.flip(y, axes), axes)


@named_in_errors
def convolve(in1: ArrayLike, in2: ArrayLike, mode: str = "full", method: str = "auto") -> Tensor:
    """The convolution of two arrays with as many axes. "auto" takes the quicker method."""
    one_of("method", method, ("auto", "direct", "fft"))
    return _convolved(x := as_tensor(in1), as_tensor(in2), mode, range(x.ndim), method)


@named_in_errors
def correlate(in1: ArrayLike, in2: ArrayLike, mode: str = "full", method: str = "auto") -> Tensor:
    """`convolve`, with the second array reversed and conjugated."""
    return convolve(in1, conjugated(ops.flip(in2)), mode, method)


@named_in_errors
def fftconvolve(in1: ArrayLike, in2: ArrayLike, mode: str = "full", axes: Axes = None) -> Tensor:
    """`convolve` along `axes`, in floats, by fast Fourier transforms."""
    x, y = (inexact(as_tensor(each)) for each in (in1, in2))
    chosen = axes_of(axes, x.ndim)
    # As in SciPy, a length of 1 broadcasts; and "same" then cuts the result to the first operand.
    found = _convolved(
        x, y, mode, [n for n in chosen if 1 not in (x.shape[n], *y.shape[n : n + 1])], "fft"
    )
    if mode != "same":
        return found
    starts = ((have - want) // 2 for have, want in zip(found.shape, x.shape, strict=True))
    return found[tuple(slice(a, a + n) for a, n in zip(starts, x.shape, strict=True))]


@named_in_errors
def convolve2d(
    in1: ArrayLike,
    in2: ArrayLike,
    mode: str = "full",
    boundary: str = "fill",
    fillvalue: ArrayLike = 0,
) -> Tensor:
    """The convolution of two matrices. The first goes on beyond its edges by `boundary`."""
    x, y = as_tensor(in1), as_tensor(in2)
    if x.ndim != 2 or y.ndim != 2:
        raise ValueError(f"needs two matrices, not {x.shape} and {y.shape}")
    ways = {"fill": "constant", "wrap": "wrap", "symm": "reflect"}
    way, x = ways[one_of("boundary", boundary, ways)], x.astype(common_dtype([x, y]))
    if one_of("mode", mode, ("full", "same", "valid")) != "valid":
        for axis, n in enumerate(y.shape):
            widths = (n - 1, n - 1) if mode == "full" else (n // 2, (n - 1) // 2)
            x = extended(x, axis, *widths, way, fillvalue)
    return _convolved(x, y, "valid", (0, 1), "direct")


@named_in_errors
def lfilter(b: ArrayLike, a: ArrayLike, x: ArrayLike, axis: int = -1, zi: ArrayLike = None) -> Any:
    """The `y` with `convolve(a, y) == convolve(b, x)` along `axis`; with `zi`, the state too."""
    given = [ops.array(each, ndmin=1, copy=None) for each in (b, a, x, zi) if each is not None]
    dtype = np.result_type(common_dtype(given), 1.0)
    b, a, x, *state = (each.astype(dtype) for each in given)
    if a.ndim != 1 or b.ndim != 1 or not (a.size and b.size):
        raise ValueError(f"b and a must be vectors with some elements, not {b.shape}, {a.shape}")
    first = require(a[0], a[0] != 0, message="a[0] must not be 0")
    b, a, order, axis = b / first, a[1:] / first, max(len(a), len(b)) - 1, axis_of(axis, x.ndim)
    x = ops.moveaxis(x, axis, 0)
    (count, *others), column = x.shape, (-1, *[1] * (x.ndim - 1))

    def lengthened(z: Tensor, by: int, before: int = 0) -> Tensor:
        return extended(z, 0, before, by, "constant", 0)

    # What the input and the first state add to each output, also to those after the last.
    fed = correlated(lengthened(x, order + 1, len(b) - 1), b[::-1].reshape(column), [0])[:-1]
    if state:
        start, shape = ops.moveaxis(state[0], axis, 0), (order, *others)
        if (
            start.ndim != x.ndim
            or len(start) != order
            or broadcast_shapes(start.shape, shape) != shape
        ):
            raise ValueError(
                f"zi must be as x is, but {order} long on the axis, not {state[0].shape}"
            )
        fed = fed + lengthened(start, count)
    y, last = fed[:count], fed[count:]
    if a.size:

        def step(pending: Tensor, given: Tensor) -> tuple[Tensor, Tensor]:
            y = given + pending[0]
            return lengthened(pending[1:], 1) - a.reshape(column) * y, y

        pending, y = scan(step, ops.zeros_like(x, shape=(len(a), *others)), y)
        last = last + lengthened(pending, order - len(a))
    y, last = (ops.moveaxis(each, 0, axis) for each in (y, last))
    return (y, last) if state else y
