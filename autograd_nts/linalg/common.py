"""What the modules of this package share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from ..core.tensor import Tensor
from ..ir.nodes import Builder, Node
from ..ops.creation import astype
from ..ops.elementwise.arithmetic import where
from ..ops.primitives import Shape, iota


def matrix_shape(a: Node | Tensor, square: bool = False) -> tuple[Shape, int, int]:
    """The batch's shape, the rows and the columns."""
    if len(a.shape) < 2 or (square and a.shape[-2] != a.shape[-1]):
        raise LinAlgError(f"expected {'square ' * square}matrices, but the shape is {a.shape}")
    return a.shape[:-2], a.shape[-2], a.shape[-1]


def float_type(*operands: Node | Tensor) -> np.dtype:
    """The dtype of a result. As in NumPy, integers count as float64."""
    return np.result_type(*(x.dtype if x.dtype.kind == "f" else float for x in operands))


def widened(x: Tensor) -> Tensor:
    """`x` as floats of at least 32 bits."""
    dtype = np.promote_types(float_type(x), "f4")
    return x if x.dtype == dtype else astype(x, dtype)


@cache  # equal calls are merged only if they hold the same function
def _bound(routine: Callable[..., Any], *options: Any) -> Callable[..., Any]:
    def run(*arrays: np.ndarray) -> Any:
        return routine(*(np.asarray(each, float) for each in arrays), *options)

    return run


def on_host(
    builder: Builder, routine: Any, nodes: Sequence[Node], shapes: Sequence[Shape], *options: Any
) -> Any:
    """The node, or nodes, of `routine(*arrays, *options)`, whose results have `shapes`."""
    dtype = float_type(*nodes)
    results = builder.host(_bound(routine, *options), nodes, *((x, dtype) for x in shapes))
    return results if len(results) > 1 else results[0]


def below_diagonal(n: int) -> Tensor:
    """How far each element of a square matrix is below the diagonal."""
    places = iota(length=n)
    return places[:, None] - places


def diagonal_matrix(x: Tensor) -> Tensor:
    return where(below_diagonal(x.shape[-1]) == 0, x[..., None, :], 0)


def mirrored(a: Tensor) -> Tensor:
    """The symmetric matrix that has the lower triangle of `a`."""
    return where(below_diagonal(matrix_shape(a, square=True)[1]) >= 0, a, a.mT)


def folded(gradient: Tensor) -> Tensor:
    """The transpose of `mirrored`: the gradient for a matrix whose lower triangle alone is read."""
    below = below_diagonal(gradient.shape[-1])
    return where(below > 0, gradient + gradient.mT, where(below == 0, gradient, 0))
