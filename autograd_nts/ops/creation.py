"""Making tensors, and changing their dtype."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..core.spec import supported
from ..core.tensor import FUNCTIONS, Tensor, as_tensor, as_value, wrap
from ..core.value import value_of
from ..names.layouts import Layout
from ..names.opcodes import OpCode
from .declaring import ArrayLike, also, composite, integers, public
from .primitives import broadcast, cast, relabel, stop_gradient

__all__ = [
    "asarray", "astype", "copy", "full", "full_like", "ones", "ones_like", "stop_gradient",
    "tensor", "zeros", "zeros_like",
]  # fmt: skip

Shape = int | Sequence[int]
also(stop_gradient, "stop_gradient")


def _holds_tensor(data: Any) -> bool:
    if isinstance(data, (list, tuple)):
        kinds = set(map(type, data))
        return not kinds <= {float, int, bool} and any(map(_holds_tensor, data))
    return isinstance(data, Tensor)


@public
def asarray(data: ArrayLike, dtype: DTypeLike | None = None) -> Tensor:
    """`data` as a tensor. Tensors in it, nested in lists too, stay differentiable."""
    dtype = None if dtype is None else supported(dtype)
    if isinstance(data, Tensor):
        return (
            data
            if dtype is None or (data.dtype == dtype and not data.spec.weak)
            else astype(data, dtype)
        )
    if _holds_tensor(data):
        return asarray(FUNCTIONS["stack"]([as_tensor(each) for each in data]), dtype)
    return wrap(value_of(np.asarray(data) if type(data) in (float, int, bool) else data, dtype))


@public
def tensor(
    data: ArrayLike,
    dtype: DTypeLike | None = None,
    requires_grad: bool = False,
    device: str = "cpu",
    layout: Layout | str | None = None,
    name: str | None = None,
) -> Tensor:
    """A new tensor with a copy of `data`, and no history. `layout` declares the data's order."""
    if isinstance(data, Tensor) or not hasattr(data, "tocoo"):
        return _dense_tensor(data, dtype, requires_grad, device, layout, name)
    return FUNCTIONS["sparse_tensor"](data, dtype, requires_grad, device, layout, name)


def _dense_tensor(
    data: ArrayLike,
    dtype: DTypeLike | None,
    requires_grad: bool,
    device: str,
    layout: Layout | str | None,
    name: str | None,
) -> Tensor:
    if _holds_tensor(data):
        data = asarray(data)
        if data.requires_grad and not requires_grad:
            as_tensor(data)._detached("nts.tensor()")
        data = stop_gradient(astype(data, dtype or data.dtype))
    result = Tensor(as_value(asarray(data, dtype)))
    if layout is not None and Layout.parse(layout) != result.layout:
        result = relabel(result, layout=Layout.parse(layout))
    if device != result.device:
        result = FUNCTIONS["to_device"](result, device)
    if name is not None:
        result.name = name
    return result.requires_grad_() if requires_grad else result


@public
def astype(x: ArrayLike, dtype: DTypeLike, /, *, copy: bool = True) -> Tensor:
    """`x` in another dtype."""
    return cast(x, dtype=supported(dtype).name)


@composite("copy", OpCode.MOVEMENT_COPYVALUES, linear=True, elementwise=True)
def _copy(x: Tensor) -> Tensor:
    return x


@public
def copy(x: ArrayLike) -> Tensor:
    """The same elements in a tensor of their own. It stays differentiable."""
    return _copy(x)


@composite("fill_constant", OpCode.GETANDSET_FULL, linear=True)
def fill_constant(value: Tensor, shape: tuple[int, ...], dtype: str) -> Tensor:
    if min(shape, default=0) < 0:
        raise ValueError(f"the shape {shape} has a negative length")
    return broadcast(cast(value, dtype=dtype), shape)


@composite("fill_any_like", OpCode.GETANDSET_FULL, linear=True)
def fill_any_like(x: Tensor, value: Tensor, dtype: str | None = None) -> Tensor:
    filled = broadcast(cast(value, dtype=dtype or x.dtype.name), x.shape)
    return relabel(filled, layout=x.layout) if x.layout else filled


@public
def full(shape: Shape, fill_value: ArrayLike, dtype: DTypeLike | None = None) -> Tensor:
    """A tensor filled with `fill_value`, in which it is differentiable."""
    value = as_tensor(fill_value)
    name = supported(value.dtype if dtype is None else dtype).name
    return fill_constant(value, shape=integers(shape), dtype=name)


@public
def zeros(shape: Shape, dtype: DTypeLike | None = float) -> Tensor:
    """A tensor of zeros."""
    return full(shape, 0.0, dtype)


@public
def ones(shape: Shape, dtype: DTypeLike | None = float) -> Tensor:
    """A tensor of ones."""
    return full(shape, 1.0, dtype)


@public
def full_like(
    x: ArrayLike,
    fill_value: ArrayLike,
    dtype: DTypeLike | None = None,
    *,
    shape: Shape | None = None,
) -> Tensor:
    """`full`, with the shape, dtype and layout of `x`."""
    x = as_tensor(x)
    if shape is not None:
        return full(shape, fill_value, x.dtype if dtype is None else dtype)
    settings = {} if dtype is None else {"dtype": supported(dtype).name}
    return fill_any_like(Tensor(as_value(x).without(-1)), fill_value, **settings)


@public
def zeros_like(
    x: ArrayLike, dtype: DTypeLike | None = None, *, shape: Shape | None = None
) -> Tensor:
    """Zeros with the shape, dtype and layout of `x`."""
    return full_like(x, 0, dtype, shape=shape)


@public
def ones_like(
    x: ArrayLike, dtype: DTypeLike | None = None, *, shape: Shape | None = None
) -> Tensor:
    """Ones with the shape, dtype and layout of `x`."""
    return full_like(x, 1, dtype, shape=shape)
