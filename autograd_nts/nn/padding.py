"""Margins around the last axes."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .. import ops
from ..core.tensor import Tensor, as_tensor
from ..ops.arguments import ArrayLike, integers
from ..ops.network.images import Size
from .layer import Layer, locating, one_of, planar

__all__ = [
    "CircularPad1d", "CircularPad2d", "CircularPad3d", "ConstantPad1d", "ConstantPad2d",
    "ConstantPad3d", "ReflectionPad1d", "ReflectionPad2d", "ReflectionPad3d", "ReplicationPad1d",
    "ReplicationPad2d", "ReplicationPad3d", "ZeroPad1d", "ZeroPad2d", "ZeroPad3d",
]  # fmt: skip

_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


@locating
def pad(
    input: ArrayLike, pad: Sequence[int], mode: str = "constant", value: float | None = None
) -> Tensor:
    """Lengthen the last axes by two numbers each, last axis first. Negative numbers cut."""
    x, amounts, mode = as_tensor(input), integers(pad), one_of(mode, _MODES, "mode")
    if len(amounts) % 2 or len(amounts) > 2 * x.ndim:
        raise ValueError(f"{pad} is not two numbers for each last axis of {x.shape}")
    pairs = [(0, 0)] * (x.ndim - len(amounts) // 2)
    pairs += reversed([*zip(amounts[::2], amounts[1::2], strict=True)])
    widths, filling = np.maximum(pairs, 0).tolist(), {"constant_values": value} if value else {}
    if min(amounts, default=0) >= 0:
        return ops.pad(x, widths, _MODES[mode], **filling)
    if any(length + sum(pair) < 0 for length, pair in zip(x.shape, pairs, strict=True)):
        raise ValueError(f"{pad} cuts more than shape {x.shape} has")
    kept = tuple(slice(max(-before, 0), min(after, 0) or None) for before, after in pairs)
    if mode == "circular":  # what is left is the circle; the other modes see what is cut too
        return ops.pad(x[kept], widths, "wrap", **filling)
    return ops.pad(x, widths, _MODES[mode], **filling)[kept]


class _Pad(Layer):
    _rank: int
    _mode: str
    value: float | None = None

    def __init__(self, padding: Size) -> None:
        amounts = integers(padding)
        self.padding = amounts * (2 * self._rank if len(amounts) == 1 else 1)

    def forward(self, input: ArrayLike) -> Tensor:
        return planar(pad, as_tensor(input), self.padding, self._mode, self.value)


class _ConstantPad(_Pad):
    def __init__(self, padding: Size, value: float) -> None:
        super().__init__(padding)
        self.value = value


def _layers(name: str, mode: str, filling: str, base: type = _Pad) -> list[type]:
    doc = f"`functional.pad` with {filling}. `padding` is one number, or two for each last axis."
    members = ({"_rank": rank, "_mode": mode, "__doc__": doc} for rank in (1, 2, 3))
    return [type(f"{name}Pad{each['_rank']}d", (base,), each) for each in members]


ZeroPad1d, ZeroPad2d, ZeroPad3d = _layers("Zero", "constant", "zeros")
ConstantPad1d, ConstantPad2d, ConstantPad3d = _layers(
    "Constant", "constant", "`value`", _ConstantPad
)
CircularPad1d, CircularPad2d, CircularPad3d = _layers("Circular", "circular", "the other end")
ReflectionPad1d, ReflectionPad2d, ReflectionPad3d = _layers(
    "Reflection", "reflect", "a mirror image"
)
ReplicationPad1d, ReplicationPad2d, ReplicationPad3d = _layers(
    "Replication", "replicate", "the edge"
)
