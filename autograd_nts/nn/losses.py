"""Losses under PyTorch's conventions, where the classes lie along axis 1.

None broadcasts its input against a target, which would silently compare each with all.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from math import log, pi
from typing import Any

from .. import ops
from ..core.tensor import Tensor, as_tensor
from ..ops.arguments import ArrayLike
from ..ops.checks import in_range, require
from ..ops.network import losses, reduce_loss
from ..ops.network.embedding import checked_labels
from ..ops.primitives import surrogate
from .distances import cosine_similarity, pairwise_distance
from .layer import locating, real_only
from .linear import linear

__all__ = [
    "cosine_embedding_loss", "cross_entropy", "gaussian_nll_loss", "hinge_embedding_loss",
    "huber_loss", "kl_div", "l1_loss", "linear_cross_entropy", "margin_ranking_loss", "mse_loss",
    "multi_margin_loss", "multilabel_margin_loss", "multilabel_soft_margin_loss", "nll_loss",
    "poisson_nll_loss", "smooth_l1_loss", "soft_margin_loss", "triplet_margin_loss",
    "triplet_margin_with_distance_loss",
]  # fmt: skip


def _like(x: Tensor, other: ArrayLike, what: str = "target") -> Tensor:
    """`other` in the shape of the floats `x`. Integers and Python's numbers take its dtype too."""
    other = as_tensor(other)
    pairs = zip(other.shape[::-1], x.shape[::-1], strict=False)
    if other.ndim > x.ndim or any(n not in (1, m) for n, m in pairs):
        raise ValueError(f"the {what} has shape {other.shape}, and must fit {x.shape}: reshape it")
    own = other.spec.floating and not other.spec.weak
    return ops.broadcast_to(other if own else other.astype(x.dtype), x.shape)


def _floats(x: ArrayLike) -> Tensor:
    return x if (x := as_tensor(x)).spec.floating else x.astype(float)


def _hinge(x: Tensor) -> Tensor:
    return x.clip(0, None)  # as in PyTorch, its slope at 0 is 1


