"""Scaled dot-product attention."""

from __future__ import annotations

from ...core.tensor import Tensor
from ...ir.nodes import broadcast_shapes
from ...names.opcodes import OpCode
from ..arguments import ArrayLike
from ..creation import astype
from ..declaration import declare
from ..elementwise.arithmetic import where
from ..primitives import broadcast, iota, regroup
from ..products.matmul import matmul_v2
from ..publishing import public
from ..random_state import fresh_key
from .dropout import drop, probability
from .normalisation import row_softmax

_HIDDEN = float("-inf")


@declare("attention_weights", OpCode.FUNC_ATTENTION)
def attention_weights(
    query: Tensor, key: Tensor, mask: Tensor | None, causal: bool, scale: float | None
) -> Tensor:
    """How much each query attends to each key."""
    if min(query.ndim, key.ndim) < 2 or query.shape[-1] != key.shape[-1]:
        raise ValueError(
            f"the query {query.shape} and the key {key.shape} must be (..., L, E) and (..., S, E)"
        )
    scale = max(query.shape[-1], 1) ** -0.5 if scale is None else scale
    scores = matmul_v2(query, key, trans_y=True) * scale
    if mask is not None:
        if mask.dtype.kind not in "bf":
            raise TypeError(f"a mask is bool or float, not {mask.dtype}: use .astype(bool)")
        if broadcast_shapes(mask.shape, scores.shape)[-2:] != scores.shape[-2:]:
            raise ValueError(f"a mask of shape {mask.shape} does not fit scores of {scores.shape}")
        if mask.spec.floating:
            scores = scores + astype(mask, scores.dtype)
        else:
            scores = where(mask, scores, _HIDDEN)
    if causal:
        queries, keys = scores.shape[-2:]
        earlier = iota(length=keys) <= regroup(iota(length=queries), shape=(queries, 1))
        scores = where(earlier, scores, _HIDDEN)
    return row_softmax(scores, axis=-1, masked=mask is not None)


def _for_each_head(x: Tensor, query: Tensor) -> Tensor:
    """Keys or values, with each head repeated for the query's heads that share it."""
    if min(x.ndim, query.ndim) < 3 or not x.shape[-3] or query.shape[-3] % x.shape[-3]:
        raise ValueError(f"the heads of {x.shape} do not divide those of the query, {query.shape}")
    *batch, heads, length, width = x.shape
    single = regroup(x, shape=(*batch, heads, 1, length, width))
    repeated = broadcast(single, (*batch, heads, query.shape[-3] // heads, length, width))
    return regroup(repeated, shape=(*batch, query.shape[-3], length, width))


@declare("attention", OpCode.FUNC_ATTENTION)
def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    random_key: Tensor | None,
    p: float,
    causal: bool,
    scale: float | None,
    grouped: bool,
) -> Tensor:
    if grouped:
        key, value = _for_each_head(key, query), _for_each_head(value, query)
    weights = attention_weights(query, key, mask, causal=causal, scale=scale)
    if value.ndim < 2 or value.shape[-2] != key.shape[-2]:
        raise ValueError(f"the key {key.shape} and the value {value.shape} differ in length")
    return matmul_v2(drop(weights, random_key, p=p) if p else weights, value)


@public
def scaled_dot_product_attention(
    query: ArrayLike,
    key: ArrayLike,
    value: ArrayLike,
    attn_mask: ArrayLike = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """`softmax(query @ key.mT * scale + attn_mask) @ value`. A fully masked row gives zeros.

    A bool mask is true where a query may attend. `scale` is by default `query.shape[-1] ** -0.5`.
    """
    p = probability(dropout_p)
    return _attention(
        *(query, key, value, attn_mask, fresh_key() if p else None),
        p=p,
        causal=bool(is_causal),
        scale=None if scale is None else float(scale),
        grouped=bool(enable_gqa),
    )
