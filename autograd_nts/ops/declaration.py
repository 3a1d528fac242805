"""`declare`, the one way to declare an operator."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numpy as np

from ..core.operator import Operator, register
from ..core.tensor import Tensor
from ..ir.nodes import Builder, Node
from ..names.opcodes import OpCode
from .promotion import in_range_of, operand_types, scipy_types, working

Code = OpCode | Callable[..., OpCode]


def declare(
    name: str,
    code: Code,
    *,
    like: Any = None,
    slopes: Sequence[Any] = (),
    primitive: bool = False,
    doc: str | None = None,
    **traits: Any,
) -> Any:
    """Add an operator, and its kernels of every order. `traits` are the fields of `OpDef`.

    Its `body` computes it from other operators. A primitive has `lower` in its place, and needs a
    gradient `rule` and a `batch` rule. With neither, this is a decorator for the one or the other.

    With `like` or `slopes` the operator works on single elements, and its loops, fusion, batching
    and derivatives follow. `like` is the NumPy ufunc whose dtypes it has, or a function of the
    operands and of which are Python scalars; by default it has SciPy's. `slopes` has a number or a
    function for each operand: the partial derivative, or a tuple of its factors. With no slopes,
    the operator is a step function.
    `lower` may then be a line of a loop's body, and is by default the line `name`. Bodies and
    slopes get operands of one dtype, at least float32 if it is a float, and settings by keyword.
    """
    if like or slopes:
        traits = _elementwise(name, like or scipy_types, slopes, **traits)
    elif not (traits.get("body") or traits.get("lower")):
        role = "lower" if primitive else "body"
        return lambda f: declare(name, code, doc=f.__doc__, **{role: f, **traits})
    operator = register(Operator(name, code, **traits))
    own = getattr(like, "__name__", name) if isinstance(like, np.ufunc) else name
    operands = getattr(like, "nin", len(slopes))
    vars(operator).update(
        __name__=own, __doc__=doc or f"`numpy.{own}`, on tensors.", operands=operands
    )
    return operator


def _elementwise(
    name: str, like: Any, slopes: Sequence[Any], lower: Any = None, body: Any = None, **traits: Any
) -> dict[str, Any]:
    """The traits of an operator on single elements."""

    def typed_lower(builder: Builder, *nodes: Node, weak: Sequence[bool]) -> Node:
        checked = isinstance(like, np.ufunc)
        args = [
            builder.cast(in_range_of(builder, x, dtype) if w and checked else x, dtype)
            for x, w, dtype in zip(nodes, weak, operand_types(like, nodes, weak), strict=True)
        ]
        return lower(builder, *args) if callable(lower) else builder.map(lower or name, *args)

    def typed_body(*operands: Tensor, **settings: Any) -> Tensor:
        types = operand_types(like, operands, [x is not None and x.spec.weak for x in operands])
        result = body(*map(working, operands, types), **settings)
        narrowed = result.spec.floating and result.dtype != types[0]
        return result.astype(types[0]) if narrowed else result

    def rule(*args: Tensor, **settings: Any) -> list[Tensor | None]:
        *inputs, cotangent = args
        # A slope is worked out in the result's precision, whatever the operands' is.
        inputs = [working(x, cotangent.dtype) for x in inputs]
        return [
            _times(slope, cotangent, inputs, settings) if x.spec.floating else None
            for x, slope in zip(args, slopes, strict=False)
        ]

    return {
        "elementwise": True,
        "rule": rule if slopes else lambda *_, **__: (),
        # A step keeps its operand, for users who give it a slope of their own.
        "linear": bool(slopes or "rule" in traits) and not any(map(callable, slopes)),
        **({"body": typed_body} if body else {"lower": typed_lower}),
        **traits,
    }


def _times(
    slope: Any, cotangent: Tensor, inputs: Sequence[Tensor], settings: dict[str, Any]
) -> Tensor | None:
    if callable(slope):
        found = slope(*inputs, **settings)
        return prod(found, start=cotangent) if isinstance(found, tuple) else cotangent * found
    return None if slope == 0 else cotangent if slope == 1 else cotangent * slope
