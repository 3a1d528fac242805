"""From complex numbers to their parts and back, and the ways to give an operator a complex form."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...core.opdef import OpDef
from ...core.tensor import Tensor, as_tensor
from ...ir.nodes import Builder, Node
from ...ir.pairs import joined, split
from ...kernels.registry import Kernel
from ...names.opcodes import OpCode
from ..arguments import ArrayLike
from ..declaration import declare
from ..promotion import promoted


@declare(
    "complex",
    OpCode.MATH_COMPLEX,
    primitive=True,
    rule=lambda x, y, dz: parts(dz),
    complex=True,
    elementwise=True,
    keeps_weak=True,
    linear=True,
)
def paired(builder: Builder, x: Node, y: Node, weak: Sequence[bool]) -> Node:
    """`x + iy`, with no arithmetic: infinities, and the signs of zeros, stay as they are."""
    if "c" in (x.dtype.kind, y.dtype.kind):
        raise TypeError("the parts of a complex number must be real")
    dtype = np.promote_types(promoted([x, y], weak)[0], np.float32)
    return joined(builder, builder.cast(x, dtype), builder.cast(y, dtype))


@declare(
    "complex_parts",
    OpCode.MATH_COMPLEX,
    primitive=True,
    rule=lambda z, *both: paired(*(0.0 if each is None else each for each in both)),
    results=2,
    complex=True,
    elementwise=True,
    keeps_weak=True,
    linear=True,
)
def parts(builder: Builder, z: Node, weak: Sequence[bool]) -> list[Node]:
    """The real and the imaginary parts."""
    if z.dtype.kind != "c":
        raise TypeError(f"takes complex numbers, not {z.dtype}")
    return split(builder, z)


def all_parts(*operands: Tensor) -> list[Tensor]:
    """Both parts of each operand in turn, once NumPy has made them all one complex dtype."""
    weak = [x.spec.weak for x in operands]
    dtype = np.finfo(promoted(operands, weak)[0]).dtype
    found = (p for x in operands for p in (parts(x) if x.spec.complex else (x, as_tensor(0.0))))
    return [p if p.dtype == dtype else p * 1.0 if all(weak) else p.astype(dtype) for p in found]


def partwise(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """`function` of the real parts, paired with `function` of the imaginary ones."""

    def on_parts(*operands: Tensor, **settings: Any) -> Tensor:
        if not any(x.spec.complex for x in operands):
            return function(*operands, **settings)
        found = all_parts(*operands)
        return paired(*(function(*found[n::2], **settings) for n in range(2)))

    return on_parts


def conjugated(x: ArrayLike) -> Tensor:
    """The conjugate. A real tensor is passed on, at no cost."""
    return x.conj() if (x := as_tensor(x)).spec.complex else x


def takes_complex(
    operator: OpDef,
    body: Kernel | None = None,
    *,
    lower: Callable[..., Any] | None = None,
    rule: Kernel | None = None,
) -> None:
    """Give an operator a form for complex operands, by default with its own body.

    Its rule for real ones is never assumed: with no `rule`, the gradient is derived from the body.
    """
    body = None if lower else body or operator.body
    if body or lower:
        operator.complex = replace(operator, body=body, lower=lower, rule=rule)


def holomorphic(rule: Kernel | None) -> Kernel:
    """The gradient of a holomorphic function of one result, from the rule that serves real ones."""
    assert rule is not None

    def turned(*args: Tensor, **settings: Any) -> list[Tensor | None]:
        found = rule(*args[:-1], conjugated(args[-1]), **settings)
        listed = found if isinstance(found, (list, tuple)) else [found]
        return [None if each is None else conjugated(each) for each in listed]

    return turned
