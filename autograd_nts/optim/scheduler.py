"""`LRScheduler`: stepping, in a compiled step or outside, and saving."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping
from typing import Any
from weakref import WeakSet

from ..core.errors import located
from ..core.mode import current
from ..nn.state import StateMismatch
from .optimizer import require

# The optimisers whose latest schedule has not stepped yet. If their rate is 0, a warm-up begins.
_unstepped: WeakSet[Any] = WeakSet()


def _groups(optimizer: Any) -> list[Any]:
    if not hasattr(optimizer, "param_groups"):
        raise located(TypeError(f"a schedule takes an optimiser, not {type(optimizer)}"))
    return optimizer.param_groups


def for_each_group(given: Any, optimizer: Any, name: str) -> list[Any]:
    count = len(_groups(optimizer))
    listed = list(given) if isinstance(given, (list, tuple)) else [given] * count
    require(len(listed) == count, f"{name} has {len(listed)} items for {count} groups")
    return listed


class LRScheduler:
    """The base of schedules. A subclass defines `get_lr`, the rates after `last_epoch` steps."""

    _unsaved = ("optimizer", "lr_lambdas", "_schedulers", "_scale_fn_custom")

    def __init__(self, optimizer: Any, last_epoch: int = -1) -> None:
        self.optimizer, self.last_epoch = optimizer, -1
        self.base_lrs = [x.setdefault("initial_lr", x["lr"]) for x in _groups(optimizer)]
        if last_epoch >= 0:
            self._set(self.base_lrs)
        elif optimizer not in _unstepped and max(self.get_last_lr()) <= self._floor():
            self._set(self.base_lrs)  # an earlier schedule has ended, and left nothing to multiply
        self._begin()
        for _ in range(last_epoch + 1):
            self._advance()

    def get_lr(self) -> list[float]:
        """Each group's next rate."""
        return [rate * self._factor(self.last_epoch) for rate in self.get_last_lr()]

    def _factor(self, steps: int) -> float:
        """What the rate is multiplied by when this number of steps is reached."""
        raise located(NotImplementedError(f"{type(self).__name__} does not define get_lr()"))

    def _floor(self) -> float:
        """The rate towards which its factors pull. From there, or below, it cannot fall."""
        return 0

    def get_last_lr(self) -> list[float]:
        """Each group's present rate."""
        return self.optimizer._rates()

    def _set(self, rates: Iterable[float]) -> None:
        rates, groups = [*map(float, rates)], self.optimizer.param_groups
        require(len(rates) == len(groups), "make the schedule after all groups have been added")
        for group, rate in zip(groups, rates, strict=True):
            group["lr"] = rate

    def _begin(self) -> None:
        self.last_epoch = -1
        self._advance()

    def _advance(self) -> None:
        self.last_epoch += 1
        self._set(self.get_lr())
        (_unstepped.discard if self.last_epoch else _unstepped.add)(self.optimizer)

    def step(self) -> None:
        """Go on to the next rate. Call it after the optimiser's `step`, in `jit` or outside."""
        if (trace := current().trace) is None:
            self._advance()
        else:
            trace.afterwards.append(self.step)
            self.optimizer._rescheduled_in = trace.identity

    def state_dict(self) -> dict[str, Any]:
        """The settings, the count of steps and the present rates. Functions are left out."""
        state = {name: x for name, x in vars(self).items() if name not in self._unsaved}
        return {**copy.deepcopy(state), "_last_lr": self.get_last_lr()}

    def _check_state(self, state: Any) -> None:
        # PyTorch's schedules do not all keep `base_lrs` and `last_epoch`.
        needed = self.state_dict().keys() - {"base_lrs", "last_epoch"}
        if missing := needed - (state.keys() if isinstance(state, Mapping) else set()):
            reason = f"it lacks {', '.join(sorted(missing))}"
        elif (theirs := len(state["_last_lr"])) != (ours := len(self.optimizer.param_groups)):
            reason = f"it has {theirs} groups, not {ours}"
        else:
            return
        raise located(StateMismatch(f"the state does not fit {type(self).__name__}: {reason}"))

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Go on from a `state_dict`, ours or PyTorch's. It sets the optimiser's rates too."""
        self._check_state(state_dict)
        for name in state_dict.keys() & vars(self).keys() - {*self._unsaved}:
            setattr(self, name, copy.deepcopy(state_dict[name]))
        self._set(state_dict["_last_lr"])
