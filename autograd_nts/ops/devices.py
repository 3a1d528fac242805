"""Moving tensors between devices."""

from __future__ import annotations

import weakref
from typing import Any

from ..core.devices import pin
from ..core.errors import located
from ..core.hooks import hooks
from ..core.levels import Level
from ..core.tensor import Tensor, as_tensor, as_value
from ..core.value import Symbol
from ..ir.nodes import Builder, Node
from ..names.opcodes import OpCode
from .arguments import ArrayLike
from .declaration import declare

_NAMES = {"cpu": "cpu", "cpu:0": "cpu", "cuda": "cuda", "cuda:0": "cuda", "gpu": "cuda"}
_lent: dict[tuple[int, int], Any] = {}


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
        from ..backends import cuda

        try:
            cuda.connect()
        except RuntimeError as error:
            raise located(error) from None
    return _NAMES[text]


@declare(
    "to_device",
    OpCode.GETANDSET_TODEVICE,
    primitive=True,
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
    """Lends a copy on the device to CuPy, Numba and their like."""
    if x.device != "cuda":
        raise AttributeError(f"a tensor on {x.device} has no __cuda_array_interface__")
    from ..backends import cuda

    value = as_value(x)
    if value.mask & Level.live or type(value.data) is Symbol or x.spec.storage != x.shape:
        value = as_value(x._detached("__cuda_array_interface__"))
    # A borrower holds only the tensor, and never says when it is done. So each tensor has one
    # block to lend, which lasts as long as it does.
    if (key := (id(x), x.size * x.dtype.itemsize)) not in _lent:
        _lent[key] = cuda.allocator(x.shape, x.dtype)()
        weakref.finalize(x, _lent.pop, key)
    if x.size:
        cuda.transfer(value.data, _lent[key])
    return {
        "version": 3,
        "shape": x.shape,
        "typestr": x.dtype.str,
        "strides": None,
        "data": (_lent[key].address if x.size else 0, True),
        "stream": 1,  # the default one
    }


hooks.to_device, hooks.cuda_array_interface = to_device, cuda_array_interface
