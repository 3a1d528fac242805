"""`Optimizer`: groups of parameters, their settings, and the state kept for each parameter."""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np

from ..core.errors import located
from ..core.locks import between_changes
from ..core.mode import current
from ..core.staging import only_this_call
from ..core.tensor import Tensor, View, as_value
from ..core.trace import Trace
from ..core.trees import map_leaves
from ..core.value import Value, value_of
from ..nn.state import StateMismatch, clear_gradients, converted, snapshot

Group = dict[str, Any]
Parameters = Iterable[Tensor] | Iterable[Group]


def require(condition: bool, message: str) -> None:
    if not condition:
        raise located(ValueError(message))


def refuse_trace(action: str) -> None:
    if (trace := current().trace) is not None:
        message = f"under {trace.purpose}, {action} would happen only once: do it outside"
        raise located(RuntimeError(message))


class _Settings(Group):
    """One of `param_groups`. A compiled step would not repeat an assignment to it."""

    def __setitem__(self, name: str, value: Any) -> None:
        only_this_call(f"sets an optimiser's {name}")
        super().__setitem__(name, value)


def _momentum_of(group: Group) -> float:
    return group["betas"][0] if "betas" in group else group["momentum"]


def _fixed_part_of_momentum(group: Group) -> Any:
    """What a trace depends on while a schedule cycles the momentum: beta2, or that there is one."""
    return group["betas"][1] if "betas" in group else bool(group["momentum"])


def _tensors(params: Any) -> list[Tensor]:
    if isinstance(params, (set, frozenset)):
        raise located(TypeError("parameters need an order, for state_dict: use a list, not a set"))
    listed = [params] if isinstance(params, Tensor) else list(params)
    tensors: list[Any] = [x[1] if isinstance(x, tuple) and len(x) == 2 else x for x in listed]
    for each in tensors:
        if not isinstance(each, Tensor):
            message = f"an optimiser takes tensors, not {type(each)}: use model.parameters()"
            raise located(TypeError(message))
        record = as_value(each).record if each.requires_grad else None
        if (record and not record.owner) or (type(each) is View and each._base is not None):
            message = "a tensor that was computed from others cannot be trained: use nn.Parameter"
            raise located(ValueError(message))
    return tensors


def _map_tensors(function: Callable[[Any], Any], state: Any) -> Any:
    """A copy of nested containers, with `function` of each tensor or array in them."""
    return map_leaves(lambda x: function(x) if hasattr(x, "__array__") else x, state)


