"""The operators behind sparse matrices. Their operands are dense: coordinates and values."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from ...core.tensor import Tensor
from ...names.opcodes import OpCode
from ..checks import in_range
from ..creation import astype, zeros
from ..declaration import declare
from ..primitives import Shape, gather, reduce, regroup, scatter
from ..shape.reshape import concatenate

# A product goes through the stored values in parts, so that it holds few of their rows at a time.
SMALLEST_PART, MOST_PARTS = 2**18, 32


def _checked(index: Tensor, length: int) -> Tensor:
    """Patterns are valid, but an edited graph can give these operators any integers."""
    return in_range(index, low=0, high=length, message=f"index {{}} is not in range({length})")


def _parts(indices: Tensor, shape: Shape, width: int) -> Iterator[tuple[slice, Tensor, Tensor]]:
    """For each part: its slice of the values, their rows and their columns."""
    count = indices.shape[1]
    step = max(-(-SMALLEST_PART // max(width, 1)), -(-count // MOST_PARTS))
    for start in range(0, max(count, 1), step):
        part = slice(start, start + step)
        yield part, _checked(indices[0, part], shape[0]), _checked(indices[1, part], shape[1])


def _matmul_rule(
    indices: Tensor, values: Tensor, x: Tensor, dy: Tensor, rows: int, transposed: bool
) -> Any:
    dvalues = sampled_matmul(indices, x, dy) if transposed else sampled_matmul(indices, dy, x)
    return None, dvalues, sparse_matmul(indices, values, dy, rows=len(x), transposed=not transposed)


@declare("sparse_matmul", OpCode.MATH_SPARSEMUL, rule=_matmul_rule)
def sparse_matmul(
    indices: Tensor, values: Tensor, x: Tensor, rows: int, transposed: bool
) -> Tensor:
    """A sparse matrix, or its transpose, times the matrix `x`. The result has `rows` rows."""
    dtype = np.promote_types(values.dtype, x.dtype)
    total = zeros((rows, x.shape[1]), "f4" if dtype == np.float16 else dtype)
    x, shape = astype(x, total.dtype), (len(x), rows) if transposed else (rows, len(x))
    for part, first, second in _parts(indices, shape, x.shape[1]):
        target, source = (second, first) if transposed else (first, second)
        total = scatter(total, target, values[part, None] * gather(x, source), add=True)
    return astype(total, dtype)


def _sampled_rule(indices: Tensor, a: Tensor, b: Tensor, dy: Tensor) -> Any:
    da = sparse_matmul(indices, dy, b, rows=len(a), transposed=False)
    return None, da, sparse_matmul(indices, dy, a, rows=len(b), transposed=True)


@declare("sampled_matmul", OpCode.MATH_SPARSEMUL, rule=_sampled_rule)
def sampled_matmul(indices: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """The elements of `a @ b.T` at `indices`."""
    sums = [
        reduce(gather(a, rows) * gather(b, columns), combine="add", axes=(1,))
        for _, rows, columns in _parts(indices, (len(a), len(b)), a.shape[1])
    ]
    return concatenate(sums)[:, 0]


@declare("segment_sum", OpCode.REDUCE_REDUCESUM, linear=True)
def segment_sum(places: Tensor, values: Tensor, length: int) -> Tensor:
    """For each of `length` places, the sum of the values that name it."""
    total = zeros(length, float if values.spec.floating else values.dtype)
    return astype(scatter(total, _checked(places, length), values, add=True), values.dtype)


@declare("sparse_to_dense", OpCode.GETANDSET_TODENSE, linear=True)
def sparse_to_dense(indices: Tensor, values: Tensor, shape: Shape) -> Tensor:
    flat = zeros(shape, values.dtype).flatten()
    places = _checked(indices[0], shape[0]) * shape[1] + _checked(indices[1], shape[1])
    return regroup(scatter(flat, places, values, add=True), shape=shape)


@declare("sparse_sample", OpCode.GETANDSET_TOSPARSE, linear=True)
def sample(indices: Tensor, x: Tensor) -> Tensor:
    """The elements of the matrix `x` at `indices`. An axis of length 1 is broadcast."""
    rows, columns = (0 if n == 1 else indices[axis] for axis, n in enumerate(x.shape))
    return x[rows, columns]
