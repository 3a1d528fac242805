"""Softmax, its logarithm and `logsumexp`. They keep their digits beside a clear winner.

Their gradients are written out, because the derived ones take more passes over memory.
"""

from __future__ import annotations

import numpy as np

from ...core.tensor import Tensor
from ...names.opcodes import OpCode
from ..arguments import Axes, axes_of
from ..creation import astype, inexact, precise
from ..declaration import declare
from ..elementwise.arithmetic import maximum, where
from ..elementwise.exponentials import exp, floating, log1p
from ..primitives import reduce, regroup, stop_gradient
from .basic import reduced, sum


def largest(x: Tensor, axis: Axes) -> Tensor:
    return stop_gradient(reduce(x, combine="maximum", axes=axes_of(axis, x.ndim)))


def shifted(x: Tensor, axis: Axes, masked: bool = False) -> Tensor:
    """`x` less its largest element, so that `exp` cannot overflow."""
    x = astype(x, np.promote_types(x.dtype, "f4"))
    top = largest(x, axis)
    return x - (maximum(top, float(np.finfo(x.dtype).min)) if masked else top)


def _log_total(scores: Tensor, axis: Axes, keepdims: bool = True) -> Tensor:
    """`log(sum(exp(scores)))`, if the largest is 0. Its 1 would swamp the other terms."""
    ties = reduced(astype(scores == 0, scores.dtype), "add", axis, keepdims)
    return log1p(reduced(where(scores == 0, 0, exp(scores)), "add", axis, keepdims) + (ties - 1))


def _balanced(gradient: Tensor, shares: Tensor, axis: Axes) -> Tensor:
    """A gradient that sums to 0. A winner's own formula cancels, so it gets what the rest leave."""
    wins = shares > 0.75
    return where(wins, -sum(where(wins, 0, gradient), axis, keepdims=True), gradient)


def _through_shares(shares: Tensor, dy: Tensor, axis: Axes) -> Tensor:
    return _balanced(shares * (dy - sum(dy * shares, axis, keepdims=True)), shares, axis)


def _batch_axes(axis: Axes, x: Tensor) -> tuple[int, ...]:
    return tuple(n + 1 for n in axes_of(axis, x.ndim - 1))


@declare(
    "softmax",
    OpCode.FUNC_SOFTMAX,
    rule=lambda x, dy, axis, **how: _through_shares(row_softmax(x, axis=axis, **how), dy, axis),
    batch=lambda x, axis, **masked: row_softmax(x, axis=_batch_axes(axis, x), **masked),
)
def row_softmax(x: Tensor, axis: Axes, masked: bool = False) -> Tensor:
    """With `masked`, a row that is all −∞ gives zeros in place of NaN."""
    weights = exp(shifted(x, axis, masked))
    total = sum(weights, axis, keepdims=True)  # in any other row, one of the weights is 1
    return astype(weights * (1 / (maximum(total, 1) if masked else total)), floating(x).dtype)


def _log_softmax_rule(x: Tensor, dy: Tensor, axis: Axes) -> Tensor:
    shares = row_softmax(x, axis=axis)
    return _balanced(dy - shares * sum(dy, axis, keepdims=True), shares, axis)


@declare(
    "log_softmax",
    OpCode.FUNC_LOGSOFTMAX,
    rule=_log_softmax_rule,
    batch=lambda x, axis: row_log_softmax(x, axis=_batch_axes(axis, x)),
)
def row_log_softmax(x: Tensor, axis: Axes) -> Tensor:
    scores = shifted(x, axis)
    return astype(scores - _log_total(scores, axis), floating(x).dtype)


def _scores(x: Tensor, axis: Axes) -> tuple[Tensor, Tensor]:
    """`x - shift`, and a `shift` with which `exp` neither overflows nor takes ∞ from ∞."""
    top = largest(x := precise(x), axis)
    shift = where(top == -np.inf, 0, top)
    return where(x == np.inf, 0, x - shift), shift


@declare(
    "logsumexp_slope",
    OpCode.FUNC_SOFTMAX,
    rule=lambda x, dy, axis: _through_shares(_shares(x, axis=axis), dy, axis),
)
def _shares(x: Tensor, axis: Axes) -> Tensor:
    """`softmax`, with its limits at ±∞."""
    terms = exp(_scores(x, axis)[0])
    return terms / maximum(reduced(terms, "add", axis, True), 1)


def _logsumexp_rule(x: Tensor, dy: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    return regroup(dy, shape=largest(x, axis).shape) * _shares(x, axis=axis)


@declare("logsumexp", OpCode.REDUCE_LOGSUMEXP, rule=_logsumexp_rule)
def row_logsumexp(x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    scores, shift = _scores(x, axis)
    rest = _log_total(scores, axis, keepdims)
    return astype(rest + regroup(shift, shape=rest.shape), inexact(x).dtype)
