"""What the modules of this package share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from ..core.tensor import Tensor
from ..ir.nodes import Builder, Node
from ..ops.complex.parts import conjugated
from ..ops.creation import astype
from ..ops.elementwise.arithmetic import where
from ..ops.primitives import Shape, iota
from .lapack import Matrices


def matrix_shape(a: Node | Tensor, square: bool = False) -> tuple[Shape, int, int]:
    """The batch's shape, the rows and the columns."""
    if len(a.shape) < 2 or (square and a.shape[-2] != a.shape[-1]):
        raise LinAlgError(f"expected {'square ' * square}matrices, but the shape is {a.shape}")
    return a.shape[:-2], a.shape[-2], a.shape[-1]


def float_type(*operands: Node | Tensor) -> np.dtype:
    """The dtype of a result. As in NumPy, integers count as float64."""
    return np.result_type(*(x.dtype if x.dtype.kind in "fc" else float for x in operands))


def real_type(x: Tensor) -> np.dtype:
    """The dtype of a result that is real, whatever `x` is."""
    return np.finfo(float_type(x)).dtype


def adjoint(a: Tensor) -> Tensor:
    """The conjugate transpose."""
    return conjugated(a).mT


def widened(x: Tensor) -> Tensor:
    """`x` as floats of at least 32 bits."""
    dtype = np.promote_types(float_type(x), "f4")
    return x if x.dtype == dtype else astype(x, dtype)


def _double(builder: Builder, x: Node) -> Node:
    """`x` in float64. A transpose stays one, since LAPACK can often take it as it lies."""
    if x.kind == "view" and x.size == x.args[0].size:
        return builder.view(builder.cast(x.args[0], float), x.detail)
    return builder.cast(x, float)


def lowered(routine: Callable[..., Any], builder: Builder, *nodes: Node, **options: Any) -> Any:
    """The node, or nodes, of a method of `Matrices`, in the operands' dtype."""
    matrix_shape(nodes[0], square=routine not in (Matrices.qr, Matrices.svd, Matrices.pinv))
    a, *rest = (_double(builder, x) for x in nodes)
    found = routine(Matrices(builder, a), *rest, **options)
    results = [found] if isinstance(found, Node) else found
    results = [builder.cast(x, float_type(*nodes)) for x in results]
    return results if len(results) > 1 else results[0]


def below_diagonal(n: int) -> Tensor:
    """How far each element of a square matrix is below the diagonal."""
    places = iota(length=n)
    return places[:, None] - places


def diagonal_matrix(x: Tensor) -> Tensor:
    return where(below_diagonal(x.shape[-1]) == 0, x[..., None, :], 0)


def mirrored(a: Tensor) -> Tensor:
    """The symmetric, or Hermitian, matrix that has the lower triangle of `a`."""
    below = below_diagonal(matrix_shape(a, square=True)[1])
    return where(below >= 0, where(below == 0, a.real, a) if a.spec.complex else a, adjoint(a))


def folded(gradient: Tensor) -> Tensor:
    """The transpose of `mirrored`: the gradient for a matrix whose lower triangle alone is read."""
    below = below_diagonal(gradient.shape[-1])
    return where(below > 0, gradient + adjoint(gradient), where(below == 0, gradient.real, 0))
