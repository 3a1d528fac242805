"""A traced function: a straight list of operator applications on numbered variables."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..ir.spec import Spec
from .errors import Source
from .opdef import OpDef

Variable = int | None  # `None` is an absent operand, or a gradient that is zero


def _key(value: Any) -> Any:
    """Python finds 1, 1.0 and True equal, and 0.0 and −0.0. As settings they are not."""
    kind = type(value)
    if kind is int or kind is str or value is None:
        return value
    if kind is tuple or kind is list:
        return tuple([each if type(each) is int else _key(each) for each in value])
    return kind, repr(value) if isinstance(value, (float, complex)) else value


class Attrs(dict[str, Any]):
    """An operator's settings. They must be hashable, and never change."""

    __slots__ = ("key",)

    def __init__(self, settings: dict[str, Any]) -> None:
        self.update(settings)
        self.key = (*settings, *map(_key, settings.values()))

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return self.key == other.key if isinstance(other, Attrs) else dict.__eq__(self, other)


NO_ATTRS = Attrs({})


class Instruction(NamedTuple):
    """Without an operator it is a constant: `attrs["value"]` has the bytes of a scalar."""

    operator: OpDef | None
    attrs: Attrs
    inputs: tuple[Variable, ...]
    outputs: tuple[Variable, ...]
    source: Source | None = None
    cause: Variable = None  # a result of the instruction that this one is the gradient of


def programs_among(setting: Any) -> Iterator[Program]:
    """The bodies and branches in an operator's settings, also if it is a tangent or a batch."""
    if isinstance(setting, Program):
        yield setting
    elif isinstance(setting, dict) or (type(setting) is tuple and Program in map(type, setting)):
        for each in setting.values() if isinstance(setting, dict) else setting:
            yield from programs_among(each)


@dataclass(frozen=True)
class Program:
    """Programs that do the same in the same way are equal, so they share their compiled code."""

    specs: tuple[Spec, ...]  # of each variable
    inputs: tuple[Variable, ...]
    instructions: tuple[Instruction, ...]
    outputs: tuple[Variable, ...]

    @cached_property
    def _hash(self) -> int:
        return hash((self.specs, self.inputs, self.instructions, self.outputs))

    def __hash__(self) -> int:
        return self._hash

    def __repr__(self) -> str:
        return f"<program of {len(self.instructions)} operators>"

    @cached_property
    def expiring(self) -> list[set[Variable]]:
        """For each instruction, the variables that nothing needs after it."""
        needed, found = {*self.outputs}, []
        for instruction in reversed(self.instructions):
            found.append({*instruction.inputs, *instruction.outputs} - needed)
            needed |= found[-1]
        return found[::-1]

    def specs_of(self, variables: Iterable[Variable]) -> tuple[Spec | None, ...]:
        return tuple([None if each is None else self.specs[each] for each in variables])

    def constant(self, instruction: Instruction) -> np.ndarray:
        """The scalar that an instruction without an operator gives."""
        (spec,) = self.specs_of(instruction.outputs)
        assert spec is not None
        return np.frombuffer(instruction.attrs["value"], spec.dtype).reshape(()).copy()

    def pruned(self, wanted: Sequence[bool] | None = None) -> Program:
        """Only what the wanted outputs need. Results that nothing reads become `None`."""
        outputs = tuple(
            x if wanted is None or wanted[i] else None for i, x in enumerate(self.outputs)
        )
        needed, kept = set(outputs) - {None}, []
        for instruction in reversed(self.instructions):
            if not needed.isdisjoint(instruction.outputs):
                if len(instruction.outputs) > 1:
                    results = tuple(x if x in needed else None for x in instruction.outputs)
                    instruction = instruction._replace(outputs=results)
                kept.append(instruction)
                needed.update(x for x in instruction.inputs if x is not None)
        return replace(self, instructions=tuple(reversed(kept)), outputs=outputs)
