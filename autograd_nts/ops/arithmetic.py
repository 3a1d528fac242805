"""Arithmetic, comparisons and choices, element by element."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..core.operator import operator_named
from ..core.spec import Spec
from ..core.tensor import FUNCTIONS, Tensor, as_tensor, as_value
from ..core.value import Value
from ..lowering.nodes import BOOL, Builder, Node
from ..names.opcodes import OpCode as Op
from .declaring import ArrayLike, also, elementwise, operand_types, public, ufunc, universal
from .placing import accept_axis, placed_shapes
from .primitives import broadcast, surrogate

__all__ = [
    "absolute", "add", "bitwise_and", "bitwise_or", "bitwise_xor", "divide", "equal", "greater",
    "greater_equal", "invert", "left_shift", "less", "less_equal", "maximum", "minimum",
    "multiply", "negative", "not_equal", "positive", "right_shift", "sign", "square", "subtract",
    "where",
]  # fmt: skip


def _by_operands(equal: Op, along_axis: Op, broadcast: Op, scalar: Op) -> Callable[..., Op]:
    """NiuTensor has a code for each way in which the smaller operand meets the larger."""

    def code(a: Spec | None, b: Spec | None, axis: int = -1, **_: Any) -> Op:
        if not (a and b) or (a.shape == b.shape and a.weak == b.weak):
            return equal
        if axis != -1 and a.shape and b.shape:
            first, second = placed_shapes([a.shape, b.shape], axis)
            a, b = Spec(first, a.dtype), Spec(second, b.dtype)
        small, large = sorted((a, b), key=lambda spec: (spec.size, len(spec.shape)))
        if not small.shape:
            return scalar
        spans = [axis for axis, length in enumerate(small.shape[::-1]) if length != 1]
        fits = len(spans) == 1 and large.shape[::-1][spans[0] : spans[0] + 1] == (small.size,)
        return along_axis if fits else broadcast

    return code


add = ufunc(
    np.add,
    _by_operands(Op.MATH_SUM, Op.MATH_SUMDIM, Op.MATH_SUMBROADCAST, Op.MATH_SHIFT),
    *(1, 1),
    name="elementwise_add",
    scalar="add",
    keeps_weak=True,
)
subtract = ufunc(
    np.subtract,
    _by_operands(Op.MATH_SUB, Op.MATH_SUBDIM, Op.MATH_SUB, Op.MATH_SHIFT),
    *(1, -1),
    name="elementwise_sub",
    scalar="sub",
    keeps_weak=True,
)
product = elementwise(
    "elementwise_mul",
    _by_operands(Op.MATH_MULTIPLY, Op.MATH_MULTIPLYDIM, Op.MATH_MULTIPLYBROADCAST, Op.MATH_SCALE),
    np.multiply,
    *(lambda x, y: y, lambda x, y: x),
    scalar="mul",
    keeps_weak=True,
)
divide = ufunc(
    np.divide,
    _by_operands(Op.MATH_DIV, Op.MATH_DIVDIM, Op.MATH_DIV, Op.MATH_DESCALE),
    *(lambda x, y: 1 / y, lambda x, y: -(x / y) / y),
    name="elementwise_div",
    scalar="div",
    keeps_weak=True,
)
for _name in ("add", "sub", "mul", "div"):
    accept_axis(operator_named(f"elementwise_{_name}"))
negative = ufunc(np.negative, Op.MATH_NEGATE, -1, scalar="neg", keeps_weak=True)
positive = ufunc(np.positive, Op.FUNC_IDENTITY, 1, scalar=lambda _, x: x, keeps_weak=True)
chain = elementwise(
    "chain",
    Op.MATH_CHAIN,
    np.multiply,
    *(lambda x, y: y, lambda x, y: x),
    doc="The chain rule's product: 0 if either factor is, even against an infinity or a NaN.",
)
also(chain, "chain")


def without_root(x: Any) -> Tensor | None:
    """The square of `x`, computed without a square root, if `x` came from one."""
    root_of = as_value(x).root_of if isinstance(x, Tensor) and x.spec.floating else None
    if root_of is None:
        return None
    return root_of.squared(*[value and Tensor(value) for value in root_of.inputs], **root_of.attrs)


def mended(result: Tensor, kink: Tensor, smooth: Tensor) -> Tensor:
    """`result`, with the derivatives of `smooth` at the `kink`.

    Only there: elsewhere the gradient must still pass through the root, where it may be asked for.
    """
    smooth = smooth if smooth.dtype == result.dtype else smooth.astype(result.dtype)
    return surrogate(result, where(kink, smooth, result))


def _identity(value: Value) -> Any:
    number = value.spec.weak and isinstance(value.data, np.ndarray)  # each use makes its own
    if value.root_of:
        return _origin(value)
    elements = value.data.tobytes() if number else id(value.data)
    return elements, value.spec, value.mask, value.record, value.index, value.tangents


def _origin(value: Value) -> Any:
    """What two roots have in common if they are the same function of the same values."""
    if (root_of := value.root_of) is None:
        return None
    return root_of.squared, root_of.attrs.key, [x and _identity(x) for x in root_of.inputs]


def _multiply(x: ArrayLike, y: ArrayLike, **settings: int) -> Tensor:
    """`numpy.multiply`, on tensors. A root times itself is differentiated as `square` does it."""
    result = product(x, y, **settings)
    if isinstance(x, Tensor) and x._value.root_of and isinstance(y, Tensor):
        smooth = without_root(x) if _origin(as_value(x)) == _origin(as_value(y)) else None
        return result if smooth is None else mended(result, x == 0, smooth)
    return result


_plain_square = elementwise(
    "square", Op.MATH_SQUARE, np.square, lambda x: 2 * x, scalar=lambda b, x: b.map("mul", x, x)
)


def _square(x: ArrayLike) -> Tensor:
    """`x * x`. The square of a root or a norm has the derivatives that it has without the root."""
    smooth = without_root(x)
    return _plain_square(x) if smooth is None else mended(_plain_square(x), x == 0, smooth)


multiply, square = universal(_multiply, "multiply", 2), universal(_square, "square")


def _sign(builder: Builder, x: Node) -> Node:
    zero, one, minus = (builder.full((), n, x.dtype) for n in (0, 1, -1))
    rest = builder.map("select", builder.map("less", x, zero), minus, builder.map("add", x, zero))
    return builder.map("select", builder.map("less", zero, x), one, rest)


sign = ufunc(np.sign, Op.MATH_SIGN, scalar=_sign)
absolute = ufunc(
    np.absolute,
    Op.MATH_ABSOLUTE,
    sign,
    scalar="fabs",
    squared=_plain_square,
    keeps_weak=True,
    doc="The size of each element. Its slope at 0 is 0.",
)


def _compared(nodes: Sequence[Node], weak: Sequence[bool]) -> Sequence[np.dtype]:
    """Integers are compared by value, also where one does not fit the other's dtype."""
    types = operand_types(np.less, nodes, weak)
    if any(node.dtype.kind not in "iu" for node in nodes):
        return types
    return operand_types(np.less, nodes, (False, False))


