"""The operators for linear systems, inverses and determinants."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

from ..core.tensor import Tensor
from ..ir.nodes import Builder, Node, broadcast_shapes
from ..names.opcodes import OpCode
from ..ops.declaration import declare
from ..ops.elementwise.arithmetic import where
from ..ops.primitives import mixed
from .cofactors import cofactors_of
from .common import adjoint, below_diagonal, float_type, lowered, matrix_shape
from .lapack import Matrices


def _aligned(batched: Sequence[bool], operands: Sequence[Tensor]) -> list[Tensor]:
    """Operands that broadcast with the batch first. A shared matrix is then factored once."""
    shapes = [x.shape if has else (1, *x.shape) for has, x in zip(batched, operands, strict=True)]
    rank = max(map(len, shapes))
    return [
        x.reshape(shape[0], *[1] * (rank - len(shape)), *shape[1:])
        for x, shape in zip(operands, shapes, strict=True)
    ]


def _solve_rule(a: Tensor, b: Tensor, dx: Tensor, lenient: bool = False) -> tuple[Tensor, Tensor]:
    return _gradients(a, solve(a, b, lenient=lenient), solve(a.mT, dx, lenient=lenient))


def _gradients(a: Tensor, x: Tensor, db: Tensor) -> tuple[Tensor, Tensor]:
    """Of a system's two sides, given its solution and the second."""
    if prod(a.shape[:-2]) == 1 and x.ndim > 2:  # sum over the batch without a matrix for each
        width = x.size // max(a.shape[-1], 1)
        left, right = (each.mT.reshape(width, a.shape[-1]) for each in (db, x))
        return -(left.T @ right).reshape(a.shape), db
    return -db @ x.mT, db


@declare(
    "solve",
    OpCode.MATH_SOLVE,
    primitive=True,
    rule=_solve_rule,
    batch=mixed(lambda batched, *args, **how: solve(*_aligned(batched, args), **how)),
)
def solve(builder: Builder, a: Node, b: Node, lenient: bool = False) -> Node:
    """The matrix `x` with `a @ x == b`. With `lenient`, a singular `a` gives NaN and no error."""
    return _solved(Matrices.solve, builder, a, b, lenient=lenient)


def _solved(routine: Callable[..., Node], builder: Builder, a: Node, b: Node, **how: bool) -> Node:
    (own, n, _), (other, rows, columns) = matrix_shape(a, square=True), matrix_shape(b)
    if rows != n:
        raise ValueError(f"cannot solve {a.shape} for {b.shape}: {n} != {rows}")
    shape, count = (*broadcast_shapes(own, other), n, columns), prod(other)
    if prod(own) != 1 or count == 1:
        a, b = builder.broadcast(a, (*shape[:-1], n)), builder.broadcast(b, shape)
        return lowered(routine, builder, a, b, **how)
    # One matrix for all: the batch becomes more columns.
    b = builder.transpose(builder.reshape(b, (count, n, columns)), (1, 0, 2))
    operands = builder.reshape(a, (n, n)), builder.reshape(b, (n, count * columns))
    x = builder.reshape(lowered(routine, builder, *operands, **how), b.shape)
    return builder.reshape(builder.transpose(x, (1, 0, 2)), shape)


def _triangular_rule(
    a: Tensor, b: Tensor, dx: Tensor, lower: bool, lenient: bool = False
) -> tuple[Tensor, Tensor]:
    x = solve_triangular(a, b, lower=lower, lenient=lenient)
    da, db = _gradients(a, x, solve_triangular(a.mT, dx, lower=not lower, lenient=lenient))
    below = below_diagonal(a.shape[-1])
    return where(below >= 0 if lower else below <= 0, da, 0), db


@declare(
    "triangular_solve",
    OpCode.MATH_SOLVE,
    primitive=True,
    rule=_triangular_rule,
    batch=mixed(lambda batched, *args, **how: solve_triangular(*_aligned(batched, args), **how)),
)
def solve_triangular(
    builder: Builder, a: Node, b: Node, lower: bool, lenient: bool = False
) -> Node:
    """`solve` for one triangle of `a`. With `lenient`, it divides by a zero on the diagonal."""
    return _solved(Matrices.solve_triangular, builder, a, b, lower=lower, lenient=lenient)


def _inv_rule(a: Tensor, dy: Tensor, lenient: bool = False) -> Tensor:
    transposed = inv(a, lenient=lenient).mT
    return -transposed @ dy @ transposed


@declare(
    "inverse", OpCode.MATH_INV, primitive=True, rule=_inv_rule, batch=lambda a, **how: inv(a, **how)
)
def inv(builder: Builder, a: Node, lenient: bool = False) -> Node:
    return lowered(Matrices.inv, builder, a, lenient=lenient)


def _cofactors_rule(a: Tensor, *args: Tensor) -> list[Tensor]:
    """The derivatives of a scalar are symmetric in their directions, so a cotangent is one more."""
    others = ([*args[:i], *args[i + 1 :]] for i in range(len(args) - 1))
    return [cofactors(a, *args), *(cofactors(a, *each) for each in others)]


@declare(
    "cofactors",
    OpCode.MATH_DET,
    primitive=True,
    rule=_cofactors_rule,
    batch=mixed(lambda batched, *args: cofactors(*_aligned(batched, args))),
)
def cofactors(builder: Builder, a: Node, *directions: Node) -> Node:
    """The gradient of `det` and its derivatives. Unlike `det * inv`, they exist everywhere."""
    shape = broadcast_shapes(a.shape, *(each.shape for each in directions))
    return builder.host(cofactors_of, [a, *directions], (shape, float_type(a, *directions)))[0]


@declare(
    "determinant",
    OpCode.MATH_DET,
    primitive=True,
    rule=lambda a, dy: dy[..., None, None] * cofactors(a),
    batch=lambda a: det(a),
)
def det(builder: Builder, a: Node) -> Node:
    return lowered(Matrices.det, builder, a)


def _slogdet_rule(a: Tensor, _: Tensor | None, dy: Tensor | None) -> Tensor | None:
    return None if dy is None else dy[..., None, None] * inv(a, lenient=True).mT


@declare(
    "slogdeterminant",
    OpCode.MATH_SLOGDET,
    primitive=True,
    rule=_slogdet_rule,
    batch=lambda a: slogdet(a),
    results=2,
)
def slogdet(builder: Builder, a: Node) -> Any:
    return lowered(Matrices.slogdet, builder, a)


def _pinv_rule(a: Tensor, dy: Tensor, rtol: float) -> Tensor:
    """Golub and Pereyra's, for constant rank. No product here is larger than `a`."""
    p = pinv(a, rtol=rtol)
    if wide := a.shape[-2] < a.shape[-1]:
        a, p, dy = map(adjoint, (a, p, dy))
    ph, dyh = adjoint(p), adjoint(dy)
    left, right = dyh @ (p @ ph), ph @ (p @ dyh)
    gradient = left - a @ (p @ left) + right - right @ (p @ a) - ph @ (dy @ ph)
    return adjoint(gradient) if wide else gradient


@declare(
    "pinv",
    OpCode.MATH_PINV,
    primitive=True,
    rule=_pinv_rule,
    batch=lambda a, rtol: pinv(a, rtol=rtol),
)
def pinv(builder: Builder, a: Node, rtol: float) -> Node:
    return lowered(Matrices.pinv, builder, a, rtol=rtol)
