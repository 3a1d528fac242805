"""Matrices that are put together from smaller parts."""

from __future__ import annotations

from ... import ops
from ...core.tensor import Tensor, as_tensor
from ...ir.nodes import broadcast_shapes
from ...ops.arguments import ArrayLike
from ...ops.complex.parts import conjugated
from ..options import named_in_errors


def _at_least(ndim: int, parts: tuple[ArrayLike, ...]) -> list[Tensor]:
    """With `ndim` axes of their own, after a common batch."""
    tensors = [ops.array(x, ndmin=ndim, copy=None) for x in map(as_tensor, parts)]
    batch = broadcast_shapes(*(x.shape[:-ndim] for x in tensors))
    return [ops.broadcast_to(x, batch + x.shape[-ndim:]) for x in tensors]


@named_in_errors
def block_diag(*arrs: ArrayLike) -> Tensor:
    """The matrices along the diagonal of one that is otherwise zero."""
    blocks, rows, left = _at_least(2, arrs or ([],)), [], 0
    width = sum(x.shape[-1] for x in blocks)
    for x in blocks:
        rows.append(ops.pad(x, [(0, 0)] * (x.ndim - 1) + [(left, width - left - x.shape[-1])]))
        left += x.shape[-1]
    return ops.concatenate(rows, -2)


@named_in_errors
def toeplitz(c: ArrayLike, r: ArrayLike = None) -> Tensor:
    """The matrix with constant diagonals, the first column `c`, and the first row `r`.

    By default that is the conjugate of `c`.
    """
    c, r = _at_least(1, (c, conjugated(c) if r is None else r))
    line = ops.concatenate([c[..., ::-1], r[..., 1:]], -1)
    if not (c.size and r.size):
        return ops.zeros_like(line, shape=(*c.shape, r.shape[-1]))
    return ops.sliding_window_view(line, r.shape[-1], -1)[..., ::-1, :].copy()
