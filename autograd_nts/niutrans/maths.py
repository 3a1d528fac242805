"""NiuTensor's MATH and REDUCE families."""

from __future__ import annotations

from typing import Any

from .. import ops
from ..core.errors import located
from ..core.tensor import Tensor, as_tensor
from ..extern.functions import round_away
from ..names.opcodes import OpCode as Op
from ..names.opcodes import op_name
from ..ops.arguments import ArrayLike, axis_of
from ..ops.products.matmul import matmul_v2
from .declaring import across, along, node, number, require_equal_shapes, within

__all__ = [
    "absolute", "ceil", "clip", "cos", "descale", "div", "div_dim", "exp", "floor", "is_non_zero",
    "is_zero", "log", "mask", "matrix_mul", "matrix_mul_batched", "max", "min", "mod",
    "mul_and_shift", "multiply", "multiply_broadcast", "multiply_dim", "negate", "normalize",
    "power", "reduce_max", "reduce_mean", "reduce_sum", "reduce_sum_all", "reduce_sum_squared",
    "reduce_variance", "round", "scale", "scale_and_shift", "shift", "sign", "sin", "sqrt",
    "square", "sub", "sub_dim", "sum", "sum_broadcast", "sum_dim", "tan",
]  # fmt: skip

# Here NiuTensor and NumPy agree.
absolute, negate, sign = ops.absolute, ops.negative, ops.sign
ceil, floor, exp, log = ops.ceil, ops.floor, ops.exp, ops.log
sqrt, square, sin, cos, tan = ops.sqrt, ops.square, ops.sin, ops.cos, ops.tan
round = round_away


@node(Op.MATH_ISZERO, differentiable=False)
def is_zero(a: ArrayLike) -> Tensor:
    """1 where `a` is 0 and 0 elsewhere, in the dtype of `a`."""
    return ops.astype(a == 0, a.dtype)


@node(Op.MATH_ISNONZERO, differentiable=False)
def is_non_zero(a: ArrayLike) -> Tensor:
    """0 where `a` is 0 and 1 elsewhere, in the dtype of `a`."""
    return ops.astype(a != 0, a.dtype)


@node(Op.MATH_CLIP)
def clip(a: ArrayLike, lower: ArrayLike, upper: ArrayLike) -> Tensor:
    """`a`, kept between two numbers. The gradient passes on the bounds."""
    return ops.clip(a, number(lower, "lower"), number(upper, "upper"))


def power(a: ArrayLike, p: ArrayLike) -> Tensor:
    """`a` to the power of the number `p`."""
    if shape := as_tensor(p).shape:
        raise located(ValueError(f"p must be one number, not of shape {shape}"), "M_POWER")
    is_root = isinstance(p, float) and p == 0.5  # as a plain number it would make an M_SQRT node
    return ops.power(a, as_tensor(p) if is_root else p)


@node(Op.MATH_MOD, differentiable=False)
def mod(a: ArrayLike, base: ArrayLike) -> Tensor:
    """The remainder, with the sign of `a`, after truncating both to integers."""
    base = ops.absolute(number(base, "base"))
    if a.spec.floating:
        return ops.fmod(ops.trunc(a), ops.trunc(ops.astype(base, a.dtype)))
    return ops.astype(ops.fmod(ops.astype(a, wide := _widest(a)), ops.astype(base, wide)), a.dtype)


def _widest(integers: Tensor) -> str:
    return "u8" if integers.dtype.kind == "u" else "i8"


def _of_equals(function: Any, code: Op, a: ArrayLike, b: ArrayLike) -> Tensor:
    a, b = ops.asarray(a), ops.asarray(b)
    require_equal_shapes(a, b, op_name(code))
    return function(a, b)


def multiply(a: ArrayLike, b: ArrayLike) -> Tensor:
    """`a * b`, for equal shapes."""
    return _of_equals(ops.multiply, Op.MATH_MULTIPLY, a, b)


def div(a: ArrayLike, b: ArrayLike) -> Tensor:
    """`a / b`, for equal shapes."""
    return _of_equals(ops.divide, Op.MATH_DIV, a, b)


def max(a: ArrayLike, b: ArrayLike) -> Tensor:
    """The larger of each pair, for equal shapes. A tie splits the gradient."""
    return _of_equals(ops.maximum, Op.MATH_MAX, a, b)


def min(a: ArrayLike, b: ArrayLike) -> Tensor:
    """The smaller of each pair, for equal shapes. A tie splits the gradient."""
    return _of_equals(ops.minimum, Op.MATH_MIN, a, b)


