"""A module's `training`. Under a trace a change to it is an effect, which each call repeats."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ..core.mode import current
from ..core.trace import Trace


@dataclass(eq=False)
class _Switch:
    module: Any
    mode: bool

    def __call__(self) -> None:
        self.module.training = self.mode


def _pending(trace: Trace, module: Any) -> _Switch | None:
    return next((x for x in trace.afterwards if type(x) is _Switch and x.module is module), None)


class Training:
    """The attribute. While tracing, the module keeps the mode that the trace is guarded by."""

    def __get__(self, module: Any, _: type | None = None) -> Any:
        if module is None:
            return self
        trace = current().trace
        while trace is not None:
            if switch := _pending(trace, module):
                return switch.mode
            trace = trace.outer.trace
        return vars(module)["training"]

    def __set__(self, module: Any, mode: bool) -> None:
        if (trace := current().trace) is None:
            vars(module)["training"] = bool(mode)
            return
        module._guard()
        if bool(mode) == module.training:
            return
        if switch := _pending(trace, module):  # there and back again
            trace.afterwards.remove(switch)
        else:
            trace.afterwards.append(_Switch(module, bool(mode)))
