"""Conditions on elements. They are tested when the elements are known, in compiled code too."""

from __future__ import annotations

import numpy as np

from ..ir.nodes import Builder, Node
from ..names.opcodes import OpCode
from .declaration import declare


@declare(
    "require",
    OpCode.GETANDSET_CHECK,
    primitive=True,
    rule=lambda x, holds, dy, message: require(dy, holds, message=message),
    batch=lambda x, holds, message: require(x, holds, message=message),
    linear=True,
)
def require(builder: Builder, x: Node, holds: Node, message: str) -> Node:
    """`x`, or a `ValueError` if it is needed and one of the bools `holds` is false."""
    failed = builder.reduce("add", builder.map("not", holds), range(len(holds.shape)))
    return builder.check(x, failed, builder.full((), 0, "i8"), ValueError, message)


@declare(
    "in_range",
    OpCode.GETANDSET_CHECK,
    primitive=True,
    batch=lambda x, **limits: in_range(x, **limits),
    differentiable=False,
)
def in_range(builder: Builder, x: Node, low: int, high: int, message: str) -> Node:
    """The integers `x` as int64, or an `IndexError` if one is not in `range(low, high)`.

    `{}` in `message` becomes the one at fault.
    """
    if x.dtype == np.uint64:  # the largest would wrap round to valid negative indices
        x = builder.map("minimum", x, builder.full((), 2**63 - 1, x.dtype))
    x = builder.cast(x, "i8")
    least, limit, nothing = (builder.full((), n, "i8") for n in (low, high, -(2**63)))
    bad = builder.map("or", builder.map("less", x, least), builder.map("less_equal", limit, x))
    # One reduction finds whether an index is bad, and which. `nothing` itself shows as −2⁶³+1.
    shown = builder.map("maximum", x, builder.full((), 1 - 2**63, "i8"))
    worst = builder.reduce(
        "maximum", builder.map("select", bad, shown, nothing), range(len(x.shape))
    )
    return builder.check(x, builder.map("not_equal", worst, nothing), worst, IndexError, message)
