"""What the built-in layers share: settings that print themselves, and new parameters."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..core.errors import located
from ..core.tensor import Tensor
from ..names.layouts import Layout
from ..ops import asarray
from ..ops.arguments import integers
from ..ops.primitives import regroup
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
                if plain and value != argument.default:
                    shown.append(f"{name}={value!r}")
        return ", ".join(shown)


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
    return asarray(x, None if weight is None else weight.dtype)
