"""The operator `switch`. Its operands are an index, and then those that all its branches take."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from ...core.expansion import Specs, Wanted, traced
from ...core.lower import Lowered, Lowering, Roles
from ...core.program import Program
from ...core.staging import call_program
from ...core.tensor import Tensor
from ...ir.nodes import BOOL, INDEX, Builder, Node
from ...ir.regions import Region
from ...ir.zeros import Role
from ...names.opcodes import OpCode
from ..declaration import declare
from ..primitives import zeros_for


def _results(
    builder: Builder,
    index: Node,
    *nodes: Node | None,
    branches: Sequence[Program],
    derivatives: bool = False,
) -> list[Node]:
    """They show only the shapes. A stored graph may have any settings, so these are checked."""

    def forms(items: Iterable[Any]) -> list[Any]:
        return [x and (x.shape, x.dtype) for x in items]

    outputs = [*filter(None, branches[0].specs_of(branches[0].outputs))]
    for each in branches:
        inputs, results = (forms(each.specs_of(x)) for x in (each.inputs, each.outputs))
        if inputs != forms(nodes) or results != forms(outputs) or index.shape:
            raise ValueError("the branches do not fit their operands, or each other")
    return [builder.empty(x.shape, x.dtype) for x in outputs]


def _lower(
    lowering: Lowering,
    _: Specs,
    nodes: Any,
    roles: Roles,
    wanted: Wanted,
    branches: Sequence[Program],
    derivatives: bool = False,
) -> Lowered:
    """Each branch is a loop of one pass or none, which replaces the results so far."""
    builder, (index, *operands) = lowering.builder, nodes
    specs = (x.as_real for x in branches[0].specs_of(branches[0].outputs) if x)
    results = [builder.empty(x.shape, x.dtype) for x in specs]
    places = [n for n in range(len(results)) if wanted is None or wanted[n]]
    index, last = builder.cast(index, INDEX), len(branches) - 1
    index = builder.map("maximum", index, builder.full((), 0, INDEX))
    index = builder.map("minimum", index, builder.full((), last, INDEX))
    for number, branch in enumerate(branches):
        region = Region(builder, None)
        variables = [region.carry(results[n]) for n in places]
        inputs = [x and region.inside(x) for x in operands]
        with lowering.inside(region, pinned=True):
            outputs = lowering.body(
                branch.pruned(wanted), inputs, roles[1:], places if derivatives else ()
            )
        taken = builder.map("equal", index, builder.full((), number, INDEX))
        condition = taken, builder.full((), False, BOOL)
        region.close([*filter(None, outputs)], [*filter(None, nodes)], condition)
        for n, variable in zip(places, variables, strict=True):
            results[n] = region.final(variable)
    role = Role.DERIVATIVE if derivatives else Role.VARYING if Role.VARYING in roles else None
    return results, (role,) * len(results)


def _rule(index: Tensor, *args: Any, branches: Sequence[Program], derivatives: bool = False) -> Any:
    """The gradient of the branch that was taken, which runs again."""
    count = len(branches[0].inputs)
    floats = [n for n, x in enumerate(args[:count]) if x.spec.floating]
    present = [n for n, x in enumerate(args) if x is not None]

    def pull(branch: Program, *tensors: Tensor) -> list[Tensor]:
        given = dict(zip(present, tensors, strict=True))
        found = call_program.gradient(*map(given.get, range(len(args))), program=branch)
        return [zeros_for(given[n]) if found[n] is None else found[n] for n in floats]

    specs = [*branches[0].specs_of(branches[0].inputs), *(args[n].spec for n in present[count:])]
    pulls = tuple(traced(partial(pull, branch), specs)[0] for branch in branches)
    results = switch(index, *(args[n] for n in present), branches=pulls, derivatives=True)
    return [None, *map(dict(zip(floats, results, strict=True)).get, range(count))]


switch = declare(
    "switch",
    OpCode.FUNC_SWITCH,
    lower=_results,
    control=_lower,
    rule=_rule,
    results=lambda branches, **_: len(branches[0].outputs),
    complex=True,
)
