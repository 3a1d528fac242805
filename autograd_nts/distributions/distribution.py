"""What all distributions share. They keep their parameters as given, and cache nothing.

So one that is made from a model's parameters follows them, and `jit` can take and return it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from copy import copy
from typing import Any, Self

import numpy as np

from .. import ops
from ..core.errors import located
from ..core.tensor import Tensor, as_tensor
from ..ir.nodes import broadcast_shapes
from ..ops.arguments import ArrayLike, integers
from ..ops.checks import require
from ..ops.primitives import Shape, broadcast
from .constraints import Constraint
from .container import Container

Validate = bool | None


def sum_last(x: Tensor, count: int) -> Tensor:
    return x.sum(tuple(range(-count, 0))) if count else x


def _in(dtype: np.dtype, x: Tensor) -> Tensor:
    """Unlike `astype`, this costs nothing where there is nothing to do."""
    return x if x.dtype == dtype and not x.spec.weak else ops.astype(x, dtype)


def widened(formula: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """`formula`, worked out in float64: logarithms of large factorials cancel in it."""

    def wide(*operands: ArrayLike) -> Tensor:
        dtype = np.result_type(*(x.dtype for x in map(as_tensor, operands) if not x.spec.weak))
        return ops.astype(formula(*(ops.astype(x, float) for x in operands)), dtype)

    return wide


class Distribution(Container):
    """A batch of distributions. A draw has the shape `sample_shape + batch_shape + event_shape`."""

    arg_constraints: Any = {}  # noqa: RUF012
    support: Any = None
    has_rsample = has_enumerate_support = False
    _validate_args, _batch_shape, _event_shape = True, Shape(), Shape()

    def __init__(
        self,
        batch_shape: Sequence[int] = (),
        event_shape: Sequence[int] = (),
        validate_args: Validate = None,
    ) -> None:
        self._batch_shape, self._event_shape = integers(batch_shape), integers(event_shape)
        if validate_args is not None:
            self._validate_args = validate_args

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        """Whether parameters and values are checked, unless a distribution says otherwise."""
        Distribution._validate_args = bool(value)

    def _refuse(self, message: str) -> Exception:
        return located(ValueError(message), type(self).__name__)

    def _hold(self, validate_args: Validate, **parameters: ArrayLike) -> None:
        """Keep the parameters that are given."""
        Distribution.__init__(self, (), self._event_shape, validate_args)
        for name, each in parameters.items():
            if each is not None:
                each, axes = as_tensor(each), self.arg_constraints[name].event_dim
                if each.ndim < axes or 0 in each.shape[each.ndim - axes :]:
                    raise self._refuse(f"{name} needs {axes} axes or more, not shape {each.shape}")
                setattr(self, name, each)
        try:
            broadcast_shapes(*self._batch_shapes())
        except ValueError as error:
            raise self._refuse(str(error)) from None

    def _held(self) -> dict[str, Tensor]:
        return {name: self._parts[name] for name in self.arg_constraints if name in self._parts}

    def _batch_shapes(self) -> list[Shape]:
        held = self._held().items()
        return [x.shape[: x.ndim - self.arg_constraints[name].event_dim] for name, x in held]

    def _dtype(self, *values: Tensor) -> np.dtype:
        """That of the float tensors. Python's numbers alone give float32, as in PyTorch."""
        tensors = (*self._held().values(), *values)
        floats = [x.dtype for x in tensors if x.spec.floating and not x.spec.weak]
        return np.result_type(*floats or [np.dtype(np.float32)])

    def _checked(
        self, name: str, x: Tensor, constraint: Constraint | None, result: Any = None
    ) -> Tensor:
        """`x`, or else a `result`, once `x` has proved to meet a constraint."""
        result = x if result is None else result
        if not self._validate_args or constraint is None:
            return result
        message = f"{name} of {type(self).__name__} must lie in {constraint}"
        return require(result, constraint.check(x), message=message)

    def _parameters(self, *values: Tensor) -> list[Tensor]:
        """They are checked, and have the dtype that they share with `values`."""
        dtype, held = self._dtype(*values), self._held().items()
        return [self._checked(name, _in(dtype, x), self.arg_constraints[name]) for name, x in held]

    def _fitting(self, x: Tensor) -> Tensor:
        """`x`, if it has a shape that a draw may have."""
        event = self.event_shape
        pairs = zip(x.shape[::-1], (self.batch_shape + event)[::-1], strict=False)
        if x.shape[max(x.ndim - len(event), 0) :] != event or any(
            1 != a != b != 1 for a, b in pairs
        ):
            fits = f"the batch {self.batch_shape} and the event {event}"
            raise self._refuse(f"a value of shape {x.shape} does not fit {fits}")
        return x

    def _value(self, value: ArrayLike) -> Tensor:
        """A point as floats, checked."""
        x = self._fitting(as_tensor(value))
        return self._checked("a value", _in(self._dtype(x), x), self.support)

    def _validate_sample(self, value: ArrayLike) -> None:
        self._value(value)

    def _over_batch(self, x: Tensor, event: Shape = ()) -> Tensor:
        return broadcast(x, broadcast_shapes(x.shape, self.batch_shape + event))

    def _extended_shape(self, sample_shape: Sequence[int] = ()) -> Shape:
        return integers(sample_shape) + self.batch_shape + self.event_shape

    def _lacks(self, name: str) -> Exception:
        return located(NotImplementedError(f"{type(self).__name__} has no {name}"))

    @property
    def batch_shape(self) -> Shape:
        """The shape of the batch of distributions."""
        return broadcast_shapes(self._batch_shape, *self._batch_shapes())

    @property
    def event_shape(self) -> Shape:
        """The shape of one draw from one distribution."""
        return self._event_shape

    def expand(self, batch_shape: Sequence[int]) -> Self:
        """The same, repeated to a larger batch."""
        twin = copy(self)
        twin._batch_shape = shape = integers(batch_shape)
        if broadcast_shapes(shape, self.batch_shape) != shape:
            raise self._refuse(f"cannot expand the batch {self.batch_shape} to {shape}")
        return twin

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Draws that have no gradient."""
        return ops.stop_gradient(self.rsample(sample_shape))

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Draws that are differentiable in the parameters."""
        raise self._lacks("rsample: use sample, and the gradient of log_prob")

    def log_prob(self, value: ArrayLike) -> Tensor:
        """The logarithm of the density, or of the probability."""
        raise self._lacks("log_prob")

    def cdf(self, value: ArrayLike) -> Tensor:
        """The probability of at most `value`."""
        raise self._lacks("cdf")

    def icdf(self, value: ArrayLike) -> Tensor:
        """The inverse of `cdf`."""
        raise self._lacks("icdf")

    def entropy(self) -> Tensor:
        """The entropy, in nats."""
        raise self._lacks("entropy in closed form: average -log_prob over draws")

    def perplexity(self) -> Tensor:
        """The exponential of the entropy."""
        return ops.exp(self.entropy())

    def enumerate_support(self, expand: bool = True) -> Tensor:
        """Every value, along a new first axis. Without `expand`, the batch's axes have length 1."""
        values = self._values()
        values = values.reshape(-1, *[1] * len(self.batch_shape), *self.event_shape)
        return self._over_batch(values, self.event_shape) if expand else values

    def _values(self) -> Tensor:
        raise self._lacks("list of values")

    @property
    def mean(self) -> Tensor:
        """The mean."""
        raise self._lacks("mean in closed form")

    @property
    def mode(self) -> Tensor:
        """The likeliest value."""
        raise self._lacks("mode in closed form")

    @property
    def variance(self) -> Tensor:
        """The variance of each element."""
        raise self._lacks("variance in closed form")

    @property
    def stddev(self) -> Tensor:
        """The standard deviation of each element."""
        return ops.sqrt(self.variance)

    def __repr__(self) -> str:
        shapes = ", ".join(f"{name}: {x.shape}" for name, x in self._held().items())
        return f"{type(self).__name__}({shapes or f'batch: {self.batch_shape}'})"
