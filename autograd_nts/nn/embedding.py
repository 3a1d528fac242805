"""Tables with a vector for each index. `sparse` is accepted, and gradients are always dense."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from .. import ops
from ..core.errors import located
from ..core.mode import no_grad
from ..core.tensor import Tensor, as_tensor
from ..linalg import vector_norm
from ..ops.arguments import ArrayLike
from ..ops.checks import require
from ..ops.network.embedding import checked_labels
from ..ops.primitives import scatter, surrogate
from . import init
from .layer import Layer, locating, one_of, parameter
from .module import Parameter
from .state import converted, replace

__all__ = ["embedding", "embedding_bag"]


def _sums(values: Tensor, places: Tensor, count: int) -> Tensor:
    """For each of `count` places, the sum of the values that go there."""
    zeros = ops.zeros((count, *values.shape[places.ndim :]), values.dtype, device=values.device)
    return scatter(zeros, places, values, add=True)


@locating
def embedding(
    input: ArrayLike,
    weight: ArrayLike,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """`nts.embedding`. With `max_norm`, longer rows that are read are first shortened in place."""
    if max_norm is None and not scale_grad_by_freq:
        return ops.embedding(input, weight, padding_idx)
    table = as_tensor(weight)
    indices = checked_labels(as_tensor(input), len(table), "rows")
    if max_norm is not None:
        with no_grad():
            norms = vector_norm(rows := table[indices], axis=-1, keepdims=True, ord=norm_type)
            table[indices] = ops.where(norms > max_norm, rows * (max_norm / (norms + 1e-7)), rows)
    rows = ops.embedding(indices, table, padding_idx)
    if not scale_grad_by_freq:
        return rows
    uses = _sums(ops.ones_like(indices), indices, len(table))[indices]
    return surrogate(rows, rows / uses[..., None].astype(rows.dtype))


def _bags(indices: Tensor, offsets: Any, include_last_offset: bool) -> tuple[Tensor, int]:
    """Each index's bag, and the number of bags. An index after the last bag has that number."""
    if indices.ndim == 2 and offsets is None:
        return ops.repeat(ops.arange(len(indices)), indices.shape[1]), len(indices)
    if indices.ndim != 1 or offsets is None or (starts := as_tensor(offsets)).ndim != 1:
        raise ValueError("give a matrix with a bag in each row, or a vector and its bags' offsets")
    if starts.dtype.kind not in "iu" or not starts.size:
        raise TypeError(f"offsets must be one integer or more, not {starts.spec}")
    in_order = (starts[0] == 0) & (starts[:-1] <= starts[1:]).all() & (starts[-1] <= len(indices))
    message = f"offsets must start at 0, never fall, and end at {len(indices)} or before"
    starts = require(starts, in_order, message=message)
    bags = ops.searchsorted(starts, ops.arange(len(indices)), side="right") - 1
    return bags, len(starts) - bool(include_last_offset)


def _maxima(rows: Tensor, bags: Tensor, count: int) -> Tensor:
    """Each column is written in rising order, so that each bag's first largest element stays."""
    rows, bags, width = rows[::-1], bags[::-1], rows.shape[1]
    order = ops.argsort(rows, axis=0, kind="stable")
    places, values = bags[order] * width + ops.arange(width), ops.take_along_axis(rows, order, 0)
    zeros = ops.zeros(count * width, rows.dtype, device=rows.device)
    return scatter(zeros, places, values, add=False).reshape(count, width)


