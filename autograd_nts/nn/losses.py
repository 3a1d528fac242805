"""Losses under PyTorch's conventions, where the classes lie along axis 1."""

from __future__ import annotations

from .. import ops
from ..core.tensor import Tensor, as_tensor
from ..ops.arguments import ArrayLike
from ..ops.network import losses

__all__ = ["cross_entropy", "kl_div", "nll_loss", "smooth_l1_loss"]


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
