"""Distributions that are made of others."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .. import ops
from ..core.mode import no_grad
from ..core.tensor import Tensor, as_tensor
from ..ops.arguments import ArrayLike
from ..ops.primitives import Shape
from .constraints import independent
from .discrete import Categorical
from .distribution import Distribution, Validate, sum_last
from .transforms import ComposeTransform, Transform, with_axes

__all__ = ["Independent", "MixtureSameFamily", "TransformedDistribution"]


class _Wrapper(Distribution):
    has_rsample = property(lambda self: self.base_dist.has_rsample)

    def _draw(self, method: str, sample_shape: Sequence[int]) -> Tensor:
        raise NotImplementedError

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        with no_grad():  # not `stop_gradient`: a transform's cache must hold this very tensor
            return self._draw("sample", sample_shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self._draw("rsample", sample_shape)


class Independent(_Wrapper):
    """A distribution, with the last axes of its batch taken as one event."""

    def __init__(
        self,
        base_distribution: Distribution,
        reinterpreted_batch_ndims: int,
        validate_args: Validate = None,
    ) -> None:
        batch, count = base_distribution.batch_shape, reinterpreted_batch_ndims
        if not 0 <= count <= len(batch):
            raise self._refuse(f"cannot take {count} axes from the batch {batch}")
        super().__init__(
            (), batch[len(batch) - count :] + base_distribution.event_shape, validate_args
        )
        self.base_dist, self.reinterpreted_batch_ndims = base_distribution, count

    def _batch_shapes(self) -> list[Shape]:
        return [self.base_dist.batch_shape[: -self.reinterpreted_batch_ndims or None]]

    @property
    def _base(self) -> Distribution:
        own = self.event_shape[: self.reinterpreted_batch_ndims]
        return (
            self.base_dist.expand(self.batch_shape + own) if self._batch_shape else self.base_dist
        )

    support = property(
        lambda self: independent(self.base_dist.support, self.reinterpreted_batch_ndims)
    )
    mean, mode = property(lambda self: self._base.mean), property(lambda self: self._base.mode)
    variance = property(lambda self: self._base.variance)
    stddev = property(lambda self: self._base.stddev)

    def _draw(self, method: str, sample_shape: Sequence[int]) -> Tensor:
        return getattr(self._base, method)(sample_shape)

    def log_prob(self, value: ArrayLike) -> Tensor:
        return sum_last(self._base.log_prob(value), self.reinterpreted_batch_ndims)

    def entropy(self) -> Tensor:
        return sum_last(self._base.entropy(), self.reinterpreted_batch_ndims)

    def __repr__(self) -> str:
        return f"Independent({self.base_dist}, {self.reinterpreted_batch_ndims})"


class TransformedDistribution(_Wrapper):
    """The distribution of draws after one transform, or after a list of them."""

    def __init__(
        self,
        base_distribution: Distribution,
        transforms: Transform | Sequence[Transform],
        validate_args: Validate = None,
    ) -> None:
        base = base_distribution
        self.transforms = [transforms] if isinstance(transforms, Transform) else list(transforms)
        whole, own = self._whole, base.batch_shape + base.event_shape
        if len(own) < whole.domain.event_dim:
            raise self._refuse(
                f"the transform needs {whole.domain.event_dim} axes, not shape {own}"
            )
        shape = whole.forward_shape(own)
        if (needed := whole.inverse_shape(shape)) != own:  # a transform has a batch of its own
            base = base.expand(needed[: len(needed) - len(base.event_shape)])
        spare = whole.domain.event_dim - len(base.event_shape)
        self.base_dist = Independent(base, spare) if spare > 0 else base
        super().__init__((), shape[len(self.base_dist.batch_shape) :], validate_args)

    @property
    def _whole(self) -> ComposeTransform:
        return ComposeTransform(self.transforms)

    @property
    def _base(self) -> Distribution:
        return self.base_dist.expand(self.batch_shape) if self._batch_shape else self.base_dist

    def _batch_shapes(self) -> list[Shape]:
        return [self.base_dist.batch_shape]

    @property
    def support(self) -> Any:
        if not self.transforms:
            return self.base_dist.support
        return with_axes(self._whole.codomain, len(self.event_shape))

    def _draw(self, method: str, sample_shape: Sequence[int]) -> Tensor:
        return self._whole(getattr(self._base, method)(sample_shape))

    def log_prob(self, value: ArrayLike) -> Tensor:
        whole, y = self._whole, self._fitting(as_tensor(value))
        x, growth = whole.undone(y)
        if self.transforms:
            growth = sum_last(growth, len(self.event_shape) - whole.codomain.event_dim)
        return self._checked("a value", y, self.support, self._base.log_prob(x) - growth)

    def cdf(self, value: ArrayLike) -> Tensor:
        whole = self._whole
        below = self._base.cdf(whole.inv(value))
        return ops.where(as_tensor(whole.sign) > 0, below, 1 - below)

    def icdf(self, value: ArrayLike) -> Tensor:
        whole, q = self._whole, as_tensor(value)
        return whole(self._base.icdf(ops.where(as_tensor(whole.sign) > 0, q, 1 - q)))


class MixtureSameFamily(Distribution):
    """A mixture of the distributions along the last axis of the components' batch."""

    def __init__(
        self,
        mixture_distribution: Categorical,
        component_distribution: Distribution,
        validate_args: Validate = None,
    ) -> None:
        super().__init__((), component_distribution.event_shape, validate_args)
        self.mixture_distribution = mixture_distribution
        self.component_distribution = component_distribution
        if not isinstance(mixture_distribution, Categorical):
            raise self._refuse("the weights must be a Categorical")
        batch, count = component_distribution.batch_shape, mixture_distribution._classes
        if batch[-1:] != (count,):
            raise self._refuse(f"{count} weights do not fit components with the batch {batch}")
        self._hold(validate_args)  # it checks that the batches broadcast

    def _batch_shapes(self) -> list[Shape]:
        return [self.mixture_distribution.batch_shape, self.component_distribution.batch_shape[:-1]]

    support = property(lambda self: self.component_distribution.support)

    @property
    def _axis(self) -> int:
        """That of the components, in their draws."""
        return -1 - len(self.event_shape)

    def _averaged(self, x: Tensor) -> Tensor:
        weights = self.mixture_distribution.probs
        total = (weights.reshape(weights.shape + (1,) * len(self.event_shape)) * x).sum(self._axis)
        return self._over_batch(total, self.event_shape)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        batch, parts = self.batch_shape, self.component_distribution
        chosen = self.mixture_distribution.expand(batch).sample(sample_shape)
        drawn = parts.expand(batch + parts.batch_shape[-1:]).sample(sample_shape)
        chosen = chosen.reshape(chosen.shape + (1,) * -self._axis)
        return ops.take_along_axis(drawn, chosen, self._axis).squeeze(self._axis)

    def log_prob(self, value: ArrayLike) -> Tensor:
        x = ops.expand_dims(self._fitting(as_tensor(value)), self._axis)
        logs = self.component_distribution.log_prob(x) + self.mixture_distribution.logits
        return self._over_batch(ops.logsumexp(logs, -1))

    def cdf(self, value: ArrayLike) -> Tensor:
        return self._averaged(self.component_distribution.cdf(ops.expand_dims(value, self._axis)))

    @property
    def mean(self) -> Tensor:
        return self._averaged(self.component_distribution.mean)

    @property
    def variance(self) -> Tensor:
        parts = self.component_distribution
        gaps = parts.mean - ops.expand_dims(self.mean, self._axis)
        return self._averaged(parts.variance + gaps * gaps)
