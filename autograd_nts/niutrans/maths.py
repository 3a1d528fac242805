"""NiuTensor's MATH and REDUCE families."""

from __future__ import annotations

from .. import ops
from ..core.errors import located
from ..core.tensor import Tensor, as_tensor
from ..extern.functions import round_away
from ..names.opcodes import OpCode as Op
from ..names.opcodes import op_name
from ..ops.arguments import ArrayLike, axis_of
from ..ops.products.matmul import matmul_v2
from ..ops.wrapping import renamed
from .declaration import Function, niutrans_operator, with_dim
from .shapes import across, along, number, require_equal_shapes, within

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


@niutrans_operator(Op.MATH_ISZERO, differentiable=False)
def is_zero(a: ArrayLike) -> Tensor:
    """1 where `a` is 0 and 0 elsewhere, in the dtype of `a`."""
    return ops.astype(a == 0, a.dtype)


@niutrans_operator(Op.MATH_ISNONZERO, differentiable=False)
def is_non_zero(a: ArrayLike) -> Tensor:
    """0 where `a` is 0 and 1 elsewhere, in the dtype of `a`."""
    return ops.astype(a != 0, a.dtype)


@niutrans_operator(Op.MATH_CLIP)
def clip(a: ArrayLike, lower: ArrayLike, upper: ArrayLike) -> Tensor:
    """`a`, kept between two numbers. The gradient passes on the bounds."""
    return ops.clip(a, number(lower, "lower"), number(upper, "upper"))


def power(a: ArrayLike, p: ArrayLike) -> Tensor:
    """`a` to the power of the number `p`."""
    if shape := as_tensor(p).shape:
        raise located(ValueError(f"p must be one number, not of shape {shape}"), "M_POWER")
    is_root = isinstance(p, float) and p == 0.5  # a Python 0.5 would make an M_SQRT node
    return ops.power(a, as_tensor(p) if is_root else p)


@niutrans_operator(Op.MATH_MOD, differentiable=False)
def mod(a: ArrayLike, base: ArrayLike) -> Tensor:
    """The remainder, with the sign of `a`, after truncating both to integers."""
    base = ops.absolute(number(base, "base"))
    if a.spec.floating:
        return ops.fmod(ops.trunc(a), ops.trunc(ops.astype(base, a.dtype)))
    return ops.astype(ops.fmod(ops.astype(a, wide := _widest(a)), ops.astype(base, wide)), a.dtype)


def _widest(integers: Tensor) -> str:
    return "u8" if integers.dtype.kind == "u" else "i8"


def _for_equal_shapes(ufunc: Function, code: Op, doc: str) -> Function:
    def function(a: ArrayLike, b: ArrayLike) -> Tensor:
        a, b = ops.asarray(a), ops.asarray(b)
        require_equal_shapes(a, b, op_name(code))
        return ufunc(a, b)

    return renamed(function, code.name.removeprefix("MATH_").lower(), doc)


_TIES = "for equal shapes. A tie splits the gradient."
multiply = _for_equal_shapes(ops.multiply, Op.MATH_MULTIPLY, "`a * b`, for equal shapes.")
div = _for_equal_shapes(ops.divide, Op.MATH_DIV, "`a / b`, for equal shapes.")
max = _for_equal_shapes(ops.maximum, Op.MATH_MAX, f"The larger of each pair, {_TIES}")
min = _for_equal_shapes(ops.minimum, Op.MATH_MIN, f"The smaller of each pair, {_TIES}")


@niutrans_operator(Op.MATH_SUM)
def sum(a: ArrayLike, b: ArrayLike, beta: ArrayLike = 1) -> Tensor:
    """`a + beta * b`, for equal shapes."""
    require_equal_shapes(a, b)
    return a + number(beta, "beta") * b


@niutrans_operator(Op.MATH_SUB)
def sub(a: ArrayLike, b: ArrayLike, beta: ArrayLike = 1) -> Tensor:
    """`a - beta * b`, for equal shapes."""
    require_equal_shapes(a, b)
    return a - number(beta, "beta") * b


@niutrans_operator(Op.MATH_SUMDIM)
def sum_dim(a: ArrayLike, b: ArrayLike, n: int, beta: ArrayLike = 1) -> Tensor:
    """`a + beta * b`, with the vector `b` laid along axis `n`."""
    return a + number(beta, "beta") * along(b, a, n)


@niutrans_operator(Op.MATH_SUBDIM)
def sub_dim(a: ArrayLike, b: ArrayLike, n: int, beta: ArrayLike = 1) -> Tensor:
    """`a - beta * b`, with the vector `b` laid along axis `n`."""
    return a - number(beta, "beta") * along(b, a, n)


@niutrans_operator(Op.MATH_MULTIPLYDIM)
def multiply_dim(a: ArrayLike, b: ArrayLike, n: int) -> Tensor:
    """`a * b`, with the vector `b` laid along axis `n`."""
    return a * along(b, a, n)


@niutrans_operator(Op.MATH_DIVDIM)
def div_dim(a: ArrayLike, b: ArrayLike, n: int) -> Tensor:
    """`a / b`, with the vector `b` laid along axis `n`."""
    return a / along(b, a, n)


def _of_same_rank(b: Tensor, a: Tensor) -> Tensor:
    if a.ndim != b.ndim:
        raise ValueError(f"b of shape {b.shape} needs as many axes as {a.shape}: pad it with 1s")
    return within(b, a, "b")


