"""NiuTensor's GETANDSET, MOVEMENT, SHAPE and SORT families."""

from __future__ import annotations

from collections.abc import Sequence

from numpy.typing import DTypeLike

from .. import ops
from ..core.errors import located
from ..core.tensor import Tensor
from ..names.opcodes import OpCode as Op
from ..ops.arguments import ArrayLike, axis_of
from ..ops.checks import in_range
from ..ops.declaration import declare
from ..ops.primitives import iota
from .declaration import niutrans_operator
from .shapes import number, require_equal_shapes

__all__ = [
    "concatenate", "convert_data_type", "copy_indexed", "copy_values", "dropout_with_index",
    "gather", "merge", "merge_list", "permute", "reshape", "select", "select_range", "sort",
    "split", "split_list", "squeeze", "stack", "top_k", "transpose", "unsqueeze",
]  # fmt: skip


def convert_data_type(a: ArrayLike, dtype: DTypeLike) -> Tensor:
    """`a` in another dtype."""
    return ops.astype(a, dtype)


def copy_values(a: ArrayLike) -> Tensor:
    """A copy of `a`, which stays differentiable."""
    return ops.copy(a)


def _at(dim: int, x: Tensor, item: Tensor | slice) -> tuple[Tensor | slice, ...]:
    """The key that applies `item` to one axis."""
    return (*[slice(None)] * axis_of(dim, x.ndim), item)


def _integers(index: Tensor) -> Tensor:
    if index.size and index.dtype.kind not in "iu":
        raise IndexError(f"an index must be integer, not {index.dtype}")
    return index if index.size else ops.astype(index, "i8")


@niutrans_operator(Op.GETANDSET_SELECT, linear=True)
def select(a: ArrayLike, index: ArrayLike, dim: int) -> Tensor:
    """The slices of `a` at `index` along `dim`."""
    return a[_at(dim, a, _integers(index))]


@niutrans_operator(Op.GETANDSET_SELECT, linear=True)
def select_range(a: ArrayLike, dim: int, low: int, high: int) -> Tensor:
    """The slices of `a` along `dim`, from `low` up to but without `high`."""
    if not 0 <= low <= high <= a.shape[axis_of(dim, a.ndim)]:
        raise IndexError(f"the range {low} to {high} does not lie along axis {dim} of {a.shape}")
    return a[_at(dim, a, slice(low, high))]


def _runs(starts: Tensor, count: int, length: int, name: str) -> Tensor:
    """The `count` indices from each start on, in one vector."""
    message = f"{count} slices from the {name} index {{}} do not lie in an axis of length {length}"
    starts = in_range(_integers(starts), low=0, high=length - count + 1, message=message)
    return ops.flatten(starts[:, None] + iota(length=count))


@niutrans_operator(Op.MOVEMENT_COPYINDEXED, linear=True)
def copy_indexed(
    s: ArrayLike, dim: int, src_index: ArrayLike, tgt_index: ArrayLike, copy_num: int = 1
) -> Tensor:
    """Copies `copy_num` slices along `dim` from each source index to its target index.

    The result has `len(src_index) * copy_num` slices, and those that no target names are 0.
    """
    dim = axis_of(dim, s.ndim)
    if src_index.ndim != 1 or src_index.shape != tgt_index.shape:
        shapes = f"{src_index.shape} and {tgt_index.shape}"
        raise ValueError(f"the indices must be vectors of one length, not of shapes {shapes}")
    if copy_num < 1:
        raise ValueError(f"copy_num must be at least 1, not {copy_num}")
    taken = s[_at(dim, s, _runs(src_index, copy_num, s.shape[dim], "source"))]
    result = ops.zeros_like(taken)
    result[_at(dim, s, _runs(tgt_index, copy_num, taken.shape[dim], "target"))] = taken
    return result


@niutrans_operator(Op.MOVEMENT_GATHER, linear=True)
def gather(s: ArrayLike, index: ArrayLike) -> Tensor:
    """The rows of the table `s` at `index`, in the shape `index.shape + (columns,)`."""
    if s.ndim != 2:
        raise ValueError(f"the table needs two axes, not the shape {s.shape}: see select")
    return s[_integers(index)]


@niutrans_operator(Op.MOVEMENT_DROPOUTWITHINDEX)
def dropout_with_index(x: ArrayLike, mask_index: ArrayLike, scale: ArrayLike) -> Tensor:
    """0 at the flat positions `mask_index`, and `x * scale` elsewhere."""
    kept = ops.ones(x.size, bool)
    kept[_integers(mask_index)] = False
    return ops.where(ops.reshape(kept, x.shape), x * number(scale, "scale"), 0)


def concatenate(tensors: Sequence[ArrayLike], dim: int) -> Tensor:
    """Tensors joined along an existing axis."""
    return ops.concatenate(tensors, dim)


def stack(tensors: Sequence[ArrayLike], dim: int) -> Tensor:
    """Tensors of one shape joined along a new axis."""
    return ops.stack(tensors, dim)


@declare("niutrans_merge_list", Op.SHAPE_MERGE_LIST, linear=True)
def _merge_list(*tensors: Tensor, where_to_merge: int) -> Tensor:
    for each in tensors:
        require_equal_shapes(tensors[0], each)
    return ops.concatenate(tensors, where_to_merge)


