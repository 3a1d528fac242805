"""Layers that standardise their input."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..core.errors import located
from ..core.mode import no_grad
from ..core.tensor import Tensor, as_tensor
from ..names.layouts import Layout
from ..names.opcodes import OpCode
from ..ops import astype, pad, sliding_window_view, sqrt, stop_gradient, to_layout
from ..ops.arguments import ArrayLike, integers
from ..ops.declaration import declare
from ..ops.network import normalisation as norm
from ..ops.primitives import regroup
from . import init
from .layer import (
    Layer,
    batched,
    cast_input,
    channel_axis,
    locating,
    parameter,
    per_channel,
    planar,
    real_only,
)
from .module import Parameter
from .state import new_state, replace

__all__ = [
    "batch_norm", "group_norm", "instance_norm", "layer_norm", "local_response_norm", "rms_norm",
]  # fmt: skip

Shape = int | Sequence[int]


def _trailing(x: Tensor, normalized_shape: Shape) -> dict[str, int]:
    shape = integers(normalized_shape)
    if x.shape[-len(shape) :] != shape:
        raise located(ValueError(f"the input's shape {x.shape} does not end in {shape}"))
    return {"count": len(shape)} if len(shape) > 1 else {}


def layer_norm(
    input: ArrayLike,
    normalized_shape: Shape,
    weight: ArrayLike = None,
    bias: ArrayLike = None,
    eps: float = 1e-5,
) -> Tensor:
    """`nts.layer_norm` over the last axes, which have `normalized_shape`."""
    x = as_tensor(input)
    return norm.last_axes_norm(x, weight, bias, eps=float(eps), **_trailing(x, normalized_shape))


def rms_norm(
    input: ArrayLike, normalized_shape: Shape, weight: ArrayLike = None, eps: float | None = None
) -> Tensor:
    """`nts.rms_norm` over the last axes, which have `normalized_shape`."""
    x, eps = as_tensor(input), eps and float(eps)
    return norm.last_axes_rms_norm(x, weight, eps=eps, **_trailing(x, normalized_shape))


@declare("batch_norm", OpCode.FUNC_BATCHNORM, results=3)
def _batch_norm(
    x: Tensor, mean: Any, variance: Any, weight: Any, bias: Any, eps: float
) -> tuple[Tensor, ...]:
    """The result, and the mean and unbiased variance: the batch's, unless they are given."""
    axis, wide = channel_axis(x), norm.widened(x)
    centre, spread, weight, bias = per_channel(x, mean, variance, weight, bias)
    if mean is not None:
        y = (wide - centre) * (1 / sqrt(spread + eps))
        return norm.affine(y, x, weight, bias), mean, variance
    if (count := x.size // max(x.shape[axis], 1)) < 2:
        raise ValueError("training needs two values or more for each channel: use a larger batch")
    axes = tuple(n for n in range(x.ndim) if n != axis)
    mean, variance = (regroup(each, shape=(x.shape[axis],)) for each in norm.moments(wide, axes))
    y = norm.affine(norm.standardise(wide, axes=axes, eps=eps, centred=True), x, weight, bias)
    return y, stop_gradient(mean), stop_gradient(variance * (count / (count - 1)))


def _follow(running: list[Any], statistics: list[Tensor], momentum: float | Tensor) -> None:
    """Move the running mean and variance, if there are any, towards these."""
    for old in running:
        if not isinstance(old, Tensor) or old.shape != statistics[0].shape or len(running) < 2:
            message = f"the running statistics must be two tensors of shape {statistics[0].shape}"
            raise located(ValueError(message))
    with no_grad():
        for old, new in zip(running, statistics, strict=False):
            replace(old, astype(old * (1 - momentum) + new * momentum, old.dtype))


def batch_norm(
    input: ArrayLike,
    running_mean: Any,
    running_var: Any,
    weight: ArrayLike = None,
    bias: ArrayLike = None,
    training: bool = False,
    momentum: float | Tensor = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Standardise each channel. `training` uses the batch's statistics, and updates the others."""
    running = [each for each in (running_mean, running_var) if each is not None]
    if not training:
        if len(running) < 2:
            raise located(ValueError("outside training, batch_norm needs the running statistics"))
        return _batch_norm(input, *running, weight, bias, eps=float(eps))[0]
    y, *statistics = _batch_norm(input, None, None, weight, bias, eps=float(eps))
    _follow(running, statistics, momentum)
    return y


@declare("group_norm", OpCode.FUNC_LAYERNORM)
def _group_norm(x: Tensor, weight: Any, bias: Any, groups: int, eps: float) -> Tensor:
    plain = to_layout(x, Layout.ANY) if x.layout else x
    if groups < 1 or plain.shape[channel_axis(plain)] % groups:
        raise ValueError(f"{plain.shape[1]} channels do not make {groups} equal groups")
    grouped = regroup(norm.widened(plain), shape=(len(x), groups, x.size // (len(x) * groups or 1)))
    y = norm.standardise(grouped, axes=(2,), eps=eps, centred=True)
    y = norm.affine(regroup(y, shape=plain.shape), plain, *per_channel(plain, weight, bias))
    return to_layout(y, x.layout) if x.layout else y


def group_norm(
    input: ArrayLike,
    num_groups: int,
    weight: ArrayLike = None,
    bias: ArrayLike = None,
    eps: float = 1e-5,
) -> Tensor:
    """Standardise each sample's groups of channels."""
    return _group_norm(input, weight, bias, groups=num_groups, eps=float(eps))


def _instance_norm(
    x: Tensor, running: list[Tensor], weight: Any, bias: Any, momentum: float, eps: float
) -> Tensor:
    if x.ndim < 3 or (count := prod(x.shape[2:])) < 2:
        raise ValueError(f"each channel needs two values or more, which shape {x.shape} lacks")
    if running:
        moments = norm.moments(norm.widened(stop_gradient(x)), tuple(range(2, x.ndim)))
        mean, variance = (each.mean(0).ravel() for each in moments)
        _follow(running, [mean, variance * (count / (count - 1))], momentum)
    return group_norm(x, x.shape[1], weight, bias, eps)


@locating
def instance_norm(
    input: ArrayLike,
    running_mean: Any = None,
    running_var: Any = None,
    weight: ArrayLike = None,
    bias: ArrayLike = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Standardise each channel of each sample, by its own statistics or by the running ones."""
    if not use_input_stats:
        return batch_norm(input, running_mean, running_var, weight, bias, eps=eps)
    running = [each for each in (running_mean, running_var) if each is not None]
    return planar(_instance_norm, as_tensor(input), running, weight, bias, momentum, eps)


@real_only
def local_response_norm(
    input: ArrayLike, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
) -> Tensor:
    """The input over `(k + alpha * m) ** beta`, with the mean square `m` of `size` channels."""

    def scaled(x: Tensor) -> Tensor:
        wide = astype(x, np.float64)  # for squares that would overflow
        squares = pad(wide * wide, {1: (size // 2, (size - 1) // 2)})
        means = sliding_window_view(squares, size, 1).mean(-1)
        return astype(wide * (k + alpha * means) ** -beta, np.result_type(x.dtype, 1.0))

    return planar(scaled, as_tensor(input))


class _Norm(Layer):
    weight: Parameter | None
    bias: Parameter | None

    def _add_parameters(self, shape: Shape, weight: bool, bias: bool, *where: Any) -> None:
        for name, wanted, fill in (("weight", weight, 1), ("bias", weight and bias, 0)):
            self.register_parameter(name, parameter(shape, *where, fill=fill) if wanted else None)  # type: ignore[misc]

    def reset_parameters(self) -> None:
        for name, each in self.named_parameters():
            init.constant_(each, name == "weight")


class LayerNorm(_Norm):
    """Mean 0 and variance 1 over the last axes, then a trained scale and shift."""

    def __init__(
        self,
        normalized_shape: Shape,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.normalized_shape, self.eps = integers(normalized_shape), eps
        self.elementwise_affine = elementwise_affine
        self._add_parameters(normalized_shape, elementwise_affine, bias, device, dtype)

    def forward(self, input: ArrayLike) -> Tensor:
        x = cast_input(input, self.weight)
        return layer_norm(x, self.normalized_shape, self.weight, self.bias, self.eps)


class RMSNorm(_Norm):
    """A mean square of 1 over the last axes, then a trained scale."""

    def __init__(
        self,
        normalized_shape: Shape,
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.normalized_shape, self.eps = integers(normalized_shape), eps
        self.elementwise_affine = elementwise_affine
        self._add_parameters(normalized_shape, elementwise_affine, False, device, dtype)

    def forward(self, input: ArrayLike) -> Tensor:
        return rms_norm(
            cast_input(input, self.weight), self.normalized_shape, self.weight, self.eps
        )


class GroupNorm(_Norm):
    """Standardises each sample's groups of channels."""

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        device: str | None = None,
        dtype: DTypeLike | None = None,
        *,
        bias: bool = True,
    ) -> None:
        if num_groups < 1 or num_channels % num_groups:
            message = f"{num_channels} channels do not make {num_groups} equal groups"
            raise located(ValueError(message))
        self.num_groups, self.num_channels = num_groups, num_channels
        self.eps, self.affine = eps, affine
        self._add_parameters(num_channels, affine, bias, device, dtype)

    def forward(self, input: ArrayLike) -> Tensor:
        x = cast_input(input, self.weight)
        return group_norm(x, self.num_groups, self.weight, self.bias, self.eps)


class _RunningNorm(_Norm):
    running_mean: Any
    running_var: Any
    num_batches_tracked: Any

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: str | None = None,
        dtype: DTypeLike | None = None,
        *,
        bias: bool = True,
    ) -> None:
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        self._add_parameters(num_features, affine, bias, device, dtype)
        zeros = np.zeros(num_features, np.float32 if dtype is None else dtype)
        start = {"running_mean": zeros, "running_var": zeros + 1, "num_batches_tracked": 0}
        for name, value in start.items():
            tensor = new_state(value, device=device)
            self.register_buffer(name, tensor if track_running_stats else None)

    def reset_running_stats(self) -> None:
        for name, each in self.named_buffers():
            init.constant_(each, name == "running_var")

    def reset_parameters(self) -> None:
        super().reset_parameters()
        self.reset_running_stats()


class _BatchNorm(_RunningNorm):
    _ranks: tuple[int, ...]

    def forward(self, input: ArrayLike) -> Tensor:
        x = cast_input(input, self.running_mean if self.weight is None else self.weight)
        if x.ndim not in self._ranks:
            ranks = " or ".join(map(str, self._ranks))
            message = f"the input needs {ranks} axes, not shape {x.shape}"
            raise located(ValueError(message), type(self).__name__)
        tracking = self.training and self.track_running_stats and self.running_mean is not None
        count = self.num_batches_tracked + 1 if tracking else None
        momentum = 1 / count if count is not None and self.momentum is None else self.momentum
        training = self.training or self.running_mean is None
        running = (self.running_mean, self.running_var) if tracking or not training else (None,) * 2
        y = batch_norm(x, *running, self.weight, self.bias, training, momentum, self.eps)  # type: ignore[call-arg]
        if count is not None:
            replace(self.num_batches_tracked, count)
        return y


class BatchNorm1d(_BatchNorm):
    """Standardises each channel of (N, C) or (N, C, L). After `eval` it uses running statistics."""

    _ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    """Standardises each channel of images. After `eval` it uses running statistics."""

    _ranks = (4,)


class BatchNorm3d(_BatchNorm):
    """Standardises each channel of volumes. After `eval` it uses running statistics."""

    _ranks = (5,)


class _InstanceNorm(_RunningNorm):
    _rank: int

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        device: str | None = None,
        dtype: DTypeLike | None = None,
        *,
        bias: bool = True,
    ) -> None:
        settings = eps, momentum, affine, track_running_stats
        super().__init__(num_features, *settings, device, dtype, bias=bias)

    def forward(self, input: ArrayLike) -> Tensor:
        x = cast_input(input, self.running_mean if self.weight is None else self.weight)
        state = self.running_mean, self.running_var, self.weight, self.bias
        own = self.training or self.running_mean is None
        return batched(instance_norm, self._rank, x, *state, own, self.momentum or 0, self.eps)


class InstanceNorm1d(_InstanceNorm):
    """Standardises each channel of each sequence."""

    _rank = 1


class InstanceNorm2d(_InstanceNorm):
    """Standardises each channel of each image."""

    _rank = 2


class InstanceNorm3d(_InstanceNorm):
    """Standardises each channel of each volume."""

    _rank = 3
