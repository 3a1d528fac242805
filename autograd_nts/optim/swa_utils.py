"""Averages of a model's weights over training: equal (SWA) or exponential (EMA)."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from ..core.mode import no_grad
from ..core.tensor import Tensor, as_tensor
from ..nn import BatchNorm1d, BatchNorm2d, BatchNorm3d, Module
from ..nn.state import converted_like, new_state, replace, snapshot
from ..ops import where
from .optimizer import require
from .scheduler import LRScheduler, for_each_group

__all__ = [
    "SWALR", "AveragedModel", "get_ema_avg_fn", "get_ema_multi_avg_fn", "get_swa_avg_fn",
    "get_swa_multi_avg_fn", "update_bn",
]  # fmt: skip

Average = Callable[..., Any]


def _equal(average: Tensor, new: Tensor, count: Tensor) -> Tensor:
    return average + (new - average) / (as_tensor(count) + 1).astype(average.dtype)


def _exponential(decay: float, average: Tensor, new: Tensor, count: Tensor) -> Tensor:
    return average + (new - average) * (1 - decay)


@no_grad()
def _for_each(
    rule: Average, averages: Sequence[Tensor], news: Sequence[Tensor], count: Any
) -> None:
    for average, new in zip(averages, news, strict=True):
        replace(average, converted_like(rule(average, new, count), average))


def get_swa_avg_fn() -> Average:
    """The `avg_fn` that gives all models the same weight."""
    return _equal


def get_ema_avg_fn(decay: float = 0.999) -> Average:
    """The `avg_fn` that multiplies the weight of earlier models by `decay`."""
    require(0 <= decay <= 1, f"decay must be between 0 and 1, not {decay}")
    return partial(_exponential, decay)


def get_swa_multi_avg_fn() -> Average:
    """`get_swa_avg_fn`, as a `multi_avg_fn`."""
    return partial(_for_each, _equal)


def get_ema_multi_avg_fn(decay: float = 0.999) -> Average:
    """`get_ema_avg_fn`, as a `multi_avg_fn`."""
    return partial(_for_each, get_ema_avg_fn(decay))


class AveragedModel(Module):
    """A copy of a model, `module`, that averages the weights which `update_parameters` shows it.

    Buffers are copied from the latest model, or with `use_buffers` averaged too.
    """

    n_averaged: Tensor

    def __init__(
        self,
        model: Module,
        device: str | None = None,
        avg_fn: Average | None = None,
        multi_avg_fn: Average | None = None,
        use_buffers: bool = False,
    ) -> None:
        require(avg_fn is None or multi_avg_fn is None, "give avg_fn or multi_avg_fn, not both")
        self.module = copy.deepcopy(model).to(device=device)
        self.register_buffer("n_averaged", new_state(0, device=device))
        self.avg_fn, self.multi_avg_fn, self.use_buffers = avg_fn, multi_avg_fn, use_buffers

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.module(*args, **kwargs)

    @no_grad()
    def update_parameters(self, model: Module) -> None:
        """Take the model's present weights into the average. It may be part of a compiled step."""
        ours, theirs = ([*each.parameters(), *each.buffers()] for each in (self.module, model))
        shapes = [[x.shape for x in each] for each in (ours, theirs)]
        require(shapes[0] == shapes[1], "this is not the kind of model that is being averaged")
        theirs = [*map(converted_like, theirs, ours)]
        count = len(ours) if self.use_buffers else len([*self.module.parameters()])
        averages = [*map(snapshot, ours[:count])]
        update = self.multi_avg_fn or partial(_for_each, self.avg_fn or _equal)
        update(averages, theirs[:count], snapshot(self.n_averaged))
        theirs[:count] = map(partial(where, self.n_averaged == 0), theirs, averages)
        for tensor, new in zip(ours, theirs, strict=True):
            replace(tensor, new)
        replace(self.n_averaged, self.n_averaged + 1)


@no_grad()
def update_bn(loader: Iterable[Any], model: Module, device: str | None = None) -> None:
    """Measure the statistics of batch normalisation anew. Of a batch's parts, the first is used."""
    kinds = (BatchNorm1d, BatchNorm2d, BatchNorm3d)
    momenta = {each: each.momentum for each in model.modules() if isinstance(each, kinds)}
    was_training = model.training
    for each in momenta:
        each.reset_running_stats()
        each.momentum = None
    try:
        for batch in loader if momenta else ():
            x = batch[0] if isinstance(batch, (list, tuple)) else batch
            model.train()(x if device is None else as_tensor(x).to(device))
    finally:
        model.train(was_training)
        for each, momentum in momenta.items():
            each.momentum = momentum


class SWALR(LRScheduler):
    """Moves the rate to `swa_lr` in `anneal_epochs` steps, and holds it there."""

    def __init__(
        self,
        optimizer: Any,
        swa_lr: float | Sequence[float],
        anneal_epochs: int = 10,
        anneal_strategy: str = "cos",
        last_epoch: int = -1,
    ) -> None:
        require(anneal_strategy in ("cos", "linear"), "anneal_strategy must be 'cos' or 'linear'")
        require(anneal_epochs >= 0, f"anneal_epochs must be 0 or more, not {anneal_epochs}")
        self.anneal_epochs, self._anneal_strategy = anneal_epochs, anneal_strategy
        for n, rate in enumerate(for_each_group(swa_lr, optimizer, "swa_lr")):
            optimizer.param_groups[n]["swa_lr"] = rate
        super().__init__(optimizer, last_epoch)

    def _left(self, steps: int) -> float:
        """The part of the way that is still to go."""
        left = 1 - max(steps, 0) / self.anneal_epochs if steps < self.anneal_epochs > 0 else 0
        return math.sin(math.pi / 2 * left) ** 2 if self._anneal_strategy == "cos" else left

    def get_lr(self) -> list[float]:
        factor = (now := self._left(self.last_epoch)) and now / self._left(self.last_epoch - 1)
        groups = self.optimizer.param_groups
        return [x["swa_lr"] + (x["lr"] - x["swa_lr"]) * factor for x in groups]
