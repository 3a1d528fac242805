"""PyTorch's schedules of the learning rate. None makes a compiled step trace again.

Most multiply the current rate, so the effects of two on one optimiser multiply.
"""

from __future__ import annotations

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from ..core.tensor import as_tensor
from .optimizer import refuse_trace, require
from .scheduler import LRScheduler, for_each_group

__all__ = [
    "ChainedScheduler", "ConstantLR", "CosineAnnealingLR", "CosineAnnealingWarmRestarts",
    "CyclicLR", "ExponentialLR", "LRScheduler", "LambdaLR", "LinearLR", "MultiStepLR",
    "MultiplicativeLR", "OneCycleLR", "PolynomialLR", "ReduceLROnPlateau", "SequentialLR", "StepLR",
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


class MultiplicativeLR(LambdaLR):
    """Multiplies the rate by `lr_lambda(steps)` at every step."""

    def get_lr(self) -> list[float]:
        pairs, steps = zip(self.get_last_lr(), self.lr_lambdas, strict=True), self.last_epoch
        return [rate * scale(steps) if steps else rate for rate, scale in pairs]


class PolynomialLR(LRScheduler):
    """Scales the rate by `(1 - steps / total_iters) ** power`, which ends at 0."""

    def __init__(
        self, optimizer: Any, total_iters: int = 5, power: float = 1.0, last_epoch: int = -1
    ) -> None:
        self.total_iters, self.power = total_iters, power
        super().__init__(optimizer, last_epoch)

    def _factor(self, steps: int) -> float:
        left = self.total_iters - steps
        return (left / (left + 1)) ** self.power if steps and left >= 0 else 1


def _cosine(done: float) -> float:
    """Falls from 1 to 0. As a squared sine it keeps its digits near 0, unlike `1 + cos`."""
    return math.sin(math.pi / 2 * (1 - done % 2)) ** 2


class CosineAnnealingLR(LRScheduler):
    """Lowers the rate to `eta_min` along half a cosine of `T_max` steps. It then rises again."""

    def __init__(
        self, optimizer: Any, T_max: int, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        require(T_max > 0, f"T_max must be positive, not {T_max}")
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_epoch)

    def _floor(self) -> float:
        return self.eta_min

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


def _note_momenta(optimizer: Any, **levels: float | Sequence[float]) -> None:
    """Give each group the bounds of its momentum. A compiled step then reads that at each call."""
    has_one = not {"momentum", "betas"}.isdisjoint(optimizer.defaults)
    require(has_one, "this optimiser has no momentum: pass cycle_momentum=False")
    for name, given in levels.items():
        for n, level in enumerate(for_each_group(given, optimizer, name)):
            optimizer.param_groups[n][name] = float(level)


def _set_momentum(group: dict[str, Any], momentum: float) -> None:
    if "betas" in group:
        group["betas"] = (momentum, group["betas"][1])
    else:
        group["momentum"] = momentum


class CyclicLR(LRScheduler):
    """Moves the rate up to `max_lr` and back, again and again. The momentum goes the other way."""

    def __init__(
        self,
        optimizer: Any,
        base_lr: float | Sequence[float],
        max_lr: float | Sequence[float],
        step_size_up: int = 2000,
        step_size_down: int | None = None,
        mode: str = "triangular",
        gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None,
        scale_mode: str = "cycle",
        cycle_momentum: bool = True,
        base_momentum: float | Sequence[float] = 0.8,
        max_momentum: float | Sequence[float] = 0.9,
        last_epoch: int = -1,
    ) -> None:
        modes = ("triangular", "triangular2", "exp_range")
        require(mode in modes or scale_fn is not None, f"mode must be one of {modes}")
        down = step_size_up if step_size_down is None else step_size_down
        require(step_size_up > 0 and down >= 0, "step_size_up must be positive")
        self.total_size, self.step_ratio = step_size_up + down, step_size_up / (step_size_up + down)
        self.mode, self.gamma, self.cycle_momentum = mode, gamma, cycle_momentum
        self._scale_fn_custom, self.scale_mode = scale_fn, scale_mode
        self.max_lrs = for_each_group(max_lr, optimizer, "max_lr")
        if cycle_momentum:
            _note_momenta(optimizer, base_momentum=base_momentum, max_momentum=max_momentum)
        for n, rate in enumerate(for_each_group(base_lr, optimizer, "base_lr")):
            optimizer.param_groups[n]["initial_lr"] = rate
        super().__init__(optimizer, last_epoch)

    def _height(self) -> float:
        cycles, done = divmod((steps := self.last_epoch) / self.total_size, 1)
        up = self.step_ratio
        height = done / up if done <= up else (1 - done) / (1 - up)
        if self._scale_fn_custom is not None:
            return height * self._scale_fn_custom(
                int(cycles) + 1 if self.scale_mode == "cycle" else steps
            )
        if self.mode == "exp_range":
            return height * self.gamma**steps
        return height * 0.5**cycles if self.mode == "triangular2" else height

    def get_lr(self) -> list[float]:
        pairs = zip(self.base_lrs, self.max_lrs, strict=True)
        return [base + (top - base) * self._height() for base, top in pairs]

    def _set(self, rates: Iterable[float]) -> None:
        super()._set(rates)
        for group in self.optimizer.param_groups if self.cycle_momentum else ():
            top, base = group["max_momentum"], group["base_momentum"]
            _set_momentum(group, top - (top - base) * self._height())

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "_scale_fn_custom": None}


