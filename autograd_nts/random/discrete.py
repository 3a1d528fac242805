"""Integers, counts, choices and orders."""

from __future__ import annotations

import operator
from math import prod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..core.tensor import Tensor, as_tensor
from ..ir.spec import supported
from ..names.opcodes import OpCode
from ..ops import argsort, astype, copyto, where
from ..ops.arguments import ArrayLike, axis_of
from ..ops.checks import require
from ..ops.declaration import declare
from ..ops.primitives import Shape, regroup
from ..ops.random_state import fresh_key, random_bits, uniform_random
from .continuous import Noise
from .sampling import Size, by_rejection, named_in_errors, shape_of

__all__ = [
    "binomial", "choice", "geometric", "integers", "multinomial", "permutation", "permuted",
    "poisson", "shuffle",
]  # fmt: skip


def _high_word(a: Tensor, b: Tensor) -> Tensor:
    """The upper 64 bits of a product of uint64s."""
    mask = 2**32 - 1
    middle = (a >> 32) * (b & mask) + (((a & mask) * (b & mask)) >> 32)
    other = (a & mask) * (b >> 32) + (middle & mask)
    return (a >> 32) * (b >> 32) + (middle >> 32) + (other >> 32)


@declare("random_integers", OpCode.FUNC_RANDOM, differentiable=False)
def _integers(
    key: Tensor, low: Tensor, high: Tensor, shape: Shape, dtype: str, endpoint: bool
) -> Tensor:
    low, high = astype(low, low.dtype), astype(high, high.dtype)  # no longer Python scalars
    ordered = low <= high if endpoint else low < high
    least, most = (0, 1) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    most = high.dtype.type(min(most, np.iinfo(high.dtype).max))  # so they compare as integers
    fits = (low >= least) & (high - int(not endpoint) <= most)
    first = require(astype(low, "u8"), ordered, message="low must be less than high")
    first = require(first, fits, message=f"the range does not fit {dtype}")
    count = astype(high, "u8") - first + int(endpoint)  # 2⁶⁴ wraps round to 0
    # `count` times a fraction of 128 bits, rounded down: the bias is below 2⁻⁶⁴ for any range.
    upper, lower = random_bits(key, shape=shape), random_bits(~key, shape=shape)
    carry = _high_word(lower, count) > ~(upper * count)
    return astype(first + where(count == 0, upper, _high_word(upper, count) + carry), dtype)


@named_in_errors
def integers(
    low: ArrayLike,
    high: ArrayLike = None,
    size: Size = None,
    dtype: DTypeLike = np.int64,
    endpoint: bool = False,
) -> Tensor:
    """Uniform in `range(low, high)`, or in `range(low)`. `endpoint` includes `high`."""
    low, high = (0, low) if high is None else (low, high)
    if type(high) is int and high >= 2**63 and not endpoint:
        high, endpoint = high - 1, True
    bounds, kind = [as_tensor(low), as_tensor(high)], supported(dtype)
    if kind.kind == "f" or any(each.dtype.kind not in "iu" for each in bounds):
        raise TypeError("the bounds and the dtype must be integers of at most 64 bits")
    shape = shape_of(size, *bounds)
    return _integers(fresh_key(), *bounds, shape=shape, dtype=kind.name, endpoint=bool(endpoint))


def _counts(method: str, shape: Shape, *parameters: Tensor) -> Tensor:
    return by_rejection(fresh_key(), *parameters, method=method, shape=shape, dtype="int64")


def _trials(n: ArrayLike) -> Tensor:
    if (n := as_tensor(n)).spec.floating:
        raise TypeError(f"n must be an integer, not {n.dtype}")
    return astype(n, "i8")


@declare("random_bernoulli", OpCode.FUNC_RANDOM, differentiable=False)
def _bernoulli(key: Tensor, p: Tensor, shape: Shape) -> Tensor:
    p = require(p, (p >= 0) & (p <= 1), message="p must be between 0 and 1")
    return astype(uniform_random(key, shape=shape, dtype="float64") < p, "i8")


@named_in_errors
def binomial(n: ArrayLike, p: ArrayLike, size: Size = None) -> Tensor:
    """The number of successes in `n` trials of chance `p`."""
    trials, p = _trials(n), as_tensor(p)
    shape = shape_of(size, trials, p)
    if type(n) is int and n == 1:
        return _bernoulli(fresh_key(), p, shape=shape)
    return _counts("binomial", shape, trials, p)


@named_in_errors
def poisson(lam: ArrayLike = 1.0, size: Size = None) -> Tensor:
    """Poisson's distribution, with mean `lam`."""
    return _counts("poisson", shape_of(size, lam := as_tensor(lam)), lam)


@declare("random_geometric", OpCode.FUNC_RANDOM, differentiable=False)
def _geometric(key: Tensor, p: Tensor, shape: Shape) -> Tensor:
    p = require(astype(p, float), (p > 0) & (p <= 1), message="p must be above 0 and at most 1")
    failures = Noise(key, shape, "float64").exponential() / -np.log1p(-p)
    return astype(np.minimum(failures, 2.0**63 - 1024), "i8") + 1


