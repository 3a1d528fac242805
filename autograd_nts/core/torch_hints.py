"""What PyTorch's tensors have and ours do not, with what to write in its place."""

from __future__ import annotations

import warnings
from functools import cache

from .errors import user_line

_WRITE = "t[...] = value, under nts.no_grad() for a parameter"
_FUNCTIONS = """
    abs sqrt square exp log log1p sin cos tanh sigmoid relu softmax log_softmax logsumexp sign
    floor ceil matmul add flip roll tile split topk tril triu isnan isfinite
"""
_INSTEAD = {
    **{name: f"nts.{name}(t)" for name in _FUNCTIONS.split()},
    **{"view": "t.reshape", "numel": "t.size", "dim": "t.ndim", "unsqueeze": "nts.expand_dims"},
    **{"permute": "t.transpose", "clone": "t.copy", "masked_fill": "nts.where", "t": "t.T"},
    **{"pow": "t ** p", "clamp": "t.clip", "norm": "nts.linalg.norm", "expand": "nts.broadcast_to"},
    **{"gather": "nts.take_along_axis", "chunk": "nts.split", "contiguous": "t itself"},
    **{"data": f"t.detach() to read, and {_WRITE}", "grad_fn": "t.graph()"},
    **{"mul": "t * u", "sub": "t - u", "div": "t / u"},
    **dict.fromkeys(("mm", "bmm"), "t @ u"),
    **dict.fromkeys(("float", "double", "half", "long", "int", "bool"), "t.astype"),
    **dict.fromkeys(("cpu", "cuda"), "t.to"),
    **dict.fromkeys(("copy_", "zero_", "fill_", "clamp_", "normal_", "uniform_"), _WRITE),
    **dict.fromkeys(("add_", "sub_", "mul_", "div_"), "+=, -=, *= or /="),
}


class PyTorchHints:
    """A base class whose attributes only raise. A `__getattr__` would slow down all the others."""

    __slots__ = ()

    def __dir__(self) -> list[str]:
        return [name for name in super().__dir__() if name not in _INSTEAD]


def _hint(name: str, ours: str) -> property:
    def refuse(*_: object) -> None:
        raise AttributeError(f"a tensor has no {name!r}, which is PyTorch's spelling: use {ours}")

    return property(refuse, refuse)


for _name, _ours in _INSTEAD.items():
    setattr(PyTorchHints, _name, _hint(_name, _ours))


@cache
def warn_of_idle_transpose() -> None:
    message = (
        "t.transpose(0, 1) is NumPy's, and leaves a matrix as it is: use t.T or t.swapaxes(0, 1)"
    )
    warnings.warn_explicit(message, UserWarning, *user_line()[:2])
