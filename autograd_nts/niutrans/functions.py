"""NiuTensor's FUNC and LOSS families."""

from __future__ import annotations

from numbers import Real

from .. import ops
from ..core.errors import located
from ..core.tensor import Tensor
from ..names.opcodes import OpCode as Op
from ..ops.arguments import ArrayLike, axis_of
from ..ops.elementwise.arithmetic import chain
from ..ops.random_state import fresh_key, uniform_random
from .declaration import niutrans_operator, with_dim
from .shapes import across, along, number, require_equal_shapes

__all__ = [
    "cross_entropy", "dropout", "hard_tanh", "identity", "log_softmax", "rectify", "sigmoid",
    "softmax",
]  # fmt: skip

rectify, sigmoid = ops.relu, ops.sigmoid
softmax = with_dim("softmax", ops.softmax, "`exp(x)`, scaled to sum to 1 along `dim`.")
log_softmax = with_dim("log_softmax", ops.log_softmax, "`log(softmax(x, dim))`, without overflow.")


@niutrans_operator(Op.FUNC_IDENTITY, linear=True)
def identity(a: ArrayLike) -> Tensor:
    """`a`."""
    return a


@niutrans_operator(Op.FUNC_HARDTANH)
def hard_tanh(x: ArrayLike) -> Tensor:
    """`x`, kept between −1 and 1."""
    return ops.clip(x, -1, 1)


@niutrans_operator(Op.FUNC_DROPOUT)
def _dropout(x: ArrayLike, p: ArrayLike, key: ArrayLike, dims: tuple[int, ...]) -> Tensor:
    varying = [axis_of(dim, x.ndim) for dim in dims] or range(x.ndim)
    shape = tuple(length if dim in varying else 1 for dim, length in enumerate(x.shape))
    kept = uniform_random(key, shape=shape, dtype="float32") >= number(p, "p")
    return ops.where(kept, x / (1 - p), 0)


def dropout(
    x: ArrayLike, p: ArrayLike, leading_dim: int | None = None, leading_dim2: int | None = None
) -> Tensor:
    """Zeroes elements with probability `p`, and divides the others by `1 - p`.

    If axes are given, the mask varies only along them.
    """
    if isinstance(p, Real) and not 0 <= float(p) <= 1:
        raise located(ValueError(f"p must lie between 0 and 1, not {p}"), "F_DROPOUT")
    dims = [dim for dim in (leading_dim, leading_dim2) if dim is not None]
    return _dropout(x, p, fresh_key(), dims)


@niutrans_operator(Op.LOSS_CROSSENTROPY)
def cross_entropy(
    output: ArrayLike,
    gold: ArrayLike,
    weight: ArrayLike | None = None,
    padding: ArrayLike | None = None,
    leading_dim: int = -1,
) -> Tensor:
    """`-sum(weight * gold * log(output))` along `leading_dim`, for probabilities `output`.

    `weight` has one entry per class. A position at which `padding` is 0 has no loss.
    """
    require_equal_shapes(output, gold)
    logs = ops.log(output)
    share = gold if weight is None else gold * along(weight, output, leading_dim)
    terms = chain(ops.astype(share, logs.dtype), -logs)  # 0 · log 0 is 0
    if padding is not None:
        terms = ops.where(across(padding, output, leading_dim, "padding") != 0, terms, 0)
    return ops.sum(terms, leading_dim)
