"""The table of ONNX's operators, each as a function of its inputs, with attributes as keywords.

A value is a tensor, or a NumPy array if it is known without the data, as shapes are. Rules are
NumPy code, so they serve both, and arithmetic on shapes leaves no trace in a compiled function.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx

from ...core.tensor import Tensor
from ...ir.spec import supported
from ...ops import asarray

Array = Any  # a tensor or a NumPy array
RULES: dict[str, Callable[..., Any]] = {}


def rule(f: Callable[..., Any], attributes: Sequence[str] = ()) -> Callable[..., Any]:
    """Enter `reduce_max` as ReduceMax. A keyword `outputs` gets the node's number of them.

    `attributes` are those that a `**` parameter stands for.
    """
    vars(f)["attributes"] = attributes
    return RULES.setdefault(f.__name__.title().replace("_", ""), f)


def dtype_of(code: int) -> np.dtype:
    name = onnx.TensorProto.DataType.Name(code)
    try:
        if "FLOAT8" not in name and "COMPLEX" not in name:
            return supported(onnx.helper.tensor_dtype_to_np_dtype(code))
    except (TypeError, KeyError):
        pass
    raise NotImplementedError(f"the dtype {name}")


def known(x: Any) -> np.ndarray:
    """The elements of an input that decides a shape, or is a setting."""
    return x.numpy() if isinstance(x, Tensor) else np.asarray(x)


def ints(x: Any) -> tuple[int, ...]:
    return () if x is None else tuple(map(int, known(x).reshape(-1)))


def indexable(x: Array, *indices: Array) -> Array:
    """NumPy would read the elements of a tensor that indexes one of its arrays."""
    return asarray(x) if any(isinstance(each, Tensor) for each in indices) else x


def along(axis: int, x: Array, item: Any) -> tuple[Any, ...]:
    """The index that applies `item` to one axis of `x`."""
    return (*[slice(None)] * range(x.ndim)[axis], item)


def per_channel(values: Array, x: Array) -> Array:
    return np.reshape(values, (-1, *[1] * (x.ndim - 2)))
