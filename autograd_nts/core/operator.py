"""An operator: its names, its kernels, and the operators that are its derivatives.

The gradient of an operator with inputs `xs` takes `xs` and one cotangent per result, and gives one
cotangent per input. It is an operator like any other, so it has a gradient too. Where no rule is
declared, a gradient's kernel is derived by differentiating the kernel of the order before.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from typing import Any, ClassVar

from ..kernels import registry
from ..kernels.registry import Kernel, Key
from ..names.aliases import FLUID, resolve, split_order, with_order
from ..names.layouts import Layout
from ..names.opcodes import OpCode, op_name
from .spec import Spec, common_device

DECLARED: dict[str, Operator] = {}
_lock = threading.Lock()


@dataclass(eq=False, repr=False)
class Operator:
    """Calling it applies it to tensors, with settings by keyword. `declare` makes a new one."""

    name: str  # the fluid name
    code: OpCode | Callable[..., OpCode]  # or a function of the operands' specs
    body: Kernel | None = None  # computes it from other operators; or else:
    lower: Callable[..., Any] | None = None  # builds it from nodes, as `lower(builder, *nodes)`
    rule: Kernel | None = None  # its gradient, as `rule(*inputs, *cotangents)`
    batch: Callable[..., Any] | None = None  # its form under `vmap`
    results: int | Callable[..., int] = 1  # how many; a function of the settings gives a tuple
    linear: bool = False  # its gradient needs only the shapes of its float inputs
    differentiable: bool = True
    elementwise: bool = False
    keeps_weak: bool = False  # on Python scalars it gives one, as Python's arithmetic does
    squared: Kernel | None = None  # if it takes a square root: its square, computed without one
    touches_part: str = ""  # it "reads" or "writes" a part of its first input, at that part's cost
    inline: bool = False  # its rule is the user's Python, and is called as it stands
    layouts: Mapping[Layout, Kernel] = field(default_factory=dict)  # bodies for single layouts
    order: int = 0
    base: Operator | None = None  # the operator of order 0, if this is a gradient

    # These need tensors and the tape, which are built on this module.
    derive_gradient: ClassVar[Callable[..., Any]]
    derive_tangent: ClassVar[Callable[..., Any]]

    def __call__(self, /, *operands: Any, **attrs: Any) -> Any:
        raise NotImplementedError  # `dispatch` puts its `call` here

    def __repr__(self) -> str:
        return f"<operator {self.name}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return operator_named, (self.name,)

    @cached_property
    def forward(self) -> Operator:
        return self.base or self

    @cached_property
    def several(self) -> bool:
        """Whether a call gives a tuple."""
        return self.results != 1

    def counts(self, operands: int, attrs: Mapping[str, Any]) -> list[int]:
        """The number of inputs at each order up to this one, given that at this one."""
        results = self.forward.results
        results = results(**attrs) if callable(results) else results
        # Each order takes the inputs and results of the one before, so the counts are Fibonacci's.
        previous, current = 0, 1
        for _ in range(self.order):
            previous, current = current, previous + current
        counts = [results, (operands - previous * results) // current]
        for _ in range(self.order):
            counts.append(counts[-1] + counts[-2])
        if counts[-1] != operands:
            raise TypeError(f"{self.name} does not take {operands} operands")
        return counts[1:]

    @cached_property
    def gradient(self) -> Operator:
        name = with_order(self.forward.name, self.order + 1, FLUID)
        return Operator(name, self.code, results=0, order=self.order + 1, base=self.forward)

    @cached_property
    def tangent(self) -> Operator:
        """Takes this operator's inputs and their tangents, and gives its results' tangents.

        Its settings are the number of `operands`, and this operator's settings as `of`.
        """

        def results(operands: int, of: Mapping[str, Any]) -> int:
            return self.result_count(operands, of)

        def body(*args: Any, operands: int, of: Mapping[str, Any]) -> Any:
            return Operator.derive_tangent(self, args[:operands], args[operands:], of)

        def code(*specs: Spec | None, operands: int, of: Mapping[str, Any]) -> OpCode:
            return self.code_for(specs[:operands], of)

        with _lock:
            name = f"{self.name}_jvp"
            return DECLARED.get(name) or declare(name, code, body=body, results=results)

    def result_count(self, operands: int, attrs: Mapping[str, Any]) -> int:
        if self.order:
            return self.counts(operands, attrs)[-2]
        return self.results(**attrs) if callable(self.results) else self.results

    def code_for(self, specs: Sequence[Spec | None], attrs: Mapping[str, Any]) -> OpCode:
        """The type code of one application. A gradient keeps its operator's."""
        if isinstance(self.code, OpCode):
            return self.code
        return self.code(*specs[: self.counts(len(specs), attrs)[0]], **attrs)

    def title(self, specs: Sequence[Spec | None], attrs: Mapping[str, Any]) -> str:
        """How errors name one application."""
        try:
            code = self.code_for(specs, attrs)
        except (TypeError, ValueError):  # the operands are at fault, and the error will say so
            return self.name
        return op_name(code) + (
            f" ({self.name})" if self.order or code == OpCode.FUNC_CUSTOM else ""
        )

    @cached_property
    def native(self) -> Operator:
        """The same operator, bypassing the registry. A primitive's own kernel calls this."""
        twin = replace(self)
        vars(twin).update(native=twin, gradient=self.gradient)
        return twin

    def is_native(self) -> bool:
        """Whether `lower` computes this operator now, with no user's kernel in the way."""
        return self.lower is not None and (
            self.native is self or not registry.is_customised(resolve(self.name))
        )

    def kernel(self, specs: Sequence[Spec | None]) -> Kernel:
        """Fluid name, alias table, registry: the route by which every kernel is found."""
        return registry.select(resolve(self.name), *kernel_key(specs))


def kernel_key(specs: Sequence[Spec | None]) -> Key:
    """The key that operands select: the first layout that is not plain, and the first float."""
    present = [spec for spec in specs if spec]
    layout = next((spec.layout for spec in present if spec.layout), Layout.ANY)
    leading = min(present, key=lambda spec: (spec.weak, not spec.floating), default=None)
    return Key(common_device(present), layout, leading.dtype.name if leading else "float32")


def _build(operator: Operator, order: int, layout: Layout) -> Kernel:
    if order == 0:
        return operator.layouts.get(layout) or operator.body or operator.native
    for _ in range(order - 1):
        operator = operator.gradient
    return partial(Operator.derive_gradient, operator)


def declare(name: str, code: OpCode | Callable[..., OpCode], **traits: Any) -> Operator:
    """Add an operator, and its kernels of every order. `traits` are the fields of `Operator`."""
    if name in DECLARED or split_order(name, FLUID)[1]:
        raise ValueError(f"the operator name {name!r} is taken")
    operator = DECLARED[name] = Operator(name, code, **traits)
    layouts = (Layout.ALL_LAYOUT, *operator.layouts)
    registry.declare(registry.Family(resolve(name), cache(partial(_build, operator)), layouts))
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