def cross_entropy(
    input: ArrayLike,
    target: ArrayLike,
    weight: ArrayLike = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """`nts.cross_entropy` of logits that are (C,) or (N, C, ...)."""
    x, extras = as_tensor(input), {"weight": weight, "label_smoothing": label_smoothing}
    return ops.cross_entropy(x, target, int(x.ndim > 1), reduction, ignore_index, **extras)


def nll_loss(
    input: ArrayLike,
    target: ArrayLike,
    weight: ArrayLike = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
) -> Tensor:
    """Minus the log-probabilities, (C,) or (N, C, ...), at the labels."""
    x, settings = as_tensor(input), {"reduction": reduction, "ignore_index": ignore_index}
    return losses.nll_loss(x, target, weight, axis=int(x.ndim > 1), **settings)


def smooth_l1_loss(
    input: ArrayLike, target: ArrayLike, *, reduction: str = "mean", beta: float = 1.0
) -> Tensor:
    """`huber_loss`, scaled so that its straight parts have slope 1."""
    if beta == 0:
        return ops.l1_loss(input, target, reduction)
    return ops.huber_loss(input, target, reduction, beta) / float(beta)


def kl_div(
    input: ArrayLike, target: ArrayLike, *, reduction: str = "mean", log_target: bool = False
) -> Tensor:
    """The divergence of the log-probabilities `input` from `target`. "batchmean" is per sample."""
    return losses.kl_div(input, target, reduction=reduction, log_target=bool(log_target))


def linear_cross_entropy(
    input: ArrayLike,
    linear_weight: ArrayLike,
    target: ArrayLike,
    *,
    linear_bias: ArrayLike = None,
    weight: ArrayLike = None,
    reduction: str = "mean",
    ignore_index: int | None = None,
    label_smoothing: float = 0.0,
) -> Tensor:
    """`cross_entropy` of `linear(input, linear_weight, linear_bias)`."""
    x, w = as_tensor(input), as_tensor(linear_weight)
    logits = linear(x, w.reshape(-1, w.shape[-1])).reshape(*x.shape[:-1], *w.shape[:-1])
    return cross_entropy(
        logits if linear_bias is None else logits + linear_bias,
        *(target, weight),
        ignore_index=-100 if ignore_index is None else ignore_index,
        reduction=reduction,
        label_smoothing=label_smoothing,
    )


def _weighted(loss: Callable[..., Tensor], x: Any, target: Any, weight: Any, how: str) -> Tensor:
    if weight is None:
        return loss(x, target, how)
    each = loss(x, target, "none")
    weight = _like(each, weight, "weight")
    if str(how).lower() == "mean":
        return (each * weight).sum() / weight.sum()
    return reduce_loss(each * weight, how)


@locating
def mse_loss(
    input: ArrayLike, target: ArrayLike, reduction: str = "mean", *, weight: ArrayLike = None
) -> Tensor:
    """The squared difference. With a `weight` for each element, the mean is a weighted one."""
    return _weighted(ops.mse_loss, input, target, weight, reduction)


@locating
def l1_loss(
    input: ArrayLike, target: ArrayLike, reduction: str = "mean", *, weight: ArrayLike = None
) -> Tensor:
    """The absolute difference. With a `weight` for each element, the mean is a weighted one."""
    return _weighted(ops.l1_loss, input, target, weight, reduction)


@locating
def huber_loss(
    input: ArrayLike,
    target: ArrayLike,
    reduction: str = "mean",
    delta: float = 1.0,
    weight: ArrayLike = None,
) -> Tensor:
    """`nts.huber_loss`, with each element's loss times its `weight`."""
    if weight is None:
        return ops.huber_loss(input, target, reduction, delta)
    each = ops.huber_loss(input, target, "none", delta)
    return reduce_loss(each * _like(each, weight, "weight"), reduction)


@real_only
def poisson_nll_loss(
    input: ArrayLike,
    target: ArrayLike,
    log_input: bool = True,
    full: bool = False,
    *,
    eps: float = 1e-8,
    reduction: str = "mean",
) -> Tensor:
    """Minus the log-likelihood of counts. `full` adds Stirling's `log(target!)`."""
    counts = _like(x := _floats(input), target)
    each = ops.exp(x) - counts * x if log_input else x - counts * ops.log(x + eps)
    if full:
        n = ops.where(counts > 1, counts, 1)
        each = each + ops.where(counts > 1, n * ops.log(n) - n + 0.5 * ops.log(2 * pi * n), 0)
    return reduce_loss(each, reduction)


@real_only
def gaussian_nll_loss(
    input: ArrayLike,
    target: ArrayLike,
    var: ArrayLike,
    full: bool = False,
    eps: float = 1e-6,
    reduction: str = "mean",
) -> Tensor:
    """Minus the log-likelihood under means `input` and variances `var`, held above `eps`."""
    x, var = _floats(input), as_tensor(var)
    var = _like(x, var[..., None] if var.ndim and var.shape == x.shape[:-1] else var, "variance")
    var = require(var, ~(var < 0), message="a variance is negative")
    var = surrogate(ops.maximum(var, eps), var)  # a variance below `eps` is still trained
    each = 0.5 * (ops.log(var) + ops.square((x - _like(x, target)) / ops.sqrt(var)))
    return reduce_loss(each + 0.5 * log(2 * pi) if full else each, reduction)


@locating
def soft_margin_loss(input: ArrayLike, target: ArrayLike, *, reduction: str = "mean") -> Tensor:
    """`log(1 + exp(-target * input))`, for targets of ±1."""
    return reduce_loss(ops.softplus(-(x := _floats(input)) * _like(x, target)), reduction)


@locating
def multilabel_soft_margin_loss(
    input: ArrayLike, target: ArrayLike, weight: ArrayLike = None, *, reduction: str = "mean"
) -> Tensor:
    """`binary_cross_entropy_with_logits`, averaged over the classes of the last axis."""
    each = ops.binary_cross_entropy_with_logits(input, target, weight, "none")
    return reduce_loss(each.mean(-1), reduction)


@real_only
def hinge_embedding_loss(
    input: ArrayLike, target: ArrayLike, margin: float = 1.0, *, reduction: str = "mean"
) -> Tensor:
    """The input where the target is 1, and where it is −1 what the input lacks of `margin`."""
    signs = _like(x := _floats(input), target)
    each = ops.where(signs != -1, x, 0) + ops.where(signs != 1, _hinge(margin - x), 0)
    return reduce_loss(each, reduction)


@real_only
def margin_ranking_loss(
    input1: ArrayLike,
    input2: ArrayLike,
    target: ArrayLike,
    margin: float = 0.0,
    *,
    reduction: str = "mean",
) -> Tensor:
    """What `target * (input1 - input2)` lacks of `margin`."""
    x, y = _floats(input1), _floats(input2)
    if x.ndim != y.ndim:
        raise ValueError(f"the inputs have shapes {x.shape} and {y.shape}: reshape one of them")
    return reduce_loss(_hinge(margin - (lead := x - y) * _like(lead, target)), reduction)


@locating
def cosine_embedding_loss(
    input1: ArrayLike,
    input2: ArrayLike,
    target: ArrayLike,
    margin: float = 0.0,
    *,
    reduction: str = "mean",
) -> Tensor:
    """`1 - cosine` where the target is 1, and where it is −1 the cosine's excess over `margin`."""
    signs = _like(cosine := cosine_similarity(input1, input2, -1, 1e-6), target)
    each = ops.where(signs == 1, 1 - cosine, ops.where(signs == -1, _hinge(cosine - margin), 0))
    return reduce_loss(each, reduction)


@locating
def triplet_margin_with_distance_loss(
    anchor: ArrayLike,
    positive: ArrayLike,
    negative: ArrayLike,
    *,
    distance_function: Callable[..., Tensor] | None = None,
    margin: float = 1.0,
    swap: bool = False,
    reduction: str = "mean",
) -> Tensor:
    """What the anchor's distance from `negative` lacks of that from `positive` plus `margin`."""
    anchor, positive, negative = map(as_tensor, (anchor, positive, negative))
    if not anchor.ndim == positive.ndim == negative.ndim:
        raise ValueError(f"shapes {anchor.shape}, {positive.shape} and {negative.shape} differ")
    distance = distance_function or pairwise_distance
    far = distance(anchor, negative)
    far = ops.minimum(far, distance(positive, negative)) if swap else far
    return reduce_loss(_hinge(margin + distance(anchor, positive) - far), reduction)


def triplet_margin_loss(
    anchor: ArrayLike,
    positive: ArrayLike,
    negative: ArrayLike,
    margin: float = 1.0,
    p: float = 2.0,
    eps: float = 1e-6,
    swap: bool = False,
    *,
    reduction: str = "mean",
) -> Tensor:
    """`triplet_margin_with_distance_loss` in the `p`-norm."""
    return triplet_margin_with_distance_loss(
        *(anchor, positive, negative),
        distance_function=partial(pairwise_distance, p=p, eps=eps),
        margin=margin,
        swap=swap,
        reduction=reduction,
    )


@locating
def multi_margin_loss(
    input: ArrayLike,
    target: ArrayLike,
    p: int = 1,
    margin: float = 1.0,
    weight: ArrayLike = None,
    *,
    reduction: str = "mean",
) -> Tensor:
    """What the label's score lacks of a lead of `margin` over each other, to the power `p`."""
    x, labels = _floats(input), as_tensor(target)
    if x.ndim not in (1, 2) or labels.size != x.size // max(x.shape[-1], 1) or p not in (1, 2):
        raise ValueError(f"scores of shape {x.shape} need a label for each row, and p is 1 or 2")
    at = checked_labels(labels, x.shape[-1], "classes").reshape(*x.shape[:-1], 1)
    lacks = ops.relu(margin - ops.take_along_axis(x, at) + x) ** p
    each = ops.where(at == ops.arange(x.shape[-1]), 0, lacks).mean(-1)
    if weight is not None:
        each = each * _like(x[(0,) * (x.ndim - 1)], weight, "weight")[at[..., 0]].astype(x.dtype)
    return reduce_loss(each.reshape(labels.shape), reduction)


@locating
def multilabel_margin_loss(
    input: ArrayLike, target: ArrayLike, *, reduction: str = "mean"
) -> Tensor:
    """`multi_margin_loss` for several labels. Each row of `target` lists them, up to a −1."""
    x, labels = _floats(input), as_tensor(target)
    if x.ndim not in (1, 2) or labels.shape != x.shape or labels.dtype.kind not in "iu":
        raise ValueError(f"scores of shape {x.shape} need integer labels of that shape")
    message = f"the label {{}} is out of range for {(classes := x.shape[-1])} classes"
    labels = in_range(labels, low=-1, high=classes, message=message)
    listed = ops.cumsum(labels < 0, -1) == 0
    is_label = ((labels[..., None] == ops.arange(classes)) & listed[..., None]).any(-2)
    leads = ops.take_along_axis(x, labels)[..., None] - x[..., None, :]
    lacks = ops.where(listed[..., None] & ~is_label[..., None, :], ops.relu(1 - leads), 0)
    return reduce_loss(lacks.sum((-2, -1)) / classes, reduction)