def merge_list(tensors: Sequence[ArrayLike], where_to_merge: int) -> Tensor:
    """Tensors of one shape joined along an existing axis. It undoes `split_list`."""
    if not (parts := list(tensors)):
        raise located(ValueError("there is nothing to merge"), "S_MERGE_LIST")
    return _merge_list(*parts, where_to_merge=where_to_merge)


@niutrans_operator(Op.SHAPE_MERGE, linear=True)
def merge(s: ArrayLike, where_to_merge: int, leading_dim: int = 0) -> Tensor:
    """Joins the slices along `leading_dim` along another axis: (3,M,N) at 2 gives (M,3N)."""
    target, leading = axis_of(where_to_merge, s.ndim), axis_of(leading_dim, s.ndim)
    if target == leading:
        raise ValueError(f"cannot merge axis {leading} into itself")
    place = target - (leading < target)
    return ops.flatten(ops.moveaxis(s, leading, place), place, place + 1)


def _parts(s: Tensor, where_to_split: int, split_num: int) -> Tensor:
    dim = axis_of(where_to_split, s.ndim)
    if split_num < 1 or s.shape[dim] % split_num:
        raise ValueError(f"cannot split axis {dim} of {s.shape} into {split_num} equal parts")
    shape = (*s.shape[:dim], split_num, s.shape[dim] // split_num, *s.shape[dim + 1 :])
    return ops.moveaxis(ops.reshape(s, shape), dim, 0)


@niutrans_operator(Op.SHAPE_SPLIT, linear=True)
def split(s: ArrayLike, where_to_split: int, split_num: int) -> Tensor:
    """Equal parts of an axis, along a new first axis: (M,N) at 1 into 3 gives (3,M,N/3)."""
    return _parts(s, where_to_split, split_num)


@niutrans_operator(Op.SHAPE_SPLIT_LIST, linear=True, results=lambda split_num, **_: split_num)
def _split_list(s: ArrayLike, where_to_split: int, split_num: int) -> list[Tensor]:
    return list(_parts(s, where_to_split, split_num))


def split_list(s: ArrayLike, where_to_split: int, split_num: int) -> list[Tensor]:
    """Equal parts of an axis, as a list."""
    return list(_split_list(s, where_to_split, split_num))


@niutrans_operator(Op.SHAPE_PERMUTE, linear=True)
def permute(a: ArrayLike, order: Sequence[int]) -> Tensor:
    """`a` with its axes in this order."""
    return ops.transpose(a, order)


@niutrans_operator(Op.SHAPE_TRANSPOSE, linear=True)
def transpose(a: ArrayLike, i: int, j: int) -> Tensor:
    """`a` with two axes exchanged."""
    return ops.swapaxes(a, i, j)


# NumPy's give views. NiuTensor's results never share memory with an operand.
@niutrans_operator(Op.SHAPE_RESHAPE, linear=True)
def reshape(a: ArrayLike, shape: int | Sequence[int]) -> Tensor:
    """The same elements in another shape. One length may be −1."""
    return ops.reshape(a, shape)


@niutrans_operator(Op.SHAPE_SQUEEZE, linear=True)
def squeeze(a: ArrayLike, dim: int | None = None) -> Tensor:
    """`a` without the axis `dim` of length 1; by default without all such."""
    return ops.squeeze(a, dim)


@niutrans_operator(Op.SHAPE_UNSQUEEZE, linear=True)
def unsqueeze(a: ArrayLike, dim: int, size: int) -> Tensor:
    """`a`, repeated `size` times along a new axis `dim`."""
    dim = axis_of(dim, a.ndim + 1)
    if size < 0:
        raise ValueError(f"an axis cannot have the length {size}")
    return ops.broadcast_to(ops.expand_dims(a, dim), (*a.shape[:dim], size, *a.shape[dim:]))


def _largest(a: Tensor, dim: int, count: int) -> tuple[Tensor, Tensor]:
    # Negating would misplace NaN and unsigned integers. Reversing twice keeps ties in order.
    backwards = _at(dim, a, slice(None, None, -1))
    ranked = ops.argsort(a[backwards], dim)[backwards][_at(dim, a, slice(count))]
    indices = a.shape[dim] - 1 - ranked
    return ops.take_along_axis(a, indices, dim), indices


@niutrans_operator(Op.SORT_SORT, results=2)
def sort(a: ArrayLike, dim: int) -> tuple[Tensor, Tensor]:
    """The values in descending order along `dim`, and their indices. Ties keep their order."""
    return _largest(a, dim, a.shape[axis_of(dim, a.ndim)])


@niutrans_operator(Op.SORT_TOPK, results=2)
def top_k(a: ArrayLike, dim: int, k: int) -> tuple[Tensor, Tensor]:
    """The first `k` values and indices that `sort` gives."""
    if not 0 <= k <= a.shape[axis_of(dim, a.ndim)]:
        raise ValueError(f"cannot take {k} elements along axis {dim} of {a.shape}")
    return _largest(a, dim, k)
