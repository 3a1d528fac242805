"""Multi-head attention. Here, as in PyTorch's layers, true in a bool mask hides a key."""

from __future__ import annotations

from math import inf
from typing import Any

from numpy.typing import DTypeLike

from .. import ops
from ..core.errors import located
from ..core.tensor import Tensor, as_tensor
from ..ops.arguments import ArrayLike
from ..ops.network.attention import attention_weights
from ..ops.network.dropout import probability
from . import init
from .layer import Layer, cast_input, parameter
from .linear import Linear, linear
from .padding import pad


def _additive_mask(mask: ArrayLike, name: str, shapes: dict[Any, Any], dtype: DTypeLike) -> Tensor:
    """What a mask adds to the scores. `shapes` gives each shape allowed, and its 4-axis form."""
    mask = as_tensor(mask)
    if mask.dtype.kind not in "bf":
        raise located(TypeError(f"{name} is bool or float, not {mask.dtype}: use .astype(bool)"))
    if mask.shape not in shapes:
        allowed = " or ".join(map(str, shapes))
        raise located(ValueError(f"{name} must have shape {allowed}, not {mask.shape}"))
    added = mask if mask.spec.floating else ops.where(mask, -inf, 0.0)
    return ops.astype(added, dtype).reshape(shapes[mask.shape])


class _Attention:
    """All but the last projection, for the layer and for the function."""

    dropout: float
    batch_first: bool
    add_zero_attn: bool
    training: Any
    in_proj_weight: Any
    in_proj_bias: Any
    q_proj_weight: Any
    bias_k: Any
    bias_v: Any

    def _set_heads(self, embed_dim: int, num_heads: int, kdim: Any, vdim: Any) -> None:
        if min(embed_dim, num_heads) < 1 or embed_dim % num_heads:
            raise located(ValueError(f"{embed_dim} features do not make {num_heads} equal heads"))
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.kdim, self.vdim = kdim or embed_dim, vdim or embed_dim

    def _projected(self, query: ArrayLike, key: ArrayLike, value: ArrayLike) -> list[Tensor]:
        like = self.q_proj_weight if self.in_proj_weight is None else self.in_proj_weight
        q, k, v = inputs = [cast_input(each, like) for each in (query, key, value)]
        widths, batch = (self.embed_dim, self.kdim, self.vdim), int(not self.batch_first)
        if (
            {each.ndim for each in inputs} not in ({2}, {3})
            or tuple(each.shape[-1] for each in inputs) != widths
            or k.shape[:-1] != v.shape[:-1]
            or (q.ndim == 3 and q.shape[batch] != k.shape[batch])
        ):
            axes = "batch, length" if self.batch_first else "length, batch"
            message = (
                f"the query {q.shape}, key {k.shape} and value {v.shape} must be ({axes}, "
                f"features), with one batch, {widths} features, and as many values as keys"
            )
            raise located(ValueError(message), "MultiheadAttention")
        if query is key is value and self.in_proj_weight is not None:
            return ops.split(linear(q, self.in_proj_weight, self.in_proj_bias), 3, -1)
        if self.in_proj_weight is None:
            weights = [getattr(self, f"{part}_proj_weight") for part in "qkv"]
        else:
            weights = ops.split(self.in_proj_weight, 3)
        biases = [None] * 3 if self.in_proj_bias is None else ops.split(self.in_proj_bias, 3)
        return [*map(linear, inputs, weights, biases)]

    def _heads(self, x: Tensor) -> Tensor:
        """As (batch, head, length, features)."""
        split = x.reshape((*x.shape[:-1], self.num_heads, self.head_dim))
        if x.ndim == 2:
            return split.swapaxes(0, 1)[None]
        return split.transpose((0, 2, 1, 3) if self.batch_first else (1, 2, 0, 3))

    def _extended(self, x: Tensor, learned: Tensor | None) -> Tensor:
        """Keys or values, followed by the learned one and the zero one that were asked for."""
        extras = [] if learned is None else [learned.reshape((self.num_heads, 1, self.head_dim))]
        extras += [ops.zeros((), x.dtype, device=x.device)] if self.add_zero_attn else []
        rows = [ops.broadcast_to(each, (*x.shape[:2], 1, self.head_dim)) for each in extras]
        return ops.concatenate([x, *rows], 2) if rows else x

    def _mask(self, attn_mask: Any, padding: Any, q: Tensor, keys: int, batched: bool) -> Any:
        (batch, heads, queries, _), mask = q.shape, None
        if attn_mask is not None:
            pair = (queries, keys)
            shapes = {pair: pair, (batch * heads, *pair): (batch, heads, *pair)}
            mask = _additive_mask(attn_mask, "attn_mask", shapes, q.dtype)
        if padding is not None:
            shapes = {(batch, keys) if batched else (keys,): (batch, 1, 1, keys)}
            padded = _additive_mask(padding, "key_padding_mask", shapes, q.dtype)
            mask = padded if mask is None else mask + padded
        return mask

    def _attend(
        self,
        inputs: tuple[ArrayLike, ArrayLike, ArrayLike],
        key_padding_mask: ArrayLike,
        need_weights: bool,
        attn_mask: ArrayLike,
        average_attn_weights: bool,
        is_causal: bool,
        static: tuple[ArrayLike, ArrayLike] = (None, None),
    ) -> tuple[Tensor, Tensor | None]:
        projected = self._projected(*inputs)
        shape, (q, k, v) = projected[0].shape, map(self._heads, projected)
        k, v = (
            x if y is None else ops.reshape(y, (*x.shape[:2], -1, x.shape[3]))
            for x, y in zip((k, v), static, strict=True)
        )
        keys, batched = k.shape[2], len(shape) == 3
        mask = self._mask(attn_mask, key_padding_mask, q, keys, batched)
        k, v = self._extended(k, self.bias_k), self._extended(v, self.bias_v)
        if mask is not None and k.shape[2] > keys:
            mask = pad(mask, (0, k.shape[2] - keys))
        causal, p = is_causal and attn_mask is None, self.dropout if self.training else 0.0
        weights = None
        if need_weights:
            weights = attention_weights(q, k, mask, causal=bool(causal), scale=None)
            weights = ops.dropout(weights, p)
            mixed = weights @ v
            weights = weights.mean(1) if average_attn_weights else weights
            weights = weights if batched else weights[0]
        else:
            mixed = ops.scaled_dot_product_attention(q, k, v, mask, p, causal)
        joined = mixed.transpose((0, 2, 1, 3) if self.batch_first else (2, 0, 1, 3)).reshape(shape)
        return joined, weights


