"""Moving tensors between devices."""

from __future__ import annotations

from typing import Any

from ..backends import backend
from ..core.errors import located
from ..core.placement import pin
from ..core.tensor import Tensor, as_tensor, as_value
from ..lowering.nodes import Builder, Node
from ..names.opcodes import OpCode
from .declaring import ArrayLike, also, primitive

__all__: list[str] = []

_NAMES = {"cpu": "cpu", "cpu:0": "cpu", "cuda": "cuda", "cuda:0": "cuda", "gpu": "cuda"}


def device_named(name: object) -> str:
    """The device that `name` means, "cpu" or "cuda", or an error if it cannot be used."""
    text = str(name).strip().lower()
    if text not in _NAMES:
        cure = (
            "a process has one GPU, 'cuda', which CUDA_VISIBLE_DEVICES chooses"
            if text.startswith("cuda:")
            else "use 'cpu' or 'cuda'; for another dtype, use .astype()"
        )
        raise located(ValueError(f"there is no device {name!r}: {cure}"))
    if _NAMES[text] != "cpu":
        try:
            backend(_NAMES[text])
        except RuntimeError as error:
            raise located(error) from None
    return _NAMES[text]


@primitive(
    "to_device",
    OpCode.GETANDSET_TODEVICE,
    rule=lambda x, dy, device: _move(dy, device=x.device),
    batch=lambda x, device: _move(x, device=device),
    linear=True,
    elementwise=True,
)
def _move(builder: Builder, x: Node, device: str, weak: Any) -> Node:
    return x


def to_device(x: ArrayLike, device: object) -> Tensor:
    """`x` on `device`, "cpu" or "cuda". Its gradient comes back to where `x` is."""
    x, name = as_tensor(x), device_named(device)
    moved = x if x.device == name else _move(x, device=name)
    if name == "cpu":
        pin(as_value(moved))
    return moved


def cuda_array_interface(x: Tensor) -> dict[str, Any]:
    """Lends the memory to CuPy, Numba and their like, for reading."""
    raise AttributeError(f"a tensor on {x.device} has no __cuda_array_interface__")


also(to_device, "to_device")
also(cuda_array_interface, "Tensor.cuda_array_interface")
