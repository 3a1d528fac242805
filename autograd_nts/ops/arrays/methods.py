"""The methods of NumPy's ufuncs, such as `np.add.at`, on tensors."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ...core.tensor import Tensor, as_tensor
from ..declaring import ArrayLike, also, through_numpy
from ..indexing import setitem
from ..primitives import regroup
from ..reductions import all, any, cumsum, max, min, sum
from .multiplying import cumprod, prod
from .selecting import writable
from .statistics import logsumexp

__all__: list[str] = []

_METHODS: dict[str, Callable[..., Tensor]] = {
    "add.reduce": sum,
    "multiply.reduce": prod,
    "maximum.reduce": max,
    "minimum.reduce": min,
    "logical_and.reduce": all,
    "logical_or.reduce": any,
    "logaddexp.reduce": logsumexp,
    "add.accumulate": cumsum,
    "multiply.accumulate": cumprod,
}


def _outer(name: str, x: ArrayLike, y: ArrayLike) -> Tensor:
    x, y = as_tensor(x), as_tensor(y)
    return through_numpy(name, (regroup(x, shape=x.shape + (1,) * y.ndim), y), {})


def _add_at(x: Tensor, key: Any, values: ArrayLike) -> None:
    setitem(writable(x), key, values, add=True)


for _name, _function in _METHODS.items():
    also(partial(_function, axis=0), _name)
for _name in {f.__name__ for f in vars(np).values() if isinstance(f, np.ufunc) and f.nin == 2}:
    also(partial(_outer, _name), f"{_name}.outer")
also(_add_at, "add.at")
also(lambda x, key, values: _add_at(x, key, -as_tensor(values)), "subtract.at")