@named_in_errors
def geometric(p: ArrayLike, size: Size = None) -> Tensor:
    """The number of trials of chance `p` up to and with the first success."""
    shape = shape_of(size, p := as_tensor(p))
    return _geometric(fresh_key(), p, shape=shape)


def _probabilities(p: Tensor) -> Tensor:
    """`p` in float64, checked to within its own precision."""
    tolerance = float(np.finfo(p.dtype if p.spec.floating else float).eps) ** 0.5
    total = (p := astype(p, float)).sum(-1, keepdims=True)
    valid = (p >= 0) & (abs(total - 1) <= tolerance)
    return require(p / total, valid, message="probabilities must not be negative, and sum to 1")


@named_in_errors
def multinomial(n: ArrayLike, pvals: ArrayLike, size: Size = None) -> Tensor:
    """How often each outcome, along the last axis, comes up in `n` trials."""
    n, pvals = _trials(n), as_tensor(pvals)
    if 0 in (pvals.shape[-1:] or (0,)):
        raise ValueError(f"pvals of shape {pvals.shape} has no outcomes along a last axis")
    shape = shape_of(size, n, pvals[..., 0]) + pvals.shape[-1:]
    return _counts("multinomial", shape, n, _probabilities(pvals))


@declare("random_weighted", OpCode.FUNC_RANDOM, differentiable=False)
def _weighted(key: Tensor, p: Tensor, shape: Shape, replace: bool) -> Any:
    p, count = _probabilities(p), prod(shape)
    if replace:
        steps = p.cumsum()
        points = uniform_random(key, shape=shape, dtype="float64") * steps[-1]
        return np.searchsorted(steps, points, side="right")
    p = require(p, (p > 0).sum() >= count, message="p has fewer non-zero entries than size")
    # Sorting exponential draws with the rates p samples without replacement.
    arrivals = np.log(Noise(key, p.shape, "float64").exponential()) - np.log(p)
    return regroup(argsort(arrivals)[:count], shape=shape)


def _population(x: ArrayLike, axis: int) -> tuple[Tensor | None, int]:
    """The tensor to pick from and its length. An integer `n` means `range(n)`."""
    if (tensor := as_tensor(x)).ndim:
        return tensor, tensor.shape[axis_of(axis, tensor.ndim)]
    if (length := operator.index(x)) < 0:
        raise ValueError(f"there is no population of {length} items")
    return None, length


def _picked(x: Tensor | None, places: Tensor, axis: int) -> Tensor:
    return places if x is None else x[(slice(None),) * axis_of(axis, x.ndim) + (places,)]


@named_in_errors
def choice(
    a: ArrayLike, size: Size = None, replace: bool = True, p: ArrayLike = None, axis: int = 0
) -> Tensor:
    """Items of `a` along `axis`, or of `range(a)`, with probabilities `p` or all alike."""
    (items, length), shape = _population(a, axis), shape_of(size)
    if prod(shape) > length and not (replace and length):
        raise ValueError(f"cannot take {prod(shape)} of {length} items")
    if p is not None:
        if (p := as_tensor(p)).shape != (length,):
            raise ValueError(f"p of shape {p.shape} does not fit {length} items")
        places = _weighted(fresh_key(), p, shape=shape, replace=bool(replace))
    elif replace or not prod(shape):
        places = integers(max(length, 1), size=shape)
    else:  # this costs as much as the sample is long; sorting would cost the whole population
        places = _counts("choice", shape, as_tensor(length))
    return _picked(items, places, axis)


@declare("random_order", OpCode.FUNC_RANDOM, differentiable=False)
def _order(key: Tensor, shape: Shape, axis: int) -> Tensor:
    return argsort(astype(random_bits(key, shape=shape), "i8"), axis)


@named_in_errors
def permutation(x: ArrayLike, axis: int = 0) -> Tensor:
    """The items of `x` along `axis`, or `range(x)`, in a random order."""
    items, length = _population(x, axis)
    return _picked(items, _order(fresh_key(), shape=(length,), axis=0), axis)


@named_in_errors
def permuted(x: ArrayLike, *, axis: int | None = None) -> Any:
    """`x` with each line along `axis` in a random order of its own; by default all elements."""
    if axis is None:
        return permutation((x := as_tensor(x)).flatten()).reshape(x.shape)
    axis = axis_of(axis, (x := as_tensor(x)).ndim)
    return np.take_along_axis(x, _order(fresh_key(), shape=x.shape, axis=axis), axis)


@named_in_errors
def shuffle(x: Tensor | np.ndarray | list[Any], axis: int = 0) -> None:
    """Put the items of a tensor, an array or a list in a random order, in place."""
    if isinstance(x, Tensor) and x.ndim:
        copyto(x, permutation(x, axis))
    elif isinstance(x, np.ndarray) and x.ndim:
        x[...] = x.take(permutation(x.shape[axis_of(axis, x.ndim)]).numpy(), axis)
    elif isinstance(x, list) and axis == 0:
        x[:] = [x[i] for i in permutation(len(x)).tolist()]
    else:
        raise TypeError("give a tensor or an array with an axis, or a list with axis=0")
