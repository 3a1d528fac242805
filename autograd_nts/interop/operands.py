"""Python's operators and NumPy's ufuncs, between a tensor and an object of another library."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..core.errors import located
from ..core.hooks import FUNCTIONS, hooks
from ..core.labels import Labelled, differs, is_pandas, labels_of, same_labels
from ..core.numbers import refuse_matrix
from ..core.tensor import Number, Tensor, View, as_tensor, as_value
from ..ops.sparse.matrix import SparseMatrix, SparseTensor, is_matrix
from .numpy_protocols import through_numpy

_KNOWN = (Tensor, SparseTensor, np.ndarray, np.generic, int, float, complex, list, tuple, range)
_PROTOCOLS = ("__array__", "__array_interface__", "__dlpack__", "tocoo")


def _takes_its_turn(x: Any) -> bool:
    """Whether `x` has its own idea of NumPy's ufuncs, as an array with units does."""
    own = getattr(type(x), "__array_ufunc__", np.ndarray.__array_ufunc__)
    ours = isinstance(x, (Tensor, SparseTensor)) or is_pandas(x)
    return own is not np.ndarray.__array_ufunc__ and not ours


def _is_array(x: Any) -> bool:
    return isinstance(x, _KNOWN) or any(hasattr(type(x), name) for name in _PROTOCOLS)


def _axes(x: Any) -> int:
    return x.ndim if hasattr(x, "ndim") else as_tensor(x).ndim


def _joined(operands: Sequence[Any], axes: Sequence[Sequence[int]]) -> dict[int, Any]:
    """The labels of each axis of the result. `axes` says where each operand's axes go."""
    found: dict[int, Any] = {}
    for labels, places in zip(map(labels_of, operands), axes, strict=True):
        for place, own in zip(places[::-1], (labels or ())[::-1], strict=False):
            if not same_labels(found.setdefault(place, own), own):
                raise differs("pandas would match these operands by their labels, which differ")
    return found


def _labelled(name: str, function: Callable[..., Any], operands: Sequence[Any]) -> Any:
    """`function(*operands)`, with the labels that pandas would give it."""
    if name != "matmul":
        labels = _joined(operands, [(-2, -1)] * len(operands))
    else:  # the inner axis is number 0
        left, right = map(_axes, operands)
        labels = _joined(operands, [(-right, 0) if left > 1 else (0,), (0, -1)[:right]])
        labels.pop(0, None)
    result = function(*operands)
    if not labels or not isinstance(result, Tensor) or result.ndim > 2:
        return result
    return Labelled(tuple(map(labels.get, range(-result.ndim, 0))), as_value(result))


def _has_labels(x: Any) -> bool:
    return type(x) is Labelled or is_pandas(x)


def operate(name: str, a: Any, b: Any) -> Any:
    """What the operator that means `np.<name>` gives."""
    if type(a) is SparseTensor and type(b) in _USUAL:
        return FUNCTIONS[name](a, b)
    if any(_takes_its_turn(x) or not _is_array(x) for x in (a, b)):
        return NotImplemented
    for x in (a, b):
        refuse_matrix(x)
    if is_matrix(a) or is_matrix(b):
        if name == "power":
            raise located(
                TypeError("for SciPy's sparse matrices, ** is a product: write it with @")
            )
        is_product = name == "multiply" and _axes(a) and _axes(b)
        return SparseMatrix.of(FUNCTIONS["matmul" if is_product else name](a, b))
    if _has_labels(a) or _has_labels(b):
        return _labelled(name, FUNCTIONS[name], (a, b))
    return FUNCTIONS[name](a, b)


def through_ufunc(name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    for x in args:
        if type(x) not in _USUAL:
            break
    else:
        return through_numpy(name, args, kwargs)
    if any(map(_takes_its_turn, args)):
        return NotImplemented
    if "." in name or kwargs or not any(map(_has_labels, args)):
        return through_numpy(name, args, kwargs)
    return _labelled(name, lambda *xs: through_numpy(name, xs, kwargs), args)


_USUAL = frozenset((Tensor, Number, View, np.ndarray, float, int))
hooks.operate, hooks.through_ufunc = operate, through_ufunc
