"""Which operands may follow the others to the GPU.

Numbers, NumPy arrays and what is made from them alone have no device of their own, so they do. A
tensor that the user has put on the CPU does not, nor does one that is being differentiated there.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from ..ir.spec import Spec
from ..ir.weak import WeakTable
from .errors import located
from .levels import Level
from .opdef import OpDef
from .value import Symbol, Value

_pinned: WeakTable[np.ndarray] = WeakTable()


def pin(value: Value) -> None:
    """Note that the user has chosen the CPU for these elements."""
    if type(value.data) is np.ndarray:
        _pinned.keep(id(value.data), value.data)


def _is_pinned(value: Value) -> bool:
    """A trace's input is pinned if what it stands for is."""
    if type(data := value.data) is not Symbol:
        return id(data) in _pinned
    return any(_is_pinned(outer) for n, *_, outer in data.trace.captures if n == data.number)


def _may_be_bound(spec: Spec) -> bool:
    """Scalars, indices and masks always follow."""
    return spec.device == "cpu" and spec.floating and bool(spec.shape)


def mixes_devices(specs: Iterable[Spec | None]) -> bool:
    """Whether operands of these specs need `refuse_mixing`."""
    present = [spec for spec in specs if spec]
    return any(spec.device != "cpu" for spec in present) and any(map(_may_be_bound, present))


def refuse_mixing(operator: OpDef, inputs: Sequence[Value | None]) -> None:
    """Raise if one of these operands, some of which are on the GPU, is bound to the CPU."""
    # Derivatives take seeds from anywhere, and the operators in a program were checked when traced.
    if operator.order or operator.name.endswith("_jvp") or operator.name == "call":
        return
    for value in filter(None, inputs):
        if _may_be_bound(value.spec) and (value.mask & Level.live or _is_pinned(value)):
            listed = ", ".join(f"{x.spec} on {x.spec.device}" for x in inputs if x)
            message = f"cannot mix devices ({listed}): move one with .to('cuda') or .to('cpu')"
            raise located(DevicesMixed(message), operator.name)


class DevicesMixed(RuntimeError, ValueError):
    """An operator was given tensors that are bound to different devices."""
