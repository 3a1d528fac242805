"""Elements, or whole channels, dropped at random while training."""

from __future__ import annotations

from collections.abc import Callable

from .. import ops
from ..core.tensor import Tensor, as_tensor
from ..ops.arguments import ArrayLike
from ..ops.network.dropout import drop, probability
from ..ops.random_state import fresh_key, uniform_random
from .activations import SELU_ALPHA, SELU_SCALE
from .layer import Layer, by_rank, channel_axis, real_only

__all__ = [
    "alpha_dropout",
    "dropout",
    "dropout1d",
    "dropout2d",
    "dropout3d",
    "feature_alpha_dropout",
]


def dropout(
    input: ArrayLike, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """`nts.dropout`."""
    return ops.dropout(input, p, training)


def _one_a_channel(x: Tensor, batch: bool = True) -> tuple[int, ...]:
    axes = (0, channel_axis(x)) if batch else (0,)
    return tuple(n if axis in axes else 1 for axis, n in enumerate(x.shape))


def _channel_dropout(
    rank: int, input: ArrayLike, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """Dropout of whole channels, which lie along axis 1 unless the layout is NHWC."""
    p, x = probability(p), as_tensor(input)
    # As in PyTorch, `dropout2d` takes three axes for (N, C, L), and not for a single image.
    shape = _one_a_channel(x, batch=rank == 2 or x.ndim != rank + 1)
    return drop(x, fresh_key(), p=p, shape=shape) if training and p else x


dropout1d, dropout2d, dropout3d = by_rank(_channel_dropout, "dropout{}d")


def _saturated(x: Tensor, p: float, training: bool, shape: tuple[int, ...]) -> Tensor:
    if not (probability(p) and training):
        return x
    lowest = -SELU_ALPHA * SELU_SCALE
    scale = ((1 - p) * (1 + p * lowest**2)) ** -0.5 if p < 1 else 0.0
    kept = uniform_random(fresh_key(), shape=shape, dtype="float32") >= p
    return (ops.where(kept, x, lowest) - p * lowest) * scale


@real_only
def alpha_dropout(
    input: ArrayLike, p: float = 0.5, training: bool = False, inplace: bool = False
) -> Tensor:
    """Dropout for `selu`: elements drop to its lowest value, and the mean and variance stay."""
    return _saturated(x := as_tensor(input), p, training, x.shape)


@real_only
def feature_alpha_dropout(
    input: ArrayLike, p: float = 0.5, training: bool = False, inplace: bool = False
) -> Tensor:
    """`alpha_dropout` of whole channels."""
    return _saturated(x := as_tensor(input), p, training, _one_a_channel(x))


class _Dropout(Layer):
    _drop: Callable[..., Tensor]

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        self.p = probability(p)

    def forward(self, input: ArrayLike) -> Tensor:
        return type(self)._drop(input, self.p, self.training)


class Dropout(_Dropout):
    """While training, zeroes each element with probability `p`, and scales the rest up."""

    _drop = dropout


class Dropout1d(_Dropout):
    """`Dropout` of whole channels of sequences."""

    _drop = dropout1d


class Dropout2d(_Dropout):
    """`Dropout` of whole channels of images."""

    _drop = dropout2d


class Dropout3d(_Dropout):
    """`Dropout` of whole channels of volumes."""

    _drop = dropout3d


class AlphaDropout(_Dropout):
    """Dropout that keeps the mean and the variance of `SELU`'s results."""

    _drop = alpha_dropout


class FeatureAlphaDropout(_Dropout):
    """`AlphaDropout` of whole channels."""

    _drop = feature_alpha_dropout
