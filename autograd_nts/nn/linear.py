"""Dense layers, `PReLU`, and the layers that only reshape."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from math import prod
from typing import Any

from numpy.typing import DTypeLike

from .. import ops
from ..core.tensor import Tensor, as_tensor
from ..ops.arguments import ArrayLike, axis_of
from ..ops.creation import known
from ..ops.products.matmul import matmul_v2
from . import init
from .activations import prelu
from .layer import Layer, cast_input, locating, parameter
from .module import Parameter


def linear(input: ArrayLike, weight: ArrayLike, bias: ArrayLike = None) -> Tensor:
    """`input @ weight.T + bias`."""
    product = matmul_v2(input, weight, trans_y=True)
    return product if bias is None else product + bias


@locating
def bilinear(
    input1: ArrayLike, input2: ArrayLike, weight: ArrayLike, bias: ArrayLike = None
) -> Tensor:
    """`input1 @ weight[k] @ input2 + bias[k]` for each output `k`."""
    x, y, w = as_tensor(input1), as_tensor(input2), as_tensor(weight)
    if x.shape[:-1] != y.shape[:-1] or w.shape[1:] != (*x.shape[-1:], *y.shape[-1:]):
        raise ValueError(f"inputs of {x.shape} and {y.shape} do not fit a weight of {w.shape}")
    product = (ops.tensordot(x, w, (-1, 1)) * y[..., None, :]).sum(-1)
    return product if bias is None else product + bias


@locating
def grouped_mm(
    mat_a: ArrayLike,
    mat_b: ArrayLike,
    *,
    offs: ArrayLike = None,
    out_dtype: DTypeLike | None = None,
) -> Tensor:
    """A product for each group. An operand with two axes is cut into groups that end at `offs`."""
    a, b = as_tensor(mat_a), as_tensor(mat_b)
    if {a.ndim, b.ndim} - {2, 3} or (offs is None) != (a.ndim == b.ndim == 3):
        raise ValueError("give two operands with 3 axes, or `offs` if one has only 2")
    if offs is None:
        return ops.asarray(a @ b, out_dtype)
    cuts = [slice(*ends) for ends in pairwise([0, *known(offs, "give offs as a list").tolist()])]
    if a.ndim == b.ndim:
        return ops.stack([a[:, cut] @ b[cut] for cut in cuts], dtype=out_dtype)
    if a.ndim == 3:
        return grouped_mm(b.T, a.mT, offs=offs, out_dtype=out_dtype).T
    parts = [a[cut] @ matrix for cut, matrix in zip(cuts, b, strict=True)]
    rest = len(a) - sum(map(len, parts))
    return ops.pad(ops.concatenate(parts, dtype=out_dtype), ((0, rest), (0, 0)))


class AffineLayer(Layer):
    """A layer with a weight, and an optional bias for each output."""

    bias: Parameter | None

    def _add_parameters(
        self, shape: Sequence[int], bias: bool, *where: Any, outputs: int | None = None
    ) -> None:
        self.weight = parameter(shape, *where)
        self.register_parameter("bias", parameter(outputs or shape[0], *where) if bias else None)
        self.reset_parameters()

    def _fan_in(self) -> int:
        return prod(self.weight.shape[1:])

    def reset_parameters(self) -> None:
        """PyTorch's default: uniform within ±1 / sqrt(fan_in)."""
        bound = max(self._fan_in(), 1) ** -0.5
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


class Bilinear(AffineLayer):
    """`input1 @ weight[k] @ input2 + bias[k]`. The weight is (out, in1, in2)."""

    def __init__(
        self,
        in1_features: int,
        in2_features: int,
        out_features: int,
        bias: bool = True,
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.in1_features, self.in2_features = in1_features, in2_features
        self.out_features = out_features
        self._add_parameters((out_features, in1_features, in2_features), bias, device, dtype)

    def _fan_in(self) -> int:
        return self.in1_features

    def forward(self, input1: ArrayLike, input2: ArrayLike) -> Tensor:
        x, y = cast_input(input1, self.weight), cast_input(input2, self.weight)
        return bilinear(x, y, self.weight, self.bias)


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
        return prelu(cast_input(input, self.weight), self.weight)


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
