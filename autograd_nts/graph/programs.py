"""Programs from graphs, and the settings that hold programs, as a loop's `body` does."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from ..core.expansion import Specs, expand
from ..core.opdef import OpDef
from ..core.program import Attrs, Instruction, Program
from ..ir.spec import Spec
from ..ops.control.loops import pullback, scan
from .base import BaseGraph, Port, as_port
from .nodes import source_of

Settings = Mapping[str, Any]
_COUNTS = ("carries", "sliced", "length", "max_steps", "checkpoints")


def own_settings(attrs: Settings) -> Settings:
    """A tangent or a batch has the settings of its operator as `of`."""
    return own_settings(attrs["of"]) if "of" in attrs else attrs


def innermost(change: Callable[[Settings], dict[str, Any]], attrs: Settings) -> dict[str, Any]:
    """`attrs`, with a `change` to their `own_settings`."""
    return {**attrs, "of": innermost(change, attrs["of"])} if "of" in attrs else change(attrs)


def programs_in(settings: Settings) -> dict[str, Any]:
    """The settings that are a program, or several."""
    return {key: x for key, x in settings.items() if _listed(x)}


def _listed(setting: Any) -> list[Program]:
    several = setting if type(setting) in (list, tuple) else [setting]
    return [x for x in several if type(x) is Program]


def as_program(
    graph: BaseGraph, checked: Mapping[Any, Any], leaves: Sequence[Any]
) -> tuple[Program, dict[Port, int]]:
    """The program that takes these `leaves`, and the variable of each port."""
    specs: list[Spec] = []
    numbers: dict[Any, int] = {}
    instructions, given = [], set(leaves)
    for node, (operator, attrs, operands, results, _) in checked.items():
        data = graph.nodes[node]
        for n, spec in enumerate(results):
            if spec:
                numbers[node, n] = len(specs)
                specs.append(spec)
        outputs = tuple([numbers.get((node, n)) for n in range(len(results))])
        if operator:
            inputs, cause = tuple(map(numbers.get, operands)), (data.get("gradient_of"), 0)
            instructions.append(
                Instruction(operator, attrs, inputs, outputs, source_of(data), numbers.get(cause))
            )
        elif node not in given:
            if specs[-1].shape:
                way = "make it an input of the body, and one more operand of the body's node"
                raise ValueError(f"node {node} is a constant of more than one number: {way}")
            value = np.asarray(data["value"], specs[-1].dtype).tobytes()
            instructions.append(Instruction(None, Attrs({"value": value}), (), outputs))
    inputs = tuple([numbers[node, 0] for node in leaves])
    outputs = tuple([numbers[as_port(x)] for x in graph.outputs])
    return _shared(Program(tuple(specs), inputs, tuple(instructions), outputs).pruned()), numbers


@lru_cache(256)
def _shared(program: Program) -> Program:
    """An earlier program that is equal, so that comparing loops in loops stops at their bodies."""
    return program


def refuse_misfits(operator: OpDef, attrs: Attrs, specs: Specs) -> None:
    """A loop trusts its settings and its gradient its operands, but a graph's may be anything."""
    if attrs and programs_in(own_settings(attrs)):
        _refuse_misfits(operator, attrs, specs)


@lru_cache(256)
def _refuse_misfits(operator: OpDef, attrs: Attrs, specs: Specs) -> None:
    own = own_settings(attrs)
    for key in _COUNTS:
        if (x := own.get(key)) is not None and not (isinstance(x, int) and 0 <= x < 2**62):
            raise ValueError(f"{key} must be a count, not {x!r}")
    if own.get("length") is not None and own.get("max_steps") is not None:
        raise ValueError("a loop has a length or max_steps, not both")
    if operator is pullback:
        _refuse_cotangents(scan, attrs, specs, len(attrs["body"].inputs))
    elif operator.order == 1:
        _refuse_cotangents(operator.forward, attrs, specs, operator.counts(len(specs), attrs)[0])
    whole = expand(operator, attrs, specs).program
    for program in [whole] if whole else [x for each in own.values() for x in _listed(each)]:
        for each in program.instructions:
            if each.operator:
                refuse_misfits(each.operator, each.attrs, program.specs_of(each.inputs))


def _refuse_cotangents(forward: OpDef, attrs: Attrs, specs: Specs, count: int) -> None:
    results, given = expand(forward, attrs, specs[:count]).results, specs[count:]
    pairs = ((x, y) for x, y in zip(given, results, strict=False) if x and y)
    if len(given) != len(results) or any(
        (x.shape, x.dtype) != (y.shape, y.dtype) for x, y in pairs
    ):
        raise ValueError(f"the cotangents {given} do not fit the results {results}")
