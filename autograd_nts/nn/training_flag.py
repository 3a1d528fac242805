"""A module's `training`. If a compiled function changes it, each call repeats the change."""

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


class TrainingFlag:
    """While tracing, a new value is kept in the trace, since the old one is among its guards."""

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
        if switch := _pending(trace, module):  # it is switched back within the same trace
            trace.afterwards.remove(switch)
        else:
            trace.afterwards.append(_Switch(module, bool(mode)))