def _compare(name: str, builder: Builder, x: Node, y: Node) -> Node:
    if x.dtype == y.dtype:
        return builder.map(name, x, y)
    # No dtype holds both int64 and uint64. A negative number is below every unsigned one.
    signed, example = (x, (-1, 0)) if x.dtype.kind == "i" else (y, (0, -1))
    negative = builder.map("less", signed, builder.full((), 0, signed.dtype))
    unsigned = builder.map(name, builder.cast(x, "u8"), builder.cast(y, "u8"))
    verdict = builder.full((), getattr(np, name)(*example), BOOL)
    return builder.map("select", negative, verdict, unsigned)


def _comparison(like: np.ufunc, code: Op, mirror: str = "") -> Any:
    def scalar(builder: Builder, x: Node, y: Node) -> Node:
        return _compare(mirror, builder, y, x) if mirror else _compare(like.__name__, builder, x, y)

    return ufunc(like, code, types=_compared, scalar=scalar)


equal = _comparison(np.equal, Op.MATH_EQUAL)
not_equal = _comparison(np.not_equal, Op.MATH_NOTEQUAL)
less = _comparison(np.less, Op.MATH_LESS)
less_equal = _comparison(np.less_equal, Op.MATH_LESSEQUAL)
greater = _comparison(np.greater, Op.MATH_GREATER, mirror="less")
greater_equal = _comparison(np.greater_equal, Op.MATH_GREATEREQUAL, mirror="less_equal")

