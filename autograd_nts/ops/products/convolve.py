"""The convolution of vectors."""

from __future__ import annotations

import numpy as np

from ...core.tensor import Tensor
from ...ir.windows import Window
from ...names.opcodes import OpCode
from ..arguments import ArrayLike
from ..creation import astype, common_dtype, full, precise
from ..declaration import declare
from ..elementwise.arithmetic import where
from ..primitives import view
from ..publishing import public
from ..reduce.basic import reduced
from ..shape.join import atleast_1d
from ..shape.rearrange import pad

__all__ = ["convolve", "correlate"]


def _convolve_rule(x: Tensor, y: Tensor, dy: Tensor, start: int, length: int) -> list[Tensor]:
    return [
        _convolve(dy, other[::-1], start=len(other) - 1 - start, length=len(own))
        for own, other in ((x, y), (y, x))
    ]


@declare("convolve", OpCode.MATH_CONVOLVE, rule=_convolve_rule)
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
