"""Facts about tensors."""

from __future__ import annotations

from functools import partial
from math import prod
from typing import Any

import numpy as np
from numpy import broadcast_shapes, isdtype
from numpy.typing import DTypeLike

from ...core.hooks import FUNCTIONS
from ...core.tensor import Tensor, as_tensor
from ...core.trees import map_leaves
from ..arguments import ArrayLike, Axes, axes_of
from ..creation import asarray, known
from ..publishing import explained, public

__all__ = [
    "array_equal", "array_equiv", "broadcast_shapes", "can_cast", "finfo", "iinfo", "iscomplexobj",
    "isdtype", "isrealobj", "ndim", "result_type", "shape", "size",
]  # fmt: skip


@public
def shape(x: ArrayLike) -> tuple[int, ...]:
    """The length of each axis."""
    return x.shape if isinstance(x, np.ndarray) else as_tensor(x).shape


@public
def ndim(x: ArrayLike) -> int:
    """The number of axes."""
    return len(shape(x))


@public
def size(x: ArrayLike, axis: Axes = None) -> int:
    """The number of elements along `axis`; by default of all."""
    lengths = shape(x)
    return prod(lengths[n] for n in axes_of(axis, len(lengths)))


def _type_of(x: Any) -> Any:
    return x.dtype if isinstance(x, Tensor) else x


@public
def result_type(*tensors_and_dtypes: Any) -> np.dtype:
    """The dtype that arithmetic on these would give."""
    weak = (isinstance(x, Tensor) and x.spec.weak for x in tensors_and_dtypes)
    pairs = zip(tensors_and_dtypes, weak, strict=True)
    return np.result_type(*(x.dtype.type(0).item() if w else _type_of(x) for x, w in pairs))


@public
def can_cast(source: Any, target: DTypeLike, casting: Any = "safe") -> bool:
    """Whether the rule `casting` lets a tensor or a dtype become `target`."""
    return np.can_cast(_type_of(source), target, casting)


@public
def finfo(dtype: Any) -> np.finfo:
    """The limits of a float dtype, or of a tensor's."""
    return np.finfo(_type_of(dtype))


@public
def iinfo(dtype: Any) -> np.iinfo:
    """The limits of an integer dtype, or of a tensor's."""
    return np.iinfo(_type_of(dtype))


@public
def array_equal(x: ArrayLike, y: ArrayLike, equal_nan: bool = False) -> Tensor:
    """Whether the shapes and all elements are equal, as a bool tensor."""
    x, y = as_tensor(x), as_tensor(y)
    if x.shape != y.shape:
        return asarray(False)
    return ((x == y) | ((x != x) & (y != y)) if equal_nan else x == y).all()


@public
def array_equiv(x: ArrayLike, y: ArrayLike) -> Tensor:
    """Whether the shapes broadcast and all elements are then equal, as a bool tensor."""
    try:
        broadcast_shapes(shape(x), shape(y))
    except ValueError:
        return asarray(False)
    return (as_tensor(x) == y).all()


@public
def isrealobj(x: ArrayLike) -> bool:
    """Whether the dtype is not complex."""
    return not x.spec.complex if isinstance(x, Tensor) else np.isrealobj(x)


@public
def iscomplexobj(x: ArrayLike) -> bool:
    """The opposite of `isrealobj`."""
    return not isrealobj(x)


def _indices_from(name: str, x: Tensor, *args: Any, **options: Any) -> Any:
    return getattr(np, name)(np.broadcast_to(0, x.shape), *args, **options)


def _of_indices(name: str, *args: Any, **options: Any) -> Any:
    def on_host(x: Any) -> Any:
        return known(x, "compute the indices with arithmetic") if isinstance(x, Tensor) else x

    args, options = map_leaves(on_host, (args, options))
    return getattr(np, name)(*args, **options)


# These give indices, which have no gradient to lose. NumPy works them out, as arrays.
for _name in ("diag_indices_from", "tril_indices_from", "triu_indices_from"):
    FUNCTIONS[_name] = explained(partial(_indices_from, _name), _name)
for _name in ("ix_", "unravel_index", "ravel_multi_index"):
    FUNCTIONS[_name] = explained(partial(_of_indices, _name), _name)