@node(Op.MATH_SUM)
def sum(a: ArrayLike, b: ArrayLike, beta: ArrayLike = 1) -> Tensor:
    """`a + beta * b`, for equal shapes."""
    require_equal_shapes(a, b)
    return a + number(beta, "beta") * b


@node(Op.MATH_SUB)
def sub(a: ArrayLike, b: ArrayLike, beta: ArrayLike = 1) -> Tensor:
    """`a - beta * b`, for equal shapes."""
    require_equal_shapes(a, b)
    return a - number(beta, "beta") * b


@node(Op.MATH_SUMDIM, "n")
def sum_dim(a: ArrayLike, b: ArrayLike, n: int, beta: ArrayLike = 1) -> Tensor:
    """`a + beta * b`, with the vector `b` laid along axis `n`."""
    return a + number(beta, "beta") * along(b, a, n)


@node(Op.MATH_SUBDIM, "n")
def sub_dim(a: ArrayLike, b: ArrayLike, n: int, beta: ArrayLike = 1) -> Tensor:
    """`a - beta * b`, with the vector `b` laid along axis `n`."""
    return a - number(beta, "beta") * along(b, a, n)


@node(Op.MATH_MULTIPLYDIM, "n")
def multiply_dim(a: ArrayLike, b: ArrayLike, n: int) -> Tensor:
    """`a * b`, with the vector `b` laid along axis `n`."""
    return a * along(b, a, n)


@node(Op.MATH_DIVDIM, "n")
def div_dim(a: ArrayLike, b: ArrayLike, n: int) -> Tensor:
    """`a / b`, with the vector `b` laid along axis `n`."""
    return a / along(b, a, n)


def _of_same_rank(b: Tensor, a: Tensor) -> Tensor:
    if a.ndim != b.ndim:
        raise ValueError(f"b of shape {b.shape} needs as many axes as {a.shape}: pad it with 1s")
    return within(b, a, "b")


@node(Op.MATH_SUMBROADCAST)
def sum_broadcast(a: ArrayLike, b: ArrayLike, beta: ArrayLike = 1) -> Tensor:
    """`a + beta * b`, where `b` has the shape of `a` with 1s for some lengths."""
    return a + number(beta, "beta") * _of_same_rank(b, a)


@node(Op.MATH_MULTIPLYBROADCAST)
def multiply_broadcast(a: ArrayLike, b: ArrayLike) -> Tensor:
    """`a * b`, where `b` has the shape of `a` with 1s for some lengths."""
    return a * _of_same_rank(b, a)


@node(Op.MATH_MASK)
def mask(a: ArrayLike, mask: ArrayLike, alpha: ArrayLike = 0) -> Tensor:
    """`alpha` where `mask` is 0, and `a` elsewhere."""
    return ops.where(within(mask, a, "a mask") != 0, a, number(alpha, "alpha"))


@node(Op.MATH_SCALEANDSHIFT)
def scale_and_shift(a: ArrayLike, scale: ArrayLike, shift: ArrayLike = 0) -> Tensor:
    """`a * scale + shift`, for two numbers."""
    return a * number(scale, "scale") + number(shift, "shift")


@node(Op.MATH_SCALE)
def scale(a: ArrayLike, s: ArrayLike) -> Tensor:
    """`a` times the number `s`."""
    return a * number(s, "s")


@node(Op.MATH_DESCALE)
def descale(a: ArrayLike, s: ArrayLike) -> Tensor:
    """`a` over the number `s`."""
    return a / number(s, "s")


@node(Op.MATH_SHIFT)
def shift(a: ArrayLike, s: ArrayLike) -> Tensor:
    """`a` plus the number `s`."""
    return a + number(s, "s")


def _require_matrices(a: Tensor, b: Tensor, transposed_a: bool, transposed_b: bool) -> None:
    if a.ndim < 2 or b.ndim < 2:
        raise ValueError(f"cannot multiply {a.shape} by {b.shape}: each needs two axes or more")
    left, right = a.shape[-2 if transposed_a else -1], b.shape[-1 if transposed_b else -2]
    if left != right:
        raise ValueError(f"cannot multiply {a.shape} by {b.shape}: {left} != {right}")


