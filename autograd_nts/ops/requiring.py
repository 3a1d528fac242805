"""Conditions on elements. They are tested when the elements are known, in compiled code too."""

from __future__ import annotations

from ..lowering.nodes import Builder, Node
from ..names.opcodes import OpCode
from .declaring import primitive


@primitive(
    "require",
    OpCode.GETANDSET_CHECK,
    rule=lambda x, holds, dy, message: require(dy, holds, message=message),
    batch=lambda x, holds, message: require(x, holds, message=message),
    linear=True,
)
def require(builder: Builder, x: Node, holds: Node, message: str) -> Node:
    """`x`, or a `ValueError` if it is needed and one of the bools `holds` is false."""
    failed = builder.reduce("add", builder.map("not", holds), range(len(holds.shape)))
    return builder.check(x, failed, builder.full((), 0, "i8"), ValueError, message)