@niutrans_operator(Op.MATH_SUMBROADCAST)
def sum_broadcast(a: ArrayLike, b: ArrayLike, beta: ArrayLike = 1) -> Tensor:
    """`a + beta * b`, where `b` has the shape of `a` with 1s for some lengths."""
    return a + number(beta, "beta") * _of_same_rank(b, a)


@niutrans_operator(Op.MATH_MULTIPLYBROADCAST)
def multiply_broadcast(a: ArrayLike, b: ArrayLike) -> Tensor:
    """`a * b`, where `b` has the shape of `a` with 1s for some lengths."""
    return a * _of_same_rank(b, a)


@niutrans_operator(Op.MATH_MASK)
def mask(a: ArrayLike, mask: ArrayLike, alpha: ArrayLike = 0) -> Tensor:
    """`alpha` where `mask` is 0, and `a` elsewhere."""
    return ops.where(within(mask, a, "a mask") != 0, a, number(alpha, "alpha"))


@niutrans_operator(Op.MATH_SCALEANDSHIFT)
def scale_and_shift(a: ArrayLike, scale: ArrayLike, shift: ArrayLike = 0) -> Tensor:
    """`a * scale + shift`, for two numbers."""
    return a * number(scale, "scale") + number(shift, "shift")


def _with_number(name: str, ufunc: Function, code: Op, doc: str) -> Function:
    def function(a: ArrayLike, s: ArrayLike) -> Tensor:
        return ufunc(a, number(s, "s"))

    return niutrans_operator(code)(renamed(function, name, doc))


scale = _with_number("scale", ops.multiply, Op.MATH_SCALE, "`a` times the number `s`.")
descale = _with_number("descale", ops.divide, Op.MATH_DESCALE, "`a` over the number `s`.")
shift = _with_number("shift", ops.add, Op.MATH_SHIFT, "`a` plus the number `s`.")


def _matrix_product(name: str, code: Op, doc: str) -> Function:
    def product(
        a: ArrayLike,
        b: ArrayLike,
        transposed_a: bool = False,
        transposed_b: bool = False,
        alpha: ArrayLike = 1,
    ) -> Tensor:
        if a.ndim < 2 or b.ndim < 2:
            raise ValueError(f"cannot multiply {a.shape} by {b.shape}: each needs two axes or more")
        left, right = a.shape[-2 if transposed_a else -1], b.shape[-1 if transposed_b else -2]
        if left != right:
            raise ValueError(f"cannot multiply {a.shape} by {b.shape}: {left} != {right}")
        if code is Op.MATH_MATRIXMUL:
            a = ops.reshape(a, (*a.shape[:-2], *[1] * (b.ndim - 2), *a.shape[-2:]))
        elif a.shape[:-2] != b.shape[:-2]:
            raise ValueError(f"the batches of {a.shape} and {b.shape} differ: see matrix_mul")
        result = matmul_v2(a, b, trans_x=bool(transposed_a), trans_y=bool(transposed_b))
        return result * number(alpha, "alpha")

    return niutrans_operator(code)(renamed(product, name, doc))


_ALL_PAIRS = "`alpha` times each matrix of `a` by each of `b`: (A…,n,k), (B…,k,m) give (A…,B…,n,m)."
_MATCHING = "`alpha` times the products of matching matrices: (A…,n,k), (A…,k,m) give (A…,n,m)."
matrix_mul = _matrix_product("matrix_mul", Op.MATH_MATRIXMUL, _ALL_PAIRS)
matrix_mul_batched = _matrix_product("matrix_mul_batched", Op.MATH_MATRIXMULBATCHED, _MATCHING)


@niutrans_operator(Op.MATH_MULANDSHIFT)
def mul_and_shift(x: ArrayLike, w: ArrayLike, b: ArrayLike) -> Tensor:
    """`x @ w + b`."""
    product = x @ w
    return product + within(b, product, "b")


@niutrans_operator(Op.MATH_NORMALIZE)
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


reduce_max = with_dim("reduce_max", ops.max, "The largest along `dim`. Ties share the gradient.")
reduce_mean = with_dim("reduce_mean", ops.mean, "The mean along `dim`.")


def reduce_sum_all(x: ArrayLike) -> Tensor:
    """The sum of all elements."""
    return ops.sum(x)


def _shifted(x: Tensor, dim: int, shift: Tensor | None, name: str = "shift") -> Tensor:
    return x if shift is None else x - across(shift, x, dim, name)


@niutrans_operator(Op.REDUCE_REDUCESUM)
def _reduce_sum(
    x: ArrayLike, dim: int, shift: ArrayLike | None, power: ArrayLike | None, is_exp: bool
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


@niutrans_operator(Op.REDUCE_REDUCESUMSQUARED)
def reduce_sum_squared(x: ArrayLike, dim: int, shift: ArrayLike | None) -> Tensor:
    """The sum along `dim` of `(x - shift) ** 2`, where `shift` lacks that axis."""
    return ops.sum(ops.square(_shifted(x, dim, shift)), dim)


@niutrans_operator(Op.REDUCE_REDUCEVARIANCE)
def reduce_variance(x: ArrayLike, dim: int, mean: ArrayLike) -> Tensor:
    """The mean along `dim` of `(x - mean) ** 2`, where `mean` lacks that axis."""
    return ops.mean(ops.square(_shifted(x, dim, mean, "mean")), dim)
