"""Sparse linear systems. They are differentiable in the stored values and in the right side."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import MatrixRankWarning, splu

from ... import ops
from ...core.tensor import Tensor
from ...ir.nodes import Builder, Node
from ...linalg.common import float_type
from ...names.opcodes import OpCode
from ...ops.arguments import ArrayLike
from ...ops.declaration import declare
from ...ops.primitives import mixed
from ...ops.sparse.kernels import sampled_matmul
from ...ops.sparse.matrix import as_sparse
from ...transforms.callback import one_by_one
from ..closures import floats, is_traced
from ..implicit import conjugate_gradients
from ..options import named_in_errors, one_of, refuse

__all__ = ["LinearOperator", "cg", "spsolve"]

_ORDERINGS = ("COLAMD", "NATURAL", "MMD_ATA", "MMD_AT_PLUS_A")
# The last matrix and its factors. Its gradient needs them again, and so may the next time step.
_last: list[Any] = [((), None)]


def _factors(indices: np.ndarray, values: np.ndarray, n: int, ordering: str) -> Any:
    """`None` for a matrix that is singular or not finite."""
    key: list[Any] = [n, ordering, values, indices]
    before, factors = _last[0]
    if not (before and all(map(np.array_equal, before, key))):
        matrix, factors = scipy.sparse.csc_array((values, indices), (n, n), float), None
        try:
            factors = splu(matrix, ordering) if np.isfinite(values).all() else None
        except RuntimeError:
            warnings.warn("The matrix is exactly singular", MatrixRankWarning, stacklevel=1)
            return None
        _last[0] = [*map(np.copy, key)], factors
    return factors


@dataclass(frozen=True)
class _OnHost:
    transposed: bool
    ordering: str

    def __call__(self, indices: np.ndarray, values: np.ndarray, b: np.ndarray) -> list[Any]:
        factors = _factors(indices, values, len(b), self.ordering)
        return [factors.solve(b.astype(float), "NT"[self.transposed]) if factors else np.nan]


def _rule(
    indices: Tensor, values: Tensor, b: Tensor, dx: Tensor, transposed: bool, **how: str
) -> Any:
    x = _solve(indices, values, b, transposed=transposed, **how)
    db = _solve(indices, values, dx, transposed=not transposed, **how)
    return None, -sampled_matmul(indices, *((x, db) if transposed else (db, x))), db


@mixed
def _batch(batched: Sequence[bool], indices: Tensor, values: Tensor, b: Tensor, **how: Any) -> Any:
    if any(batched[:2]):
        return one_by_one(_solve)(batched, indices, values, b, **how)
    size, n, columns = b.shape
    x = _solve(indices, values, b.swapaxes(0, 1).reshape(n, size * columns), **how)
    return x.reshape(n, size, columns).swapaxes(0, 1)


@declare("sparse_solve", OpCode.MATH_SOLVE, primitive=True, rule=_rule, batch=_batch)
def _solve(builder: Builder, indices: Node, values: Node, b: Node, **how: Any) -> Node:
    return builder.host(_OnHost(**how), (indices, values, b), (b.shape, float_type(values, b)))[0]


def _check_fit(shape: tuple[int, ...], b: Tensor) -> None:
    if shape != b.shape[:1] * 2 or b.ndim not in (1, 2):
        raise ValueError(f"a square matrix must fit the right side: {shape} and {b.shape} do not")


@named_in_errors
def spsolve(
    A: Any, b: ArrayLike, permc_spec: str | None = None, use_umfpack: bool = True
) -> Tensor:
    """The `x` with `A @ x == b`, by SuperLU on the host. A singular matrix warns, and gives NaN."""
    matrix, b = as_sparse(A), ops.asarray(b)
    _check_fit(matrix.shape, b)
    ordering = one_of("permc_spec", (permc_spec or "COLAMD").upper(), _ORDERINGS)
    columns = b.reshape(len(b), prod(b.shape[1:]))
    x = _solve(matrix._pattern.indices, matrix.values, columns, transposed=False, ordering=ordering)
    return x[:, 0] if x.shape[1] == 1 else x


class LinearOperator:
    """A matrix that is known by its product with a vector, for `cg`. `matvec` gets a tensor."""

    def __init__(
        self, shape: tuple[int, int], matvec: Callable[[Tensor], Any], dtype: Any = None
    ) -> None:
        self.shape, self.matvec = tuple(shape), matvec

    def __matmul__(self, x: Tensor) -> Tensor:
        return floats(self.matvec(x)).reshape(self.shape[0])


def _product_with(matrix: Any, b: Tensor) -> Callable[[Tensor], Tensor]:
    if isinstance(matrix, scipy.sparse.linalg.LinearOperator):
        raise TypeError("use nts.scipy.sparse.linalg.LinearOperator in place of SciPy's")
    if not isinstance(matrix, LinearOperator):
        matrix = as_sparse(matrix) if hasattr(matrix, "tocoo") else floats(matrix)
    _check_fit(matrix.shape, b)
    return lambda x: matrix @ x


@named_in_errors
def cg(
    A: Any,
    b: ArrayLike,
    x0: ArrayLike = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: Any = None,
    callback: None = None,
) -> tuple[Tensor, Any]:
    """Conjugate gradients for a positive definite `A`, in a compiled loop: `(x, info)`.

    `info` is 0, or `maxiter` if it has not converged. The derivatives of `x` are then NaN.
    """
    refuse(callback=callback)
    b = b[:, 0] if (b := floats(b)).shape[1:] == (1,) else b
    if b.ndim != 1 or (most := 10 * len(b) if maxiter is None else int(maxiter)) < 1:
        raise ValueError("b must be a vector with some elements, and maxiter at least 1")
    start = None if x0 is None else floats(x0).reshape(b.shape)
    inverse = (lambda x: x) if M is None else _product_with(M, b)
    x, converged = conjugate_gradients(_product_with(A, b), b, start, inverse, rtol, atol, most)
    info = ops.where(converged, 0, most)
    return x, info if is_traced() else info.item()
