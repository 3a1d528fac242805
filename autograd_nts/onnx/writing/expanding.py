"""Expands a program as the compiler does, but stops at the operators that ONNX has."""

from __future__ import annotations

from ...core.expansion import Specs, Wanted, expand
from ...core.lower import Lowered, Lowering, Nodes, Roles
from ...core.opdef import OpDef
from ...core.program import Attrs, Program
from ...ir.nodes import Builder, Node
from ...ir.zeros import Care
from .forms import FORMS, direct


class Expander(Lowering):
    """With more than `Care.PLAIN` it expands everything, since the rule for zeros needs that."""

    def __init__(self, care: Care) -> None:
        super().__init__(Builder(), care)
        self.differentiates = False  # whether it has met a gradient or a tangent
        self.forms: dict[tuple[object, ...], list[Node] | None] = {}

    def expanded(self, program: Program) -> list[Node]:
        specs = enumerate(filter(None, program.specs_of(program.inputs)))
        inputs = [self.builder.input(n, x.shape, x.dtype) for n, x in specs]
        outputs, _ = self.program(program, inputs, (None,) * len(inputs), top=True, ends=True)
        return [*filter(None, outputs)]

    def operator(
        self,
        operator: OpDef,
        attrs: Attrs,
        specs: Specs,
        nodes: Nodes,
        roles: Roles,
        wanted: Wanted,
    ) -> Lowered:
        self.differentiates |= operator.differentiates(attrs)
        if self.care is Care.PLAIN and operator.name in FORMS:
            if (key := (operator, attrs, specs, *nodes)) not in self.forms:
                expansion = expand(operator, attrs, specs)
                found = direct(self.builder, operator.name, specs, expansion.results, nodes, attrs)
                self.forms[key] = None if expansion.customised else found
            if results := self.forms[key]:
                return results, (None,) * len(results)
        return super().operator(operator, attrs, specs, nodes, roles, wanted)
