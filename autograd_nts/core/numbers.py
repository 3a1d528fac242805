"""The tensor that a transformed function gets in place of a number."""

from __future__ import annotations

from typing import Any

import numpy as np

from .tensor import Tensor
from .value import Value


class Number(Tensor):
    """Numbers never change in place: after `total = x; total += 1`, `x` must be as it was."""

    __slots__ = ()
    __iadd__, __isub__, __imul__ = Tensor.__add__, Tensor.__sub__, Tensor.__mul__
    __itruediv__, __ifloordiv__ = Tensor.__truediv__, Tensor.__floordiv__
    __imod__, __ipow__, __iand__ = Tensor.__mod__, Tensor.__pow__, Tensor.__and__
    __ior__, __ixor__ = Tensor.__or__, Tensor.__xor__  # type: ignore[assignment]
    __ilshift__, __irshift__ = Tensor.__lshift__, Tensor.__rshift__


NUMBERS = (float, int, np.number, np.bool_, Number)


def standing_for(argument: Any, value: Value) -> Tensor:
    """A new tensor that holds `value`, for a function that was given `argument`."""
    return Number(value) if isinstance(argument, NUMBERS) else Tensor(value)