bitwise_and = ufunc(np.bitwise_and, Op.MATH_AND, scalar="and")
bitwise_or = ufunc(np.bitwise_or, Op.MATH_OR, scalar="or")
bitwise_xor = ufunc(np.bitwise_xor, Op.MATH_XOR, scalar="xor")
invert = ufunc(np.invert, Op.MATH_NOT, scalar="not")
left_shift = ufunc(np.left_shift, Op.MATH_LEFTSHIFT)
right_shift = ufunc(np.right_shift, Op.MATH_RIGHTSHIFT)


def promoted(operands: Sequence[Any], weak: Sequence[bool]) -> Sequence[np.dtype]:
    """For each operand, the dtype that all have in common."""
    pairs = zip(operands, weak, strict=True)
    samples = (x.dtype.type(0).item() if w else x.dtype for x, w in pairs)
    return [np.result_type(*samples)] * len(operands)


_where = elementwise(
    "where",
    Op.MATH_WHERE,
    lambda nodes, weak: (BOOL, *promoted(nodes[1:], weak[1:])),
    scalar="select",
    rule=lambda condition, x, y, dy: (None, _where(condition, dy, 0), _where(condition, 0, dy)),
)


@public
def where(condition: ArrayLike, x: ArrayLike = None, y: ArrayLike = None, /) -> Tensor:
    """`x` where `condition` holds, else `y`. The branch not taken adds nothing to a gradient."""
    if x is None and y is None:
        return FUNCTIONS["nonzero"](condition)
    if x is None or y is None:
        raise TypeError("give both branches, or neither")
    if isinstance(condition, Tensor) and condition.spec.floating:  # its elements must be saved
        condition = not_equal(condition, 0)
    return _where(condition, x, y)


def mask_for(x: Tensor, mask: ArrayLike) -> Tensor:
    """NumPy's keyword `where`, in the shape of `x`."""
    if (mask := as_tensor(mask)).dtype != bool:
        raise TypeError(f"where= takes a mask of bools, not of {mask.dtype}")
    return broadcast(mask, x.shape)


def only(x: ArrayLike, mask: ArrayLike, filling: ArrayLike) -> ArrayLike:
    """`x` where NumPy's keyword `where` holds, and elsewhere `filling` in the same dtype."""
    if mask is True:
        return x
    x = as_tensor(x)
    return _where(mask_for(x, mask), x, as_tensor(filling).astype(x.dtype))


def _share(wins: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """1 for the winner or a NaN, and a half each in a tie."""
    return where(x == y, 0.5, (wins | (x != x)).astype(x.dtype))


maximum = ufunc(
    np.maximum,
    Op.MATH_MAX,
    *(lambda x, y: _share(x > y, x, y), lambda x, y: _share(y > x, y, x)),
    doc="The larger of each pair, or a NaN. A tie splits the gradient equally.",
)
minimum = ufunc(
    np.minimum,
    Op.MATH_MIN,
    *(lambda x, y: _share(x < y, x, y), lambda x, y: _share(y < x, y, x)),
    doc="The smaller of each pair, or a NaN. A tie splits the gradient equally.",
)
