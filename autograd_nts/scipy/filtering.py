"""What `signal` and `ndimage` share: sliding sums, and ways to go on beyond an array's edge."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import ops
from ..core.tensor import Tensor
from ..ir.windows import Window
from ..names.opcodes import OpCode
from ..ops.arguments import ArrayLike
from ..ops.creation import common_dtype, precise
from ..ops.declaration import declare
from ..ops.primitives import Shape, view
from ..ops.reduce.basic import reduced


def folded(index: Any, n: int, mode: str) -> Any:
    """The place in `range(n)` that any index stands for. It may be an array or a tensor."""
    if mode == "wrap":
        return index % n
    if mode == "reflect":  # d c b a | a b c d
        return np.minimum(index % (2 * n), (-1 - index) % (2 * n))
    if mode == "mirror" and n > 1:  # d c b | a b c d
        return np.minimum(index % (2 * n - 2), -index % (2 * n - 2))
    return np.clip(index, 0, n - 1)


def extended(x: Tensor, axis: int, before: int, after: int, mode: str, fill: ArrayLike) -> Tensor:
    """`x` with margins on one axis."""
    if mode == "constant":
        widths = [(before, after) if n == axis else (0, 0) for n in range(x.ndim)]
        return ops.pad(x, widths, constant_values=fill)
    n = x.shape[axis]
    margins = np.arange(-before, 0), np.arange(n, n + after)
    first, last = (ops.take(x, folded(each, n, mode), axis) for each in margins)
    return ops.concatenate([first, x, last], axis)


def _rule(x: Tensor, kernel: Tensor, dy: Tensor, axes: Shape) -> tuple[Tensor, Tensor]:
    widths = [(n - 1, n - 1) if axis in axes else (0, 0) for axis, n in enumerate(kernel.shape)]
    if dy.size < kernel.size:  # the smaller of the two should slide
        widths = [(n - 1, n - 1) if axis in axes else (0, 0) for axis, n in enumerate(dy.shape)]
        dx = _correlate(ops.pad(kernel, widths), ops.flip(dy, axes), axes=axes)
    else:
        dx = _correlate(ops.pad(dy, widths), ops.flip(kernel, axes), axes=axes)
    return dx, _correlate(x, dy, axes=axes)


@declare("sliding_sum", OpCode.MATH_CONVOLVE, rule=_rule)
def _correlate(x: Tensor, kernel: Tensor, axes: Shape) -> Tensor:
    dtype = common_dtype([x, kernel])
    x, kernel = (precise(z) if dtype == np.float16 else z for z in (x, kernel))
    # The window's axes come first, so that the innermost loop runs along the result.
    inner = [n for n in range(x.ndim) if n in axes]
    outer = [n - kernel.shape[axis] + 1 if axis in axes else n for axis, n in enumerate(x.shape)]
    moves = [((axis, 1),) for axis in (*inner, *range(x.ndim))]
    window = Window.of([*(kernel.shape[n] for n in inner), *outer], [0] * x.ndim, moves)
    weights = Window.arranging(
        kernel.shape, [*inner, *(None if n in axes else n for n in range(x.ndim))]
    )
    terms = view(x, **window._asdict()) * view(kernel, **weights._asdict())
    return reduced(terms, "add", tuple(range(len(inner))), False).astype(dtype)


def correlated(x: Tensor, kernel: Tensor, axes: Sequence[int]) -> Tensor:
    """The sum of `kernel` times each window of `x` along `axes`. The other axes broadcast."""
    if not len(axes):
        return x * kernel
    if x.spec.complex:
        return correlated(x.real, kernel, axes) + 1j * correlated(x.imag, kernel, axes)
    if kernel.spec.complex:
        return correlated(x, kernel.real, axes) + 1j * correlated(x, kernel.imag, axes)
    return _correlate(x, kernel, axes=tuple(axes))
