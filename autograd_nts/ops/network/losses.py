"""Losses. Those that compare two tensors refuse unequal shapes, which would broadcast silently."""

from __future__ import annotations

from math import prod
from typing import Any

from ...core.tensor import Tensor
from ...names.opcodes import OpCode
from ..arguments import ArrayLike, axis_of
from ..checks import require
from ..creation import astype
from ..declaration import declare
from ..elementwise.arithmetic import absolute, chain, maximum, square, where
from ..elementwise.exponentials import exp, floating, log, log1p
from ..primitives import broadcast, gather, iota, regroup, surrogate
from ..publishing import public
from ..reduce.basic import mean, sum
from ..reduce.softmax import largest, row_softmax, shifted
from ..shape.reshape import expand_dims, squeeze
from .activations import softplus
from .embedding import checked_labels
from .normalisation import log_softmax, widened

FEW_CLASSES = 32  # up to so many, a masked sum, which fuses, is quicker than a gather


def reduce_loss(losses: Tensor, reduction: str) -> Tensor:
    if (how := str(reduction).lower()) not in ("mean", "sum", "none"):
        raise ValueError(f"reduction must be 'mean', 'sum' or 'none', not {reduction!r}")
    return mean(losses) if how == "mean" else sum(losses) if how == "sum" else losses


def _along(vector: Tensor, axis: int, x: Tensor) -> Tensor:
    """A vector with one element for each class, shaped to broadcast along `axis` of `x`."""
    if vector.shape != (x.shape[axis],):
        raise ValueError(f"{x.shape[axis]} classes need as many weights, not shape {vector.shape}")
    return regroup(vector, shape=(x.shape[axis], *[1] * (x.ndim - axis - 1)))


def _chosen(x: Tensor, labels: Tensor, axis: int) -> Tensor:
    """Which elements of `x` the labels name."""
    return expand_dims(labels, axis) == _along(iota(length=x.shape[axis]), axis, x)


def _picked(x: Tensor, labels: Tensor, axis: int) -> Tensor:
    """The element at each checked label."""
    if x.shape[axis] <= FEW_CLASSES:
        return sum(where(_chosen(x, labels, axis), x, 0), axis)
    outer, inner = prod(x.shape[:axis]), prod(x.shape[axis + 1 :])
    rows = regroup(iota(length=outer) * x.shape[axis], shape=(outer, 1))
    places = rows + regroup(labels, shape=(outer, inner))
    places = places * inner + iota(length=inner) if inner != 1 else places
    return gather(regroup(x, shape=(x.size,)), regroup(places, shape=labels.shape))


