"""Losses under PyTorch's conventions, where the classes lie along axis 1."""

from __future__ import annotations

from typing import Any

from .. import ops
from ..core.tensor import Tensor, as_tensor
from ..ops.arguments import ArrayLike
from ..ops.network import losses
from .layer import Layer

__all__ = [
    "BCELoss", "BCEWithLogitsLoss", "CrossEntropyLoss", "HuberLoss", "KLDivLoss", "L1Loss",
    "MSELoss", "NLLLoss", "SmoothL1Loss",
]  # fmt: skip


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


class _Loss(Layer):
    def __init__(self, *, reduction: str = "mean") -> None:
        self.reduction = reduction


class MSELoss(_Loss):
    """The squared difference."""

    def forward(self, input: ArrayLike, target: ArrayLike) -> Tensor:
        return ops.mse_loss(input, target, self.reduction)


class L1Loss(_Loss):
    """The absolute difference."""

    def forward(self, input: ArrayLike, target: ArrayLike) -> Tensor:
        return ops.l1_loss(input, target, self.reduction)


class HuberLoss(Layer):
    """Half the squared difference up to `delta`, and a straight line from there."""

    def __init__(self, reduction: str = "mean", delta: float = 1.0) -> None:
        self.reduction, self.delta = reduction, delta

    def forward(self, input: ArrayLike, target: ArrayLike) -> Tensor:
        return ops.huber_loss(input, target, self.reduction, self.delta)


class SmoothL1Loss(Layer):
    """The absolute difference, rounded off within `beta` of 0."""

    def __init__(self, *, reduction: str = "mean", beta: float = 1.0) -> None:
        self.reduction, self.beta = reduction, beta

    def forward(self, input: ArrayLike, target: ArrayLike) -> Tensor:
        return smooth_l1_loss(input, target, reduction=self.reduction, beta=self.beta)


class KLDivLoss(Layer):
    """The Kullback-Leibler divergence. The input is log-probabilities."""

    def __init__(self, *, reduction: str = "mean", log_target: bool = False) -> None:
        self.reduction, self.log_target = reduction, log_target

    def forward(self, input: ArrayLike, target: ArrayLike) -> Tensor:
        return kl_div(input, target, reduction=self.reduction, log_target=self.log_target)


class _WeightedLoss(Layer):
    weight: Any

    def __init__(self, weight: ArrayLike = None, *, reduction: str = "mean") -> None:
        self.register_buffer("weight", weight)
        self.reduction = reduction


class BCELoss(_WeightedLoss):
    """The cross-entropy of probabilities of yes against no."""

    def forward(self, input: ArrayLike, target: ArrayLike) -> Tensor:
        return ops.binary_cross_entropy(input, target, self.weight, self.reduction)


class BCEWithLogitsLoss(_WeightedLoss):
    """`BCELoss` of `sigmoid(input)`, exact for logits of any size."""

    pos_weight: Any

    def __init__(
        self, weight: ArrayLike = None, *, reduction: str = "mean", pos_weight: ArrayLike = None
    ) -> None:
        super().__init__(weight, reduction=reduction)
        self.register_buffer("pos_weight", pos_weight)

    def forward(self, input: ArrayLike, target: ArrayLike) -> Tensor:
        settings = self.weight, self.reduction, self.pos_weight
        return ops.binary_cross_entropy_with_logits(input, target, *settings)


class NLLLoss(_WeightedLoss):
    """Minus the log-probabilities at the labels."""

    def __init__(
        self, weight: ArrayLike = None, *, ignore_index: int = -100, reduction: str = "mean"
    ) -> None:
        super().__init__(weight, reduction=reduction)
        self.ignore_index = ignore_index

    def forward(self, input: ArrayLike, target: ArrayLike) -> Tensor:
        return nll_loss(
            input, target, self.weight, ignore_index=self.ignore_index, reduction=self.reduction
        )


class CrossEntropyLoss(_WeightedLoss):
    """The cross-entropy of logits, (N, C, ...), against labels or probabilities."""

    def __init__(
        self,
        weight: ArrayLike = None,
        *,
        ignore_index: int = -100,
        reduction: str = "mean",
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(weight, reduction=reduction)
        self.ignore_index, self.label_smoothing = ignore_index, label_smoothing

    def forward(self, input: ArrayLike, target: ArrayLike) -> Tensor:
        return cross_entropy(
            *(input, target, self.weight),
            ignore_index=self.ignore_index,
            reduction=self.reduction,
            label_smoothing=self.label_smoothing,
        )