class Optimizer:
    """The base of optimisers. A subclass defines `step`, and keeps what it needs in `state`."""

    _rescheduled_in: object = None  # the trace in which a scheduler last stepped

    def __init__(self, params: Parameters, defaults: Mapping[str, Any]) -> None:
        if isinstance(params, Tensor) or not isinstance(params, Iterable):
            message = f"params is a list of tensors, or model.parameters(), not {type(params)}"
            raise located(TypeError(message))
        self.defaults, self._made_in = dict(defaults), current().trace
        self.state: defaultdict[Tensor, dict[str, Any]] = defaultdict(dict)
        self.param_groups: list[Group] = []
        self._version = object()  # replaced when compiled steps must trace again
        given: Any = params if isinstance(params, (set, frozenset)) else list(params)
        hint = "keep a model's layers in an nn.ModuleList, not a list"
        require(bool(given), f"there are no parameters: {hint}")
        for group in given if isinstance(next(iter(given)), dict) else [{"params": given}]:
            self.add_param_group(group)

    def add_param_group(self, param_group: Group) -> None:
        """Train more parameters. Settings that the group lacks are the constructor's."""
        if not isinstance(param_group, dict) or "params" not in param_group:
            raise located(TypeError('a group is a dict with the key "params"'))
        group = {**self.defaults, **param_group, "params": _tensors(param_group["params"])}
        self._check(group)
        every = [*self._parameters(), *group["params"]]
        if len(set(map(id, every))) < len(every):
            raise located(ValueError("a parameter is given twice, and would take two steps"))
        if self._made_in is not current().trace:
            only_this_call("adds parameters to an optimiser")
        self.param_groups.append(_Settings(group))
        self._version = object()

    def _check(self, group: Group) -> None:
        """Refuse settings that make no sense."""
        if "lr" in group and not hasattr(group["lr"], "__float__"):
            raise located(TypeError(f"lr must be a number, not {group['lr']!r}"))
        for name in self.defaults:
            if isinstance(value := group[name], (int, float, np.number)) and not value >= 0:
                raise located(ValueError(f"{name} must be 0 or more, not {value}"))

    def _parameters(self) -> list[Tensor]:
        return [each for group in self.param_groups for each in group["params"]]

    @property
    def lr(self) -> float:
        """The first group's learning rate. Assigning to it sets that of every group."""
        return self._rates()[0]

    @lr.setter
    def lr(self, rate: float) -> None:
        for group in self.param_groups:
            self._check({**group, "lr": float(rate)})
            group["lr"] = float(rate)

    def _rates(self) -> list[float]:
        """The learning rates as Python numbers, which a trace can only take as constants."""
        if (trace := current().trace) is not None:
            self._refuse_rescheduled(trace)
            for group in self.param_groups:
                trace.guard(("lr", id(group)), partial(group.get, "lr"))
        return [group["lr"] for group in self.param_groups]

    def _refuse_rescheduled(self, trace: Trace) -> None:
        if self._rescheduled_in is trace.identity:
            message = f"under {trace.purpose}, a schedule steps when the call ends: call it last"
            raise located(RuntimeError(message))

    def _rate(self, group: Group) -> Value:
        """The group's learning rate, which a compiled step reads anew at each call."""
        if (trace := current().trace) is None:
            return value_of(float(group["lr"]))
        self._refuse_rescheduled(trace)
        return trace.setting(("lr", id(group)), partial(group.__getitem__, "lr"))

    def _momentum(self, group: Group) -> Tensor | float:
        """The momentum, or the first of `betas`. If a schedule cycles it, it is read like `lr`."""
        if (trace := current().trace) is None or "max_momentum" not in group:
            return float(_momentum_of(group))
        return Tensor(trace.setting(("momentum", id(group)), partial(_momentum_of, group)))

    def _guard(self) -> None:
        """Make a compiled step trace again when a setting changes that it does not read anew."""
        if (trace := current().trace) is None:
            return
        own, groups = vars(self), self.param_groups
        members = ("_version", "state", "param_groups")
        watched: list[Any] = [(name, own, partial(own.get, name)) for name in members]
        sized = [groups, *(group["params"] for group in groups)]
        watched += [("parameters", each, each.__len__) for each in sized]
        for group in groups:
            names = {*self.defaults, "params"} - {"lr"}
            if "max_momentum" in group:
                names -= {"momentum", "betas"}
                watched.append(("momentum", group, partial(_fixed_part_of_momentum, group)))
            watched += [(name, group, partial(group.get, name)) for name in names]
        for name, owner, getter in watched:
            trace.guard((f"the optimiser's {name}", id(owner)), getter)

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Forget the gradients, to which `backward` would add."""
        self._guard()
        clear_gradients(self._parameters(), set_to_none)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        raise located(NotImplementedError(f"{type(self).__name__} does not define step()"))

    def _has_begun(self, state: dict[str, Any]) -> bool:
        return bool(state)

    def state_dict(self) -> dict[str, Any]:
        """The settings and the state as they are now. Parameters are numbered in order."""
        return between_changes(self._state_now)

    def _state_now(self) -> dict[str, Any]:
        numbers = {id(each): n for n, each in enumerate(self._parameters())}
        state = {
            numbers[id(each)]: _map_tensors(snapshot, self.state[each])
            for each in self._parameters()
            if self._has_begun(self.state.get(each, {}))
        }
        groups = [
            copy.deepcopy({**group, "params": [numbers[id(each)] for each in group["params"]]})
            for group in self.param_groups
        ]
        return {"state": state, "param_groups": groups}

    def _restored(self, parameter: Tensor, state: Mapping[str, Any], group: Group) -> Any:
        """A parameter's saved state, ready for use, or an error that says how it does not fit."""
        return _map_tensors(partial(converted, device=parameter.device), dict(state))

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Go on from a `state_dict`, ours or PyTorch's. After an error, nothing has changed."""
        refuse_trace("load_state_dict")
        try:
            groups, state = self._read(state_dict)
        except (TypeError, ValueError) as error:
            reason = str(error).splitlines()[0]
            message = f"the state does not fit this {type(self).__name__}: {reason}"
            raise located(StateMismatch(message)) from None
        for group, new in zip(self.param_groups, groups, strict=True):
            group.update(new)
        self.state, self._version = defaultdict(dict, state), object()

    def _read(self, saved: Any) -> tuple[list[Group], dict[Tensor, Any]]:
        if not isinstance(saved, Mapping) or not {"state", "param_groups"} <= saved.keys():
            raise ValueError('it must be a dict with the keys "state" and "param_groups"')
        theirs, ours = (
            [len(dict(group).get("params", ())) for group in groups]
            for groups in (saved["param_groups"], self.param_groups)
        )
        if theirs != ours:
            raise ValueError(f"its groups have {theirs} parameters, not {ours}")
        groups, state, unused = [], {}, dict(saved["state"])
        for given, own in zip(saved["param_groups"], self.param_groups, strict=True):
            if missing := self._settings_needed() - given.keys():
                raise ValueError(f"it lacks {', '.join(sorted(missing))}: is it another kind's?")
            groups.append(group := {**own, **copy.deepcopy(given), "params": own["params"]})
            self._check(group)
            for number, parameter in zip(given["params"], own["params"], strict=True):
                if number in unused:
                    state[parameter] = self._restored(parameter, unused.pop(number), group)
        if unused:
            raise ValueError(f"it has state for the unknown parameters {list(unused)}")
        return groups, state

    def _settings_needed(self) -> set[str]:
        """PyTorch's releases differ in their flags, but the numbers tell optimisers apart."""
        return {name for name, value in self.defaults.items() if not isinstance(value, bool)}

    def __repr__(self) -> str:
        lines = [
            ", ".join(f"{name}={group[name]!r}" for name in self.defaults)
            + f": {len(group['params'])} parameters"
            for group in self.param_groups
        ]
        return "\n  ".join([f"{type(self).__name__}(", *lines]) + "\n)"
