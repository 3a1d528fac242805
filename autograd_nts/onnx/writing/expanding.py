"""Expands a program as the compiler does, but stops at the operators that ONNX has."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from typing import Any, NoReturn

import numpy as np

from ...core.errors import Source, located
from ...core.expansion import Specs, Wanted, expand
from ...core.lower import Lowered, Lowering, Nodes, Roles
from ...core.opdef import OpDef
from ...core.program import Attrs, Program
from ...ir.nodes import BOOL, Builder, Node
from ...ir.regions import Region
from ...ir.spec import any_complex
from ...ir.zeros import Care, Role
from ...ops.control.branches import switch
from .arrays import Form
from .forms import FORMS, direct
from .walking import write
from .wires import Sheet, Wire

ANY_NUMBER = 2**40  # of passes that a gradient has room for: ONNX's stacks grow as they are filled


def _choice(branches: Sequence[Sequence[Node]], sheet: Sheet, index: Wire, *operands: Wire) -> Any:
    """An `If` for the last branch, with the earlier ones in its `else`."""
    *earlier, last = branches
    if not earlier:
        return write(sheet, last, operands.__getitem__)
    index = index.on(sheet)
    taken = (
        index if index.dtype == bool and len(earlier) == 1 else index.to(np.int64) >= len(earlier)
    )
    return taken.branch(
        lambda inner: write(inner, last, operands.__getitem__),
        lambda inner: _choice(earlier, inner, index, *operands),
        [x.shape for x in last],
    )


def refuse_complex(name: str, source: Source | None = None) -> NoReturn:
    message = f"cannot export {name}: ONNX has no complex arithmetic, so keep the two parts apart"
    raise located(NotImplementedError(message), source=source)


class Expander(Lowering):
    """With more than `Care.PLAIN` it expands everything, since the rule for zeros needs that.

    A file cannot start again when a derivative is NaN. So alarms, in loops too, become a value.
    """

    def __init__(self, care: Care) -> None:
        super().__init__(Builder(), care, ANY_NUMBER)
        self.forms: dict[tuple[object, ...], Any] = {}
        self.loop_alarms: list[tuple[Region, Node]] = []

    def expanded(self, program: Program) -> list[Node]:
        inputs = self._inputs(program)
        outputs, _ = self.program(program, inputs, (None,) * len(inputs), top=True, ends=True)
        if any_complex(program.specs_of(program.outputs)):
            refuse_complex("a result")
        return [*filter(None, outputs)]

    def _inputs(self, program: Program) -> list[Node]:
        specs = enumerate(filter(None, program.specs_of(program.inputs)))
        return [self.builder.input(n, x.shape, x.dtype) for n, x in specs]

    def check_alarms(self) -> None:
        """They wait for `alarm`."""

    def alarm(self) -> Node | None:
        """Whether any derivative so far has been NaN."""
        alarms, self.zeros.alarms = self.zeros.alarms, []
        return reduce(partial(self.builder.map, "or"), alarms) if alarms else None

    @contextmanager
    def inside(self, region: Region, pinned: bool, scope: int = 0) -> Iterator[None]:
        with super().inside(region, pinned, scope):
            yield
            if alarm := self.alarm():
                self.loop_alarms.append((region, alarm))

    def operator(
        self,
        operator: OpDef,
        attrs: Attrs,
        specs: Specs,
        nodes: Nodes,
        roles: Roles,
        wanted: Wanted,
    ) -> Lowered:
        if any_complex(specs) or any_complex(expand(operator, attrs, specs).results):
            refuse_complex(operator.name, self.builder.origin.instruction.source)
        key: Any = (operator, attrs, specs, self.builder.pinned, *nodes)
        if operator is switch:
            if (key := (*key, roles, wanted)) not in self.forms:
                self.forms[key] = self._switch(nodes, roles, wanted, **attrs)
            return self.forms[key]
        if self.care is Care.PLAIN and operator.name in FORMS:
            if key not in self.forms:
                expansion = expand(operator, attrs, specs)
                found = direct(self.builder, operator.name, specs, expansion.results, nodes, attrs)
                self.forms[key] = None if expansion.customised else found
            if results := self.forms[key]:
                return results, (None,) * len(results)
        lowered = super().operator(operator, attrs, specs, nodes, roles, wanted)
        while operator.control and self.loop_alarms:
            region, alarm = self.loop_alarms.pop()
            raised = region.carry(self.builder.full((), False, BOOL))
            region.nexts.append(self.builder.map("or", raised, alarm))
            self.zeros.alarms.append(region.final(raised))
        return lowered

    def _switch(
        self,
        nodes: Any,
        roles: Roles,
        wanted: Wanted,
        branches: Sequence[Program],
        derivatives: bool = False,
    ) -> Lowered:
        """Each branch has expressions of its own. If any has an alarm, all give one last."""
        count, ends, alarms = len(branches[0].outputs), [], []
        places = [n for n in range(count) if wanted is None or wanted[n]]
        for branch in branches:
            inner = Expander(self.care)
            inner.builder.origin = self.builder.origin
            given = branch.pruned(wanted), inner._inputs(branch), roles[1:]
            ends.append([*filter(None, inner.body(*given, places if derivatives else ()))])
            alarms.append((inner.alarm(), inner.builder.full((), False, BOOL)))
        if any(alarm for alarm, _ in alarms):
            ends = [[*each, alarm or no] for each, (alarm, no) in zip(ends, alarms, strict=True)]
        types = ((x.shape, x.dtype) for x in ends[0])
        results = self.builder.host(Form(partial(_choice, ends)), nodes, *types)  # type: ignore[arg-type]
        self.zeros.alarms += results[len(places) :]
        role = Role.DERIVATIVE if derivatives else Role.VARYING if Role.VARYING in roles else None
        return [*map(dict(zip(places, results, strict=False)).get, range(count))], (role,) * count