class MultiheadAttention(Layer, _Attention):
    """`layer(query, key, value)` gives the result and the weights of attention.

    Inputs are (length, batch, features), or with `batch_first` (batch, length, features), or have
    no batch. A query from which all keys are hidden attends to nothing, and gives no NaN.
    """

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        self._set_heads(embed_dim, num_heads, kdim, vdim)
        self.dropout, self.batch_first = probability(dropout), batch_first
        self.add_zero_attn = add_zero_attn
        packed = self.kdim == self.vdim == embed_dim
        for name, wanted, shape, fill in (
            ("in_proj_weight", packed, (3 * embed_dim, embed_dim), init.xavier_uniform_),
            ("q_proj_weight", not packed, (embed_dim, embed_dim), init.xavier_uniform_),
            ("k_proj_weight", not packed, (embed_dim, self.kdim), init.xavier_uniform_),
            ("v_proj_weight", not packed, (embed_dim, self.vdim), init.xavier_uniform_),
            ("in_proj_bias", bias, (3 * embed_dim,), init.zeros_),
            ("bias_k", add_bias_kv, (1, 1, embed_dim), init.xavier_normal_),
            ("bias_v", add_bias_kv, (1, 1, embed_dim), init.xavier_normal_),
        ):
            self.register_parameter(name, parameter(shape, device, dtype) if wanted else None)
            if wanted:
                fill(getattr(self, name))
        self.out_proj = Linear(embed_dim, embed_dim, bias, device, dtype)
        if self.out_proj.bias is not None:
            init.zeros_(self.out_proj.bias)

    def forward(
        self,
        query: ArrayLike,
        key: ArrayLike,
        value: ArrayLike,
        key_padding_mask: ArrayLike = None,
        need_weights: bool = True,
        attn_mask: ArrayLike = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        """`is_causal` needs no `attn_mask`. Where one is given, it decides."""
        settings = key_padding_mask, need_weights, attn_mask, average_attn_weights, is_causal
        joined, weights = self._attend((query, key, value), *settings)
        return self.out_proj(joined), weights


def multi_head_attention_forward(
    query: ArrayLike,
    key: ArrayLike,
    value: ArrayLike,
    embed_dim_to_check: int,
    num_heads: int,
    in_proj_weight: ArrayLike,
    in_proj_bias: ArrayLike,
    bias_k: ArrayLike,
    bias_v: ArrayLike,
    add_zero_attn: bool,
    dropout_p: float,
    out_proj_weight: ArrayLike,
    out_proj_bias: ArrayLike,
    training: bool = True,
    key_padding_mask: ArrayLike = None,
    need_weights: bool = True,
    attn_mask: ArrayLike = None,
    use_separate_proj_weight: bool = False,
    q_proj_weight: ArrayLike = None,
    k_proj_weight: ArrayLike = None,
    v_proj_weight: ArrayLike = None,
    static_k: ArrayLike = None,
    static_v: ArrayLike = None,
    average_attn_weights: bool = True,
    is_causal: bool = False,
) -> tuple[Tensor, Tensor | None]:
    """`MultiheadAttention` on (length, batch, features), with its weights as arguments."""
    own = _Attention()
    own._set_heads(embed_dim_to_check, num_heads, ops.shape(key)[-1], ops.shape(value)[-1])
    own.dropout, own.training, own.batch_first = probability(dropout_p), training, False
    own.in_proj_weight = None if use_separate_proj_weight else in_proj_weight
    own.in_proj_bias, own.add_zero_attn = in_proj_bias, add_zero_attn
    own.bias_k, own.bias_v = bias_k, bias_v
    vars(own).update(
        q_proj_weight=q_proj_weight, k_proj_weight=k_proj_weight, v_proj_weight=v_proj_weight
    )
    settings = key_padding_mask, need_weights, attn_mask, average_attn_weights, is_causal
    joined, weights = own._attend((query, key, value), *settings, (static_k, static_v))
    return linear(joined, out_proj_weight, out_proj_bias), weights
