"""Making tensors, and changing their dtype."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..core.errors import user_line
from ..core.hooks import FUNCTIONS
from ..core.tensor import Number, Tensor, as_tensor, as_value, wrap
from ..core.trace import TracingError, is_leaf
from ..core.value import value_of
from ..ir.spec import supported
from ..names.opcodes import OpCode
from .arguments import ArrayLike, integers
from .declaration import declare
from .devices import to_device
from .primitives import broadcast, cast, regroup, relabel, stop_gradient
from .publishing import public

__all__ = [
    "array", "asarray", "astype", "copy", "empty", "empty_like", "full", "full_like", "ones",
    "ones_like", "stop_gradient", "zeros", "zeros_like",
]  # fmt: skip

Shape = int | Sequence[int]


def holds_tensor(data: Any) -> bool:
    if isinstance(data, (list, tuple)):
        kinds = set(map(type, data))
        return not kinds <= {float, int, bool, complex} and any(map(holds_tensor, data))
    return isinstance(data, Tensor)


def holds_complex(data: Any) -> bool:
    if isinstance(data, (list, tuple)):
        return not set(map(type, data)) <= {float, int, bool} and any(map(holds_complex, data))
    return isinstance(data, complex) or getattr(getattr(data, "dtype", None), "kind", "") == "c"


def placed(x: Tensor, device: str | None) -> Tensor:
    """`x` on `device`; with `None`, where it is."""
    return x if device is None else to_device(x, device)


def beside(x: ArrayLike, array: np.ndarray) -> Tensor:
    """`array`, which the host has worked out from `x`, on the device of `x`."""
    return asarray(array, device=x.device if isinstance(x, Tensor) and x.device != "cpu" else None)


def common_dtype(tensors: Iterable[Tensor]) -> np.dtype:
    """NumPy's promotion, in which a Python scalar counts only by its kind."""
    kinds = {(x.dtype, x.spec.weak) for x in tensors}
    return np.result_type(*(dtype.type(0).item() if weak else dtype for dtype, weak in kinds))


def inexact(x: Tensor) -> Tensor:
    """Integers and bools as float64."""
    return x if x.spec.floating else astype(x, float)


def precise(x: Tensor) -> Tensor:
    """`x` as floats of at least 32 bits, for the steps between a float16 operand and result."""
    return astype(x, np.promote_types(inexact(x).dtype, "f4"))


def known(x: ArrayLike, instead: str) -> np.ndarray:
    """The elements of an argument that decides a result's shape. `instead` is the way out."""
    try:
        return as_tensor(x).numpy()
    except TracingError:
        raise TracingError(
            f"the result's shape depends on the data, which is not known while tracing: {instead}"
        ) from None


def _converted(data: ArrayLike, dtype: np.dtype | None) -> Tensor:
    if isinstance(data, Tensor):
        if dtype is None or (data.dtype == dtype and not data.spec.weak):
            return data
        return astype(data, dtype)
    if holds_tensor(data):
        return _converted(FUNCTIONS["stack"]([as_tensor(each) for each in data]), dtype)
    if type(data) in (float, int, bool, complex):
        data = np.asarray(data, dtype)
    return wrap(value_of(data, dtype))


@public
def asarray(
    data: ArrayLike,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
    copy: bool | None = None,
) -> Tensor:
    """`data` as a tensor. Tensors in it, nested in lists too, stay differentiable."""
    result = placed(_converted(data, None if dtype is None else supported(dtype)), device)
    if copy is False and result is not data:
        raise ValueError("this needs a copy, since a tensor's memory is never shared")
    result = _copy(result) if copy and result is data else result
    is_scalar = type(result) is Number and not is_leaf(as_value(result))
    return Tensor(as_value(result)) if is_scalar else result


@public
def array(
    data: ArrayLike,
    dtype: DTypeLike | None = None,
    *,
    copy: bool | None = True,
    ndmin: int = 0,
    device: str | None = None,
) -> Tensor:
    """`asarray`, into a tensor of its own with at least `ndmin` axes."""
    x = asarray(data, dtype, device=device, copy=copy)
    return regroup(x, shape=(1,) * (ndmin - x.ndim) + x.shape) if x.ndim < ndmin else x


