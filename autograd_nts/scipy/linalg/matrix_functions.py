"""The exponential and the square root of a matrix, and equations for a matrix."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from math import comb, perm

import numpy as np
import scipy.linalg

from ... import ops
from ...core.tensor import Tensor, as_tensor
from ...ir.nodes import Builder, Node, broadcast_shapes
from ...linalg.common import float_type, matrix_shape
from ...linalg.solving import inv, solve
from ...names.opcodes import OpCode
from ...ops.arguments import ArrayLike
from ...ops.declaration import declare
from ...transforms.loops import fori_loop
from ..options import named_in_errors

__all__ = [
    "expm", "solve_continuous_lyapunov", "solve_discrete_lyapunov", "solve_sylvester", "sqrtm",
]  # fmt: skip

# Padé's approximant of degree 13. Up to this norm it is exact in float64, and so is its derivative
# (Al-Mohy and Higham, 2009).
PADE, LARGEST_NORM = [comb(13, k) / perm(26, k) for k in range(14)], 4.74


@declare("matrix_exp", OpCode.MATH_EXP, complex=True)
def _expm(a: Tensor) -> Tensor:
    n, dtype = matrix_shape(a, square=True)[1], float_type(a)
    a = a.astype(np.promote_types(dtype, float))
    if not a.size:
        return a.astype(dtype)
    size = abs(a.detach()).sum(-2, keepdims=True).max(-1, keepdims=True)
    halvings = ops.where(size < np.inf, ops.ceil(ops.log2(size / LARGEST_NORM)).clip(0), 0)
    a = a * ops.exp2(-halvings)
    a2 = a @ a
    a4 = a2 @ a2
    a6 = a4 @ a2

    def polynomial(c: list[float]) -> Tensor:
        high = a6 @ (c[6] * a6 + c[5] * a4 + c[4] * a2)
        return high + c[3] * a6 + c[2] * a4 + c[1] * a2 + c[0] * ops.eye(n)

    even, odd = polynomial(PADE[::2]), a @ polynomial(PADE[1::2])
    result = solve(even - odd, even + odd, lenient=True)
    squarings = halvings.max().astype(int)
    result = fori_loop(0, squarings, lambda k, x: ops.where(k < halvings, x @ x, x), result)
    return result.astype(dtype)


@named_in_errors
def expm(A: ArrayLike) -> Tensor:
    """The matrix exponential."""
    return _expm(a if (a := as_tensor(A)).ndim else a.reshape(1, 1))


def _root_on_host(a: np.ndarray) -> np.ndarray:
    with warnings.catch_warnings(action="ignore"):  # that the matrix is singular
        root = scipy.linalg.sqrtm(a)
    # Rounding may turn an eigenvalue of 0 negative, and leave its root as an imaginary part.
    if abs(root.imag).max() > 8 * np.finfo(a.dtype).eps ** 0.5 * abs(root).max():
        raise np.linalg.LinAlgError("the square root is complex, as an eigenvalue is negative")
    return root.real


def _sylvester_on_host(c: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    (left, u), (right, v) = (scipy.linalg.schur(each.astype(float)) for each in (a, b))
    x, scale, singular = scipy.linalg.lapack.dtrsyl(left, right, u.T @ c @ v)
    return u @ x @ v.T * (np.nan if singular else 1 / scale)


class _OnEachMatrix:
    """The result has the first operand's shape. A matrix that is not finite gives NaN."""

    def __init__(self, function: Callable[..., np.ndarray]) -> None:
        self.function = function

    def __call__(self, *arrays: np.ndarray) -> list[np.ndarray]:
        result = np.full(arrays[0].shape, np.nan)
        for i in np.ndindex(result.shape[:-2]):
            if result.size and all(np.isfinite(x[i]).all() for x in arrays):
                result[i] = self.function(*(x[i] for x in arrays))
        return [result]

    def lower(self, builder: Builder, *nodes: Node) -> Node:
        matrix_shape(nodes[-1], square=True)
        dtype = float_type(*nodes)
        nodes = tuple(builder.cast(x, np.promote_types(dtype, "f4")) for x in nodes)
        return builder.host(self, nodes, (nodes[0].shape, dtype))[0]


def _sylvester_rule(c: Tensor, a: Tensor, b: Tensor, dx: Tensor) -> tuple[Tensor, ...]:
    x, dc = _sylvester(c, a, b), _sylvester(dx, a.mT, b.mT)
    return dc, -dc @ x.mT, -x.mT @ dc


# The `x` with `a @ x + x @ b == c`.
_sylvester = declare(
    "sylvester_solve",
    OpCode.MATH_SOLVE,
    lower=_OnEachMatrix(_sylvester_on_host).lower,
    rule=_sylvester_rule,
    batch=lambda c, a, b: _sylvester(c, a, b),
)
_sqrtm = declare(
    "matrix_sqrt",
    OpCode.MATH_SQRT,
    lower=_OnEachMatrix(_root_on_host).lower,
    rule=lambda a, dy: _sylvester(dy, *[_sqrtm(a).mT] * 2),
    batch=lambda a: _sqrtm(a),
)


@named_in_errors
def sqrtm(A: ArrayLike) -> Tensor:
    """The principal square root. It runs on the host, and a complex one raises `LinAlgError`."""
    return _sqrtm(A)


@named_in_errors
def solve_sylvester(a: ArrayLike, b: ArrayLike, q: ArrayLike) -> Tensor:
    """The `x` with `a @ x + x @ b == q`, or NaN if it is not unique. It runs on the host."""
    a, b, q = operands = [ops.array(each, ndmin=2, copy=None) for each in (a, b, q)]
    if (matrix_shape(a, square=True)[1], matrix_shape(b, square=True)[1]) != q.shape[-2:]:
        raise ValueError(f"the matrices {a.shape} and {b.shape} do not fit {q.shape}")
    batch = broadcast_shapes(*(x.shape[:-2] for x in operands))
    return _sylvester(*(ops.broadcast_to(x, batch + x.shape[-2:]) for x in (q, a, b)))


@named_in_errors
def solve_continuous_lyapunov(a: ArrayLike, q: ArrayLike) -> Tensor:
    """The `x` with `a @ x + x @ a.T == q`."""
    return solve_sylvester(a := ops.array(a, ndmin=2, copy=None), a.mT, q)


@named_in_errors
def solve_discrete_lyapunov(a: ArrayLike, q: ArrayLike, method: str | None = None) -> Tensor:
    """The `x` with `a @ x @ a.T + q == x`: the steady covariance of a linear system."""
    a, q = (ops.array(each, ndmin=2, copy=None) for each in (a, q))
    one = ops.eye(matrix_shape(a, square=True)[1], dtype=float_type(a, q))
    inverse = inv(a + one)  # Cayley's transform turns it into the continuous equation
    return solve_continuous_lyapunov(2 * inverse - one, 2 * inverse @ q @ inverse.mT)
