"""Systems, inverses and factorisations, with NumPy's arguments and results."""

from __future__ import annotations

from math import prod
from typing import Any, NamedTuple

import numpy as np

from ..core.tensor import Tensor, as_tensor
from ..ops.arguments import ArrayLike, Axes, axes_of
from ..ops.creation import zeros
from ..ops.elementwise.arithmetic import squared_size, where
from ..ops.publishing import public
from ..ops.shape.reshape import moveaxis
from . import factoring, solving
from .common import adjoint, float_type, matrix_shape, mirrored, real_type

__all__ = [
    "cholesky", "det", "eig", "eigh", "eigvals", "eigvalsh", "inv", "lstsq", "matrix_rank", "pinv",
    "qr", "slogdet", "solve", "svd", "svdvals", "tensorinv", "tensorsolve",
]  # fmt: skip

_UNSET: Any = object()


class EigResult(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


class QRResult(NamedTuple):
    Q: Tensor
    R: Tensor


class SlogdetResult(NamedTuple):
    sign: Tensor
    logabsdet: Tensor


class SVDResult(NamedTuple):
    U: Tensor
    S: Tensor
    Vh: Tensor


@public
def solve(a: ArrayLike, b: ArrayLike) -> Tensor:
    """The `x` with `a @ x == b`. `b` is one vector, or matrices."""
    if (b := as_tensor(b)).ndim == 1:
        return solving.solve(a, b[:, None]).squeeze(-1)
    return solving.solve(a, b)


@public
def inv(a: ArrayLike) -> Tensor:
    """The inverse, or `LinAlgError` for a singular matrix."""
    return solving.inv(a)


@public
def det(a: ArrayLike) -> Tensor:
    """The determinant. Its derivatives are right at singular matrices too."""
    return solving.det(a)


@public
def slogdet(a: ArrayLike) -> SlogdetResult:
    """The determinant's sign, and the logarithm of its size."""
    return SlogdetResult(*solving.slogdet(a))


def _lower(a: ArrayLike, upper: bool) -> Tensor:
    matrix_shape(a := as_tensor(a), square=True)
    return a.mT if upper else a


@public
def cholesky(a: ArrayLike, /, *, upper: bool = False) -> Tensor:
    """The lower `L` with `L @ L.T == a`, or its transpose. Only that triangle of `a` is read."""
    factor = factoring.cholesky(_lower(a, upper))
    return factor.mT.copy() if upper else factor


@public
def qr(a: ArrayLike, mode: str = "reduced") -> Any:
    """`(Q, R)`, orthonormal and upper triangular. `mode` is "reduced", "complete" or "r"."""
    if mode not in ("reduced", "complete", "r"):
        raise ValueError(f"mode must be 'reduced', 'complete' or 'r', not {mode!r}")
    result = QRResult(*factoring.qr(a, complete=mode == "complete"))
    return result.R if mode == "r" else result


@public
def eig(a: ArrayLike) -> EigResult:
    """Eigenvalues, and eigenvectors in columns. For complex ones, `a` must be complex."""
    return EigResult(*factoring.eig(a))


@public
def eigvals(a: ArrayLike) -> Tensor:
    """The eigenvalues of `eig`."""
    return factoring.eig(a)[0]


def _is_upper(triangle: str) -> bool:
    if triangle not in ("L", "U", "l", "u"):
        raise ValueError(f"UPLO must be 'L' or 'U', not {triangle!r}")
    return triangle in "Uu"


@public
def eigh(a: ArrayLike, UPLO: str = "L") -> EigResult:
    """Ascending eigenvalues, and eigenvectors in columns. Only the triangle `UPLO` is read."""
    return EigResult(*factoring.eigh(a, upper=_is_upper(UPLO)))


@public
def eigvalsh(a: ArrayLike, UPLO: str = "L") -> Tensor:
    """The ascending eigenvalues of a symmetric matrix. Only the triangle `UPLO` is read."""
    return factoring.eigvalsh(_lower(a, _is_upper(UPLO)))


def _matrix(a: ArrayLike, hermitian: bool) -> Tensor:
    return mirrored(as_tensor(a)) if hermitian else as_tensor(a)


@public
def svd(
    a: ArrayLike, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Any:
    """`(U, S, Vh)`, with the singular values `S` descending; without `compute_uv`, only those."""
    if not compute_uv:
        return factoring.svdvals(_matrix(a, hermitian))
    return SVDResult(*factoring.svd(_matrix(a, hermitian), full=bool(full_matrices)))


@public
def svdvals(x: ArrayLike, /) -> Tensor:
    """The singular values, descending."""
    return factoring.svdvals(x)


def _noise(a: Tensor) -> float:
    """The share of the largest singular value below which the others may be only rounding."""
    return max(matrix_shape(a)[1:]) * float(np.finfo(float_type(a)).eps)


@public
def pinv(
    a: ArrayLike, rcond: float | None = None, hermitian: bool = False, *, rtol: Any = _UNSET
) -> Tensor:
    """The pseudo-inverse. Singular values up to `rcond` times the largest count as zero."""
    noise = _noise(a := _matrix(a, hermitian))
    if rtol is _UNSET:
        rtol = 1e-15 if rcond is None else rcond
    elif rcond is not None:
        raise ValueError("give rcond or rtol, not both")
    rtol = noise if rtol is None else float(rtol)
    if rtol > 8 * noise:  # the gradient must follow the part that is cut off, as it is not zero
        _, s, vh = factoring.svd(a, full=False)
        cut = (s <= rtol * s[..., :1]) & (s > noise * s[..., :1])
        rows = where(cut[..., None], vh, 0)
        a = a - a @ adjoint(rows) @ rows
    return solving.pinv(a, rtol=rtol)


@public
def matrix_rank(
    A: ArrayLike, tol: ArrayLike = None, hermitian: bool = False, *, rtol: ArrayLike = None
) -> Tensor:
    """The number of singular values above `tol`, or above `rtol` times the largest."""
    if tol is not None and rtol is not None:
        raise ValueError("give tol or rtol, not both")
    if (a := as_tensor(A)).ndim < 2:
        return (a != 0).any().astype(int)
    s = factoring.svdvals(_matrix(a, hermitian))
    if tol is not None:
        return (s > as_tensor(tol)[..., None]).sum(-1)
    return (s > s[..., :1] * (_noise(a) if rtol is None else as_tensor(rtol)[..., None])).sum(-1)


@public
def lstsq(a: ArrayLike, b: ArrayLike, rcond: float | None = None) -> tuple[Tensor, ...]:
    """The least-squares solution of least norm, its squared residuals, the rank and `svdvals(a)`.

    The residuals are empty unless `a` has more rows than columns, whatever its rank is.
    """
    a, b = as_tensor(a), as_tensor(b)
    if a.ndim != 2 or b.ndim not in (1, 2) or len(a) != len(b):
        raise np.linalg.LinAlgError(f"a matrix {a.shape} and a right side {b.shape} do not fit")
    rtol = _noise(a) if rcond is None else float(rcond) if rcond >= 0 else 2.0**-53
    x = pinv(a, rtol) @ b
    tall = len(a) > len(x)
    residuals = squared_size(a @ x - b).sum(0).reshape(-1) if tall else zeros(0, real_type(x))
    return x, residuals, matrix_rank(a, rtol=rtol), factoring.svdvals(a)


@public
def tensorinv(a: ArrayLike, ind: int = 2) -> Tensor:
    """The inverse of `a` under `tensordot` over `ind` axes."""
    if ind <= 0:
        raise ValueError(f"ind must be positive, not {ind}")
    rows, columns = (a := as_tensor(a)).shape[:ind], a.shape[ind:]
    return inv(a.reshape(prod(rows), prod(columns))).reshape(columns + rows)


@public
def tensorsolve(a: ArrayLike, b: ArrayLike, axes: Axes = None) -> Tensor:
    """The `x` with `tensordot(a, x, x.ndim) == b`, once `axes` of `a` are moved to the end."""
    a, b = as_tensor(a), as_tensor(b)
    if axes is not None:
        moved = axes_of(axes, a.ndim)
        a = moveaxis(a, moved, range(-len(moved), 0))
    shape = a.shape[b.ndim :]
    return solve(a.reshape(b.size, prod(shape)), b.flatten()).reshape(shape)