@node(Op.MATH_MATRIXMUL, "transposed_a", "transposed_b")
def matrix_mul(
    a: ArrayLike,
    b: ArrayLike,
    transposed_a: bool = False,
    transposed_b: bool = False,
    alpha: ArrayLike = 1,
) -> Tensor:
    """`alpha` times each matrix of `a` by each of `b`: (A…,n,k) and (B…,k,m) give (A…,B…,n,m)."""
    _require_matrices(a, b, transposed_a, transposed_b)
    spaced = ops.reshape(a, (*a.shape[:-2], *[1] * (b.ndim - 2), *a.shape[-2:]))
    product = matmul_v2(spaced, b, trans_x=bool(transposed_a), trans_y=bool(transposed_b))
    return product * number(alpha, "alpha")


@node(Op.MATH_MATRIXMULBATCHED, "transposed_a", "transposed_b")
def matrix_mul_batched(
    a: ArrayLike,
    b: ArrayLike,
    transposed_a: bool = False,
    transposed_b: bool = False,
    alpha: ArrayLike = 1,
) -> Tensor:
    """`alpha` times the products of matching matrices: (A…,n,k) and (A…,k,m) give (A…,n,m)."""
    _require_matrices(a, b, transposed_a, transposed_b)
    if a.shape[:-2] != b.shape[:-2]:
        raise ValueError(f"the batches of {a.shape} and {b.shape} differ: see matrix_mul")
    product = matmul_v2(a, b, trans_x=bool(transposed_a), trans_y=bool(transposed_b))
    return product * number(alpha, "alpha")


@node(Op.MATH_MULANDSHIFT)
def mul_and_shift(x: ArrayLike, w: ArrayLike, b: ArrayLike) -> Tensor:
    """`x @ w + b`."""
    product = x @ w
    return product + within(b, product, "b")


@node(Op.MATH_NORMALIZE, "dim")
def normalize(
    x: ArrayLike,
    dim: int,
    mean: ArrayLike,
    var: ArrayLike,
    a: ArrayLike,
    b: ArrayLike,
    epsilon: ArrayLike,
) -> Tensor:
    """`a * (x - mean) / sqrt(var + epsilon) + b`, where `mean` and `var` lack axis `dim`."""
    deviation = ops.sqrt(across(var, x, dim, "var") + number(epsilon, "epsilon"))
    return within(a, x, "a") * (x - across(mean, x, dim, "mean")) / deviation + within(b, x, "b")


def reduce_max(x: ArrayLike, dim: int) -> Tensor:
    """The largest element along `dim`. Ties share the gradient."""
    return ops.max(x, dim)


def reduce_mean(x: ArrayLike, dim: int) -> Tensor:
    """The mean along `dim`."""
    return ops.mean(x, dim)


def reduce_sum_all(x: ArrayLike) -> Tensor:
    """The sum of all elements."""
    return ops.sum(x)


def _shifted(x: Tensor, dim: int, shift: Tensor | None, name: str = "shift") -> Tensor:
    return x if shift is None else x - across(shift, x, dim, name)


@node(Op.REDUCE_REDUCESUM, "dim", "is_exp")
def _reduce_sum(
    x: Tensor, dim: int, shift: Tensor | None, power: Tensor | None, is_exp: bool
) -> Tensor:
    terms = _shifted(x, dim, shift)
    terms = terms if power is None else terms ** number(power, "power")
    return ops.sum(ops.exp(terms) if is_exp else terms, axis_of(dim, x.ndim))


def reduce_sum(
    x: ArrayLike, dim: int, shift: ArrayLike = None, power: ArrayLike = 1, is_exp: bool = False
) -> Tensor:
    """The sum along `dim` of `(x - shift) ** power`, or of its `exp`. `shift` lacks that axis."""
    is_plain = isinstance(power, (int, float)) and power == 1
    return _reduce_sum(x, dim, shift, None if is_plain else power, is_exp)


@node(Op.REDUCE_REDUCESUMSQUARED, "dim")
def reduce_sum_squared(x: ArrayLike, dim: int, shift: ArrayLike | None) -> Tensor:
    """The sum along `dim` of `(x - shift) ** 2`, where `shift` lacks that axis."""
    return ops.sum(ops.square(_shifted(x, dim, shift)), dim)


@node(Op.REDUCE_REDUCEVARIANCE, "dim")
def reduce_variance(x: ArrayLike, dim: int, mean: ArrayLike) -> Tensor:
    """The mean along `dim` of `(x - mean) ** 2`, where `mean` lacks that axis."""
    return ops.mean(ops.square(_shifted(x, dim, mean, "mean")), dim)
