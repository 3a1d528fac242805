"""What the ordinary operators do when an operand is sparse."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numpy as np

from ...core.errors import located
from ...core.hooks import hooks
from ...core.operator import Operator
from ...core.tensor import Tensor, as_tensor, wrap
from ...ir.nodes import broadcast_shapes
from ..arguments import Axes, axes_of
from ..shape.reshape import concatenate, moveaxis
from .kernels import segment_sum, sparse_matmul
from .matrix import SparseTensor, as_sparse, assembled, sampled
from .pattern import Pattern, matches

Operand = SparseTensor | Tensor


def _refusal(what: str) -> TypeError:
    return TypeError(f"{what} is not supported on sparse tensors: convert with to_dense()")


def _product_of_two(x: SparseTensor, y: SparseTensor) -> SparseTensor:
    """It has one term for each two entries that meet."""
    (rows, inner), (middle, columns) = x._pattern.coordinates, y._pattern.coordinates
    ours, theirs = matches(middle, inner)
    places, terms = np.stack([rows[ours], columns[theirs]]), x.values[ours] * y.values[theirs]
    return assembled(places, terms, (x.shape[0], y.shape[1]), x.layout)


def _matmul(_: Operator, x: Any, y: Any, trans_x: bool = False, trans_y: bool = False) -> Operand:
    x, y = x.mT if trans_x and x.ndim > 1 else x, y.mT if trans_y and y.ndim > 1 else y
    transposed = not isinstance(x, SparseTensor)  # x @ s is the transpose of s.T @ x.T
    matrix, dense = (y, x) if transposed else (x, y)
    rows, depth = matrix.shape[:: -1 if transposed else 1]
    axis = -1 if transposed or dense.ndim == 1 else -2
    if not dense.ndim or dense.shape[axis] != depth:
        raise ValueError(f"cannot multiply {x.shape} by {y.shape}")
    if isinstance(dense, SparseTensor):
        return _product_of_two(x, y)
    others = (dense := moveaxis(dense, axis, 0) if dense.ndim > -axis else dense).shape[1:]
    columns = dense if dense.ndim <= 2 else dense.reshape(depth, prod(others))
    product = sparse_matmul(
        wrap(matrix._pattern.compact), matrix.values, columns, rows=rows, transposed=transposed
    )
    product = product if dense.ndim <= 2 else product.reshape(rows, *others)
    return moveaxis(product, 0, axis).copy() if dense.ndim > -axis else product


def _dot(operator: Operator, x: Any, y: Any) -> Operand:
    if not {x.ndim, y.ndim} <= {1, 2}:
        raise _refusal(f"dot of {x.shape} and {y.shape}")
    return _matmul(operator, x, y)


def _stored_pair(x: SparseTensor, y: SparseTensor) -> tuple[Pattern, Tensor, Tensor]:
    """The places that both matrices store, and their values there."""
    if x._pattern.same_places(y._pattern):
        return x._pattern, x.values, y.values
    theirs, ours = x._pattern.find(y._pattern.coordinates)
    pattern = Pattern(x._pattern.coordinates[:, ours], x.shape, x.layout)
    return pattern, x.values[ours], y.values[theirs]


def _same_shapes(x: Operand, y: Operand) -> None:
    if x.shape != y.shape:
        raise _refusal(f"broadcasting {x.shape} with {y.shape}")


def _scale(operator: Operator, x: Any, y: Any) -> SparseTensor:
    if isinstance(y, SparseTensor) and operator.name == "elementwise_div":
        raise _refusal("dividing by the zeros")
    x, y = (x, y) if isinstance(x, SparseTensor) else (y, x)
    if isinstance(y, SparseTensor):
        _same_shapes(x, y)
        pattern, *values = _stored_pair(x, y)
        return SparseTensor(pattern, operator(*values))
    if broadcast_shapes(x.shape, y.shape) != x.shape:
        raise _refusal(f"broadcasting {x.shape} with {y.shape}")
    return x.with_values(operator(x.values, sampled(x._pattern, y) if y.ndim else y))


def _add(operator: Operator, x: Any, y: Any) -> Operand:
    if not (isinstance(x, SparseTensor) and isinstance(y, SparseTensor)):
        # The sum is dense. That is no surprise if the other operand is as large already.
        if x.shape[-2:] != y.shape[-2:]:
            raise _refusal(f"broadcasting {x.shape} with {y.shape}")
        return operator(*(z.to_dense() if isinstance(z, SparseTensor) else z for z in (x, y)))
    _same_shapes(x, y)
    if x._pattern.same_places(y._pattern):
        return x.with_values(operator(x.values, y.values))
    both = np.hstack([x._pattern.coordinates, y._pattern.coordinates])
    values = concatenate([operator(x.values, y.dtype.type(0)), operator(x.dtype.type(0), y.values)])
    return assembled(both, values, x.shape, x.layout)


def _sum(
    _: Any, x: SparseTensor, axis: Axes = None, keepdims: bool = False, reduce_all: bool = False
) -> Operand:
    axes = axes_of(None if reduce_all else axis, 2)
    if len(axes) == 1:
        kept, values = 1 - axes[0], x.values[:, None].sum(1)  # in the dtype of a sum
        total = segment_sum(x._pattern.indices[kept], values, length=x.shape[kept])
    elif axes:
        total = x.values.sum()
    else:
        return x.with_values(x.values.copy())
    shape = [1 if n in axes else length for n, length in enumerate(x.shape)]
    return total.reshape(shape) if keepdims else total


def _mean(_: Any, x: SparseTensor, axis: Axes = None, **how: bool) -> Any:
    axes = axes_of(None if how.get("reduce_all") else axis, 2)
    wide: Any = _sum(
        _, x.with_values(x.values.astype(np.promote_types(x.dtype, float))), axis, **how
    )
    mean = wide / float(prod(x.shape[n] for n in axes))
    return mean.astype(x.dtype) if x.dtype.kind in "fc" else mean


def _transpose(_: Operator, x: SparseTensor, axes: Axes) -> SparseTensor:
    order = (1, 0) if axes is None else axes_of(axes, 2)
    if len(order) != 2:
        raise ValueError(f"the axes {axes} are not an order of both axes")
    if order == (0, 1):
        return x.with_values(x.values[:])
    pattern, places = x._pattern.transposed
    return SparseTensor(pattern, x.values[wrap(places)])


def _on_values(operator: Operator, x: SparseTensor, **settings: Any) -> SparseTensor:
    return x.with_values(operator(x.values, **settings))


_KERNELS: dict[str, Callable[..., Any]] = {
    "matmul_v2": _matmul,
    "dot": _dot,
    "reduce_sum": _sum,
    "reduce_mean": _mean,
    "transpose": _transpose,
    **dict.fromkeys(("elementwise_mul", "elementwise_div"), _scale),
    **dict.fromkeys(("elementwise_add", "elementwise_sub"), _add),
    **dict.fromkeys(("negative", "positive", "cast", "copy", "stop_gradient"), _on_values),
}


def _operand(x: Any) -> Operand:
    return as_sparse(x) if hasattr(x, "tocoo") else as_tensor(x)


def on_sparse(operator: Operator, operands: Sequence[Any], settings: dict[str, Any]) -> Any:
    """The operator's result, where one of the operands is a sparse tensor or a SciPy matrix."""
    try:
        if operator.name not in _KERNELS:
            raise _refusal("this operator")
        if settings.get("axis", -1) != -1 and operator.elementwise:
            raise _refusal("Paddle's axis")
        if operator.elementwise:
            settings = {name: value for name, value in settings.items() if name != "axis"}
        return _KERNELS[operator.name](operator, *map(_operand, operands), **settings)
    except (ValueError, TypeError, IndexError) as error:
        raise located(error, operator.name) from None


hooks.on_sparse = on_sparse
