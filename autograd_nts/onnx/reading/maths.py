"""Arithmetic, reductions and products."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from ... import linalg, ops, random
from ...ops.primitives import surrogate
from .rules import RULES, Array, along, dtype_of, ints, known, rule

_SAME_NAME = (
    "Abs Acos Acosh Add Asin Asinh Atan Atanh Ceil Cos Cosh Equal Exp Expm1 Floor Greater Less Log "
    "Log1p MatMul Reciprocal Sign Sin Sinh Sqrt Tan Tanh IsNaN Where"
)
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name.lower()) for name in _SAME_NAME.split()},
    **{name: getattr(np, f"logical_{name.lower()}") for name in ("And", "Or", "Xor", "Not")},
    **{f"Bitwise{x}": getattr(np, f"bitwise_{x.lower()}") for x in ("And", "Or", "Xor", "Not")},
    **{"Sub": np.subtract, "Mul": np.multiply, "Neg": np.negative, "Round": np.rint},
    **{"GreaterOrEqual": np.greater_equal, "LessOrEqual": np.less_equal},
    **{"Erf": ops.erf, "Sigmoid": ops.sigmoid, "Relu": ops.relu, "Softplus": ops.softplus},
    "Det": linalg.det,
}


def _without_attributes(f: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *inputs: f(*inputs)


RULES |= {name: _without_attributes(f) for name, f in _FUNCTIONS.items()}
RULES |= {
    "Identity": lambda x: x,
    "Sum": lambda *xs: reduce(np.add, xs),
    "Mean": lambda *xs: reduce(np.add, xs) / len(xs),
    "Max": lambda *xs: reduce(np.maximum, xs),
    "Min": lambda *xs: reduce(np.minimum, xs),
    "Mod": lambda x, y, *, fmod=0: np.fmod(x, y) if fmod else np.remainder(x, y),
    "Pow": lambda x, y: np.power(x, y).astype(x.dtype),
    "BitShift": lambda x, y, *, direction: x << y if direction == "LEFT" else x >> y,
    # The other attributes concern only 8-bit floats.
    "Cast": lambda x, *, to, saturate=1, round_mode="": x.astype(dtype_of(to)),
    "CastLike": lambda x, like, *, saturate=1, round_mode="": x.astype(like.dtype),
    "Einsum": lambda *xs, equation: np.einsum(equation, *xs),
}


@rule
def div(x: Array, y: Array) -> Array:
    """Integers round towards zero."""
    return x / y if x.dtype.kind == "f" else (x - np.fmod(x, y)) // y


@rule
def is_inf(x: Array, *, detect_negative: int = 1, detect_positive: int = 1) -> Array:
    return ((x == -np.inf) & bool(detect_negative)) | ((x == np.inf) & bool(detect_positive))


@rule
def clip(x: Array, low: Array = None, high: Array = None) -> Array:
    x = x if low is None else np.where(x < low, low, x)
    return x if high is None else np.where(x > high, high, x)


@rule
def gemm(
    a: Array,
    b: Array,
    c: Array = None,
    *,
    alpha: float = 1,
    beta: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> Array:
    y = ops.matmul(a.mT if transA and a.ndim > 1 else a, b.T if transB else b)
    y = y if alpha == 1 else y * alpha
    y = y if c is None or not beta else y + (c if beta == 1 else c * beta)
    return y if y.dtype == a.dtype else y.astype(a.dtype)


def _extreme(f: Callable[..., Any], x: Array, axis: Any, keepdims: bool) -> Array:
    """Of no elements, it is the dtype's opposite extreme."""
    if x.size:
        return f(x, axis, keepdims=keepdims)
    limits: Any = {"f": (-np.inf, np.inf), "b": (False, True)}.get(x.dtype.kind)
    limits = limits or (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
    return f(np.empty(x.shape, x.dtype), axis, keepdims=keepdims, initial=limits[f is np.min])


def _reduction(
    f: Callable[..., Any],
    x: Array,
    axes: Any = None,
    *,
    keepdims: int = 1,
    noop_with_empty_axes: int = 0,
) -> Array:
    """Before opset 18, `axes` was an attribute."""
    y = f(x, ints(axes) or (() if noop_with_empty_axes else None), keepdims=bool(keepdims))
    return y if y.dtype == x.dtype else y.astype(x.dtype)


def _log_of_sum(x: Array, axis: Any, keepdims: bool) -> Array:
    """In a softmax one term is 1, and their sum would round the small ones away."""
    total, ones = (np.sum(z, axis, keepdims=keepdims) for z in (x, x == 1))
    rest = np.sum(np.where(x == 1, 0, x), axis, keepdims=keepdims)
    plain = np.log(total)
    return surrogate(np.where(ones == 1, np.log1p(rest), plain), plain)


_REDUCTIONS: dict[str, Callable[..., Any]] = {
    **{"Sum": np.sum, "Mean": np.mean, "Prod": np.prod},
    **{"Max": partial(_extreme, np.max), "Min": partial(_extreme, np.min)},
    "L1": lambda x, axis, keepdims: np.sum(np.abs(x), axis, keepdims=keepdims),
    "L2": lambda x, axis, keepdims: linalg.vector_norm(x * 1.0, axis=axis, keepdims=keepdims),
    "SumSquare": lambda x, axis, keepdims: np.sum(x * x, axis, keepdims=keepdims),
    "LogSum": _log_of_sum,
    "LogSumExp": ops.logsumexp,
}
RULES |= {f"Reduce{name}": partial(_reduction, f) for name, f in _REDUCTIONS.items()}


def _place_of(
    f: Callable[..., Any], x: Array, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
) -> Array:
    if select_last_index:
        return x.shape[axis] - 1 - f(np.flip(x, axis), axis, keepdims=bool(keepdims))
    return f(x, axis, keepdims=bool(keepdims))


def _running(
    f: Callable[..., Any], x: Array, axis: Array, *, exclusive: int = 0, reverse: int = 0
) -> Array:
    (axis,) = ints(axis)
    y = f(np.flip(x, axis) if reverse else x, axis=axis, include_initial=bool(exclusive))
    y = y[along(axis, y, slice(x.shape[axis]))].astype(x.dtype)
    return np.flip(y, axis) if reverse else y


RULES |= {"ArgMax": partial(_place_of, np.argmax), "ArgMin": partial(_place_of, np.argmin)}
RULES |= {
    "CumSum": partial(_running, np.cumulative_sum),
    "CumProd": partial(_running, np.cumulative_prod),
}


@rule
def top_k(x: Array, k: Array, *, axis: int = -1, largest: int = 1, sorted: int = 1) -> Any:
    """Of equal elements, the earlier comes first."""
    keys = x if not largest else -x if x.dtype.kind == "f" else ~x
    order = np.argsort(keys, axis, kind="stable")[along(axis, x, slice(*ints(k)))]
    return np.take_along_axis(x, order, axis), order


@rule
def unique(x: Array, *, axis: int | None = None, sorted: int = 1) -> Any:
    _, first, inverse, counts = np.unique(known(x), True, True, True, axis)
    order = np.arange(len(first)) if sorted else np.argsort(first)
    values = np.take(x, first[order], axis)
    return values, first[order], np.argsort(order)[inverse.reshape(-1)], counts[order]


@rule
def hardmax(x: Array, *, axis: int = -1) -> Array:
    places = np.arange(x.shape[axis]).reshape(-1, *[1] * (x.ndim - 1 - axis % x.ndim))
    return (np.argmax(x, axis, keepdims=True) == places).astype(x.dtype)


@rule
def random_normal(*, shape: Any, dtype: int = 1, mean: float = 0, scale: float = 1) -> Array:
    """Draws come from `nts.random`, so a node with its own `seed` is refused."""
    return random.normal(mean, scale, shape).astype(dtype_of(dtype))


@rule
def random_normal_like(x: Array, *, dtype: int = 0, mean: float = 0, scale: float = 1) -> Array:
    return random.normal(mean, scale, x.shape).astype(dtype_of(dtype) if dtype else x.dtype)


def _spread(values: Array, x: Array, axis: int, block: int) -> Array:
    """A scale or a zero point: of the whole tensor, of each slice along `axis`, or of blocks."""
    if block:
        return np.take(values, np.arange(x.shape[axis]) // block, axis)
    after = x.ndim - 1 - axis % x.ndim if values.size > 1 else 0
    return np.reshape(values, (-1, *[1] * after) if values.size > 1 else ())


@rule
def quantize_linear(
    x: Array,
    scale: Array,
    zero: Array = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 2,
    saturate: int = 1,
) -> Array:
    limits = np.iinfo(dtype_of(output_dtype or 2) if zero is None else zero.dtype)
    y = np.rint(x / _spread(scale, x, axis, block_size)).astype(np.float32)
    y = y if zero is None else y + _spread(zero, x, axis, block_size)
    return np.clip(y, limits.min, limits.max).astype(limits.dtype)


@rule
def dequantize_linear(
    x: Array,
    scale: Array,
    zero: Array = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Array:
    y = x.astype(np.float32) - (0 if zero is None else _spread(zero, x, axis, block_size))
    dtype = dtype_of(output_dtype) if output_dtype else scale.dtype
    return (y * _spread(scale, x, axis, block_size)).astype(dtype)


@rule
def mat_mul_integer(a: Array, b: Array, a_zero: Array = None, b_zero: Array = None) -> Array:
    a = a.astype(np.int32) - (
        0 if a_zero is None else a_zero[:, None] if a_zero.ndim == 1 else a_zero
    )
    return a @ (b.astype(np.int32) - (0 if b_zero is None else b_zero))
