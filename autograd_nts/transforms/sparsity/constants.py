"""Which of the arrays that a function closes over a pattern may depend on.

NumPy's arrays and Python's numbers are constants. A tensor can change or be trained, so its zeros
never count. One that holds indices or a mask does count, and a trace then checks that it stays.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from ...core.levels import Level
from ...core.mode import current
from ...core.staging import Staged
from ...core.tensor import Tensor, wrap
from ...core.value import Symbol, Value
from ...ops.checks import require

_CHANGED = (
    "a tensor of indices or a mask has changed since a sparse Jacobian's pattern was found from "
    "it: keep it in a NumPy array, or call the function outside the loop or jit"
)


def _elements(value: Value) -> np.ndarray | None:
    """What a captured value holds, unless an enclosing trace has computed it or been given it."""
    if type(symbol := value.data) is not Symbol:
        return value.array()
    outer = (x[3] for x in symbol.trace.captures if x[0] == symbol.number and x[1] != "setting")
    return (found := next(outer, symbol.constant)) and _elements(found)


def _is_constant(value: Value) -> bool:
    """An enclosing transform may hand on a tensor's value as it does a constant."""
    return type(value.data) is not Symbol or value.data.constant is not None


def constants_of(staged: Staged) -> list[np.ndarray | None]:
    """The elements of each capture that counts."""
    written, found = {*map(id, staged.written)}, []
    for kind, origin, value in staged.captures:
        indexes = value.spec.dtype.kind in "biu" and value.spec.shape and id(origin) not in written
        fixed = (kind == "value" and _is_constant(value)) or (kind == "tensor" and indexes)
        found.append(_elements(value) if fixed and not value.mask & Level.live else None)
    return found


def _contents(tensor: Tensor) -> bytes:
    return tensor._value.array().tobytes()


def checked(x: Tensor, staged: Staged, known: Sequence[np.ndarray | None]) -> Tensor:
    """`x`, for as long as the tensors among the `known` captures hold what they do now.

    `jit` traces again if one is written to. No other change can be followed, so any other raises.
    """
    trace = current().trace
    for (kind, origin, value), elements in zip(staged.captures, known, strict=False):
        if trace and kind == "tensor" and elements is not None and not _is_constant(value):
            if type(origin._value.data) is not Symbol:
                trace.guard(("a tensor of indices", id(origin)), partial(_contents, origin))
            x = require(x, wrap(value) == elements, message=_CHANGED)
    return x
