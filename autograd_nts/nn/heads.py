"""Last layers that compute their own loss."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from math import prod
from typing import Any, NamedTuple

from numpy.typing import DTypeLike

from .. import ops
from ..core.errors import located
from ..core.tensor import Tensor, as_tensor
from ..ops.arguments import ArrayLike
from .containers import ModuleList, Sequential
from .layer import Layer, cast_input
from .linear import Linear
from .losses import linear_cross_entropy, nll_loss


class LinearCrossEntropyLoss(Layer):
    """`CrossEntropyLoss` of a `Linear` layer of its own."""

    weight: Tensor | None

    def __init__(
        self,
        in_features: int,
        num_classes: int,
        *,
        out_features: Sequence[int] = (),
        bias: bool = False,
        device: str | None = None,
        dtype: DTypeLike | None = None,
        reduction: str = "mean",
        weight: ArrayLike = None,
        ignore_index: int | None = None,
        label_smoothing: float = 0.0,
    ) -> None:
        self.in_features, self.num_classes = in_features, num_classes
        self.out_features, self.reduction = tuple(out_features), reduction
        self.ignore_index, self.label_smoothing = ignore_index, label_smoothing
        self.register_buffer("weight", weight)
        self.linear = Linear(in_features, num_classes * prod(out_features), bias, device, dtype)

    def forward(self, input: ArrayLike, target: ArrayLike) -> Tensor:
        shape, w, b = (self.num_classes, *self.out_features), self.linear.weight, self.linear.bias
        return linear_cross_entropy(
            *(cast_input(input, w), w.reshape(*shape, self.in_features), target),
            linear_bias=None if b is None else b.reshape(shape),
            weight=self.weight,
            reduction=self.reduction,
            ignore_index=self.ignore_index,
            label_smoothing=self.label_smoothing,
        )


class AdaptiveOutput(NamedTuple):
    output: Tensor  # the log-probability of each target
    loss: Tensor


class AdaptiveLogSoftmaxWithLoss(Layer):
    """A softmax over classes that are sorted by frequency. Rare ones share narrower layers."""

    def __init__(
        self,
        in_features: int,
        n_classes: int,
        cutoffs: Sequence[int],
        div_value: float = 4.0,
        head_bias: bool = False,
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.in_features, self.n_classes, self.cutoffs = (
            in_features,
            n_classes,
            [*cutoffs, n_classes],
        )
        self.div_value, self.head_bias = div_value, head_bias
        if not cutoffs or any(a >= b for a, b in pairwise([0, *self.cutoffs])):
            raise located(ValueError(f"cutoffs must rise from above 0 to below {n_classes}"))
        self.head = Linear(in_features, cutoffs[0] + len(cutoffs), head_bias, device, dtype)
        self.tail = ModuleList()
        for n, (start, stop) in enumerate(pairwise(self.cutoffs), 1):
            widths = pairwise((in_features, int(in_features // div_value**n), stop - start))
            self.tail.append(Sequential(*(Linear(*x, False, device, dtype) for x in widths)))

    def log_prob(self, input: ArrayLike) -> Tensor:
        """The log-probabilities of all classes."""
        head, common = ops.log_softmax(self.head(input)), self.cutoffs[0]
        rare = (
            ops.log_softmax(x(input)) + head[..., n, None] for n, x in enumerate(self.tail, common)
        )
        return ops.concatenate([head[..., :common], *rare], -1)

    def predict(self, input: ArrayLike) -> Tensor:
        """The likeliest class."""
        return self.log_prob(input).argmax(-1)

    def forward(self, input_: ArrayLike, target_: ArrayLike) -> Any:
        losses = nll_loss(self.log_prob(input_), as_tensor(target_), reduction="none")
        return AdaptiveOutput(-losses, losses.mean())
