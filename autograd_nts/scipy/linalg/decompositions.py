"""Factors, eigenvalues and singular values."""

from __future__ import annotations

from typing import Any

import numpy as np

from ... import linalg
from ...core.tensor import Tensor, as_tensor
from ...linalg.common import adjoint, float_type, matrix_shape, mirrored
from ...linalg.solving import solve_triangular
from ...ops.arguments import ArrayLike, integers
from ..options import named_in_errors, one_of, refuse
from .elimination import lu

__all__ = [
    "cho_factor",
    "cholesky",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "lu_factor",
    "qr",
    "svd",
    "svdvals",
]


@named_in_errors
def cholesky(
    a: ArrayLike, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> Tensor:
    """The upper `U` with `U.T @ U == a`, or its transpose. Only that triangle of `a` is read."""
    return linalg.cholesky(a, upper=not lower)


@named_in_errors
def cho_factor(
    a: ArrayLike, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Tensor, bool]:
    """`cholesky`, in the form that `cho_solve` takes."""
    return cholesky(a, lower), lower


@named_in_errors
def lu_factor(
    a: ArrayLike, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Tensor, Tensor]:
    """The LU factors of a square matrix and its pivots, in the form that `lu_solve` takes."""
    return lu(a)


@named_in_errors
def eig(
    a: ArrayLike,
    b: None = None,
    left: bool = False,
    right: bool = True,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    homogeneous_eigvals: bool = False,
) -> Any:
    """Eigenvalues and their vectors. Both are complex, whatever the matrix is."""
    refuse(b=b, left=bool(left), homogeneous_eigvals=bool(homogeneous_eigvals))
    a = (a := as_tensor(a)).astype(np.promote_types(float_type(a), "c8"))
    return tuple(linalg.eig(a)) if right else linalg.eigvals(a)


@named_in_errors
def eigvals(a: ArrayLike, b: None = None, **options: Any) -> Tensor:
    """The eigenvalues of `eig`."""
    return eig(a, b, right=False, **options)


@named_in_errors
def eigh(
    a: ArrayLike,
    b: ArrayLike = None,
    *,
    lower: bool = True,
    eigvals_only: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    type: int = 1,
    check_finite: bool = True,
    subset_by_index: tuple[int, int] | None = None,
    subset_by_value: None = None,
    driver: str | None = None,
) -> Any:
    """Ascending eigenvalues and their vectors, of `a` or of `a` against a positive definite `b`."""
    refuse(subset_by_value=subset_by_value)
    one_of("type", type, (1,))
    n = matrix_shape(a := as_tensor(a), square=True)[1]
    first, last = (0, n - 1) if subset_by_index is None else integers(subset_by_index)
    if n and not 0 <= first <= last < n:
        raise ValueError(f"subset_by_index={subset_by_index} is not within a matrix of {n} rows")
    chosen, triangle = (..., slice(first, last + 1)), "L" if lower else "U"
    if b is not None:
        upper = linalg.cholesky(b, upper=not lower)
        upper = adjoint(upper) if lower else upper
        half = solve_triangular(adjoint(upper), mirrored(a if lower else adjoint(a)), lower=True)
        a = solve_triangular(adjoint(upper), adjoint(half), lower=True)
    if eigvals_only:
        return linalg.eigvalsh(a, triangle)[chosen]
    values, vectors = (x[chosen] for x in linalg.eigh(a, triangle))
    return values, vectors if b is None else solve_triangular(upper, vectors, lower=False)


@named_in_errors
def eigvalsh(a: ArrayLike, b: ArrayLike = None, **options: Any) -> Tensor:
    """The eigenvalues of `eigh`."""
    return eigh(a, b, eigvals_only=True, **options)


@named_in_errors
def svd(
    a: ArrayLike,
    full_matrices: bool = True,
    compute_uv: bool = True,
    overwrite_a: bool = False,
    check_finite: bool = True,
    lapack_driver: str = "gesdd",
) -> Any:
    """`(U, s, Vh)`; without `compute_uv`, only `s`."""
    return linalg.svd(a, full_matrices, compute_uv)


@named_in_errors
def svdvals(a: ArrayLike, overwrite_a: bool = False, check_finite: bool = True) -> Tensor:
    """The singular values, descending."""
    return linalg.svdvals(a)


@named_in_errors
def qr(
    a: ArrayLike,
    overwrite_a: bool = False,
    lwork: int | None = None,
    mode: str = "full",
    pivoting: bool = False,
    check_finite: bool = True,
) -> tuple[Tensor, ...]:
    """`(Q, R)`, or `(R,)` for the mode "r"."""
    refuse(pivoting=bool(pivoting))
    economic = one_of("mode", mode, ("full", "economic", "r")) == "economic"
    return tuple(linalg.qr(a, "reduced" if economic else "complete"))[mode == "r" :]
