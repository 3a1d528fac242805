"""An operator, and the operators that are its derivatives.

The gradient of an operator with inputs `xs` takes `xs` and one cotangent per result, and gives one
cotangent per input. It is an operator like any other, so it has a gradient too. Where no rule is
declared, a gradient's kernel is derived by differentiating the kernel of the order before.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping
from functools import cache, cached_property, partial
from typing import Any

from ..ir.spec import Spec
from ..kernels import registry
from ..kernels.registry import Kernel
from ..names.aliases import FLUID, resolve, split_order
from ..names.layouts import Layout
from ..names.opcodes import OpCode
from .derive import derive_gradient, derive_tangent
from .dispatch import call
from .opdef import DECLARED, OpDef

_lock = threading.Lock()


class Operator(OpDef):
    """Calling it applies it to tensors, with settings by keyword. `ops.declare` makes a new one."""

    __call__: Callable[..., Any] = call

    def __reduce__(self) -> tuple[Any, ...]:
        return operator_named, (self.name,)

    @cached_property
    def tangent(self) -> Operator:
        """Takes this operator's inputs and their tangents, and gives its results' tangents.

        Its settings are the number of `operands`, and this operator's settings as `of`.
        """

        def results(operands: int, of: Mapping[str, Any]) -> int:
            return self.result_count(operands, of)

        def body(*args: Any, operands: int, of: Mapping[str, Any]) -> Any:
            return derive_tangent(self, args[:operands], args[operands:], of)

        def code(*specs: Spec | None, operands: int, of: Mapping[str, Any]) -> OpCode:
            return self.code_for(specs[:operands], of)

        with _lock:
            name = f"{self.name}_jvp"
            return DECLARED.get(name) or register(
                Operator(name, code, body, results=results, complex=True, tangent_of=self)
            )


def _build(operator: Operator, order: int, layout: Layout, is_complex: bool) -> Kernel:
    if order == 0 and is_complex and isinstance(operator.complex, OpDef):
        return operator.complex.body or operator.native
    if order == 0:
        return operator.layouts.get(layout) or operator.body or operator.native
    for _ in range(order - 1):
        operator = operator.gradient
    return partial(derive_gradient, operator)


def _dtypes(operator: Operator) -> tuple[str, ...]:
    return registry.DTYPES if operator.complex else registry.REALS


def register(operator: Operator) -> Operator:
    """Add an operator, and its kernels of every order."""
    name = operator.name
    if name in DECLARED or split_order(name, FLUID)[1]:
        raise ValueError(f"the operator name {name!r} is taken")
    DECLARED[name] = operator
    layouts = (Layout.ALL_LAYOUT, *operator.layouts)
    build, dtypes = cache(partial(_build, operator)), partial(_dtypes, operator)
    registry.declare(registry.Family(resolve(name), build, layouts, dtypes))
    return operator


def operator_named(name: str) -> Operator:
    """The operator with this fluid name, gradients and tangents included."""
    if name in DECLARED:
        return DECLARED[name]
    resolve(name)  # a deprecated name has its own error
    forward, order = split_order(name, FLUID)
    if order:
        operator = operator_named(forward)
        for _ in range(order):
            operator = operator.gradient
        return operator
    if name.endswith("_jvp"):
        return operator_named(name.removesuffix("_jvp")).tangent
    raise LookupError(f"no operator is named {name!r}")


def declared() -> list[Operator]:
    """The forward operators, in the order of their declaration."""
    return [each for name, each in DECLARED.items() if not name.endswith("_jvp")]
