"""The user's gradient rules and hooks that run only after the trace of their program has ended.

A backward pass outside may come to them, and the gradient of a loop is made when it is compiled.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from ..core.program import Instruction, Program, programs_among
from ..core.staging import stage
from ..core.value import Value
from .observer import Observer
from .watches import Path, Watch

Rules = list[tuple[Program, Instruction]]


def instructions_in(program: Program) -> Iterator[tuple[Program, Instruction]]:
    """Those of the programs inside it too."""
    for each in program.instructions:
        yield program, each
        for inner in programs_among(each.attrs) if each.attrs else ():
            yield from instructions_in(inner)


def rules_in(*programs: Program) -> Rules:
    every = (pair for program in programs for pair in instructions_in(program))
    return [(program, x) for program, x in every if x.operator and x.operator.inline]


def rules_in_derivatives(program: Program) -> Rules:
    """Those in the loops and branches that the program itself differentiates."""
    every = (x for _, x in instructions_in(program) if x.attrs and x.operator)
    derived = (x.attrs for x in every if x.operator.differentiates(x.attrs))  # type: ignore[union-attr]
    return rules_in(*(body for attrs in derived for body in programs_among(attrs)))


def guards_of_rules(rules: Rules, constant: Sequence[Any]) -> list[Watch] | None:
    """A compiled gradient traces each rule once. So try them now, to see what they depend on.

    `None` if one needs real values or has effects.
    """
    guards = []
    for program, instruction in rules:
        observer, rule = Observer(constant), instruction.attrs["rule"]
        observer.reach.add(Path("a gradient rule"), rule)
        specs = filter(None, program.specs_of((*instruction.inputs, *instruction.outputs)))
        try:
            with observer.listening():
                tried = stage("jit", rule, [Value(None, spec) for spec in specs], live=True)
            compiles = all(kind == "value" for kind, *_ in tried.captures)
        except Exception:  # if it is at fault, it will raise again when it is called in earnest
            compiles = False
        watches = observer.watches()
        changes = [watch for watch in watches if not watch.holds()]
        for watch in reversed(changes):
            watch.undo()
        if changes or observer.effects() or not compiles:
            return None
        guards += observer.guards(watches)
    return guards
