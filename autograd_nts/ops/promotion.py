"""The dtypes in which elementwise operators work."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.tensor import Tensor
from ..ir.nodes import Builder, Node


class OutOfRange(OverflowError, ValueError):
    """A Python integer that does not fit the dtype of the operand that it meets."""


def operand_types(like: Any, operands: Sequence[Any], weak: Sequence[bool]) -> Sequence[np.dtype]:
    """The dtypes to which NumPy's ufunc `like` converts these nodes or tensors."""
    if any(x is None for x in operands):
        raise TypeError("None is not a number")
    if not isinstance(like, np.ufunc):
        return like(operands, weak)
    if len(operands) != like.nin:
        raise TypeError(f"takes {like.nin} operands, not {len(operands)}")
    python = {"f": float, "i": int, "u": int, "c": complex} if like.nin > 1 else {}
    given = [
        python.get(x.dtype.kind, x.dtype) if w else x.dtype
        for x, w in zip(operands, weak, strict=True)
    ]
    try:
        return like.resolve_dtypes((*given, None))[:-1]
    except TypeError:
        raise TypeError(f"is not defined for {', '.join(x.dtype.name for x in operands)}") from None


def in_range_of(builder: Builder, x: Node, dtype: np.dtype) -> Node:
    """The Python scalar `x`, which must not wrap round if it is to become the integer `dtype`."""
    if x.dtype.kind not in "iu" or dtype.kind not in "iu" or dtype == x.dtype:
        return x
    own, other = np.iinfo(x.dtype), np.iinfo(dtype)
    low, high = max(own.min, other.min), min(own.max, other.max)
    if x.literal is not None and low <= x.literal <= high:
        return x
    below = builder.map("less", x, builder.full((), low, x.dtype))
    above = builder.map("less", builder.full((), high, x.dtype), x)
    message = f"the Python integer {{}} is out of range for {dtype}: widen the tensor with astype"
    return builder.check(x, builder.map("or", below, above), x, OutOfRange, message)


def converted(x: Tensor, dtype: np.dtype) -> Tensor:
    """`x` in `dtype`. A Python integer that does not fit raises `OutOfRange`."""
    checked = x.spec.weak and not x.spec.floating and dtype.kind in "iu"
    return x * dtype.type(1) if checked else x.astype(dtype)


def working(x: Tensor, dtype: np.dtype) -> Tensor:
    """`x` rounded to `dtype`, and then in the dtype that this is computed in."""
    x = x if x.dtype == dtype else converted(x, dtype)
    return x.astype(np.float32) if dtype == np.float16 else x


def promoted(operands: Sequence[Any], weak: Sequence[bool]) -> Sequence[np.dtype]:
    """For each operand, the dtype that all have in common."""
    pairs = zip(operands, weak, strict=True)
    samples = (x.dtype.type(0).item() if w else x.dtype for x, w in pairs)
    return [np.result_type(*samples)] * len(operands)


def scipy_types(operands: Sequence[Any], weak: Sequence[bool]) -> list[np.dtype]:
    """The dtypes of `scipy.special`, which takes integers as float64. But float16 stays."""
    return [np.result_type(dtype, 1.0) for dtype in promoted(operands, weak)]
