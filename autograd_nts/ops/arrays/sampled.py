"""Functions known at sample points: differences, integrals, interpolation and convolution."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...core.tensor import Tensor, as_tensor
from ...lowering.windows import Window
from ...names.opcodes import OpCode
from ..arithmetic import maximum, minimum, where
from ..creation import asarray, astype, common_dtype, full, inexact, precise, zeros_like
from ..declaring import ArrayLike, Axes, axes_of, axis_of, composite, integers, public
from ..primitives import broadcast, gather, surrogate, view
from ..reductions import argsort, reduced
from ..shapes import concatenate, moveaxis
from .joining import atleast_1d
from .rearranging import pad, part
from .sorting import searchsorted

__all__ = ["convolve", "correlate", "diff", "gradient", "interp", "polyval", "trapezoid", "vander"]


@composite("diff", OpCode.MATH_DIFF, linear=True)
def _diff(x: Tensor, n: int, axis: int) -> Tensor:
    if n < 0:
        raise ValueError(f"the order cannot be negative, as {n} is")
    for _ in range(min(n, x.shape[axis_of(axis, x.ndim)])):
        later, earlier = part(x, axis, 1, None), part(x, axis, None, -1)
        x = later != earlier if x.dtype == bool else later - earlier
    return x


@public
def diff(
    x: ArrayLike, n: int = 1, axis: int = -1, prepend: ArrayLike = None, append: ArrayLike = None
) -> Tensor:
    """The differences of neighbours along `axis`, taken `n` times."""
    x = as_tensor(x)
    if n and (prepend is not None or append is not None):
        axis = axis_of(axis, x.ndim)
        end = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
        parts = [asarray(each) for each in (prepend, x, append) if each is not None]
        x = concatenate([each if each.ndim else broadcast(each, end) for each in parts], axis)
    return _diff(x, n=integers(n)[0], axis=axis)


@composite("central_differences", OpCode.MATH_DIFF)
def _slopes(y: Tensor, spacing: Tensor, axis: int, edge_order: int) -> Tensor:
    dtype, y = inexact(y).dtype, moveaxis(precise(y), axis, -1)
    length = y.shape[-1]
    if edge_order not in (1, 2) or length <= edge_order:
        raise ValueError(f"edge_order must be 1 or 2, and less than the {length} samples")
    if spacing.shape not in ((), (length,)):
        raise ValueError(f"a spacing is a number or {length} coordinates, not {spacing.shape}")
    steps = diff(inexact(spacing)) if spacing.ndim else full(length - 1, spacing, y.dtype)
    slopes, spans = diff(y) / steps, steps[:-1] + steps[1:]
    first, last = slopes[..., :1], slopes[..., -1:]
    if edge_order == 2:
        bends = diff(slopes) / spans
        first, last = first - steps[0] * bends[..., :1], last + steps[-1] * bends[..., -1:]
    if spacing.ndim:
        inside = (slopes[..., :-1] * steps[1:] + slopes[..., 1:] * steps[:-1]) / spans
    else:
        inside = (y[..., 2:] - y[..., :-2]) / spans
    return moveaxis(concatenate([first, inside, last], -1, dtype=dtype), -1, axis)


@public
def gradient(y: ArrayLike, *spacings: ArrayLike, axis: Axes = None, edge_order: int = 1) -> Any:
    """NumPy's finite differences of samples, along each axis. For derivatives, see `grad`."""
    y = as_tensor(y)
    axes, spacings = axes_of(axis, y.ndim), spacings or (1.0,)
    if len(spacings) == 1 and not np.ndim(spacings[0]):
        spacings *= len(axes)
    if len(spacings) != len(axes):
        raise TypeError(f"{len(spacings)} spacings do not fit {len(axes)} axes")
    pairs = zip(spacings, axes, strict=True)
    found = tuple(_slopes(y, step, axis=n, edge_order=edge_order) for step, n in pairs)
    return found[0] if len(found) == 1 else found


@public
def trapezoid(y: ArrayLike, x: ArrayLike = None, dx: ArrayLike = 1.0, axis: int = -1) -> Tensor:
    """The integral along `axis` of the lines between samples, at `x` or `dx` apart."""
    y = as_tensor(y)
    if x is not None and (x := as_tensor(x)).ndim == 1:
        dx = diff(x).reshape(-1, *[1] * (y.ndim - 1 - axis_of(axis, y.ndim)))
    elif x is not None:
        dx = diff(x, axis=axis)
    return ((part(y, axis, 1, None) + part(y, axis, None, -1)) * dx / 2.0).sum(axis)


