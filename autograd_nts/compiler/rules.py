"""The user's gradient rules and hooks in a program that a backward pass outside may come to."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from ..core.program import Instruction, Program
from ..core.staging import Staged, stage
from ..core.value import Value
from .observer import Observer
from .watches import Path, Watch


def instructions_in(program: Program) -> Iterator[tuple[Program, Instruction]]:
    """Those of the programs inside it too."""
    for each in program.instructions:
        yield program, each
        for inner in (x for x in each.attrs.values() if isinstance(x, Program)):
            yield from instructions_in(inner)


def rules_in(staged: Staged) -> list[tuple[Program, Instruction]]:
    every = instructions_in(staged.program) if any(staged.differentiable) else ()
    return [(program, x) for program, x in every if x.operator and x.operator.inline]


def guards_of_rules(staged: Staged, constant: Sequence[Any]) -> list[Watch] | None:
    """A compiled gradient traces each rule once. So try them now, to see what they depend on.

    `None` if one needs real values or has effects. The tape must then call the rules itself.
    """
    guards = []
    for program, instruction in rules_in(staged):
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
