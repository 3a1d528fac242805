"""Tensors cut into parts, and parts joined."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ...core.tensor import Tensor, as_tensor
from ...ir.nodes import broadcast_shapes
from ..arguments import ArrayLike, axis_of
from ..creation import array, astype, known
from ..primitives import Shape
from ..publishing import public
from .reshape import broadcast_to, concatenate, flatten, moveaxis, reshape, stack
from .select import take

__all__ = [
    "append", "apply_along_axis", "array_split", "atleast_1d", "atleast_2d", "atleast_3d", "block",
    "broadcast_arrays", "column_stack", "concat", "delete", "dsplit", "dstack", "hsplit", "hstack",
    "insert", "split", "unstack", "vsplit", "vstack",
]  # fmt: skip

Cuts = int | Sequence[int]
concat = public(concatenate, "concat")


@public
def array_split(x: ArrayLike, indices_or_sections: Cuts, axis: int = 0) -> list[Tensor]:
    """`x` cut along `axis`: at some indices, or into a number of nearly equal parts."""
    x, cuts = as_tensor(x), known(indices_or_sections, "give the cuts as ints").tolist()
    axis = axis_of(axis, x.ndim)
    if not isinstance(cuts, list):
        if cuts < 1 or cuts % 1:
            raise ValueError(f"cannot cut into {cuts} parts")
        length, longer = divmod(x.shape[axis], int(cuts))
        cuts = accumulate(length + (n < longer) for n in range(int(cuts) - 1))
    return [x[(slice(None),) * axis + (slice(*ends),)] for ends in pairwise([0, *cuts, None])]


@public
def split(x: ArrayLike, indices_or_sections: Cuts, axis: int = 0) -> list[Tensor]:
    """`x` cut along `axis`: at some indices, or into a number of equal parts."""
    parts = array_split(x, indices_or_sections, axis)
    if not np.ndim(indices_or_sections) and parts[0].shape != parts[-1].shape:
        length = sum(part.shape[axis] for part in parts)
        raise ValueError(f"cannot cut {length} into {len(parts)} equal parts: use array_split")
    return parts


@public
def hsplit(x: ArrayLike, indices_or_sections: Cuts) -> list[Tensor]:
    """`split` along the second axis, or a vector's only one."""
    return split(x, indices_or_sections, int(np.ndim(x) > 1))


@public
def vsplit(x: ArrayLike, indices_or_sections: Cuts) -> list[Tensor]:
    """`split` along the first of two or more axes."""
    if as_tensor(x).ndim < 2:
        raise ValueError("needs at least two axes")
    return split(x, indices_or_sections)


@public
def dsplit(x: ArrayLike, indices_or_sections: Cuts) -> list[Tensor]:
    """`split` along the third axis."""
    return split(x, indices_or_sections, 2)


@public
def unstack(x: ArrayLike, /, *, axis: int = 0) -> tuple[Tensor, ...]:
    """The slices of `x` along `axis`, which `stack` would join."""
    return tuple(moveaxis(x, axis, 0) if axis else as_tensor(x))


@public
def apply_along_axis(
    func1d: Callable[..., Any], axis: int, x: ArrayLike, *args: Any, **kwargs: Any
) -> Tensor:
    """`func1d` of each line along `axis`, in a Python loop. `vmap` needs none."""
    x = as_tensor(x)
    axis = axis_of(axis, x.ndim)
    lines = moveaxis(x, axis, -1)
    others = lines.shape[:-1]
    results = stack([func1d(lines[index], *args, **kwargs) for index in np.ndindex(others)])
    results = reshape(results, others + results.shape[1:])
    new = results.ndim - len(others)
    return moveaxis(results, range(len(others), results.ndim), range(axis, axis + new))


def _at_least(arrays: Iterable[ArrayLike], ndim: int, pad: Callable[[Shape], Shape]) -> Any:
    return [x if x.ndim >= ndim else reshape(x, pad(x.shape)) for x in map(as_tensor, arrays)]


def _one_or_all(tensors: Sequence[Tensor]) -> Any:
    return tensors[0] if len(tensors) == 1 else tuple(tensors)


@public
def atleast_1d(*arrays: ArrayLike) -> Any:
    """Each argument with at least one axis."""
    return _one_or_all(_at_least(arrays, 1, lambda _: (1,)))


