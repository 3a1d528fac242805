"""A part of a backward pass that is first tried in the processor's own arithmetic.

Telling the kinds of zero apart (see `ir/zeros.py`) makes a solver's loops take several times as
long to compile. Here that is done only once a result has come out not finite. Until then every zero
that leaves counts as computed, which can cost a NaN and a second pass, but never a wrong number.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from ...core.expansion import Specs, Wanted, traced
from ...core.lower import Lowered, Lowering, Nodes, Roles
from ...core.program import Program
from ...core.staging import call_program, count_outputs
from ...core.tensor import Tensor
from ...ir.nodes import Builder, Node
from ...ir.zeros import Care, Role
from ...names.opcodes import OpCode
from ...ops.declaration import declare


def plain_pass(function: Callable[..., Any], operands: Sequence[Tensor | None]) -> Any:
    """`function(*operands)`, which gives derivatives and closes over no tensor."""
    program, constants = traced(function, [x if x is None else x.spec for x in operands])
    return _plain(*operands, *map(Tensor, constants), program=program)


def _results(builder: Builder, *nodes: Node | None, program: Program) -> list[Node | None]:
    """They show only the shapes. A stored graph may have any settings, so these are checked."""
    forms = (
        [x and (x.shape, x.dtype) for x in xs] for xs in (nodes, program.specs_of(program.inputs))
    )
    if next(forms) != next(forms):
        raise ValueError("the program does not fit its operands")
    return [x and builder.empty(x.shape, x.dtype) for x in program.specs_of(program.outputs)]


def _lower(
    lowering: Lowering, _: Specs, nodes: Nodes, roles: Roles, wanted: Wanted, program: Program
) -> Lowered:
    if lowering.care in (Care.PLAIN, Care.EXACT):
        return lowering.program(program.pruned(wanted), nodes, roles)
    builder, zeros = lowering.builder, lowering.zeros
    plain = Lowering(builder, Care.PLAIN, lowering.tape_rows)
    given = [
        zeros.settled(x) if x and role is Role.DERIVATIVE else x
        for x, role in zip(nodes, roles, strict=True)
    ]
    results, roles = plain.program(program.pruned(wanted), given, roles)
    plain.check_alarms()
    lowering.checks += plain.checks
    differences = (builder.map("sub", x, x) for x in results if x)
    zeros.alarm(*(builder.map("not_equal", x, x) for x in differences))
    return [x and builder.map("add", x, 0) for x in results], (Role.DERIVATIVE,) * len(results)


def _rule(*args: Tensor | None, program: Program) -> Any:
    return plain_pass(partial(call_program.gradient, program=program), args)


_plain = declare(
    "plain_pass",
    OpCode.FUNC_CALL,
    lower=_results,
    control=_lower,
    rule=_rule,
    results=count_outputs,
)
