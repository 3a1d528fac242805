"""Tensors from data of any kind, in any layout."""

from __future__ import annotations

from typing import Any

from numpy.typing import DTypeLike

from ..core.hooks import hooks
from ..core.tensor import Tensor, as_tensor, as_value
from ..names.layouts import Layout
from .arguments import ArrayLike
from .creation import asarray, astype, holds_tensor, placed
from .network.images import transfer_layout
from .primitives import relabel, stop_gradient
from .publishing import public
from .sparse.matrix import SparseTensor, as_sparse, to_sparse

__all__ = ["tensor", "to_layout"]


@public
def tensor(
    data: ArrayLike,
    dtype: DTypeLike | None = None,
    requires_grad: bool = False,
    device: str = "cpu",
    layout: Layout | str | None = None,
    name: str | None = None,
) -> Any:
    """A new tensor with a copy of `data`, and no history. `layout` declares the data's order."""
    layout = None if layout is None else Layout.parse(layout)
    if hasattr(data, "tocoo") or layout in (Layout.SPARSE_COO, Layout.SPARSE_CSR):
        matrix = as_sparse(data) if hasattr(data, "tocoo") else to_sparse(data, Layout.SPARSE_COO)
        matrix = matrix if layout is None else matrix.to_layout(layout)
        dense = matrix.values if isinstance(matrix, SparseTensor) else matrix
        result = tensor(dense, dtype, requires_grad, device, None, name)
        return result if dense is matrix else matrix.with_values(result)
    if holds_tensor(data):
        data = asarray(data)
        if data.requires_grad and not requires_grad:
            as_tensor(data)._detached("nts.tensor()")
        data = stop_gradient(astype(data, dtype or data.dtype))
    result = Tensor(as_value(asarray(data, dtype)))
    if layout is not None and layout != result.layout:
        result = relabel(result, layout=layout)
    result = placed(result, device)
    if name is not None:
        result.name = name
    return result.requires_grad_() if requires_grad else result


@public
def to_layout(x: ArrayLike, layout: Layout | str) -> Any:
    """`x`, rearranged into another layout. A plain tensor with 4 axes counts as NCHW."""
    layout = Layout.parse(layout)
    if hasattr(x, "tocoo"):
        return as_sparse(x).to_layout(layout)
    if layout in (Layout.SPARSE_COO, Layout.SPARSE_CSR):
        return to_sparse(x, layout)
    return transfer_layout(x, layout=layout)


hooks.to_layout = to_layout
