"""Lengths, angles and distances of vectors. No square overflows, and a length of 0 has slope 0."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .. import ops
from ..core.tensor import Tensor, as_tensor
from ..linalg import vector_norm
from ..names.opcodes import OpCode
from ..ops.arguments import ArrayLike, Axes, integers
from ..ops.declaration import declare
from ..ops.network.normalisation import widened
from ..ops.primitives import surrogate
from .layer import locating

__all__ = ["cosine_similarity", "normalize", "pairwise_distance", "pdist"]


def _direction(x: Tensor, p: float, axis: Axes, eps: float) -> Tensor:
    x = widened(x)
    if x.size and p:  # the norm may be too large for the dtype, though each element fits
        limit = 2.0 ** (np.finfo(x.dtype).maxexp // 2)
        x = ops.where(abs(x).max(axis, keepdims=True) > limit, x / limit, x)
    return x / ops.maximum(vector_norm(x, axis=axis, keepdims=True, ord=p), eps)


@declare("normalize", OpCode.MATH_NORMALIZE)
def _normalize(x: Tensor, p: float, axis: Axes, eps: float) -> Tensor:
    return _direction(x, p, axis, eps).astype((x * 1.0).dtype)


def normalize(
    input: ArrayLike, p: float = 2.0, dim: int | Sequence[int] = 1, eps: float = 1e-12
) -> Tensor:
    """The input over its `p`-norm along `dim`, or over `eps` if that is larger."""
    return _normalize(input, p=float(p), axis=integers(dim), eps=float(eps))


@declare("cosine_similarity", OpCode.MATH_DOT)
def _cosine(x: Tensor, y: Tensor, axis: int, eps: float) -> Tensor:
    a, b = (_direction(each, 2, axis, eps) for each in ops.broadcast_arrays(x, y))
    cosine = (a * b).sum(axis)  # rounding may carry it past ±1
    return surrogate(cosine.clip(-1, 1), cosine).astype((x * y * 1.0).dtype)


def cosine_similarity(x1: ArrayLike, x2: ArrayLike, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """The cosine of the angle between the vectors along `dim`."""
    return _cosine(x1, x2, axis=dim, eps=float(eps))


def pairwise_distance(
    x1: ArrayLike, x2: ArrayLike, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False
) -> Tensor:
    """The `p`-norm of `x1 - x2 + eps` along the last axis."""
    return vector_norm(ops.subtract(x1, x2) + eps, axis=-1, keepdims=keepdim, ord=p)


@locating
def pdist(input: ArrayLike, p: float = 2) -> Tensor:
    """The distance of each row of a matrix from each later one."""
    if (x := as_tensor(input)).ndim != 2:
        raise ValueError(f"the input must be a matrix, not of shape {x.shape}")
    earlier, later = np.triu_indices(len(x), 1)
    return vector_norm(x[earlier] - x[later], axis=-1, ord=p)
