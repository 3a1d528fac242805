"""Matrix products."""

from __future__ import annotations

from typing import Any

from ...core.tensor import Tensor
from ...ir.nodes import broadcast_shapes
from ...ir.spec import Spec
from ...names.opcodes import OpCode
from ..arguments import ArrayLike
from ..declaration import declare
from ..primitives import contract, regroup
from ..publishing import public

__all__ = ["matmul"]

ROWS, DEPTH, COLUMNS = -3, -2, -1  # labels; the batch's axes count up from 0


def _code(x: Spec, y: Spec, **_: Any) -> OpCode:
    batched = len(x.shape) > 2 and len(y.shape) > 2
    return OpCode.MATH_MATRIXMULBATCHED if batched else OpCode.MATH_MATRIXMUL


@declare("matmul_v2", _code)
def matmul_v2(x: Tensor, y: Tensor, trans_x: bool = False, trans_y: bool = False) -> Tensor:
    """NumPy's `matmul`, of operands whose last two axes may be transposed first."""
    if not x.ndim or not y.ndim:
        raise ValueError(f"cannot multiply {x.shape} by {y.shape}: scale by a number with *")
    ends = [
        (DEPTH,) if z.ndim == 1 else labels[:: -1 if transposed else 1]
        for z, labels, transposed in ((x, (ROWS, DEPTH), trans_x), (y, (DEPTH, COLUMNS), trans_y))
    ]
    depths = [z.shape[own.index(DEPTH) - len(own)] for z, own in zip((x, y), ends, strict=True)]
    if depths[0] != depths[1]:
        raise ValueError(f"cannot multiply {x.shape} by {y.shape}: {depths[0]} != {depths[1]}")
    batch = broadcast_shapes(x.shape[:-2], y.shape[:-2])
    operands, labels = [], []
    for z, own in zip((x, y), ends, strict=True):
        # An operand simply lacks the label of an axis along which it is broadcast.
        places = enumerate(z.shape[:-2], len(batch) - len(z.shape[:-2]))
        kept = [axis for axis, length in places if length == batch[axis]]
        shape = (*(batch[axis] for axis in kept), *z.shape[-2:])
        operands.append(z if shape == z.shape else regroup(z, shape=shape))
        labels.append((*kept, *own))
    out = (*range(len(batch)), *[ROWS] * (x.ndim > 1), *[COLUMNS] * (y.ndim > 1))
    return contract(*operands, labels=(*labels, out))


@public
def matmul(x: ArrayLike, y: ArrayLike, /) -> Tensor:
    """`x @ y`, with NumPy's rules for vectors and batches."""
    return matmul_v2(x, y)
