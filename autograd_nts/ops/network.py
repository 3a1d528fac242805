"""Activations and losses."""

from __future__ import annotations

import numpy as np

from ..core.tensor import Tensor, as_tensor
from ..names.opcodes import OpCode
from .arithmetic import absolute, chain, maximum, where
from .creation import astype
from .declaring import ArrayLike, Axes, also, axes_of, axis_of, composite, public
from .primitives import in_range, iota, reduce, regroup, stop_gradient
from .reductions import mean, sum
from .shapes import expand_dims
from .transcendental import exp, log, sech2

__all__ = ["cross_entropy", "log_softmax", "relu", "sigmoid", "softmax"]


def floating(x: Tensor) -> Tensor:
    """Integers as the floats that NumPy's `exp` would make of them."""
    return x if x.spec.floating else astype(x, np.promote_types(x.dtype, "f2"))


@composite("relu", OpCode.FUNC_RECTIFY, rule=lambda x, dy: where(x <= 0, 0, dy), elementwise=True)
def relu(x: Tensor) -> Tensor:
    """`max(x, 0)`. Its slope at 0 is 0."""
    return maximum(x, 0)


@composite(
    "sigmoid",
    OpCode.FUNC_SIGMOID,
    rule=lambda x, dy: chain(dy, sech2(x * 0.5) * 0.25),
    elementwise=True,
)
def sigmoid(x: Tensor) -> Tensor:
    """`1 / (1 + exp(-x))`, without overflow."""
    small = exp(-absolute(floating(x)))
    return where(x < 0, small, 1) / (1 + small)


also(relu, "relu")
also(sigmoid, "sigmoid", "expit")


def _shifted(x: Tensor, axes: tuple[int, ...]) -> Tensor:
    """`x` less its largest element, so that `exp` cannot overflow."""
    x = floating(x)
    return x - stop_gradient(reduce(x, combine="maximum", axes=axes))


def _softmax_rule(x: Tensor, dy: Tensor, axis: Axes) -> Tensor:
    y = _softmax(x, axis=axis)
    return chain(y, dy - sum(chain(dy, y), axis, keepdims=True))


def _batch_axes(axis: Axes, x: Tensor) -> tuple[int, ...]:
    return tuple(n + 1 for n in axes_of(axis, x.ndim - 1))


@composite(
    "softmax",
    OpCode.FUNC_SOFTMAX,
    rule=_softmax_rule,
    batch=lambda x, axis: _softmax(x, axis=_batch_axes(axis, x)),
)
def _softmax(x: Tensor, axis: Axes) -> Tensor:
    weights = exp(_shifted(x, axes_of(axis, x.ndim)))
    return weights / sum(weights, axis, keepdims=True)


def _log_softmax_rule(x: Tensor, dy: Tensor, axis: Axes) -> Tensor:
    return dy - chain(_softmax(x, axis=axis), sum(dy, axis, keepdims=True))


@composite(
    "log_softmax",
    OpCode.FUNC_LOGSOFTMAX,
    rule=_log_softmax_rule,
    batch=lambda x, axis: _log_softmax(x, axis=_batch_axes(axis, x)),
)
def _log_softmax(x: Tensor, axis: Axes) -> Tensor:
    shifted = _shifted(x, axes_of(axis, x.ndim))
    return shifted - log(sum(exp(shifted), axis, keepdims=True))


@public
def softmax(x: ArrayLike, axis: Axes = -1) -> Tensor:
    """`exp(x)`, scaled to sum to 1 along `axis`."""
    return _softmax(x, axis=axis)


@public
def log_softmax(x: ArrayLike, axis: Axes = -1) -> Tensor:
    """The logarithm of `softmax`, without its overflow or underflow."""
    return _log_softmax(x, axis=axis)


def reduce_loss(losses: Tensor, reduction: str) -> Tensor:
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"reduction must be 'mean', 'sum' or 'none', not {reduction!r}")
    return mean(losses) if reduction == "mean" else sum(losses) if reduction == "sum" else losses


@composite("cross_entropy", OpCode.LOSS_CROSSENTROPY)
def _cross_entropy(
    logits: Tensor, target: Tensor, axis: int, reduction: str, ignore_index: int
) -> Tensor:
    axis = axis_of(axis, logits.ndim)
    classes, logs = logits.shape[axis], log_softmax(logits, axis)
    positions = logits.shape[:axis] + logits.shape[axis + 1 :]
    if target.spec.floating and target.shape == logits.shape:
        return reduce_loss(-sum(chain(astype(target, logs.dtype), logs), axis), reduction)
    if target.dtype.kind not in "iu" or target.shape != positions:
        raise ValueError(
            f"logits of shape {logits.shape} need integer labels of shape {positions} or "
            f"probabilities of their own shape, not {target.dtype} of shape {target.shape}"
        )
    counted = target != ignore_index
    message = f"the label {{}} is out of range for {classes} classes"
    labels = in_range(where(counted, target, 0), low=0, high=classes, message=message)
    each_class = regroup(iota(length=classes), shape=(classes, *[1] * (len(positions) - axis)))
    chosen = expand_dims(where(counted, labels, -1), axis) == each_class
    losses = sum(where(chosen, -logs, 0), axis)
    if reduction != "mean":
        return reduce_loss(losses, reduction)
    wide = np.promote_types(losses.dtype, "f4")
    return astype(sum(losses, dtype=wide) / sum(counted, dtype=wide), losses.dtype)


@public
def cross_entropy(
    logits: ArrayLike,
    target: ArrayLike,
    axis: int = -1,
    reduction: str = "mean",
    ignore_index: int = -100,
) -> Tensor:
    """The cross-entropy of `softmax(logits)` against integer labels or probabilities."""
    return _cross_entropy(
        logits, as_tensor(target), axis=axis, reduction=reduction, ignore_index=ignore_index
    )