@public
def astype(x: ArrayLike, dtype: DTypeLike, /, *, copy: bool = True) -> Tensor:
    """`x` in another dtype. From complex to real it warns, and keeps the real parts."""
    return cast(x, dtype=narrowing(x, supported(dtype)).name)


def narrowing(x: ArrayLike, dtype: np.dtype) -> np.dtype:
    """`dtype`, after NumPy's warning if `x` would lose its imaginary parts to it."""
    if dtype.kind not in "cb" and holds_complex(x):
        message = f"converting to {dtype} drops the imaginary parts: if that is meant, take .real"
        warnings.warn_explicit(message, np.exceptions.ComplexWarning, *user_line()[:2])
    return dtype


@declare("copy", OpCode.MOVEMENT_COPYVALUES, linear=True, elementwise=True)
def _copy(x: Tensor) -> Tensor:
    return x


@public
def copy(x: ArrayLike, order: str = "C") -> Tensor:
    """The same elements in a tensor of their own, in C order. It stays differentiable."""
    return _copy(x)


@declare("fill_constant", OpCode.GETANDSET_FULL, linear=True)
def fill_constant(value: Tensor, shape: tuple[int, ...], dtype: str) -> Tensor:
    if min(shape, default=0) < 0:
        raise ValueError(f"the shape {shape} has a negative length")
    return broadcast(cast(value, dtype=dtype), shape)


@declare("fill_any_like", OpCode.GETANDSET_FULL, linear=True)
def fill_any_like(x: Tensor, value: Tensor, dtype: str | None = None) -> Tensor:
    filled = broadcast(cast(value, dtype=dtype or x.dtype.name), x.shape)
    return relabel(filled, layout=x.layout) if x.layout else filled


@public
def full(
    shape: Shape,
    fill_value: ArrayLike,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
) -> Tensor:
    """A tensor filled with `fill_value`, in which it is differentiable."""
    value = placed(as_tensor(fill_value), device)
    name = narrowing(value, supported(value.dtype if dtype is None else dtype)).name
    return fill_constant(value, shape=integers(shape), dtype=name)


@public
def zeros(shape: Shape, dtype: DTypeLike | None = float, *, device: str | None = None) -> Tensor:
    """A tensor of zeros."""
    return full(shape, 0.0, dtype, device=device)


@public
def ones(shape: Shape, dtype: DTypeLike | None = float, *, device: str | None = None) -> Tensor:
    """A tensor of ones."""
    return full(shape, 1.0, dtype, device=device)


@public
def empty(shape: Shape, dtype: DTypeLike | None = float, *, device: str | None = None) -> Tensor:
    """A tensor to be filled. It starts as zeros, so that every run gives the same."""
    return zeros(shape, dtype, device=device)


@public
def full_like(
    x: ArrayLike,
    fill_value: ArrayLike,
    dtype: DTypeLike | None = None,
    *,
    shape: Shape | None = None,
    device: str | None = None,
) -> Tensor:
    """`full`, with the shape, dtype, layout and device of `x`."""
    x = as_tensor(x)
    if shape is not None:
        dtype = x.dtype if dtype is None else dtype
        device = device or (None if x.device == "cpu" else x.device)
        return full(shape, fill_value, dtype, device=device)
    narrowing(fill_value, x.dtype if dtype is None else supported(dtype))
    settings = {} if dtype is None else {"dtype": supported(dtype).name}
    return placed(fill_any_like(Tensor(as_value(x).without(-1)), fill_value, **settings), device)


@public
def zeros_like(
    x: ArrayLike,
    dtype: DTypeLike | None = None,
    *,
    shape: Shape | None = None,
    device: str | None = None,
) -> Tensor:
    """Zeros with the shape, dtype, layout and device of `x`."""
    return full_like(x, 0, dtype, shape=shape, device=device)


@public
def ones_like(
    x: ArrayLike,
    dtype: DTypeLike | None = None,
    *,
    shape: Shape | None = None,
    device: str | None = None,
) -> Tensor:
    """Ones with the shape, dtype, layout and device of `x`."""
    return full_like(x, 1, dtype, shape=shape, device=device)


empty_like = public(zeros_like, "empty_like")
