"""Norms of vectors and matrices. Their slope at 0 is 0, and their squares are smooth there."""

from __future__ import annotations

from math import inf
from typing import Any

import numpy as np

from ..core.tensor import Tensor, as_tensor
from ..names.opcodes import OpCode
from ..ops.arguments import ArrayLike, Axes, axes_of
from ..ops.creation import astype
from ..ops.declaration import declare
from ..ops.elementwise.arithmetic import product, squared_size, where
from ..ops.elementwise.powers import root_of_squares
from ..ops.primitives import Shape, stop_gradient
from ..ops.publishing import public
from ..ops.shape.reshape import moveaxis
from . import factoring, solving
from .common import matrix_shape, real_type, widened

__all__ = ["cond", "matrix_norm", "norm", "vector_norm"]

Order = float | str | None
MATRIX_ORDERS = ("fro", "nuc", 1, -1, 2, -2, inf, -inf)


def _extreme(x: Tensor, sign: float, axes: Shape) -> Tensor:
    if sign < 0:
        return x.min(axes, keepdims=True)
    return x.max(axes, keepdims=True) if x.size else x.sum(axes, keepdims=True)


def _of_vectors(x: Tensor, p: float, axes: Shape) -> Tensor:
    if p == 0:
        return astype((x != 0).sum(axes, keepdims=True), real_type(x))
    if p == 1:
        return abs(x).sum(axes, keepdims=True)
    extreme = _extreme(abs(x), p, axes)
    if abs(p) == inf:
        return extreme
    # Scaling keeps the powers from overflowing. It costs a rounding, so squares seldom get it.
    extreme, limit = stop_gradient(extreme), float(np.finfo(x.dtype).max) ** 0.25
    zero, moderate = extreme == 0, (extreme > 1 / limit) & (extreme < limit) & (p == 2)
    scale = where(zero | moderate | (extreme == inf), 1, extreme)
    euclidean = scale * root_of_squares(squared_size(x := x / scale).sum(axes, keepdims=True))
    if p == 2:
        return euclidean
    total = (abs(where(zero, 1, x)) ** p).sum(axes, keepdims=True)
    return where(zero, euclidean if p > 0 else 0, scale * total ** (1 / p))  # its kink is the same


def _of_matrices(x: Tensor, p: float | str, axes: Shape) -> Tensor:
    if p == "fro":
        return _of_vectors(x, 2, axes)
    if p in ("nuc", 2, -2):
        values = abs(factoring.svdvals(moveaxis(x, axes, (-2, -1))))  # for its slope at 0
        return values.sum(-1) if isinstance(p, str) else _extreme(values, p, (-1,))
    summed, compared = axes if p in (1, -1) else axes[::-1]
    return _extreme(abs(x).sum(summed, keepdims=True), float(p), (compared,))


def _squared(x: Tensor, ord: Any, axes: Shape, keepdims: bool, matrix: bool) -> Tensor:
    squares = (squared_size(x) if x.spec.complex else x * x).sum(axes, keepdims=keepdims)
    if ord == ("fro" if matrix else 2):
        return squares
    size = _norm(x, ord=ord, axes=axes, keepdims=keepdims, matrix=matrix)
    # Along each axis through 0, the square of any norm is the parabola.
    at_zero = (x == 0).all(axes, keepdims=keepdims) & (ord == "nuc" or ord > 0)
    return where(at_zero, squares, product(size, size))  # `*` would come back here


@declare("p_norm", OpCode.MATH_NORM, squared=_squared, complex=True)
def _norm(x: Tensor, ord: Any, axes: Shape, keepdims: bool, matrix: bool) -> Tensor:
    result = (_of_matrices if matrix else _of_vectors)(widened(x), ord, axes)
    shape = [
        1 if n in axes else size for n, size in enumerate(x.shape) if keepdims or n not in axes
    ]
    return astype(result.reshape(shape), real_type(x))


@public
def vector_norm(
    x: ArrayLike, /, *, axis: Axes = None, keepdims: bool = False, ord: Order = 2
) -> Any:
    """The norm of order `ord` over `axis`, by default over all elements."""
    if isinstance(ord, str):
        raise ValueError(f"{ord!r} is no order for vectors")
    axes, p = axes_of(axis, (x := as_tensor(x)).ndim), 2.0 if ord is None else float(ord)
    return _norm(x, ord=p, axes=axes, keepdims=bool(keepdims), matrix=False)


@public
def norm(x: ArrayLike, ord: Order = None, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """The norm of vectors along one axis, or of matrices along two."""
    axes = axes_of(axis, (x := as_tensor(x)).ndim)
    if len(axes) == 1 or (ord is None and (axis is None or len(axes) == 2)):
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=ord)
    if len(axes) != 2:
        raise ValueError(f"a norm takes one or two axes of {x.shape}: see vector_norm")
    if (ord := "fro" if ord == "f" else ord) not in MATRIX_ORDERS:
        raise ValueError(f"{ord!r} is no order for matrices: choose from {MATRIX_ORDERS}")
    ord = MATRIX_ORDERS[MATRIX_ORDERS.index(ord)]
    return _norm(x, ord=ord, axes=axes, keepdims=bool(keepdims), matrix=True)


@public
def matrix_norm(x: ArrayLike, /, *, keepdims: bool = False, ord: Order = "fro") -> Tensor:
    """The norm of the matrices in the last two axes."""
    return norm(x, ord, (-2, -1), keepdims)


@public
def cond(x: ArrayLike, p: Order = None) -> Tensor:
    """The condition number in the matrix norm `p`, by default the spectral one."""
    if 0 in matrix_shape(x := as_tensor(x))[1:]:
        raise np.linalg.LinAlgError("an empty matrix has no condition number")
    if p in (None, 2, -2):
        s = factoring.svdvals(x)
        ratio = s[..., -1] / s[..., 0] if p == -2 else s[..., 0] / s[..., -1]
    else:
        ratio = matrix_norm(x, ord=p) * matrix_norm(solving.inv(x, lenient=True), ord=p)
    return where((ratio != ratio) & (x == x).all((-2, -1)), inf, ratio)