@composite("interp", OpCode.MATH_INTERP)
def _interp(x: Tensor, xp: Tensor, fp: Tensor, left: Tensor, right: Tensor) -> Tensor:
    stop = minimum(maximum(searchsorted(xp, x, "right"), 1), len(xp) - 1)
    (x0, x1), (f0, f1) = ([gather(z, i) for i in (maximum(stop - 1, 0), stop)] for z in (xp, fp))
    slope = (f1 - f0) / (x1 - x0)
    line = where(x0 == x1, f1, slope * (x - x0) + f0)
    # Rounding, or an infinite sample, must not spoil a knot or a level stretch.
    mended = where(line == line, line, where((f0 == f1) & (x == x), f0, slope * (x - x1) + f1))
    exact = surrogate(where(x == x1, f1, where(x == x0, f0, mended)), line)
    return where(x < xp[0], left, where(x > xp[-1], right, exact))


@public
def interp(
    x: ArrayLike,
    xp: ArrayLike,
    fp: ArrayLike,
    left: ArrayLike = None,
    right: ArrayLike = None,
    period: ArrayLike = None,
) -> Tensor:
    """At `x`, the lines through the points (`xp`, `fp`). At a knot the slope is the next line's."""
    x, xp, fp = (asarray(each, float) for each in (x, xp, fp))
    if xp.ndim != 1 or xp.shape != fp.shape or not xp.size:
        raise ValueError(f"the points need two vectors of one length, not {xp.shape}, {fp.shape}")
    if period is not None:
        period = abs(period)
        order = argsort(xp := xp % period)
        x, xp, fp = x % period, xp[order], pad(fp[order], 1, "wrap")
        xp = concatenate([xp[-1:] - period, xp, xp[:1] + period])
    return _interp(x, xp, fp, fp[0] if left is None else left, fp[-1] if right is None else right)


def _convolve_rule(x: Tensor, y: Tensor, dy: Tensor, start: int, length: int) -> list[Tensor]:
    return [
        _convolve(dy, other[::-1], start=len(other) - 1 - start, length=len(own))
        for own, other in ((x, y), (y, x))
    ]


@composite("convolve", OpCode.MATH_CONVOLVE, rule=_convolve_rule)
def _convolve(x: Tensor, y: Tensor, start: int, length: int) -> Tensor:
    """`length` elements of the full convolution from `start`, which is 0 beyond its ends."""
    dtype = common_dtype([x, y])
    x, y = (precise(z) if dtype == np.float16 else z for z in sorted((x, y), key=len)[::-1])
    widths = max(0, len(y) - 1 - start), max(0, start + length - len(x))
    window = Window.of((length, len(y)), [start + widths[0]], [((0, 1),), ((0, -1),)])._asdict()
    terms = view(pad(x, widths), **window) * y
    if any(widths):  # the margin's zeros must not meet an infinity
        terms = where(view(pad(full(len(x), True), widths), **window), terms, False)
    return astype(reduced(terms, "add", 1, False), dtype)


def _convolved(x: Tensor, y: Tensor, mode: str, later: bool = False) -> Tensor:
    if x.ndim != 1 or y.ndim != 1 or not (x.size and y.size):
        raise ValueError(f"needs two vectors that are not empty, not {x.shape} and {y.shape}")
    short, long = sorted((len(x), len(y)))
    parts = {
        "full": (0, long + short - 1),
        "same": ((short - 1 + later) // 2, long),
        "valid": (short - 1, long - short + 1),
    }
    if mode not in parts:
        raise ValueError(f"mode must be 'full', 'same' or 'valid', not {mode!r}")
    return _convolve(x, y, start=parts[mode][0], length=parts[mode][1])


@public
def convolve(x: ArrayLike, y: ArrayLike, mode: str = "full") -> Tensor:
    """The convolution of two vectors."""
    return _convolved(atleast_1d(x), atleast_1d(y), mode)


@public
def correlate(x: ArrayLike, y: ArrayLike, mode: str = "valid") -> Tensor:
    """The dot products of `y` with `x` at each shift."""
    x, y = atleast_1d(x, y)
    return _convolved(x, y[::-1], mode, later=len(y) > len(x))


@public
def polyval(coefficients: ArrayLike, x: ArrayLike) -> Tensor:
    """A polynomial at `x`, by Horner's rule. The highest power's coefficient comes first."""
    x = asarray(x)
    y = zeros_like(x)
    for coefficient in as_tensor(coefficients):
        y = y * x + coefficient
    return y


@public
def vander(x: ArrayLike, N: int | None = None, increasing: bool = False) -> Tensor:
    """A row of the powers below `N` for each element of the vector `x`."""
    if (x := as_tensor(x)).ndim != 1:
        raise ValueError(f"needs a vector, not shape {x.shape}")
    powers = np.arange(len(x) if N is None else N)
    return x[:, None] ** (powers if increasing else powers[::-1])