class OneCycleLR(LRScheduler):
    """Raises the rate to `max_lr`, then lowers it to nearly 0. The momentum goes the other way."""

    def __init__(
        self,
        optimizer: Any,
        max_lr: float | Sequence[float],
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: float | Sequence[float] = 0.85,
        max_momentum: float | Sequence[float] = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        total = (epochs or 0) * (steps_per_epoch or 0) if total_steps is None else total_steps
        require(total >= 1, "give total_steps, or epochs and steps_per_epoch, of 1 or more")
        require(0 <= pct_start <= 1, f"pct_start must be between 0 and 1, not {pct_start}")
        strategy = anneal_strategy.lower()
        require(strategy in ("cos", "linear"), "anneal_strategy must be 'cos' or 'linear'")
        peaks = np.array(for_each_group(max_lr, optimizer, "max_lr"), float)
        first = peaks / div_factor
        levels = {"initial_lr": first, "max_lr": peaks, "min_lr": first / final_div_factor}
        if cycle_momentum:
            _note_momenta(optimizer, base_momentum=base_momentum, max_momentum=max_momentum)
        for n, group in enumerate(optimizer.param_groups):
            group.update({name: float(each[n]) for name, each in levels.items()})
        self.total_steps, self.cycle_momentum = total, cycle_momentum
        self._anneal_func_type = strategy
        # The step at which each phase ends, and the names of the groups' settings there.
        ends = [
            (pct_start * total - 1, "max_lr", "base_momentum"),
            *[(2 * pct_start * total - 2, "initial_lr", "max_momentum")] * bool(three_phase),
            (total - 1, "min_lr", "max_momentum"),
        ]
        starts = [(0, "initial_lr", "max_momentum"), *ends[:-1]]
        self._schedule_phases: list[dict[str, Any]] = [
            {"end_step": step, "start_lr": a, "end_lr": b, "start_momentum": c, "end_momentum": d}
            for (_, a, c), (step, b, d) in zip(starts, ends, strict=True)
        ]
        super().__init__(optimizer, last_epoch)

    def _now(self, group: dict[str, Any], setting: str) -> float:
        """A group's "lr" or "momentum". After the last step they stay as they are."""
        start, step = 0, min(self.last_epoch, self.total_steps - 1)
        for phase in self._schedule_phases:
            if step <= phase["end_step"]:
                break
            start = phase["end_step"]
        done = 1 if step == phase["end_step"] else (step - start) / (phase["end_step"] - start)
        done = math.sin(math.pi / 2 * done) ** 2 if self._anneal_func_type == "cos" else done
        return group[phase[f"start_{setting}"]] * (1 - done) + group[phase[f"end_{setting}"]] * done

    def get_lr(self) -> list[float]:
        return [self._now(group, "lr") for group in self.optimizer.param_groups]

    def _set(self, rates: Iterable[float]) -> None:
        super()._set(rates)
        for group in self.optimizer.param_groups if self.cycle_momentum else ():
            _set_momentum(group, self._now(group, "momentum"))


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