@locating
def embedding_bag(
    input: ArrayLike,
    weight: ArrayLike,
    offsets: ArrayLike = None,
    max_norm: float | None = None,
    norm_type: float = 2,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: ArrayLike = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Tensor:
    """The sum, mean or maximum of each bag of rows. A bag without any gives zeros."""
    mode, indices = one_of(mode, ("sum", "mean", "max"), "mode"), as_tensor(input)
    bags, count = _bags(indices, offsets, include_last_offset)
    rows = embedding(indices.ravel(), weight, padding_idx, max_norm, norm_type, scale_grad_by_freq)
    if padding_idx is not None:
        bags = ops.where(indices.ravel() == padding_idx % len(weight), count, bags)
    if per_sample_weights is not None:
        if mode != "sum" or (factors := as_tensor(per_sample_weights)).shape != indices.shape:
            raise ValueError(f"per_sample_weights needs mode='sum', and shape {indices.shape}")
        rows = rows * factors.reshape(-1, 1).astype(rows.dtype)
    found = (_maxima if mode == "max" else _sums)(rows, bags, count + 1)
    if mode == "mean":
        sizes = _sums(ops.ones_like(bags), bags, count + 1)
        found = found / ops.maximum(sizes, 1)[:, None].astype(rows.dtype)
    return found[:count]


class _Table(Layer):
    def _add_table(self, shape: tuple[int, int], padding_idx: Any, given: Any, *where: Any) -> None:
        self.num_embeddings, self.embedding_dim = shape
        if padding_idx is not None and not -shape[0] <= padding_idx < shape[0]:
            message = f"padding_idx {padding_idx} is out of range for {shape[0]} rows"
            raise located(ValueError(message))
        self.padding_idx = None if padding_idx is None else padding_idx % shape[0]
        if given is None:
            self.weight = parameter(shape, *where)
            self.reset_parameters()
        elif np.shape(given) == shape:
            self.weight = given if isinstance(given, Parameter) else Parameter(given)
        else:
            raise located(ValueError(f"the weight has shape {np.shape(given)}, not {shape}"))

    @classmethod
    def from_pretrained(
        cls, embeddings: ArrayLike, freeze: bool = True, *args: Any, **settings: Any
    ) -> Self:
        """A table with a copy of these rows. With `freeze` it is not trained."""
        weight = Parameter(embeddings)
        return cls(*weight.shape, *args, _weight=weight, **settings).requires_grad_(not freeze)

    def reset_parameters(self) -> None:
        init.normal_(self.weight)
        if self.padding_idx is not None:
            rows = self.weight.numpy()
            rows[self.padding_idx] = 0
            replace(self.weight, converted(rows, device=self.weight.device))


class Embedding(_Table):
    """A table with a vector for each index. The row `padding_idx` is zeros, and is not trained."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: ArrayLike = None,
        _freeze: bool = False,
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.max_norm, self.norm_type = max_norm, norm_type
        self.scale_grad_by_freq, self.sparse = scale_grad_by_freq, sparse
        self._add_table((num_embeddings, embedding_dim), padding_idx, _weight, device, dtype)
        self.requires_grad_(not _freeze)

    def forward(self, input: ArrayLike) -> Tensor:
        settings = self.max_norm, self.norm_type, self.scale_grad_by_freq
        return embedding(input, self.weight, self.padding_idx, *settings)


class EmbeddingBag(_Table):
    """`bag(input, offsets)` gives the sum, mean or maximum of the vectors in each bag."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        mode: str = "mean",
        sparse: bool = False,
        _weight: ArrayLike = None,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.max_norm, self.norm_type = max_norm, norm_type
        self.scale_grad_by_freq, self.sparse = scale_grad_by_freq, sparse
        self.mode = one_of(mode, ("sum", "mean", "max"), "mode")
        self.include_last_offset = include_last_offset
        self._add_table((num_embeddings, embedding_dim), padding_idx, _weight, device, dtype)

    def forward(
        self, input: ArrayLike, offsets: ArrayLike = None, per_sample_weights: ArrayLike = None
    ) -> Tensor:
        settings = self.max_norm, self.norm_type, self.scale_grad_by_freq, self.mode, self.sparse
        bags = per_sample_weights, self.include_last_offset, self.padding_idx
        return embedding_bag(input, self.weight, offsets, *settings, *bags)
