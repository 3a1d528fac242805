"""Runs one operator at once. It is compiled for its operands' specs, as a program of its own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..ir.steps import Failed
from ..ir.zeros import Care
from ..kernels.registry import is_customised
from ..names.aliases import FLUID, resolve, with_order
from .errors import Source
from .expansion import Cache, Customised, Specs, Wanted, as_results, explaining
from .mode import entering
from .opdef import DECLARED, OpDef
from .plan import HERE, Plan, single
from .program import NO_ATTRS, Attrs, Instruction, Program
from .tensor import Tensor
from .trace import Mode
from .value import Value

SMALL = 64  # elements; an operand of this size takes less memory than the record that saves it

# By (operator, settings' key, wanted, donated, care, *specs). An accumulating gradient's key has
# the specs of its totals after those of its operands.
prepared = Cache(4096)


def _adding_to(program: Program, totals: Specs) -> Program:
    """The program with more inputs, `totals`, to which it adds its outputs."""
    specs, inputs = list(program.specs), list(program.inputs)
    instructions, outputs = list(program.instructions), list(program.outputs)
    for i, spec in enumerate(totals):
        if spec is None:
            continue
        total, part = len(specs), outputs[i]
        specs += [spec, spec]
        inputs.append(total)
        outputs[i] = total if part is None else total + 1
        if part is not None:
            add = DECLARED["elementwise_add"].native
            instructions.append(Instruction(add, NO_ATTRS, (total, part), (total + 1,), HERE))
    return Program(tuple(specs), tuple(inputs), tuple(instructions), tuple(outputs))


def has_users_gradient(operator: OpDef) -> bool:
    """A user's gradient kernel may read operands that ours has no need of."""
    names = (with_order(operator.name, order, FLUID) for order in range(1, len(FLUID)))
    return any(is_customised(resolve(name)) for name in names)


class Prepared:
    """An operator, ready to run on arrays of given specs. With a user's kernel it has no `plan`.

    The first result is written over the operand, or the total, at `donated`.
    """

    __slots__ = (
        "fresh",
        "heavy",
        "hollows",
        "new",
        "outputs",
        "plan",
        "present",
        "single",
        "specs",
    )

    def __init__(
        self,
        operator: OpDef,
        attrs: Attrs,
        wanted: Wanted,
        donated: int | None,
        specs: Specs,
        source: Source | None,
        totals: Specs = (),
        care: Care = Care.PLAIN,
    ) -> None:
        self.heavy = any(spec.size > SMALL for spec in specs if spec)
        # Whether the tape keeps only the operands' shapes.
        self.hollows = self.heavy and operator.linear and not has_users_gradient(operator)
        self.plan: Any = None
        self.single = None  # the spec of the result, if there is just one and it is a new array
        everything = (*specs, *totals)
        overwrites = {} if donated is None else {0: sum(map(bool, everything[:donated]))}
        try:
            with explaining(operator, attrs, specs, source):
                program = _adding_to(single(operator, attrs, specs, wanted), totals)
                first = (
                    operator.primal_count(len(specs), attrs)
                    if operator.differentiates(attrs)
                    else None
                )
                large = any(x.control or x.name == "call" for x in operator.layers(attrs))
                hopeful = large and first is not None and Care.PLAIN < care < Care.EXACT
                plan = Plan(program, overwrites, True, care, first, hopeful=hopeful)
        except Customised:
            return
        self.plan, self.specs = plan, plan.specs
        self.outputs: list[Any] = list(zip(plan.picks, plan.specs, strict=True))
        self.present: list[Any] = [
            (i, *output) for i, output in enumerate(self.outputs) if output[1]
        ]
        # What makes each new array, or the place of the input that it is written over.
        self.fresh: list[Any] = [*plan.allocators]
        if overwrites and plan.picks[0] == sum(map(bool, everything)):
            self.fresh[0] = overwrites[0]
        elif len(plan.specs) == len(plan.fresh) == 1 and plan.fresh[0].device == plan.device:
            self.single, self.new = plan.specs[0], self.fresh[0]

    def run(self, arrays: list[Any]) -> None:
        """Append the new arrays to the operands'. `outputs` says which each result is."""
        plan = self.plan
        try:
            for new in self.fresh:
                arrays.append(arrays[new] if type(new) is int else new())
            plan.execute(*arrays)
        except (Failed, MemoryError) as failure:
            raise plan.explain(failure) from None


def interpret(
    operator: OpDef, inputs: Sequence[Value | None], attrs: Attrs, wanted: Wanted
) -> list[Any]:
    """Call the kernel as the Python function that it is."""
    specs = tuple([value and value.spec for value in inputs])
    with entering(Mode(paused=-1)), explaining(operator, attrs, specs):
        tensors = [value and Tensor(value.without(-1)) for value in inputs]
        results = as_results(operator.kernel(specs)(*tensors, **attrs))
        if len(results) != (count := operator.result_count(len(inputs), attrs)):
            raise ValueError(f"the kernel gave {len(results)} results in place of {count}")
    return [
        x.without(-1) if x and (not wanted or wanted[i]) else None for i, x in enumerate(results)
    ]
