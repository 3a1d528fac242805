"""PyTorch's schedules of the learning rate. None makes a compiled step trace again.

Most change the rate that they find, so that two on one optimiser multiply.
"""

from __future__ import annotations

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any

from ..core.tensor import as_tensor
from .one_cycle import OneCycleLR
from .optimizer import refuse_trace
from .scheduler import LRScheduler, for_each_group, require

__all__ = [
    "ChainedScheduler", "ConstantLR", "CosineAnnealingLR", "CosineAnnealingWarmRestarts",
    "ExponentialLR", "LRScheduler", "LambdaLR", "LinearLR", "MultiStepLR", "OneCycleLR",
    "ReduceLROnPlateau", "SequentialLR", "StepLR",
]  # fmt: skip


class StepLR(LRScheduler):
    """Multiplies the rate by `gamma` every `step_size` steps."""

    def __init__(
        self, optimizer: Any, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        require(step_size >= 1, f"step_size must be 1 or more, not {step_size}")
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self, steps: int) -> float:
        return self.gamma if steps and not steps % self.step_size else 1


class MultiStepLR(LRScheduler):
    """Multiplies the rate by `gamma` at each of the `milestones`."""

    def __init__(
        self, optimizer: Any, milestones: Iterable[int], gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self.milestones, self.gamma = dict(Counter(milestones)), gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self, steps: int) -> float:
        return self.gamma ** self.milestones.get(steps, 0)


class ExponentialLR(LRScheduler):
    """Multiplies the rate by `gamma` at every step."""

    def __init__(self, optimizer: Any, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self, steps: int) -> float:
        return self.gamma if steps else 1


class ConstantLR(LRScheduler):
    """Scales the rate by `factor` for the first `total_iters` steps."""

    def __init__(
        self, optimizer: Any, factor: float = 1 / 3, total_iters: int = 5, last_epoch: int = -1
    ) -> None:
        require(0 < factor <= 1, f"factor must be above 0 and at most 1, not {factor}")
        self.factor, self.total_iters = factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _factor(self, steps: int) -> float:
        return self.factor ** ((steps == 0) - (steps == int(self.total_iters)))


class LinearLR(LRScheduler):
    """Scales the rate by a factor that moves in a line for `total_iters` steps: a warm-up."""

    def __init__(
        self,
        optimizer: Any,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        require(0 < start_factor <= 1, f"start_factor must be in (0, 1], not {start_factor}")
        require(0 <= end_factor <= 1, f"end_factor must be in [0, 1], not {end_factor}")
        self.start_factor, self.end_factor = start_factor, end_factor
        self.total_iters = total_iters
        super().__init__(optimizer, last_epoch)

    def _scale(self, steps: int) -> float:
        done = steps / self.total_iters if steps < self.total_iters else 1
        return self.start_factor * (1 - done) + self.end_factor * done

    def _factor(self, steps: int) -> float:
        if steps == 0:
            return self._scale(0)
        return self._scale(steps) / self._scale(steps - 1) if steps - 1 < self.total_iters else 1


class LambdaLR(LRScheduler):
    """The first rate times `lr_lambda(steps)`. There may be one function for each group."""

    def __init__(
        self,
        optimizer: Any,
        lr_lambda: Callable[[int], float] | Sequence[Callable[[int], float]],
        last_epoch: int = -1,
    ) -> None:
        self.lr_lambdas = for_each_group(lr_lambda, optimizer, "lr_lambda")
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        pairs = zip(self.base_lrs, self.lr_lambdas, strict=True)
        return [base * scale(self.last_epoch) for base, scale in pairs]

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "lr_lambdas": [None] * len(self.lr_lambdas)}


def _cosine(done: float) -> float:
    """Falls from 1 to 0. Squaring does not cancel at the end, as `1 + cos` would."""
    return math.sin(math.pi / 2 * (1 - done % 2)) ** 2


