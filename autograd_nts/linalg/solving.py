"""The operators for linear systems, inverses and determinants."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

from ..core.tensor import Tensor
from ..ir.nodes import Builder, Node, broadcast_shapes
from ..names.opcodes import OpCode
from ..ops.declaration import declare
from ..ops.primitives import mixed
from . import lapack
from .common import matrix_shape, on_host


def _aligned(batched: Sequence[bool], operands: Sequence[Tensor]) -> list[Tensor]:
    """Operands that broadcast with the batch first. A shared matrix is then factored once."""
    shapes = [x.shape if has else (1, *x.shape) for has, x in zip(batched, operands, strict=True)]
    rank = max(map(len, shapes))
    return [
        x.reshape(shape[0], *[1] * (rank - len(shape)), *shape[1:])
        for x, shape in zip(operands, shapes, strict=True)
    ]


def _solve_rule(a: Tensor, b: Tensor, dx: Tensor, lenient: bool = False) -> tuple[Tensor, Tensor]:
    db, x = solve(a.mT, dx, lenient=lenient), solve(a, b, lenient=lenient)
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
    (own, n, _), (other, rows, columns) = matrix_shape(a, square=True), matrix_shape(b)
    if rows != n:
        raise ValueError(f"cannot solve {a.shape} for {b.shape}: {n} != {rows}")
    batch = broadcast_shapes(own, other)
    if prod(own) != 1 or prod(other) == 1:
        return on_host(builder, lapack.solve, [a, b], [(*batch, n, columns)], lenient)
    # One matrix for all: the batch becomes more columns.
    count = prod(other)
    b = builder.transpose(builder.reshape(b, (count, n, columns)), (1, 0, 2))
    operands = [builder.reshape(a, (n, n)), builder.reshape(b, (n, count * columns))]
    x = on_host(builder, lapack.solve, operands, [operands[1].shape], lenient)
    x = builder.transpose(builder.reshape(x, b.shape), (1, 0, 2))
    return builder.reshape(x, (*batch, n, columns))


def _inv_rule(a: Tensor, dy: Tensor, lenient: bool = False) -> Tensor:
    transposed = inv(a, lenient=lenient).mT
    return -transposed @ dy @ transposed


@declare(
    "inverse", OpCode.MATH_INV, primitive=True, rule=_inv_rule, batch=lambda a, **how: inv(a, **how)
)
def inv(builder: Builder, a: Node, lenient: bool = False) -> Node:
    matrix_shape(a, square=True)
    return on_host(builder, lapack.inv, [a], [a.shape], lenient)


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
    return on_host(builder, lapack.cofactors, [a, *directions], [shape])


@declare(
    "determinant",
    OpCode.MATH_DET,
    primitive=True,
    rule=lambda a, dy: dy[..., None, None] * cofactors(a),
    batch=lambda a: det(a),
)
def det(builder: Builder, a: Node) -> Node:
    return on_host(builder, lapack.det, [a], [matrix_shape(a, square=True)[0]])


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
    return on_host(builder, lapack.slogdet, [a], [matrix_shape(a, square=True)[0]] * 2)


def _pinv_rule(a: Tensor, dy: Tensor, rtol: float) -> Tensor:
    """Golub and Pereyra's, for constant rank. No product here is larger than `a`."""
    p = pinv(a, rtol=rtol)
    if wide := a.shape[-2] < a.shape[-1]:
        a, p, dy = a.mT, p.mT, dy.mT
    left, right = dy.mT @ (p @ p.mT), p.mT @ (p @ dy.mT)
    gradient = left - a @ (p @ left) + right - right @ (p @ a) - p.mT @ (dy @ p.mT)
    return gradient.mT if wide else gradient


@declare(
    "pinv",
    OpCode.MATH_PINV,
    primitive=True,
    rule=_pinv_rule,
    batch=lambda a, rtol: pinv(a, rtol=rtol),
)
def pinv(builder: Builder, a: Node, rtol: float) -> Node:
    batch, rows, columns = matrix_shape(a)
    return on_host(builder, lapack.pinv, [a], [(*batch, columns, rows)], rtol)
