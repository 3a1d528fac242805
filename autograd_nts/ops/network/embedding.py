"""Rows chosen by label."""

from __future__ import annotations

import operator

import numpy as np
from numpy.typing import DTypeLike

from ...core.tensor import Tensor, as_tensor
from ...ir.spec import supported
from ...names.opcodes import OpCode
from ..arguments import ArrayLike
from ..checks import in_range
from ..creation import astype
from ..declaration import declare
from ..elementwise.arithmetic import where
from ..primitives import gather, iota, stop_gradient
from ..publishing import public
from ..shape.reshape import expand_dims


def checked_labels(labels: Tensor, count: int, what: str) -> Tensor:
    """`labels` as int64. One outside `range(count)` raises when the operator runs."""
    if labels.dtype.kind not in "iu" and labels.size:
        raise TypeError(f"needs integers, not {labels.dtype}: use .astype(int)")
    message = f"the label {{}} is out of range for {count} {what}"
    return in_range(labels, low=0, high=count, message=message)


@declare("embedding", OpCode.MOVEMENT_EMBEDDING, linear=True)
def _embedding(indices: Tensor, weight: Tensor, padding_idx: int | None) -> Tensor:
    if weight.ndim != 2:
        raise ValueError(f"the weight must be a matrix, not of shape {weight.shape}")
    indices = checked_labels(indices, len(weight), "rows")
    rows = gather(weight, indices)
    if padding_idx is None:
        return rows
    if not -len(weight) <= padding_idx < len(weight):
        raise ValueError(f"padding_idx {padding_idx} is out of range for {len(weight)} rows")
    return where(expand_dims(indices, -1) == padding_idx % len(weight), stop_gradient(rows), rows)


@public
def embedding(indices: ArrayLike, weight: ArrayLike, padding_idx: int | None = None) -> Tensor:
    """The rows of `weight` at `indices`. The row `padding_idx` gets no gradient."""
    return _embedding(indices, weight, padding_idx=padding_idx)


@declare("one_hot", OpCode.MATH_EQUAL, differentiable=False)
def _one_hot(labels: Tensor, classes: int, dtype: str) -> Tensor:
    labels = checked_labels(labels, classes, "classes")
    return astype(expand_dims(labels, -1) == iota(length=classes), dtype)


@public
def one_hot(labels: ArrayLike, num_classes: int = -1, dtype: DTypeLike = np.int64) -> Tensor:
    """A new last axis, which is 1 at each label. By default it ends at the largest label."""
    labels = as_tensor(labels)
    classes = int(labels.max()) + 1 if num_classes == -1 else operator.index(num_classes)
    return _one_hot(labels, classes=max(classes, 0), dtype=supported(dtype).name)
