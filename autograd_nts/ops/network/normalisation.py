"""Softmax and the norms: functions that rescale each row by its own statistics.

The norms' gradient is written out, because the derived one takes more passes over memory.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ...core.tensor import Tensor
from ...names.opcodes import OpCode
from ..arguments import ArrayLike, Axes, axes_of
from ..creation import astype
from ..declaration import declare
from ..elementwise.exponentials import floating
from ..elementwise.powers import sqrt
from ..publishing import public
from ..reduce.basic import mean
from ..reduce.softmax import row_log_softmax, row_softmax
from ..reduce.statistics import unit_for


def widened(x: Tensor) -> Tensor:
    """`x` in float32 at least. Sums and squares soon overflow float16."""
    return astype(x, np.promote_types(x.dtype, "f4"))


@public
def softmax(x: ArrayLike, axis: Axes = -1) -> Tensor:
    """`exp(x)`, scaled to sum to 1 along `axis`."""
    return row_softmax(x, axis=axis)


@public
def log_softmax(x: ArrayLike, axis: Axes = -1) -> Tensor:
    """The logarithm of `softmax`, without its overflow or underflow."""
    return row_log_softmax(x, axis=axis)


def _scaled_moments(
    x: Tensor, axes: Axes, centred: bool, least: float = 1
) -> tuple[Any, Tensor, Tensor]:
    """The mean; the mean square of `unit` times the differences from it; and `unit`.

    One pass for both moments would cancel where the mean is large.
    """
    centre = mean(x, axes, keepdims=True) if centred else None
    gaps = x - centre if centred else x
    unit = unit_for(gaps, axes, least)
    return centre, mean((gaps * unit) * (gaps * unit), axes, keepdims=True), unit


def moments(x: Tensor, axes: Axes) -> tuple[Tensor, Tensor]:
    """The mean and the variance."""
    centre, squares, unit = _scaled_moments(x, axes, True)
    return centre, squares / unit / unit


def _standard(x: Tensor, axes: Axes, eps: float, centred: bool) -> tuple[Tensor, Tensor]:
    """`x` standardised, and the factor that did it."""
    least = 1 if eps > 1e-20 else abs(eps) ** 0.5  # beside the usual `eps`, squares may vanish
    centre, squares, unit = _scaled_moments(x, axes, centred, least)
    scale = unit / sqrt(squares + eps * unit * unit)
    return (x - centre if centred else x) * scale, scale


def _standardise_rule(x: Tensor, dy: Tensor, axes: Axes, eps: float, centred: bool) -> Tensor:
    y, scale = _standard(x, axes, eps, centred)
    rest = dy - y * mean(dy * y, axes, keepdims=True)
    return scale * (rest - mean(dy, axes, keepdims=True) if centred else rest)


@declare("standardise", OpCode.MATH_NORMALIZE, rule=_standardise_rule)
def standardise(x: Tensor, axes: Axes, eps: float, centred: bool) -> Tensor:
    return _standard(x, axes, eps, centred)[0]


def affine(y: Tensor, x: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    """`y * weight + bias`, in the dtype that the same would have for `x`."""
    given = [each for each in (weight, bias) if each is not None and not each.spec.weak]
    y = y if weight is None else y * weight
    y = y if bias is None else y + bias
    return astype(y, np.result_type(floating(x).dtype, *(each.dtype for each in given)))


def _over_last_axes(x: Tensor, weight: Any, bias: Any, count: int, **settings: Any) -> Tensor:
    axes = axes_of(range(-count, 0), x.ndim)
    for name, each in (("weight", weight), ("bias", bias)):
        if each is not None and each.shape not in ((), x.shape[-count:]):
            raise ValueError(f"the {name} has shape {each.shape}, not {x.shape[-count:]}")
    return affine(standardise(widened(x), axes=axes, **settings), x, weight, bias)


@declare("layer_norm", OpCode.FUNC_LAYERNORM)
def last_axes_norm(x: Tensor, weight: Any, bias: Any, eps: float, count: int = 1) -> Tensor:
    return _over_last_axes(x, weight, bias, count, eps=eps, centred=True)


@declare("rms_norm", OpCode.FUNC_RMSNORM)
def last_axes_rms_norm(x: Tensor, weight: Any, eps: float | None, count: int = 1) -> Tensor:
    eps = float(np.finfo(widened(x).dtype).eps) if eps is None else eps
    return _over_last_axes(x, weight, None, count, eps=eps, centred=False)


@public
def layer_norm(
    x: ArrayLike, weight: ArrayLike = None, bias: ArrayLike = None, eps: float = 1e-5
) -> Tensor:
    """`x` with mean 0 and variance 1 over the last axis, times `weight`, plus `bias`."""
    return last_axes_norm(x, weight, bias, eps=float(eps))


@public
def rms_norm(x: ArrayLike, weight: ArrayLike = None, eps: float | None = None) -> Tensor:
    """`x` with a mean square of 1 over the last axis, times `weight`. `eps` is the dtype's."""
    return last_axes_rms_norm(x, weight, eps=eps and float(eps))
