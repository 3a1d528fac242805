"""What the built-in layers and functions share."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from functools import partial, wraps
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..core.errors import located
from ..core.opdef import NOT_COMPLEX
from ..core.tensor import Tensor, as_tensor
from ..core.trees import map_leaves
from ..names.layouts import Layout
from ..ops import asarray
from ..ops.arguments import ArrayLike, integers
from ..ops.creation import holds_complex
from ..ops.primitives import regroup
from ..ops.publishing import F
from ..ops.wrapping import renamed
from .module import Module, Parameter
from .state import new_state


class Layer(Module):
    """A module that keeps its constructor's arguments as attributes of the same names."""

    def extra_repr(self) -> str:
        built_in = next(x for x in type(self).__mro__ if x.__module__.startswith(__package__))
        shown = []
        for name, argument in inspect.signature(built_in.__init__).parameters.items():  # type: ignore[misc]
            value = vars(self).get(name, argument.default)
            if self._kinds.get(name) == "parameter":
                value = value is not None
            if name not in self._kinds or isinstance(value, bool):
                plain = not callable(value) or isinstance(value, np.dtype)
                each = value if isinstance(value, tuple) else [value]  # one for each axis
                if plain and any(x != argument.default for x in each):
                    shown.append(f"{name}={value!r}")
        return ", ".join(shown)


def locating(function: F, name: str = "") -> F:
    """`function`, with its name and the user's line in its errors."""

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except (ValueError, TypeError, IndexError) as error:
            raise located(error, name or function.__name__) from None

    return call  # type: ignore[return-value]


def real_only(function: F) -> F:
    """`locating`, for a function whose operators would take complex numbers and mean nothing."""

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if holds_complex([*args, *kwargs.values()]):
            raise TypeError(f"{function.__name__} {NOT_COMPLEX}")
        return function(*args, **kwargs)

    return locating(call)  # type: ignore[return-value]


def by_rank(function: Callable[..., Any], name: str, ranks: Sequence[int] = (1, 2, 3)) -> Any:
    """`function(rank, ...)` for sequences, images and volumes. `name` has `{}` for the rank."""

    def of(rank: int) -> Callable[..., Any]:
        own = locating(partial(function, rank), name.format(rank))
        own.__module__ = function.__module__
        return renamed(own, name.format(rank), function.__doc__)

    return [*map(of, ranks)]


def batched(
    function: Callable[..., Any], rank: int, input: ArrayLike, /, *args: Any, **kwargs: Any
) -> Any:
    """Apply a function of (N, C, ...) with `rank` axes of pixels to an input that may lack N."""
    x = as_tensor(input)
    if x.ndim == rank + 2:
        return function(x, *args, **kwargs)
    if x.ndim != rank + 1:
        axes = ("L", "H, W", "D, H, W")[rank - 1]
        raise located(ValueError(f"the input must be (N, C, {axes}) or (C, {axes}), not {x.shape}"))
    return map_leaves(lambda y: y[0], function(x[None], *args, **kwargs))


def pixels_of(x: Tensor) -> tuple[int, ...]:
    return x.shape[1:3] if x.layout is Layout.NHWC else x.shape[2:]


def planar(function: Callable[..., Any], x: Tensor, *args: Any, **kwargs: Any) -> Any:
    """Apply a function of (N, C, H, W) to images in any layout."""
    if not x.layout:
        return function(x, *args, **kwargs)
    results = function(x.to_layout(Layout.ANY), *args, **kwargs)
    return map_leaves(lambda y: y.to_layout(x.layout), results)


def one_of(value: str, choices: Any, what: str) -> str:
    if (word := str(value).lower()) not in choices:
        raise located(ValueError(f"{what} must be one of {', '.join(choices)}, not {value!r}"))
    return word


def parameter(
    shape: int | Sequence[int], device: str | None, dtype: DTypeLike | None, fill: float = 0.0
) -> Parameter:
    """A new parameter, in float32 unless `dtype` says otherwise."""
    try:
        values = np.full(integers(shape), fill, np.float32 if dtype is None else dtype)
    except (TypeError, ValueError) as error:
        raise located(error, f"a parameter of shape {shape}") from None
    return Parameter(new_state(values, device=device))


def channel_axis(x: Tensor) -> int:
    if x.ndim < 2:
        raise ValueError(f"the input needs axes for the batch and the channels, not {x.shape}")
    return 3 if x.layout is Layout.NHWC else 1


def per_channel(x: Tensor, *vectors: Tensor | None) -> list[Any]:
    """Vectors with one element for each channel, shaped to broadcast against `x`."""
    axis = channel_axis(x)
    for each in vectors:
        if each is not None and each.shape != (x.shape[axis],):
            raise ValueError(f"the input has {x.shape[axis]} channels, not {each.size}")
    shape = (x.shape[axis], *[1] * (x.ndim - axis - 1))
    return [None if each is None else regroup(each, shape=shape) for each in vectors]


def cast_input(x: Any, weight: Tensor | None) -> Tensor:
    """A layer's input, in the dtype of its weights."""
    if isinstance(x, Tensor) and (weight is None or x.dtype == weight.dtype):
        return x
    if type(x) is tuple and x and isinstance(x[0], Tensor):
        message = "the input is a tuple, such as (output, state) from a recurrent layer: pick one"
        raise located(TypeError(message))
    if weight is not None and not weight.spec.complex and holds_complex(x):
        raise located(TypeError(f"a layer of {weight.dtype} {NOT_COMPLEX}"))
    return asarray(x, None if weight is None else weight.dtype)
