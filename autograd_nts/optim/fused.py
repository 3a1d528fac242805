"""The optimisers whose update of a parameter is one operator, and so one pass over memory."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..core.dispatch import apply
from ..core.errors import scope
from ..core.locks import exclusively
from ..core.mode import current, entering
from ..core.operator import Operator
from ..core.program import Attrs
from ..core.staging import only_this_call
from ..core.tensor import Tensor, as_value, overwrite, rebind
from ..core.value import Value
from ..nn.state import converted, new_state
from .optimizer import Group, Optimizer

_SHARED = ("mu_product", "eta", "mu")  # single numbers, which serve both parts of a complex one


def moment_dtype(parameter: Tensor, name: str) -> np.dtype:
    dtype = np.promote_types(parameter.dtype, "f4")  # a squared gradient underflows float16
    return np.finfo(dtype).dtype if name in _SHARED else dtype


class FusedOptimizer(Optimizer):
    """Parameters that have always stepped together share one tensor as their `state["step"]`.

    So a compiled step has one count, and one bias correction, for each group.
    """

    # `_operator(parameter, gradient, *numbers, *moments)` gives the new parameter and moments.
    _operator: Operator
    _flags: tuple[str, ...]  # the settings of a group that the operator takes as its own

    def _moments(self, group: Group) -> Sequence[str]:
        """The names of the tensors kept for each parameter."""
        raise NotImplementedError

    def _counts(self, group: Group) -> bool:
        """Whether steps are counted."""
        return True

    def _numbers(self, group: Group, rate: Tensor, count: Any) -> Sequence[Any]:
        """The operands that all parameters share, in the step that follows `count` others."""
        raise NotImplementedError

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update each parameter that has a gradient. Gives what `closure` gives, called first."""
        loss = None if closure is None else closure()
        self._guard()
        with entering(paused=-1, stopped=True), scope("optimizer"):  # `no_grad`, but quicker
            exclusively(self._parameters(), self._step_groups)
        return loss

    def _step_groups(self) -> None:
        for group in self.param_groups:
            for count, parameters in self._cohorts(group):
                self._step(group, count, parameters)

    def _step(self, group: Group, count: Tensor | None, parameters: Sequence[Tensor]) -> None:
        names, rate = self._moments(group), Tensor(self._rate(group))
        shared = [x if x is None else as_value(x) for x in self._numbers(group, rate, count)]
        attrs = Attrs({"moments": len(names), **{x: bool(group[x]) for x in self._flags}})
        for parameter in parameters:
            gradient: Any = parameter.grad
            moments = [self._moment(parameter, name) for name in names]
            inputs: list[Value | None] = [as_value(parameter), as_value(gradient), *shared]
            new, *kept = apply(self._operator, [*inputs, *map(as_value, moments)], attrs)
            overwrite(parameter, new)
            for moment, value in zip(moments, kept, strict=True):
                rebind(moment, value)
        if count is not None:
            rebind(count, as_value(count + 1))

    def _state_tensor(self, start: Any, dtype: Any, parameter: Tensor) -> Tensor:
        """New state. It outlives a trace, unless the traced function made the optimiser too."""
        if (trace := self._made_in) is None or not trace.open:
            return new_state(start, dtype, parameter.device)
        if not trace.owns(parameter._value):  # there is no telling whether it is meant to be kept
            only_this_call("makes an optimiser for parameters from outside")
        return Tensor(trace.lift(as_value(converted(start, dtype, parameter.device))))

    def _moment(self, parameter: Tensor, name: str) -> Tensor:
        state, dtype = self.state[parameter], moment_dtype(parameter, name)
        moment = state.get(name)
        if moment is None or moment.dtype != dtype or moment.device != parameter.device:
            start = np.zeros(parameter.shape, dtype) if moment is None else moment
            state[name] = self._state_tensor(start, dtype, parameter)
        if (trace := current().trace) is not None:  # users reset or move state by replacing it
            trace.guard(("the optimiser's state", id(state)), partial(self.state.get, parameter))
            trace.guard((f"the optimiser's {name}", id(state)), partial(state.get, name))
        return state[name]

    def _cohorts(self, group: Group) -> list[tuple[Tensor | None, list[Tensor]]]:
        """The parameters that have a gradient, by their count and their device."""
        active = [each for each in group["params"] if each.grad is not None]
        if not self._counts(group):
            return [(None, active)]
        cohorts: dict[tuple[int, str], list[Tensor]] = {}
        for each in active:
            cohorts.setdefault((id(self.state[each].get("step")), each.device), []).append(each)
        counts = [self.state.get(each, {}).get("step") for each in group["params"]]
        return [(self._own_count(cohort, counts), cohort) for cohort in cohorts.values()]

    def _own_count(self, cohort: list[Tensor], counts: list[Any]) -> Tensor:
        """A count that belongs to these parameters alone. It is split off if others share it."""
        old, device = self.state[cohort[0]].get("step"), cohort[0].device
        alone = sum(x is old for x in counts) == len(cohort)
        if old is not None and old.device == device and alone:
            return old
        count = self._state_tensor(0.0 if old is None else old, float, cohort[0])
        for each in cohort:
            self.state[each]["step"] = count
        if old is not None:
            self._version = object()
            if current().trace is not None:  # which may have advanced the shared count
                rebind(count, as_value(converted(old, device=device)))
        return count

    def _has_begun(self, state: dict[str, Any]) -> bool:
        # A trace makes the state before any step has run, and that step may fail.
        evidence = [state["step"]] if "step" in state else state.values()
        return any(x.numpy().any() for x in evidence)

    def _restored(self, parameter: Tensor, state: Mapping[str, Any], group: Group) -> Any:
        name, restored = parameter.name or f"of shape {parameter.shape}", {}
        needed = self._moments({**group, "momentum": 0, "amsgrad": False, "centered": False})
        for key in self._moments(group):
            if state.get(key) is not None:
                moment = restored[key] = new_state(state[key], moment_dtype(parameter, key))
                if moment.shape != parameter.shape:
                    raise ValueError(f"{key} has shape {moment.shape} for the parameter {name}")
            elif key in needed:
                raise ValueError(f"the parameter {name} lacks {key}")
        if self._counts(group):
            # PyTorch's SGD has no count: a buffer shows that the first step is past.
            restored["step"] = new_state(state.get("step", len(restored)), float)
            if not restored["step"].item() >= 0:
                raise ValueError(f"the parameter {name} has taken {restored['step']:g} steps")
        return restored

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        super().load_state_dict(state_dict)
        for group in self.param_groups:
            shared: dict[float, Tensor] = {}
            for state in (self.state.get(each, {}) for each in group["params"]):
                if "step" in state:
                    state["step"] = shared.setdefault(state["step"].item(), state["step"])
