"""The operators for LU factors and banded systems."""

from __future__ import annotations

from math import prod

from ... import ops
from ...core.tensor import Tensor
from ...ir.nodes import INDEX, Builder, Node
from ...linalg.common import below_diagonal, float_type, matrix_shape
from ...linalg.lapack import DOUBLE, INT, SINGULAR, Matrices, Out
from ...linalg.solving import solve_triangular
from ...names.opcodes import OpCode
from ...ops.declaration import declare


class _Elimination(Matrices):
    def factors(self) -> tuple[Node, Node]:
        lu, pivots, _ = self._lu(self.a)
        return self._t(lu), self.map("sub", pivots, 1)

    def exchanged(self, pivots: Node) -> Node:
        """The single row of `a`, after the exchanges. LAPACK would follow any pivot."""
        outside = self.map("or", self.map("less", pivots, 0), self.map("less", self.n - 1, pivots))
        pivots = self._check(pivots, outside, "a pivot is not the number of a row")
        pivots = self.map("add", self.builder.cast(pivots, INT), 1)
        return self._call("dlaswp", 1, Out(self.a), max(self.n, 1), 1, self.n, pivots, 1)[0]

    def banded(self, b: Node, lower: int) -> Node:
        """The rows of `a` are the diagonals. The factors need `lower` more above them."""
        blank = self.builder.full((*self.batch, self.n, lower + self.m), 0, DOUBLE)
        place = self._corner(blank, self.n, self.m)
        place = place._replace(starts=(*place.starts[:-1], lower))
        bands = Out(self.builder.update(blank, self._t(self.a), place))
        sizes, pivots = (
            (self.n, lower, self.m - 1 - lower, b.shape[-1]),
            self._new(self.n, dtype=INT),
        )
        right = Out(self._t(b)), max(self.n, 1), self.info
        *_, x, info = self._call("dgbsv", *sizes, bands, lower + self.m, pivots, *right)
        return self._t(self._check(x, info, SINGULAR.partition(":")[0]))


@declare(
    "pivot_order",
    OpCode.MATH_SOLVE,
    primitive=True,
    batch=lambda pivots: row_order(pivots),
    differentiable=False,
)
def row_order(builder: Builder, pivots: Node) -> Node:
    """Where each row of `L @ U` is in the matrix that was factored."""
    *batch, n = pivots.shape
    rows = builder.broadcast(builder.cast(builder.iota(n), DOUBLE), (*batch, 1, n))
    order = _Elimination(builder, rows).exchanged(builder.cast(pivots, INDEX))
    return builder.reshape(builder.cast(order, INDEX), pivots.shape)


def with_unit_diagonal(a: Tensor) -> Tensor:
    return ops.where(below_diagonal(a.shape[-1]) == 0, 1, a)


def _lu_rule(a: Tensor, dy: Tensor, _: None) -> Tensor:
    (both, pivots), is_lower = lu(a), below_diagonal(a.shape[-1]) > 0
    lower, upper = with_unit_diagonal(ops.tril(both)), ops.triu(both)
    inner = ops.where(is_lower, lower.mT @ ops.tril(dy, -1), ops.triu(dy) @ upper.mT)
    inner = solve_triangular(lower.mT, inner, lower=False, lenient=True)
    inner = solve_triangular(upper, inner.mT, lower=False, lenient=True).mT
    return ops.take_along_axis(inner, ops.argsort(row_order(pivots))[..., None], -2)


@declare("lu", OpCode.MATH_SOLVE, primitive=True, rule=_lu_rule, batch=lambda a: lu(a), results=2)
def lu(builder: Builder, a: Node) -> tuple[Node, Node]:
    """Both triangular factors in one matrix, and the row that each row was exchanged with."""
    matrix_shape(a, square=True)
    both, pivots = _Elimination(builder, builder.cast(a, DOUBLE)).factors()
    return builder.cast(both, float_type(a)), pivots


def _shifts(x: Tensor, before: int, after: int) -> Tensor:
    """The last axis of `x` at each shift, from `before` places late to `after` places early."""
    padded = ops.pad(x, [(0, 0)] * (x.ndim - 1) + [(before, after)])
    return ops.sliding_window_view(padded, x.shape[-1], -1)


def _banded_rule(bands: Tensor, b: Tensor, dx: Tensor, lower: int) -> tuple[Tensor, Tensor]:
    upper = bands.shape[-2] - 1 - lower
    turned = ops.diagonal(_shifts(bands[..., ::-1, :], lower, upper), 0, -3, -2).mT
    x, db = solve_banded(bands, b, lower=lower), solve_banded(turned, dx, lower=upper)
    return -(_shifts(db.mT, upper, lower) * x.mT[..., None, :]).sum(-3), db


@declare(
    "banded_solve",
    OpCode.MATH_SOLVE,
    primitive=True,
    rule=_banded_rule,
    batch=lambda bands, b, lower: solve_banded(bands, b, lower=lower),
)
def solve_banded(builder: Builder, bands: Node, b: Node, lower: int) -> Node:
    """`solve` for a matrix that is given by its diagonals, `lower` of them below the main one."""
    (batch, width, n), (other, rows, _) = matrix_shape(bands), matrix_shape(b)
    if (batch, n) != (other, rows) or not 0 <= lower < width:
        raise ValueError(f"cannot solve the diagonals {bands.shape} for {b.shape}")
    if not prod(b.shape):
        return builder.cast(b, float_type(bands, b))
    x = _Elimination(builder, builder.cast(bands, DOUBLE)).banded(builder.cast(b, DOUBLE), lower)
    return builder.cast(x, float_type(bands, b))
