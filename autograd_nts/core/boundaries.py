"""Where derivatives begin and end in a program.

Between a seed and the first ordinary use of a gradient, the signs of zeros have a meaning (see
`ir/zeros.py`). Traces and graphs do not show those two places. They are found here, before a
program runs.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

from .errors import Source
from .opdef import DECLARED, OpDef
from .program import Attrs, Instruction, Program, Variable

SEED, SETTLE = "seed_derivative", "settle_derivative"
IMPLIED = Attrs({})  # marks those two where this module has added them
# What the tape and `vmap` do to derivatives.
CARRYING = frozenset(("elementwise_add", "sum_to", "cast", "relabel", "view", "regroup"))


class Bounded(Program):
    """A part of a program whose boundaries have been found."""


class InRule(tuple[Any, ...]):
    """The `Source` of an operator in a user's gradient rule, which is part of the backward pass."""


class _Derivative(NamedTuple):
    """The operands of a gradient or a tangent: how many are ordinary, and where seeds begin."""

    primals: int
    seeds: int
    linear: bool


def _derivative(operator: OpDef | None, attrs: Attrs, operands: int) -> _Derivative | None:
    if not (operator and operator.differentiates(attrs)):
        return None
    primals, seeds = operator.primal_count(operands, attrs), operator.seed_start(operands, attrs)
    return _Derivative(primals, seeds, operator.layers(attrs)[-1].linear)


def bounded(program: Program, derivatives: Iterable[Variable] = (), ends: bool = True) -> Program:
    """The program, with the operators that seed derivatives and settle them.

    `derivatives` are the inputs that are such already. With `ends`, no output is left one.
    """
    if type(program) is Bounded or not any(
        each.operator and each.operator.differentiates(each.attrs) for each in program.instructions
    ):
        return program
    found, needed, specs = set(derivatives) - {None}, set[Variable](), list(program.specs)
    twins: dict[Variable, Variable] = {}
    instructions: list[Instruction] = []

    def convert(name: str, x: Any, source: Source | None) -> Instruction:
        specs.append(specs[x])
        twins[x] = len(specs) - 1
        return Instruction(DECLARED[name], IMPLIED, (x,), (twins[x],), source)

    known: dict[Any, Any] = {}
    floating = {x for x, spec in enumerate(specs) if spec.floating}
    plain_operands, results = [], set(program.outputs if ends else ())
    for operator, attrs, inputs, outputs, source, _ in program.instructions:
        if (key := (operator, attrs.key, len(inputs))) not in known:
            known[key] = _derivative(operator, attrs, len(inputs))
        floats, derives = floating.intersection(inputs), known[key]
        ordinary = not derives and bool(source) and type(source) is not InRule
        if operator and operator.name in CARRYING and found.issuperset(floats):
            ordinary = False
        if operator and operator.name == "stop_gradient" and outputs[0] in results:
            ordinary = True  # a `grad` that is left behind: its alarm should not wait for the end
        if derives:
            plain = range(0 if derives.linear or not source else derives.primals)
        else:
            plain = range(len(inputs) * ordinary)
        plain_operands.append((plain, derives))
        needed |= found.intersection(inputs[: len(plain)])
        if derives or not (ordinary or found.isdisjoint(floats)):
            found |= floating.intersection(outputs)
    needed.update(found & results)

    instructions += [convert(SETTLE, x, None) for x in program.inputs if x in needed]
    for each, (plain, derives) in zip(program.instructions, plain_operands, strict=True):
        if not needed.isdisjoint(inputs := each.inputs):
            inputs = tuple(
                twins[x] if n in plain and x in needed else x for n, x in enumerate(inputs)
            )
        if derives and not found.issuperset(inputs[(count := derives.primals) :]):
            # Earlier ones that are not seeds here were saved by a pass outside, as derivatives.
            new = inputs[derives.seeds :]
            seeds = [x for x in dict.fromkeys(new) if not (x is None or x in found or x in twins)]
            instructions += [convert(SEED, x, each.source) for x in seeds]
            inputs = (
                *inputs[:count],
                *(x if x in found else twins.get(x, x) for x in inputs[count:]),
            )
        instructions.append(each if inputs is each.inputs else each._replace(inputs=inputs))
        if not needed.isdisjoint(each.outputs):
            instructions += [convert(SETTLE, x, each.source) for x in each.outputs if x in needed]
    outputs = tuple(twins[x] if ends and x in needed else x for x in program.outputs)
    return Program(tuple(specs), program.inputs, tuple(instructions), outputs)
