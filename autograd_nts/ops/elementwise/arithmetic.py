"""Arithmetic and choices, element by element."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ...core.hooks import FUNCTIONS
from ...core.operator import operator_named
from ...core.tensor import Tensor, as_tensor, as_value
from ...core.value import Value
from ...ir.nodes import Builder, Node
from ...ir.spec import Spec
from ...names.opcodes import OpCode as Op
from ..arguments import ArrayLike
from ..complex.parts import parts
from ..declaration import declare
from ..primitives import broadcast, select, surrogate
from ..publishing import public
from .paddle_axis import accept_axis, placed_shapes

__all__ = [
    "abs", "absolute", "add", "divide", "fabs", "maximum", "minimum", "multiply", "negative",
    "positive", "sign", "square", "subtract", "true_divide", "where",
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


add = public(
    declare(
        "elementwise_add",
        _by_operands(Op.MATH_SUM, Op.MATH_SUMDIM, Op.MATH_SUMBROADCAST, Op.MATH_SHIFT),
        like=np.add,
        slopes=[1, 1],
        lower="add",
        keeps_weak=True,
    )
)
subtract = public(
    declare(
        "elementwise_sub",
        _by_operands(Op.MATH_SUB, Op.MATH_SUBDIM, Op.MATH_SUB, Op.MATH_SHIFT),
        like=np.subtract,
        slopes=[1, -1],
        lower="sub",
        keeps_weak=True,
    )
)
product = declare(
    "elementwise_mul",
    _by_operands(Op.MATH_MULTIPLY, Op.MATH_MULTIPLYDIM, Op.MATH_MULTIPLYBROADCAST, Op.MATH_SCALE),
    like=np.multiply,
    slopes=[lambda x, y: y, lambda x, y: x],
    lower="mul",
    keeps_weak=True,
)
divide = public(
    declare(
        "elementwise_div",
        _by_operands(Op.MATH_DIV, Op.MATH_DIVDIM, Op.MATH_DIV, Op.MATH_DESCALE),
        like=np.divide,
        slopes=[lambda x, y: 1 / y, lambda x, y: -(x / y) / y],
        lower="div",
        keeps_weak=True,
    )
)
for _name in ("add", "sub", "mul", "div"):
    accept_axis(operator_named(f"elementwise_{_name}"))
negative = public(
    declare("negative", Op.MATH_NEGATE, like=np.negative, slopes=[-1], lower="neg", keeps_weak=True)
)
positive = public(
    declare(
        "positive",
        Op.FUNC_IDENTITY,
        like=np.positive,
        slopes=[1],
        lower=lambda _, x: x,
        keeps_weak=True,
    )
)


chain = declare(
    "chain",
    Op.MATH_CHAIN,
    like=np.multiply,
    slopes=[lambda x, y: y, lambda x, y: x],
    doc="A product that is 0 if either factor is, even against ∞: for limits such as 0 log 0.",
)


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


_plain_square = declare(
    "square",
    Op.MATH_SQUARE,
    overflows=True,
    like=np.square,
    slopes=[lambda x: 2 * x],
    lower=lambda b, x: b.map("mul", x, x),
)


def squared_size(x: Tensor) -> Tensor:
    """`abs(x) ** 2`, with no root."""
    if x.spec.complex:
        return add(*map(_plain_square, parts(x)))
    return _plain_square(x)


def _square(x: ArrayLike) -> Tensor:
    """`x * x`. The square of a root or a norm has the derivatives that it has without the root."""
    smooth = without_root(x)
    return _plain_square(x) if smooth is None else mended(_plain_square(x), x == 0, smooth)


multiply, square = public(_multiply, "multiply", operands=2), public(_square, "square", operands=1)


def _sign(builder: Builder, x: Node) -> Node:
    zero, one, minus = (builder.full((), n, x.dtype) for n in (0, 1, -1))
    rest = builder.map("select", builder.map("less", x, zero), minus, builder.map("fabs", x))
    return builder.map("select", builder.map("less", zero, x), one, rest)


sign = public(declare("sign", Op.MATH_SIGN, like=np.sign, lower=_sign))
absolute = public(
    declare(
        "absolute",
        Op.MATH_ABSOLUTE,
        like=np.absolute,
        slopes=[sign],
        lower="fabs",
        squared=squared_size,
        keeps_weak=True,
        doc="The size of each element. Its slope at 0 is 0.",
    )
)

fabs = public(
    declare(
        "fabs", Op.MATH_ABSOLUTE, like=np.fabs, slopes=[sign], squared=lambda x: square(x * 1.0)
    )
)
abs, true_divide = absolute, divide


@public
def where(condition: ArrayLike, x: ArrayLike = None, y: ArrayLike = None, /) -> Tensor:
    """`x` where `condition` holds, else `y`. The branch not taken adds nothing to a gradient."""
    if x is None and y is None:
        return FUNCTIONS["nonzero"](condition)
    if x is None or y is None:
        raise TypeError("give both branches, or neither")
    if isinstance(condition, Tensor) and condition.spec.floating:  # its elements must be saved
        condition = condition != 0
    return select(condition, x, y)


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
    return select(mask_for(x, mask), x, as_tensor(filling).astype(x.dtype))


def _share(wins: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """1 for the winner or a NaN, and a half each in a tie."""
    return where(x == y, 0.5, (wins | (x != x)).astype(x.dtype))


maximum = public(
    declare(
        "maximum",
        Op.MATH_MAX,
        like=np.maximum,
        slopes=[lambda x, y: _share(x > y, x, y), lambda x, y: _share(y > x, y, x)],
        doc="The larger of each pair, or a NaN. A tie splits the gradient equally.",
    )
)
minimum = public(
    declare(
        "minimum",
        Op.MATH_MIN,
        like=np.minimum,
        slopes=[lambda x, y: _share(x < y, x, y), lambda x, y: _share(y < x, y, x)],
        doc="The smaller of each pair, or a NaN. A tie splits the gradient equally.",
    )
)
