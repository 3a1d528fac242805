"""Which line of the user's program, and which pass, a running instruction belongs to."""

from __future__ import annotations

import sys
from types import FrameType
from typing import NamedTuple

from ..core.dispatch import apply
from ..core.errors import Source, user_line
from ..core.plan import HERE, Plan
from ..core.program import Instruction
from ..core.scopes import Scope, model_and_path
from ..core.tape import walk_back


class Place(NamedTuple):
    """For a gradient, `source` is the line of the forward operator."""

    source: Source
    backward: bool
    model: Scope | None = None
    passes: tuple[int, ...] = ()  # of the loops around it

    @classmethod
    def at(cls, source: Source, backward: bool) -> Place:
        """The place whose `source` has the layer's path, where this one has the running scopes."""
        model, path = model_and_path(source[2])
        return cls((*source[:2], path), backward, model)

    def of(self, instruction: Instruction) -> Place:
        """The place of an instruction that runs here."""
        operator, _, _, _, source, cause = instruction
        backward = self.backward or cause is not None or bool(operator and operator.order)
        if source and source != HERE:
            return Place.at(source, backward)._replace(passes=self.passes)
        return self._replace(backward=backward)


def is_eager(plan: Plan) -> bool:
    """Whether the plan is one operator's, and not a compiled function's."""
    return any(each.source == HERE for each in plan.program.instructions[:1])


def current_place() -> Place:
    """The place of the call that is running a kernel.

    Eager kernels are shared by all lines. To pass the line along would cost every call, so it is
    read from the stack, as a debugger would.
    """
    frame: FrameType | None = sys._getframe()
    source = None
    while frame:
        if frame.f_code is apply.__code__:
            source = source or frame.f_locals["source"]
        elif frame.f_code is walk_back.__code__:
            record = frame.f_locals.get("record")
            return Place.at(source or (record and record.source) or user_line(), True)
        frame = frame.f_back
    return Place.at(source or user_line(), False)
