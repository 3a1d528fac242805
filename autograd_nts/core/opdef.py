"""What is known of an operator without running it: its names, its traits and its kernels."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

from ..ir.spec import Spec, any_complex, common_device
from ..kernels import registry
from ..kernels.registry import Kernel, Key
from ..names.aliases import FLUID, resolve, with_order
from ..names.layouts import Layout
from ..names.opcodes import OpCode, op_name

DECLARED: dict[str, Any] = {}  # the operators, by fluid name
NOT_COMPLEX = "is not defined for complex numbers: give it .real, .imag or abs()"


@dataclass(eq=False, repr=False)
class OpDef:
    """The data of an `Operator`, which is all that programs and the tape need."""

    name: str  # the fluid name
    code: OpCode | Callable[..., OpCode]  # or a function of the operands' specs
    body: Kernel | None = None  # computes it from other operators; or else:
    lower: Callable[..., Any] | None = None  # builds it from nodes, as `lower(builder, *nodes)`
    control: Callable[..., Any] | None = None  # lowers its programs; `lower` then gives only shapes
    rule: Kernel | None = None  # its gradient, as `rule(*inputs, *cotangents)`
    batch: Callable[..., Any] | None = None  # its form under `vmap`
    results: int | Callable[..., int] = 1  # how many; a function of the settings gives a tuple
    linear: bool = False  # its gradient needs only the shapes of its float inputs
    differentiable: bool = True
    elementwise: bool = False
    keeps_weak: bool = False  # on Python scalars it gives one, as Python's arithmetic does
    squared: Kernel | None = None  # if it takes a square root: its square, computed without one
    overflows: bool = False  # its slope has no pole, and is infinite only by overflow
    collective: bool = False  # all processes must run it equally often
    # Its settings, with indices taken out to be its last operands, and those; or `None`.
    lifts_indices: Callable[[Any], tuple[dict[str, Any], tuple[int, ...]] | None] | None = None
    touches_part: str = ""  # it "reads" or "writes" a part of its first input, at that part's cost
    inline: bool = False  # its rule is the user's Python, and is called as it stands
    layouts: Mapping[Layout, Kernel] = field(default_factory=dict)  # bodies for single layouts
    # What stands in for it where an operand is complex: itself if `True`. With `False`, it refuses.
    complex: OpDef | bool = False
    order: int = 0
    tangent_of: OpDef | None = None
    batches: bool = False  # it runs its setting `operator`, with the settings `of`, on a batch
    base: Self | None = None  # the operator of order 0, if this is a gradient

    def __repr__(self) -> str:
        return f"<operator {self.name}>"

    @cached_property
    def forward(self) -> Self:
        return self.base or self

    @cached_property
    def several(self) -> bool:
        """Whether a call gives a tuple."""
        return self.results != 1

    @cached_property
    def may_differentiate(self) -> bool:
        return bool(self.order or self.tangent_of or self.batches)

    def differentiates(self, attrs: Mapping[str, Any]) -> bool:
        """Whether it is a gradient or a tangent: its results, and its last operands, are such."""
        if self.batches:
            return attrs["operator"].differentiates(attrs["of"])
        return self.may_differentiate

    def inner(self, attrs: Mapping[str, Any]) -> tuple[OpDef, int, Mapping[str, Any]] | None:
        """What this is a tangent or a batch of: the operator, its arity and its settings."""
        if self.forward.batches:
            return attrs["operator"], len(attrs["flags"]), attrs["of"]
        inner = self.forward.tangent_of
        return (inner, attrs["operands"], attrs["of"]) if inner else None

    def layers(self, attrs: Mapping[str, Any]) -> list[OpDef]:
        """The operators that this one is derived from, down to a plain one."""
        inner = self.inner(attrs)
        return [self.forward, *(inner[0].layers(inner[2]) if inner else ())]

    def primal_count(self, operands: int, attrs: Mapping[str, Any]) -> int:
        """How many of the first operands are neither cotangents nor tangents."""
        if inner := self.inner(attrs):
            return inner[0].primal_count(*inner[1:])
        return self.counts(operands, attrs)[0] if self.order else operands

    def seed_start(self, operands: int, attrs: Mapping[str, Any]) -> int:
        """Where the cotangents or tangents of its last differentiation begin among the operands."""
        if self.order:
            return self.counts(operands, attrs)[-2]
        return (
            attrs["operator"].seed_start(operands, attrs["of"])
            if self.batches
            else attrs["operands"]
        )

    def varying(self, given: Sequence[bool], attrs: Mapping[str, Any], wanted: Any) -> set[int]:
        """The operands by which it differentiates. `given` tells which are not `None`."""
        counts = self.counts(len(given), attrs) if self.order else []
        found = {n for n in range(counts[-2] if self.order else 0) if not wanted or wanted[n]}
        for start, stop in pairwise(counts[1:]):  # each of these goes with an earlier operand
            found.update(n - start for n in range(start, stop) if given[n])
        if inner := self.inner(attrs):
            operator, count, settings = inner
            if self.forward.tangent_of:
                found.update(n for n in range(count) if given[count + n])
            wanted = wanted if self.batches else [False] * count
            found |= operator.varying(given[:count], settings, wanted)
        return found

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
    def gradient(self) -> Self:
        name = with_order(self.forward.name, self.order + 1, FLUID)
        order, base = self.order + 1, self.forward
        return type(self)(name, self.code, results=0, complex=True, order=order, base=base)

    def form(self, specs: Sequence[Spec | None]) -> OpDef:
        """Whose `body`, `lower` and `rule` hold for these operands."""
        if self.complex is True or not any_complex(specs):
            return self
        if not self.complex:
            raise TypeError(f"{self.name} {NOT_COMPLEX}")
        return self.complex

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
    def native(self) -> Self:
        """The same operator, bypassing the registry. A primitive's own kernel calls this."""
        twin = replace(self)
        vars(twin).update(native=twin, gradient=self.gradient)
        return twin

    def is_native(self, specs: Sequence[Spec | None]) -> bool:
        """Whether `lower` computes this operator now, with no user's kernel in the way."""
        return self.form(specs).lower is not None and (
            self.native is self or not registry.is_customised(resolve(self.name))
        )

    def kernel(self, specs: Sequence[Spec | None]) -> Kernel:
        """Fluid name, alias table, registry: the route by which every kernel is found."""
        return registry.select(resolve(self.name), *kernel_key(specs))


def kernel_key(specs: Sequence[Spec | None]) -> Key:
    """The key that operands select: the first layout that is not plain, and the first float.

    A complex operand comes before any real one.
    """
    present = [spec for spec in specs if spec]
    layout = next((spec.layout for spec in present if spec.layout), Layout.ANY)
    leading = min(present, key=lambda x: (not x.complex, x.weak, not x.floating), default=None)
    return Key(common_device(present), layout, leading.dtype.name if leading else "float32")
