"""Invertible functions, with the logarithms of their Jacobians."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from copy import copy
from typing import Any

import numpy as np

from .. import ops
from ..core.errors import located
from ..core.tensor import Tensor, as_tensor
from ..ir.nodes import broadcast_shapes
from ..ops import log_expit
from ..ops.arguments import ArrayLike, integers
from ..ops.primitives import Shape, broadcast
from . import constraints
from .constraints import independent, positive, real, real_vector
from .container import Container
from .distribution import Distribution, sum_last

__all__ = [
    "AbsTransform", "AffineTransform", "ComposeTransform", "CumulativeDistributionTransform",
    "ExpTransform", "IndependentTransform", "LowerCholeskyTransform", "PositiveDefiniteTransform",
    "PowerTransform", "ReshapeTransform", "SigmoidTransform", "SoftmaxTransform",
    "SoftplusTransform", "StickBreakingTransform", "TanhTransform", "Transform",
    "identity_transform",
]  # fmt: skip

_NO_SETTINGS = ("_parts", "_last", "_cache_size", "__doc__")


class Transform(Container):
    """A subclass gives `_call`, `_inverse`, `log_abs_det_jacobian`, `domain` and `codomain`.

    With `cache_size=1` it remembers its last pair. Inverting a draw is then exact where the
    function has rounded, as `tanh` does to 1.
    """

    bijective, _cache_size = False, 0
    _last: Any
    domain: Any
    codomain: Any

    def __init__(self, cache_size: int = 0) -> None:
        if cache_size not in (0, 1):
            raise located(ValueError(f"cache_size is 0 or 1, not {cache_size}"))
        self._cache_size = cache_size

    def _through(self, side: int, given: ArrayLike) -> Tensor:
        """From the `side` of the pair, to its other."""
        given = as_tensor(given)
        if (last := self._parts.get("_last")) and last[side] is given:
            return last[1 - side]
        found = self._inverse(given) if side else self._call(given)
        if self._cache_size:
            self._last = (found, given) if side else (given, found)
        return found

    def __call__(self, x: ArrayLike) -> Tensor:
        return self._through(0, x)

    def _call(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def _inverse(self, y: Tensor) -> Tensor:
        raise NotImplementedError

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        """The logarithm of the factor by which volumes grow from `x` to its image `y`."""
        raise located(NotImplementedError(f"{self} has no Jacobian, for it is not invertible"))

    @property
    def inv(self) -> Transform:
        """The inverse."""
        return _Inverse(self)

    @property
    def sign(self) -> Any:
        """1 if a function of single numbers increases, and −1 if it decreases."""
        raise located(NotImplementedError(f"{self} is not a monotone function of one number"))

    @property
    def event_dim(self) -> int:
        """The number of axes that it works on together."""
        return max(self.domain.event_dim, self.codomain.event_dim)

    def with_cache(self, cache_size: int = 1) -> Transform:
        """The same, with another `cache_size`."""
        twin = copy(self)
        twin._cache_size, twin._last = cache_size, None
        return twin

    def forward_shape(self, shape: Shape) -> Shape:
        """The shape of the image of a tensor of this shape."""
        return shape

    def inverse_shape(self, shape: Shape) -> Shape:
        """The shape of the tensor that has an image of this shape."""
        return shape

    def __eq__(self, other: object) -> bool:
        """Transforms are equal if they are of one kind, and have the same tensors and settings."""

        def settings(transform: Any) -> Any:
            own = (vars(transform) | transform._parts).items()
            return {name: _identity(x) for name, x in own if name not in _NO_SETTINGS}

        return type(self) is type(other) and settings(self) == settings(other)

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


def _identity(x: Any) -> Any:
    return id(x) if isinstance(x, Tensor) else x


class _Inverse(Transform):
    def __init__(self, inverted: Transform) -> None:
        self.inverted, self.bijective = inverted, inverted.bijective

    domain = property(lambda self: self.inverted.codomain)
    codomain = property(lambda self: self.inverted.domain)
    sign, inv = property(lambda self: self.inverted.sign), property(lambda self: self.inverted)

    def _call(self, x: Tensor) -> Tensor:
        return self.inverted._through(1, x)

    def _inverse(self, y: Tensor) -> Tensor:
        return self.inverted(y)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return -self.inverted.log_abs_det_jacobian(y, x)

    def forward_shape(self, shape: Shape) -> Shape:
        return self.inverted.inverse_shape(shape)

    def inverse_shape(self, shape: Shape) -> Shape:
        return self.inverted.forward_shape(shape)


def with_axes(constraint: Any, count: int) -> Any:
    spare = count - constraint.event_dim
    return independent(constraint, spare) if spare else constraint


class ComposeTransform(Transform):
    """The `parts`, one after another."""

    def __init__(self, parts: Iterable[Transform], cache_size: int = 0) -> None:
        self.parts = [each.with_cache(cache_size) if cache_size else each for each in parts]
        self.bijective = all(each.bijective for each in self.parts)

    def _event_axes(self) -> list[int]:
        """The fewest that an event can have before each part, and after the last."""
        counts, spare = [0], 0
        for each in self.parts:
            spare = max(spare, each.domain.event_dim - counts[-1])
            counts.append(counts[-1] + each.codomain.event_dim - each.domain.event_dim)
        return [n + spare for n in counts]

    @property
    def domain(self) -> Any:
        return with_axes(self.parts[0].domain, self._event_axes()[0]) if self.parts else real

    @property
    def codomain(self) -> Any:
        return with_axes(self.parts[-1].codomain, self._event_axes()[-1]) if self.parts else real

    @property
    def sign(self) -> Any:
        return math.prod(each.sign for each in self.parts)

    def _call(self, x: Tensor) -> Tensor:
        for each in self.parts:
            x = each(x)
        return x

    def _inverse(self, y: Tensor) -> Tensor:
        for each in reversed(self.parts):
            y = each.inv(y)
        return y

    def undone(self, y: Tensor) -> tuple[Tensor, Any]:
        """The `x` of which `y` is the image, and `log_abs_det_jacobian` there."""
        total: Any = 0
        for each, axes in zip(self.parts[::-1], self._event_axes()[-2::-1], strict=True):
            x = each.inv(y)
            total, y = total + _per_event(each, x, y, axes), x
        return y, total

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        total: Any = 0 if self.parts else ops.zeros_like(x)
        for each, axes in zip(self.parts, self._event_axes(), strict=False):
            image = each(x)
            total, x = total + _per_event(each, x, image, axes), image
        return total

    def forward_shape(self, shape: Shape) -> Shape:
        for each in self.parts:
            shape = each.forward_shape(shape)
        return shape

    def inverse_shape(self, shape: Shape) -> Shape:
        for each in reversed(self.parts):
            shape = each.inverse_shape(shape)
        return shape


def _per_event(transform: Transform, x: Tensor, y: Tensor, axes: int) -> Tensor:
    return sum_last(transform.log_abs_det_jacobian(x, y), axes - transform.domain.event_dim)


identity_transform = ComposeTransform([])
identity_transform.__doc__ = "The transform that changes nothing."


class IndependentTransform(ComposeTransform):
    """A transform, with more of the last axes in each event."""

    def __init__(
        self, base_transform: Transform, reinterpreted_batch_ndims: int, cache_size: int = 0
    ) -> None:
        super().__init__([base_transform], cache_size)
        self.reinterpreted_batch_ndims = reinterpreted_batch_ndims

    def _event_axes(self) -> list[int]:
        return [n + self.reinterpreted_batch_ndims for n in super()._event_axes()]


class _Increasing(Transform):
    bijective, sign, domain = True, 1, real


class ExpTransform(_Increasing):
    """`exp(x)`."""

    codomain, _call, _inverse = positive, staticmethod(ops.exp), staticmethod(ops.log)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return x


class SigmoidTransform(_Increasing):
    """`sigmoid(x)`, which as in PyTorch is kept off 0 and 1."""

    codomain = constraints.unit_interval

    def _call(self, x: Tensor) -> Tensor:
        return inside_unit(ops.sigmoid(x))

    def _inverse(self, y: Tensor) -> Tensor:
        return ops.logit(inside_unit(y))

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return log_expit(x) + log_expit(-x)


def inside_unit(x: Tensor) -> Tensor:
    """`x`, kept off 0 and 1, where densities are not finite."""
    info = np.finfo(x.dtype)
    return ops.clip(x, info.tiny, 1 - info.eps)


class TanhTransform(_Increasing):
    """`tanh(x)`. It rounds to ±1 from about 9 on in float32, so give it `cache_size=1`."""

    codomain = constraints.interval(-1.0, 1.0)
    _call, _inverse = staticmethod(ops.tanh), staticmethod(ops.arctanh)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return math.log(4) + log_expit(2 * x) + log_expit(-2 * x)


class SoftplusTransform(_Increasing):
    """`log(1 + exp(x))`."""

    codomain, _call = positive, staticmethod(ops.softplus)

    def _inverse(self, y: Tensor) -> Tensor:
        return y + ops.log(-ops.expm1(-y))

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return log_expit(x)


class AbsTransform(Transform):
    """`abs(x)`. Its inverse gives the positive number."""

    domain, codomain = real, positive
    _call, _inverse = staticmethod(ops.absolute), staticmethod(ops.positive)


def _operand(x: ArrayLike) -> Any:
    """Python's numbers stay such, so that equal ones make equal transforms."""
    return x if isinstance(x, (int, float)) else as_tensor(x)


