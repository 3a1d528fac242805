"""Linear systems and inverses."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ... import linalg, ops
from ...core.tensor import Tensor, as_tensor
from ...ir.nodes import broadcast_shapes
from ...linalg import solving
from ...linalg.common import adjoint, below_diagonal, float_type, matrix_shape, mirrored
from ...ops.arguments import ArrayLike, integers
from ..options import named_in_errors, one_of, refuse
from . import elimination
from .decompositions import cho_factor
from .elimination import with_unit_diagonal

__all__ = [
    "cho_solve", "det", "inv", "lstsq", "lu_solve", "norm", "pinv", "solve", "solve_banded",
    "solve_triangular",
]  # fmt: skip

_SYMMETRIC, _HERMITIAN = ("sym", "symmetric"), ("her", "hermitian")
_DEFINITE = ("pos", "positive definite")
# What is read of a matrix with each structure.
_PARTS: dict[str | None, Callable[[Tensor], Tensor]] = {
    **dict.fromkeys((None, "gen", "general", "banded"), lambda a: a),
    "upper triangular": ops.triu,
    "lower triangular": ops.tril,
    "diagonal": lambda a: ops.tril(ops.triu(a)),
    "tridiagonal": lambda a: ops.tril(ops.triu(a, -1), 1),
}


def _on_columns(solver: Callable[[Tensor], Tensor], b: ArrayLike) -> Tensor:
    """A right side is one vector, or matrices."""
    b = as_tensor(b)
    return solver(b[:, None]).squeeze(-1) if b.ndim == 1 else solver(b)


def _with_one_batch(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    batch = broadcast_shapes(matrix_shape(a)[0], matrix_shape(b)[0])
    return ops.broadcast_to(a, batch + a.shape[-2:]), ops.broadcast_to(b, batch + b.shape[-2:])


def _as_asked(a: Tensor, trans: int | str) -> tuple[Tensor, bool]:
    """`a`, its transpose or its adjoint, and whether it has been turned."""
    if one_of("trans", trans, (0, 1, 2, "N", "T", "C")) in (0, "N"):
        return a, False
    return a.mT if trans in (1, "T") else adjoint(a), True


@named_in_errors
def solve(
    a: ArrayLike,
    b: ArrayLike,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    assume_a: str | None = None,
    transposed: bool = False,
) -> Tensor:
    """The `x` with `a @ x == b`. Only the part of `a` that `assume_a` calls for is read."""
    a, b = as_tensor(a), as_tensor(b)
    a, b = a if a.ndim > 1 else a.reshape(1, -1), b if b.ndim else b[None]
    one_of("assume_a", assume_a, (*_PARTS, *_SYMMETRIC, *_HERMITIAN, *_DEFINITE))
    if transposed and a.spec.complex:  # as in SciPy
        raise NotImplementedError("transposed=True is for real matrices: pass a.T or a.conj().T")
    if assume_a in _DEFINITE:
        return cho_solve(cho_factor(a, lower), b)
    if assume_a in _HERMITIAN:
        a = mirrored(a if lower else adjoint(a))
    elif assume_a in _SYMMETRIC:
        below = below_diagonal(matrix_shape(a, square=True)[1])
        a = ops.where(below >= 0 if lower else below <= 0, a, a.mT)
    else:
        a = _PARTS[assume_a](a)
    return linalg.solve(a.mT if transposed else a, b)


@named_in_errors
def solve_triangular(
    a: ArrayLike,
    b: ArrayLike,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Tensor:
    """`solve` for one triangle of `a`, or with `trans` for its transpose."""
    matrix_shape(a := as_tensor(a), square=True)
    a, turned = _as_asked(with_unit_diagonal(a) if unit_diagonal else a, trans)
    lower = bool(lower) != turned
    return _on_columns(lambda b: solving.solve_triangular(a, b, lower=lower), b)


@named_in_errors
def solve_banded(
    l_and_u: tuple[int, int],
    ab: ArrayLike,
    b: ArrayLike,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Tensor:
    """`solve` for a matrix whose diagonals are the rows of `ab`: `l` below the main, `u` above."""
    (lower, upper), ab = integers(l_and_u), as_tensor(ab)
    if min(lower, upper) < 0 or matrix_shape(ab)[1] != lower + upper + 1:
        raise ValueError(f"l_and_u={l_and_u} needs l + u + 1 rows, but ab has shape {ab.shape}")
    return _on_columns(lambda b: elimination.solve_banded(*_with_one_batch(ab, b), lower=lower), b)


@named_in_errors
def cho_solve(
    c_and_lower: tuple[ArrayLike, bool],
    b: ArrayLike,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Tensor:
    """`solve`, given what `cho_factor` made of the matrix."""
    c, lower = c_and_lower
    matrix_shape(c := as_tensor(c), square=True)
    c = c if lower else adjoint(c)

    def solver(b: Tensor) -> Tensor:
        half = solving.solve_triangular(c, b, lower=True)
        return solving.solve_triangular(adjoint(c), half, lower=False)

    return _on_columns(solver, b)


@named_in_errors
def lu_solve(
    lu_and_piv: tuple[ArrayLike, ArrayLike],
    b: ArrayLike,
    trans: int = 0,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Tensor:
    """`solve`, given what `lu_factor` made of the matrix."""
    lu, pivots = map(as_tensor, lu_and_piv)
    if pivots.shape != lu.shape[:-1] or pivots.dtype.kind not in "iu":
        raise ValueError(f"the pivots {pivots.spec} do not belong to the factors {lu.spec}")
    order, (lu, turned) = elimination.row_order(pivots)[..., None], _as_asked(lu, trans)
    unit = with_unit_diagonal(lu)

    def substituted(first: Tensor, second: Tensor, b: Tensor) -> Tensor:
        half = solving.solve_triangular(first, b, lower=True, lenient=True)
        return solving.solve_triangular(second, half, lower=False, lenient=True)

    def solver(b: Tensor) -> Tensor:
        if matrix_shape(b)[1] != lu.shape[-1]:
            raise ValueError(f"cannot solve {lu.shape} for {b.shape}")
        if not turned:
            return substituted(unit, lu, ops.take_along_axis(*_with_one_batch(b, order), -2))
        x, back = substituted(lu, unit, b), ops.argsort(order, -2)
        return ops.take_along_axis(*_with_one_batch(x, back), -2)

    return _on_columns(solver, b)


@named_in_errors
def inv(
    a: ArrayLike,
    overwrite_a: bool = False,
    check_finite: bool = True,
    *,
    assume_a: str | None = None,
    lower: bool = False,
) -> Tensor:
    """The inverse, or `LinAlgError` for a singular matrix."""
    n = matrix_shape(a := as_tensor(a), square=True)[1]
    if assume_a is None:
        return linalg.inv(a)
    return solve(a, ops.eye(n, dtype=float_type(a)), lower, assume_a=assume_a)


@named_in_errors
def det(a: ArrayLike, overwrite_a: bool = False, check_finite: bool = True) -> Tensor:
    """The determinant."""
    return linalg.det(a)


@named_in_errors
def norm(
    a: ArrayLike,
    ord: Any = None,
    axis: Any = None,
    keepdims: bool = False,
    check_finite: bool = True,
) -> Tensor:
    """The norm of a vector or of a matrix."""
    return linalg.norm(a, ord, axis, keepdims)


@named_in_errors
def pinv(
    a: ArrayLike, *, rtol: float | None = None, check_finite: bool = True, **options: Any
) -> Tensor:
    """The pseudo-inverse. Singular values below `rtol` times the largest count as 0."""
    refuse(**options)
    return linalg.pinv(a, rtol=rtol)


@named_in_errors
def lstsq(
    a: ArrayLike,
    b: ArrayLike,
    cond: float | None = None,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    lapack_driver: str | None = None,
) -> tuple[Any, ...]:
    """The least-squares solution, its squared residuals, the rank and the singular values.

    The residuals are empty unless `a` has more rows than columns, whatever its rank is.
    """
    x, residuals, rank, values = linalg.lstsq(a, b, cond)
    return x, residuals[0] if x.ndim == 1 and residuals.size else residuals, rank, values
