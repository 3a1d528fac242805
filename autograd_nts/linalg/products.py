"""Powers and chains of matrices, and the array API's names for other products."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..core.tensor import Tensor, as_tensor
from ..ops.arguments import ArrayLike, axis_of
from ..ops.creation import ones_like
from ..ops.elementwise.arithmetic import where
from ..ops.products import einsum as contracting
from ..ops.publishing import public
from . import solving
from .common import below_diagonal, matrix_shape

__all__ = [
    "cross", "diagonal", "matmul", "matrix_power", "matrix_transpose", "multi_dot", "outer",
    "tensordot", "trace", "vecdot",
]  # fmt: skip


@public
def matrix_power(a: ArrayLike, n: int) -> Tensor:
    """`a` multiplied by itself `n` times, by repeated squaring. `n` may be negative."""
    size, n = matrix_shape(a := as_tensor(a), square=True)[1], operator.index(n)
    if n == 0:
        return where(below_diagonal(size) == 0, ones_like(a), False)
    result = base = a.copy() if n > 0 else solving.inv(a)
    for bit in f"{abs(n):b}"[1:]:
        result = result @ result @ base if bit == "1" else result @ result
    return result


def _cheapest_splits(sizes: Sequence[int]) -> dict[tuple[int, int], int]:
    """Where to split each run of a chain in which matrix i is `sizes[i]` by `sizes[i + 1]`."""
    costs, splits = {(i, i + 1): 0 for i in range(len(sizes))}, {}
    for length in range(2, len(sizes)):
        for i, k in enumerate(range(length, len(sizes))):
            costs[i, k], splits[i, k] = min(
                (costs[i, j] + costs[j, k] + sizes[i] * sizes[j] * sizes[k], j)
                for j in range(i + 1, k)
            )
    return splits


@public
def multi_dot(arrays: Sequence[ArrayLike]) -> Tensor:
    """The product of matrices, in the cheapest order. The first and the last may be vectors."""
    chain = [*map(as_tensor, arrays)]
    if len(chain) < 2:
        raise ValueError("give at least two matrices")
    if any(x.ndim != 2 for x in chain[1:-1]) or {chain[0].ndim, chain[-1].ndim} - {1, 2}:
        raise np.linalg.LinAlgError(f"these are not matrices: {[x.shape for x in chain]}")
    ends = [x.shape[axis] if x.ndim == 2 else 1 for x, axis in ((chain[0], 0), (chain[-1], 1))]
    splits = _cheapest_splits([ends[0], *map(len, chain[1:]), ends[1]])

    def product(i: int, k: int) -> Tensor:
        return chain[i] if k == i + 1 else product(i, splits[i, k]) @ product(splits[i, k], k)

    return product(0, len(chain))


@public
def matmul(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """`x1 @ x2`."""
    return as_tensor(x1) @ x2


@public
def matrix_transpose(x: ArrayLike, /) -> Tensor:
    """`x` with its last two axes exchanged."""
    return as_tensor(x).mT


@public
def diagonal(x: ArrayLike, /, *, offset: int = 0) -> Tensor:
    """The diagonals of the matrices in the last two axes."""
    return as_tensor(x).diagonal(offset, -2, -1)


@public
def trace(x: ArrayLike, /, *, offset: int = 0, dtype: DTypeLike | None = None) -> Tensor:
    """The traces of the matrices in the last two axes."""
    return diagonal(x, offset=offset).sum(-1, dtype)


@public
def outer(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """The outer product of two vectors."""
    x1, x2 = as_tensor(x1), as_tensor(x2)
    if x1.ndim != 1 or x2.ndim != 1:
        raise ValueError(f"expected vectors, not {x1.shape} and {x2.shape}")
    return contracting.outer(x1, x2)


@public
def cross(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1) -> Tensor:
    """The cross product of vectors of length 3 along `axis`."""
    x1, x2 = as_tensor(x1), as_tensor(x2)
    if any(x.shape[axis_of(axis, x.ndim)] != 3 for x in (x1, x2)):
        raise ValueError(f"expected vectors of length 3, not {x1.shape} and {x2.shape}")
    return contracting.cross(x1, x2, axis=axis)


@public
def tensordot(x1: ArrayLike, x2: ArrayLike, /, *, axes: Any = 2) -> Tensor:
    """`nts.tensordot`."""
    return contracting.tensordot(x1, x2, axes)


@public
def vecdot(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1) -> Tensor:
    """The dot products of vectors along `axis`."""
    return contracting.vecdot(x1, x2, axis=axis)