def _against_others(logits: Tensor, labels: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    """The label's shifted logit, and the other classes' total weight, which a 1 would swamp."""
    others = sum(where(_chosen(logits, labels, axis), 0, exp(shifted(logits, axis))), axis)
    return _picked(logits, labels, axis) - squeeze(largest(logits, axis), axis), others


def _surprise_rule(logits: Tensor, labels: Tensor, dy: Tensor, axis: int) -> Any:
    labels = checked_labels(labels, logits.shape[axis], "classes")
    own, others = (expand_dims(x, axis) for x in _against_others(logits, labels, axis))
    weights = where(_chosen(logits, labels, axis), -others, exp(shifted(logits, axis)))
    slope = surrogate(weights * (1 / (others + exp(own))), row_softmax(logits, axis=axis))
    return expand_dims(dy, axis) * slope, None


@declare("label_surprise", OpCode.LOSS_NLL, rule=_surprise_rule)
def _surprise(logits: Tensor, labels: Tensor, axis: int) -> Tensor:
    """`-log_softmax(logits)` at the labels. Its gradient is one pass over the logits."""
    labels = checked_labels(labels, logits.shape[axis], "classes")
    own, others = _against_others(logits, labels, axis)
    return log1p(others + (exp(own) - 1)) - own


def _labels(x: Tensor, target: Tensor, axis: int, ignore_index: int, other: str = "") -> Any:
    """The labels, with 0 for those to ignore, and which of them count."""
    positions = x.shape[:axis] + x.shape[axis + 1 :]
    if target.dtype.kind not in "iu" or target.shape != positions:
        raise ValueError(
            f"logits of shape {x.shape} need integer labels of shape {positions}{other}, "
            f"not {target.dtype} of shape {target.shape}"
        )
    counted = target != ignore_index
    return where(counted, target, 0), counted


def _shares(x: Tensor, labels: Tensor, counted: Tensor, weight: Tensor | None, axis: int) -> Tensor:
    """The weight of each position."""
    if weight is None:
        return astype(counted, x.dtype)
    weight = regroup(_along(astype(weight, x.dtype), axis, x), shape=weight.shape)
    return where(counted, gather(weight, checked_labels(labels, len(weight), "classes")), 0)


def _weighted_mean(losses: Tensor, shares: Tensor, reduction: str) -> Tensor:
    is_mean = str(reduction).lower() == "mean"
    return sum(losses) / sum(shares) if is_mean else reduce_loss(losses, reduction)


@declare("cross_entropy", OpCode.LOSS_CROSSENTROPY)
def _cross_entropy(
    logits: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    axis: int,
    reduction: str,
    ignore_index: int,
    smoothing: float = 0.0,
) -> Tensor:
    if not 0 <= smoothing <= 1:
        raise ValueError(f"label_smoothing is between 0 and 1, not {smoothing}")
    axis, dtype, x = axis_of(axis, logits.ndim), floating(logits).dtype, widened(logits)
    surprises, even = -log_softmax(x, axis), smoothing / max(x.shape[axis], 1)
    if weight is not None:
        surprises = chain(surprises, _along(astype(weight, x.dtype), axis, x))
    if target.spec.floating and target.shape == x.shape:
        target = astype(target, x.dtype)
        target = target * (1 - smoothing) + even if smoothing else target
        return astype(reduce_loss(sum(chain(target, surprises), axis), reduction), dtype)
    labels, counted = _labels(x, target, axis, ignore_index, " or probabilities of their own shape")
    shares = _shares(x, labels, counted, weight, axis)
    losses = chain(shares, _surprise(x, labels, axis=axis))
    if smoothing:
        losses = chain(losses, 1 - smoothing) + where(counted, sum(surprises, axis) * even, 0)
    return astype(_weighted_mean(losses, shares, reduction), dtype)


@public
def cross_entropy(
    logits: ArrayLike,
    target: ArrayLike,
    axis: int = -1,
    reduction: str = "mean",
    ignore_index: int = -100,
    *,
    weight: ArrayLike = None,
    label_smoothing: float = 0.0,
) -> Tensor:
    """The cross-entropy of `softmax(logits)` against integer labels or probabilities.

    `weight` has one number for each class.
    """
    return _cross_entropy(
        *((logits, target) if weight is None else (logits, target, weight)),
        axis=axis,
        reduction=reduction,
        ignore_index=ignore_index,
        **({"smoothing": float(label_smoothing)} if label_smoothing else {}),
    )


@declare("nll_loss", OpCode.LOSS_NLL)
def nll_loss(
    logs: Tensor, target: Tensor, weight: Any, axis: int, reduction: str, ignore_index: int
) -> Tensor:
    axis, x = axis_of(axis, logs.ndim), widened(logs)
    labels, counted = _labels(x, target, axis, ignore_index)
    labels = checked_labels(labels, x.shape[axis], "classes")
    shares = _shares(x, labels, counted, weight, axis)
    losses = chain(shares, -_picked(x, labels, axis))
    return astype(_weighted_mean(losses, shares, reduction), floating(logs).dtype)


def _paired(x: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    """Both as floats. Integer targets do not widen the input, and unsigned ones do not wrap."""
    if x.shape != target.shape:
        raise ValueError(
            f"the input has shape {x.shape} and the target {target.shape}: reshape one of them, "
            "for broadcasting would compare each input with every target"
        )
    x = x if x.spec.floating else astype(x, float)
    return x, target if target.spec.floating else astype(target, x.dtype)


@declare("mse_loss", OpCode.LOSS_MSE)
def _mse_loss(x: Tensor, target: Tensor, reduction: str) -> Tensor:
    x, target = _paired(x, target)
    error = x - target  # in float16 a square may overflow, though the mean does not
    return astype(reduce_loss(square(widened(error)), reduction), error.dtype)


@declare("l1_loss", OpCode.LOSS_L1)
def _l1_loss(x: Tensor, target: Tensor, reduction: str) -> Tensor:
    x, target = _paired(x, target)
    return reduce_loss(absolute(x - target), reduction)


@declare("huber_loss", OpCode.LOSS_HUBER)
def _huber_loss(x: Tensor, target: Tensor, reduction: str, delta: float) -> Tensor:
    if not delta > 0:
        raise ValueError(f"delta must be positive, not {delta}")
    x, target = _paired(x, target)
    error, size = x - target, absolute(x - target)
    losses = where(size < delta, 0.5 * error * error, delta * (size - 0.5 * delta))
    return reduce_loss(losses, reduction)


def _scaled(losses: Tensor, weight: Tensor | None) -> Tensor:
    if weight is None:
        return losses
    return chain(losses, broadcast(astype(weight, losses.dtype), losses.shape))


@declare("bce_loss", OpCode.LOSS_BCE)
def _bce(x: Tensor, target: Tensor, weight: Tensor | None, reduction: str) -> Tensor:
    x, target = _paired(x, target)
    message = "the input must lie between 0 and 1: for logits, use binary_cross_entropy_with_logits"
    x = require(x, ~((x < 0) | (x > 1)), message=message)
    # As in PyTorch, a certain and wrong answer costs 100, and its slope is large but finite.
    nudge = 1e-12 if x.dtype.itemsize > 2 else 1e-4
    yes = surrogate(maximum(log(x), -100), log(where(x < nudge, x + nudge, x)))
    no = surrogate(maximum(log1p(-x), -100), log(where(x == 1, 1 - x + nudge, 1 - x)))
    return reduce_loss(_scaled(-(target * yes + (1 - target) * no), weight), reduction)


@declare("bce_with_logits", OpCode.LOSS_BCEWITHLOGITS)
def _bce_with_logits(
    x: Tensor, target: Tensor, weight: Tensor | None, pos_weight: Tensor | None, reduction: str
) -> Tensor:
    x, target = _paired(x, target)
    losses = _scaled(chain(target, softplus(-x)), pos_weight) + chain(1 - target, softplus(x))
    return reduce_loss(_scaled(losses, weight), reduction)


@declare("kl_div", OpCode.LOSS_KLDIV)
def kl_div(logs: Tensor, target: Tensor, reduction: str, log_target: bool) -> Tensor:
    logs, target = _paired(logs, target)
    p, log_p = (exp(target), target) if log_target else (target, log(target))
    losses = where(p == 0, 0, p * (log_p - logs))
    if str(reduction).lower() == "batchmean":
        return sum(losses) / (len(logs) if logs.ndim else 1)
    return reduce_loss(losses, reduction)


@public
def mse_loss(input: ArrayLike, target: ArrayLike, reduction: str = "mean") -> Tensor:
    """The squared difference."""
    return _mse_loss(input, target, reduction=reduction)


@public
def l1_loss(input: ArrayLike, target: ArrayLike, reduction: str = "mean") -> Tensor:
    """The absolute difference."""
    return _l1_loss(input, target, reduction=reduction)


@public
def huber_loss(
    input: ArrayLike, target: ArrayLike, reduction: str = "mean", delta: float = 1.0
) -> Tensor:
    """Half the squared difference up to `delta`, and a straight line from there."""
    return _huber_loss(input, target, reduction=reduction, delta=float(delta))


@public
def binary_cross_entropy(
    input: ArrayLike, target: ArrayLike, weight: ArrayLike = None, reduction: str = "mean"
) -> Tensor:
    """The cross-entropy of the probabilities `input` against those of `target`."""
    return _bce(input, target, weight, reduction=reduction)


@public
def binary_cross_entropy_with_logits(
    input: ArrayLike,
    target: ArrayLike,
    weight: ArrayLike = None,
    reduction: str = "mean",
    pos_weight: ArrayLike = None,
) -> Tensor:
    """`binary_cross_entropy(sigmoid(input), target)`, exact for logits of any size."""
    return _bce_with_logits(input, target, weight, pos_weight, reduction=reduction)
