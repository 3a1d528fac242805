"""Elements zeroed at random."""

from __future__ import annotations

from ...core.tensor import Tensor, as_tensor
from ...names.opcodes import OpCode
from ..arguments import ArrayLike
from ..declaration import declare
from ..elementwise.arithmetic import where
from ..primitives import Shape
from ..publishing import public
from ..random_state import fresh_key, uniform_random


def probability(p: float) -> float:
    if not 0 <= p <= 1:
        raise ValueError(f"a dropout probability is between 0 and 1, not {p}")
    return float(p)


@declare("dropout", OpCode.FUNC_DROPOUT, linear=True)
def drop(x: Tensor, key: Tensor, p: float, shape: Shape | None = None) -> Tensor:
    """Dropout, with one draw for each element of `shape`, which is broadcast to that of `x`."""
    kept = uniform_random(key, shape=x.shape if shape is None else shape, dtype="float32") >= p
    return where(kept, x * (1 / (1 - p) if p < 1 else 0.0), 0)


@public
def dropout(x: ArrayLike, p: float = 0.5, training: bool = True) -> Tensor:
    """`x`, with each element zeroed with probability `p`, and the rest divided by `1 - p`."""
    p, x = probability(p), as_tensor(x)
    return drop(x, fresh_key(), p=p) if training and p else x
