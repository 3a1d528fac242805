"""Sparse matrices from their values, in which they are differentiable. CSC is stored as CSR."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np
import scipy.sparse

from ... import ops
from ...core.tensor import Tensor
from ...names.layouts import Layout
from ...ops.arguments import ArrayLike
from ...ops.creation import inexact
from ...ops.sparse.matrix import SparseMatrix, SparseTensor, as_sparse, assembled, is_matrix
from ..options import named_in_errors

__all__ = [
    "coo_array", "coo_matrix", "csc_array", "csc_matrix", "csr_array", "csr_matrix", "diags",
    "diags_array", "eye", "eye_array", "identity", "issparse", "kron",
]  # fmt: skip


def issparse(x: Any) -> bool:
    """Whether it is a sparse matrix, ours or SciPy's."""
    return isinstance(x, SparseTensor) or scipy.sparse.issparse(x)


def _finished(matrix: SparseTensor, format: str | None, dtype: Any = None) -> SparseTensor:
    matrix = matrix.to_layout(Layout.SPARSE_COO if format == "coo" else Layout.SPARSE_CSR)
    return matrix.with_values(ops.array(matrix.values, dtype))


def _placed(numbers: Any, values: Tensor) -> SparseTensor:
    """SciPy has checked the places, and put at each the number of its value, counted from 1."""
    found = numbers.tocoo()
    return assembled(np.array(found.coords), values[found.data - 1], found.shape, Layout.SPARSE_COO)


def _sparse(x: Any) -> SparseTensor:
    return as_sparse(x) if issparse(x) else ops.asarray(x).to_layout(Layout.SPARSE_COO)


def _built(format: str, given: Any, shape: Any, dtype: Any) -> SparseTensor:
    theirs = getattr(scipy.sparse, f"{format}_array")
    if not isinstance(given, tuple):
        if (matrix := _sparse(given)).shape != tuple(matrix.shape if shape is None else shape):
            raise ValueError(f"a matrix of shape {matrix.shape} cannot have the shape {shape}")
    elif np.isscalar(given[0]):
        matrix = as_sparse(theirs(given))
    else:
        values = ops.asarray(given[0])
        # Only COO keeps two values in one place apart.
        kind = scipy.sparse.coo_array if len(given) == 2 else theirs
        places = [*map(np.asarray, given[1:])]
        numbers = kind((np.arange(1, len(values) + 1), *places), shape)
        if len(given) == 3:
            numbers.check_format()
        matrix = _placed(numbers, values)
    return _finished(matrix, format, dtype)


@named_in_errors
def coo_array(arg1: Any, shape: Any = None, dtype: Any = None, copy: bool = False) -> SparseTensor:
    """From `(values, (rows, columns))`, a shape, or a matrix, whose zeros get no gradient."""
    return _built("coo", arg1, shape, dtype)


@named_in_errors
def csr_array(arg1: Any, shape: Any = None, dtype: Any = None, copy: bool = False) -> SparseTensor:
    """As `coo_array`, or from `(values, columns, where each row starts)`."""
    return _built("csr", arg1, shape, dtype)


@named_in_errors
def csc_array(arg1: Any, shape: Any = None, dtype: Any = None, copy: bool = False) -> SparseTensor:
    """As `coo_array`, or from `(values, rows, where each column starts)`."""
    return _built("csc", arg1, shape, dtype)


@named_in_errors
def diags_array(
    diagonals: Any,
    /,
    offsets: Any = 0,
    shape: Any = None,
    format: str | None = None,
    dtype: Any = None,
) -> SparseTensor:
    """The matrix with these diagonals, at these offsets. Their zeros are stored too."""
    if np.isscalar(offsets):
        several = isinstance(diagonals, (list, tuple)) and np.ndim(diagonals[0]) > 0
        diagonals, offsets = diagonals if several else [diagonals], [offsets]
    parts = [ops.asarray(each).reshape(-1) for each in diagonals]
    stops = np.cumsum([len(each) for each in parts])
    numbers = np.split(np.arange(1, stops[-1] + 1), stops[:-1])
    found = scipy.sparse.diags_array(numbers, offsets=offsets, shape=shape, dtype=int)
    return _finished(_placed(found, inexact(ops.concatenate(parts))), format, dtype)


@named_in_errors
def eye_array(
    m: int, n: int | None = None, k: int = 0, dtype: Any = float, format: str | None = None
) -> SparseTensor:
    """Ones on the diagonal at the offset `k`."""
    return _finished(as_sparse(scipy.sparse.eye_array(m, n, k=k)), format, dtype)


@named_in_errors
def identity(n: int, dtype: Any = float, format: str | None = None) -> SparseTensor:
    """The square `eye`."""
    return eye(n, dtype=dtype, format=format)


@named_in_errors
def kron(A: ArrayLike, B: ArrayLike, format: str | None = None) -> SparseTensor:
    """The Kronecker product."""
    a, b = _sparse(A), _sparse(B)
    coarse = a._pattern.coordinates * np.array(b.shape)[:, None]
    places = (coarse[:, :, None] + b._pattern.coordinates[:, None]).reshape(2, -1)
    shape = a.shape[0] * b.shape[0], a.shape[1] * b.shape[1]
    values = ops.outer(a.values, b.values).reshape(-1)
    found = _finished(assembled(places, values, shape, Layout.SPARSE_COO), format)
    arrays = any(issparse(each) and not is_matrix(each) for each in (A, B))
    return found if arrays else SparseMatrix.of(found)


def _as_matrix(function: Callable[..., SparseTensor]) -> Callable[..., SparseTensor]:
    older = wraps(function)(lambda *args, **kwargs: SparseMatrix.of(function(*args, **kwargs)))
    older.__doc__ = f"`{function.__name__}`, as a matrix for which `*` is the matrix product."
    return older


coo_matrix, csr_matrix, csc_matrix = map(_as_matrix, (coo_array, csr_array, csc_array))
diags, eye = map(_as_matrix, (diags_array, eye_array))