class _Broadcasting(Transform):
    bijective = True

    def forward_shape(self, shape: Shape) -> Shape:
        held = (x.shape for x in self._parts.values() if isinstance(x, Tensor))
        return broadcast_shapes(shape, *held)

    inverse_shape = forward_shape


class AffineTransform(_Broadcasting):
    """`loc + scale * x`. Its Jacobian is summed over `event_dim` axes."""

    def __init__(
        self, loc: ArrayLike, scale: ArrayLike, event_dim: int = 0, cache_size: int = 0
    ) -> None:
        super().__init__(cache_size)
        self.loc, self.scale, self._axes = _operand(loc), _operand(scale), event_dim

    domain = codomain = property(lambda self: with_axes(real, self._axes))
    sign = property(lambda self: ops.sign(self.scale))

    def _call(self, x: Tensor) -> Tensor:
        return self.loc + self.scale * x

    def _inverse(self, y: Tensor) -> Tensor:
        return (y - self.loc) / self.scale

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        each = ops.astype(ops.log(ops.absolute(self.scale)), y.dtype)
        return sum_last(broadcast(each, y.shape), self._axes)


class PowerTransform(_Broadcasting):
    """`x ** exponent`, of positive numbers."""

    domain = codomain = positive
    sign = property(lambda self: ops.sign(self.exponent))

    def __init__(self, exponent: ArrayLike, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.exponent = _operand(exponent)

    def _call(self, x: Tensor) -> Tensor:
        return x**self.exponent

    def _inverse(self, y: Tensor) -> Tensor:
        return y ** (1 / self.exponent)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return ops.log(abs(self.exponent * y / x))


class CumulativeDistributionTransform(_Increasing):
    """A distribution's `cdf`."""

    domain, codomain = property(lambda self: self.distribution.support), constraints.unit_interval

    def __init__(self, distribution: Distribution, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.distribution = distribution

    def _call(self, x: Tensor) -> Tensor:
        return self.distribution.cdf(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return self.distribution.icdf(y)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return self.distribution.log_prob(x)


class ReshapeTransform(Transform):
    """Gives the last axes another shape."""

    bijective = True
    domain = property(lambda self: with_axes(real, len(self.in_shape)))
    codomain = property(lambda self: with_axes(real, len(self.out_shape)))

    def __init__(
        self, in_shape: Sequence[int], out_shape: Sequence[int], cache_size: int = 0
    ) -> None:
        super().__init__(cache_size)
        self.in_shape, self.out_shape = integers(in_shape), integers(out_shape)

    def _call(self, x: Tensor) -> Tensor:
        return x.reshape(self.forward_shape(x.shape))

    def _inverse(self, y: Tensor) -> Tensor:
        return y.reshape(self.inverse_shape(y.shape))

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return sum_last(ops.zeros_like(x), len(self.in_shape))

    def forward_shape(self, shape: Shape) -> Shape:
        return shape[: len(shape) - len(self.in_shape)] + self.out_shape

    def inverse_shape(self, shape: Shape) -> Shape:
        return shape[: len(shape) - len(self.out_shape)] + self.in_shape


class SoftmaxTransform(Transform):
    """`softmax(x)`. It is not invertible, and its inverse gives the logarithms."""

    domain, codomain = real_vector, constraints.simplex
    _call, _inverse = staticmethod(ops.softmax), staticmethod(ops.log)


class StickBreakingTransform(Transform):
    """From n − 1 numbers to n probabilities. Each takes a share of what those before it left."""

    bijective, domain, codomain = True, real_vector, constraints.simplex

    def _even(self, x: Tensor) -> Any:
        """The logits of the shares that give equal probabilities."""
        return -np.log(np.arange(x.shape[-1], 0, -1)).astype(x.dtype)

    def _logs(self, x: Tensor) -> Tensor:
        x = x + self._even(x)
        left = ops.cumulative_sum(log_expit(-x), axis=-1, include_initial=True)
        return left + ops.pad(log_expit(x), {-1: (0, 1)})

    def _call(self, x: Tensor) -> Tensor:
        return ops.exp(self._logs(x))

    def _inverse(self, y: Tensor) -> Tensor:
        later = y[..., :0:-1].cumsum(-1)[..., ::-1]
        return ops.log(y[..., :-1]) - ops.log(later) - self._even(later)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return self._logs(x).sum(-1)

    def forward_shape(self, shape: Shape) -> Shape:
        return *shape[:-1], shape[-1] + 1

    def inverse_shape(self, shape: Shape) -> Shape:
        return *shape[:-1], shape[-1] - 1


def _on_diagonal(f: Any, x: Tensor) -> Tensor:
    """The lower triangle, with `f` of its diagonal."""
    changed = f(ops.diagonal(x, 0, -2, -1))[..., None]
    return ops.where(np.eye(x.shape[-1], dtype=bool), changed, ops.tril(x))


class LowerCholeskyTransform(Transform):
    """The lower triangle, with the exponentials of the diagonal."""

    domain, codomain = independent(real, 2), constraints.lower_cholesky

    def _call(self, x: Tensor) -> Tensor:
        return _on_diagonal(ops.exp, x)

    def _inverse(self, y: Tensor) -> Tensor:
        return _on_diagonal(ops.log, y)


class PositiveDefiniteTransform(LowerCholeskyTransform):
    """The matrix whose Cholesky factor `LowerCholeskyTransform` gives."""

    codomain = constraints.positive_definite

    def _call(self, x: Tensor) -> Tensor:
        return (root := super()._call(x)) @ root.mT

    def _inverse(self, y: Tensor) -> Tensor:
        return super()._inverse(np.linalg.cholesky(y))  # type: ignore[arg-type]
