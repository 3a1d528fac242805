"""Elements picked by index, by condition or by their place in a matrix."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

import numpy as np
from numpy.typing import DTypeLike

from ...core.tensor import Tensor, as_tensor
from ...ir.nodes import broadcast_shapes
from ...ir.windows import Window
from ...names.opcodes import OpCode
from ..arguments import ArrayLike, axes_of, axis_of, integers
from ..creation import asarray, astype, beside, known, zeros
from ..declaration import declare
from ..elementwise.arithmetic import maximum, minimum, where
from ..primitives import Shape, gather, update, view
from ..publishing import public
from .bounds import wrapped
from .ranges import offsets
from .reshape import flatten
from .views import positions, viewed

__all__ = [
    "argwhere", "compress", "diag", "diagflat", "diagonal", "fill_diagonal", "flatnonzero",
    "nonzero", "put_along_axis", "select", "take", "take_along_axis", "trace", "tril", "triu",
]  # fmt: skip


@public
def take(
    x: ArrayLike, indices: ArrayLike, axis: int | None = None, *, mode: str = "raise"
) -> Tensor:
    """The slices of `x` at `indices` along `axis`; by default, of all elements in a row."""
    x, index = flatten(x) if axis is None else as_tensor(x), as_tensor(indices)
    axis = axis_of(axis or 0, x.ndim)
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"mode must be 'raise', 'wrap' or 'clip', not {mode!r}")
    if index.dtype == bool or not index.size or (mode != "raise" and not index.spec.floating):
        index = astype(index, np.int64)
    if mode == "wrap":
        index = index % max(x.shape[axis], 1)
    elif mode == "clip":
        index = minimum(maximum(index, 0), x.shape[axis] - 1)
    return x[(slice(None),) * axis + (index,)]


def flat_places(shape: Shape, index: Tensor, axis: int) -> Tensor:
    """Where in all elements, in a row, these checked indices along `axis` point."""
    terms = [
        (index if n == axis else positions(length, len(shape) - n - 1)) * prod(shape[n + 1 :])
        for n, length in enumerate(shape)
    ]
    return sum(terms[1:], terms[0])


def _checked_places(shape: Shape, index: Tensor, axis: int) -> Tensor:
    axis = axis_of(axis, len(shape))
    if index.ndim != len(shape):
        raise ValueError(f"indices of shape {index.shape} need as many axes as {shape}")
    if index.dtype.kind not in "iu":
        raise IndexError(f"the indices must be integers, not {index.dtype}")
    broadcast_shapes((*shape[:axis], 1, *shape[axis + 1 :]), index.shape)
    return flat_places(shape, wrapped(index, shape[axis], axis), axis)


def picked(x: Tensor, index: Tensor, axis: int) -> Tensor:
    """`take_along_axis`, for indices that are known to be in range."""
    return gather(flatten(x), flat_places(x.shape, index, axis_of(axis, x.ndim)))


@declare("take_along_axis", OpCode.MOVEMENT_TAKEALONG, linear=True)
def _take_along_axis(x: Tensor, index: Tensor, axis: int) -> Tensor:
    return gather(flatten(x), _checked_places(x.shape, index, axis))


@public
def take_along_axis(x: ArrayLike, indices: ArrayLike, axis: int | None = -1) -> Tensor:
    """From each line of `x` along `axis`, the elements that the same line of `indices` names."""
    return _take_along_axis(flatten(x) if axis is None else x, indices, axis=axis or 0)


def writable(x: ArrayLike) -> Tensor:
    if not isinstance(x, Tensor):
        raise TypeError("cannot write tensors into an array: make it a tensor, with nts.asarray")
    return x


@public
def put_along_axis(x: Tensor, indices: ArrayLike, values: ArrayLike, axis: int | None) -> None:
    """Write `values` where `take_along_axis` would read."""
    shape, flat = (x.size,) if axis is None else x.shape, flatten(writable(x))
    flat[_checked_places(shape, as_tensor(indices), axis or 0)] = values
    x[...] = flat.reshape(x.shape)


@public
def nonzero(x: ArrayLike) -> tuple[Tensor, ...]:
    """The indices of the elements that are not 0, one tensor per axis."""
    found = known(x, "keep the shape, with nts.where(x, a, b)").nonzero()
    return tuple(beside(x, each) for each in found)


@public
def flatnonzero(x: ArrayLike) -> Tensor:
    """`nonzero` of all elements in a row."""
    return nonzero(flatten(x))[0]


@public
def argwhere(x: ArrayLike) -> Tensor:
    """The indices of the elements that are not 0, one row per element."""
    return beside(x, np.argwhere(known(x, "keep the shape, with nts.where(x, a, b)")))


@public
def compress(condition: ArrayLike, x: ArrayLike, axis: int | None = None) -> Tensor:
    """The slices of `x` along `axis` for which `condition` holds."""
    if as_tensor(condition).ndim != 1:
        raise ValueError("the condition must have one axis")
    return take(x, nonzero(condition)[0], axis)


@public
def select(
    condlist: Sequence[ArrayLike], choicelist: Sequence[ArrayLike], default: ArrayLike = 0
) -> Tensor:
    """In each place, the choice of the first condition that holds there, or else `default`."""
    if len(condlist) != len(choicelist) or not len(condlist):
        raise ValueError(f"cannot pair {len(condlist)} conditions with {len(choicelist)} choices")
    for condition, choice in reversed([*zip(condlist, choicelist, strict=True)]):
        default = where(condition, choice, default)
    return default


def _diagonal_window(shape: Shape, offset: int, axes: Shape) -> Window:
    first, second = axes_of(axes, len(shape))
    corner = {first: max(-offset, 0), second: max(offset, 0)}
    length = max(0, min(shape[axis] - start for axis, start in corner.items()))
    rest = [axis for axis in range(len(shape)) if axis not in corner]
    return Window.of(
        (*(shape[axis] for axis in rest), length),
        [corner.get(axis, 0) for axis in range(len(shape))],
        [*(((axis, 1),) for axis in rest), tuple((axis, 1) for axis in sorted(corner))],
    )


@declare("diagonal", OpCode.MOVEMENT_DIAGONAL, linear=True)
def _diagonal(x: Tensor, offset: int, axes: Shape) -> Tensor:
    return view(x, **_diagonal_window(x.shape, offset, axes)._asdict())


@public
def diagonal(x: ArrayLike, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """A diagonal of the matrices that two axes span, as the last axis of the result."""
    offset, axis1, axis2 = integers((offset, axis1, axis2))
    result = _diagonal(x, offset=offset, axes=(axis1, axis2))
    return viewed(result, x, np.diagonal, offset, axis1, axis2)


@declare("diag_embed", OpCode.MOVEMENT_DIAGONAL, linear=True)
def diag_embed(x: Tensor, offset: int = 0) -> Tensor:
    """Matrices of zeros, each with a row of `x` on a diagonal."""
    shape = (*x.shape[:-1], *[x.shape[-1] + abs(offset)] * 2)
    window = _diagonal_window(shape, offset, (-2, -1))
    return update(zeros(shape, x.dtype), x, add=False, **window._asdict())


@public
def diag(x: ArrayLike, k: int = 0) -> Tensor:
    """Diagonal `k` of a matrix; or the matrix that has a vector as that diagonal."""
    x = as_tensor(x)
    if x.ndim not in (1, 2):
        raise ValueError(f"needs a vector or a matrix, not shape {x.shape}")
    return diagflat(x, k) if x.ndim == 1 else diagonal(x, k)


@public
def diagflat(x: ArrayLike, k: int = 0) -> Tensor:
    """The matrix that has all elements of `x` as diagonal `k`."""
    return diag_embed(flatten(x), offset=integers(k)[0])


@public
def fill_diagonal(x: Tensor, values: ArrayLike) -> None:
    """Write `values`, repeated as needed, at `x[i, i, ...]`."""
    if writable(x).ndim < 2 or (x.ndim > 2 and len(set(x.shape)) > 1):
        raise ValueError(f"needs a matrix, or axes of one length, not shape {x.shape}")
    line, values = np.arange(min(x.shape)), flatten(values)
    x[(line,) * x.ndim] = values[line % max(values.size, 1)]


@declare("trace", OpCode.REDUCE_TRACE, linear=True)
def _trace(x: Tensor, offset: int, axes: Shape) -> Tensor:
    return _diagonal(x, offset=offset, axes=axes).sum(-1)


@public
def trace(
    x: ArrayLike, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: DTypeLike | None = None
) -> Tensor:
    """The sum along a diagonal."""
    sums = _trace(asarray(x, dtype), offset=integers(offset)[0], axes=integers((axis1, axis2)))
    return asarray(sums, dtype)


@declare("tril_triu", OpCode.MOVEMENT_TRIANGLE, linear=True)
def _triangle(x: Tensor, k: int, lower: bool) -> Tensor:
    if not x.ndim:
        raise ValueError("needs at least one axis")
    numbers = offsets(x.shape[-2:][0], x.shape[-1])
    return where(numbers <= k if lower else numbers >= k, x, False)


@public
def tril(x: ArrayLike, k: int = 0) -> Tensor:
    """`x` with zeros above diagonal `k` of its last two axes."""
    return _triangle(x, k=integers(k)[0], lower=True)


@public
def triu(x: ArrayLike, k: int = 0) -> Tensor:
    """`x` with zeros below diagonal `k` of its last two axes."""
    return _triangle(x, k=integers(k)[0], lower=False)
