"""The operators that factor a matrix.

Vectors that share an eigenvalue can be turned among themselves, so the usual gradients divide by
zero there. What the limit is depends on how the vectors are used; `_Ties` finds the cases in which
the cotangents settle it, and leaves NaN in the rest. Inside a gradient the factors are `strict`:
a zero there may be the value of something whose slope is not zero, so it settles nothing.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ..core.tensor import Tensor
from ..ir.nodes import Builder, Node
from ..names.opcodes import OpCode
from ..ops.complex.parts import conjugated
from ..ops.creation import zeros_like
from ..ops.declaration import declare
from ..ops.elementwise.arithmetic import where
from ..ops.primitives import surrogate
from ..ops.shape.reshape import concatenate
from .common import adjoint, below_diagonal, diagonal_matrix, folded, lowered, mirrored
from .lapack import Matrices
from .phases import spin, without_spin
from .solving import solve, solve_triangular

ROUNDING = 64  # a difference of fewer units in the last place may be only rounding
Cotangent = Tensor | None


def _largest(x: Tensor, axis: int) -> Tensor:
    return abs(x).max(axis) if x.shape[axis] else x.sum(axis)


def _rounding(x: Tensor) -> float:
    return ROUNDING * float(np.finfo(np.promote_types(x.dtype, "f4")).eps)


def _skew(x: Tensor) -> Tensor:
    return (x - adjoint(x)) / 2


class _Ties:
    """Divides by the gaps between `values`, given their cotangent and those of their vectors."""

    def __init__(self, values: Tensor, dvalues: Cotangent, *dvectors: Tensor, strict: bool) -> None:
        self.row, self.column = values[..., :, None], values[..., None, :]
        self.apart, self.strict = below_diagonal(values.shape[-1]) != 0, strict
        # LAPACK ran in float64 on the whole matrix, and then each value was rounded.
        self.floor = ROUNDING * 2.0**-52 * _largest(values, -1)[..., None, None]
        sizes: Any = sum(_largest(each, -2) for each in dvectors)
        self.values_matter = dvalues is not None
        self.sizes = sizes if dvalues is None else sizes + abs(dvalues)

    def _quotient(self, top: Tensor, gap: Tensor, tied: Tensor, size: Tensor) -> Tensor:
        quotient = top * where(tied, np.nan, 1 / where(tied, 1, gap))
        if self.strict:
            return quotient
        # Either the vectors are unused, or only their span is used and no value weighs them.
        settled = size == 0 if self.values_matter else abs(top) <= _rounding(top) * size
        return surrogate(where(tied & settled, 0, quotient), quotient)

    def over_pairs(self, top: Tensor, sign: int) -> Tensor:
        """`top[i, j] / (values[j] + sign * values[i])`.

        The diagonal of `top` is 0, unless it is complex and the values are added.
        """
        apart = True if top.spec.complex and sign > 0 else self.apart
        gap = where(apart, self.column + sign * self.row, 1)
        tied = apart & (abs(gap) <= self.floor + _rounding(gap) * abs(self.row))
        tied = tied | (apart & tied.mT)
        size = self.sizes[..., :, None] + self.sizes[..., None, :]
        return self._quotient(top, gap, tied, size)

    def over_values(self, top: Tensor) -> Tensor:
        """`top[i, j] / values[j]`."""
        return self._quotient(top, self.column, self.column <= self.floor, self.sizes[..., None, :])


def _leading(q: Tensor, dq: Tensor, count: int) -> tuple[Tensor, Tensor, Any]:
    """The first columns of an orthogonal `q`, and the cotangent of all as one of these alone.

    The other columns are any basis of what is left. The last result is NaN if it matters which.
    """
    if count == q.shape[-1]:
        return q, dq, 0
    first, rest, drest = q[..., :count], q[..., count:], dq[..., count:]
    ties = _Ties(zeros_like(rest[..., 0, :].real), None, drest, strict=False)
    turns = ties.over_pairs(_skew(adjoint(rest) @ drest), 1).sum((-2, -1), keepdims=True)
    return first, dq[..., :count] - rest @ (adjoint(drest) @ first), turns


def _cholesky_rule(a: Tensor, dy: Tensor) -> Tensor:
    upper, below = adjoint(cholesky(a)), below_diagonal(a.shape[-1])
    inner = upper @ where(below >= 0, dy, 0)
    inner = where(below > 0, inner, where(below == 0, inner / 2, 0))
    half = solve_triangular(upper, inner, lower=False, lenient=True)
    return folded(solve_triangular(upper, adjoint(half), lower=False, lenient=True))


@declare(
    "cholesky",
    OpCode.MATH_CHOLESKY,
    primitive=True,
    rule=_cholesky_rule,
    batch=lambda a: cholesky(a),
)
def cholesky(builder: Builder, a: Node) -> Node:
    return lowered(Matrices.cholesky, builder, a)


def _qr_rule(a: Tensor, dq: Cotangent, dr: Cotangent, complete: bool) -> Tensor:
    (q, r), count = qr(a, complete=complete), min(a.shape[-2:])
    dr = (zeros_like(r) if dr is None else dr)[..., :count, :]
    q, dq, unknown = _leading(q, zeros_like(q) if dq is None else dq, count)
    # Columns past the square part only follow `q`: there, r = qᵀa.
    square, rest = r[..., :count, :count], dr[..., count:]
    dq = dq + a[..., count:] @ adjoint(rest)
    dsquare = where(below_diagonal(count) <= 0, dr[..., :count], 0)
    inner = dq + q @ mirrored(square @ adjoint(dsquare) - adjoint(dq) @ q)
    first = adjoint(solve(square, adjoint(inner), lenient=True))
    return concatenate([first, q @ rest], -1) + unknown


@declare(
    "qr",
    OpCode.MATH_QR,
    primitive=True,
    rule=_qr_rule,
    batch=lambda a, **how: qr(a, **how),
    results=2,
)
def qr(builder: Builder, a: Node, complete: bool) -> Any:
    return lowered(Matrices.qr, builder, a, complete=complete)


def _eig_rule(a: Tensor, dw: Cotangent, dv: Cotangent) -> Tensor:
    w, v = eig(a)
    inner: Any = 0 if dw is None else diagonal_matrix(dw)
    if dv is not None:
        dv = without_spin(v, dv, spin(v, dv), None) if a.spec.complex else dv
        along = (conjugated(v) * dv).real.sum(-2, keepdims=True)
        turns = adjoint(v) @ (dv - v * along)  # each vector keeps length 1
        turns = where(below_diagonal(a.shape[-1]) == 0, 0, turns)
        inner = inner + _Ties(conjugated(w), dw, dv, strict=True).over_pairs(turns, -1)
    return solve(adjoint(v), inner @ adjoint(v), lenient=True)


@declare("eig", OpCode.MATH_EIG, primitive=True, rule=_eig_rule, batch=lambda a: eig(a), results=2)
def eig(builder: Builder, a: Node) -> Any:
    return lowered(Matrices.eig, builder, a)


def _eigh_rule(
    a: Tensor, dw: Cotangent, dv: Cotangent = None, upper: bool = False, strict: bool = False
) -> Tensor:
    w, v = eigh(a, upper=upper, strict=True)
    inner: Any = 0 if dw is None else diagonal_matrix(dw)
    if dv is not None:
        dv = without_spin(v, dv, spin(v, dv), -upper) if a.spec.complex else dv
        inner = inner + _Ties(w, dw, dv, strict=strict).over_pairs(_skew(adjoint(v) @ dv), -1)
    gradient = folded(v @ inner @ adjoint(v))
    return adjoint(gradient) if upper else gradient


@declare(
    "eigh",
    OpCode.MATH_EIGH,
    primitive=True,
    rule=_eigh_rule,
    batch=lambda a, **how: eigh(a, **how),
    results=2,
)
def eigh(builder: Builder, a: Node, upper: bool, strict: bool = False) -> Any:
    return lowered(Matrices.eigh, builder, a, upper=upper)


@declare("eigvalsh", OpCode.MATH_EIGH, primitive=True, rule=_eigh_rule, batch=lambda a: eigvalsh(a))
def eigvalsh(builder: Builder, a: Node) -> Node:
    return lowered(Matrices.eigh, builder, a, upper=False, vectors=False)


def _svd_rule(
    a: Tensor, du: Cotangent, ds: Cotangent, dvh: Cotangent, full: bool, strict: bool = False
) -> Tensor:
    (u, s, vh), count = svd(a, full=full, strict=True), min(a.shape[-2:])
    inner: Any = 0 if ds is None else diagonal_matrix(ds)
    if du is None and dvh is None:
        return u[..., :count] @ inner @ vh[..., :count, :]
    u, du, unknown_u = _leading(u, zeros_like(u) if du is None else du, count)
    v, dv, unknown_v = _leading(adjoint(vh), adjoint(zeros_like(vh) if dvh is None else dvh), count)
    if a.spec.complex and a.shape[-2] >= a.shape[-1]:
        dv = without_spin(v, dv, spin(u, du) + spin(v, dv), 0)
    elif a.spec.complex:
        du = without_spin(u, du, spin(u, du) + spin(v, dv), 0)
    ties, left, right = _Ties(s, ds, du, dv, strict=strict), adjoint(u) @ du, adjoint(v) @ dv
    inner = inner + ties.over_pairs(_skew(left + right), -1)
    gradient = u @ (inner + ties.over_pairs(_skew(left - right), 1)) @ adjoint(v)
    if a.shape[-2] > count:
        gradient = gradient + ties.over_values(du - u @ left) @ adjoint(v)
    if a.shape[-1] > count:
        gradient = gradient + u @ adjoint(ties.over_values(dv - v @ right))
    return gradient + (unknown_u + unknown_v)


@declare(
    "svd",
    OpCode.MATH_SVD,
    primitive=True,
    rule=_svd_rule,
    batch=lambda a, **how: svd(a, **how),
    results=3,
)
def svd(builder: Builder, a: Node, full: bool, strict: bool = False) -> Any:
    return lowered(Matrices.svd, builder, a, full=full)


@declare(
    "svdvals",
    OpCode.MATH_SVD,
    primitive=True,
    rule=lambda a, ds: _svd_rule(a, None, ds, None, full=False),
    batch=lambda a: svdvals(a),
)
def svdvals(builder: Builder, a: Node) -> Node:
    return lowered(Matrices.svd, builder, a, full=False, vectors=False)
