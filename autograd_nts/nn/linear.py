"""Dense layers, embeddings, `PReLU`, and the layers that only reshape or drop elements."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from numpy.typing import DTypeLike

from .. import ops
from ..core.errors import located
from ..core.tensor import Tensor, as_tensor
from ..ops.arguments import ArrayLike, axis_of
from ..ops.network.dropout import drop, probability
from ..ops.products.matmul import matmul_v2
from ..ops.random_state import fresh_key
from . import init
from .layer import Layer, cast_input, channel_axis, parameter, per_channel
from .module import Parameter
from .state import converted, replace


def linear(input: ArrayLike, weight: ArrayLike, bias: ArrayLike = None) -> Tensor:
    """`input @ weight.T + bias`."""
    product = matmul_v2(input, weight, trans_y=True)
    return product if bias is None else product + bias


def dropout(
    input: ArrayLike, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """`nts.dropout`."""
    return ops.dropout(input, p, training)


def dropout2d(
    input: ArrayLike, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """Dropout of whole channels, which lie along axis 1 unless the layout is NHWC."""
    p, x = probability(p), as_tensor(input)
    shape = tuple(n if axis in (0, channel_axis(x)) else 1 for axis, n in enumerate(x.shape))
    return drop(x, fresh_key(), p=p, shape=shape) if training and p else x


class AffineLayer(Layer):
    """A layer with a weight whose first axis is its outputs, and an optional bias for each."""

    bias: Parameter | None

    def _add_parameters(self, shape: Sequence[int], bias: bool, *where: Any) -> None:
        self.weight = parameter(shape, *where)
        self.register_parameter("bias", parameter(shape[:1], *where) if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """PyTorch's default: uniform within ±1 / sqrt(fan_in)."""
        bound = (self.weight.size // len(self.weight)) ** -0.5 if self.weight.size else 0.0
        for each in (self.weight,) if self.bias is None else (self.weight, self.bias):
            init.uniform_(each, -bound, bound)


class Identity(Layer):
    """Gives its input, and ignores its constructor's arguments."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def forward(self, input: Any) -> Any:
        return input


class Linear(AffineLayer):
    """`input @ weight.T + bias`. The weight is (out_features, in_features)."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.in_features, self.out_features = in_features, out_features
        self._add_parameters((out_features, in_features), bias, device, dtype)

    def forward(self, input: ArrayLike) -> Tensor:
        return linear(cast_input(input, self.weight), self.weight, self.bias)


class Embedding(Layer):
    """A table with a vector for each index. The row `padding_idx` is zeros, and is not trained."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        *,
        device: str | None = None,
        dtype: DTypeLike | None = None,
        _weight: Parameter | None = None,
    ) -> None:
        if padding_idx is not None and not -num_embeddings <= padding_idx < num_embeddings:
            message = f"padding_idx {padding_idx} is out of range for {num_embeddings} rows"
            raise located(ValueError(message))
        self.num_embeddings, self.embedding_dim = num_embeddings, embedding_dim
        self.padding_idx = None if padding_idx is None else padding_idx % num_embeddings
        if _weight is None:
            self.weight = parameter((num_embeddings, embedding_dim), device, dtype)
            self.reset_parameters()
        else:
            self.weight = _weight

    @classmethod
    def from_pretrained(
        cls, embeddings: ArrayLike, freeze: bool = True, padding_idx: int | None = None
    ) -> Embedding:
        """A table with a copy of these rows. With `freeze` it is not trained."""
        weight = Parameter(embeddings, requires_grad=not freeze)
        rows, width = weight.shape
        return cls(rows, width, padding_idx, _weight=weight)

    def reset_parameters(self) -> None:
        init.normal_(self.weight)
        if self.padding_idx is not None:
            rows = self.weight.numpy()
            rows[self.padding_idx] = 0
            replace(self.weight, converted(rows, device=self.weight.device))

    def forward(self, input: ArrayLike) -> Tensor:
        return ops.embedding(input, self.weight, self.padding_idx)


class PReLU(Layer):
    """`LeakyReLU` with a trained slope: one in all, or one for each channel, along axis 1."""

    def __init__(
        self,
        num_parameters: int = 1,
        init: float = 0.25,
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.num_parameters = num_parameters
        self.weight = parameter((num_parameters,), device, dtype, init)

    def forward(self, input: ArrayLike) -> Tensor:
        x = cast_input(input, self.weight)
        slope = per_channel(x, self.weight)[0] if self.num_parameters > 1 else self.weight[0]
        return ops.where(x > 0, x, x * slope)


class Flatten(Layer):
    """Joins the axes from `start_dim` to `end_dim`; by default all but the batch's."""

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, input: ArrayLike) -> Tensor:
        return ops.flatten(input, self.start_dim, self.end_dim)


class Unflatten(Layer):
    """Splits the axis `dim` into axes of these lengths."""

    def __init__(self, dim: int, unflattened_size: Sequence[int]) -> None:
        self.dim, self.unflattened_size = dim, tuple(unflattened_size)

    def forward(self, input: ArrayLike) -> Tensor:
        x = as_tensor(input)
        axis = axis_of(self.dim, x.ndim)
        return x.reshape((*x.shape[:axis], *self.unflattened_size, *x.shape[axis + 1 :]))


class Dropout(Layer):
    """While training, zeroes each element with probability `p`, and scales the rest up."""

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        self.p = probability(p)

    def forward(self, input: ArrayLike) -> Tensor:
        return dropout(input, self.p, self.training)


class Dropout2d(Dropout):
    """While training, zeroes each channel with probability `p`, and scales the rest up."""

    def forward(self, input: ArrayLike) -> Tensor:
        return dropout2d(input, self.p, self.training)