class CosineAnnealingLR(LRScheduler):
    """Lowers the rate to `eta_min` along half a cosine of `T_max` steps. It then rises again."""

    def __init__(
        self, optimizer: Any, T_max: int, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        require(T_max > 0, f"T_max must be positive, not {T_max}")
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        if self.last_epoch == 0:
            return self.get_last_lr()
        before, now = (_cosine((self.last_epoch - back) / self.T_max) for back in (1, 0))
        rates, factor = (self.get_last_lr(), now / before) if before else (self.base_lrs, now)
        return [self.eta_min + (rate - self.eta_min) * factor for rate in rates]


class CosineAnnealingWarmRestarts(LRScheduler):
    """Half cosines: the first has `T_0` steps, and each next is `T_mult` times as long."""

    def __init__(
        self, optimizer: Any, T_0: int, T_mult: int = 1, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        require(min(T_0, T_mult) >= 1, f"T_0 and T_mult must be 1 or more, not {T_0} and {T_mult}")
        self.T_0, self.T_mult, self.eta_min = T_0, T_mult, eta_min
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        steps, period = self.last_epoch, self.T_0
        while steps >= period and self.T_mult > 1:
            steps, period = steps - period, period * self.T_mult
        factor = _cosine(steps % period / period)
        return [self.eta_min + (base - self.eta_min) * factor for base in self.base_lrs]


class _Combined(LRScheduler):
    def __init__(self, optimizer: Any, schedulers: Iterable[LRScheduler], last_epoch: int) -> None:
        self._schedulers = list(schedulers)
        require(bool(self._schedulers), "there are no schedulers")
        optimizer = optimizer or self._schedulers[0].optimizer
        for each in self._schedulers:
            same = each.optimizer.param_groups is optimizer.param_groups
            require(same, "the schedulers must all be this optimiser's")
            require(not isinstance(each, ReduceLROnPlateau), "ReduceLROnPlateau works on its own")
        super().__init__(optimizer, last_epoch)

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "_schedulers": [x.state_dict() for x in self._schedulers]}

    def _check_state(self, state: Any) -> None:
        super()._check_state(state)
        theirs, ours = len(state["_schedulers"]), len(self._schedulers)
        require(theirs == ours, f"the state has {theirs} schedulers, not {ours}")
        for each, part in zip(self._schedulers, state["_schedulers"], strict=True):
            each._check_state(part)

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        self._check_state(state_dict)
        for each, part in zip(self._schedulers, state_dict["_schedulers"], strict=True):
            each.load_state_dict(part)
        super().load_state_dict(state_dict)


class SequentialLR(_Combined):
    """One schedule after another. At each milestone the next begins, from the first rate."""

    def __init__(
        self,
        optimizer: Any,
        schedulers: Sequence[LRScheduler],
        milestones: Sequence[int],
        last_epoch: int = -1,
    ) -> None:
        rising = all(a <= b for a, b in pairwise((0, *milestones)))
        fits = rising and len(milestones) == len(schedulers) - 1
        require(fits, f"{len(schedulers)} schedulers need one fewer milestones, in rising order")
        self._milestones = list(milestones)
        super().__init__(optimizer, schedulers, last_epoch)

    def _advance(self) -> None:
        self.last_epoch += 1
        active = self._schedulers[bisect_right(self._milestones, self.last_epoch)]
        if self.last_epoch in (0, *self._milestones):
            self._set(self.base_lrs)
            active._begin()
        else:
            active._advance()


class ChainedScheduler(_Combined):
    """Several schedules at once."""

    def __init__(self, schedulers: Sequence[LRScheduler], optimizer: Any = None) -> None:
        super().__init__(optimizer, schedulers, -1)

    def _begin(self) -> None:
        self.last_epoch = 0
        self._set(self.base_lrs)
        for each in self._schedulers:
            each._begin()

    def _advance(self) -> None:
        self.last_epoch += 1
        for each in self._schedulers:
            each._advance()


class ReduceLROnPlateau(LRScheduler):
    """Multiplies the rate by `factor` once a metric has not improved in over `patience` steps."""

    def __init__(
        self,
        optimizer: Any,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float | Sequence[float] = 0,
        eps: float = 1e-8,
    ) -> None:
        self.mode, self.threshold_mode = mode.lower(), threshold_mode.lower()
        require(self.mode in ("min", "max"), f"mode must be 'min' or 'max', not {mode!r}")
        require(self.threshold_mode in ("rel", "abs"), "threshold_mode must be 'rel' or 'abs'")
        require(0 <= factor < 1, f"factor must be at least 0 and below 1, not {factor}")
        self.factor, self.patience, self.threshold = factor, patience, threshold
        self.cooldown, self.eps = cooldown, eps
        self.min_lrs = for_each_group(min_lr, optimizer, "min_lr")
        self.best = math.inf if self.mode == "min" else -math.inf
        self.num_bad_epochs = self.cooldown_counter = 0
        super().__init__(optimizer)

    def _factor(self, steps: int) -> float:
        return 1

    def step(self, metrics: Any) -> None:  # type: ignore[override]
        """Take note of the metric, outside compiled functions."""
        refuse_trace("a step of ReduceLROnPlateau")
        value, sign = as_tensor(metrics).item(), 1 if self.mode == "max" else -1
        self.last_epoch += 1
        relative, margin = self.threshold_mode == "rel", sign * self.threshold
        if sign * value > sign * (self.best * (1 + margin) if relative else self.best + margin):
            self.best, self.num_bad_epochs = value, 0
        elif not self.cooldown_counter:
            self.num_bad_epochs += 1
        self.cooldown_counter = max(self.cooldown_counter - 1, 0)
        if self.num_bad_epochs > self.patience:
            self.num_bad_epochs, self.cooldown_counter = 0, self.cooldown
            self._set(map(self._lowered, self.get_last_lr(), self.min_lrs))

    def _lowered(self, rate: float, least: float) -> float:
        lower = max(rate * self.factor, least)
        return lower if rate - lower > self.eps else rate
