"""The one schedule that changes the momentum too."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from .scheduler import LRScheduler, for_each_group, require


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
            has_one = not {"momentum", "betas"}.isdisjoint(optimizer.defaults)
            require(has_one, "this optimiser has no momentum: pass cycle_momentum=False")
            for name, given in (("base_momentum", base_momentum), ("max_momentum", max_momentum)):
                levels[name] = np.array(for_each_group(given, optimizer, name), float)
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
            momentum = self._now(group, "momentum")
            if "betas" in group:
                group["betas"] = (momentum, group["betas"][1])
            else:
                group["momentum"] = momentum
