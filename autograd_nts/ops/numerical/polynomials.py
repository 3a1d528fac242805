"""NumPy's polynomials: vectors of coefficients, with the highest power first.

A result's length never depends on the values, so no leading zero is dropped.
"""

from __future__ import annotations

import warnings
from functools import reduce
from typing import Any

import numpy as np

from ...core.errors import user_line
from ...core.hooks import FUNCTIONS
from ...core.mode import current
from ...core.tensor import Tensor
from ..arguments import ArrayLike
from ..checks import require
from ..creation import asarray, inexact, ones, zeros
from ..elementwise.arithmetic import where
from ..products.convolve import convolve
from ..publishing import public
from ..shape.rearrange import pad
from ..shape.reshape import concatenate, stack
from .interpolation import vander

__all__ = [
    "poly", "polyadd", "polyder", "polydiv", "polyfit", "polyint", "polymul", "polysub", "roots",
]  # fmt: skip


def _vector(p: ArrayLike) -> Tensor:
    if (p := asarray(p)).ndim > 1:
        raise ValueError(f"needs a vector, not shape {p.shape}")
    return p.reshape(p.size)


def _order(m: int) -> range:
    if m < 0:
        raise ValueError(f"the order cannot be negative, as {m} is")
    return range(int(m))


def _eigenvalues(matrix: Tensor) -> Tensor:
    return FUNCTIONS["linalg.eigvals"](matrix.astype(np.promote_types(matrix.dtype, "c8")))


@public
def polyadd(p: ArrayLike, q: ArrayLike) -> Tensor:
    """The sum of two polynomials."""
    p, q = _vector(p), _vector(q)
    return pad(p, (max(len(q) - len(p), 0), 0)) + pad(q, (max(len(p) - len(q), 0), 0))


@public
def polysub(p: ArrayLike, q: ArrayLike) -> Tensor:
    """The difference of two polynomials."""
    p, q = _vector(p), _vector(q)
    return polyadd(p, -q.astype(np.promote_types(p.dtype, q.dtype)))


@public
def polymul(p: ArrayLike, q: ArrayLike) -> Tensor:
    """The product of two polynomials."""
    return convolve(_vector(p), _vector(q))


@public
def polydiv(p: ArrayLike, q: ArrayLike) -> tuple[Tensor, Tensor]:
    """The quotient, and a remainder that has fewer coefficients than `q`."""
    rest, q, terms = _vector(p) + 0.0, _vector(q), []
    while len(rest) >= len(q):
        terms.append(rest[0] / q[0])
        rest = rest[1:] - pad(terms[-1] * q[1:], (0, len(rest) - len(q)))
    nothing = zeros(1, np.promote_types(rest.dtype, q.dtype))
    return stack(terms) if terms else nothing, rest if len(rest) else nothing


@public
def polyder(p: ArrayLike, m: int = 1) -> Tensor:
    """The derivative of order `m`."""
    p = _vector(p)
    for _ in _order(m):
        p = p[:-1] * np.arange(len(p) - 1, 0, -1)
    return p


@public
def polyint(p: ArrayLike, m: int = 1, k: ArrayLike = None) -> Tensor:
    """The antiderivative of order `m`. `k` has the constant of each step, or one for all."""
    p, k = _vector(p), _vector(0.0 if k is None else k)
    if len(k) != 1 and len(k) < m:
        raise ValueError(f"k must have one constant or {m}, not {len(k)}")
    for n in _order(m):
        p = concatenate([p / np.arange(len(p), 0, -1), k[n % len(k), None]])
    return p


@public
def poly(zeros: ArrayLike) -> Tensor:
    """The polynomial that has these roots; or a square matrix's characteristic one."""
    if (x := inexact(asarray(zeros))).ndim == 2:
        found = poly(_eigenvalues(x))
        return found if x.spec.complex else found.real
    return reduce(lambda p, x: pad(p, (0, 1)) - pad(p * x, (1, 0)), _vector(x), ones(1, x.dtype))


@public
def roots(p: ArrayLike) -> Tensor:
    """The roots, always as complex numbers. The first coefficient must not be 0."""
    if len(p := inexact(_vector(p))) < 2:
        return zeros(0, np.promote_types(p.dtype, "c8"))
    first = require(
        p[0], p[0] != 0, message="the first coefficient is 0: use np.trim_zeros(p, 'f')"
    )
    below = np.eye(len(p) - 2, len(p) - 1, dtype=p.dtype)
    return _eigenvalues(concatenate([-p[None, 1:] / first, below]))


@public
def polyfit(
    x: ArrayLike,
    y: ArrayLike,
    deg: int,
    rcond: float | None = None,
    full: bool = False,
    w: ArrayLike = None,
    cov: bool | str = False,
) -> Any:
    """The polynomial of least squared error, differentiable in `x`, `y` and the weights `w`."""
    x, y, count = asarray(x) + 0.0, asarray(y) + 0.0, len(_order(deg)) + 1
    w = ones(x.shape, x.dtype) if w is None else asarray(w)
    if x.ndim != 1 or not x.size or y.ndim > 2 or not x.shape == y.shape[:1] == w.shape:
        raise TypeError(f"x {x.shape}, y {y.shape} and w {w.shape} must have one length, above 0")
    rcond = len(x) * np.finfo(x.dtype).eps if rcond is None else rcond
    columns, down = vander(x, count) * w[:, None], (slice(None), *[None] * (y.ndim - 1))
    sizes = FUNCTIONS["linalg.norm"](columns, axis=0)
    columns = columns / (sizes := where(sizes == 0, 1, sizes))
    scaled, residuals, rank, singular = FUNCTIONS["linalg.lstsq"](columns, y * w[down], rcond)
    if full:
        return scaled / sizes[down], residuals, rank, singular, rcond
    if current().trace is None and rank < count:
        message = "the fit is poorly conditioned"
        warnings.warn_explicit(message, np.exceptions.RankWarning, *user_line()[:2])
    if not cov:
        return scaled / sizes[down]
    if cov != "unscaled" and len(x) <= count:
        raise ValueError(f"to scale the covariance there must be more than {count} points")
    unscaled = FUNCTIONS["linalg.inv"](columns.T @ columns) / (sizes * sizes[:, None])
    variance = 1 if cov == "unscaled" else residuals / (len(x) - count)
    return scaled / sizes[down], unscaled[:, *down] * variance
