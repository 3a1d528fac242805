"""The tensor that stands for a number, an array or a table, and behaves as that does."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .errors import located
from .labels import Labelled, labels_of
from .tensor import Number, Tensor, wrap
from .value import Value

__all__ = ["NUMBERS", "Number", "as_result", "maker_like", "refuse_matrix", "standing_for"]

NUMBERS = (float, int, complex, np.number, np.bool_, Number)


def refuse_matrix(x: Any) -> None:
    if isinstance(x, np.matrix):
        message = "for np.matrix, * is a product and all has two axes: use np.asarray(m), and @"
        raise located(TypeError(message))


def maker_like(model: Any) -> Callable[[Value], Tensor]:
    """What makes a tensor that stands for `model`."""
    if type(model) is Tensor or type(model) is np.ndarray:
        return Tensor
    if isinstance(model, NUMBERS):
        return Number
    refuse_matrix(model)
    return partial(Labelled, labels) if (labels := labels_of(model)) else Tensor


def as_result(value: Any) -> Tensor:
    """A new tensor for a value that was computed: with no axes it is a scalar, as in NumPy."""
    tensor = wrap(value)
    return tensor if value.spec.shape else Number(tensor._value)


def standing_for(argument: Any, value: Value) -> Tensor:
    """A new tensor that holds `value`, for a function that was given `argument`."""
    return maker_like(argument)(value)
