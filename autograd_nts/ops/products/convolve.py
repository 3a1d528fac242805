"""The convolution of vectors."""

from __future__ import annotations

from functools import partial, reduce
from itertools import pairwise
from operator import add, mul

import numpy as np

from ...core.tensor import Tensor
from ...ir.windows import Window
from ...names.opcodes import OpCode
from ..arguments import ArrayLike
from ..complex.parts import conjugated
from ..creation import astype, common_dtype, full, precise
from ..declaration import declare
from ..elementwise.arithmetic import where
from ..primitives import arrange, view
from ..publishing import public
from ..reduce.basic import reduced
from ..shape.join import atleast_1d
from ..shape.rearrange import pad
from ..shape.reshape import concatenate

__all__ = ["convolve", "correlate"]

FEW_TAPS = 12  # are added in one loop, with no sum over an axis
MOST_UNCUT = 10_000  # products


def _convolve_rule(x: Tensor, y: Tensor, dy: Tensor, start: int, length: int) -> list[Tensor]:
    return [
        _convolve(dy, other[::-1], start=len(other) - 1 - start, length=len(own))
        for own, other in ((x, y), (y, x))
    ]


def _piece(x: Tensor, y: Tensor, start: int, stop: int) -> Tensor:
    """The convolution from `start` to `stop`, from only the elements that bear on it."""
    first = max(0, start + 1 - len(x))
    y, start, stop = y[first : max(stop, 0)], start - first, stop - first
    if not len(y):
        return full(stop - start, 0, common_dtype([x, y]))
    low = start + 1 - len(y)
    x, widths = x[max(low, 0) : stop], (max(0, -low), max(0, stop - len(x)))
    window = Window.of((len(y), stop - start), [0], [((0, 1),)] * 2)._asdict()
    shifted, y = view(pad(x, widths) if any(widths) else x, **window), y[::-1, None]
    if len(y) <= FEW_TAPS and not any(widths):
        return reduce(add, map(mul, shifted, y))
    # Vectors run along the last axis, so that is the longer one.
    turned = partial(arrange, axes=(0, 1) if len(y) < stop - start else (1, 0))
    terms = turned(shifted) * turned(y)
    if any(widths):  # the margin's zeros must not meet an infinity
        terms = where(turned(view(pad(full(len(x), True), widths), **window)), terms, False)
    return reduced(terms, "add", int(len(y) >= stop - start), False)


@declare("convolve", OpCode.MATH_CONVOLVE, rule=_convolve_rule)
def _convolve(x: Tensor, y: Tensor, start: int, length: int) -> Tensor:
    """`length` elements of the full convolution from `start`, which is 0 beyond its ends."""
    dtype, stop = common_dtype([x, y]), start + length
    x, y = (precise(z) if dtype == np.float16 else z for z in sorted((x, y), key=len)[::-1])
    cuts = {start, stop}
    if length * len(y) > MOST_UNCUT:  # only the ends need a margin, and they have fewer terms
        steps = range(0, len(y), max((len(y) - 1) // 4, 64))
        edges = (n for step in steps for n in (len(y) - 1 - step, len(x) + step))
        cuts.update(n for n in edges if start < n < stop)
    return astype(concatenate([_piece(x, y, *each) for each in pairwise(sorted(cuts))]), dtype)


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
    return _convolved(x, conjugated(y)[::-1], mode, later=len(y) > len(x))