@public
def atleast_2d(*arrays: ArrayLike) -> Any:
    """Each argument with at least two axes. A vector becomes a row."""
    return _one_or_all(_at_least(arrays, 2, lambda shape: (1, 1, *shape)[-2:]))


@public
def atleast_3d(*arrays: ArrayLike) -> Any:
    """Each argument with at least three axes: those of `atleast_2d`, and one after them."""
    return _one_or_all(_at_least(arrays, 3, lambda shape: (1, 1, *shape, 1)[-3:]))


@public
def hstack(arrays: Sequence[ArrayLike], *, dtype: DTypeLike | None = None) -> Tensor:
    """Tensors joined along their second axis; vectors, end to end."""
    parts = [atleast_1d(x) for x in arrays]
    return concatenate(parts, int(any(x.ndim > 1 for x in parts)), dtype=dtype)


@public
def vstack(arrays: Sequence[ArrayLike], *, dtype: DTypeLike | None = None) -> Tensor:
    """Tensors joined along their first axis; vectors, as rows."""
    return concatenate([atleast_2d(x) for x in arrays], dtype=dtype)


@public
def dstack(arrays: Sequence[ArrayLike]) -> Tensor:
    """Tensors joined along their third axis."""
    return concatenate([atleast_3d(x) for x in arrays], 2)


@public
def column_stack(arrays: Sequence[ArrayLike]) -> Tensor:
    """Tensors joined along their second axis; vectors, as columns."""
    return concatenate(_at_least(arrays, 2, lambda shape: (*shape, 1, 1)[:2]), 1)


def _nesting(blocks: Any) -> tuple[int, int]:
    """How deep the lists are, and the most axes that a tensor in them has."""
    if not isinstance(blocks, list):
        return 0, np.ndim(blocks)
    if not blocks:
        raise ValueError("a list of blocks is empty")
    depths, ranks = zip(*map(_nesting, blocks), strict=True)
    if len(set(depths)) > 1:
        raise ValueError("the lists of blocks are not all nested equally deep")
    return depths[0] + 1, max(ranks)


@public
def block(arrays: Any) -> Tensor:
    """Nested lists of tensors, joined: the innermost along the last axis, and so on outwards."""
    depth, rank = _nesting(arrays)

    def joined(blocks: Any, depth: int, ndim: int = max(depth, rank)) -> Tensor:
        if depth:
            return concatenate([joined(each, depth - 1) for each in blocks], -depth)
        return array(blocks, ndmin=ndim)

    return joined(arrays, depth)


@public
def insert(x: ArrayLike, obj: Any, values: ArrayLike, axis: int | None = None) -> Tensor:
    """`x` with `values` before the slices along `axis` that the index `obj` names."""
    x, values = flatten(x) if axis is None else as_tensor(x), as_tensor(values)
    obj = known(obj, "give the indices as ints") if isinstance(obj, Tensor) else obj
    numbers = np.arange(x.size + values.size)  # NumPy inserts these, and they pick the elements
    own, new = numbers[: x.size].reshape(x.shape), numbers[x.size :].reshape(values.shape)
    both = concatenate([x, astype(values, x.dtype)], None)
    return take(both, np.insert(own, obj, new, axis))


@public
def append(x: ArrayLike, values: ArrayLike, axis: int | None = None) -> Tensor:
    """`x` followed by `values`; by default, all their elements in a row."""
    return concatenate([x, values], axis)


@public
def delete(x: ArrayLike, obj: Any, axis: int | None = None) -> Tensor:
    """`x` without the slices along `axis` that the index `obj` names."""
    x = flatten(x) if axis is None else as_tensor(x)
    obj = known(obj, "give the indices as ints") if isinstance(obj, Tensor) else obj
    return take(x, np.delete(np.arange(x.shape[axis_of(axis or 0, x.ndim)]), obj), axis or 0)


@public
def broadcast_arrays(*arrays: ArrayLike) -> tuple[Tensor, ...]:
    """The arguments, each repeated to the shape that they have together."""
    tensors = [as_tensor(x) for x in arrays]
    shape = broadcast_shapes(*(x.shape for x in tensors))
    return tuple(broadcast_to(x, shape) for x in tensors)
