"""Comparisons, and logic on bools and on bits."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...ir.nodes import BOOL, Builder, Node
from ...names.opcodes import OpCode as Op
from ..declaration import declare
from ..promotion import operand_types
from ..publishing import public

__all__ = [
    "bitwise_and", "bitwise_invert", "bitwise_left_shift", "bitwise_not", "bitwise_or",
    "bitwise_right_shift", "bitwise_xor", "equal", "greater", "greater_equal", "invert",
    "left_shift", "less", "less_equal", "logical_and", "logical_not", "logical_or", "logical_xor",
    "not_equal", "right_shift",
]  # fmt: skip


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

    return public(declare(like.__name__, code, like=_compared, lower=scalar), operands=2)


equal = _comparison(np.equal, Op.MATH_EQUAL)
not_equal = _comparison(np.not_equal, Op.MATH_NOTEQUAL)
less = _comparison(np.less, Op.MATH_LESS)
less_equal = _comparison(np.less_equal, Op.MATH_LESSEQUAL)
greater = _comparison(np.greater, Op.MATH_GREATER, mirror="less")
greater_equal = _comparison(np.greater_equal, Op.MATH_GREATEREQUAL, mirror="less_equal")
bitwise_and = public(declare("bitwise_and", Op.MATH_AND, like=np.bitwise_and, lower="and"))
bitwise_or = public(declare("bitwise_or", Op.MATH_OR, like=np.bitwise_or, lower="or"))
bitwise_xor = public(declare("bitwise_xor", Op.MATH_XOR, like=np.bitwise_xor, lower="xor"))
invert = public(declare("invert", Op.MATH_NOT, like=np.invert, lower="not"))
left_shift = public(declare("left_shift", Op.MATH_LEFTSHIFT, like=np.left_shift))
right_shift = public(declare("right_shift", Op.MATH_RIGHTSHIFT, like=np.right_shift))
bitwise_invert = bitwise_not = invert
bitwise_left_shift, bitwise_right_shift = left_shift, right_shift


def _truths(operands: Sequence[Any], _: Sequence[bool]) -> list[np.dtype]:
    return [np.dtype(bool)] * len(operands)


logical_and = public(declare("logical_and", Op.MATH_AND, like=_truths, lower="and"), operands=2)
logical_or = public(declare("logical_or", Op.MATH_OR, like=_truths, lower="or"), operands=2)
logical_xor = public(declare("logical_xor", Op.MATH_XOR, like=_truths, lower="xor"), operands=2)
logical_not = public(declare("logical_not", Op.MATH_NOT, like=_truths, lower="not"), operands=1)
